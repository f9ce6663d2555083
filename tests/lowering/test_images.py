"""Lowered WGSL with images gives what the SPIR-V gives on the simulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowering.harness import Device, kernel, random, texture, zeros
from slangkit.devices.protocol import Sampling

NEAREST, LINEAR, LESS = Sampling(), Sampling("linear", "repeat"), Sampling(compare="less")
#: Places that lie on no texel's edge at any level, and whose filter weights are exact.
PLACES = """
    float2 uv = (float2(i % 4, i / 4) * 8 + float2(3, 5)) / 32; int2 at = int2(i % 4, i / 4);
    float3 ray = float3(uv * 2 - 1, (i & 1) != 0 ? 1.0 : -1.0);
    ray = i % 3 == 0 ? ray : i % 3 == 1 ? ray.yzx : ray.zxy;
"""


def picture(*lengths, dimension="2d", levels=1, format="rgba8unorm", seed=0):
    rng, axes = np.random.default_rng(seed), int(dimension[0])
    channels = 1 if format.startswith("depth") else 4
    shapes = [(*lengths[:-axes], *(n >> at for n in lengths[-axes:])) for at in range(levels)]
    first, *mips = (rng.integers(0, 256, (*shape, channels)) for shape in shapes)
    scale = 1 if format.endswith("int") else 255
    return texture(first / scale, format, dimension, "in", [mip / scale for mip in mips])


def agree(webgpu, declarations, expressions, resources, **arguments):
    """Each expression is a float4 for each of 16 threads."""
    stores = "".join(f"y[{n * 16} + i] = {text};" for n, text in enumerate(expressions))
    source = kernel("RWStructuredBuffer<float4> y;" + declarations, PLACES + stores, 16)
    resources = {"y": zeros("f32", len(expressions), 16, 4), **resources}
    got, expected = (d.run(source, resources, **arguments)["y"] for d in (webgpu, Device("sim")))
    for text, one, other in zip(expressions, got, expected, strict=True):
        assert other.any(), text
        assert_allclose(one, other, atol=0.01, err_msg=text)


def test_every_way_to_read_a_2d_texture(webgpu, need):
    need("vulkan")  # On OpenGL, wgpu aborts at a clamped level, and Mesa misreports levels' sizes.
    expressions = [
        "t.Load(int3(at / 2, 1))",
        "t.Load(int3(at, 0), int2(1, 2))",
        "t.SampleLevel(s, uv, 1)",
        "t.SampleLevel(s, uv, 0, int2(-3, 2))",
        "t.SampleGrad(s, uv, float2(0.25, 0), float2(0, 0.25))",
        "t.SampleGrad(s, uv, float2(0.125, 0), float2(0, 0.125), int2(0), 2.0)",
        "t.GatherGreen(s, uv)",
        "t.GatherBlue(s, uv, int2(1, -1))",
        "t.GatherRed(s, uv, at - 2)",
        "t.GatherAlpha(s, uv, int2(0, 1), int2(2, 0), int2(-1, 3), int2(9, 0))",
        "both.SampleLevel(uv, 0)",
        "size(i % 3)",
    ]
    declarations = """
        Texture2D t; SamplerState s; Sampler2D both;
        float4 size(uint mip) { uint3 n; t.GetDimensions(mip, n.x, n.y, n.z); return n.xyzz; }
    """
    images = {"t": picture(8, 8, levels=3), "both": picture(4, 8, seed=1)}
    agree(webgpu, declarations, expressions, images, samplers={"s": LINEAR, "both": NEAREST})


def test_every_shape(webgpu):
    expressions = [
        "row.Load(int2(at.x, 0))",
        "mipped.SampleLevel(s, uv.x, 1)",
        "rows.SampleLevel(s, float2(uv.x, i * 0.3 - 1.05), 0) + rows.Load(int3(at.x, i % 3, 0))",
        "layers.SampleLevel(s, float3(uv, i * 0.3 - 1.05), 0) + layers.Load(int4(at, i % 3, 0))",
        "volume.SampleLevel(s, float3(uv, uv.x), 0) + volume.Load(int4(at, i % 2, 0))",
        "cube.SampleLevel(s, ray, 0)",
        "sizes()",
        "float4(whole.Load(int3(at, 0)) + whole.GatherGreen(s, uv))",
    ]
    declarations = """
        Texture1D row, mipped; Texture1DArray rows; Texture2DArray layers; Texture3D volume;
        TextureCube cube; Texture2D<uint4> whole; SamplerState s;
        float4 sizes() {
            uint a, b, c, d, e;
            rows.GetDimensions(a, b); layers.GetDimensions(c, d, e); return float4(a, b, c * d, e);
        }
    """
    images = {
        "row": picture(8, dimension="1d"),
        "mipped": picture(8, dimension="1d", levels=2),
        "rows": picture(3, 8, dimension="1d"),
        "layers": picture(3, 4, 8),
        "volume": picture(2, 4, 4, dimension="3d"),
        "cube": picture(6, 4, 4),
        "whole": picture(4, 4, format="rgba8uint"),
    }
    agree(webgpu, declarations, expressions, images, samplers={"s": NEAREST})


def test_depth_is_inferred_from_comparisons(webgpu):
    expressions = [
        "shadow.SampleCmpLevelZero(less, uv, 0.5)",
        "shadow.SampleCmpLevelZero(less, uv, 0.5, int2(1, 0))",
        "shadow.GatherCmp(less, uv, 0.5)",
        "cascades.SampleCmpLevelZero(float3(uv, i % 2), 0.5)",
    ]
    declarations = (
        "Texture2D<float> shadow; SamplerComparisonState less; Sampler2DArrayShadow cascades;"
    )
    images = {
        "shadow": picture(4, 4, format="depth16unorm"),
        "cascades": picture(2, 4, 4, format="depth16unorm"),
    }
    agree(webgpu, declarations, expressions, images, samplers={"less": LESS, "cascades": LESS})


def test_arrays_of_textures_and_constant_buffers(webgpu):
    expressions = [
        "many[NonUniformResourceIndex(i % 3)].Load(int3(at, 0))",
        "many[NonUniformResourceIndex(i % 3)].SampleLevel(s, uv, 0)",
        "grid[group + 2].SampleLevel(uv, 0)",
        "tints[group + 1].gains[i % 2]",
    ]
    declarations = """
        Texture2D many[3]; SamplerState s; Sampler2D grid[4];
        struct Tint { float gains[2]; }; ConstantBuffer<Tint> tints[2];
    """
    resources = {name: picture(4, 4, seed=seed) for seed, name in enumerate("abcd")}
    resources |= {"warm": random("f32", 8), "cold": random("f32", 8, seed=1)}
    heaps = {"many": "abc", "grid": "abcd", "tints": ["warm", "cold"]}
    samplers = {"s": LINEAR, "grid": [NEAREST, NEAREST, LINEAR, NEAREST]}
    agree(webgpu, declarations, expressions, resources, heaps=heaps, samplers=samplers)


def test_a_texture_costs_no_atomics_narrow_types_heaps_or_counters(webgpu):
    source = kernel(
        """
        Texture2D<uint> t; RWByteAddressBuffer first[];
        [[vk::binding(0, 1)]] ByteAddressBuffer second[]; AppendStructuredBuffer<uint> large;
        """,
        """
        uint v = t[uint2(i % 4, i / 4)];
        first[0].InterlockedAdd(0, v);
        first[1].Store<uint8_t>(i, uint8_t(v) + second[0].Load<uint8_t>(i));
        if (v > 127) large.Append(v);
        """,
        16,
    )
    values, added = random("u8", 16), random("u8", 16, seed=1)
    resources = {"t": texture(values.reshape(4, 4, 1), "r32uint"), "added": added}
    resources |= {"sum": zeros("u32", 1), "bytes": zeros("u8", 16), "large": zeros("u32", 16)}
    resources["large.counter"] = zeros("i32", 1)
    after = webgpu.run(source, resources, heaps={"first": ["sum", "bytes"], "second": ["added"]})
    assert after["sum"][0] == values.sum()
    assert_array_equal(after["bytes"], values + added)
    assert sorted(after["large"][: after["large.counter"][0]]) == sorted(values[values > 127])


def test_a_stray_write_is_dropped(webgpu):
    source = kernel(
        """
        RWTexture2D<float> flat; RWTexture2DArray<uint4> layers; RWTexture3D<int> volume;
        RWBuffer<float2> texels;
        """,
        """
        int far = i % 2 == 0 ? -1 - int(i) : 1 + i;
        flat[int2(far, 0)] = 7; flat[int2(1, far)] = 7; layers[int3(0, 0, far)] = 7;
        volume[int3(0, 0, far)] = 7; texels[far] = 7;
        if (i > 0) return;
        flat[int2(1, 0)] = 1; layers[int3(1)] = 1; volume[int3(1)] = 1; texels[1] = 1;
        """,
    )
    images = {
        "flat": texture(zeros("f32", 2, 2, 1), "r32float"),
        "layers": texture(zeros("u32", 2, 2, 2, 4), "rgba32uint"),
        "volume": texture(zeros("i32", 2, 2, 2, 1), "r32sint", "3d"),
        "texels": texture(zeros("f32", 2, 2), "rg32float", "buffer"),
    }
    after = webgpu.run(source, images)
    assert {name: values.sum() for name, values in after.items()} == {
        "flat": 1,
        "layers": 4,
        "volume": 1,
        "texels": 2,
    }


def test_a_read_is_not_moved_past_a_write(webgpu):
    source = kernel(
        "RWTexture2D<float> t; RWStructuredBuffer<float> y;",
        "uint2 at = uint2(i, 0); float old = t[at]; t[at] = 5; t[at] += 1; y[i] = old;",
        4,
    )
    values = random("f32", 1, 4, 1)
    after = webgpu.run(source, {"t": texture(values, "r32float"), "y": zeros("f32", 4)})
    assert_array_equal(after["y"], values.ravel())
    assert_array_equal(after["t"], 6)


def test_a_swizzled_store_keeps_the_other_channels(webgpu):
    source = kernel('[format("rgba8ui")] RWTexture2D<uint4> t;', "t[id.xy].zx = uint2(1, i);", 4)
    values = random("u8", 1, 4, 4)
    after = webgpu.run(source, {"t": texture(values, "rgba8uint")})["t"]
    values[0, :, 2], values[0, :, 0] = 1, range(4)
    assert_array_equal(after, values)


#: A format as WebGPU and as Slang name it, and the type of its texels.
TEXELS = [
    ("rgba8unorm", "rgba8", "float4"),
    ("rgba8sint", "rgba8i", "int4"),
    ("rg16snorm", "rg16_snorm", "float2"),
    ("rgba16float", "rgba16f", "float4"),
    ("rgba16uint", "rgba16ui", "uint4"),
    ("rg32sint", "rg32i", "int2"),
]


@pytest.mark.parametrize(("format", "spelling", "texel"), TEXELS)
def test_texel_buffers_convert_their_formats(webgpu, format, spelling, texel):
    source = kernel(
        f'[format("{spelling}")] RWBuffer<{texel}> t; RWBuffer<uint> counts;',
        "uint n; t.GetDimensions(n); t[i + n / 2] = t[i] * 2; InterlockedAdd(counts[i % 2], n);",
        4,
    )
    values = np.random.default_rng(0).uniform(-0.7, 0.7, (8, int(texel[-1])))
    values = values if "float" in texel else np.round(values * 80 + 60 * ("u" in texel))
    images = {
        "t": texture(values, format, "buffer"),
        "counts": texture(zeros("u32", 2, 1), "r32uint", "buffer"),
    }
    got, expected = (device.run(source, images) for device in (webgpu, Device("sim")))
    assert_array_equal(got["t"], expected["t"])
    assert_array_equal(got["counts"], 16)
