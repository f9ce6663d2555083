"""Specialization constants' defaults, which Slang sets to 0 unless it can fold them.

It folds no default that names another specialization constant. So the sources are compiled once
more with all of those made `static const`, and with two new constants beside each one in doubt:
its value, and whether that value is zero. A default that Slang still cannot fold, such as a
call, leaves both at 0 and is refused.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from slangkit.compiler.lexer import Token, closing, lex, locate
from slangkit.compiler.library import library
from slangkit.compiler.mends.editor import Editor, declarations
from slangkit.compiler.mends.provenance import Provenance
from slangkit.core.findings import SlangkitError, compile_error
from slangkit.spirv.module import Instruction, Module
from slangkit.spirv.types import read_types

#: Reflection's number for the category of specialization constants.
_SPECIALIZATION = 10
_MARKERS = ("constant_id", "SpecializationConstant", "specialization_constant")
_SLANG_TYPES = {"bool": "bool", "f16": "half", "f32": "float", "f64": "double"}
#: The new constants' ids count up from here, far from any that a user would choose.
_FIRST_PROBE = 1 << 20


class _Doubt(NamedTuple):
    """A constant whose default is 0 in the module, and is an expression in the source."""

    constant: int
    name: str
    slang_type: str
    #: The id of the new constant that takes its value. The next id tells whether that is zero.
    probe: int


def computed_defaults(layout: int) -> dict[int, str]:
    """By id, the constants that have a default, unless it is plainly written as zero."""
    api, found = library().reflect, {}
    for index in range(api.GetParameterCount(layout)):
        parameter = api.GetParameterByIndex(layout, index)
        if not api.TypeLayout_GetSize(api.VariableLayout_GetTypeLayout(parameter), _SPECIALIZATION):
            continue
        variable = api.VariableLayout_GetVariable(parameter)
        if api.Variable_HasDefaultValue(variable) and not _is_written_as_zero(variable):
            number = api.VariableLayout_GetOffset(parameter, _SPECIALIZATION)
            found[number] = api.Variable_GetName(variable).decode()
    return found


def _is_written_as_zero(variable: int) -> bool:
    """Reflection gives a default only if it is a literal, and then by the literal's own type."""
    api = library().reflect
    for kind, value in (("Int", ctypes.c_int64()), ("Float", ctypes.c_float())):
        read = getattr(api, f"Variable_GetDefaultValue{kind}", None)
        if read and read(variable, ctypes.byref(value)) >= 0:
            return not value.value
    return False


def mend(code: bytes, declared: Module, provenance: Provenance) -> bytes:
    doubts = _doubts(declared, provenance)
    if not doubts:
        return code
    probes = _probes(doubts, provenance)
    editor = Editor(code)
    statements = {statement.id: statement for statement in editor.statements}
    for doubt in doubts:
        value, says_zero = probes.get(doubt.probe), probes.get(doubt.probe + 1)
        if value and not _is_zero(value):
            statements[doubt.constant].op, statements[doubt.constant].args = value.op, value.args
        elif says_zero is None or _is_zero(says_zero):
            raise compile_error(
                f"Slang cannot work out the default of '{doubt.name}', and would make it 0",
                locate(provenance.texts, doubt.name)[0],
                "write the default as a number, or as arithmetic on other constants with no call",
            )
    return editor.encode()


def _constants(module: Module) -> dict[int, Instruction]:
    """The specialization constants, by the id that a host knows them by."""
    marked = ((marks.get("SpecId"), target) for target, marks in module.decorations.items())
    return {number[0]: module.globals[target] for number, target in marked if number}


def _is_zero(constant: Instruction) -> bool:
    return constant.op != "SpecConstantTrue" and not any(constant.args)


def _doubts(declared: Module, provenance: Provenance) -> list[_Doubt]:
    doubts: list[_Doubt] = []
    for number, constant in _constants(declared).items():
        if number in provenance.computed_defaults and _is_zero(constant):
            dtype = read_types(declared)[constant.type].dtype
            integer = f"{'int' if dtype[0] == 'i' else 'uint'}{dtype[1:]}_t"
            name, probe = provenance.computed_defaults[number], _FIRST_PROBE + 2 * len(doubts)
            doubts.append(_Doubt(constant.id, name, _SLANG_TYPES.get(dtype, integer), probe))
    return doubts


def _probes(doubts: Sequence[_Doubt], provenance: Provenance) -> Mapping[int, Instruction]:
    """The new constants by id. There are none if Slang refuses the rewritten sources."""
    names = [doubt.name for doubt in doubts]
    # A name that two modules share would give one module's default to the other's constant.
    distinct = [doubt for doubt in doubts if names.count(doubt.name) == 1]
    try:
        code = provenance.with_flags("-O0", "-preserve-params").compile(partial(_probing, distinct))
    except SlangkitError:
        return {}
    return _constants(declarations(code))


def _probing(doubts: Sequence[_Doubt], text: str) -> str:
    """The text with its specialization constants made static, and the probes after them."""
    tokens = lex(text) if any(marker in text for marker in _MARKERS) else []
    for index in reversed(range(len(tokens))):
        if tokens[index].text not in _MARKERS or (attribute := _attribute(tokens, index)) is None:
            continue
        first, last = attribute
        end = next((i for i in range(last, len(tokens)) if tokens[i].text == ";"), None)
        if end is None:
            continue
        words = [token.text for token in tokens[last + 1 : end]]
        declaration = text[tokens[last].end : tokens[end].start]
        if "=" not in words:
            declaration += " = {}"
        is_const = "const" in words or tokens[first - 1].text == "const"
        assigned = {name for name, sign in pairwise(words) if sign == "="}
        probes = "".join(_probe(doubt) for doubt in doubts if doubt.name in assigned)
        rewritten = f" static {'' if is_const else 'const'}{declaration};{probes}"
        text = text[: tokens[first].start] + rewritten + text[tokens[end].end :]
    return text


def _attribute(tokens: Sequence[Token], marker: int) -> tuple[int, int] | None:
    """The first and last token of the `[...]` or `layout(...)` that the marker stands in."""
    first = marker
    while first >= 2 and tokens[first - 1].text == "::":
        first -= 2
    if first >= 2 and (tokens[first - 2].text, tokens[first - 1].text) == ("layout", "("):
        return first - 2, closing(tokens, first - 1)
    if first == 0 or tokens[first - 1].text != "[":
        return None
    first -= 2 if first >= 2 and tokens[first - 2].text == "[" else 1
    return first, closing(tokens, first)


def _probe(doubt: _Doubt) -> str:
    value = f"({doubt.slang_type}){doubt.name}"
    return (
        f" [vk::constant_id({doubt.probe})] const {doubt.slang_type}"
        f" slangkit_value_{doubt.probe} = {value};"
        f" [vk::constant_id({doubt.probe + 1})] const bool"
        f" slangkit_is_zero_{doubt.probe} = {value} == ({doubt.slang_type})0;"
    )
