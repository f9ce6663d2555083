"""Images and samplers, on every device that has them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowering.harness import Device, job, kernel, launch, level_zero, texture, zeros
from slangkit.core.findings import SlangkitError
from slangkit.core.targets import DEVICE_TARGETS, DEVICES
from slangkit.devices.protocol import Sampling
from slangkit.interface.formats import FORMATS

WITH_IMAGES = [name for name in DEVICES if DEVICE_TARGETS[name] != "cuda"]
OUTPUT = "RWStructuredBuffer<float4> y;\n"
SCALARS = {"f32": "float", "u32": "uint", "i32": "int"}


@pytest.fixture(params=WITH_IMAGES)
def device(request, need):
    need(request.param)
    return Device(request.param)


def ramp(*shape):
    """Values that all differ, and that a half holds exactly."""
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def flat(value, *shape):
    return texture(np.full((*shape, 4), value), "rgba16float", role="in")


@pytest.mark.parametrize("dtype", SCALARS)
def test_every_format_loads_as_it_decodes_and_comes_back_whole(device, dtype):
    scalar = SCALARS[dtype]
    source = kernel(
        f"RWStructuredBuffer<{scalar}4> y; Texture2D<{scalar}4> image;",
        "y[i] = image.Load(int3(i % 3, i / 3, 0));",
        6,
    )
    rng = np.random.default_rng(0)
    for format in (one for one in FORMATS.values() if one.dtype == dtype):
        values = rng.uniform(0, 1 if dtype == "f32" else 100, (2, 3, format.channels))
        image = texture(values, format.name, role="in")
        after = device.run_if_able(source, {"image": image, "y": zeros(dtype, 2, 3, 4)})
        if after:
            atol = 1 / 255 if format.encoding == "srgb" else 2e-5
            assert_allclose(
                after["y"][..., : format.channels], after["image"], 0, atol, err_msg=format.name
            )
            assert_array_equal(after["image"], level_zero(image, image.data), format.name)


def test_every_dimension_is_sampled_at_its_layer_and_level(device):
    source = kernel(
        OUTPUT + "Texture1D line; Texture2DArray stack; Texture3D volume; TextureCube cube;"
        "SamplerState near;",
        """
        y[0] = line.Load(int2(2, 0));
        y[1] = stack.SampleLevel(near, float3(0.75, 0.5, 2), 1);
        y[2] = volume.SampleLevel(near, float3(0.1, 0.9, 0.5), 0);
        y[3] = cube.SampleLevel(near, float3(0, -1, 0), 0);
        """,
        1,
    )
    line, small, volume, cube = ramp(5, 4), ramp(3, 1, 2, 4), ramp(3, 2, 5, 4), ramp(6, 1, 1, 4)
    resources = {
        "line": texture(line, "rgba16float", "1d"),
        "stack": texture(np.zeros((3, 3, 5, 4)), "rgba16float", mips=[small]),
        "volume": texture(volume, "rgba16float", "3d"),
        "cube": texture(cube, "rgba16float"),
        "y": zeros("f32", 4, 4),
    }
    after = device.run(source, resources, samplers={"near": Sampling()})
    assert_array_equal(after["y"], [line[2], small[2, 0, 1], volume[1, 1, 0], cube[3, 0, 0]])


def test_an_array_of_cubes_is_sampled(device):
    source = kernel(
        OUTPUT + "TextureCubeArray cubes; SamplerState near;",
        "y[0] = cubes.SampleLevel(near, float4(0, 0, 1, 1), 0);",
        1,
    )
    resources = {"cubes": texture(ramp(12, 1, 1, 4), "rgba16float"), "y": zeros("f32", 4)}
    after = device.run(source, resources, samplers={"near": Sampling()})
    assert_array_equal(after["y"], ramp(12, 4)[10])


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling("nearest", "clamp"), [8, 24]),
        (Sampling("nearest", "repeat"), [8, 8]),
        (Sampling("nearest", "mirror"), [8, 16]),
        (Sampling("linear", "clamp"), [6, 24]),
    ],
)
def test_a_combined_sampler_filters_and_wraps(device, sampling, expected):
    source = kernel(
        "RWStructuredBuffer<float> y; Sampler2D image;",
        "y[i] = image.SampleLevel(float2(0.3125 + i, 0.5), 0).x;",
        2,
    )
    resources = {"image": texture(8 * ramp(1, 4, 1), "r16float"), "y": zeros("f32", 2)}
    if device.name == "slangpy":
        with pytest.raises(SlangkitError, match="no way to bind the combined sampler 'image'"):
            device.run(source, resources, samplers={"image": sampling})
        return
    assert_allclose(device.run(source, resources, samplers={"image": sampling})["y"], expected)


def test_images_and_samplers_that_a_kernel_never_touches_need_not_be_given(device):
    declarations = """
        struct Material { Sampler2D albedo; Texture2D bumps; };
        RWStructuredBuffer<float> y; Sampler2D<float4> both, twin; SamplerCube skies[2];
        SamplerState plain; SamplerComparisonState nearer; Texture2DMS<float4> smooth;
        Texture3D<uint> volume; RWTexture2D<float4> target; Buffer<float4> row; RWBuffer<uint> sums;
        ParameterBlock<Material> material; Material loose; Texture2D heap[];
        float4 look(Sampler2D twin) { return twin.SampleLevel(0, 0) + both.SampleLevel(0, 0); }
        float4 elsewhere() { return look(both) + look(loose.albedo); }
    """
    after = device.run(kernel(declarations, "y[i] = i + 1;", 2), {"y": zeros("f32", 2)})
    assert after["y"].tolist() == [1, 2]


@pytest.mark.parametrize("format", ["depth16unorm", "depth32float"])
def test_a_depth_image_is_compared(device, format):
    source = kernel(
        "RWStructuredBuffer<float> y; DepthTexture2D depth; SamplerComparisonState test;",
        "y[i] = depth.SampleCmpLevelZero(test, float2((i + 0.5) / 3, 0.5), 0.5);",
        3,
    )
    resources = {"depth": texture([[[0.25], [0.75], [1]]], format), "y": zeros("f32", 3)}
    after = device.run(source, resources, samplers={"test": Sampling(compare="less")})
    assert after["y"].tolist() == [0, 1, 1]


def test_storage_images_of_every_dimension_are_written(device):
    source = kernel(
        """
        [format("rgba8")] WTexture2D<float4> plane;
        [format("r32f")] RWTexture3D<float> volume;
        [format("r32i")] RWTexture2DArray<int> stack;
        [format("r32ui")] RWTexture1D<uint> line;
        """,
        "plane.Store(int2(2, 1), float4(1, 0, 1, 0)); volume[uint3(2, 0, 1)] += 0.5;"
        "stack[uint3(0, 1, 2)] = -7; line[3] = 9;",
        1,
    )
    expected = {
        "plane": np.zeros((2, 3, 4)),
        "volume": ramp(2, 2, 3, 1),
        "stack": ramp(3, 2, 2, 1),
        "line": ramp(5, 1),
    }
    resources = {
        "plane": texture(expected["plane"], "rgba8unorm", mips=[np.zeros((1, 1, 4))]),
        "volume": texture(expected["volume"], "r32float", "3d"),
        "stack": texture(expected["stack"], "r32sint"),
        "line": texture(expected["line"], "r32uint", "1d"),
    }
    expected["plane"][1, 2] = 1, 0, 1, 0
    expected["volume"][1, 0, 2] += 0.5
    expected["stack"][2, 1, 0] = -7
    expected["line"][3] = 9
    for name, values in device.run(source, resources).items():
        assert_array_equal(values, expected[name], name)


def test_texel_buffers_convert_their_texels(device):
    source = kernel(
        '[format("rgba8")] Buffer<float4> given; [format("r32f")] RWBuffer<float> sums;',
        "sums[i] += given[i].x + given[i].w;",
        3,
    )
    resources = {
        "given": texture([[0, 0, 0, 1], [1, 0, 0, 1], [0, 1, 1, 0]], "rgba8unorm", "buffer"),
        "sums": texture(ramp(3, 1), "r32float", "buffer"),
    }
    assert device.run(source, resources)["sums"].ravel().tolist() == [1, 3, 2]


def test_arrays_of_images_and_samplers_bind_slot_by_slot(device):
    source = kernel(
        OUTPUT + "Texture2D images[3]; SamplerState samplers[2];",
        "y[0] = images[2].SampleLevel(samplers[0], float2(1.25), 0);"
        "y[1] = images[1].SampleLevel(samplers[0], float2(1.25), 0);"
        "y[2] = images[1].SampleLevel(samplers[1], float2(1.25), 0);",
        1,
    )
    resources = {"a": flat(50, 1, 1), "b": texture(ramp(2, 2, 4), "rgba16float")}
    after = device.run(
        source,
        {**resources, "y": zeros("f32", 3, 4)},
        heaps={"images": ["a", "b", "a"]},
        samplers={"samplers": [Sampling(), Sampling(address="repeat")]},
    )
    assert after["y"][:, 0].tolist() == [50, 12, 0]


def test_atomics_on_an_image_count_every_thread(device):
    source = kernel(
        '[format("r32ui")] RWTexture2D<uint> bins;', "InterlockedAdd(bins[uint2(i % 2, 0)], i);"
    )
    if device.target == "wgsl":
        with pytest.raises(SlangkitError, match=r"(?i)atomic"):
            device.program(source)
        return
    after = device.run(source, {"bins": texture(np.ones((1, 2, 1)), "r32uint")})
    assert after["bins"].ravel().tolist() == [993, 1025]


def test_an_integer_image_is_loaded_beside_a_filtered_one(device):
    source = kernel(
        OUTPUT + "Texture2D<uint> ids; Texture2D colour; SamplerState smooth;"
        "[noinline] float4 look(Texture2D t) { return t.SampleLevel(smooth, float2(0.5), 0); }",
        "y[0] = look(colour) + ids.Load(int3(0));",
        1,
    )
    resources = {"ids": texture([[[3]]], "r8uint"), "colour": flat(2, 2, 2), "y": zeros("f32", 4)}
    after = device.run(source, resources, samplers={"smooth": Sampling("linear")})
    assert after["y"].tolist() == [5] * 4


SAMPLING = kernel(
    OUTPUT + "Texture2D image; SamplerState state;",
    "y[0] = image.SampleLevel(state, float2(0.5), 0);",
    1,
)


@pytest.fixture(params=[name for name in WITH_IMAGES if name != "sim"])
def hardware(request, need):
    need(request.param)
    return Device(request.param)


@pytest.mark.parametrize(
    ("image", "samplers", "kind", "words"),
    [
        (flat(0, 2, 2, 2), [Sampling()], "usage", "'image' takes an image with one layer"),
        (texture(ramp(2, 2, 2, 1), "r8unorm", "3d"), [Sampling()], "usage", "takes a 2d image"),
        (texture([[[1]]], "r8uint"), [Sampling()], "usage", "takes a format that reads as f32"),
        (flat(0, 2, 2), [], "usage", "'state' is given no sampler"),
        (flat(0, 2, 2), [Sampling(compare="less")], "usage", "a sampler without `compare`"),
        (flat(0, 1, 70_000), [Sampling()], "unsupported", "a 70000x1 rgba16float 2d image"),
    ],
)
def test_what_does_not_fit_never_reaches_the_driver(hardware, image, samplers, kind, words):
    resources = {"image": image, "y": zeros("f32", 4)}
    with pytest.raises(SlangkitError) as raised:
        hardware.call(
            "run", job(hardware.program(SAMPLING), resources, samplers={"state": samplers})
        )
    (found,) = raised.value.findings
    assert (found.kind, words in found.message) == (kind, True), found


def test_a_kernel_on_images_is_timed(hardware):
    if hardware.name == "webgpu" and "Vulkan" not in hardware.info.driver:
        pytest.skip("this adapter may lack timestamps")
    resources = {"image": flat(1, 2, 2), "y": zeros("f32", 4)}
    given = job(hardware.program(SAMPLING), resources, samplers={"state": Sampling()})
    seconds = hardware.call("time", given, 2)
    assert len(seconds) == 2 and min(seconds) >= 0


def test_layers_and_levels_of_the_rarer_kinds_are_found(device):
    source = kernel(
        OUTPUT + "Texture1DArray lines; Texture1D line; Texture3D volume; TextureCube cube;"
        "Texture2D plane; SamplerState near;",
        """
        y[0] = lines.Load(int3(1, 2, 0));
        y[1] = line.SampleLevel(near, 0.75, 1);
        y[2] = volume.Load(int4(1, 0, 0, 1));
        y[3] = cube.SampleLevel(near, float3(0, 0, -1), 1);
        y[4] = plane.GatherGreen(near, float2(0.5));
        uint width, height, depth, levels;
        volume.GetDimensions(0, width, height, depth, levels);
        y[5] = float4(width, height, depth, levels);
        """,
        1,
    )
    lines, line, volume, cube = ramp(3, 2, 4), ramp(2, 4), ramp(1, 1, 2, 4), ramp(6, 1, 1, 4)
    resources = {
        "lines": texture(lines, "rgba16float", "1d"),
        "line": texture(np.zeros((4, 4)), "rgba16float", "1d", mips=[line]),
        "volume": texture(np.zeros((2, 3, 4, 4)), "rgba16float", "3d", mips=[volume]),
        "cube": texture(np.zeros((6, 2, 2, 4)), "rgba16float", mips=[cube]),
        "plane": texture(ramp(2, 2, 4), "rgba16float"),
        "y": zeros("f32", 6, 4),
    }
    after = device.run(source, resources, samplers={"near": Sampling()})
    texels = [lines[2, 1], line[1], volume[0, 0, 1], cube[5, 0, 0]]
    assert_array_equal(after["y"], [*texels, [9, 13, 5, 1], [4, 3, 2, 2]])


def test_layers_and_cubes_of_depths_are_compared(device):
    source = kernel(
        OUTPUT + "DepthTexture2DArray stack; DepthTextureCube cube; SamplerComparisonState test;",
        "y[0] = float4(stack.SampleCmpLevelZero(test, float3(0.5, 0.5, 0), 0.5),"
        "stack.SampleCmpLevelZero(test, float3(0.5, 0.5, 1), 0.5),"
        "cube.SampleCmpLevelZero(test, float3(1, 0, 0), 0.5),"
        "cube.SampleCmpLevelZero(test, float3(0, 0, 1), 0.5));",
        1,
    )
    resources = {
        "stack": texture(ramp(2, 1, 1, 1), "depth32float"),
        "cube": texture(ramp(6, 1, 1, 1) / 5, "depth16unorm"),
        "y": zeros("f32", 4),
    }
    after = device.run(source, resources, samplers={"test": Sampling("linear", compare="less")})
    assert after["y"].tolist() == [0, 1, 0, 1]


def test_an_array_of_images_may_have_no_bound(device):
    source = kernel(
        OUTPUT + "Texture2D images[];", "y[i] = images[NonUniformResourceIndex(i)].Load(0);", 3
    )
    if device.target == "wgsl":
        with pytest.raises(SlangkitError, match="array"):
            device.program(source)
        return
    resources = {"a": flat(5, 1, 1), "b": flat(7, 2, 2), "y": zeros("f32", 3, 4)}
    after = device.run(source, resources, heaps={"images": ["b", "a", "b"]})
    assert after["y"][:, 0].tolist() == [7, 5, 7]


def test_one_step_samples_what_another_stored(device):
    store = kernel(
        '[format("rgba16f")] WTexture2DArray image;', "image.Store(int3(i, 0, 0), i);", 2
    )
    resources = {"image": texture(np.ones((1, 2, 4)), "rgba16float"), "y": zeros("f32", 4)}
    steps = [
        launch(device.program(source), resources, samplers={"state": Sampling("linear")})
        for source in (store, SAMPLING)
    ]
    assert device.results(resources, *steps)["y"].tolist() == [0.5] * 4
