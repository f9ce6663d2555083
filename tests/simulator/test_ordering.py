"""The race checker against a plain comparison of every pair, on random schedules of accesses."""

import itertools
import random

import numpy as np
import pytest

from simulator import rig
from slangkit.simulator.grid import Grid

STEPS, GROUPS, THREADS, SUBGROUP = 8, 2, 8, 4
READ, WRITE, ATOMIC = 1, 2, 3
NONE, WAVE, GROUP = range(3)
SOURCE = rig.kernel(
    """
    StructuredBuffer<uint> actions, barriers;
    RWStructuredBuffer<uint> cells, sums;
    groupshared uint tile[2];
    """,
    f"""
    uint sum = 0;
    if (lane < 2) tile[lane] = 0;
    GroupMemoryBarrierWithGroupSync();
    for (uint step = 0; step < {STEPS}; step++) {{
        uint action = actions[step * {GROUPS * THREADS} + i], cell = action / 4;
        uint unique = (step * 100 + i + 1) << 8;
        if (action % 4 == {READ}) sum += MEMORY[cell];
        if (action % 4 == {WRITE}) MEMORY[cell] = unique;
        if (action % 4 == {ATOMIC}) InterlockedAdd(MEMORY[cell], 1);
        if (barriers[step] == {WAVE}) AllMemoryBarrierWithWaveSync();
        if (barriers[step] == {GROUP}) AllMemoryBarrierWithGroupSync();
    }}
    sums[i] = sum;
    """,
    THREADS,
)


def has_race(actions, barriers, shared):
    accesses = [(step, thread, *divmod(a, 4)) for (step, thread), a in np.ndenumerate(actions) if a]
    for first, second in itertools.combinations(accesses, 2):
        (start, a, cell, kind), (end, b, other_cell, other_kind) = first, second
        together, between = a // THREADS == b // THREADS, barriers[start:end]
        meet = a != b and cell == other_cell and (together or not shared)
        near = a // SUBGROUP == b // SUBGROUP
        ordered = (together and GROUP in between) or (near and WAVE in between)
        if meet and not ordered and (kind != other_kind or kind == WRITE):
            return True
    return False


@pytest.mark.parametrize("lanes", [1, 1000], ids=["apart", "together"])
@pytest.mark.parametrize("memory", ["tile", "cells"])
def test_races_are_those_that_a_pairwise_check_finds(memory, lanes, monkeypatch):
    whole = Grid.batches
    monkeypatch.setattr(Grid, "batches", lambda grid, _: whole(grid, lanes))
    rng, verdicts = random.Random(0), []
    for _ in range(150):
        actions = np.zeros((STEPS, GROUPS * THREADS), "u4")
        threads = rng.choice((SUBGROUP, THREADS, GROUPS * THREADS))
        for _ in range(rng.randint(2, 10)):
            kind = rng.choice((READ, READ, WRITE, ATOMIC))
            actions[rng.randrange(STEPS), rng.randrange(threads)] = 4 * rng.randrange(2) + kind
        barriers = np.array([rng.choice((NONE, WAVE, GROUP)) for _ in range(STEPS)], "u4")
        arrays = {"actions": actions, "barriers": barriers}
        arrays |= {"cells": np.zeros(2, "u4"), "sums": np.zeros(GROUPS * THREADS, "u4")}
        source = SOURCE.replace("MEMORY", memory)
        found = rig.findings(source, arrays, groups=GROUPS, subgroup_size=SUBGROUP)
        verdicts.append(has_race(actions, barriers, memory == "tile"))
        assert {f.kind for f in found} == ({"race"} if verdicts[-1] else set()), arrays
    assert 30 < sum(verdicts) < 120
