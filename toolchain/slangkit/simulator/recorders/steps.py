"""Lists what one thread did, line by line."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from slangkit.simulator.grid import Grid
from slangkit.simulator.instructions.printing import PRINTF
from slangkit.simulator.observations import Observations
from slangkit.simulator.recorders import accessed, wording
from slangkit.simulator.recorders.journal import (
    MOST_BYTES,
    Journal,
    JournalEntry,
    JournalRecorder,
    is_users,
)
from slangkit.simulator.recorders.wording import Element
from slangkit.simulator.traces import StepsRequest, TraceLine
from slangkit.simulator.values import plain

_MOST_SCALARS, _MOST_REMARKS = 4, 12
#: The room that the journal gets for each line that is to be listed.
_LINE_BYTES = 1 << 20


class StepsRecorder(JournalRecorder):
    def __init__(self, request: StepsRequest) -> None:
        super().__init__(min(MOST_BYTES, _LINE_BYTES * max(request.most_lines, 100)))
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
        lines = itertools.groupby(filter(_line, own), _line)
        latest: dict[str, str] = {}
        for _, run in itertools.islice(lines, self._request.most_lines):
            entries = list(run)
            remarks = [text for entry in entries for text in _remarks(journal, entry, lane, latest)]
            text = "; ".join(remarks[:_MOST_REMARKS]) + "; ..." * (len(remarks) > _MOST_REMARKS)
            yield TraceLine(entries[0].location, text)
        if next(lines, None) or self.is_full:
            yield TraceLine(None, "and more, which a higher --limit shows")


def _line(entry: JournalEntry) -> tuple[str, int] | None:
    place = entry.location
    return (place.file, place.line) if place and entry.source.instruction.op != "Variable" else None


def _remarks(
    journal: Journal, entry: JournalEntry, lane: int, latest: dict[str, str]
) -> Iterator[str]:
    """`latest` has each name's last value. Slang loads and stores many of them again and again."""
    op = entry.source.instruction.op
    if op == "ControlBarrier":
        yield "barrier"
    elif op == PRINTF:
        yield "fails" if entry.is_in_module else "prints"
    elif op in ("BranchConditional", "Switch"):
        selector = plain(journal.pick(entry.value, lane))
        if not entry.is_in_module:
            yield f"case {selector}" if op == "Switch" else str(bool(selector)).lower()
        return
    elements = _elements(journal, entry, lane)
    named = [(accessed.name_of(journal, one), one.text) for one in elements]
    if elements and elements[0].memory.role != "constant":
        verb, sign = _verb(entry)
        yield f"{verb} " + ", ".join(f"{name} {sign} {text}" for name, text in named)
        named = []
    for name, text in (*named, *filter(None, [_assignment(journal, entry, lane)])):
        if latest.get(name) != text or op not in ("Load", "Store"):
            yield f"{name} = {text}"
        latest[name] = text


def _verb(entry: JournalEntry) -> tuple[str, str]:
    op = entry.source.instruction.op
    if accessed.operand_of(entry) is None:
        return "reads", "="
    if not op.startswith("Atomic") or any(touch.bits is not None for touch in entry.writes):
        return "stores", "="
    if op.startswith("AtomicCompareExchange"):
        return "tries to swap in", "="
    return "atomically", accessed.sign_of(op.removeprefix("Atomic"))


def _elements(journal: Journal, entry: JournalEntry, lane: int) -> list[Element]:
    if not accessed.is_through_pointer(journal, entry):
        touches = (*entry.reads, *entry.writes)
        return [texel for touch in touches for texel in wording.texels_of(journal, touch, lane)]
    if entry.source.instruction.op == "AtomicAnd" and entry.is_in_module:
        return []  # It only makes room for a narrow element.
    count = min(journal.kernel.builder.size(accessed.pointee_of(journal, entry)), _MOST_SCALARS)
    return [one for i in range(count) for one in accessed.elements_of(journal, entry, lane, i)]


def _assignment(journal: Journal, entry: JournalEntry, lane: int) -> tuple[str, str] | None:
    instruction, builder = entry.source.instruction, journal.kernel.builder
    if instruction.op == "Store":
        place = builder.places.get(entry.source.ids[instruction.args[0]])
        if not place or not place.type or not is_users(place.name) or entry.is_in_module:
            return None
        path = wording.path_of(journal, place, lane, entry.time)
        name, given = place.name + wording.follow(builder, place.type, path)[2], instruction.args[1]
        value = journal.value(entry.source.ids[given], lane, entry.time)
        return name, wording.value_text(value, builder.type_of[given])
    if not (name := journal.name_of(entry)):
        return None
    value = journal.pick(entry.value, lane)
    return name, wording.value_text(value, builder.type_of[instruction.id])
