"""Correct kernels that look faulty. Each must be clean, and give the right result."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simulator import rig

pytestmark = pytest.mark.parametrize("flags", rig.LEVELS.values(), ids=rig.LEVELS)

HALF_STORE = """
RWByteAddressBuffer input, output;
struct Push { uint n; };
[[vk::push_constant]] Push push;
float load(RWByteAddressBuffer from, uint i) {
    uint word = from.Load(i / 2 * 4);
    return asfloat(i % 2 == 1 ? word & 0xffff0000 : word << 16);
}
void store(RWByteAddressBuffer to, uint i, float value) {
    uint address = i / 2 * 4, shift = i % 2 * 16, half_word = asuint(value) >> 16 << shift;
    uint expected = FIRST_GUESS;
    for (;;) {
        uint seen, kept = expected & ~(0xffffu << shift);
        to.InterlockedCompareExchange(address, expected, kept | half_word, seen);
        if (seen == expected) break;
        expected = seen;
    }
}
"""
WORDS = """
globallycoherent RWStructuredBuffer<uint> output, state, scratch;
groupshared uint tile[64], flag;
"""


def words(body, flags, size=192, groups=3, **options):
    arrays = {name: np.zeros(size, "u4") for name in ("output", "state", "scratch")}
    roles = {"output": "out", "scratch": "scratch"}
    sources = [rig.kernel(WORDS, text) for text in ([body] if isinstance(body, str) else body)]
    return rig.run(sources, arrays, roles=roles, groups=groups, flags=flags, **options)["output"]


@pytest.mark.parametrize("n", [1, 2, 63, 129])
@pytest.mark.parametrize("guess", ["to.Load(address)", "0"])
@pytest.mark.parametrize("target", ["output", "input"])
def test_bf16_stores_by_compare_and_swap(flags, n, guess, target):
    body = f"if (i < push.n) store({target}, i, 2 * load(input, i));"
    source = rig.kernel(HALF_STORE.replace("FIRST_GUESS", guess), body, threads=33)
    values = np.arange(n).astype(ml_dtypes.bfloat16)
    arrays = {"input": values, "output": np.full(n, np.nan, values.dtype)}
    options = {"roles": {"output": "out"}, "groups": 4, "constants": {"n": n}, "flags": flags}
    assert_array_equal(rig.run(source, arrays, **options)[target], values + values)


def test_a_half_that_nobody_stores_is_unwritten_rather_than_uninitialized(flags):
    source = rig.kernel(
        HALF_STORE.replace("FIRST_GUESS", "to.Load(address)"), "store(output, 2 * i, 1);"
    )
    arrays = {"output": np.zeros(128, ml_dtypes.bfloat16)}
    got = rig.run(source, arrays, roles={"output": "out"}, constants={"n": 0}, flags=flags)
    assert got["output"].tolist() == [1, 0] * 64


@pytest.mark.parametrize("dtype", ["u8", "u16"])
def test_the_storage_modules_neighbours_and_their_own_reads(flags, dtype):
    body = f"""
        if (i >= 101) return;
        store_{dtype}(output, i, i);
        store_{dtype}(output, i, load_{dtype}(output, i) + 1);
    """
    source = rig.kernel("import storage; RWByteAddressBuffer output;", body)
    arrays = {"output": np.zeros(101, f"uint{dtype[1:]}")}
    got = rig.run(source, arrays, roles={"output": "out"}, groups=2, flags=flags)
    assert_array_equal(got["output"], np.arange(1, 102))


def test_narrow_neighbours_in_plain_stores(flags):
    body = """
        output.Store<uint8_t>(i * 4, uint8_t(i));
        output.Store<uint8_t>((i ^ 1) * 4 + 1, 1);
        output.Store<uint16_t>((i ^ 2) * 4 + 2, 1);
        AllMemoryBarrierWithGroupSync();
        output.Store(i * 4, output.Load(i * 4) + 1);
    """
    source = rig.kernel("RWByteAddressBuffer output;", body)
    got = rig.run(source, {"output": np.zeros(64, "u4")}, roles={"output": "out"}, flags=flags)
    assert_array_equal(got["output"], np.arange(64) + 0x10101)


def test_float_add_by_compare_and_swap(flags):
    body = """
        uint old = sums.Load(i % 3 * 4), assumed;
        do {
            assumed = old;
            sums.InterlockedCompareExchange(i % 3 * 4, assumed, asuint(asfloat(old) + i), old);
        } while (assumed != old);
    """
    source = rig.kernel("RWByteAddressBuffer sums;", body)
    got = rig.run(source, {"sums": np.zeros(3, "f4")}, groups=3, flags=flags)
    assert_allclose(got["sums"], np.arange(192).reshape(-1, 3).sum(axis=0))


def test_stores_of_the_same_value(flags):
    body = """
        flag = group + 5;
        scratch[0] = 7;
        if (lane == 0) scratch[1] = 1;
        AllMemoryBarrierWithGroupSync();
        flag = group + 5;
        tile[0] = 2;
        output[i] = flag + scratch[0] + scratch[1] + tile[0];
    """
    assert_array_equal(words(body, flags), np.arange(192) // 64 + 15)


@pytest.mark.parametrize("groups", [1, 5, 300])
def test_the_last_workgroup_sums_for_all(flags, groups):
    body = """
        scratch[i] = 1;
        DeviceMemoryBarrier();
        GroupMemoryBarrierWithGroupSync();
        if (lane == 0) InterlockedAdd(state[0], 1, flag);
        GroupMemoryBarrierWithGroupSync();
        if (flag != state[1] - 1) return;
        uint sum = 0;
        for (uint k = 0; k < state[1]; k++) sum += scratch[k * 64 + 63 - lane];
        output[lane] = sum;
        if (lane == 0) state[0] = 0;
    """
    count = "if (lane == 0) InterlockedAdd(state[1], 1);"
    assert_array_equal(words([count, body], flags, 64 * groups, groups)[:64], groups)


def test_each_workgroup_waits_for_the_one_before(flags):
    body = """
        if (lane != 0) return;
        uint ready = group == 0;
        while (ready == 0) InterlockedOr(state[group - 1], 0, ready);
        DeviceMemoryBarrier();
        output[group] = group == 0 ? 1 : 2 * output[group - 1];
        DeviceMemoryBarrier();
        InterlockedExchange(state[group], 1);
    """
    assert words(body, flags, groups=5)[:5].tolist() == [1, 2, 4, 8, 16]


@pytest.mark.parametrize("groups", [2, 40])
def test_decoupled_look_back(flags, groups):
    body = """
        if (lane == 0) InterlockedAdd(state[100], 1, flag);
        GroupMemoryBarrierWithGroupSync();
        uint part = flag;
        if (lane != 0) return;
        scratch[2 * part] = part + 1;
        DeviceMemoryBarrier();
        InterlockedExchange(state[part], 1);
        uint sum = part + 1, status = 0;
        for (int before = int(part) - 1; before >= 0 && status != 2;) {
            InterlockedOr(state[before], 0, status);
            if (status == 0) continue;
            DeviceMemoryBarrier();
            sum += scratch[2 * before-- + status - 1];
        }
        scratch[2 * part + 1] = output[part] = sum;
        DeviceMemoryBarrier();
        InterlockedExchange(state[part], 2);
    """
    sums = np.arange(1, groups + 1).cumsum()
    assert_array_equal(words(body, flags, groups=groups)[:groups], sums)


def test_tickets_in_two_levels(flags):
    body = """
        scratch[i] = 1;
        DeviceMemoryBarrierWithGroupSync();
        if (lane != 0) return;
        uint ticket;
        InterlockedAdd(state[1 + group / 2], 1, ticket);
        if (ticket != 1) return;
        DeviceMemoryBarrier();
        InterlockedAdd(state[0], 1, ticket);
        if (ticket != 2) return;
        DeviceMemoryBarrier();
        output[0] = 0;
        for (uint k = 0; k < 6 * 64; k++) output[0] += scratch[k];
    """
    assert words(body, flags, 6 * 64, groups=6)[0] == 6 * 64


@pytest.mark.parametrize(("lock", "count"), [("state[0]", "state[1]"), ("flag", "tile[0]")])
def test_a_lock_that_every_thread_takes(flags, lock, count):
    body = f"""
        if (lane == 0) {lock} = {count} = 0;
        AllMemoryBarrierWithGroupSync();
        for (bool done = false; !done;) {{
            uint held;
            InterlockedCompareExchange({lock}, 0, 1, held);
            if (held != 0) continue;
            AllMemoryBarrier();
            output[i] = {count}++;
            AllMemoryBarrier();
            InterlockedExchange({lock}, 0);
            done = true;
        }}
    """
    assert sorted(words(body, flags, 64, groups=1)) == list(range(64))


def test_a_lock_around_plain_accesses(flags):
    body = """
        if (lane != 0) return;
        for (uint turn = 0; turn < 2; turn++) {
            uint held = 1;
            while (held != 0) InterlockedCompareExchange(state[0], 0, 1, held);
            DeviceMemoryBarrier();
            state[1] += 1;
            output[0] = state[1];
            DeviceMemoryBarrier();
            InterlockedExchange(state[0], 0);
        }
    """
    assert words(body, flags, groups=4)[0] == 8


@pytest.mark.parametrize("subgroup_size", [4, 32, 64])
def test_subgroup_barriers(flags, subgroup_size):
    body = """
        tile[lane] = 1;
        GroupMemoryBarrierWithWaveSync();
        for (uint stride = WaveGetLaneCount() / 2; stride > 0; stride /= 2) {
            if (WaveGetLaneIndex() < stride) tile[lane] += tile[lane + stride];
            GroupMemoryBarrierWithWaveSync();
        }
        output[i] = tile[lane - WaveGetLaneIndex()];
    """
    assert_array_equal(words(body, flags, subgroup_size=subgroup_size), subgroup_size)


def test_a_buffer_is_overwritten_after_any_barrier_that_waits(flags):
    body = """
        uint other = state[i ^ 63];
        GroupMemoryBarrierWithGroupSync();
        state[i] = i;
        output[i] = other + 1;
    """
    assert_array_equal(words(body, flags), 1)


def test_whole_workgroups_may_skip_a_barrier(flags):
    body = """
        output[i] = 0;
        if (group == 1) return;
        for (uint k = 0; k <= group; k++) {
            tile[lane] = k + 1;
            GroupMemoryBarrierWithGroupSync();
            output[i] += tile[63 - lane];
            GroupMemoryBarrierWithGroupSync();
        }
    """
    assert words(body, flags)[::64].tolist() == [1, 0, 6]


def test_unset_values_that_go_nowhere(flags):
    body = """
        if (lane < 32) tile[lane] = lane;
        GroupMemoryBarrierWithGroupSync();
        uint maybe = tile[lane], doubled = maybe * 2;
        scratch[i] = doubled;
        output[i] = doubled;
        output[i] = select(lane < 32, doubled, 0) + (maybe & 0);
        output[i] += WaveReadLaneAt(tile[lane % 32 * 2], 1);
    """
    lane = np.arange(192) % 64
    assert_array_equal(words(body, flags), np.where(lane < 32, 2 * lane, 0) + 2)


def test_a_dispatch_orders_everything_and_keeps_what_is_unset(flags):
    first, second = "if (i < 191) scratch[i] = i;", "output[i] = scratch[(i + 64) % 191];"
    assert_array_equal(words([first, second], flags), (np.arange(192) + 64) % 191)
    with pytest.raises(AssertionError, match="uninitialized"):
        words([first, "output[i] = scratch[i];"], flags)
