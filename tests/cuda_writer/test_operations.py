"""Every operation at every width, on the values where they go wrong."""

import itertools
import os

import numpy as np
import pytest

from cuda_writer.agreement import agree, stores
from lowering.generator import GROUPS, INTEGERS, THREADS, WORDS, Generator
from lowering.harness import kernel, program, random, zeros
from slangkit.compiler import nvrtc
from slangkit.core import dtypes

#: `a` and `b` have the type T, of BITS bits, and `v` and `w` are vectors of it.
ON_INTEGERS = """
    a + b; a - b; a * b; -a; a * T(-1); ~a; a & b; a | b; a ^ b; (a + b) * b >> 1
    (a * a) / T(3); a % T(5); a + b < a; ~a + T(1); a * T(-2); mad(a, b, a) / T(3); (-v).y
    a / (b & T(62) | T(1)); a % (b & T(62) | T(1)); b > 0 ? a / b : a
    a << (b & T(BITS - 1)); a >> (b & T(BITS - 1)); a < b; a <= b; a > b; a >= b; a == b; a != b
    min(a, b); max(a, b); clamp(a, min(b, T(3)), T(100)); abs(a); reversebits(a)
    countbits(a); firstbithigh(a); dot(v, w); any(v > w); all(v != w)
    int8_t(a); uint8_t(a); int16_t(a); uint16_t(a); int(a); uint(a); bool(a)
    asuint(float(a)); bit_cast<uint64_t>(double(a)); asuint16(half(a)); T(float(a >> 2) * 0.75)
    (v * w - v.zxy)[i % 3]; min(v, w).y; select(v < w, v, w).z; bit_cast<uint8_t2>(uint16_t(a)).y
"""
#: Slang's SPIR-V for these is valid only at 32 bits.
ON_WORDS = """
    bitfieldExtract(a, i % 17, i % 16); bitfieldInsert(a, b, i % 17, i % 16); firstbitlow(a)
    bitfieldExtract(a, 0, 32); bitfieldInsert(a, b, 0, 32); bitfieldExtract(a, 3, 0)
    bitfieldExtract(a | b, i & 7, i % 9 + 2); bitfieldInsert(a, b, i & 7, i & 15)
"""
#: These give the same bits everywhere, for infinities and denormals too.
EXACT = """
    a + b; a - b; a * b; a / b; -a; abs(a); sqrt(a); floor(a); ceil(a); trunc(a); round(a)
    min(a, b); max(a, b); fmod(a, b); step(a, b); isnan(a); isinf(a); isfinite(a); saturate(a)
    a < b; a <= b; a > b; a >= b; a == b; a != b; !(a < b)
    sign(a == a ? a : T(2)); half(a); float(a)
    int(clamp(a, T(-100), T(100))); uint8_t(clamp(a, T(0), T(200))); int64_t(clamp(a, T(-9), T(9)))
    select(v < w, v, w)[i % 3]
"""
#: Here `a` and `b` lie between 0.25 and 0.75, and `m` is a 3 x 3 matrix.
CLOSE = """
    frac(a * 7); rsqrt(a); lerp(a, b, b); smoothstep(T(0), b, a); fma(a, b, a); ldexp(a, int(i % 5))
    frexp(a * 9, power) + T(power); modf(a * 9, whole) * 2 + whole
    dot(v, w); length(v); distance(v, w); normalize(v).y; cross(v, w).x; reflect(v, w).z
    refract(v, w, a).x; faceforward(v, w, -v).y; mul(m, v).y; mul(v, m).z; mul(m, m)[1][2]
    transpose(m)[0][i % 3]; determinant(m); (m * a + m)[2][1]
"""
TRANSCENDENTAL = """
    sin(a); cos(a); tan(a); asin(a); acos(a); atan(a); atan2(a, -b); sinh(a); cosh(a); tanh(a)
    asinh(a); acosh(a + 1); atanh(a); exp(a); exp2(a); log(a); log2(a); log10(a); pow(a, b)
    radians(a); degrees(a)
"""
PACKING = """
    packUnorm4x8(f); packSnorm4x8(f); packUnorm2x16(f.xy); packSnorm2x16(f.zw); packHalf2x16(f.xy)
    asuint(unpackUnorm4x8ToFloat(a).z); asuint(unpackSnorm4x8ToFloat(a).y); f32tof16(f.x)
    asuint(unpackUnorm2x16ToFloat(a).y); asuint(unpackSnorm2x16ToFloat(a).x)
    asuint(f16tof32(a & 0xbbff))
    dot4add_u8packed(a, b, a); dot4add_i8packed(a, b, 5); bit_cast<uint16_t>(BFloat16(f.x))
    asuint(float(bit_cast<BFloat16>(uint16_t(a & 0xbfff))))
    bit_cast<uint2>(asdouble(a, b & 0xfffff)).y
    bit_cast<uint>(bit_cast<half2>(a & 0x3fff3fff).yx); pack_u8(uint4(a, b, a >> 3, 7))
"""
FLOATS = {"half": "f16", "float": "f32", "double": "f64"}
OPERANDS = "T a = x[2 * i], b = x[2 * i + 1]; vector<T, 3> v = {a, b, a}, w = {b, b, a};"
SEEDS = range(*map(int, os.environ.get("SLANGKIT_FUZZ", "100:104").split(":")))


def listed(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


def check(cuda, scalar, expressions, pairs, result="double", start="", tolerance=0):
    threads = len(pairs)
    source = kernel(
        f"typedef {scalar} T; static const int BITS = {8 * pairs.itemsize};"
        f"StructuredBuffer<T> x; RWStructuredBuffer<{result}> y;",
        OPERANDS + start + stores(expressions, threads, result + "({})"),
        threads,
    )
    y = zeros({"double": "f64", "int64_t": "i64", "uint": "u32"}[result], len(expressions), threads)
    agree(cuda, source, {"x": pairs, "y": y}, expressions, tolerance)


def every_pair(values, dtype):
    return np.array(list(itertools.product(values, values)), dtypes.to_numpy(dtype))


@pytest.mark.parametrize("scalar", INTEGERS)
def test_integers(cuda, scalar):
    dtype = f"{scalar[0]}{INTEGERS[scalar]}"
    limits = np.iinfo(dtypes.to_numpy(dtype))
    edges = [0, 1, 7, limits.min, limits.min + 5, limits.max, limits.max // 2 + 1]
    values = [*edges, -1 if limits.min else 2, *random(dtype, 4).tolist()]
    expressions = listed(ON_INTEGERS) + ["sign(a)"] * (dtype[0] == "i")
    expressions += listed(ON_WORDS) * dtype.endswith("32")
    check(cuda, scalar, expressions, every_pair(values, dtype), "int64_t")


@pytest.mark.parametrize("writer", ["slangkit", "slang"])
def test_no_negation_is_left_at_16_bits(need, writer):
    """ptxas 13.0 does not wrap the result of `neg.s16` or `abs.s16`."""
    need("nvrtc-compiler")
    negations = listed("""
        -a; ~a + T(1); T(0) - a; a * T(-2); (b - a) - b; T(-int(a)); abs(a); a < 0 ? -a : a
        mad(a, T(-1), T(0)); (-v).y; abs(v).x; vector<T, 3>(-int3(v)).y
    """)
    source = kernel(
        "import attributes; typedef int16_t T; StructuredBuffer<T> x; RWStructuredBuffer<int> y;"
        f'[cuda_writer("{writer}")]',
        OPERANDS + stores(negations, 64, "int({})"),
    )
    ptx = nvrtc.compile_cuda(program(source, "cuda").code.decode())
    assert b"cvt.s32.s16" in ptx and b"neg.s16" not in ptx and b"abs.s16" not in ptx


@pytest.mark.parametrize("scalar", FLOATS)
def test_floats_with_ties_denormals_and_infinities(cuda, scalar):
    limits = np.finfo(dtypes.to_numpy(FLOATS[scalar]))
    values = [0, 0.5, 2.5, -1.5, 1 / 3, -7, limits.max, np.inf, -np.inf, np.nan, limits.tiny]
    values.append(3 * limits.smallest_subnormal)
    check(cuda, scalar, listed(EXACT), every_pair(values, FLOATS[scalar]))


@pytest.mark.parametrize(
    ("scalar", "tolerance"), [("half", 5e-3), ("float", 2e-6), ("double", 1e-13)]
)
def test_functions_vectors_and_matrices(cuda, scalar, tolerance):
    # SPIR-V has no transcendental functions of doubles.
    expressions = listed(CLOSE) + (listed(TRANSCENDENTAL) if scalar != "double" else [])
    start = "T whole; int power; let m = matrix<T, 3, 3>(v, w.zxy * 2, v * w);"
    pairs = every_pair([0.25, 0.3, 0.55, 0.75], FLOATS[scalar])
    check(cuda, scalar, expressions, pairs, start=start, tolerance=tolerance)


def test_packing_and_casts_of_bits(cuda):
    start = "float4 f = float4(int4(a, b, a * 3, b * 5) >> 20) / 1024;"
    check(cuda, "uint", listed(PACKING), random("u32", 64, 2), "uint", start)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_kernels(cuda, seed):
    """SLANGKIT_FUZZ=FIRST:END picks other seeds."""
    buffers = {
        "input": random("u32", 128, seed=seed),
        "output": zeros("u32", THREADS * GROUPS * (WORDS + 1)),
    }
    agree(
        cuda,
        Generator(seed).source(),
        buffers,
        flags=[(), ("-O0",), (), ("-O2",)][seed % 4],
        groups=GROUPS,
        constants={"input": 0, "output": 1, "small": [seed, 3, 2**31]},
        specialize={"K": seed % 3},
    )


def test_a_read_stays_before_the_call_that_stores(cuda):
    source = kernel(
        "RWStructuredBuffer<float> a, y;"
        "float swap(uint i, float v) { float old = a[i]; a[i] = v; return old; }",
        "y[i] = a[i] + swap(i, 6);",
        4,
    )
    after = agree(cuda, source, {"a": np.ones(4, np.float32), "y": zeros("f32", 4)})
    assert after["y"].tolist() == [2] * 4


@pytest.mark.parametrize(("qualifier", "is_fused"), [("", True), ("precise", False)])
def test_precise_arithmetic_is_never_fused(need, qualifier, is_fused):
    need("nvrtc-compiler")
    body = f"{qualifier} float z = y[0] * y[1] + y[2]; y[3] = z;"
    built = program(kernel("RWStructuredBuffer<float> y;", body), "cuda")
    ptx = nvrtc.compile_cuda(built.code.decode())
    assert (b"fma." in ptx, b"mul.rn.f32" in ptx) == (is_fused, not is_fused)


@pytest.mark.parametrize(
    ("name", "entry"), [("norm", "norm_0"), ("delete", "delete_0"), ("normal", "normal")]
)
def test_an_entry_point_keeps_its_name_unless_cuda_has_taken_it(cuda, name, entry):
    source = kernel("RWStructuredBuffer<uint> y;", "y[i] = i;", 2).replace("main", name)
    agree(cuda, source, {"y": zeros("u32", 2)})
    assert cuda.program(source).interface.entry == entry
