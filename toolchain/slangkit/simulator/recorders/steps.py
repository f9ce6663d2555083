"""Lists what one thread did, line by line."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from slangkit.simulator.grid import Grid
from slangkit.simulator.observations import Observations
from slangkit.simulator.recorders import accessed, wording
from slangkit.simulator.recorders.journal import Entry, Journal, JournalRecorder
from slangkit.simulator.traces import StepsRequest, TraceLine
from slangkit.simulator.values import plain

_MOST_SCALARS, _MOST_REMARKS = 4, 12


class StepsRecorder(JournalRecorder):
    def __init__(self, request: StepsRequest) -> None:
        super().__init__()
        self._request = request
        self._lanes: dict[int, int] = {}

    def chosen(self, number: int, grid: Grid) -> set[int]:
        group = lane = 0
        axes = zip(self._request.thread, grid.workgroup_size, grid.groups, strict=True)
        for at, size, groups in reversed(list(axes)):
            if at >= size * groups or not grid.has_barriers:
                return set()
            group, lane = group * groups + at // size, lane * size + at % size
        self._lanes[number] = lane
        return {group}

    def report(self, so_far: Observations) -> Observations:
        """A trace for each dispatch that has the thread."""
        journals = self.journals.items()
        traces = [tuple(self._trace(journal, self._lanes[grid])) for (grid, _), journal in journals]
        return replace(so_far, traces=tuple(traces))

    def _trace(self, journal: Journal, lane: int) -> Iterator[TraceLine]:
        yield TraceLine(None, journal.thread_name(lane))
        own = (entry for entry in journal.entries if journal.is_active(entry, lane))
        lines = itertools.groupby((entry for entry in own if _line(entry)), _line)
        latest: dict[str, str] = {}
        for _, run in itertools.islice(lines, self._request.most_lines):
            entries = list(run)
            remarks = [text for entry in entries for text in _remarks(journal, entry, lane, latest)]
            text = "; ".join(remarks[:_MOST_REMARKS]) + "; ..." * (len(remarks) > _MOST_REMARKS)
            yield TraceLine(entries[0].source.site.location, text)
        if more := sum(1 for _ in lines):
            yield TraceLine(None, f"and {more:,} more steps, which a higher --limit shows")


def _line(entry: Entry) -> tuple[str, int] | None:
    place = entry.source.site.location
    return (place.file, place.line) if place and entry.source.instruction.op != "Variable" else None


def _remarks(journal: Journal, entry: Entry, lane: int, latest: dict[str, str]) -> Iterator[str]:
    """`latest` has each variable's last value, since Slang sets many of them twice."""
    op = entry.source.instruction.op
    if op == "ControlBarrier":
        yield "barrier"
    elif op == "BranchConditional":
        yield str(bool(plain(journal.pick(entry.value, lane)))).lower()
    elif op == "Switch":
        yield f"on {plain(journal.pick(entry.value, lane))}"
    else:
        yield from _accesses(journal, entry, lane)
        if assigned := _assignment(journal, entry, lane):
            name, text = assigned
            is_repeat = latest.get(name) == text and op in ("Load", "Store")
            latest[name] = text
            if not is_repeat:
                yield f"{name} = {text}"


def _accesses(journal: Journal, entry: Entry, lane: int) -> Iterator[str]:
    op = entry.source.instruction.op
    if accessed.is_through_pointer(journal, entry):
        is_narrow = any(touch.bits is not None for touch in entry.writes)
        verb = {"Load": "reads", "Store": "stores"}.get(op, "stores" if is_narrow else f"{op} on")
        if op == "AtomicAnd" and not entry.writes:
            return
        count = journal.kernel.builder.size(accessed.pointee_of(journal, entry))
        for scalar in range(min(count, _MOST_SCALARS)):
            for element in accessed.elements_of(journal, entry, lane, scalar):
                sign = "with" if verb.endswith(" on") else "="
                yield f"{verb} {accessed.name_of(journal, element)} {sign} {element.text}"
        return
    for verb, touches in (("reads", entry.reads), ("stores", entry.writes)):
        for touch in touches:
            for texel in wording.texels_of(journal, touch, lane):
                yield f"{verb} {texel.name} = {texel.text}"


def _assignment(journal: Journal, entry: Entry, lane: int) -> tuple[str, str] | None:
    instruction, builder = entry.source.instruction, journal.kernel.builder
    if instruction.op == "Store":
        place = builder.places.get(entry.source.ids[instruction.args[0]])
        if not place or not place.type or " " in place.name:
            return None
        words = wording.follow(
            builder, place.type, wording.path_of(journal, place, lane, entry.time)
        )[2]
        value = journal.value(entry.source.ids[instruction.args[1]], lane, entry.time)
        return place.name + words, wording.value_text(value, builder.type_of[instruction.args[1]])
    name = journal.kernel.source_map.names.get(instruction.id)
    if not name or entry.value is None or instruction.op in ("Phi", "Variable"):
        return None
    return name, wording.value_text(
        journal.pick(entry.value, lane), builder.type_of[instruction.id]
    )
