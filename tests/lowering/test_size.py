"""Kernels that nest deeper, or hold more, than WGSL does as it stands."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import Device, kernel, random, wgsl, zeros

BUFFERS = "StructuredBuffer<uint> x; RWStructuredBuffer<uint> y;"
DEPTH = 70
DEEP = {
    "else if": "\nelse ".join(f"if (v < {2 * n}) y[i] = x[{n}];" for n in range(DEPTH)),
    "nested, with code after each": "".join(
        f"if (v > {2 * n}) {{ uint a{n} = x[{n}];\n" for n in range(DEPTH)
    )
    + "".join(f"y[i] = y[i] * 3 + a{n}; }} else y[i] ^= {n};\n" for n in reversed(range(DEPTH))),
    "jumps from within": "for (uint n = 0; n < 4; n++) {"
    + "\nelse ".join(
        f"if (v + n == {2 * n}) {{ y[i] += x[{n}]; {('continue', 'break', 'return', '')[n % 4]}; }}"
        for n in range(DEPTH)
    )
    + "y[i] = y[i] * 3 + 1; } y[i]++;",
    "barriers within": "".join(
        f"if (x[{n}] != group) {{ y[i] += v; GroupMemoryBarrierWithGroupSync();\n"
        for n in range(DEPTH)
    )
    + "y[i] *= 3; }" * DEPTH,
}


@pytest.mark.parametrize("shape", DEEP)
def test_deep_ifs_give_the_simulators_result(webgpu, shape):
    source = kernel(BUFFERS, "uint v = i * 3;\n" + DEEP[shape])
    buffers = {"x": random("u32", DEPTH), "y": zeros("u32", 64)}
    want = Device("sim").run(source, buffers)["y"]
    assert len(set(want)) > 20
    assert_array_equal(webgpu.run(source, buffers)["y"], want)


def test_a_table_that_is_read_in_many_places_is_held_once(webgpu):
    table = np.arange(500) * 7 % 500
    source = kernel(
        BUFFERS + f"static const uint TABLE[500] = {{ {', '.join(map(str, table))} }};"
        "uint next(uint n) { return TABLE[n]; }",
        "if (i % 2 == 1) y[i] = next(next(i)); else y[i] = next(next(next(i)));",
    )
    assert wgsl(source).count(": array<u32, 500>") == 1
    twice = table[table[:64]]
    after = webgpu.run(source, {"y": zeros("u32", 64)})
    assert_array_equal(after["y"], np.where(np.arange(64) % 2, twice, table[twice]))


def test_an_unrolled_update_of_a_large_array_copies_it_a_few_times(device):
    source = kernel(
        BUFFERS + "uint exchanged(inout uint a[128]) { a[3] = 9; return a[5]; }",
        """
        uint sums[128];
        [ForceUnroll] for (uint n = 0; n < 128; n++) sums[n] = x[n] + i;
        for (uint round = 0; round < x[0] % 2 + 2; round++) {
            [ForceUnroll] for (uint n = 0; n < 40; n++) sums[n] += sums[n + 1] * 3;
            uint before[128] = sums;
            uint first = sums[0] + 1;
            sums[0] = round;
            sums[1] ^= 5;
            sums[2] = first + before[1];
            sums[4] = sums[3] + 1 + exchanged(sums);
        }
        [ForceUnroll] for (uint n = 0; n < 128; n++) y[i] = y[i] * 7 + sums[n];
        """,
    )
    assert len(re.findall(r"var \w+ = ", wgsl(source))) < 8
    buffers = {"x": random("u32", 128), "y": zeros("u32", 64)}
    assert_array_equal(device.run(source, buffers)["y"], Device("sim").run(source, buffers)["y"])
