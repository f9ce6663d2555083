"""Operations that WGSL, Tint or naga each have only for some types or shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowering.harness import Device, kernel, random, zeros

#: `a`, `b` and `c` have the type T. `K` is a specialization constant.
EXPRESSIONS = [
    "frexp(a, power) + T(power)",
    "modf(a, whole) * 2 + whole",
    "ldexp(a, power)",
    "reflect(a, b)",
    "refract(a * T(0.125), T(1), S(0.5))",
    "faceforward(a, b, c)",
    "normalize(a)",
    "distance(a, b)",
    "smoothstep(T(1), T(3), a)",
    "T(uint3(uint(K)).y + uint3(uint(K))[i % 3])",
    "QuadReadAcrossX(T(S(K)))",
]


@pytest.mark.parametrize("suffix", ["", "3"])
@pytest.mark.parametrize("scalar", ["half", "float", "double"])
def test_webgpu_agrees_with_the_simulator(webgpu, scalar, suffix):
    source = kernel(
        f"typedef {scalar} S; typedef {scalar}{suffix} T; [SpecializationConstant] const int K = 5;"
        "StructuredBuffer<float> x; RWStructuredBuffer<float> y;",
        f"T a = S(x[i]), b = S(x[63 - i]), c = S(x[i ^ 1]), whole; int{suffix} power;\n"
        + "\n".join(
            f"y[{64 * row} + i] = float(vector<S, 3>({text}).z);"
            for row, text in enumerate(EXPRESSIONS)
        ),
    )
    buffers = {"x": random("f32", 64), "y": zeros("f32", len(EXPRESSIONS), 64)}
    want, got = (device.run(source, buffers)["y"] for device in (Device("sim"), webgpu))
    for text, wanted, found in zip(EXPRESSIONS, want, got, strict=True):
        assert_allclose(found, wanted, 1e-2, 1e-2, err_msg=text)


def test_the_lane_index_in_a_workgroup_of_two_dimensions(webgpu):
    source = kernel(
        "RWStructuredBuffer<uint> y;",
        "if (lane % 3 != 0) y[lane] = WaveGetLaneIndex() + WaveGetLaneCount() * 1000;",
    ).replace("numthreads(64, 1, 1)", "numthreads(32, 4, 1)")
    after = webgpu.run(source, {"y": zeros("u32", 128)})["y"]
    size, lane = after[1] // 1000, np.arange(128)
    assert_array_equal(after, np.where(lane % 3, lane % size + size * 1000, 0))
