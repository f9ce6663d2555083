"""Every `Interlocked*`, on each kind of memory, under contention."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import kernel, random, zeros
from slangkit.core.findings import SlangkitError

UPDATES = {
    "Add": np.add,
    "Min": np.minimum,
    "Max": np.maximum,
    "And": np.bitwise_and,
    "Or": np.bitwise_or,
    "Xor": np.bitwise_xor,
}


def reduced(start, values):
    pairs = zip(UPDATES.values(), start, strict=True)
    return [update.reduce(values, initial=first, dtype=values.dtype) for update, first in pairs]


def test_updates_on_a_heap(device):
    calls = (f"heap[1].Interlocked{name}({4 * n}, value, old);" for n, name in enumerate(UPDATES))
    source = kernel(
        "RWByteAddressBuffer heap[];", "uint old, value = heap[0].Load(i * 4);" + "".join(calls)
    )
    values, start = random("u32", 256) & 0xFFF0FFFF | 0x101, random("u32", 6, seed=1)
    after = device.run(source, {"values": values, "cells": start}, groups=4)
    assert list(after["cells"]) == reduced(start, values)


@pytest.mark.parametrize(("dtype", "name"), [("u32", "uint"), ("i32", "int")])
def test_updates_on_structured_buffers_and_shared_memory(device, dtype, name):
    source = kernel(
        f"""
        StructuredBuffer<{name}> values; RWStructuredBuffer<{name}> cells, copies;
        struct Tally {{ float unrelated; {name} cells[6]; }}; groupshared Tally tally;
        """,
        "if (i < 6) tally.cells[i] = copies[i];\nif (i == 0) tally.unrelated = 1.5;\n"
        "GroupMemoryBarrierWithGroupSync();\n"
        + "".join(
            f"Interlocked{update}({cells}[{n}], values[i]);\n"
            for n, update in enumerate(UPDATES)
            for cells in ("cells", "tally.cells")
        )
        + "GroupMemoryBarrierWithGroupSync();\n"
        "if (i < 6 && tally.unrelated == 1.5) copies[i] = tally.cells[i];",
    )
    values, start = random(dtype, 64) | 0x101, random(dtype, 6, seed=1)
    after = device.run(source, {"values": values, "cells": start, "copies": start})
    assert list(after["cells"]) == list(after["copies"]) == reduced(start, values)


def test_each_thread_gets_the_value_before_its_own_update(device):
    source = kernel(
        "RWByteAddressBuffer state; RWStructuredBuffer<uint> tickets, winners;",
        """
        uint old;
        state.InterlockedAdd(0, 1, old); tickets[i] = old;
        state.InterlockedCompareExchange(8, 0, i + 1, old); winners[i] = old;
        state.InterlockedCompareStore(12, 0, 9);
        state.InterlockedCompareStore(16, 1, 9);
        """,
    )
    buffers = {name: zeros("u32", 256) for name in ("state", "tickets", "winners")}
    after = device.run(source, buffers, groups=4)
    count, _, winner, *stored = after["state"][:5]
    assert (count, stored) == (256, [9, 0])
    assert sorted(after["tickets"]) == list(range(256))
    assert_array_equal(after["winners"], np.where(np.arange(256) == winner - 1, 0, winner))


def test_an_exchange_passes_each_value_on_once(device):
    source = kernel(
        "RWByteAddressBuffer cell; RWStructuredBuffer<uint> seen;",
        "uint old; cell.InterlockedExchange(0, i + 1, old); seen[i] = old;",
    )
    buffers = {"cell": zeros("u32", 1), "seen": zeros("u32", 256)}
    if device.name == "slangpy" and "llvmpipe" in device.info.adapter:
        with pytest.raises(SlangkitError, match="slangpy crashes on InterlockedExchange"):
            device.run(source, buffers, groups=4)
        return
    after = device.run(source, buffers, groups=4)
    assert sorted([*after["seen"], *after["cell"]]) == list(range(257))


def test_a_compare_exchange_loop_loses_no_update(device):
    source = kernel(
        "RWByteAddressBuffer heap[];",
        """
        uint seen = 0, expected;
        do {
            expected = seen;
            heap[0].InterlockedCompareExchange(i % 2 * 4, expected, expected + i, seen);
        } while (seen != expected);
        """,
    )
    after = device.run(source, {"sums": zeros("u32", 2)}, groups=2)
    assert list(after["sums"]) == [sum(range(0, 128, 2)), sum(range(1, 128, 2))]


def test_float_atomic_add(device):
    source = kernel(
        "RWByteAddressBuffer result; RWStructuredBuffer<Atomic<float>> value;"
        "RWStructuredBuffer<float> before;",
        """
        float old;
        result.InterlockedAddF32(i % 2 * 4, i * 0.5, old);
        before[i] = value[0].add(1.0);
        """,
    )
    buffers = {"result": zeros("f32", 2), "value": zeros("f32", 1), "before": zeros("f32", 128)}
    after = device.run(source, buffers, groups=2)
    assert list(after["result"]) == [2016, 2048]
    assert sorted([*after["before"], *after["value"]]) == list(range(129))


def test_signed_and_unsigned_extremes_in_one_buffer(device):
    source = kernel(
        "struct Range { int low; uint high; };"
        "RWStructuredBuffer<Range> r; StructuredBuffer<int> x;",
        "InterlockedMin(r[0].low, x[i]); InterlockedMax(r[0].high, uint(x[i]));",
    )
    values = random("i32", 64)
    after = device.run(source, {"r": zeros("i32", 2), "x": values})
    assert (after["r"][0], after["r"].view("u4")[1]) == (values.min(), values.view("u4").max())
