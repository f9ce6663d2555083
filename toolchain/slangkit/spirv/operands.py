"""Which of an instruction's operand words are ids, by the grammar."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from slangkit.spirv import names
from slangkit.spirv.module import malformed, read_string

_PAIRS = {
    "PairLiteralIntegerIdRef": ("CaseLiteral", "IdRef"),
    "PairIdRefLiteralInteger": ("IdRef", "LiteralInteger"),
    "PairIdRefIdRef": ("IdRef", "IdRef"),
}


def id_positions(op: str, args: Sequence[int], case_words: int = 1) -> list[int]:
    """The places in an `Instruction`'s `args` that hold ids. Labels and functions are ids too.

    `case_words` is the width of a `Switch`'s literals, which is 2 for a 64-bit selector. Every
    operand of an extended instruction counts as an id, as in GLSL.std.450 and NonSemantic sets.
    """
    opcode = names.numbers("instructions").get(op)
    if opcode is None:
        raise malformed(f"opcode {op} is not in the grammar")
    reader = _OperandReader(args, case_words)
    reader.read_all(_operand_kinds("instructions", opcode))
    return reader.ids


@cache
def _operand_kinds(table: str, number: int) -> tuple[str, ...]:
    """What follows an opcode or an enumerant, leaving out the result and its type."""
    kinds = names.GRAMMAR[table].get(str(number), "").split()[1:]
    return tuple(kind for kind in kinds if kind not in ("IdResultType", "IdResult"))


class _OperandReader:
    def __init__(self, args: Sequence[int], case_words: int) -> None:
        self._args = args
        self._case_words = case_words
        self._next = 0
        self.ids: list[int] = []

    def read_all(self, kinds: Sequence[str]) -> None:
        for kind in kinds:
            while self._next < len(self._args):
                self._read(kind.rstrip("?*"))
                if not kind.endswith("*"):
                    break

    def _read(self, kind: str) -> None:
        if kind in _PAIRS:
            self.read_all(_PAIRS[kind])
        elif kind == "CaseLiteral":
            self._next += self._case_words
        elif kind == "LiteralString":
            self._next += read_string(self._args[self._next :])[1]
        elif kind == "LiteralContextDependentNumber":
            self._next = len(self._args)
        else:
            self._read_word(kind)

    def _read_word(self, kind: str) -> None:
        word, category = self._args[self._next], names.GRAMMAR["categories"][kind]
        if category == "Id":
            self.ids.append(self._next)
        self._next += 1
        if kind == "LiteralSpecConstantOpInteger":
            self.read_all(_operand_kinds("instructions", word))
        elif category == "ValueEnum":
            self.read_all(_operand_kinds(kind, word))
        elif category == "BitEnum":
            # The operands of a mask's bits follow it, those of the lowest bit first.
            for bit in range(word.bit_length()):
                if word >> bit & 1:
                    self.read_all(_operand_kinds(kind, 1 << bit))
