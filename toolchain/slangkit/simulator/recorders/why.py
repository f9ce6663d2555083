"""Explains cells: the last stores to each, and the tree of values that fed them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from slangkit.core.text import counted
from slangkit.simulator.grid import Grid
from slangkit.simulator.observations import Observations
from slangkit.simulator.recorders.dataflow import Dataflow, Fact, Write
from slangkit.simulator.recorders.journal import JournalRecorder
from slangkit.simulator.recorders.wording import Element
from slangkit.simulator.traces import Cell, Store, Stores, TraceLine, WhyRequest

#: The first path down a tree goes this deep whatever the limit, so that it reaches an input.
_DEEPEST = 64
_MOST_FEEDERS = 10
#: Of a variable that a loop keeps updating, this many of the latest values are shown.
_MOST_ROUNDS = 2


class WhyRecorder(JournalRecorder):
    def __init__(self, request: WhyRequest) -> None:
        super().__init__()
        self._request = request
        self._threads: dict[int, int] = {}

    def chosen(self, number: int, grid: Grid) -> set[int]:
        self._threads[number] = grid.threads
        threads = (store.thread for _, stores in self._request.stores for store in stores.latest)
        return {thread.number // grid.threads for thread in threads if thread.grid == number}

    def report(self, so_far: Observations) -> Observations:
        share = self._request.most_lines // len(self._request.stores)
        traces = [
            tuple(self._explain(cell, stores, share)) for cell, stores in self._request.stores
        ]
        return replace(so_far, traces=tuple(traces))

    def _explain(self, cell: Cell, stores: Stores, room: int) -> Iterator[TraceLine]:
        """From the last store back."""
        found: dict[tuple[int, int], Iterator[Write]] = {}
        for order, store in enumerate(reversed(stores.latest)):
            yield from self._explain_store(
                cell, store, found, room // 2 if order == 0 else room // 8, order == 0
            )
        if earlier := stores.count - len(stores.latest):
            yield TraceLine(None, f"and {counted(earlier, 'earlier store')}")

    def _explain_store(
        self,
        cell: Cell,
        store: Store,
        found: dict[tuple[int, int], Iterator[Write]],
        room: int,
        is_last: bool,
    ) -> list[TraceLine]:
        key = store.thread.grid, store.thread.number // self._threads.get(store.thread.grid, 1)
        journal, write = self.journals.get(key), None
        if journal and key not in found:
            memories = (
                m for m in journal.spaces.values() if m and m.name == cell.buffer and not m.shared
            )
            element = Element(next(memories), cell.offset, cell.size, "")
            found[key] = Dataflow(journal).writes_to(element, len(journal.entries), cell.channel)
        if not journal or not (write := next(found[key], None)):
            # No shader writes a render target, so there is no journal of that.
            return [TraceLine(store.location, f"{cell.name} is stored by {store.thread_name}")]
        tree = _Tree(flow := Dataflow(journal))
        tree.add(flow.stored(write), 0, room, is_last, write.lane)
        return tree.lines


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
        feeders = [] if fact.is_index and fact.remark else self._flow.facts(fact.feeders)
        while len(feeders) == 1 and _is_copy(fact, feeders[0]):
            fact = replace(feeders[0], is_index=fact.is_index)
            feeders = self._flow.facts(fact.feeders)
        return fact, feeders

    def _text(self, fact: Fact, lane: int) -> str:
        remarks = [fact.remark, "an index" * fact.is_index]
        if fact.lane != lane and "by " not in fact.remark:
            remarks.append(f"in {self._flow.journal.thread_name(fact.lane)}")
        return ", ".join(filter(None, [f"{fact.name} = {fact.value}", *remarks]))


def _is_copy(fact: Fact, feeder: Fact) -> bool:
    is_alike = (fact.value, fact.lane) == (feeder.value, feeder.lane) and not fact.remark
    is_store = feeder.remark.startswith("by ")
    return is_alike and not is_store and feeder.name.partition(" = ")[0] == fact.name
