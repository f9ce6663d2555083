"""Who last touched each cell of one memory, as the stamps of `ordering`.

A cell is as large as the narrowest access so far, which is exact to the byte at a fraction of
the cost. Its stamps lie at the slot that `pages` gives it. Most reads are never followed by a
conflicting write, so they wait in a queue and are entered only once a write needs them.
"""

from __future__ import annotations

import math
from collections import deque
from itertools import groupby
from typing import NamedTuple

import numpy as np

from slangkit.simulator.checkers.ordering import BUFFERS, EXECUTION, SHARED, TIME, Ordering
from slangkit.simulator.checkers.pages import Pages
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

    def __init__(self, about: int) -> None:
        #: The horizon that orders them.
        self.about = about
        self.latest = 0


class History:
    def __init__(self, memory: Memory, ordering: Ordering, width: int) -> None:
        self.memory, self._ordering = memory, ordering
        self.kind = SHARED if memory.shared else BUFFERS
        self._pages = Pages(memory, width)
        #: The time of the latest plain write that changed a cell.
        self.written = 0
        self.reads, self.atomics = Crowd(EXECUTION), Crowd(self.kind)
        #: Reads that conflict only with plain writes: lenient ones, and atomic ones.
        self.loose_reads = Crowd(EXECUTION)
        #: The last few plain stores, and their times.
        self.stores: deque[tuple[Access, int]] = deque(maxlen=64)
        self._queue: list[_Read] = []
        self._queued = 0

    @property
    def cell(self) -> int:
        """In bytes."""
        return self._pages.cell

    @property
    def writes(self) -> Value:
        """The last plain write that changed each cell."""
        return self._pages.table("writes")

    def ends(self, crowd: Crowd) -> tuple[Value, Value]:
        return self._pages.table((crowd, "lowest")), self._pages.table((crowd, "highest"))

    def floor(self, about: int) -> int:
        """Accesses up to this time can race with nothing any more."""
        return self._ordering.floor[about] if self.memory.shared else 0

    def prepare(self, width: int) -> None:
        """Comes before each access. Slots from before it are void."""
        self._pages.sweep()
        if width < self._pages.cell:
            self._pages.refine(width)

    def slots(self, access: Access) -> tuple[Value, Value]:
        """The slots of the cells that an access touches, and the lane that touches each."""
        cells, lanes = access.flat()
        if (ratio := access.width // self.cell) > 1:
            cells, lanes = (cells[:, None] * ratio + np.arange(ratio)).ravel(), lanes.repeat(ratio)
        return self._pages.slots(cells), lanes

    def offset(self, slot: int) -> int:
        """Within the buffer, or within one workgroup's shared memory."""
        return self._pages.offset(slot) % self.memory.row_bytes

    def write(self, slots: Value, lanes: Value) -> Value:
        """Enter a store. Gives, for each position, the position whose store to that cell stands.

        What came before a write has been checked against it, so it answers for them from here on.
        """
        writes, now = self.writes, self._ordering.now
        writes[slots] = np.arange(len(slots))
        winners = writes[slots]
        writes[slots] = self._ordering.stamps(lanes, now)
        self.written = now
        for crowd in (self.reads, self.loose_reads, self.atomics):
            if crowd.latest > self.floor(crowd.about):
                for ends in self.ends(crowd):
                    ends[slots] = 0
        return winners

    def add(self, crowd: Crowd, slots: Value, lanes: Value) -> None:
        """Enter the present access."""
        if len(slots):
            self._enter(crowd, slots, lanes, self._ordering.stamps(lanes, self._ordering.now))

    def replace(self, crowd: Crowd, slots: Value, lanes: Value) -> None:
        """Enter the present access, and let its last lane at each cell stand for the crowd."""
        for ends in self.ends(crowd):
            ends[slots] = self._ordering.stamps(lanes, self._ordering.now)
        crowd.latest = self._ordering.now

    def _enter(self, crowd: Crowd, slots: Value, lanes: Value, stamps: Value) -> None:
        """Add accesses. Each replaces those that are ordered before it."""
        for ends, keep, blank in zip(
            self.ends(crowd), (np.minimum, np.maximum), (_NOBODY, 0), strict=True
        ):
            old = ends[slots]
            gone = old == 0
            if len(held := np.flatnonzero(old)):
                gone[held] = self._ordering.ordered(old[held], lanes[held], crowd.about)
            ends[slots[gone]] = blank
            keep.at(ends, slots, stamps)
        crowd.latest = self._ordering.now

    def stored_too(self, slots: Value, lanes: Value, earlier: Value) -> Value:
        """Which readers are ordered after another store of the value that `earlier` wrote."""
        safe, ordering = np.zeros(len(slots), bool), self._ordering
        threads, count = ordering.batch.grid.threads, ordering.batch.lanes.size
        oldest = (earlier & TIME).min()
        for access, time in self.stores:
            if time < oldest:
                continue
            stored, writers = self.slots(access)
            keys = np.sort(stored * count + writers)
            # The reader's own store, or else the nearest one on either side in its workgroup.
            near = np.searchsorted(keys, slots * count + lanes)
            for side in (near, near - 1):
                slot, writer = np.divmod(keys.take(side, mode="clip"), count)
                ours = (slot == slots) & (writer // threads == lanes // threads)
                if ours.any():
                    seen = ordering.ordered(ordering.stamps(writer, time), lanes, self.kind)
                    safe |= ours & seen & (earlier & TIME <= time)
        return safe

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
                slots, lanes = self.slots(access.first_row() if alike else access)
                access.shed()
                parts[alike].append((slots, lanes, self._ordering.stamps(lanes, time)))
            crowd = self.loose_reads if lenient else self.reads
            if parts[False]:
                self._enter(crowd, *map(np.concatenate, zip(*parts[False], strict=True)))
            if parts[True]:
                first_row = map(np.concatenate, zip(*parts[True], strict=True))
                self._enter(crowd, *self._every_row(access.batch, *first_row))
        self.forget_queue()

    def _every_row(self, batch: Batch, slots: Value, lanes: Value, stamps: Value) -> list[Value]:
        """The first workgroup's reads, cut down to each cell's two ends, made by all workgroups."""
        order = np.argsort(slots << 32 | lanes)
        edge = np.diff(slots[order], prepend=-1, append=-1) != 0
        ends = order[edge[:-1] | edge[1:]]
        row_cells = self.memory.row_bytes // self.cell if self.memory.shared else 0
        steps = (row_cells, batch.shape[1], batch.shape[1] << 32)
        columns = zip((slots, lanes, stamps), steps, strict=True)
        return [(column[ends] + batch.rows * step).ravel() for column, step in columns]
