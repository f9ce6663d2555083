"""The simulator's faulty kernels are found with no manifest, and their twins do not fail.

Every third is scanned. `SLANGKIT_ALL_TWINS=1` takes them all.
"""

import json
import os

import pytest

from scanning.twins import GROUPS, entry_of, marked_kinds, source_of
from support import slangkit, write

#: These are right for other buffers, so only a manifest can make them faults.
NEED_A_MANIFEST = {
    "a size": {
        *("packed store past the padding", "packed store into the padding"),
        *("swap into the padding", "atomic on a missing bin", "by way of an integer", "an atomic"),
        *("write below the image", "a write that wraps into the next row", "offset of a load"),
        *("dropped writes excuse no read", "level 0's coordinates at level 1", "level", "layer"),
        *("texel buffer", "atomic beyond the edge", "the size of a level that is not there"),
    },
    "a role": {
        *("accumulate into an output", "scratch that nobody wrote", "unset element"),
        *("accumulating into an output", "an unset texel, by way of a packed one"),
        *("only the channel that was set", "an unset coordinate"),
    },
    "one buffer under two names": {
        *("race between a pointer and a binding", "race between two chosen buffers"),
    },
    "what is bound": {"an image of integers read as floats", "a plain sampler in a comparison"},
}
#: It takes a count of 149 to 151, which no draw has. Other counts give a warning of another kind.
MISSED = {"unset pointer in a local array"}
#: Ordinary sizes or dispatches make these right, so they are warnings.
MAY_BE_PRECONDITIONS = {
    *("vector load over the end", "heap slot", "through the storage module"),
    *("local array, in a loop", "barrier between workgroups", "local set on one path"),
    *("out parameter left alone", "lane that returned early", "quad with a thread missing"),
    *("most negative integer over -1", "overwriting an input that others still read"),
    *("halves reversed in place", "an integer too large for its channel"),
    *("a local array of buffers", "a subgroup's fence before the ticket"),
    *("one thread fences for its workgroup", "the ticket does not wait for the workgroup"),
}
UNSEEN = MISSED.union(*NEED_A_MANIFEST.values())
EVERY = [(group, name) for group, (_, bodies) in GROUPS.items() for name in bodies]
CHOSEN = EVERY if os.environ.get("SLANGKIT_ALL_TWINS") else EVERY[::3]


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """By entry point: the severity and the kind of each, but for what a validator says."""
    names = {group: [name for own, name in CHOSEN if own == group] for group in GROUPS}
    sources = {f"{group}.slang": source_of(group, names[group]) for group in GROUPS}
    folder = write(tmp_path_factory.mktemp("twins"), sources)
    done = slangkit("scan", ".", "--timeout", "10", "--json", "-", cwd=folder)
    found = {}
    for result in json.loads(done.stdout)["results"]:
        own = ((f["severity"], f["kind"]) for f in result["findings"] if f["kind"] != "compile")
        found.setdefault(result["kernel"].split(".")[1], set()).update(own)
    return found


@pytest.mark.parametrize(("group", "name"), [pair for pair in CHOSEN if pair[1] not in UNSEEN])
def test_the_fault_is_found(findings, group, name):
    severity = "warning" if name in MAY_BE_PRECONDITIONS else "error"
    expected = {(severity, kind) for kind in marked_kinds(group, name)}
    assert expected & findings[entry_of(group, name, is_faulty=True)]


@pytest.mark.parametrize(("group", "name"), CHOSEN)
def test_the_twin_does_not_fail(findings, group, name):
    found = findings[entry_of(group, name, is_faulty=False)]
    assert [kind for severity, kind in found if severity == "error"] == []


def test_the_exceptions_name_real_kernels():
    assert {name for _, name in EVERY} >= UNSEEN | MAY_BE_PRECONDITIONS
