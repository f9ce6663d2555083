"""`race`: two threads touch a byte, one of them changes it, and nothing orders the two.

A store that leaves a cell as an earlier store made it is treated as a read: it matters only if
someone else changes the cell meanwhile. That is why threads may store the same value.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from slangkit.core.findings import Finding, Note
from slangkit.simulator.checkers.history import Crowd, History
from slangkit.simulator.checkers.log import Checker, line_of
from slangkit.simulator.checkers.ordering import EXECUTION, TIME, Ordering
from slangkit.simulator.events import Access, Barrier, Site, Update
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import UNSIGNED, Mask, Value, plain, unsigned


class Races(Checker):
    def launch(self, grid: Grid) -> None:
        self._ordering = Ordering(grid)
        self._histories: dict[Memory, History] = {}
        #: The instruction that made each access, by its time.
        self._sites = [Site(None)]

    def begin(self, batch: Batch) -> None:
        super().begin(batch)
        self._ordering.begin(batch)

    def end(self, batch: Batch) -> None:
        self._histories = {m: h for m, h in self._histories.items() if not m.shared}
        if not batch.is_last:
            for history in self._histories.values():
                history.retire_queue()
                history.stores.clear()

    def barrier(self, site: Site, barrier: Barrier, mask: Mask) -> None:
        self._ordering.barrier(barrier, mask)

    def load(self, access: Access, value: Value) -> Value:
        history = self._note(access)
        floor = history.floor(history.kind)
        if history.written > floor or history.atomics.latest > floor:
            cells, lanes = history.cells(access)
            access.shed()
            self._after_writes(history, cells, lanes, is_read=True)
            if not access.site.lenient:
                self._after(history, history.atomics, cells, lanes)
        history.queue(access)
        return value

    def store(self, access: Access, value: Value) -> None:
        history = self._note(access)
        history.enter_queue()
        cells, lanes = history.cells(access)
        new = access.pick(unsigned(plain(value))).view(UNSIGNED[history.cell])
        if history.stores:
            history.stores[-1][0].shed()
        history.stores.append((access, self._ordering.now))
        self._after(history, history.atomics, cells, lanes)
        same = (new == access.memory.units[history.cell][cells]) & (history.writes[cells] != 0)
        if same.any():
            self._enter(history, history.reads, cells[same], lanes[same])
            cells, lanes, new = cells[~same], lanes[~same], new[~same]
        self._after_writes(history, cells, lanes)
        self._after(history, history.reads, cells, lanes)
        self._after(history, history.loose_reads, cells, lanes)
        self._record(history, cells, lanes, new)

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        history, ordering = self._note(access), self._ordering
        history.enter_queue()
        cells, lanes = history.cells(access)
        wrote = update.wrote.repeat(access.width // history.cell)
        ordering.release(lanes[wrote])
        if update.result_used:
            ordering.acquire(lanes)
        self._after_writes(history, cells, lanes)
        self._after(history, history.reads, cells[wrote], lanes[wrote])
        self._enter(history, history.atomics, cells[wrote], lanes[wrote])
        if update.op == "Load":
            self._enter(history, history.loose_reads, cells, lanes)
        return value

    def _note(self, access: Access) -> History:
        self._ordering.now += 1
        self._sites.append(access.site)
        history = self._histories.get(access.memory)
        if history is None:
            history = History(access.memory, self._ordering, access.width)
            self._histories[access.memory] = history
        history.refine(access.width)
        return history

    def _enter(self, history: History, crowd: Crowd, cells: Value, lanes: Value) -> None:
        if len(cells):
            history.enter(crowd, cells, lanes, self._ordering.stamps(lanes, self._ordering.now))

    def _record(self, history: History, cells: Value, lanes: Value, new: Value) -> None:
        """Enter a store, whose own lanes may collide."""
        if not len(cells):
            return
        writes, positions = history.writes, np.arange(len(cells))
        stamps = self._ordering.stamps(lanes, self._ordering.now)
        writes[cells] = positions
        winners = writes[cells]
        writes[cells] = stamps
        history.written = self._ordering.now
        if (lost := winners != positions).any():
            clash = (new[winners] != new) & (lanes[winners] != lanes)
            self._report(history, cells[clash], lanes[clash], stamps[winners[clash]])
            agreed = lost & ~clash
            self._enter(history, history.reads, cells[agreed], lanes[agreed])

    def _unordered(self, history: History, earlier: Value, lanes: Value, was: str) -> Value:
        """The positions at which a stamp is not ordered before its lane."""
        floor = history.floor(EXECUTION if was == "read" else history.kind)
        foreign = earlier >> 32 != lanes + self.batch.first_thread
        suspects = np.flatnonzero(foreign & (earlier & TIME > floor))
        if not len(suspects):
            return suspects
        ordered = self._ordering.ordered(earlier[suspects], lanes[suspects], history.kind, was)
        return suspects[~ordered]

    def _after(self, history: History, crowd: Crowd, cells: Value, lanes: Value) -> None:
        if crowd.latest <= history.floor(EXECUTION if crowd.was == "read" else history.kind):
            return
        for ends in crowd.ends:
            earlier = ends[cells]
            if len(racing := self._unordered(history, earlier, lanes, crowd.was)):
                self._report(history, cells[racing], lanes[racing], earlier[racing])
                cells, lanes = np.delete(cells, racing), np.delete(lanes, racing)

    def _after_writes(
        self, history: History, cells: Value, lanes: Value, is_read: bool = False
    ) -> None:
        if history.written <= history.floor(history.kind):
            return
        earlier = history.writes[cells]
        if len(racing := self._unordered(history, earlier, lanes, "write")):
            cells, lanes, earlier = cells[racing], lanes[racing], earlier[racing]
            left = ~self._stored_too(history, cells, lanes, earlier) if is_read else slice(None)
            self._report(history, cells[left], lanes[left], earlier[left])

    def _stored_too(self, history: History, cells: Value, lanes: Value, earlier: Value) -> Value:
        """Readers that are ordered after some other store of the same value."""
        safe, ordering = np.zeros(len(cells), bool), self._ordering
        grid, count = self.batch.grid, self.batch.lanes.size
        oldest = (earlier & TIME).min()
        for access, time in history.stores:
            if time < oldest:
                continue
            stored, writers = history.cells(access)
            keys = np.sort(stored * count + writers)
            # The reader's own store, or else the nearest one on either side in its workgroup.
            near = np.searchsorted(keys, cells * count + lanes)
            for side in (near, near - 1):
                cell, writer = np.divmod(keys.take(side, mode="clip"), count)
                ours = (cell == cells) & (writer // grid.threads == lanes // grid.threads)
                seen = ordering.ordered(ordering.stamps(writer, time), lanes, history.kind, "write")
                safe |= ours & seen & (earlier & TIME <= time)
        return safe

    def _report(self, history: History, cells: Value, lanes: Value, earlier: Value) -> None:
        if not len(cells):
            return
        _, firsts, counts = np.unique(earlier & TIME, return_index=True, return_counts=True)
        memory, site = history.memory, self._sites[-1]
        for first, count in zip(firsts, counts, strict=True):
            stamp, thread = int(earlier[first]), self.batch.first_thread + int(lanes[first])
            other = self._sites[stamp & TIME]
            offset = int(cells[first]) * history.cell % memory.row_bytes
            key = "race", memory.name, frozenset((line_of(site), line_of(other)))
            sides = (site, thread), (other, stamp >> 32)
            self.log.add(key, int(count), partial(_race, self.batch.grid, memory, offset, *sides))


def _race(
    grid: Grid, memory: Memory, offset: int, later: tuple[Site, int], earlier: tuple[Site, int]
) -> Finding:
    (site, thread), (other, other_thread) = later, earlier
    both_write = site.verb == other.verb == "writes"
    does = "writes another value to" if both_write else other.verb
    message = (
        f"{grid.name(thread)} {site.verb} {memory.element(offset)}, and"
        f" {grid.name(other_thread)} {does} it, with nothing to order the two"
    )
    if thread // grid.threads != other_thread // grid.threads:
        hint = "no barrier orders workgroups: use atomics, separate elements or a second dispatch"
    elif both_write and site is other:
        hint = "let one thread write, give each its own element, or use an atomic"
    elif memory.shared:
        hint = "put GroupMemoryBarrierWithGroupSync() between them"
    else:
        hint = "put AllMemoryBarrierWithGroupSync() between them; GroupMemoryBarrierWithGroupSync()"
        hint += " covers only shared memory"
    side = Note(f"{grid.name(other_thread)} {other.verb} it here", other.location)
    return Finding("race", message, site.location, hint, (*site.notes, side, *other.notes))
