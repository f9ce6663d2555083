"""Finds the accesses that mean something other than what their instructions say.

Two idioms read a word while other threads write it atomically, and are correct. A
compare-and-swap loop starts from a plain read, which may be stale since the swap checks it. And
packed storage reads a whole word to use one part, while neighbours replace the other parts.

Where slangkit's own `storage` module does the packing, the part is known to be an element, so its
loads and stores can also be checked as those of any other element are.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from slangkit.spirv.module import Instruction, Module
from slangkit.spirv.operands import id_positions
from slangkit.spirv.types import Type

_COPIES = {"Bitcast", "CopyObject", "CompositeExtract"}
_NARROWING = {
    *("BitwiseAnd", "ShiftLeftLogical", "ShiftRightLogical", "ShiftRightArithmetic"),
    *("BitFieldUExtract", "BitFieldSExtract", "UConvert", "SConvert"),
}
_UNPACK_HALF = 62


def lenient_results(module: Module, type_of: dict[int, Type]) -> set[int]:
    """Ids whose value, copied unchanged, becomes a comparator or is cut into parts."""
    sources: dict[int, list[int]] = defaultdict(list)
    compared, narrowed, replaces_parts = [], [], False
    for function_id, function in module.functions.items():
        for op, _, result, args, _ in (i for block in function.blocks.values() for i in block):
            if op in _COPIES or op.endswith("AccessChain"):
                sources[result].append(args[0])
            if op == "Load" and type_of[args[0]].storage in ("Function", "Private"):
                sources[result].append(args[0])
            elif op == "Store":
                sources[args[0]].append(args[1])
            elif op in ("Phi", "Select"):
                sources[result] += args[::2] if op == "Phi" else args[1:]
            elif op == "ReturnValue":
                sources[function_id].append(args[0])
            elif op == "FunctionCall":
                sources[result].append(args[0])
                parameters = module.functions[args[0]].parameters
                for parameter, argument in zip(parameters, args[1:], strict=True):
                    sources[parameter.id].append(argument)
                    if type_of[argument].kind == "Pointer":
                        sources[argument].append(parameter.id)
            elif op.startswith("AtomicCompareExchange"):
                compared.append(args[5])
            elif op in _NARROWING or (op == "Bitcast" and type_of[result].kind == "Vector"):
                narrowed.append(args[0])
            elif op == "ExtInst" and args[1] == _UNPACK_HALF:
                narrowed += args[2:3]
            replaces_parts |= op.startswith(("AtomicCompareExchange", "AtomicAnd"))
    found, queue = set(), compared
    if replaces_parts:
        queue += narrowed
    while queue:
        if (result := queue.pop()) not in found:
            found.add(result)
            queue += sources.get(result, ())
    return found


class Part(NamedTuple):
    """`(load >> shift) & mask`. The optimiser removes a shift by zero."""

    load: Instruction
    shift: int | None
    mask: int


class NarrowElements:
    """Where the `storage` module loads and stores elements that are narrower than a word."""

    def __init__(self, module: Module, library: str) -> None:
        self._file = f"{library}storage.slang"
        self._definitions = {i.id: i for i in module.instructions() if i.id}
        parts = map(self.part, self._definitions.values())
        #: The ids of the words that elements are cut from.
        self.loads = {part.load.id for part in parts if part}

    def stores(self, instruction: Instruction) -> bool:
        """Whether this is the And that clears an element, or the Or that then sets it."""
        return instruction.op in ("AtomicAnd", "AtomicOr") and self._is_in_module(instruction)

    def part(self, instruction: Instruction) -> Part | None:
        """What an instruction cuts from a word that the module loaded, if it does that."""
        if instruction.op != "BitwiseAnd":
            return None
        for word, mask in (instruction.args, instruction.args[::-1]):
            source, shift = self._definitions.get(word), None
            if source and source.op == "ShiftRightLogical":
                word, shift = source.args
                source = self._definitions.get(word)
            if source and source.op == "Load" and self._is_in_module(source):
                return Part(source, shift, mask)
        return None

    def _is_in_module(self, instruction: Instruction) -> bool:
        return instruction.location is not None and instruction.location.file == self._file


def awaited_atomics(body: Sequence[Instruction], narrow: NarrowElements) -> dict[int, Instruction]:
    """The atomics whose results are used, by id. A narrow store only drops what it is given."""
    atomics = {i.id: i for i in body if i.op.startswith("Atomic") and i.id and not narrow.stores(i)}
    awaited = {}
    for op, _, _, args, _ in body if atomics else ():
        if atomics.keys().isdisjoint(args):
            continue
        # A literal, such as a component's index, may have the same number as an id.
        used = args[:1] if op == "Switch" else [args[at] for at in id_positions(op, args)]
        awaited.update({result: atomics[result] for result in used if result in atomics})
    return awaited
