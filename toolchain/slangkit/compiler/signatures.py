"""A plain function's signature, from Slang's reflection.

A function is named as it is called: `tonemap`, `colour::tonemap`, `Ray.at` or `scale<half>`.
One overload is chosen by its parameters' types, as in `tonemap(float3)`.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from slangkit.compiler.lexer import lex, location_at
from slangkit.compiler.library import library, take_blob
from slangkit.core.findings import Location, compile_error, suggest

Direction = Literal["in", "out", "inout"]
#: The names under which a result and a method's object are passed.
RESULT, OBJECT = "return", "this"

#: Reflection's numbers for modifiers, for kinds of type, and for scalars.
_STATIC, _MUTATING, _OUT, _INOUT = 2, 7, 9, 10
_MATRIX, _VECTOR, _SCALAR = 3, 4, 5
_RESOURCE_KINDS = (6, 7, 8, 9, 10, 11)
_VOID, _BOOL = 1, 2
_CONSTRUCTOR = "__init"
_BEFORE_A_CALL = ("return", "else", "in", "case")


@dataclass(frozen=True)
class Argument:
    name: str
    #: As Slang spells it.
    type: str
    direction: Direction = "in"
    #: One buffer, texture or sampler serves all the calls.
    is_resource: bool = False
    #: A bool, or a vector or matrix of them.
    is_boolean: bool = False


@dataclass(frozen=True)
class Signature:
    #: What stands before the brackets of a call. A method's starts with its dot.
    callee: str
    #: The object, the parameters in order, and then the result, as far as it has them.
    arguments: tuple[Argument, ...]
    location: Location


def signature(layout: int, wanted: str, texts: Mapping[str, str]) -> Signature:
    """Raises a `compile` error if `wanted` is not exactly one function."""
    api = library().reflect
    path, _, types = wanted.partition("(")
    owner, name = _split(path.strip())
    owner_type = api.FindTypeByName(layout, owner.encode()) if owner else None
    if owner_type:
        member = name.replace(_CONSTRUCTOR, "$init").encode()
        found = api.FindFunctionByNameInType(layout, owner_type, member)
    else:
        found = api.FindFunctionByName(layout, path.strip().encode())
    bare_name = name.partition("<")[0].strip()
    places = list(_declarations(texts, bare_name, owner.partition("<")[0] if owner_type else ""))
    if not found:
        names = {word for text in texts.values() for word in re.findall(r"\w (\w+) *[(<]", text)}
        hint = "check its generic arguments" if places else suggest(bare_name, names)
        raise compile_error(
            f"there is no function '{path.strip()}'", next(iter(places), None), hint
        )
    place = places[0] if places else Location(next(iter(texts)))
    function = _overload(layout, found, path.strip(), _commas(types[:-1]) if types else None, place)
    parameters = _parameters(function)
    place = _nearest(texts, places, parameters) or place
    if api.Function_GetGenericContainer(function) and "<" not in path:
        hint = f"give its arguments, as in `{path}<float>`, or under `generics`"
        raise compile_error(f"'{path}' is generic", place, hint)
    if owner_type and name == _CONSTRUCTOR:
        return Signature(owner, (*parameters, _argument(RESULT, owner_type, "out")), place)
    result_type = api.Function_GetResultType(function)
    is_void = api.Type_GetKind(result_type) == _SCALAR and _scalar(result_type) == _VOID
    result = () if is_void else (_argument(RESULT, result_type, "out"),)
    if not owner_type or api.Function_FindModifier(function, _STATIC):
        return Signature(path.strip(), (*parameters, *result), place)
    is_mutating = api.Function_FindModifier(function, _MUTATING)
    this = _argument(OBJECT, owner_type, "inout" if is_mutating else "in")
    return Signature(f".{name}", (this, *parameters, *result), place)


def _outside_brackets(text: str) -> str:
    """The text with all that stands within angle brackets blanked."""
    depth, kept = 0, []
    for character in text:
        depth += character == "<"
        kept.append(" " if depth else character)
        depth -= character == ">"
    return "".join(kept)


def _split(path: str) -> tuple[str, str]:
    """The type or namespace, if there is one, and the function's own name."""
    separators = list(re.finditer(r"\.|::", _outside_brackets(path)))
    if not separators:
        return "", path
    return path[: separators[-1].start()], path[separators[-1].end() :]


def _commas(text: str) -> list[str]:
    cuts = [-1, *(comma.start() for comma in re.finditer(",", _outside_brackets(text))), len(text)]
    parts = (text[start + 1 : end].strip() for start, end in pairwise(cuts))
    return [part for part in parts if part]


def _overload(layout: int, found: int, path: str, types: list[str] | None, place: Location) -> int:
    api = library().reflect
    count = api.Function_getOverloadCount(found) if api.Function_isOverloaded(found) else 0
    overloads: list[int] = [api.Function_getOverload(found, i) for i in range(count)] or [found]
    spelt = {one: [parameter.type for parameter in _parameters(one)] for one in overloads}
    if types is not None:
        asked = [_type_name(api.FindTypeByName(layout, name.encode())) for name in types]
        overloads = [one for one in overloads if spelt[one] == asked]
    if len(overloads) == 1:
        return overloads[0]
    what = f"has {len(overloads)} overloads" if overloads else "has no overload of those types"
    choices = " or ".join(f"`{path}({', '.join(names)})`" for names in spelt.values())
    raise compile_error(f"'{path}' {what}", place, f"name one as {choices}")


def _parameters(function: int) -> list[Argument]:
    api, parameters = library().reflect, []
    for index in range(api.Function_GetParameterCount(function)):
        variable = api.Function_GetParameter(function, index)
        direction: Direction = "in"
        if api.Variable_FindModifier(variable, _INOUT):
            direction = "inout"
        elif api.Variable_FindModifier(variable, _OUT):
            direction = "out"
        name = (api.Variable_GetName(variable) or b"").decode() or f"argument{index}"
        parameters.append(_argument(name, api.Variable_GetType(variable), direction))
    return parameters


def _argument(name: str, of: int, direction: Direction) -> Argument:
    kind = library().reflect.Type_GetKind(of)
    is_boolean = kind in (_SCALAR, _VECTOR, _MATRIX) and _scalar(of) == _BOOL
    return Argument(name, _type_name(of), direction, kind in _RESOURCE_KINDS, is_boolean)


def _scalar(of: int) -> int:
    return int(library().reflect.Type_GetScalarType(of))


def _type_name(of: int | None) -> str:
    blob = ctypes.c_void_p()
    if of:
        library().reflect.Type_GetFullName(of, ctypes.byref(blob))
    return take_blob(blob).decode(errors="replace")


def _declarations(texts: Mapping[str, str], name: str, owner: str) -> Iterator[Location]:
    """Where a function of that name is declared; for a method, from its type's name onwards."""
    for file, text in texts.items():
        tokens = lex(text) if name in text else []
        is_in_owner = not owner
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if before.text in ("struct", "extension") and owner:
                is_in_owner = token.text == _split(owner)[1]
            follows_type = before.text.isidentifier() or before.text in (">", "]")
            is_declared = name == _CONSTRUCTOR or (
                follows_type and before.text not in _BEFORE_A_CALL
            )
            if is_in_owner and token.text == name and after.text in ("(", "<") and is_declared:
                yield location_at(file, text, token.start)


def _nearest(
    texts: Mapping[str, str], places: list[Location], parameters: list[Argument]
) -> Location | None:
    """Of several overloads' places, the one whose parameter list has most of these words."""
    short = (re.sub(r"(?:vector|matrix)<(\w+), *", r"\1", one.type) for one in parameters)
    types = [re.sub(", *", "x", name).rstrip(">") for name in short]
    words = [*types, *(parameter.name for parameter in parameters)]

    def likeness(place: Location) -> int:
        text = "\n".join(texts[place.file].split("\n")[place.line - 1 :])[place.column :]
        listed = re.findall(r"\w+", text.partition(")")[0].partition("(")[2])
        return 2 * sum(word in listed for word in words) - len(listed)

    return max(places, key=likeness, default=None)
