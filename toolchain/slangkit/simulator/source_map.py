"""Which source lines and branches a module has code for, and where in the module they lie.

It needs no decoding, so it also serves a kernel that the simulator never ran, or cannot run.

A stretch is a run of instructions that a thread goes through whole once it has begun: a block,
up to any call. Its name is the id of the block's label, or of the call that it follows.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property

from slangkit.compiler.unit import SLANGPY
from slangkit.core.disk import digest
from slangkit.core.findings import Location
from slangkit.simulator.debug_info import DebugInfo
from slangkit.simulator.observations import Coverage, Line, Way
from slangkit.spirv.module import Function, Instruction, Module, distrusting

#: Slang's own library, whose lines are in code that it has inlined.
_BUILT_IN = ".meta.slang"


class _Frame:
    def __init__(self, line: Line) -> None:
        self.line, self.seen = line, {line}
        #: The branches that this copy of the line has had so far, by column.
        self.columns: Counter[int] = Counter()


class _Path:
    """Follows inlined code, to tell a line's further branches from those of its next copy.

    Inlining leaves no call behind. A move to an earlier line, or to another file, is taken for one.
    """

    def __init__(self) -> None:
        self._frames: list[_Frame] = []

    def arrive(self, line: Line, column: int) -> Counter[int]:
        frames = self._frames
        known = (depth for depth, frame in enumerate(frames) if line in frame.seen)
        above = (
            depth
            for depth, frame in enumerate(frames)
            if frame.line.file == line.file and frame.line.number < line.number
        )
        depth = next(itertools.chain(known, above), None)
        if depth is None:
            frames.append(_Frame(line))
        else:
            del frames[depth + 1 :]
        frame = frames[-1]
        for other in list(frame.columns):
            if line != frame.line or other > column:
                del frame.columns[other]
        frame.line = line
        frame.seen.add(line)
        return frame.columns


class SourceMap:
    def __init__(
        self,
        code: bytes,
        module: Module,
        debug_info: DebugInfo,
        library: str,
        rename: Callable[[str], str],
    ) -> None:
        """`library` and `rename` are as `decode` takes them. A library's lines are left out."""
        self._module, self._library, self._rename = module, library, rename
        self._code, self._debug_info = code, debug_info
        self._files: dict[str, str] = {}

    @staticmethod
    def of(code: bytes, library: str, rename: Callable[[str], str]) -> SourceMap:
        module = Module(code, every_line=True)
        with distrusting():
            return SourceMap(code, module, DebugInfo(module), library, rename)

    def coverage(
        self, entered: Mapping[int, int], taken: Mapping[tuple[int, int], int]
    ) -> Coverage:
        """From the threads that began each stretch, and that left each block by each way."""
        lines: dict[Line, int] = {}
        for stretch, own in self._stretches.items():
            for line in own:
                lines[line] = max(lines.get(line, 0), entered.get(stretch, 0))
        ways: Counter[Way] = Counter()
        for label, branch in self._branches.items():
            for way in branch:
                ways[way] += taken.get((label, way.choice), 0)
        return Coverage(lines, dict(ways), frozenset([digest(self._code)]))

    @cached_property
    def names(self) -> Mapping[int, str]:
        """What the source calls values. Without debug information, few of them have a name."""
        info = self._debug_info
        return info.names(self._library) if info.is_present else self._module.names

    @cached_property
    def _stretches(self) -> dict[int, set[Line]]:
        stretches: dict[int, set[Line]] = {}
        for function in self._module.functions.values():
            for label, block in function.blocks.items():
                lines = stretches[label] = set()
                for instruction in block:
                    line = self._line(instruction.location)
                    if line and self._debug_info.states_line(instruction):
                        lines.add(line)
                    if instruction.op == "FunctionCall":
                        lines = stretches[instruction.id] = set()
        return stretches

    @cached_property
    def _branches(self) -> dict[int, list[Way]]:
        branches: dict[int, list[Way]] = {}
        for function in self._module.functions.values():
            branches |= self._branches_in(function)
        return branches

    def _branches_in(self, function: Function) -> dict[int, list[Way]]:
        """The copies that inlining and unrolling make of a branch get the same ways."""
        branches, path = {}, _Path()
        for label, block in function.blocks.items():
            for instruction in block:
                place = instruction.location
                if not place or not (line := self._line(place)):
                    continue
                columns = path.arrive(line, place.column)
                if (count := self._way_count(instruction)) > 1:
                    ordinal = columns[place.column]
                    columns[place.column] += 1
                    branches[label] = [Way(line, place.column, ordinal, i) for i in range(count)]
        return branches

    def _way_count(self, instruction: Instruction) -> int:
        if instruction.op == "Switch":
            step = 3 if instruction.args[0] in self._wide_integers else 2
            return 1 + len(instruction.args[2:]) // step
        return 2 if instruction.op == "BranchConditional" else 1

    @cached_property
    def _wide_integers(self) -> set[int]:
        """The values that have 64 bits. A switch on one takes two words for each case."""
        module = self._module
        wide = {i.id for i in module.globals.values() if i.op == "TypeInt" and i.args[0] == 64}
        parameters = (p for function in module.functions.values() for p in function.parameters)
        values = (*module.globals.values(), *parameters, *module.instructions())
        return {value.id for value in values if value.type in wide}

    def _line(self, place: Location | None) -> Line | None:
        if not place or not place.line:
            return None
        if place.file.startswith((self._library, SLANGPY)) or place.file.endswith(_BUILT_IN):
            return None
        if place.file not in self._files:
            self._files[place.file] = self._rename(place.file)
        return Line(self._files[place.file], place.line)
