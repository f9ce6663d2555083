"""`SV_TargetN`, which Slang numbers in the order of declaration in SPIR-V and in GLSL.

Every other target, and every other compiler of HLSL, gives it location N. A location that the
source states is kept. Reflection does not tell a stated location from a counted one, so where the
sources state any, they are compiled once more with each one raised: what stays put was counted.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from slangkit.compiler.lexer import lex
from slangkit.compiler.library import library
from slangkit.compiler.mends.editor import Editor, declarations
from slangkit.compiler.mends.provenance import Provenance
from slangkit.spirv import names
from slangkit.spirv.module import Module

# Slang's numbers for a stage, a category of offsets, and a kind of type.
_FRAGMENT, _VARYING_OUTPUT, _STRUCT = 5, 6, 1
_RAISED_BY = 64
_GLSL_OUTPUT = re.compile(r"(layout\(location = )(\d+)(?=\)\s*out )")

#: For one entry point, the right location of each output that Slang has put at another.
Moves = Mapping[int, int]


class _Output(NamedTuple):
    location: int
    #: How many locations it takes.
    size: int
    #: The N of its `SV_TargetN`.
    target: int | None


def misplaced(layout: int) -> dict[str, Moves]:
    """By name, the fragment entry points with an `SV_TargetN` that is not at location N."""
    api, found = library().reflect, {}
    for index in range(api.getEntryPointCount(layout)):
        entry = api.getEntryPointByIndex(layout, index)
        if api.EntryPoint_getStage(entry) != _FRAGMENT:
            continue
        parameters = range(api.EntryPoint_getParameterCount(entry))
        variables = [api.EntryPoint_getParameterByIndex(entry, i) for i in parameters]
        variables.append(api.EntryPoint_getResultVarLayout(entry))
        outputs = [output for one in filter(None, variables) for output in _outputs(one, 0)]
        if moves := _moves(outputs):
            found[api.EntryPoint_getName(entry).decode()] = moves
    return found


def _outputs(variable: int, start: int) -> Iterator[_Output]:
    api = library().reflect
    of = api.VariableLayout_GetTypeLayout(variable)
    location = start + api.VariableLayout_GetOffset(variable, _VARYING_OUTPUT)
    if not (size := api.TypeLayout_GetSize(of, _VARYING_OUTPUT)):
        return
    if api.TypeLayout_getKind(of) == _STRUCT:
        for index in range(api.TypeLayout_GetFieldCount(of)):
            yield from _outputs(api.TypeLayout_GetFieldByIndex(of, index), location)
        return
    is_target = (api.VariableLayout_GetSemanticName(variable) or b"").upper() == b"SV_TARGET"
    target = api.VariableLayout_GetSemanticIndex(variable) if is_target else None
    yield _Output(location, size, target)


def _moves(outputs: Sequence[_Output]) -> Moves:
    """An output with another semantic stays, unless a target needs its place."""
    targets = [(output, output.target) for output in outputs if output.target is not None]
    if all(output.location == target for output, target in targets):
        return {}
    places = dict(targets)
    taken = [target + i for output, target in targets for i in range(output.size)]
    if len(taken) != len(set(taken)):
        return {}  # Two outputs claim one target, so only their order tells them apart.
    for output in outputs:
        if output not in places:
            starts = count(output.location)
            first = next(s for s in starts if set(taken).isdisjoint(range(s, s + output.size)))
            places[output] = first
            taken += range(first, first + output.size)
    return {
        output.location + i: first + i
        for output, first in places.items()
        for i in range(output.size)
        if first != output.location
    }


def due(provenance: Provenance) -> dict[str, Moves]:
    """The moves of those entry points whose source does not state their outputs' locations."""
    moves = dict(provenance.misplaced_targets)
    if not moves or all(_raised(text) == text for text in provenance.texts.values()):
        return moves
    probe = declarations(provenance.with_flags("-O0").compile(_raised))
    for name in list(moves):
        if any(location >= _RAISED_BY for location in _locations(probe, name).values()):
            del moves[name]
    return moves


def _raised(text: str) -> str:
    """The text with more added to each `vk::location(N)` and `layout(location = N)`."""
    tokens = lex(text) if "location" in text else []
    words = ["", "", *(token.text for token in tokens)]
    for index in reversed(range(len(tokens))):
        before, name, word = words[index : index + 3]
        is_attribute = word == "(" and (
            name == "vk_location" or (before, name) == ("::", "location")
        )
        is_qualifier = word == "=" and name == "location" and before in ("(", ",")
        if is_attribute or is_qualifier:
            end = tokens[index].end
            text = f"{text[:end]}{_RAISED_BY} + {text[end:]}"
    return text


def _locations(module: Module, name: str) -> dict[int, int]:
    """An entry point's outputs by id. A module's only entry point may have been renamed."""
    entries = [e for e in module.entry_points if e.name == name or len(module.entry_points) == 1]
    output = names.numbers("StorageClass")["Output"]
    return {
        variable: module.decorations[variable]["Location"][0]
        for entry in entries
        for variable in entry.interface
        if module.globals[variable].args[0] == output and "Location" in module.decorations[variable]
    }


def mend(code: bytes, declared: Module, provenance: Provenance) -> bytes:
    right = {
        variable: moves[location]
        for name, moves in due(provenance).items()
        for variable, location in _locations(declared, name).items()
        if location in moves
    }
    if not right:
        return code
    editor, location = Editor(code), names.numbers("Decoration")["Location"]
    for statement in editor.statements:
        if (
            statement.op == "Decorate"
            and statement.args[0] in right
            and statement.args[1] == location
        ):
            statement.args = (statement.args[0], location, right[statement.args[0]])
    return editor.encode()


def mend_glsl(code: bytes, provenance: Provenance) -> bytes:
    """GLSL holds one entry point."""
    moves = next(iter(due(provenance).values()), {})
    if not moves:
        return code
    text = _GLSL_OUTPUT.sub(lambda m: f"{m[1]}{moves.get(int(m[2]), m[2])}", code.decode())
    return text.encode()
