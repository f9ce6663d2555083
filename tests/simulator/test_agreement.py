"""Generated kernels give the same bits on the simulator and on Vulkan (lavapipe, in CI).

SLANGKIT_FUZZ=FIRST:END picks other seeds.
"""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simulator import rig
from simulator.generator import GROUPS, THREADS, WORDS, Generator
from slangkit.core.workers import Worker
from slangkit.devices.catalog import open_device
from slangkit.verify.running import job as jobs

SEEDS = range(*map(int, os.environ.get("SLANGKIT_FUZZ", "0:20").split(":")))
#: Without the optimiser there are calls, and with more of it, phis.
FLAGS = [(), ("-O0",), ("-O2",)]


class OnVulkan:
    """Pickles as a call to the worker's own device."""

    def __reduce__(self):
        return open_device, ("vulkan",)


@pytest.fixture(scope="module")
def vulkan(need):
    need("vulkan")
    worker = Worker("vulkan device")

    def run(source, arrays, **options):
        job = rig.job(source, arrays, **options)
        outcome = worker.call(jobs.run, OnVulkan(), job, timeout=120)
        return rig.arrays_of(outcome, arrays)["output"]

    yield run
    worker.close()


@pytest.fixture(scope="module")
def subgroup_size(vulkan):
    source = rig.kernel("RWStructuredBuffer<uint> output;", "output[0] = WaveGetLaneCount();")
    return int(vulkan(source, {"output": np.zeros(1, "u4")})[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_simulator_agrees_with_vulkan(vulkan, subgroup_size, seed):
    source, shape = Generator(seed).source(), (THREADS * GROUPS, WORDS)
    inputs = np.random.default_rng(seed).integers(0, 2**32, shape, "u4")
    arrays = {"input": inputs, "output": np.zeros(shape, "u4")}
    options = {"groups": GROUPS, "flags": FLAGS[seed % 3], "subgroup_size": subgroup_size}
    got = rig.run(source, arrays, **options)["output"]
    assert_array_equal(got, vulkan(source, arrays, **options), err_msg=source)


#: Statements that set `r` from the floats `x` and `y` and the words `a` and `b`.
INTRINSICS = [
    "r = asin(x) + atan(y) + sinh(x) + cosh(y) + asinh(x) + acosh(1 + y) + atanh(x);",
    "r = exp(x) + log2(y) + log10(x) + cos(y) + radians(x) + degrees(y) + round(x * 9);",
    "r = fmod(-x * 9, y) + mad(x, y, x) + fma(x, y, y) + ldexp(x, int(a % 5) - 2) + rcp(x);",
    "int e; float whole; r = frexp(x * 99, e) + modf(y * 9, whole); r += e + 8 * whole;",
    "r = refract(normalize(float2(x, -1)), float2(0, 1), y * 3).y;",
    "r = faceforward(float2(x, y), float2(x - 0.5, 0), float2(1, 0)).y;",
    "r = determinant(float3x3(x, 1, 2, y, x, 3, 1, y, 5));",
    "r = isnan(log(x - 0.5)) + 2 * isinf(1 / floor(y * 2)) + 4 * any(float2(x, y) > 0.7);",
    "r = dot(unpackUnorm4x8ToFloat(a), unpackSnorm4x8ToFloat(b));",
    "r = dot(unpackUnorm2x16ToFloat(a), unpackSnorm2x16ToFloat(b));",
    "r = packUnorm4x8(float4(x, y, 2, -1)) % 997 + packSnorm2x16(float2(-x, y)) % 991;",
    "r = dot4add_u8packed(a, b, 5) + dot4add_i8packed(a, b, -5);",
    "r = abs(int(a) >> 20) + sign(int(b)) + clamp(int(a), -3, 7) + firstbithigh(b);",
    "uint low, high; asuint(double(x), low, high); r = float(asdouble(low, high + (1 << 20)));",
    "r = QuadReadAcrossX(x) + 2 * QuadReadAcrossDiagonal(y) + 4 * QuadReadLaneAt(x, 2);",
    "r = WaveShuffle(x, WaveGetLaneIndex() ^ 3) + WaveRotate(y, 1) + WaveClusteredRotate(x, 1, 4);",
    "r = WaveActiveProduct(x + 0.5) + WavePrefixProduct(y + 0.5) + WaveActiveMax(float2(x, y)).y;",
    "r = countbits(WaveGetActiveMask()) + WaveGetLaneEqMask().x % 11 + WaveGetLaneLtMask().x % 13;",
    "float4 v = float4(x, y, 1, 2); v[a % 4] = 7; r = v[b % 4] + v.wzyx[a % 4];",
    "float2 m[3][2] = {}; m[a % 3][b % 2].y = x; m[1][1] = y; r = m[b % 3][a % 2].y;",
]


@pytest.mark.parametrize("flags", FLAGS[1:], ids=" ".join)
def test_intrinsics_agree_with_vulkan(vulkan, subgroup_size, flags):
    blocks = [
        f"{{ float r = 0; {text} output[{n} * 64 + i] = r; }}" for n, text in enumerate(INTRINSICS)
    ]
    start = "float x = input[i], y = input[64 + i]; uint a = words[i], b = words[64 + i];"
    declarations = "RWStructuredBuffer<float> input, output; RWStructuredBuffer<uint> words;"
    source, rng = rig.kernel(declarations, "\n".join([start, *blocks])), np.random.default_rng(0)
    arrays = {
        "input": rng.uniform(0.1, 0.9, 128).astype("f4"),
        "words": rng.integers(0, 2**32, 128, "u4"),
        "output": np.zeros((len(blocks), 64), "f4"),
    }
    options = {"flags": flags, "subgroup_size": subgroup_size}
    rows = rig.run(source, arrays, **options)["output"], vulkan(source, arrays, **options)
    for text, got, expected in zip(INTRINSICS, *rows, strict=True):
        assert_allclose(got, expected, rtol=1e-3, atol=1e-3, err_msg=text)
