"""What the simulator computes, against NumPy."""

import struct
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simulator import rig
from slangkit.core.findings import SlangkitError
from slangkit.simulator import access
from slangkit.simulator.decoder import decode

LANES = np.arange(64)


def evaluate(of, dtype, expressions, inputs, **options):
    """Each expression of `x`, `y` and `i`, for each thread."""
    lines = [f"output[{n} * 64 + i] = {of}({text});" for n, text in enumerate(expressions)]
    body = "\n".join([f"{of} x = input[i], y = input[64 + i];", *lines])
    source = rig.kernel(f"RWStructuredBuffer<{of}> input, output;", body)
    arrays = {"input": np.asarray(inputs, dtype), "output": np.zeros((len(lines), 64), dtype)}
    return dict(zip(expressions, rig.run(source, arrays, **options)["output"], strict=True))


@pytest.mark.parametrize(
    ("of", "dtype", "tolerance"),
    [("half", "f2", 2e-2), ("float", "f4", 1e-5), ("double", "f8", 1e-6)],
)
def test_float_functions(of, dtype, tolerance):
    inputs = np.random.default_rng(0).uniform(0.1, 0.9, (2, 64)).astype(dtype)
    x, y = inputs.astype("f8")
    matrix = f"matrix<{of}, 2, 2>(x, y, 1, 4)"
    expected = {
        "x / y - x * y": x / y - x * y,
        "sqrt(x) + rsqrt(y)": x**0.5 + y**-0.5,
        "floor(x * 4) + ceil(y * 4) + trunc(-x * 4)": np.ceil(y * 4),
        "frac(-x) + sign(-y) + step(x, y)": -x + (y >= x),
        "lerp(x, y, x) + clamp(x, 0.25, 0.5)": x + (y - x) * x + x.clip(0.25, 0.5),
        "smoothstep(0, 1, x)": x * x * (3 - 2 * x),
        f"length(vector<{of}, 2>(x, y))": np.hypot(x, y),
        f"normalize(vector<{of}, 2>(x, y)).y": y / np.hypot(x, y),
        f"distance(vector<{of}, 2>(x, 0), vector<{of}, 2>(0, y))": np.hypot(x, y),
        f"cross(vector<{of}, 3>(x, y, 1), vector<{of}, 3>(1, 2, 3)).y": 1 - 3 * x,
        f"reflect(vector<{of}, 2>(x, y), vector<{of}, 2>(0, 1)).y": -y,
        f"determinant({matrix})": 4 * x - y,
        f"mul({matrix}, vector<{of}, 2>(2, 1)).x": 2 * x + y,
        f"mul(vector<{of}, 2>(2, 1), {matrix}).y": 2 * y + 4,
        f"mul({matrix}, transpose({matrix}))[0][1]": x + 4 * y,
    }
    if dtype != "f8":
        expected |= {f"{f}(x)": getattr(np, f)(x) for f in ("sin", "tan", "tanh", "exp2", "log")}
        expected |= {"atan2(x, y)": np.arctan2(x, y), "pow(x, y)": x**y, "acos(x)": np.arccos(x)}
    for text, got in evaluate(of, dtype, list(expected), inputs).items():
        assert_allclose(got, expected[text], rtol=tolerance, atol=tolerance, err_msg=text)


def test_results_that_spirv_leaves_undefined_are_reported_and_are_what_gpus_give():
    expected = {
        "x / y": 2**32 - 1,
        "1u << x": 2,
        "uint(asfloat(y) - 5)": 0,
        "uint(int(asfloat(y) + 1e20))": 2**31 - 1,
        "uint(int(asfloat(y | 0x7fc00000)))": 0,
    }
    stores = [f"output[{n}] = {text};" for n, text in enumerate(expected)]
    body = "\n".join(["uint x = input[0], y = input[1];", *stores])
    source = rig.kernel("RWStructuredBuffer<uint> input, output;", body, threads=1)
    arrays = {"input": np.array([33, 0], "u4"), "output": np.zeros(len(expected), "u4")}
    outcome = rig.simulate(rig.job(source, arrays))
    assert rig.arrays_of(outcome, arrays)["output"].tolist() == list(expected.values())
    assert [finding.message.partition(" has no")[0] for finding in outcome.findings] == [
        "an integer division by zero",
        "a shift by 33",
        "converting -5 to uint32",
        "converting 1e+20 to int32",
        "converting nan to int32",
    ]


def test_signed_integers():
    x = np.arange(-32, 32)
    expected = {
        "firstbithigh(x)": [int(~v if v < 0 else v).bit_length() - 1 for v in x],
        "x / y": np.trunc(x / -5),
        "x % y": np.fmod(x, -5),
        "x >> 2": x // 4,
    }
    for text, got in evaluate("int", "i4", list(expected), [x, [-5] * 64]).items():
        assert_array_equal(got, expected[text], err_msg=text)


def test_bf16_conversions():
    declarations = "RWStructuredBuffer<float> wide; RWStructuredBuffer<vector<BFloat16, 2>> narrow;"
    body = """
        narrow[i] = vector<BFloat16, 2>(BFloat16(wide[i]), narrow[i].x);
        wide[i] = float(narrow[i].y);
    """
    wide = np.random.default_rng(0).normal(size=64).astype("f4")
    narrow = np.full((64, 2), 1.5, ml_dtypes.bfloat16)
    got = rig.run(rig.kernel(declarations, body), {"wide": wide, "narrow": narrow})
    assert_array_equal(got["narrow"][:, 0], wide.astype(narrow.dtype))
    assert_array_equal(got["wide"], 1.5)


@pytest.mark.parametrize(
    ("of", "dtype"), [("FloatE4M3", ml_dtypes.float8_e4m3fn), ("FloatE5M2", ml_dtypes.float8_e5m2)]
)
def test_8_bit_float_conversions(of, dtype):
    inputs = np.random.default_rng(0).normal(size=(2, 64)).astype("f4") * 20
    (got,) = evaluate("float", "f4", [f"{of}(x)"], inputs).values()
    assert_array_equal(got, inputs[0].astype(dtype).astype("f4"))


@pytest.mark.parametrize("size", [4, 8, 16, 32, 64, 128])
@pytest.mark.parametrize("threads", [64, 42])
def test_subgroup_operations_among_the_active_lanes(size, threads):
    x = np.random.default_rng(size).integers(-50, 50, 64)
    checks = {
        "WaveActiveSum(x)": lambda me, team: x[team].sum(),
        "WaveActiveMin(x)": lambda me, team: x[team].min(),
        "WaveActiveBitXor(uint(x))": lambda me, team: np.bitwise_xor.reduce(x[team]),
        "WavePrefixSum(x)": lambda me, team: x[team[team < me]].sum(),
        "WaveReadLaneFirst(x)": lambda me, team: x[team[0]],
        "WaveIsFirstLane()": lambda me, team: me == team[0],
        "WaveActiveCountBits(x > 0)": lambda me, team: (x[team] > 0).sum(),
        "WavePrefixCountBits(x > 0)": lambda me, team: (x[team[team < me]] > 0).sum(),
        "WaveActiveAnyTrue(x > 40)": lambda me, team: (x[team] > 40).any(),
        "WaveActiveAllEqual(i / 8)": lambda me, team: len(set(team // 8)) == 1,
        "WaveActiveBallot(true).x & 255": lambda me, team: sum(
            1 << lane for lane in team % size if lane < 8
        ),
        "WaveReadLaneAt(x, WaveGetLaneIndex() & ~3)": lambda me, team: x[me & ~3],
        "countbits(WaveMatch(x > 0).x & 15)": lambda me, team: sum(
            (x[other] > 0) == (x[me] > 0) for other in team if other % size < 4
        ),
        "WaveMultiPrefixSum(x, WaveMatch(i % 2))": lambda me, team: x[
            team[(team < me) & (team % 2 == me % 2)]
        ].sum(),
        "QuadAny(x > 30)": lambda me, team: (x[team[team // 4 == me // 4]] > 30).any(),
        "WaveGetLaneCount() + WaveGetLaneIndex()": lambda me, team: size + me % size,
    }
    stores = [f"output[{n} * 64 + i] = int({text});" for n, text in enumerate(checks)]
    body = "\n".join(["int x = input[i]; if (i % 4 == 1) return;", *stores])
    source = rig.kernel("RWStructuredBuffer<int> input, output;", body, threads)
    arrays = {"input": x.astype("i4"), "output": np.zeros((len(checks), 64), "i4")}
    got = rig.run(source, arrays, subgroup_size=size)["output"]
    active = LANES[(LANES % 4 != 1) & (threads > LANES)]
    for row, (text, check) in zip(got, checks.items(), strict=True):
        expected = [check(me, active[active // size == me // size]) for me in active]
        assert_array_equal(row[active], expected, err_msg=text)


def test_atomics_take_turns_in_thread_order():
    body = """
        int x = int(i % 7) - 3, seen;
        InterlockedAdd(cells[i % 2], x, seen); output[i] = seen;
        InterlockedMin(cells[2], x, seen); output[64 + i] = seen;
        InterlockedExchange(cells[3], int(i), seen); output[128 + i] = seen;
        InterlockedCompareExchange(cells[4], 0, int(i) + 1, seen); output[192 + i] = seen;
        floats.InterlockedAddF32(0, 0.5);
    """
    source = rig.kernel("RWStructuredBuffer<int> cells, output; RWByteAddressBuffer floats;", body)
    arrays = {"cells": np.zeros(5, "i4"), "output": np.zeros((4, 64), "i4")}
    got, x = rig.run(source, arrays | {"floats": np.ones(1, "f4")}), LANES % 7 - 3
    assert_array_equal(got["output"][0], x.reshape(-1, 2).cumsum(axis=0).ravel() - x)
    assert got["output"][1:, :3].tolist() == [[0, -3, -3], [0, 0, 1], [0, 1, 1]]
    assert got["cells"].tolist() == [x[::2].sum(), x[1::2].sum(), -3, 63, 1]
    assert got["floats"][0] == 33


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-matrix-layout-row-major",)])
def test_layouts_of_constants_structs_and_matrices(flags):
    declarations = """
        struct Item { float3 position; uint16_t tag; float2x2 turn; };
        struct Settings { float scale[3]; float2x3 skew; bool on; };
        ConstantBuffer<Settings> settings;
        RWStructuredBuffer<float> output;
        groupshared Item items[64];
        groupshared bool odd[64];
    """
    body = """
        items[lane] = { float3(i, 1, 2), uint16_t(i), float2x2(1, 2, i, 4) };
        odd[lane] = i % 2 == 1;
        GroupMemoryBarrierWithGroupSync();
        Item item = items[63 - lane];
        float3 row = settings.skew[lane % 2];
        output[i] = item.position.x + item.tag + item.turn[1][lane % 2] + float(odd[lane ^ 1])
            + (settings.on ? settings.scale[i % 3] * row[lane % 3] : 0);
    """
    scale, skew = np.array([10, 20, 30]), np.arange(6).reshape(2, 3)
    options = {"constants": {"scale": scale, "skew": skew, "on": 1}, "flags": flags}
    got = rig.run(rig.kernel(declarations, body), {"output": np.zeros(64, "f4")}, **options)
    expected = 2 * (63 - LANES) + np.where(LANES % 2, 4, 64 - LANES)
    assert_array_equal(got["output"], expected + scale[LANES % 3] * skew[LANES % 2, LANES % 3])


def test_a_heap_slot_and_a_length_that_vary_by_thread():
    body = """
        uint size; heap[NonUniformResourceIndex(i % 2)].GetDimensions(size);
        heap[2].Store(i * 4, size + heap[NonUniformResourceIndex(i % 2)].Load(4));
    """
    arrays = {"a": np.arange(2, dtype="u4"), "b": np.full(5, 100, "u4"), "c": np.zeros(64, "u4")}
    got = rig.run(rig.kernel("RWByteAddressBuffer heap[];", body), arrays)
    assert got["c"].tolist() == [9, 120] * 32


def test_specialization_constants_size_arrays():
    declarations = """
        [SpecializationConstant] const uint COUNT = 2;
        [SpecializationConstant] const float SCALE = 1;
        [SpecializationConstant] const bool ON = false;
        RWStructuredBuffer<float> output;
        groupshared float tile[COUNT * 2];
    """
    source = rig.kernel(
        declarations, "tile[lane] = ON ? SCALE * COUNT : 0; output[i] = tile[lane];"
    )
    arrays = {"output": np.zeros(64, "f4")}
    got = rig.run(source, arrays, specialize={"COUNT": 32, "SCALE": -0.5, "ON": 1})
    assert_array_equal(got["output"], -16)
    assert {f.kind for f in rig.findings(source, arrays)} == {"out-of-bounds"}


def test_thread_ids_in_three_dimensions_and_many_batches():
    source = """
        RWStructuredBuffer<uint> output;
        [shader("compute")] [numthreads(4, 3, 2)]
        void main(uint3 id : SV_DispatchThreadID, uint lane : SV_GroupIndex) {
            output[(id.z * 60 + id.y) * 80 + id.x] = lane;
        }
    """
    got = rig.run(source, {"output": np.zeros((10, 60, 80), "u4")}, groups=(20, 20, 5))
    assert_array_equal(got["output"], np.tile(np.arange(24).reshape(2, 3, 4), (5, 20, 20)))


COOPERATIVE = """
    using namespace linalg;
    RWStructuredBuffer<half> a, b;
    RWStructuredBuffer<float> c;
    typealias Tile<T : __BuiltinFloatingPointType, let use : CoopMatMatrixUse> =
        CoopMat<T, MemoryScope.SCOPE, 16, 16, use>;
"""
MULTIPLY = """
    let left = Tile<half, CoopMatMatrixUse.MatrixA>
        .Load<CoopMatMatrixLayout.RowMajor>(a, group * 256, 16);
    let right = Tile<half, CoopMatMatrixUse.MatrixB>
        .Load<CoopMatMatrixLayout.ColumnMajor>(b, 0, 16);
    var sum = Tile<float, CoopMatMatrixUse.MatrixAccumulator>(1.0);
    sum = coopMatMulAdd<float, false>(left, right, sum) * 2.0;
    sum.Store<CoopMatMatrixLayout.RowMajor>(c, group * 256, 16);
"""


def cooperative(threads, scope="Subgroup", guard=""):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 4, shape).astype("f2") for shape in ((3, 16, 16), (16, 16)))
    source = rig.kernel(COOPERATIVE.replace("SCOPE", scope), guard + MULTIPLY, threads)
    return source, {"a": a, "b": b, "c": np.zeros(a.shape, "f4")}


@pytest.mark.parametrize(
    ("threads", "size", "scope"),
    [(32, 32, "Subgroup"), (128, 128, "Subgroup"), (32, 4, "Subgroup"), (96, 32, "Workgroup")],
)
def test_cooperative_matrices(threads, size, scope):
    source, arrays = cooperative(threads, scope)
    got = rig.run(source, arrays, groups=3, subgroup_size=size)
    assert_array_equal(got["c"], 2 * (arrays["a"] @ arrays["b"].T + 1))


def test_cooperative_matrices_are_checked():
    assert {f.kind for f in rig.findings(*cooperative(32), groups=4)} == {"out-of-bounds"}
    partial = cooperative(32, guard="if (lane > 7) return;")
    assert {f.kind for f in rig.findings(*partial)} == {"divergent-barrier"}
    assert {f.kind for f in rig.findings(*cooperative(32), roles={"b": "scratch"})} == {
        "uninitialized"
    }
    with pytest.raises(SlangkitError, match="whole subgroups"):
        rig.findings(*cooperative(32), subgroup_size=64)


def test_a_cooperative_matrix_needs_an_aligned_stride():
    source, arrays = cooperative(32)
    (found,) = rig.findings(source.replace("(a, group * 256, 16)", "(a, 0, 17)"), arrays)
    assert found.kind == "misaligned"
    assert "a stride in bytes of 34, which is not a multiple of 16" in found.message


def test_a_buffer_variable_that_is_never_set_is_undefined():
    body = """
        RWStructuredBuffer<uint> chosen;
        switch (i) {
            case 0: chosen = a; break;
            case 9: break;
            default: chosen = b; break;
        }
        chosen[i] = 1;
    """
    source = rig.kernel("RWStructuredBuffer<uint> a, b;", body)
    (found,) = rig.findings(source, dict.fromkeys("ab", np.zeros(64, "u4")))
    assert found.kind == "undefined"
    assert "thread 9 of workgroup 0 lets it decide which buffer is used" in found.message


def test_an_undefined_value_is_followed_from_one_dispatch_to_the_next():
    declarations = "RWStructuredBuffer<uint> between, output;"
    first = rig.kernel(declarations, "between[i] = 64 / i;")
    arrays = dict.fromkeys(("between", "output"), np.zeros(64, "u4"))
    roles = {"between": "scratch", "output": "out"}
    careful = rig.kernel(declarations, "output[i] = between[max(i, 1)];")
    assert rig.findings([first, careful], arrays, roles=roles) == ()
    (found,) = rig.findings([first, careful.replace("max(i, 1)", "i")], arrays, roles=roles)
    assert found.message.startswith("an integer division by zero")
    assert found.location.file != found.notes[0].location.file


def test_a_run_copies_only_the_buffers_that_it_writes():
    source = rig.kernel("RWStructuredBuffer<uint> input, output;", "output[i] = input[i] + 1;")
    job = rig.job(source, dict.fromkeys(("input", "output"), np.zeros(64, "u4")))
    after = rig.simulate(job).buffers
    assert after["input"] is job.buffers["input"].data
    assert after["output"].any()
    assert not job.buffers["output"].data.any()


def test_a_kernel_that_assumes_a_subgroup_size_is_caught():
    body = "uint sum = WaveActiveSum(1u); if (lane % 32 == 0) output[lane / 32] = sum;"
    source, arrays = (
        rig.kernel("RWStructuredBuffer<uint> output;", body),
        {"output": np.zeros(2, "u4")},
    )
    assert rig.run(source, arrays)["output"].sum() == 64
    assert rig.run(source, arrays, subgroup_size=16)["output"].sum() == 32
    with pytest.raises(SlangkitError, match="no subgroup has 24 threads"):
        rig.run(source, arrays, subgroup_size=24)


def test_a_vendors_type_is_unsupported_by_name():
    body = "let v = CoopVec<float, 4>(1.0); output[i] = (v + v)[1];"
    with pytest.raises(SlangkitError, match="CooperativeVectorNV"):
        decode(rig.program(rig.kernel("RWStructuredBuffer<float> output;", body)).code)


def test_what_the_simulator_lacks_is_unsupported_at_its_line():
    body = "if (i > 1000)\noutput[i] = getRealtimeClockLow();"
    source = rig.kernel("RWStructuredBuffer<uint> output;", body)
    with pytest.raises(SlangkitError, match="OpReadClockKHR") as caught:
        decode(rig.program(source).code_with_lines)
    (finding,) = caught.value.findings
    assert (finding.kind, finding.location.line) == ("unsupported", 6)


def test_a_handler_that_fails_is_unsupported_at_its_line(monkeypatch):
    monkeypatch.setattr(access, "read", lambda *_: {}["f8"])
    source = rig.kernel("RWStructuredBuffer<float> output;", "output[i] = -output[i];")
    (found,) = rig.findings(source, {"output": np.zeros(64, "f4")})
    assert (found.kind, found.location.line) == ("unsupported", 5)
    assert found.message == "the simulator lacks OpLoad as it is used here (KeyError: 'f8')"


@pytest.mark.parametrize(("opcode", "name"), [(218, "OpEmitVertex"), (4000, "opcode 4000")])
def test_a_missing_instruction_is_unsupported_by_name(opcode, name):
    source = rig.kernel("RWStructuredBuffer<float> output;", "output[i] = -output[i];")
    job = rig.job(source, {"output": np.zeros(64, "f4")})
    (launch,) = job.launches
    negate, other = (struct.pack("<HH", number, 4) for number in (127, opcode))
    code = launch.program.code_with_lines.replace(negate, other)
    program = replace(launch.program, code_with_lines=code)
    with pytest.raises(SlangkitError, match=f"the simulator lacks {name}"):
        rig.simulate(replace(job, launches=(replace(launch, program=program),)))


def test_too_much_work_without_a_loop_is_a_timeout():
    source = rig.kernel("RWStructuredBuffer<uint> output;", "output[0] = 1;")
    job = rig.job(source, {"output": np.zeros(1, "u4")}, groups=10**7, timeout=0.05)
    outcome = rig.simulate(job)
    assert ([finding.kind for finding in outcome.findings], outcome.buffers) == (["timeout"], {})
