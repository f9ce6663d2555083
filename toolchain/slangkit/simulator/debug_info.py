"""Source lines and inlined calls, from the debug information that `-g2` puts in a module.

Such a module has `DebugLine` where others have `OpLine`. It is also the only kind that records
the calls that Slang itself inlines, such as those of `[ForceInline]` functions.
"""

from __future__ import annotations

from slangkit.core.findings import Location
from slangkit.spirv.module import Instruction, Module

_FAMILY = "NonSemantic.Shader.DebugInfo.100"
_FUNCTION, _LEXICAL_BLOCK, _SCOPE, _NO_SCOPE, _SOURCE, _LINE = 20, 21, 23, 24, 35, 103
_VALUE = 29

#: The lines of the inlined calls that an instruction lies in, outermost first.
Calls = tuple[Location, ...]


class DebugInfo:
    def __init__(self, module: Module) -> None:
        """Gives the module's instructions their locations, if it has debug information."""
        self._module = module
        self._families = {number for number, name in module.imports.items() if name == _FAMILY}
        everything = (*module.globals.values(), *module.instructions()) if self._families else ()
        self._records = {i.id: i.args[1:] for i in everything if self._is_record(i)}
        self.is_present = any(record[0] == _LINE for record in self._records.values())
        #: The calls of each block's instructions, in their order, by the block's label.
        self.calls: dict[int, list[Calls]] = {}
        if self.is_present:
            for function in module.functions.values():
                self._drop_copies(function.blocks)
                self._locate(function.blocks)

    def states_line(self, instruction: Instruction) -> bool:
        """Whether its location is surely its own, and has not run on from an earlier block."""
        return not self.is_present or (
            self._is_record(instruction) and instruction.args[1] == _LINE
        )

    def names(self, library: str) -> dict[int, str]:
        """For each value that a variable outside the library holds whole, the first such name."""
        names: dict[int, str] = {}
        for instruction in filter(self._is_record, self._module.instructions()):
            kind, *operands = instruction.args[1:]
            if kind == _VALUE and len(operands) == 3:
                _, name, _, source, *_ = self._records[operands[0]]
                if not self._file(source).startswith(library):
                    names.setdefault(operands[1], self._module.strings[name])
        # A copy has no step of its own. An input is named at one load, and loaded at each use.
        for made in (i for i in self._module.instructions() if i.id in names):
            if made.op == "CopyObject" or (
                made.op == "Load" and made.args[0] in self._module.globals
            ):
                names.setdefault(made.args[0], names[made.id])
        return names

    def _is_record(self, instruction: Instruction) -> bool:
        return instruction.op.startswith("ExtInst") and instruction.args[0] in self._families

    def _drop_copies(self, blocks: dict[int, list[Instruction]]) -> None:
        """Slang repeats each store into a debugger's copy, which would repeat its findings."""
        copies = {n for n, name in self._module.names.items() if name.startswith("_dbgvar_")}
        for block in blocks.values():
            copies.update(i.id for i in block if i.op == "AccessChain" and i.args[0] in copies)
            block[:] = [i for i in block if i.op != "Store" or i.args[0] not in copies]

    def _locate(self, blocks: dict[int, list[Instruction]]) -> None:
        """Slang states a line or scope once, and lets it run on into the blocks that follow."""
        location: Location | None = None
        calls: Calls = ()
        entered: dict[int, tuple[Location | None, Calls]] = {}
        for label, block in blocks.items():
            location, calls = entered.get(label, (location, calls))
            self.calls[label] = []
            for position, instruction in enumerate(block):
                if self._is_record(instruction):
                    location, calls = self._after(instruction.args[1:], location, calls)
                block[position] = instruction._replace(location=location)
                self.calls[label].append(calls)
            for target in (word for word in block[-1].args if word in blocks):
                entered.setdefault(target, (location, calls))

    def _after(
        self, record: tuple[int, ...], location: Location | None, calls: Calls
    ) -> tuple[Location | None, Calls]:
        kind, *operands = record
        if kind == _LINE:
            source, line, _, column, _ = operands
            return Location(self._file(source), self._number(line), self._number(column)), calls
        if kind not in (_SCOPE, _NO_SCOPE):
            return location, calls
        now = self._calls(operands[1]) if len(operands) > 1 else ()
        if len(now) < len(calls) and calls[: len(now)] == now:
            # A return does not restate the caller's line.
            return calls[len(now)], now
        return location, now

    def _calls(self, inlined_at: int) -> Calls:
        _, line, scope, *outer = self._records[inlined_at]
        call = Location(self._file(scope), self._number(line))
        return (*self._calls(outer[0]), call) if outer else (call,)

    def _file(self, record: int) -> str:
        """Of a source, or of the function or block that lies in one."""
        kind, *operands = self._records[record]
        if kind == _SOURCE:
            return self._module.strings[operands[0]]
        if kind in (_FUNCTION, _LEXICAL_BLOCK):
            return self._file(operands[2 if kind == _FUNCTION else 0])
        return "?"

    def _number(self, constant: int) -> int:
        return self._module.globals[constant].args[0]
