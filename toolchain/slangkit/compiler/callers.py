"""The kernel that calls a plain function once in each thread, on arguments from buffers.

It is appended to the function's source, so that it sees what the source keeps to itself. All of it
stands on one line, which counts as the function's own: no finding has a place in the caller.
"""

from __future__ import annotations

import json
import re

from slangkit.compiler.signatures import OBJECT, RESULT, Argument, Signature
from slangkit.compiler.unit import CALLER

#: The constant that tells the caller how many calls to make.
COUNT = "slangkit_count"
_THREADS = 64
_ARGUMENTS = "slangkit_arguments"


def variable_of(argument: Argument) -> str:
    """The name of its buffer, which is its own unless that is a keyword."""
    return f"slangkit_{argument.name}" if argument.name in (OBJECT, RESULT) else argument.name


def caller_of(signature: Signature) -> str:
    arguments, callee = signature.arguments, signature.callee
    spelled = " ".join([callee, *(one.type for one in arguments)])
    taken = {OBJECT, RESULT, "uint", *re.findall(r"\w+", spelled)}
    names = {one.name: _passed(one, taken) for one in arguments}
    passed = [names[one.name] for one in arguments if one.name not in (OBJECT, RESULT)]
    if callee.startswith("."):
        callee = names[OBJECT] + callee
    call = f"{callee}({', '.join(passed)});"
    if any(argument.name == RESULT for argument in arguments):
        call = f"{names[RESULT]} = {call}"
    values = [argument for argument in arguments if not argument.is_resource]
    statements = [
        f"struct slangkit_Count {{ uint {COUNT}; }};",
        "struct slangkit_Arguments { ConstantBuffer<slangkit_Count> slangkit_calls;",
        *map(_member, arguments),
        f"}}; uniform slangkit_Arguments {_ARGUMENTS};",
        f'[shader("compute")] [numthreads({_THREADS}, 1, 1)]',
        f"void {CALLER}(uint3 slangkit_thread : SV_DispatchThreadID) {{",
        f"if (slangkit_thread.x >= {_ARGUMENTS}.slangkit_calls.{COUNT}) return;",
        *(_load(value, names[value.name]) for value in values),
        call,
        *(_store(value, names[value.name]) for value in values if value.direction != "in"),
        "}",
    ]
    place = signature.location
    marker = f"#line {max(place.line, 1)} {json.dumps(place.file, ensure_ascii=False)}"
    return f"\n\n{marker}\n{' '.join(statements)}\n"


def _stored_type(argument: Argument) -> str:
    """Slang's SPIR-V for a buffer of bool vectors is invalid, so bools travel as words."""
    return re.sub(r"\bbool\b", "uint", argument.type) if argument.is_boolean else argument.type


def _member(argument: Argument) -> str:
    if argument.is_resource:
        return f"{argument.type} {argument.name};"
    buffer = "StructuredBuffer" if argument.direction == "in" else "RWStructuredBuffer"
    return f"{buffer}<{_stored_type(argument)} > {variable_of(argument)};"


def _passed(argument: Argument, taken: set[str]) -> str:
    """A local variable has the argument's name where that hides nothing, since findings show it."""
    if argument.is_resource:
        return f"{_ARGUMENTS}.{argument.name}"
    return f"slangkit_value_{argument.name}" if argument.name in taken else argument.name


def _element(argument: Argument) -> str:
    return f"{_ARGUMENTS}.{variable_of(argument)}[slangkit_thread.x]"


def _load(argument: Argument, local: str) -> str:
    declaration = f"{argument.type} {local}"
    if argument.direction == "out":
        return f"{declaration};"
    cast = f"({argument.type})" if argument.is_boolean else ""
    return f"{declaration} = {cast}{_element(argument)};"


def _store(argument: Argument, local: str) -> str:
    cast = f"({_stored_type(argument)})" if argument.is_boolean else ""
    return f"{_element(argument)} = {cast}{local};"
