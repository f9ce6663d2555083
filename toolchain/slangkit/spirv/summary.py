"""What Slang's reflection leaves out, read from the SPIR-V itself."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from slangkit.spirv.module import HEADER_WORDS, Module, distrusting, spans, to_words
from slangkit.spirv.names import LOCAL_SIZE, LOCAL_SIZE_ID
from slangkit.spirv.operands import id_positions
from slangkit.spirv.types import Type, integer_value, natural_layout, read_types, scalar_value

_SOURCE, _STRING, _LINE, _EXT_INST, _NO_LINE = 3, 7, 8, 12, 317


@dataclass(frozen=True)
class Summary:
    workgroup_size: tuple[int, ...]
    shared_bytes: int
    types: dict[int, Type]
    #: The pointer type of each variable that a host binds or pushes, by the variable's id.
    resources: dict[int, Type]
    #: Those of them that the code refers to, and those whose length it asks for.
    used: frozenset[int]
    measured: frozenset[int]
    #: Specialization constants' defaults, by id.
    defaults: dict[int, int | float | None]


@distrusting()
def summarize(module: Module) -> Summary:
    types = read_types(module)
    shared_bytes, resources, defaults = 0, {}, {}
    for result, instruction in module.globals.items():
        marks = module.decorations.get(result, {})
        if "SpecId" in marks:
            defaults[marks["SpecId"][0]] = scalar_value(module, types, result)
        if instruction.op != "Variable":
            continue
        pointer = types[instruction.type]
        if pointer.storage == "Workgroup" and pointer.element:
            shared_bytes += natural_layout(pointer.element)[0]
        elif pointer.storage == "PushConstant" or "Binding" in marks:
            resources[result] = pointer
    bound = (result for result, pointer in resources.items() if pointer.storage != "PushConstant")
    return Summary(
        _workgroup_size(module, types),
        shared_bytes,
        types,
        resources,
        _referred_to(module, frozenset(resources)),
        _measured(module).intersection(bound),
        defaults,
    )


def _referred_to(module: Module, variables: frozenset[int]) -> frozenset[int]:
    unseen = set(variables)
    for instruction in module.instructions():
        if not unseen:
            break
        # A literal can equal an id, so a hit is looked at more closely.
        if not unseen.isdisjoint(instruction.args):
            positions = id_positions(instruction.op, instruction.args)
            unseen.difference_update(instruction.args[position] for position in positions)
    return variables - unseen


def _workgroup_size(module: Module, types: dict[int, Type]) -> tuple[int, ...]:
    for mode in module.execution_modes:
        if mode.args[1] == LOCAL_SIZE:
            return mode.args[2:]
        if mode.args[1] == LOCAL_SIZE_ID:
            return tuple(integer_value(module, types, part) or 1 for part in mode.args[2:])
    return (1, 1, 1)


def _measured(module: Module) -> frozenset[int]:
    instructions = list(module.instructions())
    asked = [i.args[0] for i in instructions if i.op == "ArrayLength"]
    if not asked:
        return frozenset()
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
    return frozenset(found)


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
