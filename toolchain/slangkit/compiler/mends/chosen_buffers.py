"""A buffer that is chosen at run time, whose pointer Slang keeps in a variable or a phi.

NVIDIA's driver loses the index of every access through a pointer that was loaded from a variable,
and reads zeros through one that a loop's phi carries. It gets a selection right. So a *choice*, of
two integers, is kept in the pointer's stead: which buffer it is, and which slot if that is a heap.
Each use selects the pointer anew, among the buffers that can reach it.

Slang also declares only the capability for pointers that stay within one buffer, and the module
gets the full one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.core.findings import SlangkitError, compile_error
from slangkit.spirv import names
from slangkit.spirv.module import Module
from slangkit.spirv.operands import id_positions
from slangkit.spirv.types import read_types

#: The instructions that give a pointer that was kept, and those that pass one on.
_FETCHES = ("Load", "Phi", "CompositeExtract")
_PASSES = ("Select", "CopyObject", "CompositeConstruct", "CompositeInsert")
_NOTHING = ("Undef", "ConstantNull")
#: For each type that can hold a pointer, which of its operands are the types that it holds.
_HELD = {"TypePointer": slice(1, 2), "TypeArray": slice(0, 1), "TypeStruct": slice(0, None)}
#: Stands for the one index that is known only at run time.
_SLOT = 0


class _Candidate(NamedTuple):
    """How to make a pointer again: from a variable or a parameter, by these indices."""

    type: int
    root: int
    indices: tuple[int, ...]
    is_non_uniform: bool


def mend(code: bytes, declared: Module) -> bytes:
    pointers = {
        one.id
        for one in declared.globals.values()
        if one.op == "TypePointer" and names.STORAGE_CLASSES.get(one.args[0]) == "StorageBuffer"
    }
    kept = {
        held
        for one in declared.globals.values()
        if one.op in _HELD
        for held in pointers.intersection(one.args[_HELD[one.op]])
    }
    if not kept and not any(name.startswith("VariablePointers") for name in declared.capabilities):
        return code
    module = Module(code)
    kept |= pointers & {one.type for one in module.instructions() if one.op in _FETCHES}
    return _Chooser(code, module, kept).run() if kept else code


class _Chooser:
    def __init__(self, code: bytes, module: Module, kept: set[int]) -> None:
        self._editor, self._module, self._kept = Editor(code), module, kept
        self._types = read_types(module)
        self._values = {one.id: one for one in self._editor.statements if one.id}
        #: The values that become choices, each with the type of the pointer that it was.
        self._choices = {
            one.id: one.type
            for one in self._values.values()
            if one.type in kept and one.op in (*_FETCHES, *_PASSES, *_NOTHING)
        }
        #: Values between which a pointer can pass share a leader.
        self._leaders: dict[int, int] = {}
        #: By pointer that is kept: its candidate's number, and the choice that stands for it.
        self._encoded: dict[int, tuple[int, int]] = {}
        self._numbers: dict[_Candidate, int] = {}
        #: The new instructions that follow a value's own.
        self._after: dict[int, list[Statement]] = defaultdict(list)
        self._word = self._editor.declare("TypeInt", 0, 32, 0)
        self._pair = self._editor.declare("TypeVector", 0, self._word, 2)
        self._editor.move_first(self._word, self._pair)

    def run(self) -> bytes:
        editor, holders = self._editor, self._retype_holders()
        start = next(i for i, one in enumerate(editor.statements) if one.op == "Function")
        body = editor.statements[start:]
        uses = self._trace(body, holders)
        reaching: dict[int, set[int]] = defaultdict(set)
        for pointer, (number, _) in self._encoded.items():
            reaching[self._leader(pointer)].add(number)
        rewritten: list[Statement] = []
        for statement in body:
            args = list(statement.args)
            for at in uses.get(statement, ()):
                numbers = sorted(reaching[self._leader(args[at])])
                args[at] = self._decode(args[at], numbers, rewritten)
            statement.args = tuple(args)
            rewritten += [statement, *self._after.get(statement.id, ())]
        for choice in self._choices:
            self._values[choice].type = self._pair
        editor.statements[-len(body) :] = rewritten
        if "VariablePointers" not in self._module.capabilities:
            capability = names.numbers("Capability")["VariablePointers"]
            editor.statements.insert(0, Statement("Capability", 0, 0, (capability,)))
        return editor.encode()

    def _retype_holders(self) -> set[int]:
        """Make variables, arrays and structs hold choices. Gives all the types that now do."""
        holders: set[int] = set()
        for one in self._editor.statements:
            if one.op in _HELD:
                args, held = list(one.args), one.args[_HELD[one.op]]
                if any(part in self._kept or part in holders for part in held):
                    holders.add(one.id)
                args[_HELD[one.op]] = [self._pair if part in self._kept else part for part in held]
                one.args = tuple(args)
        return holders

    def _trace(self, body: Sequence[Statement], holders: set[int]) -> Mapping[Statement, list[int]]:
        """Encode each pointer that is kept. Gives the operands that must be pointers again."""
        uses: dict[Statement, list[int]] = defaultdict(list)
        function = 0
        for statement in body:
            op, args = statement.op, list(statement.args)
            function = statement.id if op == "Function" else function
            linked = []
            if statement.type in holders or statement.id in self._choices:
                linked.append(statement.id)
            # A switch's cases are of no fixed width, and it takes no pointer.
            for at in () if op == "Switch" else id_positions(op, statement.args, 1):
                value = self._values.get(args[at])
                is_passed_on = op in (*_PASSES, "Phi") or (op, at) == ("Store", 1)
                if value is None:
                    continue
                if value.type in holders or (is_passed_on and value.id in self._choices):
                    linked.append(value.id)
                elif value.id in self._choices:
                    uses[statement].append(at)
                elif is_passed_on and value.type in self._kept:
                    linked.append(value.id)
                    args[at] = self._encode(value)
            if linked and op in ("FunctionCall", "FunctionParameter", "ReturnValue"):
                linked.append(args[0] if op == "FunctionCall" else function)
            for other in linked[1:]:
                self._leaders[self._leader(other)] = self._leader(linked[0])
            statement.args = tuple(args)
        return uses

    def _leader(self, value: int) -> int:
        while (above := self._leaders.get(value, value)) != value:
            self._leaders[value] = self._leaders.get(above, above)
            value = above
        return value

    def _encode(self, pointer: Statement) -> int:
        if pointer.id in self._encoded:
            return self._encoded[pointer.id][1]
        root = pointer
        indices: list[int] = []
        while root.op == "AccessChain":
            indices[:0] = root.args[1:]
            root = self._values[root.args[0]]
        slots = [index for index in indices if index not in self._module.globals]
        if root.op not in ("Variable", "FunctionParameter") or len(slots) > 1:
            raise self._refusal(pointer.id)
        fixed = tuple(_SLOT if index in slots else index for index in indices)
        is_non_uniform = "NonUniform" in self._module.decorations[pointer.id]
        candidate = _Candidate(pointer.type, root.id, fixed, is_non_uniform)
        number = self._numbers.setdefault(candidate, len(self._numbers))
        which = self._constant(number)
        if slots:
            out, slot = self._after[pointer.id], slots[0]
            if (dtype := self._types[self._values[slot].type].dtype) != "u32":
                conversion = "Bitcast" if dtype == "i32" else "UConvert"
                slot = self._editor.add(out, conversion, self._word, slot)
            choice = self._editor.add(out, "CompositeConstruct", self._pair, which, slot)
        else:
            choice = self._editor.declare("ConstantComposite", self._pair, which, self._constant(0))
        self._encoded[pointer.id] = number, choice
        return choice

    def _decode(self, choice: int, numbers: Sequence[int], out: list[Statement]) -> int:
        editor, of, zero = self._editor, self._choices[choice], self._constant(0)
        candidates = {n: one for one, n in self._numbers.items() if n in numbers and one.type == of}
        if not candidates:
            raise self._refusal(choice)
        truth, chosen = editor.declare("TypeBool", 0), 0
        which = editor.add(out, "CompositeExtract", self._word, choice, 0)
        for number, candidate in candidates.items():
            is_it = editor.add(out, "IEqual", truth, which, self._constant(number))
            pointer, indices = candidate.root, list(candidate.indices)
            if _SLOT in indices:
                # The slot may be another heap's, and so lie beyond the end of this one.
                slot = editor.add(out, "CompositeExtract", self._word, choice, 1)
                slot = editor.add(out, "Select", self._word, is_it, slot, zero)
                indices[indices.index(_SLOT)] = slot
            if indices:
                pointer = editor.add(out, "AccessChain", of, pointer, *indices)
                if candidate.is_non_uniform:
                    editor.decorate(pointer, "NonUniform")
            chosen = editor.add(out, "Select", of, is_it, pointer, chosen) if chosen else pointer
        return chosen

    def _constant(self, number: int) -> int:
        return self._editor.declare("Constant", self._word, number)

    def _refusal(self, value: int) -> SlangkitError:
        places = (one.location for one in self._module.instructions() if one.id == value)
        return compile_error(
            "a buffer's pointer is kept in a variable, which NVIDIA's driver misreads, "
            "and it cannot be traced to its buffer",
            next(places, None),
            "declare an array of buffers, and keep an index into it",
        )
