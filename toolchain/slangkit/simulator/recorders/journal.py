"""Everything that one workgroup did, kept so that it can be read backwards."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from slangkit.core.findings import Location
from slangkit.simulator.events import IN_MODULE, Access
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.memory import Memory
from slangkit.simulator.program import Block, DecodedKernel, Registers, Source, Step
from slangkit.simulator.recorders.touches import Touch, WriteRecorder, touch_of
from slangkit.simulator.values import Value, each, in_lane, leaves, moved, plain, within
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

MOST_BYTES = 1 << 30
#: Roughly what Python takes to hold an entry, and each array in it.
_OVERHEAD = 256


def is_users(name: str) -> bool:
    """Not the words for a variable that has no name, nor a name in a tested function's caller."""
    return " " not in name and not name.startswith("slangkit_")


@dataclass(frozen=True, slots=True)
class JournalEntry:
    """One instruction, as the workgroup's active threads carried it out."""

    #: Its place in the journal.
    time: int
    source: Source
    lanes: Value
    #: The register that it sets, or sets a part of, and its result. A branch has its selector.
    register: int | None
    value: Value
    reads: tuple[Touch, ...]
    writes: tuple[Touch, ...]

    @property
    def is_in_module(self) -> bool:
        """Whether it lies in a shipped module, so that its location is the user's call."""
        return any(note.message == IN_MODULE for note in self.source.site.notes)

    @property
    def location(self) -> Location | None:
        """What a function returns is the value of its call, and stands at that line."""
        site = self.source.site
        if self.source.instruction.op != "ReturnValue" or self.is_in_module or not site.notes:
            return site.location
        return site.notes[0].location


@dataclass(eq=False)
class Journal:
    """A lane here is a thread's index within the workgroup."""

    grid: Grid
    group: int
    kernel: DecodedKernel
    spaces: Mapping[int, Memory | None]
    entries: list[JournalEntry] = field(default_factory=list)
    #: The times at which each register was set, and at which each memory was written.
    _sets: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    _writes: dict[Memory, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add(self, entry: JournalEntry) -> None:
        self.entries.append(entry)
        if entry.register is not None:
            self._sets[entry.register].append(entry.time)
        for memory in {touch.memory for touch in entry.writes}:
            self._writes[memory].append(entry.time)

    def name_of(self, entry: JournalEntry) -> str:
        """The variable that holds its result in the source, if one does."""
        if entry.value is None or entry.source.instruction.op == "Phi":
            return ""
        name = self.kernel.source_map.names.get(entry.source.instruction.id, "")
        return name if is_users(name) else ""

    def thread_name(self, lane: int) -> str:
        return self.grid.name(self.group * self.grid.threads + lane)

    def pick(self, value: Value, lane: int) -> Value:
        return in_lane(value, lane, (1, self.grid.threads))

    def is_active(self, entry: JournalEntry, lane: int) -> bool:
        return bool(entry.lanes.flat[lane if entry.lanes.size > 1 else 0])

    def setters(self, register: int, lane: int, before: int) -> Iterator[JournalEntry]:
        """The entries in which a lane set a register, from the latest back."""
        earlier = self._back(self._sets.get(register, []), before)
        return (entry for entry in earlier if self.is_active(entry, lane))

    def writers(self, memory: Memory, before: int) -> Iterator[JournalEntry]:
        return self._back(self._writes.get(memory, []), before)

    def value(self, register: int, lane: int, before: int) -> Value:
        """What a register that is not a variable's holds. One that nothing sets is a constant."""
        entry = next(self.setters(register, lane, before), None)
        return self.pick(entry.value, lane) if entry else self.kernel.registers[register]

    def _back(self, times: list[int], before: int) -> Iterator[JournalEntry]:
        end = bisect.bisect_left(times, before)
        return (self.entries[times[index]] for index in range(end - 1, -1, -1))


class JournalRecorder(WriteRecorder):
    """Keeps a journal of each workgroup that a subclass chooses."""

    def __init__(self, most_bytes: int) -> None:
        #: By the grid's number and the workgroup's.
        self.journals: dict[tuple[int, int], Journal] = {}
        self._grid, self._room = -1, most_bytes
        #: The chosen workgroups of the batch, by their row in it.
        self._rows: dict[int, int] = {}
        self._reads: list[Touch] = []
        self._writes: list[Touch] = []

    def chosen(self, number: int, grid: Grid) -> set[int]:
        """The workgroups to follow in the grid that has this number."""
        raise NotImplementedError

    @property
    def is_full(self) -> bool:
        """The journals end early, because they have taken all their room."""
        return self._room < 0

    def launch(self, grid: Grid) -> None:
        self._grid += 1
        self._chosen = self.chosen(self._grid, grid)

    def begin(self, batch: Batch) -> None:
        rows = ((group - batch.first_group, group) for group in self._chosen)
        inside = {row: group for row, group in rows if 0 <= row < batch.shape[0]}
        self._rows = {} if self.is_full else inside
        self._reads, self._writes = [], []

    def load(self, access: Access, value: Value) -> Value:
        if self._rows:
            self._reads.append(touch_of(access, value))
        return value

    def written(self, touch: Touch) -> None:
        if self._rows:
            self._writes.append(touch)

    def steps(self, kernel: DecodedKernel, block: Block) -> list[Step]:
        steps = []
        for step, source in kernel.instructions_of(block):
            steps.append(step)
            if source:
                steps += [self._noting(kernel, one) for one in _one_by_one(source)]
        if block.selector is not None:
            op = "BranchConditional" if block.cases is None else "Switch"
            branch = Source(Instruction(op, 0, 0, (), None), block.site, {})
            steps.append(self._noting(kernel, branch, block.selector))
        return steps

    def _noting(self, kernel: DecodedKernel, source: Source, selector: int | None = None) -> Step:
        register, result = _target(kernel, source)
        result = selector if result is None else result

        def note(machine: Machine, r: Registers) -> None:
            if self._rows:
                self._note(kernel, machine, source, register, None if result is None else r[result])

        return note

    def _note(
        self,
        kernel: DecodedKernel,
        machine: Machine,
        source: Source,
        register: int | None,
        value: Value,
    ) -> None:
        for row, group in self._rows.items():
            lanes = _in_row(within(machine.mask, np.True_), row)
            if not lanes.any():
                continue
            if (key := (self._grid, group)) not in self.journals:
                self.journals[key] = Journal(machine.batch.grid, group, kernel, machine.spaces)
            journal = self.journals[key]
            own = None if value is None else _value_in_row(value, row)
            reads = tuple(_touch_in_row(touch, row) for touch in self._reads)
            writes = tuple(_touch_in_row(touch, row) for touch in self._writes)
            journal.add(
                JournalEntry(len(journal.entries), source, lanes, register, own, reads, writes)
            )
            self._spend(own, *(touch.offsets for touch in (*reads, *writes)))
        self._reads, self._writes = [], []

    def _spend(self, *values: Value) -> None:
        kept = (plain(leaf) for leaf in leaves(values) if leaf is not None)
        self._room -= _OVERHEAD + sum(_OVERHEAD + array.nbytes for array in kept)
        if self.is_full:
            self._rows = {}


def _one_by_one(source: Source) -> list[Source]:
    """The phis of a block are set by one step, and get an entry each."""
    if source.instruction.op != "Phi":
        return [source]
    return [source._replace(moves=(move,)) for move in source.moves]


def _target(kernel: DecodedKernel, source: Source) -> tuple[int | None, int | None]:
    """The register that an instruction sets, and the one that then holds its result."""
    instruction, places = source.instruction, kernel.builder.places
    if instruction.op in ("Phi", "ReturnValue"):
        return source.moves[0][0], source.moves[0][0]
    if instruction.op in ("Store", "CopyMemory", "Variable"):
        pointer = instruction.id or instruction.args[0]
        place = places.get(source.ids.get(pointer, -1))
        return place.register if place else None, None
    register = source.ids.get(instruction.id)
    return register, register


def _in_row(array: Value, row: int) -> Value:
    if array.ndim < 2 or array.shape[-2] == 1:
        return array
    return array[..., row : row + 1, :].copy()


def _value_in_row(value: Value, row: int) -> Value:
    return each(lambda scalar: moved(lambda array: _in_row(array, row), scalar))(value)


def _touch_in_row(touch: Touch, row: int) -> Touch:
    offsets, lanes, data = (_in_row(a, row) for a in (touch.offsets, touch.lanes, touch.data))
    bits = None if touch.bits is None else _in_row(touch.bits, row)
    return replace(touch, offsets=offsets, lanes=lanes, data=data, bits=bits)
