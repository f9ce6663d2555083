"""What barriers and atomics order, whatever lockstep happened to do.

Time counts accesses. A stamp is a thread's number times 2**32, plus the time of its access.
Vector clocks would cost threads squared. Instead each thread has horizons: times before which
its accesses are visible to its subgroup, to its workgroup, and to whoever acquires after its
release. Barriers are exact. Release and acquire are matched by time and not by address, which
can hide a race but never invents one.
"""

from __future__ import annotations

import numpy as np

from slangkit.simulator.events import Barrier
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.values import Mask, Value, spread

#: What a horizon is about. A write after a read needs only that the reader has been waited for.
SHARED, BUFFERS, EXECUTION = range(3)
TIME = 0xFFFFFFFF


def turn(stamps: Value) -> Value:
    """Sorts atomics as they took place: by time, then by thread."""
    return (stamps & TIME) << 32 | stamps >> 32


class _Releases:
    """Each thread's latest release of one kind of memory, for the whole dispatch."""

    def __init__(self, threads: int) -> None:
        self.horizon = np.zeros(threads, np.uint32)
        self.previous = np.zeros(threads, np.uint32)
        self.turn = np.zeros(threads, np.int64)


class Ordering:
    def __init__(self, grid: Grid) -> None:
        self.now = 0
        #: Changes whenever the order does.
        self.epoch = 0
        self._grid = grid
        self._releases: dict[int, _Releases] = {}

    def begin(self, batch: Batch) -> None:
        self._batch = batch
        self.epoch += 1
        #: Before these times, every access of the batch is ordered within its workgroup.
        self.floor = [self.now] * 3
        self._fenced = np.zeros((3, *batch.shape), np.uint32)
        self._workgroup = np.zeros_like(self._fenced)
        self._subgroup = np.zeros_like(self._fenced)
        #: The latest turn at which each lane read an atomic, or waited for a lane that had.
        self._acquired: Value = None
        #: The lanes that have released all that is fenced so far. None before the first fence.
        self._published: list[Value] = [None] * 3

    def stamps(self, lanes: Value, time: int) -> Value:
        return (lanes << 32) + (self._batch.first_thread << 32 | time)

    def barrier(self, barrier: Barrier, mask: Mask) -> None:
        self.epoch += 1
        batch, fenced = self._batch, self._fenced
        here = True if mask is None else mask
        if barrier.waits == "workgroup" and mask is not None:
            # A divergent barrier is its own finding; races that follow from it would be noise.
            here = spread(mask, batch.shape).any(axis=1, keepdims=True)
        for kind, covered in enumerate((barrier.shared, barrier.buffers, bool(barrier.waits))):
            if covered:
                np.copyto(fenced[kind], self.now, where=here)
                if barrier.waits == "workgroup" and mask is None:
                    self.floor[kind] = self.now
            if covered or self._published[kind] is not None:
                self._published[kind] = np.zeros(batch.lanes.size, bool)
        if not barrier.waits:
            return
        horizons = self._workgroup if barrier.waits == "workgroup" else self._subgroup
        np.copyto(horizons, fenced, where=here)
        if self._acquired is not None:
            mine = np.where(here, self._acquired, 0)
            if barrier.waits == "workgroup":
                latest = mine.max(axis=1, keepdims=True)
            else:
                latest = batch.by_thread(batch.by_subgroup(mine).max(axis=-1, keepdims=True))
            np.copyto(self._acquired, latest, where=here)

    def acquire(self, lanes: Value) -> None:
        """These lanes have just read an atomic."""
        self.epoch += 1
        if self._acquired is None:
            self._acquired = np.zeros(self._batch.shape, np.int64)
        self._acquired.ravel()[lanes] = turn(self.stamps(lanes, self.now))

    def release(self, lanes: Value) -> None:
        """These lanes have just written an atomic: that publishes what their fences covered."""
        for kind in (SHARED, BUFFERS):
            published = self._published[kind]
            if published is not None and not published[lanes].all():
                published[lanes] = True
                self._release(kind, lanes)

    def _release(self, kind: int, lanes: Value) -> None:
        batch, grid = self._batch, self._grid
        writers = np.zeros(batch.shape, bool)
        writers.ravel()[lanes] = True
        own = np.where(writers, self._fenced[kind], 0)
        # A writer also publishes for the threads that it has waited for.
        waited = np.minimum(self._workgroup[EXECUTION], own.max(axis=1, keepdims=True))
        near = batch.by_thread(batch.by_subgroup(own).max(axis=-1, keepdims=True))
        others = np.maximum(waited, np.minimum(self._subgroup[EXECUTION], near))
        others = np.maximum(others, self._workgroup[kind] * writers.any(axis=1, keepdims=True))
        horizon = np.maximum(own, others).ravel()
        leader = batch.lanes[:, :1] + writers.argmax(axis=1, keepdims=True)
        by = np.where(own > others, batch.lanes, leader).ravel()
        if kind not in self._releases:
            self._releases[kind] = _Releases(grid.group_count * grid.threads)
        releases, first = self._releases[kind], batch.first_thread
        advanced = np.flatnonzero(horizon > releases.horizon[first : first + horizon.size])
        threads = advanced + first
        releases.previous[threads] = releases.horizon[threads]
        releases.horizon[threads] = horizon[advanced]
        releases.turn[threads] = turn(self.stamps(by[advanced], self.now))

    def ordered(self, earlier: Value, lanes: Value, kind: int, was: str) -> Value:
        """Whether each stamp, of a "read", "write" or "atomic", comes before its lane's present."""
        time, thread = earlier & TIME, earlier >> 32
        size, width = self._grid.threads, self._grid.subgroup_size
        other = thread - self._batch.first_thread
        if (result := other == lanes).all():
            return result
        start = lanes - lanes % size
        together = (other >= start) & (other < start + size)
        other_here = other * together
        about = EXECUTION if was == "read" else kind
        result |= together & (self._workgroup[about].ravel()[other_here] >= time)
        if result.all():
            return result
        near = together & ((other - start) // width == (lanes - start) // width)
        met = self._subgroup[EXECUTION].ravel()[lanes] >= time
        result |= near & met & (self._subgroup[about].ravel()[other_here] >= time)
        if self._acquired is None:
            return result
        acquired = self._acquired.ravel()[lanes]
        if was == "atomic":
            result |= acquired >= turn(earlier)
        if releases := self._releases.get(kind):
            # The turn of an older release is no longer known; it was after the access, at least.
            since = np.where(time > releases.previous[thread], releases.turn[thread], time << 32)
            result |= (releases.horizon[thread] >= time) & (acquired >= since)
        return result
