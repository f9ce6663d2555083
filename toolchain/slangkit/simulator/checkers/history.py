"""Who last touched each cell of one memory, as the stamps of `ordering`.

A cell is as large as the narrowest access so far, which is exact to the byte at a fraction of
the cost. Most reads are never followed by a conflicting write, so they wait in a queue and are
entered only once a write needs them.
"""

from __future__ import annotations

import math
from collections import deque
from itertools import groupby
from typing import NamedTuple

import numpy as np

from slangkit.simulator.checkers.ordering import BUFFERS, EXECUTION, SHARED, Ordering
from slangkit.simulator.events import Access
from slangkit.simulator.grid import Batch
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import Value

#: How many lanes' reads the queue may hold.
_QUEUE = 1 << 20
_NOBODY = np.iinfo(np.int64).max


class _Read(NamedTuple):
    access: Access
    time: int
    epoch: int


class Crowd:
    """Accesses that need no order among themselves, such as reads.

    A cell keeps those of the lowest and the highest thread. If both lie in a writer's subgroup
    or workgroup then so do all between, so these two can answer for the rest.
    """

    def __init__(self, was: str) -> None:
        self.was = was
        self.latest = 0
        self.ends: Value = None


class History:
    def __init__(self, memory: Memory, ordering: Ordering, width: int) -> None:
        self.memory, self._ordering = memory, ordering
        self.kind = SHARED if memory.shared else BUFFERS
        self.cell = width
        #: The last plain write that changed each cell, and the time of the latest of them.
        self.writes = np.zeros(memory.bytes.size // width, np.int64)
        self.written = 0
        self.reads, self.atomics = Crowd("read"), Crowd("atomic")
        #: Reads that conflict only with plain writes: lenient ones, and atomic ones.
        self.loose_reads = Crowd("read")
        #: The last few plain stores, and their times.
        self.stores: deque[tuple[Access, int]] = deque(maxlen=64)
        self._queue: list[_Read] = []
        self._queued = 0

    def floor(self, about: int) -> int:
        """Accesses up to this time can race with nothing any more."""
        return self._ordering.floor[about] if self.memory.shared else 0

    def refine(self, width: int) -> None:
        if width < self.cell:
            ratio, self.cell = self.cell // width, width
            self.writes = self.writes.repeat(ratio)
            for crowd in (self.reads, self.loose_reads, self.atomics):
                if crowd.ends is not None:
                    crowd.ends = crowd.ends.repeat(ratio, axis=1)

    def cells(self, access: Access) -> tuple[Value, Value]:
        """The cells that an access touches, and the lane that touches each."""
        indices, lanes = access.flat()
        if (ratio := access.width // self.cell) == 1:
            return indices, lanes
        return (indices[:, None] * ratio + np.arange(ratio)).ravel(), lanes.repeat(ratio)

    def enter(self, crowd: Crowd, cells: Value, lanes: Value, stamps: Value) -> None:
        """Add accesses. Each replaces those that are ordered before it."""
        if crowd.ends is None:
            crowd.ends = np.zeros((2, len(self.writes)), np.int64)
        for ends, keep, blank in zip(
            crowd.ends, (np.minimum, np.maximum), (_NOBODY, 0), strict=True
        ):
            old = ends[cells]
            gone = old == 0
            if len(held := np.flatnonzero(old)):
                gone[held] = self._ordering.ordered(old[held], lanes[held], self.kind, crowd.was)
            ends[cells[gone]] = blank
            keep.at(ends, cells, stamps)
        crowd.latest = self._ordering.now

    def queue(self, access: Access) -> None:
        ordering = self._ordering
        if self._queue and self._queue[-1].time <= self.floor(EXECUTION):
            self.forget_queue()
        self._queue.append(_Read(access, ordering.now, ordering.epoch))
        self._queued += 64 + math.prod(access.shape) // (
            access.shape[-2] if access.is_alike() else 1
        )
        if self._queued > _QUEUE:
            self.retire_queue()

    def retire_queue(self) -> None:
        """A write to an input is a finding anyway, so an input's reads are not worth entering."""
        if self.memory.role == "in" and not self.written:
            self.forget_queue()
        self.enter_queue()

    def forget_queue(self) -> None:
        self._queue.clear()
        self._queued = 0

    def enter_queue(self) -> None:
        """Reads with no barrier between them are entered together."""
        floor = self.floor(EXECUTION)
        waiting = (read for read in self._queue if read.time > floor)
        for (_, lenient), reads in groupby(waiting, lambda r: (r.epoch, r.access.site.lenient)):
            parts: dict[bool, list[tuple[Value, Value, Value]]] = {False: [], True: []}
            for access, time, _ in reads:
                alike = access.is_alike()
                cells, lanes = self.cells(access.first_row() if alike else access)
                access.shed()
                parts[alike].append((cells, lanes, self._ordering.stamps(lanes, time)))
            crowd = self.loose_reads if lenient else self.reads
            if parts[False]:
                self.enter(crowd, *map(np.concatenate, zip(*parts[False], strict=True)))
            if parts[True]:
                first_row = map(np.concatenate, zip(*parts[True], strict=True))
                self.enter(crowd, *self._every_row(access.batch, *first_row))
        self.forget_queue()

    def _every_row(self, batch: Batch, cells: Value, lanes: Value, stamps: Value) -> list[Value]:
        """The first workgroup's reads, cut down to each cell's two ends, made by all workgroups."""
        order = np.argsort(cells << 32 | lanes)
        edge = np.diff(cells[order], prepend=-1, append=-1) != 0
        ends = order[edge[:-1] | edge[1:]]
        row_cells = self.memory.row_bytes // self.cell if self.memory.shared else 0
        steps = (row_cells, batch.shape[1], batch.shape[1] << 32)
        columns = zip((cells, lanes, stamps), steps, strict=True)
        return [(column[ends] + batch.rows * step).ravel() for column, step in columns]
