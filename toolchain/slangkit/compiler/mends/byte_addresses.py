"""Wide loads and stores of a byte-address buffer, which Slang puts at the wrong bytes.

At an offset that it can prove aligned, Slang reads a vector or an array as one element of a
*view*: a second variable at the buffer's binding, whose type is an array of that value. It works
out the index for packed elements, and then lays the array out as a structured buffer, in which a
`float3` takes 16 bytes. This module finds such views, and `repacking` mends them.

A true `StructuredBuffer<float3>` has the very same type and is right as it is. Reflection cannot
always tell the two apart, since they may share a binding or come from a `DescriptorHandle`. So the
sources are compiled once more with every structured buffer packed: what stays padded is a view.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from slangkit.compiler.lexer import closing, lex
from slangkit.compiler.mends.provenance import Provenance
from slangkit.compiler.mends.repacking import is_packed, repack
from slangkit.core.findings import compile_error
from slangkit.spirv.module import Instruction, Module
from slangkit.spirv.types import Type, read_types

_STRUCTURED = {
    f"{kind}StructuredBuffer" for kind in ("", "RW", "RasterizerOrdered", "Append", "Consume")
}
_NESTING = {"<": 1, "(": 1, ">": -1, ")": -1}


def mend(code: bytes, declared: Module, provenance: Provenance) -> bytes:
    is_named = any("ByteAddressBuffer" in text for text in provenance.texts.values())
    if provenance.has_every_source and not is_named:
        return code
    buffers = _buffers(declared)
    padded = {variable for variable, block in buffers.items() if not is_packed(block)}
    # A view's index is a byte offset divided by a size, which rules most structured buffers out.
    suspects = padded and padded & _indexed_by_division(Module(code))
    if not suspects:
        return code
    named = replace(provenance, flags=tuple(f for f in provenance.flags if f != "-obfuscate"))
    probe = Module(named.compile(_with_structured_buffers_packed))
    probed = _buffers(probe)
    if len(probed) != len(buffers):
        raise compile_error(
            "a byte-address buffer's vectors may be at the wrong bytes, and it cannot be told "
            "from the structured buffers beside it",
            hint="load and store the components one by one",
        )
    views = [
        variable
        for variable, block in zip(buffers, probed.values(), strict=True)
        if variable in suspects
        and probe.names.get(block.id, "StructuredBuffer") in _STRUCTURED
        and not is_packed(block)
    ]
    return repack(code, views) if views else code


def _buffers(module: Module) -> dict[int, Type]:
    """The block of each buffer or heap that holds just an unbounded array, in binding order."""
    types, found = read_types(module), []
    for variable in module.globals.values():
        marks = module.decorations[variable.id]
        if variable.op == "Variable" and "Binding" in marks:
            block = types[variable.type]
            while block.element:
                block = block.element
            if [member.type.kind for member in block.members] == ["RuntimeArray"]:
                found.append((marks.get("DescriptorSet", ()), marks["Binding"], variable.id, block))
    return {variable: block for _, _, variable, block in sorted(found, key=lambda row: row[:2])}


def _indexed_by_division(module: Module) -> set[int]:
    """The variables in which some element's index is a quotient, or has been folded from one."""
    types = read_types(module)
    parameters = (one for function in module.functions.values() for one in function.parameters)
    values = module.globals | {one.id: one for one in (*parameters, *module.instructions())}
    found = set()
    for chain in (one for one in module.instructions() if one.op == "AccessChain"):
        base = values[chain.args[0]]
        index = _element_index(types[base.type], chain.args[1:])
        if index is None or not _may_be_quotient(values[index], types):
            continue
        while base.op in ("AccessChain", "CopyObject"):
            base = values[base.args[0]]
        # A pointer that was chosen at run time may be into any variable.
        found |= {base.id} if base.op == "Variable" else set(module.globals)
    return found


def _element_index(pointer: Type, indices: Sequence[int]) -> int | None:
    """Which of an access chain's indices picks an element of a buffer, if any does."""
    target = pointer.element
    for index in indices:
        if target is None:
            break
        if target.kind == "RuntimeArray" and target.stride:
            return index
        # Before that array, a chain passes only through a heap and a block of one member.
        target = target.element or (target.members[0].type if target.members else None)
    return None


def _may_be_quotient(index: Instruction, types: Mapping[int, Type]) -> bool:
    if index.op == "Constant":
        # An offset is unsigned, while the literal in `buffer[3]` is signed.
        return types[index.type].dtype.startswith("u")
    return index.op in ("UDiv", "SDiv", "ShiftRightLogical", "SpecConstantOp")


def _with_structured_buffers_packed(text: str) -> str:
    tokens = lex(text) if "StructuredBuffer" in text else []
    edits = []
    for index, token in enumerate(tokens[:-1]):
        if token.text in _STRUCTURED and tokens[index + 1].text == "<":
            last, depth = closing(tokens, index + 1), 0
            start = tokens[last].start
            for inner in tokens[index + 2 : last]:
                depth += _NESTING.get(inner.text, 0)
                if inner.text == "," and depth == 0:
                    start = inner.start  # The layout that the source names gives way.
            edits.append((start, tokens[last].start))
    for start, end in sorted(edits, reverse=True):
        text = f"{text[:start]}, ScalarDataLayout{text[end:]}"
    return text
