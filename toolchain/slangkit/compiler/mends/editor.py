"""A SPIR-V module as a list of instructions that can be changed and encoded again."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from slangkit.spirv import names
from slangkit.spirv.module import HEADER_WORDS, Module, spans, to_words

_BOUND = 3
_FUNCTION = names.numbers("instructions")["Function"]


@dataclass(eq=False)
class Statement:
    """One instruction. `type` and `id` are 0 where it has none."""

    op: str
    type: int
    id: int
    args: tuple[int, ...]


def declarations(code: bytes) -> Module:
    """The module less its functions, which is quick to read and shows whether a mend applies."""
    words = to_words(code)
    end = next((start for opcode, start, _ in spans(words) if opcode == _FUNCTION), len(words))
    return Module(code[: 4 * end])


class Editor:
    def __init__(self, code: bytes) -> None:
        words = to_words(code)
        self._header = list(words[:HEADER_WORDS])
        self._opcodes = dict(names.numbers("instructions"))
        self._decorations = names.numbers("Decoration")
        self._annotations: list[Statement] = []
        self._declared: dict[tuple[str, int, tuple[int, ...]], Statement] = {}
        self.statements: list[Statement] = []
        for opcode, start, end in spans(words):
            op, has_type, has_id = names.OPCODES.get(opcode) or (str(opcode), False, False)
            self._opcodes[op] = opcode
            first = start + 1 + has_type + has_id
            result_type = words[start + 1] if has_type else 0
            result = words[first - 1] if has_id else 0
            self.statements.append(Statement(op, result_type, result, words[first:end]))

    def make(self, op: str, result_type: int, *args: int) -> Statement:
        """An instruction with a fresh id. The caller gives it its place in `statements`."""
        result = self._header[_BOUND]
        self._header[_BOUND] += 1
        return Statement(op, result_type, result, args)

    def add(self, out: list[Statement], op: str, result_type: int, *args: int) -> int:
        """Make an instruction at the end of `out`, and give its id."""
        out.append(self.make(op, result_type, *args))
        return out[-1].id

    def declare(self, op: str, result_type: int, *args: int) -> int:
        """The id of a type or a constant, which is added if the module lacks it."""
        key = op, result_type, args
        if key not in self._declared:
            end = next(i for i, one in enumerate(self.statements) if one.op == "Function")
            same = (one for one in self.statements[:end] if (one.op, one.type, one.args) == key)
            # A struct that is there already may have a layout, or be a block.
            found = None if op == "TypeStruct" else next(same, None)
            if found is None:
                found = self.make(op, result_type, *args)
                self.statements.insert(end, found)
            self._declared[key] = found
        return self._declared[key].id

    def move_first(self, *types: int) -> None:
        """Put these declared types before all others, so that any of those can be made of them."""
        moved = [next(one for one in self.statements if one.id == wanted) for wanted in types]
        position = next(i for i, one in enumerate(self.statements) if one.op.startswith("Type"))
        self.statements[position:] = moved + [
            one for one in self.statements[position:] if one not in moved
        ]

    def decorate(self, target: int, decoration: str, *values: int) -> None:
        args = (target, self._decorations[decoration], *values)
        self._annotations.append(Statement("Decorate", 0, 0, args))

    def decorate_member(self, target: int, member: int, decoration: str, *values: int) -> None:
        args = (target, member, self._decorations[decoration], *values)
        self._annotations.append(Statement("MemberDecorate", 0, 0, args))

    def encode(self) -> bytes:
        # Decorations end where the types begin, and a source line may stand before the first.
        position = next(i for i, one in enumerate(self.statements) if one.op.startswith("Type"))
        while self.statements[position - 1].op in ("Line", "NoLine"):
            position -= 1
        words = list(self._header)
        for one in (*self.statements[:position], *self._annotations, *self.statements[position:]):
            operands = [*filter(None, (one.type, one.id)), *one.args]
            words += [(len(operands) + 1) << 16 | self._opcodes[one.op], *operands]
        return struct.pack(f"<{len(words)}I", *words)
