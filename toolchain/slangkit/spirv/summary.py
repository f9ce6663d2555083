"""What Slang's reflection leaves out, read from the SPIR-V itself."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from slangkit.spirv.module import HEADER_WORDS, Module, distrusting, spans, to_words
from slangkit.spirv.names import LOCAL_SIZE, LOCAL_SIZE_ID
from slangkit.spirv.types import Type, natural_layout, read_types, scalar_value

_SOURCE, _STRING, _LINE, _EXT_INST, _NO_LINE = 3, 7, 8, 12, 317


@dataclass(frozen=True)
class Summary:
    workgroup_size: tuple[int, ...]
    shared_bytes: int
    #: Descriptor set and binding of each resource that the code uses, by name.
    places: dict[str, tuple[int, int]]
    push_blocks: frozenset[str]
    #: Resources whose length the code asks for.
    measured: tuple[str, ...]
    #: Specialization constants' defaults, by id.
    defaults: dict[int, int | float | None]
    #: The type of each of the resources in `places`.
    resources: dict[str, Type]


@distrusting()
def summarize(module: Module) -> Summary:
    types = read_types(module)
    shared_bytes, places, push_blocks, defaults = 0, {}, set(), {}
    resources = {}
    for result, instruction in module.globals.items():
        marks = module.decorations.get(result, {})
        if "SpecId" in marks:
            defaults[marks["SpecId"][0]] = scalar_value(module, types, result)
        if instruction.op != "Variable":
            continue
        pointer, name = types[instruction.type], module.names.get(result, "")
        if pointer.storage == "Workgroup" and pointer.element:
            shared_bytes += natural_layout(pointer.element)[0]
        elif pointer.storage == "PushConstant":
            push_blocks.add(name)
        elif "Binding" in marks:
            places[name] = (marks.get("DescriptorSet", (0,))[0], marks["Binding"][0])
            resources[name] = pointer.element or pointer
    return Summary(
        _workgroup_size(module, types),
        shared_bytes,
        places,
        frozenset(push_blocks),
        _measured(module),
        defaults,
        resources,
    )


def _workgroup_size(module: Module, types: dict[int, Type]) -> tuple[int, ...]:
    for mode in module.execution_modes:
        if mode.args[1] == LOCAL_SIZE:
            return mode.args[2:]
        if mode.args[1] == LOCAL_SIZE_ID:
            return tuple(int(scalar_value(module, types, part) or 1) for part in mode.args[2:])
    return (1, 1, 1)


def _measured(module: Module) -> tuple[str, ...]:
    instructions = list(module.instructions())
    asked = [i.args[0] for i in instructions if i.op == "ArrayLength"]
    if not asked:
        return ()
    bases = {i.id: i.args[0] for i in instructions if i.op.endswith(("AccessChain", "CopyObject"))}
    found = set()
    for pointer in asked:
        # Bounded, since damaged code may chain in a circle.
        for _ in bases:
            if pointer not in bases:
                break
            pointer = bases[pointer]
        # A pointer that came through a call or a phi may be any variable.
        found |= {pointer} if pointer in module.globals else set(module.globals)
    bound = (i for i in found if "Binding" in module.decorations.get(i, {}))
    return tuple(sorted({module.names.get(variable, "") for variable in bound}))


@distrusting()
def without_lines(code: bytes) -> bytes:
    """The module less its source lines and file names, so that a comment's edit changes no byte."""
    words = to_words(code)
    records = list(spans(words))
    # A string may also serve an extended instruction (printf's format), or name the source.
    needed = {words[start + 3] for op, start, end in records if op == _SOURCE and end > start + 3}
    needed.update(
        w for op, start, end in records if op == _EXT_INST for w in words[start + 5 : end]
    )
    kept, position = list(words[:HEADER_WORDS]), HEADER_WORDS
    for opcode, start, end in records:
        if opcode in (_LINE, _NO_LINE) or (opcode == _STRING and words[start + 1] not in needed):
            kept += words[position:start]
            position = end
    kept += words[position:]
    return struct.pack(f"<{len(kept)}I", *kept)
