"""Texture and surface objects."""

import numpy as np
import pytest

from cuda_writer.agreement import agree, stores
from lowering.harness import Device, job, kernel, launch, program, python_path, texture, zeros
from lowering.test_images import LINEAR, NEAREST, PLACES, picture
from slangkit.core.findings import SlangkitError
from slangkit.interface.formats import FORMATS
from support import results_of, write


def look(cuda, declarations, rows, images, **launch):
    source = kernel("RWStructuredBuffer<float4> y;" + declarations, PLACES + stores(rows, 16), 16)
    agree(cuda, source, {"y": zeros("f32", len(rows), 16, 4), **images}, rows, 0.01, **launch)


def test_every_shape_is_loaded_sampled_and_measured(cuda):
    rows = [
        *("t.Load(int3(at / 2, 1))", "t.Load(int3(at, 0), int2(1, 2))", "t.SampleLevel(s, uv, 1)"),
        *("t.SampleLevel(s, uv * 3 - 1, 0.5)", "t.GatherGreen(s, uv)", "both.SampleLevel(uv, 0)"),
        *("t.GatherBlue(s, uv, int2(1, -1))", "line.Load(int2(i % 4, 1))", "ids.Load(int3(at, 0))"),
        *("line.SampleLevel(near, uv.x, 0)", "stack.Load(int4(at, i % 3, 0))", "size(i % 3)"),
        *("stack.SampleLevel(near, float3(uv, i % 3), 0)", "volume.Load(int4(at, i % 2, 0))"),
        *("volume.SampleLevel(s, uv.xyx, 0)", "many[i % 2].Load(0)", "lines.Load(int3(at, 0))"),
    ]
    declarations = """
        Texture2D t; SamplerState s, near; Sampler2D both; Texture1D line; Texture2DArray stack;
        Texture3D volume; Texture2D<int4> ids; Texture2D many[]; Texture1DArray lines;
        float4 size(uint mip) { uint w, h, n; t.GetDimensions(mip, w, h, n); return w + 16 * h; }
    """
    images = {
        "t": picture(8, 8, levels=3),
        "both": picture(4, 8, seed=1, format="rgba16float"),
        "line": picture(8, dimension="1d", levels=2),
        "lines": picture(4, 4, dimension="1d"),
        "stack": picture(3, 4, 4, format="rgba8unorm-srgb"),
        "volume": picture(2, 4, 4, dimension="3d", format="rgba32float"),
        "ids": picture(4, 4, format="rgba16sint"),
    }
    samplers = {"s": LINEAR, "near": NEAREST, "both": NEAREST}
    look(cuda, declarations, rows, images, samplers=samplers, heaps={"many": ["both", "t"]})


def test_the_unused_slots_of_arrays_do_not_keep_a_test_from_cuda(cuda, tmp_path):
    source = kernel(
        "Texture2D maps[]; SamplerState samplers[]; RWTexture2D<float4> images[];",
        "images[2][uint2(i, 0)] += maps[1].SampleLevel(samplers[1], i / 4.0, 0);",
        4,
    )
    manifest = """
        version: 1
        sources: [k.slang]
        tests:
          - kernel: default.k.generic.f32
            images:
              map: {size: [4, 4], format: rgba32float, slot: 1}
              sums: {size: [4, 1], format: rgba32float, role: inout, slot: 2}
            samplers: {smooth: {filter: linear, slot: 1}}
            groups: [1]
            reference: sim
            tolerance: {rtol: 0.02, atol: 0.02}
    """
    write(tmp_path, {"k.slang": source, "m.yaml": manifest})
    environment = {"PYTHONPATH": python_path(cuda.is_emulated)}
    done, results = results_of(tmp_path, "m.yaml", "-d", "nvrtc", "-j1", env=environment)
    assert [one["verdict"] for one in results] == ["pass"], done.stdout + done.stderr


def test_cubes_and_gradients(need):
    need("nvrtc")
    rows = ["cube.SampleLevel(s, ray, 0)", "cubes.SampleLevel(s, float4(ray, i % 2), 0)"]
    rows.append("t.SampleGrad(s, uv, float2(0.25, 0), float2(0, 0.25))")
    images = {"cube": picture(6, 4, 4), "cubes": picture(12, 4, 4), "t": picture(8, 8, levels=3)}
    declarations = "TextureCube cube; TextureCubeArray cubes; Texture2D t; SamplerState s;"
    look(Device("nvrtc"), declarations, rows, images, samplers={"s": NEAREST})


def test_a_count_of_layers_is_refused_only_if_it_is_used():
    declarations = "Texture2DArray t; RWStructuredBuffer<uint> y;"
    body = "uint w, h, layers; t.GetDimensions(w, h, layers); y[0] = "
    assert b"sk_texture_size" in program(kernel(declarations, body + "w;"), "cuda").code
    with pytest.raises(SlangkitError, match="counts every image's layers and levels as 0"):
        program(kernel(declarations, body + "layers;"), "cuda")


STORED = {
    "rgba8unorm": ('[format("rgba8")] RWTexture2D<float4>', (4, 4)),
    "rg16snorm": ('[format("rg16_snorm")] RWTexture2DArray<float2>', (4, 4, 4)),
    "r8sint": ('[format("r8i")] RWTexture3D<int>', (4, 4, 4)),
    "r16float": ('[format("r16f")] RWTexture1D<float>', (16,)),
    "rgba16float": ("RWTexture2D<half4>", (4, 4)),
    "rg32float": ("RWTexture2D<float2>", (4, 4)),
    "rgba32uint": ("RWTexture2D<uint4>", (4, 4)),
}


def test_storage_images_are_converted_by_their_formats(cuda):
    declarations, body, images = "", "uint3 at = uint3(i % 4, i / 4, i % 3);", {}
    for name, (spelling, lengths) in STORED.items():
        index = {1: "i", 2: "at.xy", 3: "at"}[len(lengths)]
        declarations += f"{spelling} {name};"
        body += f"{name}[{index}] = 1 - {name}[{index}];"
        values = np.random.default_rng(0).uniform(0, 2, (*lengths, FORMATS[name].channels))
        dimension = "3d" if "3D" in spelling else "1d" if "1D" in spelling else "2d"
        images[name] = texture(values if "int" in name else values / 2, name, dimension)
    agree(cuda, kernel(declarations, body, 16), images, tolerance=1e-4)


@pytest.mark.parametrize("format", ["rgba8unorm", "rgba16float", "rgba32float"])
def test_an_image_that_is_only_written_may_have_any_format(cuda, format):
    body = "uint2 n; t.GetDimensions(n.x, n.y); t[uint2(i % 4, i / 4)] = float4(n, i, 0) / 15;"
    image = texture(np.ones((3, 5, 4)), format)
    agree(cuda, kernel("RWTexture2D<float4> t;", body, 12), {"t": image}, tolerance=1e-3)


def test_one_step_samples_as_a_plane_what_another_stored_as_a_layer(cuda):
    store = kernel('[format("rgba16f")] WTexture2DArray t;', "t.Store(int3(i, 0, 0), i);", 2)
    read = kernel("Sampler2D t; RWStructuredBuffer<float> y;", "y[0] = t.SampleLevel(0.5, 0).x;", 1)
    resources = {"t": texture(np.ones((1, 2, 4)), "rgba16float"), "y": zeros("f32", 1)}
    steps = [launch(cuda.program(one), resources, samplers={"t": LINEAR}) for one in (store, read)]
    assert cuda.results(resources, *steps)["y"].tolist() == [0.5]


TWO_SAMPLERS = kernel(
    "Texture2D t, u; SamplerState a, b; RWTexture2D<float2> both; RWTexture2D<float4> only;",
    "both[0] += t.SampleLevel(a, 0, 0).xy;"
    "only[0] = u.SampleLevel(a, 0, 0) + u.SampleLevel(b, 0, 0);",
)


def test_the_interface_says_what_a_host_must_put_into_each_object():
    images = {b.name: b.image for b in program(TWO_SAMPLERS, "cuda").interface.bindings if b.image}
    assert (images["t"].samplers, images["u"].samplers) == (("a",), ("a", "b"))
    assert (images["both"].format, images["only"].format) == ("rg32float", None)


@pytest.mark.parametrize(
    ("second", "format", "words"),
    [(LINEAR, "rg32float", "'u' is sampled in two ways"), (NEAREST, "rg8unorm", "as rg32float")],
)
def test_what_no_object_can_do_is_refused(cuda, second, format, words):
    resources = {name: picture(2, 2) for name in ("t", "u", "only")}
    resources["both"] = texture(np.zeros((1, 1, 2)), format)
    given = job(cuda.program(TWO_SAMPLERS), resources, samplers={"a": NEAREST, "b": second})
    with pytest.raises(SlangkitError, match=words):
        cuda.call("run", given)
