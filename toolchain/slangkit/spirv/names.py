"""SPIR-V's names, by number, from Khronos's grammar.

`tools/khronos_tables.py` writes `grammar.json`. A row there is a name followed by the kinds of its
operands, and `operands.py` reads those.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from functools import cache
from typing import Any

with open(os.path.join(os.path.dirname(__file__), "grammar.json"), "rb") as _file:
    GRAMMAR: dict[str, Any] = json.load(_file)


@cache
def enumerants(kind: str) -> dict[int, str]:
    """The names of an operand kind such as "Dim", by value. A mask's are by bit value."""
    return {int(number): row.partition(" ")[0] for number, row in GRAMMAR[kind].items()}


@cache
def numbers(kind: str) -> dict[str, int]:
    """The reverse of `enumerants`. The kind "instructions" gives the opcodes."""
    return {name: number for number, name in enumerants(kind).items()}


def with_implied(capabilities: Iterable[str]) -> set[str]:
    """The capabilities, and all that declaring them declares as well."""
    found: set[str] = set()
    waiting = list(capabilities)
    while waiting:
        capability = waiting.pop()
        if capability not in found:
            found.add(capability)
            waiting += GRAMMAR["implies"].get(capability, ())
    return found


#: Number to (name without "Op", has a result type, has a result id).
OPCODES: dict[int, tuple[str, bool, bool]] = {
    int(number): (row.partition(" ")[0], " IdResultType" in row, " IdResult " in row + " ")
    for number, row in GRAMMAR["instructions"].items()
}

BUILT_INS = enumerants("BuiltIn")
CAPABILITIES = enumerants("Capability")
DECORATIONS = enumerants("Decoration")
EXECUTION_MODELS = enumerants("ExecutionModel")
EXECUTION_MODES = enumerants("ExecutionMode")
GLSL_STD_450 = enumerants("GLSL.std.450")
IMAGE_FORMATS = enumerants("ImageFormat")
STORAGE_CLASSES = enumerants("StorageClass")

#: The execution modes that give a workgroup's size: as numbers, and as constants' ids.
LOCAL_SIZE = numbers("ExecutionMode")["LocalSize"]
LOCAL_SIZE_ID = numbers("ExecutionMode")["LocalSizeId"]
