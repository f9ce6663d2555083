"""A buffer that is chosen at run time, whose pointer Slang keeps in a local variable.

NVIDIA's driver loses the index of every access through a pointer that was loaded from a variable,
and gets the same choice right as a phi. So such variables become phis. Slang also declares only the
capability for pointers that stay within one buffer, and the module gets the full one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.spirv import names
from slangkit.spirv.module import Module
from slangkit.spirv.operands import id_positions
from slangkit.spirv.types import Type, read_types

_BRANCHES = ("Branch", "BranchConditional", "Switch")
_ANNOTATIONS = ("Name", "Decorate")
#: A function's blocks by label, each starting with its `Label`.
_Blocks = dict[int, list[Statement]]


def mend(code: bytes, declared: Module) -> bytes:
    if not any(name.startswith("VariablePointers") for name in declared.capabilities):
        return code
    types, editor = read_types(declared), Editor(code)
    promoted: set[int] = set()
    statements: list[Statement] = []
    blocks: _Blocks = {}
    block = statements
    for statement in editor.statements:
        if statement.op == "Label":
            block = blocks[statement.id] = []
        elif statement.op == "FunctionEnd":
            promoted |= _promote_all(editor, blocks, types)
            statements += (one for body in blocks.values() for one in body)
            blocks, block = {}, statements
        block.append(statement)
    if not promoted:
        return code
    editor.statements = [
        one for one in statements if not (one.op in _ANNOTATIONS and one.args[0] in promoted)
    ]
    if "VariablePointers" not in declared.capabilities:
        capability = names.numbers("Capability")["VariablePointers"]
        editor.statements.insert(0, Statement("Capability", 0, 0, (capability,)))
    return editor.encode()


def _promote_all(editor: Editor, blocks: _Blocks, types: Mapping[int, Type]) -> set[int]:
    body = [statement for block in blocks.values() for statement in block]
    held: dict[int, int] = {}
    for variable in (one for one in body if one.op == "Variable" and len(one.args) == 1):
        pointee = types[variable.type].element
        if pointee and pointee.kind == "Pointer" and pointee.storage == "StorageBuffer":
            held[variable.id] = pointee.id
    if not held:
        return set()
    wide = {one.id for one in editor.statements if _is_wide(types.get(one.type))}
    predecessors: dict[int, list[int]] = defaultdict(list)
    for label, block in blocks.items():
        for statement in block:
            operands = _operands(statement, wide)
            if statement.op in _BRANCHES:
                for target in blocks.keys() & operands:
                    predecessors[target].append(label)
            # A variable whose own address goes anywhere else has to stay one.
            for escaped in operands[1:] if statement.op in ("Load", "Store") else operands:
                held.pop(escaped, None)
    for variable_id, pointer_type in held.items():
        _Promotion(editor, blocks, predecessors, variable_id, pointer_type).run()
    return set(held)


def _is_wide(of: Type | None) -> bool:
    return of is not None and of.dtype in ("i64", "u64")


def _operands(statement: Statement, wide: set[int]) -> list[int]:
    case_words = 2 if statement.op == "Switch" and statement.args[0] in wide else 1
    return [statement.args[at] for at in id_positions(statement.op, statement.args, case_words)]


class _Promotion:
    """Replaces one variable's loads by the values that reach them."""

    def __init__(
        self,
        editor: Editor,
        blocks: _Blocks,
        predecessors: Mapping[int, Sequence[int]],
        variable: int,
        pointer_type: int,
    ) -> None:
        self._editor, self._blocks, self._predecessors = editor, blocks, predecessors
        self._variable, self._type = variable, pointer_type
        self._at_start: dict[int, Statement] = {}
        self._last_stored: dict[int, int] = {}
        self._unfilled: list[int] = []

    def run(self) -> None:
        for label, block in self._blocks.items():
            for statement in filter(self._touches, block):
                if statement.op == "Store":
                    self._last_stored[label] = statement.args[1]
        for label, block in self._blocks.items():
            value = 0
            for statement in filter(self._touches, block):
                if statement.op == "Store":
                    value = statement.args[1]
                else:
                    statement.op, statement.args = "CopyObject", (value or self._entering(label),)
            block[:] = [s for s in block if not self._touches(s) and s.id != self._variable]
        while self._unfilled:
            label = self._unfilled.pop()
            pairs = [(self._leaving(before), before) for before in self._predecessors[label]]
            self._at_start[label].args = tuple(word for pair in pairs for word in pair)
        for label, statement in self._at_start.items():
            block = self._blocks[label]
            # A phi opens its block. The first block has none, and opens with its variables.
            variables = [index for index, one in enumerate(block) if one.op == "Variable"]
            block.insert(max(variables, default=0) + 1, statement)

    def _touches(self, statement: Statement) -> bool:
        return statement.op in ("Load", "Store") and statement.args[0] == self._variable

    def _leaving(self, label: int) -> int:
        return self._last_stored.get(label) or self._entering(label)

    def _entering(self, label: int) -> int:
        while len(before := self._predecessors.get(label, ())) == 1:
            if (label := before[0]) in self._last_stored:
                return self._last_stored[label]
        if label not in self._at_start:
            self._at_start[label] = self._editor.make("Phi" if before else "Undef", self._type)
            if before:
                self._unfilled.append(label)
        return self._at_start[label].id
