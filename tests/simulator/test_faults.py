"""Every fault is found at its line and nothing else is, and every twin is clean."""

import re

import ml_dtypes
import numpy as np
import pytest

from simulator import rig
from simulator.faults import DECLARATIONS, FAULTS, GROUPS, N
from slangkit.devices.catalog import open_device
from slangkit.simulator.checkers import history
from slangkit.simulator.events import CALLED
from slangkit.simulator.grid import Grid
from slangkit.verify.running.job import run

KINDS = (
    "divergent-barrier",
    "misaligned",
    "out-of-bounds",
    "race",
    "timeout",
    "undefined",
    "uninitialized",
)
each_fault = pytest.mark.parametrize("name", FAULTS)
each_level = pytest.mark.parametrize("level", rig.LEVELS)


def source_of(name, faulty):
    body = re.sub("«(.*?)¦(.*?)»", r"\1" if faulty else r"\2", FAULTS[name])
    return rig.kernel(DECLARATIONS, body.replace("SYNC", "GroupMemoryBarrierWithGroupSync()"))


def findings(source, level="default", timeout=60):
    values = np.random.default_rng(0).normal(size=N).astype("f4")
    arrays = dict.fromkeys(("input", "output", "data", "scratch"), values)
    arrays |= {"counters": np.zeros(4, "u4"), "halves": np.zeros(N, ml_dtypes.bfloat16)}
    roles = {"input": "in", "output": "out", "scratch": "scratch", "halves": "out"}
    options = {"groups": GROUPS, "constants": {"n": N}, "flags": rig.LEVELS[level]}
    job = rig.job(source, arrays, roles=roles, timeout=timeout, **options)
    if level == "default":
        return rig.simulate(job).findings
    # With no second look, which would stand in for the lines of the build that is under test.
    return run(open_device("sim"), job).findings


def marked(source, mark):
    return [n for n, line in enumerate(source.splitlines(), 1) if line.endswith(f"// {mark}")]


@each_level
@each_fault
def test_the_fault_is_found_at_its_line(name, level):
    source = source_of(name, faulty=True)
    found = findings(source, level, timeout=0.5 if marked(source, "timeout") else 60)
    expected = [(kind, line) for kind in KINDS for line in marked(source, kind)]
    assert sorted((f.kind, f.location.line) for f in found) == expected
    assert {f.location.file for f in found} == {
        rig.program(source, rig.LEVELS[level]).source.unit.source
    }
    for race in (f for f in found if f.kind == "race"):
        sides = [note.location.line for note in race.notes if note.message.endswith("it here")]
        assert sides == (marked(source, "other side") or [race.location.line])


@each_level
@each_fault
def test_the_twin_is_clean(name, level):
    assert findings(source_of(name, faulty=False), level) == ()


@each_level
@pytest.mark.parametrize(
    ("dtype", "read"),
    [
        ("f2", "load_f16(x, i)"),
        ("u1", "load_u8(x, i)"),
        ("u1", "x.Load<uint8_t>(i)"),
        ("f2", "(x.Load<half2>(i / 2 * 4) * 2)[i % 2]"),
    ],
)
def test_an_element_in_an_inputs_padding_may_be_read_but_not_used(dtype, read, level):
    declarations = (
        "import storage; ByteAddressBuffer x; RWStructuredBuffer<float> o; uniform uint n;"
    )
    source = rig.kernel(declarations, f"float v = {read}; o[i] = i < n ? max(v, 0) : 0;", 8)
    arrays = {"x": np.ones(7, dtype), "o": np.zeros(8, "f4")}
    options = {"roles": {"x": "in"}, "flags": rig.LEVELS[level]}
    assert rig.findings(source, arrays, constants={"n": 7}, **options) == ()
    (found,) = rig.findings(source, arrays, constants={"n": 8}, **options)
    assert found.kind == "out-of-bounds"
    assert found.message.startswith("an element is read past the end of 'x', which has 7 elements")


@each_level
def test_a_kernel_may_branch_on_the_padding_as_it_works_on_whole_words(level):
    declarations = "import storage; ByteAddressBuffer x; RWStructuredBuffer<uint> o;"
    body = "o[i] = f32_to_bf16(load_bf16(x, 2 * i)) | f32_to_bf16(load_bf16(x, 2 * i + 1)) << 16;"
    x = np.arange(7).astype(ml_dtypes.bfloat16)
    arrays, options = {"x": x, "o": 0 * x}, {"roles": {"x": "in"}, "flags": rig.LEVELS[level]}
    after = rig.run(rig.kernel(declarations, body, 4), arrays, **options)
    assert after["o"].tolist() == x.tolist()


MESSAGES = {
    "write one too far": "thread 23 of workgroup 2 writes output[151], but 'output' has"
    " 151 elements",
    "heap slot": "thread 0 of workgroup 0 reads 'heap' at index 151, where only 0 to 5 exist"
    " (and 150 more like it)",
    "read before the barrier": "thread 0 of workgroup 0 reads tile[63], and thread 63 of"
    " workgroup 0 writes it, with nothing to order the two (and 150 more like it)",
    "tile's edge left unset": "tile[23] is read before anything sets it, and thread 0 of"
    " workgroup 2 lets it reach the result output[2]",
    "unset address": "entries[63].index is read before anything sets it, and thread 0 of"
    " workgroup 0 lets it decide an address (and 150 more like it)",
    "maximum from an unset local": "'most' is read before anything sets it, and thread 0 of"
    " workgroup 0 lets it reach the result output[0] (and 150 more like it)",
    "lane beyond the subgroup": "lane 32 is read, which a subgroup of 32 does not have, and"
    " thread 31 of workgroup 0 lets it reach the result output[31] (and 3 more like it)",
    "index taken for a byte offset": "thread 1 of workgroup 0 accesses 'input' with a byte offset"
    " of 1, which is not a multiple of 4 (and 112 more like it)",
    "packed store into the padding": "thread 23 of workgroup 2 writes halves[151], but"
    " 'halves' has 151 elements",
    "return before a barrier": "only 23 of the 64 threads of a workgroup reach this barrier;"
    " thread 23 of workgroup 2 does not",
}


@pytest.mark.parametrize("name", MESSAGES)
def test_the_message_names_threads_and_element(name):
    assert [finding.message for finding in findings(source_of(name, True))] == [MESSAGES[name]]


@each_level
def test_a_fault_in_a_helper_names_the_call(level):
    helper = "\nvoid put(uint at) {\noutput[at] = 1; // out-of-bounds\n}"
    body = "if (i >= push.n) return;\nuint next = i + 1;\ndata[i] = next;\nput(next); // call"
    source = rig.kernel(DECLARATIONS + helper, body)
    (found,) = findings(source, level)
    assert [found.location.line] == marked(source, "out-of-bounds")
    assert [note.location.line for note in found.notes] == marked(source, "call")


@each_level
def test_a_fault_in_code_that_slang_inlines_names_the_call(level):
    helper = "[ForceInline] void put(uint at) { output[at] = 1; }"
    source = rig.kernel(DECLARATIONS + helper, "data[0] = 1;\nput(i); // call")
    (found,) = findings(source, level)
    lines = [found.location.line, *(note.location.line for note in found.notes)]
    assert lines[-1:] == marked(source, "call")


@pytest.mark.parametrize("inline", ["", "[ForceInline]"])
@pytest.mark.parametrize("fault", ["input[at + 1]", "100 / at", "heap[INPUT].Load(at)"])
def test_each_call_of_a_helper_is_a_finding_that_names_every_caller(inline, fault):
    body = (
        "if (i >= push.n) return;\ndata[i] = outer(i); // one\n\noutput[i] = outer(150 - i); // two"
    )
    # Below the entry point, nothing in the optimised code tells them from its own lines.
    source = rig.kernel(DECLARATIONS, body) + (
        f"{inline} float outer(uint at) {{\nreturn 2 * inner(at); // middle\n}}\n"
        f"{inline} float inner(uint at) {{\nreturn {fault}; // fault\n}}\n"
    )
    chains = [
        [found.location.line, *(n.location.line for n in found.notes if n.message == CALLED)]
        for found in findings(source)
    ]
    inside = marked(source, "fault") + marked(source, "middle")
    assert sorted(chains) == [inside + marked(source, "one"), inside + marked(source, "two")]


@pytest.mark.parametrize("name", [n for n, text in FAULTS.items() if "// timeout" not in text])
def test_batches_of_one_workgroup_find_the_same(name, monkeypatch):
    whole = Grid.batches
    monkeypatch.setattr(Grid, "batches", lambda grid, lanes: whole(grid, 1))
    source = source_of(name, faulty=True)
    # A read that races with a write may now come first, and find its memory unset as well.
    assert {f.kind for f in findings(source, "O0")} >= {k for k in KINDS if marked(source, k)}
    assert findings(source_of(name, faulty=False)) == ()


def test_a_read_is_remembered_however_many_follow(monkeypatch):
    monkeypatch.setattr(history, "_QUEUE", 500)
    body = """
        tile[lane] = i;
        GroupMemoryBarrierWithGroupSync();
        float sum = tile[lane ^ 1]; // other side
        for (uint k = 0; k < push.n; k++) sum += tile[32 + k % 32];
        if (group == 2 && lane == 0) tile[0] = sum; // race
        if (i < push.n) output[i] = sum;
    """
    source = rig.kernel(DECLARATIONS, body)
    (found,) = findings(source)
    assert found.message.startswith("thread 0 of workgroup 2 writes tile[0], and thread 1 of")
    assert [note.location.line for note in found.notes] == marked(source, "other side")


def test_lines_survive_full_debug_information(monkeypatch):
    monkeypatch.setitem(rig.LEVELS, "debug", ("-g2",))
    source = source_of("write one too far", faulty=True)
    assert [f.location.line for f in findings(source, "debug")] == marked(source, "out-of-bounds")
