"""Integers of every width, and floats where WGSL's rules differ."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowering.harness import kernel, random, zeros


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


#: Of `a`, a divisor `b` and a shift `n`, as Python's unbounded integers.
INTEGER_RESULTS = {
    "a + b": lambda a, b, n: a + b,
    "a - b": lambda a, b, n: a - b,
    "a * b": lambda a, b, n: a * b,
    "a / b": lambda a, b, n: quotient(a, b),
    "a << n": lambda a, b, n: a << n,
    "a >> n": lambda a, b, n: a >> n,
    "~a ^ (a & b | T(3))": lambda a, b, n: ~a ^ (a & b | 3),
    "T(0) - a": lambda a, b, n: -a,
    "min(Promoted(a), Promoted(b))": lambda a, b, n: min(a, b),
    "max(Promoted(a), Promoted(b))": lambda a, b, n: max(a, b),
    "a < b ? 1 : a == b ? 2 : a >= T(0) ? 3 : 4": lambda a, b, n: (
        1 if a < b else 2 if a == b else 3 if a >= 0 else 4
    ),
    "int8_t(a)": lambda a, b, n: (a + 128) % 256 - 128,
    "int64_t(a) >> 7": lambda a, b, n: ((a + 2**63) % 2**64 - 2**63) >> 7,
    "(vector<T, 3>(a, b, a) * vector<T, 3>(b) + T(1)).zy.x": lambda a, b, n: a * b + 1,
}


@pytest.mark.parametrize("dtype", [sign + str(n) for sign in "ui" for n in (8, 16, 32, 64)])
def test_integer_arithmetic_is_exact(device, dtype):
    bits = int(dtype[1:])
    source = kernel(
        f"typedef {'u' * (dtype[0] == 'u')}int{bits}_t T;"
        f"typedef {'int' if bits < 32 else 'T'} Promoted;"  # Slang's CUDA has no narrow `min`
        "StructuredBuffer<T> left, right; RWStructuredBuffer<T> output;"
        "RWStructuredBuffer<float> f;",
        f"T a = left[i], b = right[i], n = T(i % {bits});\nf[i] = float(a);\n"
        + "".join(
            f"output[{n} * 128 + i] = T({text});\n" for n, text in enumerate(INTEGER_RESULTS)
        ),
    )
    left = random(dtype, 128) >> (np.arange(128) // 2 % bits).astype(random(dtype).dtype)
    right = random(dtype, 128, seed=1) >> (np.arange(128) % 5 * bits // 5).astype(left.dtype)
    right[:4] = left[:4]
    right[(right == 0) | (right + 1 == 0)] = 3
    output = zeros(dtype, len(INTEGER_RESULTS), 128)
    buffers = {"left": left, "right": right, "output": output, "f": zeros("f32", 128)}
    after = device.run(source, buffers, groups=2)
    operands = [
        (int(a), int(b), n % bits) for n, (a, b) in enumerate(zip(left, right, strict=True))
    ]
    for row, (text, reference) in zip(after["output"], INTEGER_RESULTS.items(), strict=True):
        want = [reference(*each) % 2**bits for each in operands]
        assert row.view(f"u{bits // 8}").tolist() == want, text
    assert_allclose(after["f"], left.astype("f4"), rtol=2**-23)


@pytest.mark.parametrize(("dtype", "name"), [("i32", "int"), ("i64", "int64_t")])
def test_a_remainder_takes_the_dividends_sign(webgpu, dtype, name):
    source = kernel(f"RWStructuredBuffer<{name}> a, b;", "a[i] = a[i] % b[i];")
    a, b = random(dtype, 64), random(dtype, 64, seed=1) >> 9 | 1
    assert_array_equal(webgpu.run(source, {"a": a, "b": b})["a"], np.fmod(a, b))


def test_floats_to_and_from_64_bits(device):
    source = kernel(
        "StructuredBuffer<float> x; RWStructuredBuffer<int64_t> whole; RWStructuredBuffer<uint> n;",
        "whole[i] = int64_t(x[i]); n[i] = countbits(uint64_t(abs(x[i])) * 0x100000001ull);",
    )
    x = (random("f32", 64).clip(-1, 1) * 2.0 ** np.arange(-1, 63)).astype("f4")
    after = device.run(source, {"x": x, "whole": zeros("i64", 64), "n": zeros("u32", 64)})
    assert_array_equal(after["whole"], x.astype("i8"))
    assert list(after["n"]) == [bin(int(abs(v)) * 0x100000001 % 2**64).count("1") for v in x]


def test_infinities_and_nans(device):
    source = kernel(
        "StructuredBuffer<float> x; RWStructuredBuffer<float> y; RWStructuredBuffer<uint> flags;",
        """
        float v = x[i];
        float choices[4] = { 1.0 / 0.0, -1.0 / 0.0, asfloat(0x7fc00000), 3.402823466e38 };
        y[i] = choices[i];
        flags[i] = uint(isnan(v)) | uint(isinf(v)) << 1;
        flags[i] |= uint(v != x[3]) << 2 | uint(!(v < 2)) << 3;
        """,
        threads=4,
    )
    x = np.array([np.nan, np.inf, -np.inf, 1], "f4")
    after = device.run(source, {"x": x, "y": zeros("f32", 4), "flags": zeros("u32", 4)})
    assert_array_equal(after["y"], [np.inf, -np.inf, np.nan, np.finfo("f4").max])
    assert list(after["flags"]) == [0b1101, 0b1110, 0b0110, 0]


def test_faults_in_constants_that_never_run_are_no_errors(webgpu):
    source = kernel(
        "RWStructuredBuffer<float> y; [SpecializationConstant] const uint K = 0;",
        """
        y[i] = i;
        if (i > 100) {
            y[0] = sqrt(-1.0) + log(0.0) + exp(1000.0) + y[1] / 0.0 + clamp(y[2], 2.0, 1.0);
            y[1] = i / K + i % K + (i << (K + 40)) + (K - 1) * 7 + smoothstep(1.0, 1.0, y[3]);
        }
        """,
    )
    for flags in ((), ("-O0",)):
        assert_array_equal(webgpu.run(source, {"y": zeros("f32", 64)}, flags)["y"], np.arange(64))


FLOAT_RESULTS = {
    "exp(x) + log(p) + exp2(x) + log2(p)": lambda x, p: np.exp(x) + np.log(p) + 2**x + np.log2(p),
    "sin(x) * cos(p) + tanh(x) + atan2(x, p)": lambda x, p: (
        np.sin(x) * np.cos(p) + np.tanh(x) + np.arctan2(x, p)
    ),
    "pow(p, x) + sqrt(p) + rsqrt(p)": lambda x, p: p**x + p**0.5 + p**-0.5,
    "floor(x) + 3 * ceil(x) + 9 * trunc(x) + frac(p) + sign(x)": lambda x, p: (
        np.floor(x) + 3 * np.ceil(x) + 9 * np.trunc(x) + p % 1 + np.sign(x)
    ),
    "fmod(x, p) - (x - (p - x)) / (p * p)": lambda x, p: np.fmod(x, p) - (2 * x - p) / p**2,
    "lerp(x, p, 0.25) + step(x, 0.5) + saturate(x)": lambda x, p: (
        0.75 * x + 0.25 * p + (x <= 0.5) + x.clip(0, 1)
    ),
    "smoothstep(0.0, 1.0, x)": lambda x, p: x.clip(0, 1) ** 2 * (3 - 2 * x.clip(0, 1)),
    "length(cross(float3(x, p, 0), float3(0, 0, 1)))": np.hypot,
    "determinant(mul(float2x2(x, p, 1, 2), transpose(float2x2(1, 0, 3, 2))))": lambda x, p: (
        2 * (2 * x - p)
    ),
    "parts(x)": lambda x, p: np.modf(x)[0] + 10 * np.trunc(x),
    "f16tof32(f32tof16(floor(x * 64) / 64))": lambda x, p: np.floor(x * 64) / 64,
}


def test_float_functions(device):
    source = kernel(
        "StructuredBuffer<float> input; RWStructuredBuffer<float> output;"
        "float parts(float x) { float n; float rest = modf(x, n); return rest + 10 * n; }",
        "float x = input[i], p = abs(input[63 - i]) + 0.5;\n"
        + "".join(f"output[{n} * 64 + i] = {text};\n" for n, text in enumerate(FLOAT_RESULTS)),
    )
    x = random("f32", 64)
    after = device.run(source, {"input": x, "output": zeros("f32", len(FLOAT_RESULTS), 64)})
    for row, (text, reference) in zip(after["output"], FLOAT_RESULTS.items(), strict=True):
        assert_allclose(row, reference(x, abs(x[::-1]) + 0.5), 1e-3, 1e-3, err_msg=text)


def bf16_sums(device, conversion):
    """The f32 sums, and the bits that the device makes of them as bf16."""
    source = kernel(
        "StructuredBuffer<BFloat16> x; StructuredBuffer<float> y; RWStructuredBuffer<BFloat16> z;",
        f"float sum = float(x[i]) + y[i]; uint bits = asuint(sum); z[i] = BFloat16({conversion});",
    )
    x, y = random("bf16", 64), random("f32", 64, seed=1)
    x[:2], y[:2] = 1, [2**-8, 3 * 2**-8]
    after = device.run(source, {"x": x, "y": y, "z": zeros("bf16", 64)})
    return x.astype("f4") + y, after["z"].view("u2").tolist()


def test_bf16_rounds_as_its_target_promises(device):
    sums, bits = bf16_sums(device, "sum")
    allowed = [sums.astype(ml_dtypes.bfloat16).view("u2").tolist()]
    if device.name in ("vulkan", "slangpy"):
        # SPV_KHR_bfloat16 lets a driver round toward zero instead, and NVIDIA's does.
        allowed.append((sums.view("u4") >> 16).tolist())
    assert bits in allowed


def test_bf16_that_is_rounded_in_integers_is_the_same_everywhere(device):
    sums, bits = bf16_sums(device, "asfloat((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000)")
    assert bits == sums.astype(ml_dtypes.bfloat16).view("u2").tolist()


def test_names_that_wgsl_reserves(device):
    source = kernel(
        "struct array { uint loop; uint fn; }; RWStructuredBuffer<uint> storage;"
        "groupshared array ref[64];",
        """
        uint pass = i * 2, select = pass + storage[i];
        uint sk_add64 = select * select, __x = sk_add64 + 1;
        ref[i].loop = min(pass, select); ref[i].fn = __x + __x;
        storage[i] = ref[i].loop + ref[i].fn + sk_add64;
        """,
    )
    i = np.arange(64)
    after = device.run(source, {"storage": np.ones(64, "u4")})
    assert_array_equal(after["storage"], 2 * i + 3 * (2 * i + 1) ** 2 + 2)
