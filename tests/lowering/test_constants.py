"""Push constants, uniforms and specialization constants."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import kernel, random, zeros

OUTPUT = "RWStructuredBuffer<float> output;\n"
STRUCT = "struct P { uint count; float scale; };\n"
SPELLINGS = {
    "struct": (STRUCT + "[[vk::push_constant]] P p;", "p."),
    "constant buffer": (STRUCT + "[[vk::push_constant]] ConstantBuffer<P> p;", "p."),
    "cbuffer": ("[[vk::push_constant]] cbuffer P { uint count; float scale; };", ""),
    "short attribute": (STRUCT + "[push_constant] ConstantBuffer<P> p;", "p."),
    "bound": (STRUCT + "[[vk::binding(3, 1)]] ConstantBuffer<P> p;", "p."),
    "parameter block": (STRUCT + "ParameterBlock<P> p;", "p."),
    "loose": ("uniform uint count; uniform float scale;", ""),
}


def scaled(device, source):
    after = device.run(source, {"output": zeros("f32", 64)}, constants={"count": 9, "scale": 1.5})
    assert_array_equal(after["output"], np.where(np.arange(64) < 9, np.arange(64) * 1.5, 0))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_of_constants(device, spelling):
    declaration, p = SPELLINGS[spelling]
    scaled(device, kernel(OUTPUT + declaration, f"if (i < {p}count) output[i] = i * {p}scale;"))


def test_entry_point_uniforms(device):
    scaled(
        device,
        """
        [shader("compute")] [numthreads(64, 1, 1)]
        void scale_all(uint3 id : SV_DispatchThreadID, uniform uint count,
                       uniform RWStructuredBuffer<float> output, uniform float scale) {
            if (id.x < count) output[id.x] = id.x * scale;
        }
        """,
    )


@pytest.mark.parametrize("declared", ["[[vk::push_constant]] P p;", "ConstantBuffer<P> p;"])
def test_arrays_matrices_and_odd_types_inside_constants(device, declared):
    source = kernel(
        OUTPUT + "struct Tap { float weight; int shift; };"
        "struct P { bool flip; float gains[5]; Tap taps[2]; float2x3 m;"
        "uint64_t big; int16_t low; };" + declared,
        """
        Tap tap = p.taps[i % 2];
        float sum = p.gains[i % 5] + tap.weight * tap.shift + p.m[i % 2][i % 3] + p.gains[4];
        output[i] = (p.flip ? -sum : sum) + float(uint(p.big >> 40)) + p.low;
        """,
    )
    gains, m, i = random("i8", 5), random("i8", 2, 3, seed=1), np.arange(64)
    constants = {"flip": 1, "gains": gains, "m": m, "big": 77 << 40, "low": -300}
    constants |= {"taps.weight": [0.5, 2], "taps.shift": [-4, 3]}
    after = device.run(source, {"output": zeros("f32", 64)}, constants=constants)
    total = np.array([-2.0, 6.0])[i % 2] + gains[i % 5] + m[i % 2, i % 3] + gains[4]
    assert_array_equal(after["output"], 77 - 300 - total)


def test_constants_that_wgsl_can_declare_as_they_are(device):
    source = kernel(
        OUTPUT + "struct P { row_major float4x4 m; float4 rows[2]; float3 v; float last; };"
        "ConstantBuffer<P> p;",
        "output[i] = mul(p.m, p.rows[i % 2])[i % 4] + p.v[i % 3] + p.last;",
    )
    m, rows, i = random("i8", 4, 4).astype("f4"), random("i8", 2, 4, seed=1), np.arange(64)
    constants = {"m": m, "rows": rows, "v": [1, 2, 3], "last": 0.5}
    after = device.run(source, {"output": zeros("f32", 64)}, constants=constants)
    assert_array_equal(after["output"], (m @ rows.T)[i % 4, i % 2] + i % 3 + 1.5)


SPECIALIZED = kernel(
    OUTPUT
    + """
    [[vk::constant_id(7)]] const uint STEP = 0;
    [SpecializationConstant] const int BIAS = -2;
    [SpecializationConstant] const float GAIN = 0.5;
    [SpecializationConstant] const bool NEGATE = false;
    """,
    """
    float value = (STEP == 0 ? i : i / STEP + 64 / STEP) * GAIN + BIAS * 3;
    output[i] = NEGATE ? -value : value;
    """,
)


def test_specialization_constants_keep_their_defaults(device):
    after = device.run(SPECIALIZED, {"output": zeros("f32", 64)})
    assert_array_equal(after["output"], np.arange(64) * 0.5 - 6)


def test_specialization_constants_can_be_set(device):
    values = {"STEP": 4, "BIAS": 5, "GAIN": 2.0, "NEGATE": 1}
    after = device.run(SPECIALIZED, {"output": zeros("f32", 64)}, specialize=values)
    assert_array_equal(after["output"], -((np.arange(64) // 4 + 16) * 2 + 15))


def test_a_specialization_constant_sizes_shared_memory_and_the_workgroup(webgpu):
    source = kernel(
        OUTPUT + "[SpecializationConstant] const int N = 4;"
        "groupshared float tile[N * 2]; groupshared uint hits[N];",
        """
        tile[lane] = lane; tile[lane + N] = 100; hits[lane] = 0;
        GroupMemoryBarrierWithGroupSync();
        InterlockedAdd(hits[N - 1], 1);
        GroupMemoryBarrierWithGroupSync();
        output[i] = tile[N - 1 - lane] + tile[2 * N - 1] + hits[N - 1];
        """,
        threads="N",
    )
    after = webgpu.run(source, {"output": zeros("f32", 16)}, specialize={"N": 16})
    assert_array_equal(after["output"], 131 - np.arange(16))
