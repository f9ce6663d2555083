"""Subgroup operations, atomics and cooperative matrices."""

import dataclasses
import random as choices

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda_writer.agreement import agree, both, stores
from cuda_writer.test_operations import listed
from lowering.harness import job, kernel, program, random, zeros
from slangkit.compiler import nvrtc
from slangkit.core.findings import SlangkitError

ON_ANY = """
    WaveActiveSum(a); WaveActiveProduct(T(a > 5 ? 2 : 1)); WaveActiveMin(a); WaveActiveMax(a)
    WavePrefixSum(a); WavePrefixProduct(T(a > 5 ? 2 : 1))
    WaveReadLaneFirst(a); WaveActiveAllEqual(a)
    WaveActiveAllEqual(T(group)); WaveActiveSum(vector<T, 2>(1, a)).y; QuadReadAcrossDiagonal(a)
    WaveReadLaneAt(a, WaveGetLaneIndex() ^ 1); QuadReadLaneAt(a, 2); WaveMatch(a).x & 0xffff
    WaveMultiPrefixSum(a, WaveMatch(i % 2))
"""
ON_BITS = """
    WaveActiveBitAnd(a | 4); WaveActiveBitOr(a); WaveActiveBitXor(a); WaveIsFirstLane()
    WaveActiveAnyTrue(a == 6); WaveActiveAllTrue(a != 6); WaveActiveBallot(a > 2).x
    WaveActiveCountBits(a > 2); WavePrefixCountBits(a > 2); QuadAny(a > 6); QuadAll(a > 0)
    WaveGetLaneCount(); WaveGetLaneIndex()
"""
SCALARS = {"uint": "u32", "int8_t": "i8", "int64_t": "i64", "half": "f16", "double": "f64"}


@pytest.mark.parametrize("scalar", SCALARS)
def test_every_operation_in_whole_warps_and_in_parts(cuda, scalar):
    """The first warp is whole, the second has lost every third quad, and the third is short."""
    rows = listed(ON_ANY) + (listed(ON_BITS) if scalar == "uint" else [])
    source = kernel(
        f"typedef {scalar} T; StructuredBuffer<int> x; RWStructuredBuffer<double> y;",
        "T a = T(x[i]); if (i >= 32 && i / 4 % 3 == 0) return;" + stores(rows, 76, "double({})"),
        76,
    )
    x = random("i32", 76) % 9 - (scalar != "uint") * 2
    agree(cuda, source, {"x": x.astype(np.int32), "y": zeros("f64", len(rows), 76)}, rows)


def diverging(rng, depth, in_loop):
    """Statements in which lanes part and jump at random, and count each other everywhere."""

    def inner(in_loop=in_loop):
        return f"{{ {diverging(rng, depth - 1, in_loop)} }}"

    def number():
        return f"((i * {rng.randrange(1, 999)} + s) * 2654435761u >> 29)"

    n, jump = f"n{depth}", rng.choice(["return s", *["break", "continue"] * 2 * in_loop])
    plain = [
        lambda: "s = s * 3 + WaveActiveBallot(true).x + WavePrefixSum(i);",
        lambda: f"if ({number()} == 1) {jump};",
    ]
    nested = [
        lambda: f"if ({number()} < 5) {inner()} else {inner()}",
        lambda: f"if ({number()} < 6) {inner()}",
        lambda: f"for (uint {n} = {number()} / 2; {n} > 0; {n}--) {inner(True)}",
        lambda: (
            f"switch ({number()}) {{ case 0: case 3: {inner()} break; case 1: break;"
            f" default: {inner()} }}"
        ),
    ]
    return "\n".join(rng.choice(plain + nested * (depth > 0))() for _ in range(3))


@pytest.mark.parametrize("flags", [(), ("-O0",)])
def test_lanes_that_part_at_random_meet_as_in_spirv(cuda, flags):
    rng = choices.Random(len(flags))
    functions = [
        f"uint f{n}(uint i) {{ uint s = 1; {diverging(rng, 3, False)}"
        "return s + WaveActiveSum(1u); }"
        for n in range(4)
    ]
    rows = [f"f{n}(i)" for n in range(4)]
    source = kernel("RWStructuredBuffer<uint> y;" + "\n".join(functions), stores(rows, 40), 40)
    agree(cuda, source, {"y": zeros("u32", 4, 40)}, rows, flags=flags)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("__ballot_sync(0xffffffffu,", "__ballot_sync(0xfffffffeu,", "never comes"),
        ("y.data[", "y.data[1 ^ ", ""),
    ],
)
def test_the_emulator_shows_a_wrong_kernel(emulator, right, wrong, words):
    source = kernel(
        "RWStructuredBuffer<uint> y;", "if (i < 3) return; y[i] = WavePrefixSum(i);", 32
    )
    built, resources = emulator.program(source), {"y": zeros("u32", 32)}
    assert right.encode() in built.code
    broken = dataclasses.replace(built, code=built.code.replace(right.encode(), wrong.encode()))
    good, bad = (emulator.call("run", job(one, resources)) for one in (built, broken))
    assert [words in finding.message for finding in bad.findings] == [True] * bool(words)
    assert not good.findings and good.buffers["y"].tobytes() != bad.buffers["y"].tobytes()


@pytest.mark.parametrize(
    ("scalar", "dtype"),
    [("int", "i32"), ("uint64_t", "u64"), ("int64_t", "i64"), ("half", "f16"), ("double", "f64")],
)
def test_atomics_on_buffers_and_shared_memory(cuda, scalar, dtype):
    updates = ["add(a)", "min(a)", "max(a)"]
    if dtype[0] != "f":
        updates += ["sub(a)", "and(a | 8)", "or(a)", "xor(a)", "increment()", "decrement()"]
        updates += ["compareExchange(9, 4)"]
    updates += ["exchange(3)", "store(2)"]
    statements = [f"y[{row}].{update};" for row, update in enumerate(updates)]
    source = kernel(
        f"typedef {scalar} T; RWStructuredBuffer<Atomic<T>> y; groupshared Atomic<T> total;",
        "T a = T(int(i * 5 % 7) - 2); if (i == 0) total.store(1);"
        "GroupMemoryBarrierWithGroupSync();"
        f"total.add(a); {''.join(statements)} GroupMemoryBarrierWithGroupSync();"
        f"if (i == 0) y[{len(updates)}].store(total.load());",
    )
    agree(cuda, source, {"y": zeros(dtype, len(updates) + 1) + 9}, [*updates, "shared"])


def test_floats_match_by_value(cuda):
    source = kernel(
        "StructuredBuffer<float> x; RWStructuredBuffer<uint> y;",
        "y[i] = WaveMatch(x[i]).x; y[5 + i] = WaveMatch(half(x[i])).x;",
        5,
    )
    x = np.array([0.0, -0.0, 1, np.nan, np.nan], np.float32)
    assert agree(cuda, source, {"x": x, "y": zeros("u32", 10)})["y"].tolist() == [3, 3, 4, 0, 0] * 2


@pytest.mark.parametrize(("count", "dynamic"), [(1500, None), (2000, 64_068)])
def test_shared_memory_beyond_the_static_limit_is_dynamic(cuda, count, dynamic):
    source = kernel(
        "struct Cell { float a; float4 b; }; RWStructuredBuffer<float> y;"
        f"static const uint N = {count}; groupshared Cell cells[N]; groupshared uint counts[17];",
        """
        for (uint at = i; at < N; at += 64) cells[at] = {float(at), float4(i)};
        if (i < 17) counts[i] = i;
        GroupMemoryBarrierWithGroupSync();
        y[i] = cells[N - 1 - i].a + cells[i * 7].b.w + counts[i % 17];
        """,
    )
    assert cuda.program(source).interface.dynamic_shared_bytes == dynamic
    agree(cuda, source, {"y": zeros("f32", 64)})


MATRICES = """
    using namespace linalg;
    typealias Left = CoopMat<E, MemoryScope.Subgroup, M, K, CoopMatMatrixUse.MatrixA>;
    typealias Right = CoopMat<E, MemoryScope.Subgroup, K, N, CoopMatMatrixUse.MatrixB>;
    typealias Total = CoopMat<S, MemoryScope.Subgroup, M, N, CoopMatMatrixUse.MatrixAccumulator>;
    static const CoopMatMatrixLayout ROWS = CoopMatMatrixLayout.RowMajor;
    static const CoopMatMatrixLayout COLUMNS = CoopMatMatrixLayout.ColumnMajor;
    StructuredBuffer<E> x; RWStructuredBuffer<S> y; groupshared E tile[2048];
"""
PRODUCTS = """
    for (uint at = i; at < 2048; at += 32) tile[at] = x[at];
    GroupMemoryBarrierWithGroupSync();
    var c = Total.Load<COLUMNS>(y, 1024, 32) * S(2) + Total(S(1));
    c = coopMatMulAdd<S, false>(Left.Load<ROWS>(tile, 8, 40), Right.Load<ROWS>(tile, 64, 32), c);
    c = coopMatMulAdd<S, false>(Left.Load<COLUMNS>(tile, 0, 32),
        Right.Load<COLUMNS>(tile, 16, 48), c);
    c = coopMatMulAdd<S, false>(Left.Load<ROWS>(x, 8, 40), Right.Load<ROWS>(x, 64, 32), c);
    c = coopMatMulAdd<S, false>(Left.Load<COLUMNS>(x, 0, 32), Right.Load<COLUMNS>(x, 16, 48), c);
    for (int at = 0; at < c.GetLength(); at++) c[at] += S(3);
    c.Store<ROWS>(y, 0, 32); c.Store<COLUMNS>(y, 2048, 32);
"""


def products(element, total, shape):
    sizes = "static const int M = {}, N = {}, K = {};".format(*shape)
    return kernel(f"typedef {element} E; typedef {total} S; {sizes}{MATRICES}", PRODUCTS, 32)


@pytest.mark.parametrize(
    ("element", "total", "shape"),
    [
        ("half", "float", (16, 16, 16)),
        ("BFloat16", "float", (32, 16, 32)),
        ("half", "half", (16, 8, 16)),
    ],
)
def test_cooperative_matrices_in_every_layout(cuda, element, total, shape):
    x = (random("i32", 2048) % 5 - 2).astype(zeros("f16" if element == "half" else "bf16").dtype)
    y = (random("i32", 3072, seed=1) % 7).astype(np.float32 if total == "float" else np.float16)
    got, expected = both(cuda, products(element, total, shape), {"x": x, "y": y})
    assert_array_equal(got["y"], expected["y"])


def test_a_workgroup_may_share_a_cooperative_matrix(cuda):
    head = "typedef half E; typedef float S; static const int M = 32, N = 32, K = 16;" + MATRICES
    head = head.replace("Subgroup", "Workgroup")
    body = """
        var c = Total.Load<ROWS>(y, 0, 32);
        c = coopMatMulAdd<S, false>(Left.Load<ROWS>(x, 0, 16), Right.Load<COLUMNS>(x, 16, 48), c);
        c.Store<ROWS>(y, 0, 32);
    """
    given = {"x": (random("i32", 2048) % 5).astype(np.float16), "y": random("f32", 1024).round()}
    agree(cuda, kernel(head, body, 128), given)
    counted = kernel(
        f'import attributes; {head} [cuda_writer("slangkit")]',
        body + "y[1024 + i] = c.GetLength();",
        128,
    )
    with pytest.raises(SlangkitError, match="a thread's share"):
        cuda.program(counted)


def test_cooperative_matrices_use_tensor_cores_and_no_shuffles(need):
    need("nvrtc-compiler")
    text = program(products("half", "float", (16, 16, 16)), "cuda").code.decode()
    ptx = nvrtc.compile_cuda(text, "compute_80")
    counts = [ptx.count(word) for word in (b"ldmatrix", b"mma.sync", b"shfl", b".local")]
    assert counts == [4, 8, 0, 0]
