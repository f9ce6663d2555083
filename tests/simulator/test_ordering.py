"""The race checker against a plain comparison of every pair, on random schedules of accesses.

At each step, a thread may access one of two cells or one of two flags; then all threads pass one
form of barrier. The comparison follows the rules in the manual, event by event.
"""

import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest

from simulator import rig
from slangkit.simulator.grid import Grid

STEPS, GROUPS, THREADS, SUBGROUP_SIZE = 8, 2, 8, 4
#: In the order in which one step performs them.
READ, WRITE, ATOMIC, SIGNAL, RESET, POLL = range(1, 7)
THREAD, SUBGROUP, WORKGROUP, DEVICE = range(4)


class Barrier(NamedTuple):
    call: str
    waits: int
    scope: int
    memories: tuple


BARRIERS = [
    Barrier("", THREAD, THREAD, ()),
    Barrier("GroupMemoryBarrier()", THREAD, WORKGROUP, ("shared",)),
    Barrier("DeviceMemoryBarrier()", THREAD, DEVICE, ("buffers",)),
    Barrier("AllMemoryBarrier()", THREAD, DEVICE, ("shared", "buffers")),
    Barrier("AllMemoryBarrierWithWaveSync()", SUBGROUP, SUBGROUP, ("shared", "buffers")),
    Barrier("GroupMemoryBarrierWithGroupSync()", WORKGROUP, WORKGROUP, ("shared",)),
    Barrier("DeviceMemoryBarrierWithGroupSync()", WORKGROUP, DEVICE, ("buffers",)),
    Barrier("AllMemoryBarrierWithGroupSync()", WORKGROUP, DEVICE, ("shared", "buffers")),
]
SOURCE = rig.kernel(
    """
    StructuredBuffer<uint> actions, barriers;
    RWStructuredBuffer<uint> cells, sums;
    globallycoherent RWStructuredBuffer<uint> coherent;
    RWStructuredBuffer<Atomic<uint>> flags;
    groupshared uint tile[2];
    """,
    f"""
    uint sum = 0;
    if (lane < 2) tile[lane] = 0;
    GroupMemoryBarrierWithGroupSync();
    for (uint step = 0; step < {STEPS}; step++) {{
        uint action = actions[step * {GROUPS * THREADS} + i], cell = action / 8;
        uint unique = (step * 100 + i + 1) << 8;
        if (action % 8 == {READ}) sum += MEMORY[cell];
        if (action % 8 == {WRITE}) MEMORY[cell] = unique;
        if (action % 8 == {ATOMIC}) InterlockedAdd(MEMORY[cell], 1);
        if (action % 8 == {SIGNAL}) flags[cell].add(1);
        if (action % 8 == {RESET}) flags[cell].store(unique);
        if (action % 8 == {POLL}) sum += flags[cell].load();
        {" ".join(f"if (barriers[step] == {n}) {b.call};" for n, b in enumerate(BARRIERS) if n)}
    }}
    sums[i] = sum;
    """,
    THREADS,
)


class Event(NamedTuple):
    step: int
    kind: int
    thread: int
    cell: int


def scope_of(a, b):
    """The narrowest scope that holds the threads of two events."""
    sizes = {THREAD: 1, SUBGROUP: SUBGROUP_SIZE, WORKGROUP: THREADS, DEVICE: GROUPS * THREADS}
    return min(scope for scope, size in sizes.items() if a.thread // size == b.thread // size)


class Schedule:
    def __init__(self, events, barriers, memory, apart):
        #: As the simulator runs them, which decides what each poll reads.
        self.events = sorted(events, key=lambda e: (e.thread // THREADS if apart else 0, e))
        self.barriers = [BARRIERS[number] for number in barriers]
        self.memory = "shared" if memory == "tile" else "buffers"
        self.is_coherent = memory == "coherent"

    def fenced(self, start, end, scope, memory):
        return any(b.scope >= scope and memory in b.memories for b in self.barriers[start:end])

    def by_barrier(self, first, second):
        scope = scope_of(first, second)
        if scope == THREAD:
            return first.step < second.step
        for step in range(first.step, second.step):
            is_fenced = self.fenced(first.step, step + 1, scope, self.memory)
            if self.barriers[step].waits >= scope and (first.kind in (READ, POLL) or is_fenced):
                return True
        return False

    def handshakes(self):
        """Each poll, with each atomic write whose release it reads."""
        standing = {0: [], 1: []}
        for event in self.events:
            if event.kind == RESET:
                standing[event.cell] = [event]
            elif event.kind == SIGNAL:
                standing[event.cell].append(event)
            elif event.kind == POLL:
                yield from ((signal, event) for signal in standing[event.cell])

    def by_handshake(self, first, second):
        for signal, poll in self.handshakes():
            between = first.step, signal.step, max(scope_of(signal, poll), SUBGROUP)
            is_fenced = self.fenced(*between, self.memory) and self.fenced(*between, "buffers")
            is_released = is_fenced and self.by_barrier(first, signal)
            if is_released and (self.by_barrier(poll, second) or self.by_handshake(poll, second)):
                return True
        return False

    def conflicts(self):
        accesses = [event for event in self.events if event.kind <= ATOMIC]
        for first, second in itertools.combinations(accesses, 2):
            scope = scope_of(first, second)
            meet = first.cell == second.cell and (scope < DEVICE or self.memory == "buffers")
            if meet and scope != THREAD and (first.kind != second.kind or first.kind == WRITE):
                yield first, second

    def verdict(self):
        """Whether there is a race, and if not, whether it took a handshake to avoid one."""
        verdict = "clean"
        for first, second in self.conflicts():
            if self.by_barrier(first, second):
                continue
            is_cached = first.kind == WRITE or (first.kind, second.kind) == (ATOMIC, READ)
            if scope_of(first, second) == DEVICE and is_cached and not self.is_coherent:
                return "race"
            if not self.by_handshake(first, second):
                return "race"
            verdict = "handshake"
        return verdict


def scattered(rng):
    """Accesses anywhere, between any barriers."""
    threads = rng.choice((SUBGROUP_SIZE, THREADS, GROUPS * THREADS))
    kinds = rng.choices((READ, READ, WRITE, ATOMIC), k=rng.randint(2, 8))
    events = [
        Event(rng.randrange(STEPS), k, rng.randrange(threads), rng.randrange(2)) for k in kinds
    ]
    return events, rng.choices(range(len(BARRIERS)), k=STEPS)


def relayed(rng):
    """Two accesses with one or two handshakes between them, any part of which may be wrong."""
    hops = rng.choice((1, 2))
    steps = iter(sorted(rng.sample(range(STEPS), 2 + 2 * hops)))
    threads = sorted(rng.sample(range(rng.choice((THREADS, GROUPS * THREADS))), hops + 1))

    def usually(value):
        return value if rng.random() < 0.85 else value ^ 1

    events = [Event(next(steps), rng.choice((READ, WRITE, WRITE, ATOMIC)), threads[0], 0)]
    for sender, receiver in itertools.pairwise(threads):
        flag = rng.randrange(2)
        events.append(Event(next(steps), rng.choice((SIGNAL, RESET)), usually(sender), flag))
        events.append(Event(next(steps), POLL, usually(receiver), usually(flag)))
    events.append(Event(next(steps), rng.choice((READ, WRITE, ATOMIC)), threads[-1], 0))
    stray = rng.randrange(STEPS), rng.choice((SIGNAL, RESET)), rng.randrange(GROUPS * THREADS)
    barriers = rng.choices(range(len(BARRIERS)), (3, 1, 4, 10, 1, 1, 1, 0.5), k=STEPS)
    return [Event(*stray, rng.randrange(2)), *events], barriers


@pytest.mark.parametrize("apart", [True, False], ids=["apart", "together"])
@pytest.mark.parametrize("memory", ["tile", "cells", "coherent"])
def test_races_are_those_that_a_pairwise_check_finds(memory, apart, monkeypatch):
    whole = Grid.batches
    monkeypatch.setattr(Grid, "batches", lambda grid, _: whole(grid, 1 if apart else 1000))
    rng, verdicts = random.Random(f"{memory} {apart}"), []
    for draw in (scattered, relayed) * 35:
        events, barriers = draw(rng)
        events = {(event.step, event.thread): event for event in events}.values()
        actions = np.zeros((STEPS, GROUPS * THREADS), "u4")
        for event in events:
            actions[event.step, event.thread] = 8 * event.cell + event.kind
        arrays = {name: np.zeros(16, "u4") for name in ("cells", "coherent", "flags", "sums")}
        arrays |= {"actions": actions, "barriers": np.array(barriers, "u4")}
        source = SOURCE.replace("MEMORY", memory)
        found = rig.findings(source, arrays, groups=GROUPS, subgroup_size=SUBGROUP_SIZE)
        verdicts.append(Schedule(events, barriers, memory, apart).verdict())
        expected = {"race"} if verdicts[-1] == "race" else set()
        assert {f.kind for f in found} == expected, (sorted(events), barriers)
    assert min(map(verdicts.count, ("race", "handshake", "clean"))) >= 2
