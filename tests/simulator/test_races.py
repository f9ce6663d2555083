"""Each rule of the memory model finds its fault, says what is missing, and passes the twin."""

import re
import tracemalloc

import numpy as np
import pytest

from simulator import rig
from simulator.race_faults import DECLARATIONS, FAULTS, GROUPS
from slangkit.simulator import checkers
from slangkit.simulator.checkers import pages
from slangkit.simulator.grid import Grid

BUFFERS = ("output", "plain", "flags", "coherent", "uncached", "signals", "packed")
VULKAN_MODEL = ("-capability", "vk_mem_model")
each_fault = pytest.mark.parametrize("name", FAULTS)


def source_of(name, faulty):
    body = re.sub("«(.*?)¦(.*?)»", r"\1" if faulty else r"\2", FAULTS[name])
    return rig.kernel(DECLARATIONS, body.replace("SYNC", "GroupMemoryBarrierWithGroupSync()"))


def findings(source, flags=()):
    arrays = {name: np.zeros(GROUPS * 64, "u4") for name in BUFFERS}
    return rig.findings(source, arrays, groups=GROUPS, flags=flags, timeout=20)


def marked(source, mark):
    return [n for n, line in enumerate(source.splitlines(), 1) if line.endswith(f"// {mark}")]


@each_fault
def test_the_race_is_found_and_explained(name):
    source = source_of(name, faulty=True)
    (race,) = findings(source)
    assert (race.kind, [race.location.line]) == ("race", marked(source, "race"))
    sides = [note.location.line for note in race.notes if note.message.endswith("it here")]
    assert sides == (marked(source, "other side") or [race.location.line])
    assert re.search("// says (.*)", source)[1] in f"{race.message}; {race.hint}"


@each_fault
def test_the_twin_is_clean(name):
    assert findings(source_of(name, faulty=False)) == ()


@each_fault
def test_batches_of_one_workgroup_find_the_same(name, monkeypatch):
    whole = Grid.batches
    monkeypatch.setattr(Grid, "batches", lambda grid, lanes: whole(grid, 1))
    assert {f.kind for f in findings(source_of(name, faulty=True))} == {"race"}
    assert findings(source_of(name, faulty=False)) == ()


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("partial sums that are not coherent", VULKAN_MODEL),
        ("a lock around memory that is not coherent", VULKAN_MODEL),
        ("a relay with no fence", ("-O0",)),
        ("bytes shifted in place", ("-O0",)),
        ("a half at a constant index", ("-O0",)),
        ("a neighbour's half read too soon", ("-O3",)),
    ],
)
def test_other_builds_find_the_same(name, flags):
    assert [f.kind for f in findings(source_of(name, faulty=True), flags)] == ["race"]
    assert findings(source_of(name, faulty=False), flags) == ()


@pytest.mark.parametrize("dtype", ["u8", "i8", "u16", "i16", "f16", "bf16"])
def test_a_narrow_element_races_with_itself_and_not_with_its_neighbours(dtype):
    """The optimiser folds constant indices into the shifts and masks."""
    loads = "".join(f"if (i == {k} + 1) output[i] = load_{dtype}(packed, {k});\n" for k in range(4))
    stores = f"if (i == 0) store_{dtype}(packed, plain[0], 3);\n"
    source = rig.kernel(DECLARATIONS, stores + loads)
    for element in range(4):
        arrays = {name: np.zeros(64, "u4") for name in BUFFERS}
        arrays["plain"][0] = element
        (race,) = rig.findings(source, arrays)
        assert race.message.startswith(f"thread {element + 1} of workgroup 0 reads packed")


def test_a_volatile_buffer_is_coherent():
    source = source_of("partial sums that are not coherent", faulty=True)
    assert findings(source.replace("plain[", "uncached[")) == ()


@pytest.mark.parametrize(
    ("access", "semantics", "kinds"),
    [
        ("NonPrivatePointer", "|MakeAvailable|MakeVisible", []),
        ("NonPrivatePointer", "|MakeAvailable", ["race"]),
        ("NonPrivatePointer", "", ["race"]),
        ("", "|MakeAvailable|MakeVisible", ["race"]),
    ],
)
def test_a_fence_may_make_accesses_available_and_visible(access, semantics, kinds):
    body = f"""
        if (lane != 0) return;
        spirv_asm {{ OpStore &plain[group] $i {access} }};
        FENCE(Device, AcquireRelease|UniformMemory{semantics});
        if (take(0) != 2) return;
        FENCE(Device, AcquireRelease|UniformMemory{semantics});
        output[0] = spirv_asm {{ result:$$uint = OpLoad &plain[1] {access} }};
    """
    assert [f.kind for f in findings(rig.kernel(DECLARATIONS, body), VULKAN_MODEL)] == kinds


#: Each thread copies its element, and the last one then reads an element that lies far behind.
FAR_APART = rig.kernel(
    "StructuredBuffer<uint> probe; RWStructuredBuffer<uint> data;",
    "data[i] += i + 1;\nif (i == probe[0]) data[i] = data[probe[1]];",
    threads=256,
)


@pytest.mark.parametrize("element", [0, 4097, 20_000])
def test_a_write_is_remembered_in_a_packed_page(element, monkeypatch):
    monkeypatch.setattr(pages, "_SWEEP", 2)
    count = 1 << 17
    arrays = {"probe": np.array([count - 1, element], "u4"), "data": np.zeros(count, "u4")}
    (race,) = rig.findings(FAR_APART, arrays, groups=count // 256)
    writer = f"thread {element % 256} of workgroup {element // 256}"
    assert f"reads data[{element}], and {writer} writes it" in race.message


def test_the_history_of_an_update_in_place_is_smaller_than_its_buffer(monkeypatch):
    monkeypatch.setattr(pages, "_SWEEP", 4)
    count = 1 << 21
    arrays = {"probe": np.array([0, 0], "u4"), "data": np.zeros(count, "u4")}
    job = rig.job(FAR_APART, arrays, groups=count // 256)

    def peak():
        tracemalloc.start()
        assert rig.simulate(job).findings == ()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    checked = peak()
    monkeypatch.setattr(checkers, "Races", checkers.Barriers)
    assert checked - peak() < arrays["data"].nbytes
