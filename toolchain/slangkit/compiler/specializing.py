"""A unit's generic arguments, externs and conformances, as Slang takes them.

Generic arguments go to Slang by position, so the entry point's declaration gives their order.
Externs are linked from a module of `export` declarations, each a copy of its `extern` one.
"""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from slangkit.compiler import lexer
from slangkit.compiler.lexer import Token, closing, lex, locate, location_at, outermost
from slangkit.compiler.unit import Unit
from slangkit.core.findings import Location, compile_error, suggest

#: slangc joins all `.slang` inputs into one module, and gives a file of this kind its own.
EXPORTS_FILE = "slangkit-exports.hlsl"


class _GenericParameter(NamedTuple):
    name: str
    has_default: bool


class _Extern(NamedTuple):
    name: str
    #: What follows `extern`, up to its default or its end.
    declaration: str
    namespaces: tuple[str, ...]
    location: Location


def generic_arguments(unit: Unit, entry: str, texts: Mapping[str, str]) -> list[str]:
    """The entry point's arguments in order. `texts` are the sources, with the unit's own first."""
    given, arguments = dict(unit.generics), []
    functions = {name: found for text in texts.values() for name, found in _generic_functions(text)}
    declared = [parameter.name for found in functions.values() for parameter in found]
    place = locate(texts, entry)[0]
    for name in given:
        if name not in declared:
            message = f"`generics` sets '{name}', and no entry point has that generic parameter"
            raise compile_error(message, place, suggest(name, declared))
    parameters = functions.get(entry, [])
    for position, parameter in enumerate(parameters):
        if parameter.name in given:
            arguments.append(given[parameter.name])
        elif not parameter.has_default or any(p.name in given for p in parameters[position:]):
            message = f"the entry point '{entry}' needs an argument for '{parameter.name}'"
            raise compile_error(message, place, "set it under `generics` in a row of the manifest")
    return arguments


def generic_parameters(text: str, function: str) -> list[str]:
    """Those of the first function of that name, which may be a method."""
    tokens = lex(text)
    for index in range(1, len(tokens) - 1):
        if tokens[index].text == function and tokens[index + 1].text == "<":
            inside = tokens[index + 2 : closing(tokens, index + 1)]
            return [parameter.name for parameter in _parameters(inside)]
    return []


def _generic_functions(text: str) -> Iterator[tuple[str, list[_GenericParameter]]]:
    """Those that return `void` or are marked as shaders, which all entry points do or are."""
    tokens = lex(text) if "<" in text else []
    is_marked, leading = False, list[_GenericParameter]()
    for index in outermost(tokens):
        word = tokens[index].text
        if word in (";", "}"):
            is_marked, leading = False, []
        is_marked |= word in ("shader", "numthreads", "void")
        following = [token.text for token in tokens[index + 1 : index + 2]]
        if following == ["("] and is_marked and leading and tokens[index - 1].text not in "[,":
            yield word, leading
        elif following == ["<"]:
            end = closing(tokens, index + 1)
            parameters = _parameters(tokens[index + 2 : end])
            if word == "__generic":
                leading = parameters
            elif is_marked and end + 1 < len(tokens) and tokens[end + 1].text == "(":
                yield word, parameters


def _parameters(tokens: Sequence[Token]) -> list[_GenericParameter]:
    """The name stands last before any `:` or `=`, as in `T : IFoo`, `let N : int` and `int N`."""
    clauses: list[list[str]] = [[]]
    index = 0
    while index < len(tokens):
        if tokens[index].text == ",":
            clauses.append([])
        elif tokens[index].text in ("<", "("):
            index = closing(tokens, index)
        else:
            clauses[-1].append(tokens[index].text)
        index += 1
    parameters = []
    for words in filter(None, clauses):
        end = next((at for at, word in enumerate(words) if word in (":", "=")), len(words))
        parameters.append(_GenericParameter(words[end - 1], "=" in words))
    return parameters


def exports(unit: Unit, texts: Mapping[str, str], main_module: str) -> str:
    """The module that gives each extern its value. `main_module` names the source."""
    externs = {found.name: found for file, text in texts.items() for found in _externs(file, text)}
    main, *others = texts
    included = {name for text in texts.values() for name in _included(text)}
    lines = [f"import {_quoted(main_module)};"]
    lines += [f"import {_quoted(file)};" for file in others if _stem(file) not in included]
    for name, value in unit.externs:
        if name not in externs:
            message = f"`externs` sets '{name}', which no source here declares `extern`"
            raise compile_error(message, Location(main), suggest(name, externs))
        _, declaration, namespaces, place = externs[name]
        opening = "".join(f"namespace {namespace} {{ " for namespace in namespaces)
        # Slang's word on a value then stands at the declaration that the value is for.
        lines.append(f"#line {place.line} {_quoted(place.file)}")
        lines.append(f"{opening}export {declaration} = {value};{' }' * len(namespaces)}")
    return "\n".join([*lines, ""])


def _externs(file: str, text: str) -> Iterator[_Extern]:
    tokens = lex(text) if "extern" in text else []
    #: Each namespace so far, and the index of the token that closes it.
    namespaces: list[tuple[str, int]] = []
    for index in outermost(tokens):
        if tokens[index].text == "namespace" and index + 2 < len(tokens):
            namespaces.append((tokens[index + 1].text, closing(tokens, index + 2)))
        if tokens[index].text != "extern":
            continue
        end = next((i for i in range(index, len(tokens)) if tokens[i].text in ";={("), index)
        words = [token.text for token in tokens[index + 1 : end]]
        if "struct" in words[:-1]:
            name = words[words.index("struct") + 1]
        elif "const" in words[:-1]:
            name = words[words.index("[") - 1] if "[" in words else words[-1]
        else:
            continue
        declaration = " ".join(word for word in words if word not in ("public", "internal"))
        around = tuple(namespace for namespace, closer in namespaces if closer > index)
        yield _Extern(name, declaration, around, location_at(file, text, tokens[index].start))


def _included(text: str) -> Iterator[str]:
    """The stems of the files that are part of this one's module, and so cannot be imported."""
    words = lexer.words(text) if "include" in text else []
    for index, word in enumerate(words):
        if word == "__include" or words[index - 1 : index + 1] == ["#", "include"]:
            ending = ">" if words[index + 1 : index + 2] == ["<"] else ";"
            if words[index + 1 :] and words[index + 1].startswith('"'):
                yield _stem(words[index + 1].strip('"'))
            elif ending in words[index:]:
                name = "".join(words[index + 1 : words.index(ending, index)]).lstrip("<")
                yield _stem(name if ending == ">" else name.replace(".", "/"))


def _stem(file: str) -> str:
    return posixpath.splitext(posixpath.basename(file))[0].replace("-", "_")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def conformance_arguments(unit: Unit) -> list[str]:
    pairs = (f"{one.type}:{one.interface}={one.id}" for one in unit.conformances)
    return [word for pair in pairs for word in ("-conformance", pair)]
