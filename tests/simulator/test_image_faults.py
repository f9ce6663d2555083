"""Every fault of an image kernel is found at its line, and every twin is clean."""

import dataclasses
import re

import numpy as np
import pytest

from lowering import harness
from lowering.harness import texture
from simulator import rig
from simulator.image_faults import DECLARATIONS, HEIGHT, IMAGE_FAULTS, PROLOGUE, WIDTH
from simulator.test_faults import KINDS, marked
from slangkit.devices.protocol import Sampling

SAMPLERS = {
    "smooth": Sampling("linear"),
    "samplers": [Sampling(), Sampling("linear", "repeat")],
    "shadow": Sampling(compare="less"),
    "plain": Sampling(),
}


def source_of(name, faulty):
    body = re.sub("«(.*?)¦(.*?)»", r"\1" if faulty else r"\2", IMAGE_FAULTS[name])
    return rig.kernel(DECLARATIONS, PROLOGUE + body)


def resources():
    colours = np.random.default_rng(0).random((HEIGHT, WIDTH, 4))
    one = np.zeros((HEIGHT, WIDTH, 1))
    return {
        "source": texture(colours, "rgba8unorm", role="in", mips=[colours[::2, ::2]]),
        "stack": texture([colours] * 3, "rgba16float", role="in"),
        "wrong": texture(colours, "rgba8uint", role="in"),
        "target": texture(colours, "rgba8unorm", role="out"),
        "lenient": dataclasses.replace(texture(colours, "rgba8unorm"), drops_stray_writes=True),
        "scratch": texture(one, "r32float", role="scratch"),
        "passed": texture(one, "r32float", role="scratch"),
        "packed": texture(colours, "rgb10a2unorm", role="scratch"),
        "counts": texture(one, "r32uint"),
        "bytes": texture(one, "r8uint", role="out"),
        "line": texture(np.zeros((100, 1)), "r32float", "buffer", role="out"),
        "output": np.zeros(192, "f4"),
    }


def findings(source, flags=()):
    heaps = {"many": ["source", "source"]}
    built = rig.program(source, flags)
    job = harness.job(built, resources(), groups=3, samplers=SAMPLERS, heaps=heaps)
    return rig.simulate(job).findings


@pytest.mark.parametrize("name", IMAGE_FAULTS)
def test_the_fault_is_found_at_its_line(name):
    """A faulty kernel is also run unoptimised, for its exact calls."""
    source = source_of(name, faulty=True)
    found = findings(source)
    expected = [(kind, line) for kind in KINDS for line in marked(source, kind)]
    assert sorted((f.kind, f.location.line) for f in found) == expected
    assert found[0].message.startswith(MESSAGES.get(name, ""))
    for race in (f for f in found if f.kind == "race"):
        sides = [note.location.line for note in race.notes if note.message.endswith("it here")]
        assert sides == (marked(source, "other side") or [race.location.line])


@pytest.mark.parametrize("name", IMAGE_FAULTS)
def test_the_twin_is_clean(name):
    assert findings(source_of(name, faulty=False)) == ()


MESSAGES = {
    "write below the image": "thread 32 of workgroup 2 writes target[y=10, x=0], but 'target' has"
    " width 16 and height 10 (and 31 more like it)",
    "stencil's left edge": "thread 0 of workgroup 0 reads source[level=0, y=0, x=-1]",
    "level 0's coordinates at level 1": "thread 8 of workgroup 0 reads source[level=1, y=0, x=8],"
    " but 'source' has width 8 and height 5 at level 1",
    "level": "thread 2 of workgroup 0 reads source[level=2, y=0, x=0], but 'source' has 2 levels",
    "layer": "thread 3 of workgroup 0 reads stack[layer=3, y=0, x=3], but 'stack' has width 16,"
    " height 10 and 3 layers",
    "slot of a sampler": "thread 2 of workgroup 0 reads 'samplers' at index 2, where only 0 to 1",
    "blur in place": "thread 0 of workgroup 0 reads scratch[y=0, x=1], and thread 1 of",
    "an unset texel, by way of a packed one": "scratch[y=0, x=0] is read before anything sets it",
    "an image of integers read as floats": "thread 0 of workgroup 0 uses 'wrong' as an image of"
    " floats, but its format is rgba8uint",
}
