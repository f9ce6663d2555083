"""Finds the plain reads that are meant to overlap other threads' atomic writes.

Two idioms do that and are correct. A compare-and-swap loop starts from a plain read, which may
be stale since the swap checks it. And packed storage reads a whole word to use one part, while
neighbours replace the other parts atomically.
"""

from __future__ import annotations

from collections import defaultdict

from slangkit.spirv.module import Module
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
    found, queue = set(), compared + narrowed * replaces_parts
    while queue:
        if (result := queue.pop()) not in found:
            found.add(result)
            queue += sources.get(result, ())
    return found
