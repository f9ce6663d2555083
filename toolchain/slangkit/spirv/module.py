"""A SPIR-V binary as instructions, sorted into the module's sections."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from slangkit.core.findings import Location, SlangkitError, compile_error
from slangkit.spirv import names

MAGIC = 0x07230203
HEADER_WORDS = 5
#: A source line holds until the end of its block.
_BRANCHES = {"Branch", "BranchConditional", "Switch", "Return", "ReturnValue", "Unreachable"}


class Instruction(NamedTuple):
    """`op` has no "Op" prefix; one that `names` lacks is its number, with every word in `args`."""

    op: str
    type: int
    id: int
    args: tuple[int, ...]
    location: Location | None


@dataclass
class Function:
    header: Instruction
    parameters: list[Instruction] = field(default_factory=list)
    #: By label, in the binary's order. The first is the entry block.
    blocks: dict[int, list[Instruction]] = field(default_factory=dict)


class EntryPoint(NamedTuple):
    name: str
    function: int
    interface: tuple[int, ...]


Decorations = dict[str, tuple[int, ...]]


def malformed(why: str) -> SlangkitError:
    return compile_error(f"malformed SPIR-V: {why}")


@contextmanager
def distrusting() -> Iterator[None]:
    """Around code that reads operands as the specification has them: a miss means damage."""
    try:
        yield
    except (LookupError, ValueError, ArithmeticError, TypeError, RecursionError, struct.error):
        raise malformed("an instruction's operands are missing or wrong") from None


def to_words(code: bytes) -> tuple[int, ...]:
    if len(code) % 4 or len(code) < 4 * HEADER_WORDS:
        raise malformed(f"{len(code)} bytes is not a whole module")
    words = struct.unpack(f"<{len(code) // 4}I", code)
    if words[0] != MAGIC:
        raise malformed("wrong magic number")
    return words


def spans(words: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each instruction's opcode, first word and end."""
    start, total = HEADER_WORDS, len(words)
    while start < total:
        end = start + (words[start] >> 16)
        if not start < end <= total:
            raise malformed(f"the instruction at word {start} has a wrong length")
        yield words[start] & 0xFFFF, start, end
        start = end


def read_string(words: Sequence[int]) -> tuple[str, int]:
    """The string that `words` start with, and how many words it takes."""
    raw = struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]
    return raw.decode(errors="replace"), len(raw) // 4 + 1


class Module:
    def __init__(self, code: bytes, every_line: bool = False) -> None:
        """With `every_line`, a source line that has no instruction of its own gets a `Nop`."""
        self._every_line = every_line
        self.capabilities: set[str] = set()
        self.extensions: set[str] = set()
        self.imports: dict[int, str] = {}
        self.entry_points: list[EntryPoint] = []
        self.execution_modes: list[Instruction] = []
        self.strings: dict[int, str] = {}
        self.names: dict[int, str] = {}
        self.member_names: dict[tuple[int, int], str] = {}
        self.decorations: dict[int, Decorations] = defaultdict(dict)
        self.member_decorations: dict[tuple[int, int], Decorations] = defaultdict(dict)
        #: Types, constants and module-level variables, by id, in the binary's order.
        self.globals: dict[int, Instruction] = {}
        self.functions: dict[int, Function] = {}
        with distrusting():
            self._read(to_words(code))

    def instructions(self) -> Iterator[Instruction]:
        """Every instruction of every function body."""
        for function in self.functions.values():
            for block in function.blocks.values():
                yield from block

    def _read(self, words: tuple[int, ...]) -> None:
        location: Location | None = None
        function: Function | None = None
        block: list[Instruction] = []
        op = ""
        for opcode, start, end in spans(words):
            previous = op
            op, typed, has_id = names.OPCODES.get(opcode) or (str(opcode), False, False)
            first = start + 1 + typed + has_id
            if first > end:
                raise ValueError(op)
            args = words[first:end]
            if op == "Line":
                if self._every_line and function and location and previous == op:
                    block.append(Instruction("Nop", 0, 0, (), location))
                location = Location(self.strings.get(args[0], "?"), args[1], args[2])
                continue
            if op == "NoLine":
                location = None
                continue
            result_type = words[start + 1] if typed else 0
            instruction = Instruction(op, result_type, words[first - 1] * has_id, args, location)
            if op == "Function":
                function = self.functions[instruction.id] = Function(instruction)
            elif function is None:
                self._declare(instruction)
            elif op == "FunctionEnd":
                function = location = None
                block = []
            elif op == "FunctionParameter":
                function.parameters.append(instruction)
            elif op == "Label":
                block = function.blocks[instruction.id] = []
            else:
                block.append(instruction)
                if op in _BRANCHES:
                    block, location = [], None

    def _declare(self, instruction: Instruction) -> None:
        op, _, result, args, _ = instruction
        if op == "Decorate":
            self.decorations[args[0]][_decoration(args[1])] = args[2:]
        elif op == "MemberDecorate":
            self.member_decorations[args[0], args[1]][_decoration(args[2])] = args[3:]
        elif op == "Name":
            self.names[args[0]] = read_string(args[1:])[0]
        elif op == "MemberName":
            self.member_names[args[0], args[1]] = read_string(args[2:])[0]
        elif op == "String":
            self.strings[result] = read_string(args)[0]
        elif op == "Capability":
            self.capabilities.add(names.CAPABILITIES.get(args[0], str(args[0])))
        elif op == "Extension":
            self.extensions.add(read_string(args)[0])
        elif op == "ExtInstImport":
            self.imports[result] = read_string(args)[0]
        elif op == "EntryPoint":
            name, length = read_string(args[2:])
            self.entry_points.append(EntryPoint(name, args[1], args[2 + length :]))
        elif op in ("ExecutionMode", "ExecutionModeId"):
            self.execution_modes.append(instruction)
        elif result:
            self.globals[result] = instruction


def _decoration(number: int) -> str:
    return names.DECORATIONS.get(number, str(number))
