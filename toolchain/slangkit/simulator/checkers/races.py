"""`race`: two threads touch a byte, one of them changes it, and nothing orders the two.

Barriers order threads of one workgroup (`ordering`), and atomics order any (`handshakes`). A value
that passes from one workgroup to another must also be written and read coherently.

A store that leaves a cell as an earlier store made it is treated as a read: it matters only if
someone else changes the cell meanwhile. That is why threads may store the same value.

The narrow elements of the `storage` module are checked twice: as the words and atomics that they
really are, and in a history of their own, as the plain elements that they stand for.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from slangkit.simulator.checkers.handshakes import Handshakes
from slangkit.simulator.checkers.history import Crowd, History
from slangkit.simulator.checkers.journal import Past
from slangkit.simulator.checkers.log import Checker, line_of
from slangkit.simulator.checkers.ordering import EXECUTION, TIME, Ordering
from slangkit.simulator.checkers.race_findings import Race, describe
from slangkit.simulator.events import Access, Barrier, Site, Update
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import UNSIGNED, Mask, Value, plain, unsigned

#: A search that finds no handshake is slow. After this many between two instructions, their race
#: is known, and its further instances go uncounted.
_FAILED_SEARCHES = 4


class Races(Checker):
    def launch(self, grid: Grid) -> None:
        self._ordering = Ordering()
        self._handshakes = Handshakes(self._ordering)
        #: By memory, and by whether the history is that of its narrow elements.
        self._histories: dict[tuple[Memory, bool], History] = {}
        #: The instruction that made each access, by its time.
        self._sites = [Site(None)]
        #: The atomic instructions whose threads wait for the result.
        self._awaited: set[Site] = set()
        self._failures: Counter[tuple[str, Site, Site]] = Counter()
        #: For a narrow store that is half done: the bits that it cleared, and the words before.
        self._cleared: dict[Memory, tuple[Value, Value]] = {}

    def begin(self, batch: Batch) -> None:
        super().begin(batch)
        self._ordering.begin(batch)
        self._handshakes.begin()

    def end(self, batch: Batch) -> None:
        if batch.is_last:
            self._histories.clear()
        self._histories = {key: h for key, h in self._histories.items() if not h.memory.shared}
        for history in self._histories.values():
            history.retire_queue()
            history.stores.clear()

    def barrier(self, site: Site, barrier: Barrier, mask: Mask) -> None:
        self._ordering.barrier(barrier, mask)
        self._handshakes.barrier(barrier)

    def load(self, access: Access, value: Value) -> Value:
        self._read(self._note(access), access)
        return value

    def load_part(self, access: Access, bits: Value) -> None:
        if element := _element(access, bits):
            self._read(self._note(element, narrow=True), element)

    def store(self, access: Access, value: Value) -> None:
        history = self._note(access)
        history.enter_queue()
        self._handshakes.store(access)
        slots, lanes = history.slots(access)
        new = access.pick(unsigned(plain(value))).view(UNSIGNED[history.cell])
        old = access.memory.units[access.width][access.flat()[0]].view(new.dtype)
        if history.stores:
            history.stores[-1][0].shed()
        history.stores.append((access, self._ordering.now))
        self._after(history, history.atomics, slots, lanes)
        self._write(history, slots, lanes, old, new, history.reads)

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        if update.narrow and update.op == "And":
            # The Or that follows touches the same words, and is checked for both.
            self._cleared[access.memory] = ~plain(update.operand), update.before
            return value
        history = self._note(access)
        history.enter_queue()
        self._handshakes.atomic(access, update)
        slots, lanes = history.slots(access)
        wrote = update.wrote.repeat(access.width // history.cell)
        self._after_writes(history, slots, lanes)
        self._after(history, history.reads, slots[wrote], lanes[wrote])
        if update.result_used:
            # It has seen the atomics before it, so whatever follows it follows those too.
            self._awaited.add(access.site)
            history.replace(history.atomics, slots[wrote], lanes[wrote])
        else:
            history.add(history.atomics, slots[wrote], lanes[wrote])
        if update.op == "Load":
            history.add(history.loose_reads, slots, lanes)
        if update.narrow and access.memory in self._cleared:
            self._store_part(access, plain(update.operand), *self._cleared.pop(access.memory))
        return value

    def _store_part(self, access: Access, value: Value, bits: Value, before: Value) -> None:
        """The element is zero for a moment, so storing its old value again disturbs a reader."""
        element = _element(access, bits)
        if not element:
            return
        history = self._note(element, narrow=True)
        history.enter_queue()
        slots, lanes = history.slots(element)
        shifts = access.pick(element.offsets & 3) * 8
        old, new = (
            (words >> shifts).astype(UNSIGNED[element.width]).view(UNSIGNED[history.cell])
            for words in (before, access.pick(value))
        )
        changed = old != new
        self._after(history, history.atomics, slots[changed], lanes[changed])
        repeated = ~changed & (history.writes[slots] != 0)
        self._after(history, history.reads, slots[repeated], lanes[repeated])
        self._write(history, slots, lanes, old, new, history.atomics)

    def _note(self, access: Access, narrow: bool = False) -> History:
        self._ordering.now += 1
        self._sites.append(access.site)
        history = self._histories.get((access.memory, narrow))
        if history is None:
            history = History(access.memory, self._ordering, access.width)
            self._histories[access.memory, narrow] = history
        history.prepare(access.width)
        return history

    def _read(self, history: History, access: Access) -> None:
        floor = history.floor(history.kind)
        after_atomics = history.atomics.latest > floor and not access.site.lenient
        if history.written > floor or after_atomics:
            slots, lanes = history.slots(access)
            access.shed()
            self._after_writes(history, slots, lanes, is_read=True)
            if after_atomics:
                self._after(history, history.atomics, slots, lanes)
        history.queue(access)

    def _write(
        self, history: History, slots: Value, lanes: Value, old: Value, new: Value, repeats: Crowd
    ) -> None:
        """Check and enter a store. Lanes that only repeat another's store join `repeats`."""
        same = (new == old) & (history.writes[slots] != 0)
        if same.any():
            history.add(repeats, slots[same], lanes[same])
            slots, lanes, new = slots[~same], lanes[~same], new[~same]
        if not len(slots):
            return
        self._after_writes(history, slots, lanes)
        self._after(history, history.reads, slots, lanes)
        self._after(history, history.loose_reads, slots, lanes)
        winners = history.write(slots, lanes)
        if (lost := winners != np.arange(len(slots))).any():
            clash = (new[winners] != new) & (lanes[winners] != lanes)
            earlier = history.writes[slots[clash]]
            for same_time in _by_time(earlier):
                racing = np.flatnonzero(clash)[same_time]
                self._report(history, slots[racing], lanes[racing], earlier[same_time])
            history.add(repeats, slots[lost & ~clash], lanes[lost & ~clash])

    def _after(self, history: History, crowd: Crowd, slots: Value, lanes: Value) -> None:
        if crowd.latest <= history.floor(crowd.about):
            return
        for ends in history.ends(crowd):
            earlier = ends[slots]
            suspects = self._unordered(history, earlier, lanes, crowd.about)
            if len(racing := self._judge(history, slots, lanes, earlier, suspects)):
                slots, lanes = np.delete(slots, racing), np.delete(lanes, racing)

    def _after_writes(
        self, history: History, slots: Value, lanes: Value, is_read: bool = False
    ) -> None:
        if history.written <= history.floor(history.kind):
            return
        earlier = history.writes[slots]
        suspects = self._unordered(history, earlier, lanes, history.kind)
        if is_read and len(suspects):
            safe = history.stored_too(slots[suspects], lanes[suspects], earlier[suspects])
            suspects = suspects[~safe]
        self._judge(history, slots, lanes, earlier, suspects)

    def _unordered(self, history: History, earlier: Value, lanes: Value, about: int) -> Value:
        """The positions at which no barrier, nor a direct handshake, puts a stamp first."""
        foreign = earlier >> 32 != lanes + self.batch.first_thread
        suspects = np.flatnonzero(foreign & (earlier & TIME > history.floor(about)))
        if not len(suspects):
            return suspects
        suspects = suspects[~self._ordering.ordered(earlier[suspects], lanes[suspects], about)]
        if not self._handshakes.any_released():
            return suspects
        return suspects[~self._handed_over(history, earlier[suspects], lanes[suspects])]

    def _handed_over(self, history: History, earlier: Value, lanes: Value) -> Value:
        """Which stamps a handshake of one step puts before their lanes."""
        ordered, size = np.zeros(len(lanes), bool), self.batch.grid.threads
        for chosen in _by_time(earlier):
            past = self._past(history, int(earlier[chosen[0]]))
            theirs, ours = earlier[chosen] >> 32, lanes[chosen] + self.batch.first_thread
            direct = self._handshakes.journal.direct(past, theirs, ours)
            if self._is_incoherent(past):
                direct &= theirs // size == ours // size
            ordered[chosen] = direct
        return ordered

    def _judge(
        self, history: History, slots: Value, lanes: Value, earlier: Value, suspects: Value
    ) -> Value:
        """Report the suspects that no atomic orders either, and give their positions."""
        if not len(suspects):
            return suspects
        found = []
        for same_time in _by_time(earlier[suspects]):
            chosen = suspects[same_time]
            racing = chosen[~self._ordered_by_atomics(history, earlier[chosen], lanes[chosen])]
            if len(racing):
                self._report(history, slots[racing], lanes[racing], earlier[racing])
            found.append(racing)
        return np.concatenate(found)

    def _ordered_by_atomics(self, history: History, earlier: Value, lanes: Value) -> Value:
        """For stamps that are all of one time."""
        past = self._past(history, int(earlier[0]))
        ordered = np.zeros(len(lanes), bool)
        if past.about == EXECUTION:
            ordered = self._ordering.ordered(earlier, lanes, EXECUTION)
        if not self._handshakes.any_released():
            return ordered
        theirs, ours = earlier >> 32, lanes + self.batch.first_thread
        hopeful, pair = ~ordered, (history.memory.name, self._sites[past.time], self._sites[-1])
        if self._is_incoherent(past):
            hopeful &= theirs // self.batch.grid.threads == ours // self.batch.grid.threads
        ordered |= hopeful
        for position in np.flatnonzero(hopeful):
            if self._failures[pair] >= _FAILED_SEARCHES:
                break
            access = Past(int(theirs[position]), past.time, past.kind, past.about)
            if not self._handshakes.order(access, int(ours[position])):
                ordered[position] = False
                self._failures[pair] += 1
        return ordered

    def _past(self, history: History, stamp: int) -> Past:
        site = self._sites[stamp & TIME]
        is_complete = site.verb.endswith("reads") or site in self._awaited
        about = EXECUTION if is_complete else history.kind
        return Past(stamp >> 32, stamp & TIME, history.kind, about)

    def _is_incoherent(self, past: Past) -> bool:
        """Whether a cache could keep an earlier write from this access in another workgroup."""
        earlier, later = self._sites[past.time], self._sites[-1]
        if earlier.verb.endswith("reads"):
            return False
        return not earlier.coherent or (later.verb == "reads" and not later.coherent)

    def _report(self, history: History, slots: Value, lanes: Value, earlier: Value) -> None:
        """For stamps that are all of one time."""
        memory, past = history.memory, self._past(history, int(earlier[0]))
        site, other = self._sites[-1], self._sites[past.time]
        offset, thread = history.offset(int(slots[0])), self.batch.first_thread + int(lanes[0])
        race = Race(memory, offset, site, thread, other, past, self._is_incoherent(past))
        key = "race", memory.name, frozenset((line_of(site), line_of(other)))
        self.log.add(
            key,
            len(slots),
            partial(describe, race, self._ordering, self._handshakes),
            race.memory.name,
        )


def _by_time(stamps: Value) -> Iterator[Value]:
    """The positions of the stamps, in a group for each time."""
    times = stamps & TIME
    if len(times) and (times == times[0]).all():
        yield np.arange(len(times))
    elif len(times):
        order = np.argsort(times, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(times[order])) + 1)


def _element(access: Access, bits: Value) -> Access | None:
    """The access to a word, cut down to `bits`, if those are one byte or one half in each lane."""
    held = access.pick(bits)
    width = 1 if int(held[0]) in (0xFF, 0xFF00, 0xFF0000, 0xFF000000) else 2
    ones = (1 << 8 * width) - 1
    start = sum((bits == ones << 8 * byte) * byte for byte in range(0, 4, width))
    if (held != ones << 8 * access.pick(start)).any():
        return None
    offsets = access.offsets + start
    return Access(access.batch, access.site, access.memory, offsets, width, access.mask)
