"""From a value in a journal back to the named values that fed it, one scalar at a time.

What has no name in the source, such as the product in `a * b + c`, is looked through.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from slangkit.core.findings import Location
from slangkit.simulator.builder import LocalPointer
from slangkit.simulator.recorders import accessed, operands, wording
from slangkit.simulator.recorders.journal import Journal, JournalEntry, is_users
from slangkit.simulator.recorders.operands import TracedScalar
from slangkit.simulator.recorders.wording import Element
from slangkit.simulator.values import Value
from slangkit.spirv.types import Type

_SEMANTICS = {
    "GlobalInvocationId": "SV_DispatchThreadID",
    "LocalInvocationId": "SV_GroupThreadID",
    "LocalInvocationIndex": "SV_GroupIndex",
    "WorkgroupId": "SV_GroupID",
}


class Write(NamedTuple):
    """One lane's write to some bytes."""

    entry: JournalEntry
    lane: int
    offset: int
    size: int
    channel: int = 0


@dataclass(frozen=True)
class Fact:
    """A variable's or an element's value, at one time and in one thread."""

    name: str
    value: str
    location: Location | None
    time: int
    lane: int
    feeders: tuple[TracedScalar | Write | Fact, ...] = ()
    remark: str = ""
    #: It served only to pick an element.
    is_index: bool = False
    #: For a write to memory: `=`, or how an atomic changes it by the value.
    sign: str = ""


def _holding(offsets: list[int], byte: int) -> int:
    """Which of the scalars at these offsets a byte lies in."""
    return offsets.index(max((offset for offset in offsets if offset <= byte), default=offsets[0]))


class Dataflow:
    def __init__(self, journal: Journal) -> None:
        self.journal, self._builder = journal, journal.kernel.builder

    def facts(self, feeders: Iterable[TracedScalar | Write | Fact]) -> list[Fact]:
        """The nearest named values behind these, each once, and the indices last."""
        pending, seen = list(feeders)[::-1], set()
        found: dict[tuple[str, str, int], Fact] = {}
        while pending:
            feeder = pending.pop()
            if isinstance(feeder, Write):
                pending.append(self.stored(feeder))
            elif isinstance(feeder, Fact):
                key = feeder.name, feeder.value, feeder.lane
                if key not in found or found[key].is_index:
                    found[key] = feeder
            elif feeder not in seen:
                seen.add(feeder)
                for step in reversed(self._back(feeder)):
                    pending.append(replace(step, is_index=True) if feeder.is_index else step)
        return sorted(found.values(), key=lambda fact: fact.is_index)

    def writes_to(self, element: Element, before: int, channel: int = 0) -> Iterator[Write]:
        """The workgroup's writes to any of its bytes, from the latest back."""
        journal, offset, size = self.journal, element.offset, element.size
        for entry in journal.writers(element.memory, before):
            for touch in entry.writes:
                if touch.memory is element.memory and (hit := touch.covering(offset, size)).any():
                    for lane in reversed(operands.lanes_of(hit, journal.grid.threads)):
                        yield Write(entry, lane, offset, size, channel)

    def stored(self, write: Write) -> Fact:
        journal, entry, lane = self.journal, write.entry, write.lane
        touch = next(t for t in entry.writes if t.covering(write.offset, write.size).any())
        name, text = touch.memory.element(write.offset), "a value"
        scalar, operand = write.channel, accessed.operand_of(entry)
        if accessed.is_through_pointer(journal, entry):
            scalar = _holding(accessed.offsets_of(journal, entry, lane), write.offset)
            held = accessed.elements_of(journal, entry, lane, scalar)
            text = next((e.text for e in reversed(held) if e.offset <= write.offset), text)
        elif operand is not None:
            given = journal.value(entry.source.ids[operand], lane, entry.time)
            of = self._builder.type_of[operand]
            text = wording.value_text(given, of)
            if of.kind == "CooperativeMatrixKHR":
                offsets = [offset for offset, _ in wording.scalars_of(journal, touch, lane)]
                scalar = _holding(offsets, write.offset)
                text = self._scalar(given, of, scalar)[1]
        feeders = operands.of_write(journal, entry, lane, operand, scalar)
        place, sign = touch.site.location, accessed.sign_of(touch.op)
        return Fact(name, text, place, entry.time, lane, feeders, sign=sign)

    def _back(self, wanted: TracedScalar) -> list[Fact | TracedScalar]:
        for entry in self.journal.setters(wanted.register, wanted.lane, wanted.before):
            instruction = entry.source.instruction
            if instruction.op == "Variable":
                return self._never_set(
                    self._builder.places[entry.source.ids[instruction.id]], wanted
                )
            if instruction.op not in ("Store", "CopyMemory"):
                return self._result(entry, wanted)
            place = self._builder.places[entry.source.ids[instruction.args[0]]]
            first, part = self._part(place, entry, wanted.lane)
            if first <= wanted.scalar < first + self._builder.size(part):
                return self._assigned(entry, place, wanted, wanted.scalar - first)
        return []

    def _never_set(self, place: LocalPointer, wanted: TracedScalar) -> list[Fact | TracedScalar]:
        if place.unread is None or place.type is None:
            return []
        path = wording.path_to(self._builder, place.type, wanted.scalar)
        name = place.name + wording.follow(self._builder, place.type, path)[2]
        read = self.journal.entries[min(wanted.before, len(self.journal.entries) - 1)]
        return [Fact(name, "undefined", read.location, read.time, wanted.lane, (), "never set")]

    def _part(self, place: LocalPointer, entry: JournalEntry, lane: int) -> tuple[int, Type]:
        assert place.type
        path = wording.path_of(self.journal, place, lane, entry.time)
        path = [min(index, count - 1) for index, (_, count) in zip(path, place.path, strict=True)]
        return wording.follow(self._builder, place.type, path)[:2]

    def _assigned(
        self, entry: JournalEntry, place: LocalPointer, wanted: TracedScalar, scalar: int
    ) -> list[Fact | TracedScalar]:
        """A store to a thread's own variable."""
        assert place.type
        given = entry.source.instruction.args[1]
        source = TracedScalar(entry.source.ids[given], scalar, wanted.lane, entry.time)
        if not is_users(place.name) or entry.source.instruction.op == "CopyMemory":
            return [source]
        value = self.journal.value(source.register, wanted.lane, entry.time)
        text = self._scalar(value, self._builder.type_of[given], scalar)[1]
        path = wording.path_to(self._builder, place.type, wanted.scalar)
        name = place.name + wording.follow(self._builder, place.type, path)[2]
        return [Fact(name, text, entry.source.site.location, entry.time, wanted.lane, (source,))]

    def _result(self, entry: JournalEntry, wanted: TracedScalar) -> list[Fact | TracedScalar]:
        """An instruction's result, under its own name if the source gives it one."""
        name, steps = self.journal.name_of(entry), self._unnamed(entry, wanted)
        if not name or self._builder.type_of[entry.source.instruction.id].kind == "Pointer":
            return steps
        suffix, text = self._own_scalar(entry, wanted)
        name += suffix
        if len(steps) == 1 and isinstance(only := steps[0], Fact) and only.value == text:
            return [only if only.name == name else replace(only, name=f"{name} = {only.name}")]
        return [Fact(name, text, entry.location, entry.time, wanted.lane, tuple(steps))]

    def _unnamed(self, entry: JournalEntry, wanted: TracedScalar) -> list[Fact | TracedScalar]:
        journal, instruction, lane = self.journal, entry.source.instruction, wanted.lane
        made = Fact("", "", entry.source.site.location, entry.time, lane)
        if instruction.op == "Load" and accessed.is_through_pointer(journal, entry):
            elements = accessed.elements_of(journal, entry, lane, wanted.scalar)
            return [self._read(element, entry, lane) for element in elements]
        if instruction.op == "Load":
            return self._own_variable(entry, wanted, made)
        if instruction.op.startswith(("Atomic", "GroupNonUniform", "CooperativeMatrix")):
            name, feeders = operands.of_collective(journal, entry, wanted)
            return [
                replace(made, name=name, value=self._own_scalar(entry, wanted)[1], feeders=feeders)
            ]
        if texels := [t for touch in entry.reads for t in wording.texels_of(journal, touch, lane)]:
            return [self._read(texel, entry, lane, wanted.scalar) for texel in texels]
        return list(operands.of_arithmetic(journal, entry, wanted))

    def _own_variable(
        self, entry: JournalEntry, wanted: TracedScalar, made: Fact
    ) -> list[Fact | TracedScalar]:
        pointer = entry.source.instruction.args[0]
        place = self._builder.places.get(entry.source.ids[pointer])
        if place is None or place.type is None:
            return []
        scalar = self._part(place, entry, wanted.lane)[0] + wanted.scalar
        if not any(self.journal.setters(place.register, wanted.lane, entry.time)):
            # The thread began with it, as it does with its inputs.
            path = wording.path_to(self._builder, place.type, scalar)
            built_in = self._builder.built_ins.get(place.register, place.name)
            name = self.journal.kernel.source_map.names.get(pointer, "")
            if not name or not is_users(name):
                name = _SEMANTICS.get(built_in, built_in)
            name += wording.follow(self._builder, place.type, path)[2]
            return [replace(made, name=name, value=self._own_scalar(entry, wanted)[1])]
        indices = [
            TracedScalar(register, 0, wanted.lane, entry.time, True) for register, _ in place.path
        ]
        return [TracedScalar(place.register, scalar, wanted.lane, entry.time), *indices]

    def _read(self, element: Element, entry: JournalEntry, lane: int, channel: int = 0) -> Fact:
        """An element that is read is fed by the stores that made it, where the journal has them."""
        writes = []
        for write in self.writes_to(element, entry.time, channel):
            writes.append(write)
            if not any(touch.op for touch in write.entry.writes):
                break
        remark = ""
        may_change = element.memory.role not in ("in", "constant")
        if not writes and may_change and 0 <= element.offset < element.memory.limit:
            remark = "as this workgroup found it"
        indices = operands.of_write(self.journal, entry, lane, None, 0)
        name, place = accessed.name_of(self.journal, element), entry.source.site.location
        return Fact(name, element.text, place, entry.time, lane, (*writes, *indices), remark)

    def _own_scalar(self, entry: JournalEntry, wanted: TracedScalar) -> tuple[str, str]:
        of = self._builder.type_of[entry.source.instruction.id]
        return self._scalar(self.journal.pick(entry.value, wanted.lane), of, wanted.scalar)

    def _scalar(self, value: Value, of: Type, scalar: int) -> tuple[str, str]:
        """The words that lead to one scalar of a lane's value, and that scalar's text."""
        path = wording.path_to(self._builder, of, scalar)
        for index in path:
            value = value[index]
        _, of, words = wording.follow(self._builder, of, path)
        return words, wording.value_text(value, of)
