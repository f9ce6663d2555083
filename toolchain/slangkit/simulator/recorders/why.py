"""Explains cells: the last stores to each, and the tree of values that fed them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from slangkit.core.text import counted
from slangkit.simulator.grid import Grid
from slangkit.simulator.observations import Observations
from slangkit.simulator.recorders.dataflow import Dataflow, Fact, Write
from slangkit.simulator.recorders.journal import MOST_BYTES, Journal, JournalRecorder
from slangkit.simulator.recorders.operands import TracedScalar
from slangkit.simulator.recorders.stores import MOST_STORES
from slangkit.simulator.recorders.wording import Element
from slangkit.simulator.traces import Cell, Stores, TracedStore, TraceLine, WhyRequest

#: The first path down a tree goes this deep whatever the limit, so that it reaches an input.
_DEEPEST = 64
_MOST_FEEDERS = 10
#: Of a variable that a loop keeps updating, this many of the latest values are shown.
_MOST_ROUNDS = 2


class WhyRecorder(JournalRecorder):
    def __init__(self, request: WhyRequest) -> None:
        super().__init__(MOST_BYTES)
        self._request = request
        self._threads: dict[int, int] = {}

    def chosen(self, number: int, grid: Grid) -> set[int]:
        self._threads[number] = grid.threads
        threads = (store.thread for _, stores in self._request.stores for store in stores.latest)
        return {thread.number // grid.threads for thread in threads if thread.grid == number}

    def report(self, so_far: Observations) -> Observations:
        asked = self._request.stores
        room = self._request.most_lines // len(asked)
        traces = (tuple(self._explain(cell, stores, room)) for cell, stores in asked)
        return replace(so_far, traces=tuple(traces))

    def _explain(self, cell: Cell, stores: Stores, room: int) -> Iterator[TraceLine]:
        """From the last store back. That one gets the most room."""
        writes = {key: _writes_to(cell, journal) for key, journal in self.journals.items()}
        small = room // (2 * MOST_STORES)
        for order, store in enumerate(reversed(stores.latest)):
            grid, number = store.thread
            key = grid, number // self._threads.get(grid, 1)
            journal = None if self.is_full else self.journals.get(key)
            if not journal or not (fact := _stored(cell, store, journal, writes[key])):
                yield TraceLine(store.location, f"{cell.name} is stored by {store.thread_name}")
                continue
            tree = _Tree(Dataflow(journal))
            share = small if order else room - small * (len(stores.latest) - 1)
            tree.add(fact, 0, share, order == 0, fact.lane)
            yield from tree.lines
        if earlier := stores.count - len(stores.latest):
            yield TraceLine(None, f"and {counted(earlier, 'earlier store')}")
        if self.is_full:
            yield TraceLine(None, "what fed it is too much to keep; choose a smaller --case")


def _stored(
    cell: Cell, store: TracedStore, journal: Journal, writes: Iterator[Write]
) -> Fact | None:
    """A render target is given a shader's output. Anything else has the next of `writes`."""
    flow, ports = Dataflow(journal), journal.kernel.ports
    if store.output is None:
        write = next(writes, None)
        return write and flow.stored(write)
    if not ports or not (holder := ports.holders.get((store.output, cell.channel))):
        return None
    lane = store.thread.number % journal.grid.threads
    facts = flow.facts([TracedScalar(*holder, lane, len(journal.entries))])
    return replace(facts[0], name=cell.name, sign="=") if facts else None


def _writes_to(cell: Cell, journal: Journal) -> Iterator[Write]:
    for memory in set(filter(None, journal.spaces.values())):
        if memory.name == cell.buffer and not memory.shared:
            element = Element(memory, cell.offset, cell.size, "")
            yield from Dataflow(journal).writes_to(element, len(journal.entries), cell.channel)


class _Tree:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self.lines: list[TraceLine] = []
        self._shown: set[tuple[str, int, int]] = set()

    def add(self, fact: Fact, depth: int, room: int, is_first: bool, lane: int) -> None:
        """A fact and, in about `room` lines, what fed it. `lane` is that of what it feeds."""
        fact, feeders = self._resolved(fact)
        text = self._text(fact, lane)
        key = fact.name, fact.time, fact.lane
        if fact.is_index or not feeders:
            self.lines.append(TraceLine(fact.location, text, depth))
        elif key in self._shown:
            self.lines.append(TraceLine(fact.location, f"{text} (explained above)", depth))
        elif depth >= _DEEPEST or (room <= len(feeders[:_MOST_FEEDERS]) and not is_first):
            more = "" if all(feeder.is_index for feeder in feeders) else " ..."
            self.lines.append(TraceLine(fact.location, text + more, depth))
        else:
            self._shown.add(key)
            self.lines.append(TraceLine(fact.location, text, depth))
            if self._earlier_round(fact, feeders):
                self._add_rounds(fact, feeders, depth + 1, room - 1, is_first)
            else:
                self._add_all(feeders, depth + 1, room - 1, is_first, fact.lane)

    def _add_all(self, facts: list[Fact], depth: int, room: int, is_first: bool, lane: int) -> None:
        shown, end = facts[:_MOST_FEEDERS], len(self.lines) + room
        open_ones = [fact for fact in shown if fact.feeders and not fact.is_index]
        for order, fact in enumerate(shown):
            spare = end - len(self.lines) - (len(shown) - order)
            sharing = sum(other in open_ones for other in shown[order:])
            leads = is_first and open_ones[:1] == [fact]
            self.add(fact, depth, 1 + spare // max(sharing, 1), leads, lane)
        if more := len(facts) - len(shown):
            self.lines.append(TraceLine(None, f"and {more:,} more", depth))

    def _add_rounds(
        self, fact: Fact, feeders: list[Fact], depth: int, room: int, is_first: bool
    ) -> None:
        """A loop's earlier values of a variable stand in a list, and not each below the last."""
        rounds = 0
        while earlier := self._earlier_round(fact, feeders):
            if rounds < _MOST_ROUNDS:
                others = [one for one in feeders if one is not earlier]
                self._add_all(
                    others, depth, room // (_MOST_ROUNDS + 1), is_first and not rounds, fact.lane
                )
            fact, feeders = self._resolved(earlier)
            rounds += 1
            if rounds < _MOST_ROUNDS:
                text = f"{self._text(fact, fact.lane)}, a round earlier"
                self.lines.append(TraceLine(fact.location, text, depth - 1))
        if rounds >= _MOST_ROUNDS:
            text = f"{self._text(fact, fact.lane)}, {counted(rounds, 'round')} earlier"
            self.lines.append(TraceLine(fact.location, text, depth - 1))
        self._add_all(feeders, depth, room // (_MOST_ROUNDS + 1), False, fact.lane)

    def _earlier_round(self, fact: Fact, feeders: list[Fact]) -> Fact | None:
        """The same variable, as the same line set it the time before."""
        for feeder in feeders:
            is_same = (feeder.name, feeder.lane) == (fact.name, fact.lane) and not feeder.is_index
            if is_same and self._resolved(feeder)[0].location == fact.location:
                return feeder
        return None

    def _resolved(self, fact: Fact) -> tuple[Fact, list[Fact]]:
        """Slang copies a variable about as it lowers it. The first copy stands for all."""
        feeders = [] if fact.is_index and fact.sign else self._flow.facts(fact.feeders)
        while len(feeders) == 1 and _is_copy(fact, feeders[0]):
            fact = replace(feeders[0], is_index=fact.is_index)
            feeders = self._flow.facts(fact.feeders)
        return fact, feeders

    def _text(self, fact: Fact, lane: int) -> str:
        remarks, thread = [fact.remark], self._flow.journal.thread_name(fact.lane)
        if fact.is_index:
            remarks.append("an index")
        if fact.sign:
            remarks.append(f"stored by {thread}")
        elif fact.lane != lane:
            remarks.append(f"in {thread}")
        return ", ".join(filter(None, [f"{fact.name} {fact.sign or '='} {fact.value}", *remarks]))


def _is_copy(fact: Fact, feeder: Fact) -> bool:
    is_alike = (fact.value, fact.lane) == (feeder.value, feeder.lane)
    is_plain = not (fact.remark or fact.sign or feeder.sign)
    return is_alike and is_plain and feeder.name.partition(" = ")[0] == fact.name
