"""Who last touched each cell of one memory, as the stamps of `ordering`.

A cell is as large as the narrowest access so far, which is exact to the byte at a fraction of
the cost. Most reads are never followed by a conflicting write, so they wait in a queue and are
entered only once a write needs them.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from slangkit.simulator.checkers.ordering import BUFFERS, EXECUTION, SHARED, Ordering
from slangkit.simulator.events import Access
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import Value

#: Offsets that the queue may hold, and accesses that are entered at once.
_QUEUE, _CHUNK = 1 << 21, 1 << 17
_NOBODY = np.iinfo(np.int64).max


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
        self._queue: list[tuple[Access, int, int]] = []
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
        if self._queue and self._queue[-1][1] <= self.floor(EXECUTION):
            self.forget_queue()
        self._queue.append((access, ordering.now, ordering.epoch))
        self._queued += access.offsets.size + 256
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
        floor, size = self.floor(EXECUTION), 0
        parts: list[tuple[Value, Value, Value]] = []
        current = 0, False
        for access, time, epoch in self._queue:
            if time <= floor:
                continue
            key = epoch, access.site.lenient
            if parts and (key != current or size > _CHUNK):
                self._enter_reads(parts, lenient=current[1])
                parts, size = [], 0
            cells, lanes = self.cells(access)
            access.shed()
            parts.append((cells, lanes, self._ordering.stamps(lanes, time)))
            current, size = key, size + len(cells)
        if parts:
            self._enter_reads(parts, lenient=current[1])
        self.forget_queue()

    def _enter_reads(self, parts: list[tuple[Value, Value, Value]], lenient: bool) -> None:
        cells, lanes, stamps = map(np.concatenate, zip(*parts, strict=True))
        self.enter(self.loose_reads if lenient else self.reads, cells, lanes, stamps)
