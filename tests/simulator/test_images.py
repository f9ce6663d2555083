"""What the simulator's image instructions give, worked out by hand."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowering import harness
from lowering.harness import level_zero, texture
from simulator import rig
from slangkit.devices.protocol import Sampling

RAMP = np.arange(16.0).reshape(4, 4, 1)


def outcome_of(declarations, body, resources, threads=4, flags=(), **arguments):
    source = rig.kernel(f"{declarations}\nRWStructuredBuffer<float4> output;", body, threads)
    resources = {**resources, "output": np.zeros((threads, 4), "f4")}
    job = harness.job(rig.program(source, flags), resources, **arguments)
    return job, rig.simulate(job)


def run(*arguments, **keywords):
    job, outcome = outcome_of(*arguments, **keywords)
    assert outcome.findings == ()
    after = {name: level_zero(image, outcome.buffers[name]) for name, image in job.textures.items()}
    return after | {"output": outcome.buffers["output"].view("f4").reshape(-1, 4)}


@pytest.mark.parametrize("level", rig.LEVELS)
def test_each_thread_may_choose_its_own_image_and_sampler(level):
    declarations = """
        Texture2D<float> images[]; SamplerState states[2]; Sampler2D<float> both[2];
        [noinline] float look(Texture2D<float> image, SamplerState state) {
            return image.SampleLevel(state, float2(1.125, 0), 0);
        }
    """
    body = """
        let side = NonUniformResourceIndex(i / 2);
        output[i].x = look(images[side], states[NonUniformResourceIndex(i % 2)]);
        output[i].y = both[side].SampleLevel(float2(1.125, 0), 0);
    """
    images = {"a": texture(RAMP, "r32float"), "b": texture(RAMP[:, :2] + 20, "r16float")}
    states = [Sampling(address="clamp"), Sampling(address="repeat")]
    options = {"samplers": {"states": states, "both": states}, "flags": rig.LEVELS[level]}
    got = run(declarations, body, images, heaps={"images": "ab", "both": "ab"}, **options)
    assert_array_equal(got["output"][:, :2].T, [[3, 0, 21, 20], [3, 3, 20, 20]])


def test_descriptor_handles_reach_images_and_samplers():
    body = """
        Texture2D<float> source = DescriptorHandle<Texture2D<float>>(uint2(0, 0));
        RWTexture2D<float> target = DescriptorHandle<RWTexture2D<float>>(uint2(1, 0));
        SamplerState state = DescriptorHandle<SamplerState>(uint2(1, 0));
        target[uint2(i, 0)] = source.SampleLevel(state, float2(i / 4.0, 0), 0);
    """
    built = rig.program(rig.kernel("", body, 4))
    heap = next(one.name for one in built.interface.bindings if one.kind == "sampler")
    images = {"a": texture(RAMP, "r32float"), "b": texture(RAMP * 0, "r32float")}
    job = harness.job(built, images, samplers={heap: [Sampling(), Sampling("linear")]})
    outcome = rig.simulate(job)
    assert outcome.findings == ()
    assert_array_equal(outcome.buffers["b"].view("f4")[:4], [0, 0.5, 1.5, 2.5])


def test_a_cube_has_no_seams():
    """Each face holds its number. Two faces meet at an edge, and three at a corner."""
    body = """
        float3 directions[4] = {{-2, 0, 0}, {1, 0, -1}, {0, -1, 1}, {1, 1, 1}};
        output[i] = cube.SampleLevel(state, directions[i], 0);
    """
    cube = texture(np.arange(6.0).repeat(4).reshape(6, 2, 2, 1), "r32float")
    samplers = {"state": Sampling("linear", "repeat")}
    got = run(
        "TextureCube<float> cube; SamplerState state;", body, {"cube": cube}, samplers=samplers
    )
    assert_allclose(got["output"][:, 0], [1, 2.5, 3.5, 2], rtol=1e-6)


def test_a_linear_comparison_weighs_the_verdicts():
    declarations = "Texture2D<float> depth; SamplerComparisonState state;"
    body = "output[i] = depth.SampleCmpLevelZero(state, float2(0.375, 0.5), i * 0.4 - 0.1);"
    depth = texture(np.array([[[0.0], [0.5]]]), "depth16unorm")
    samplers = {"state": Sampling("linear", compare="less-equal")}
    got = run(declarations, body, {"depth": depth}, samplers=samplers)
    assert_array_equal(got["output"][:, 0], [1, 0.25, 0, 0])


@pytest.mark.parametrize(("x", "kinds"), [(0.1, []), (0.11, ["uninitialized"])])
def test_a_filter_reads_only_the_texels_that_have_weight(x, kinds):
    """The first dispatch sets only the first texel. Its centre is no exact float."""
    declarations = "RWTexture1D<float> written; Texture1D<float> image; SamplerState state;"
    declarations += "RWStructuredBuffer<float> output;"
    bodies = ("written[0] = 1;", f"output[0] = image.SampleLevel(state, {x}, 0);")
    image = texture(np.zeros((5, 1)), "r32float", "1d", "scratch")
    options = {"bind": {"written": "image"}, "samplers": {"state": Sampling("linear")}}
    launches = [
        harness.launch(rig.program(rig.kernel(declarations, body, 1)), **options) for body in bodies
    ]
    job = harness.job_of({"image": image, "output": np.zeros(1, "f4")}, *launches)
    assert [finding.kind for finding in rig.simulate(job).findings] == kinds


def test_a_write_beyond_the_edge_is_dropped():
    image = dataclasses.replace(texture(RAMP[:2, :2], "r32float"), drops_stray_writes=True)
    got = run("RWTexture2D<float> image;", "image[int2(i - 1, 0)] = 9;", {"image": image})
    assert_array_equal(got["image"][..., 0], [[9, 9], [4, 5]])


def test_atomics_on_texels_take_turns():
    declarations = '[format("r32i")] RWTexture3D<int> image;'
    body = "int old; InterlockedMin(image[uint3(1, 0, i / 2)], -int(i), old); output[i] = old;"
    got = run(declarations, body, {"image": texture(np.full((2, 1, 2, 1), 5), "r32sint", "3d")})
    assert_array_equal(got["output"][:, 0], [5, 0, 5, -2])
    assert_array_equal(got["image"].ravel(), [5, -1, 5, -3])


def test_sizes():
    declarations = "TextureCubeArray cubes; RWTexture3D<float> volume; Buffer<float> line;"
    body = """
        cubes.GetDimensions(1, output[0].x, output[0].y, output[0].z, output[0].w);
        volume.GetDimensions(output[1].x, output[1].y, output[1].z);
        uint length; line.GetDimensions(length); output[2] = length;
    """
    images = {
        "cubes": texture(np.zeros((18, 5, 5, 1)), "r8unorm", mips=[np.zeros((18, 2, 2, 1))]),
        "volume": texture(np.zeros((2, 3, 4, 1)), "r32float", "3d"),
        "line": texture(np.zeros((7, 1)), "r32float", "buffer"),
    }
    got = run(declarations, f"if (i > 0) return; {body}", images)["output"]
    assert_array_equal(got[:3], [[2, 2, 3, 2], [4, 3, 2, 0], [7] * 4])


def test_a_compute_kernel_has_derivatives_in_its_quads():
    source = """
        RWStructuredBuffer<float2> output;
        [shader("compute")] [DerivativeGroupQuad] [numthreads(4, 2, 1)]
        void main(uint2 p : SV_DispatchThreadID) {
            float value = p.x * p.x + 10 * p.x * p.y;
            output[p.y * 4 + p.x] = float2(ddx_fine(value), ddy_fine(value));
        }
    """
    got = rig.run(source, {"output": np.zeros((2, 4, 2), "f4")})["output"]
    assert_array_equal(got[..., 0], [[1, 1, 5, 5], [11, 11, 15, 15]])
    assert_array_equal(got[..., 1], [[0, 10, 20, 30]] * 2)


@pytest.mark.parametrize(
    ("image", "misfit"),
    [
        (texture(RAMP[None], "r32float", "3d"), "as a 2d image, but it is a 3d image"),
        (texture(RAMP, "r16float"), "as r32float, but its format is r16float"),
        (np.zeros(4, "f4"), "as an image, but it is a buffer"),
    ],
)
def test_what_is_bound_must_fit_the_declaration(image, misfit):
    declarations = '[format("r32f")] RWTexture2D<float> image;'
    _, outcome = outcome_of(declarations, "output[i] = image[0];", {"image": image})
    assert [finding.message for finding in outcome.findings] == [
        f"thread 0 of workgroup 0 uses 'image' {misfit}"
    ]


def test_glsl_projects_its_coordinate_and_fences_images_alone():
    declarations = "import glsl; sampler2D ramp; RWTexture2D<float> image;"
    body = """
        image[uint2(i, 0)] = textureProjLod(ramp, float3(2 * i + 1, 3, 8), 0).x;
        memoryBarrierImage();
        barrier();
        output[i] = image[uint2(3 - i, 0)];
    """
    images = {"ramp": texture(RAMP, "r32float"), "image": texture(RAMP, "r32float")}
    got = run(declarations, body, images, samplers={"ramp": Sampling()})
    assert_array_equal(got["output"][:, 0], [7, 6, 5, 4])
