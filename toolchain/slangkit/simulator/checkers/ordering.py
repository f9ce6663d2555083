"""What fences and barriers order, whatever lockstep happened to do.

Time counts accesses. A stamp is a thread's number times 2**32, plus the time of its access.
Vector clocks would cost threads squared. Instead each thread has horizons: the times up to which
its accesses have been fenced, and up to which a barrier has then passed them to its subgroup or
its workgroup. What atomics order is the business of `handshakes`.

Horizons are lane values, with leading axes for the scope and the kind of memory. None is changed
in place, so that a release can keep those of its moment.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from slangkit.simulator.events import DEVICE, SUBGROUP, THREAD, WORKGROUP, Barrier
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.values import Mask, Value, spread

#: What a horizon is about. A write after a read needs only that the reader has been waited for.
SHARED, BUFFERS, EXECUTION = range(3)
TIME = 0xFFFFFFFF

_SCOPES = np.array([SUBGROUP, WORKGROUP, DEVICE]).reshape(-1, 1, 1, 1)
_NEVER = np.zeros((1, 1), np.uint32)


def waited_for(barrier: Barrier) -> int:
    """The scope of the threads that wait for each other at a barrier."""
    return {"workgroup": WORKGROUP, "subgroup": SUBGROUP, "": THREAD}[barrier.waits]


def at(horizon: Value, row: Value, column: Value) -> Value:
    """A horizon in one lane, or in each of several."""
    rows, columns = horizon.shape
    return horizon[row if rows > 1 else 0, column if columns > 1 else 0]


@dataclass(frozen=True)
class Meetings:
    """What the barriers that wait have ordered so far in one batch."""

    grid: Grid
    first_thread: int
    #: How far each lane's accesses are ordered for its subgroup and for its workgroup, by what
    #: the horizon is about.
    subgroup: tuple[Value, ...] = (_NEVER,) * 3
    workgroup: tuple[Value, ...] = (_NEVER,) * 3

    def any(self) -> bool:
        return self.workgroup[EXECUTION] is not _NEVER or self.subgroup[EXECUTION] is not _NEVER

    def order(self, earlier: Value, time: Value, later: Value, about: int) -> Value:
        """Whether a barrier lies between an access and another thread of the same workgroup."""
        threads, width = self.grid.threads, self.grid.subgroup_size
        row = (later - self.first_thread) // threads
        start = self.first_thread + row * threads
        theirs, ours = earlier - start, later - start
        ordered = at(self.workgroup[about], row, theirs) >= time
        if self.subgroup[EXECUTION] is _NEVER:
            return ordered
        near = theirs // width == ours // width
        attended = at(self.subgroup[EXECUTION], row, ours) >= time
        return ordered | (near & attended & (at(self.subgroup[about], row, theirs) >= time))


class Ordering:
    def __init__(self) -> None:
        self.now = 0
        #: Changes whenever the order does.
        self.epoch = 0

    def begin(self, batch: Batch) -> None:
        self.batch = batch
        self.epoch += 1
        #: Before these times, every access of the batch is ordered within its workgroup.
        self.floor = [self.now] * 3
        self.meetings = Meetings(batch.grid, batch.first_thread)
        #: The time of each lane's latest fence, by the fence's scope and the memory it covers.
        self.fenced = np.zeros((3, 2, 1, 1), np.uint32)
        #: The same, for the threads that the lane has waited for since their fences.
        self.relayed = self.fenced
        #: When each lane last passed a barrier of each form.
        self.passed: dict[Barrier, Value] = {}

    def stamps(self, lanes: Value, time: int) -> Value:
        return (lanes << 32) + (self.batch.first_thread << 32 | time)

    def fenced_after(self, barrier: Barrier, here: Value = True) -> Value:
        """What `fenced` would be, if the lanes of `here` passed a barrier."""
        memories = np.array([barrier.shared, barrier.buffers]).reshape(-1, 1, 1)
        covered = (barrier.scope >= _SCOPES) & memories
        return np.where(covered & here, np.uint32(self.now), self.fenced)

    def barrier(self, barrier: Barrier, mask: Mask) -> None:
        self.epoch += 1
        team, here = waited_for(barrier), True if mask is None else mask
        if team == WORKGROUP and mask is not None:
            # A divergent barrier is its own finding; races that follow from it would be noise.
            here = spread(mask, self.batch.shape).any(axis=1, keepdims=True)
        self.passed[barrier] = np.where(here, np.uint32(self.now), self.passed.get(barrier, _NEVER))
        self.fenced = self.fenced_after(barrier, here)
        if team != THREAD:
            self._meet(team, here)
        if team == WORKGROUP and mask is None:
            self.floor[EXECUTION] = self.now
            for kind in (SHARED, BUFFERS):
                self.floor[kind] = max(self.floor[kind], int(self.meetings.workgroup[kind].min()))

    def _meet(self, team: int, here: Value) -> None:
        """The lanes of `here` wait for each other, and so pass on what they have fenced."""
        before, now = self.meetings, np.uint32(self.now)
        known = np.where(here, np.maximum(self.fenced, self.relayed), 0)
        self.relayed = np.where(here, self._latest(team, known), self.relayed)
        near = self.fenced[SUBGROUP]
        if team == SUBGROUP:
            self.meetings = replace(before, subgroup=_raised(before.subgroup, (*near, now), here))
            return
        wide = list(self.fenced[WORKGROUP])
        if before.subgroup[EXECUTION] is not _NEVER:
            # A fence also covers what subgroup barriers have brought to its thread.
            for kind, theirs in enumerate(self._latest(SUBGROUP, self.fenced[WORKGROUP])):
                wide[kind] = np.maximum(wide[kind], np.minimum(theirs, before.subgroup[kind]))
        self.meetings = replace(before, workgroup=_raised(before.workgroup, (*wide, now), here))
        if (near > self.fenced[WORKGROUP]).any():
            subgroup = _raised(before.subgroup, (*near, now), here)
            self.meetings = replace(self.meetings, subgroup=subgroup)

    def _latest(self, team: int, times: Value) -> Value:
        """The latest of the times in each lane's subgroup or workgroup."""
        if team == WORKGROUP or times.shape[-1] == 1:
            return times.max(axis=-1, keepdims=True)
        return self.batch.by_thread(self.batch.by_subgroup(times).max(axis=-1, keepdims=True))

    def ordered(self, earlier: Value, lanes: Value, about: int) -> Value:
        """Whether its own thread or a barrier puts each stamp before its lane's present."""
        theirs, ours = earlier >> 32, lanes + self.batch.first_thread
        same = theirs == ours
        if same.all():
            return same
        size = self.batch.grid.threads
        together = theirs // size == ours // size
        neighbours = np.where(together, theirs, ours)
        return same | (together & self.meetings.order(neighbours, earlier & TIME, ours, about))


def _raised(
    horizons: tuple[Value, ...], times: tuple[Value, ...], here: Value
) -> tuple[Value, ...]:
    pairs = zip(horizons, times, strict=True)
    return tuple(np.where(here, np.maximum(horizon, time), horizon) for horizon, time in pairs)
