"""Pointers give what Vulkan gives, and each faulty use of one is found at its line."""

import re

import numpy as np
import pytest

from simulator import rig
from simulator.faults import GROUPS, N
from simulator.pointer_faults import DECLARATIONS, FAULTS, NODES
from simulator.test_faults import KINDS, each_level, marked
from slangkit.devices.catalog import open_device
from slangkit.devices.protocol import Dispatch, LoadOptions
from slangkit.interface.packing import pack

NODE = np.dtype([("next", "u8"), ("value", "u4"), ("marks", "u4", 3)])
INPUT = np.arange(N, dtype="f4") + 0.5


def execute(device, program):
    """The findings and the buffers of one dispatch."""
    nodes = np.zeros(NODES, NODE)
    nodes["value"] = 10 ** np.arange(NODES)
    arrays = {"input": INPUT, "output": INPUT * 0, "data": -INPUT, "counters": np.zeros(4, "u4")}
    arrays["nodes"] = nodes.view("u4")
    roles = {"input": "in", "output": "out"}
    held = {
        name: device.allocate(rig.buffer(name, array, roles.get(name, "inout")))
        for name, array in arrays.items()
    }
    try:
        values = {name: np.uint64(device.address(one)) for name, one in held.items()}
        for index in range(1, NODES):
            link = np.array([values["nodes"] + np.uint64(index * NODE.itemsize)]).view("u1")
            device.write(held["nodes"], (index - 1) * NODE.itemsize, link)
        interface = program.interface
        constants = {b.name: pack(b, values | {"n": np.uint32(N)}) for b in interface.constants}
        bindings = {
            binding.name: [held[binding.name]] if binding.count is None else list(held.values())
            for binding in interface.bindings
            if binding.used
        }
        pipeline = device.load(program, LoadOptions())
        device.dispatch(Dispatch(pipeline, (GROUPS, 1, 1), bindings, constants))
        found = tuple(device.wait(60))
        device.unload(pipeline)
        return found, {n: device.read(held[n]).view(array.dtype) for n, array in arrays.items()}
    finally:
        for allocation in held.values():
            device.free(allocation)


def source_of(body, faulty=False):
    body = re.sub("«(.*?)¦(.*?)»", r"\1" if faulty else r"\2", body)
    return rig.kernel(DECLARATIONS, body.replace("SYNC", "GroupMemoryBarrierWithGroupSync()"))


def simulate(source, level="default"):
    return execute(open_device("sim"), rig.program(source, rig.LEVELS[level]))


@each_level
@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_found_at_its_line_and_its_twin_is_clean(name, level):
    source = source_of(FAULTS[name], faulty=True)
    found, _ = simulate(source, level)
    expected = [(kind, line) for kind in KINDS for line in marked(source, kind)]
    assert sorted((f.kind, f.location.line) for f in found) == expected, found
    assert simulate(source_of(FAULTS[name]), level)[0] == ()


MESSAGES = {
    "before the start": "thread 22 of workgroup 2 reads input[-1], but 'input' has 151 elements",
    "where another buffer lies": r"thread 0 of workgroup 0 writes output\[\d{12}\], but 'output'",
    "null at the end of a list": "thread 6 of workgroup 0 reads through a null pointer",
    "half of an address": "reads at the address 0x[0-9a-f]+, which belongs to no buffer",
    "a promise of alignment": "'input' with a byte offset of 8, which is not a multiple of 16",
}


@pytest.mark.parametrize("name", MESSAGES)
def test_the_message_says_where_the_pointer_led(name):
    (found,), _ = simulate(source_of(FAULTS[name], faulty=True))
    assert MESSAGES[name] in found.message or re.search(MESSAGES[name], found.message)


def test_a_stray_write_changes_no_other_buffer():
    _, after = simulate(source_of(FAULTS["where another buffer lies"], faulty=True))
    assert (after["data"] == -INPUT).all()


I = np.arange(N)  # noqa: E741 (the kernels' `i`)
#: The statements that set `x`, and its value in each thread.
RESULTS = {
    "backwards": ("float x = (p.input + p.n)[-1 - int(i)];", INPUT[::-1]),
    "a list": (
        """float x = 0;
        for (Node* node = p.nodes + i % 5; node != nullptr; node = node.next) x += node.value;""",
        11111 // 10 ** (I % 5) * 10 ** (I % 5),
    ),
    "either of two buffers": (
        "float* from = i % 3 == 0 ? p.input : p.data; float x = from[i];",
        np.where(I % 3 == 0, INPUT, -INPUT),
    ),
    "comparisons": (
        """float* a = p.input + i % 3; float* b = p.input + 1;
        float x = (a < b ? 1 : 0) + (a == b ? 2 : 0) + (a >= b ? 4 : 0) + (a == p.data ? 8 : 0);""",
        np.array([1, 6, 4])[I % 3],
    ),
    "another pointee": (
        "float x = ((uint16_t*)p.input)[2 * i + 1];",
        INPUT.view("u2")[1::2],
    ),
    "two words": (
        """uint2 words = reinterpret<uint2>(uint64_t(p.input + i));
        float x = *(float*)(uint64_t(words.y) << 32 | words.x);""",
        INPUT,
    ),
    "from another lane": (
        """uint64_t first = WaveReadLaneAt(uint64_t(p.input + i), WaveGetLaneIndex() & ~1);
        float x = *(float*)first;""",
        INPUT[I & ~1],
    ),
    "stored by the kernel": (
        """if (i == 0) { Node made = p.nodes[4]; made.next = p.nodes + 2; p.nodes[4] = made; }
        AllMemoryBarrierWithGroupSync();
        float x = i == 1 ? p.nodes[4].next.next.value : 0;""",
        1000 * (I == 1),
    ),
}


def result_source(name):
    statements = RESULTS[name][0]
    guard = "" if "Barrier" in statements else "if (i >= p.n) return;\n"
    return source_of(f"{guard}{statements}\nif (i < p.n) p.output[i] = x;")


@each_level
@pytest.mark.parametrize("name", RESULTS)
def test_the_result_is_right(name, level):
    found, after = simulate(result_source(name), level)
    assert found == ()
    np.testing.assert_array_equal(after["output"], RESULTS[name][1])


def test_what_the_host_writes_is_set_and_comes_in_its_turn():
    device = open_device("sim")
    source = rig.kernel("RWStructuredBuffer<uint> x;", "x[1 + x[0]] = 7;", threads=1)
    pipeline = device.load(rig.program(source), LoadOptions())
    given = rig.buffer("x", np.zeros(4, "u4"), "out")
    x = device.allocate(given)
    for index in (0, 2):
        device.write(x, 0, np.array([index], "u4").view("u1"))
        device.dispatch(Dispatch(pipeline, (1, 1, 1), {"x": [x]}, {}))
    assert device.wait(60) == ()
    assert device.read(x).view("u4").tolist() == [2, 7, 0, 7]
    assert not given.data.any()
    device.free(x)
