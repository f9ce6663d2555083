"""Control flow, barriers and subgroups."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import kernel, random, wgsl, zeros

BUFFERS = "RWStructuredBuffer<uint> data, output; groupshared uint tile[64];\n"
JUMPS = kernel(
    BUFFERS
    + """
    static uint calls = 1;
    uint search(uint x, inout uint steps) {
        calls *= 3;
        for (uint a = 0; a < 4; a++) {
            for (uint b = 0; b < 4; b++) {
                steps++;
                if ((x >> (a * 4 + b) & 7) == 7) return a * 10 + b;
                if ((x >> b & 3) == 0) break;
            }
        }
        return 99;
    }
    """,
    """
    uint x = data[i], steps = 0, p = 1, q = 2;
    uint total = search(x, steps) + search(~x, steps);
    outer: for (uint n = 0; n < 6; n++) {
        uint t = p; p = q; q = t;
        switch (x >> 3 * n & 7) {
            case 0: total += 1;
            case 1: case 2: total += 20; break;
            case 3: continue;
            case 4: if (n > 3) break outer; total += 300; break;
            default: total += 4000;
        }
        total += p;
    }
    output[i] = total + steps * 100000 + calls;
    """,
)


def jumps_reference(x):
    steps = 0

    def search(value):
        nonlocal steps
        for a in range(4):
            for b in range(4):
                steps += 1
                if value >> (a * 4 + b) & 7 == 7:
                    return a * 10 + b
                if value >> b & 3 == 0:
                    break
        return 99

    total = search(x) + search(~x)
    for n in range(6):
        case = x >> 3 * n & 7
        if case == 4 and n > 3:
            break
        if case != 3:
            total += {0: 21, 1: 20, 2: 20, 4: 300}.get(case, 4000) + 2 - n % 2
    return total + steps * 100000 + 9


def check_jumps(device, flags=()):
    data = random("u32", 256)
    after = device.run(JUMPS, {"data": data, "output": zeros("u32", 256)}, flags, groups=4)
    assert list(after["output"]) == [jumps_reference(int(x)) for x in data]


def test_early_returns_fallthrough_and_far_breaks(device):
    check_jumps(device)


@pytest.mark.parametrize("level", ["-O0", "-O2", "-g2"])
def test_calls_phis_and_debug_records(webgpu, level):
    check_jumps(webgpu, (level,))


def test_a_value_is_read_before_the_store_that_follows_it(device):
    source = kernel(
        BUFFERS,
        """
        uint local[2] = { i, 2 * i };
        uint before = data[i], first = local[i & 1];
        data[i] = 5; local[i & 1] = 1000;
        output[i] = before + data[i] + first + local[0];
        """,
    )
    data, i = random("u32", 64) >> 1, np.arange(64)
    after = device.run(source, {"data": data, "output": zeros("u32", 64)})
    assert_array_equal(after["output"], data + 5 + np.where(i & 1, 3 * i, i + 1000))


ROTATE = """
    tile[lane] = value;
    GroupMemoryBarrierWithGroupSync();
    value = tile[(lane + 1) % 64] + 1;
    GroupMemoryBarrierWithGroupSync();
"""


def rotated(counts):
    return np.concatenate([np.roll(np.arange(64), -count) + count for count in counts])


def test_a_barrier_under_a_count_that_is_loaded(device):
    source = kernel(
        BUFFERS,
        f"""
        uint value = lane;
        if (data[group] == 9) return;
        for (uint n = 0; n < data[group]; n++) {{ {ROTATE} }}
        output[i] = value;
        """,
    )
    buffers = {"data": np.array([0, 3, 1, 9], "u4"), "output": zeros("u32", 256)}
    after = device.run(source, buffers, groups=4)
    assert_array_equal(after["output"], [*rotated([0, 3, 1]), *[0] * 64])
    assert "sk_agree" in wgsl(source) and "sk_vote" not in wgsl(source)


def test_a_barrier_under_an_axis_on_which_the_group_is_one_thread_wide(device):
    source = kernel(
        BUFFERS,
        f"""
        uint value = lane;
        for (uint n = 0; n < id.y; n++) {{ {ROTATE} }}
        output[id.y * 64 + lane] = value;
        """,
    )
    after = device.run(source, {"output": zeros("u32", 192)}, groups=(1, 3, 1))
    assert_array_equal(after["output"], rotated([0, 1, 2]))
    assert "sk_vote" not in wgsl(source)


def test_a_barrier_under_a_thread_id_that_comes_to_the_same_for_the_group(device):
    source = kernel(
        BUFFERS,
        f"""
        uint value = lane, row = i / 64;
        if (row == 3) return;
        for (uint n = 0; n < 5; n++) {{
            if (n == row) continue;
            if (n > row + 1) break;
            switch (row) {{ case 1: {ROTATE} default: {ROTATE} }}
        }}
        output[i] = value;
        """,
    )
    after = device.run(source, {"output": zeros("u32", 256)}, groups=4)
    assert_array_equal(after["output"], [*rotated([1, 4, 3]), *[0] * 64])


def test_a_barrier_that_truly_diverges_changes_no_threads_path(webgpu):
    source = kernel(
        BUFFERS,
        """
        if (lane >= 40) return;
        tile[lane] = lane;
        GroupMemoryBarrierWithGroupSync();
        uint value = tile[39 - lane];
        for (uint n = 0; n < lane % 3; n++) { GroupMemoryBarrierWithGroupSync(); value += 100; }
        output[i] = value;
        """,
    )
    after, lane = webgpu.run(source, {"output": zeros("u32", 64)}), np.arange(64)
    assert_array_equal(after["output"], np.where(lane < 40, 39 - lane + lane % 3 * 100, 0))


def test_a_barrier_that_wgsl_can_prove_uniform_costs_nothing():
    source = kernel(
        BUFFERS + "StructuredBuffer<uint> counts;",
        f"""
        uint value = lane, n;
        for (n = lane; n < data[0]; n += 64) {{ if (data[n] == 0) break; value += n; }}
        for (n = 0; n < counts[group]; n++) {{ {ROTATE} }}
        output[i] = value;
        """,
    )
    assert "sk_" not in wgsl(source)


SUBGROUP_RESULTS = {
    "WaveActiveSum(x)": lambda x: x.sum(dtype="i4"),
    "WaveActiveMin(x)": np.min,
    "int(WaveActiveMax(uint(x)))": lambda x: x.view("u4").max().view("i4"),
    "int(WaveActiveMax(float(x >> 8)))": lambda x: x.max() >> 8,
    "int(WaveActiveBitXor(uint(x)))": np.bitwise_xor.reduce,
    "WavePrefixSum(x)": lambda x: x.cumsum(dtype="i4") - x,
    "WaveReadLaneFirst(x)": lambda x: x[0],
    "WaveReadLaneAt(x, WaveGetLaneIndex() ^ 1)": lambda x: x[np.arange(len(x)) ^ 1],
    "int(WaveIsFirstLane())": lambda x: np.arange(len(x)) == 0,
    "int(WaveActiveAnyTrue(x % 8 == 0))": lambda x: (x % 8 == 0).any(),
    "int(WaveActiveAllTrue(x % 8 != 0))": lambda x: (x % 8 != 0).all(),
    "int(WaveActiveAllEqual(x)) + 2 * int(WaveActiveAllEqual(group))": lambda x: 2,
    "WaveActiveCountBits(x > 0)": lambda x: (x > 0).sum(),
    "WavePrefixCountBits(x > 0)": lambda x: (x > 0).cumsum() - (x > 0),
    "int(WaveActiveBallot(x > 0).x & 15)": lambda x: (x[:4] > 0) @ [1, 2, 4, 8],
}


def test_subgroup_operations(device):
    rows = len(SUBGROUP_RESULTS)
    source = kernel(
        "StructuredBuffer<int> data; RWStructuredBuffer<int> output;",
        f"int x = data[i];\noutput[{rows} * 64 + i] = WaveGetLaneCount();\n"
        + "".join(f"output[{n} * 64 + i] = {text};\n" for n, text in enumerate(SUBGROUP_RESULTS)),
    )
    data = random("i32", 64)
    output = device.run(source, {"data": data, "output": zeros("i32", rows + 1, 64)})["output"]
    for row, (text, reference) in zip(output, SUBGROUP_RESULTS.items(), strict=False):
        parts = [np.broadcast_to(reference(x), x.shape) for x in data.reshape(-1, output[-1, 0])]
        assert_array_equal(row, np.concatenate(parts), text)


def test_a_subgroup_operation_in_a_branch_counts_only_the_lanes_there(device):
    source = kernel(
        BUFFERS, "data[i] = WaveGetLaneCount(); if (i % 4 == 1) output[i] = WaveActiveSum(1u);"
    )
    after = device.run(source, {"data": zeros("u32", 64), "output": zeros("u32", 64)})
    assert_array_equal(after["output"], np.where(np.arange(64) % 4 == 1, after["data"] // 4, 0))
