"""Slang's reflection to `Interface` records.

This walks the reflection API and not its JSON, which lacks strides and matrix layouts and
mangles text that is not ASCII.
"""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

from slangkit.compiler.library import library
from slangkit.compiler.parameters import ReflectedParameters
from slangkit.interface.model import Interface

_STAGES = ["none", "vertex", "hull", "domain", "geometry", "fragment", "compute", "raygeneration"]
_STAGES += ["intersection", "anyhit", "closesthit", "miss", "callable", "mesh", "amplification"]


class Reflected(NamedTuple):
    attributes: dict[str, Any]
    interface: Interface


def reflect(layout: int, is_cuda: bool = False) -> list[Reflected]:
    """One record for each entry point of a `Request.layout`."""
    api = library().reflect
    entries = [api.getEntryPointByIndex(layout, i) for i in range(api.getEntryPointCount(layout))]
    return [Reflected(_attributes(e), _interface(layout, e, is_cuda)) for e in entries]


def _attributes(entry: int) -> dict[str, Any]:
    """An attribute's value is its argument; a list if it has several; True if it has none."""
    api, found = library().reflect, {}
    function = api.EntryPoint_getFunction(entry)
    for index in range(api.Function_GetUserAttributeCount(function)):
        attribute = api.Function_GetUserAttribute(function, index)
        values = [
            _argument(attribute, i) for i in range(api.UserAttribute_GetArgumentCount(attribute))
        ]
        name = api.UserAttribute_GetName(attribute).decode().removesuffix("Attribute")
        found[name] = values[0] if len(values) == 1 else values or True
    return found


def _argument(attribute: int, index: int) -> str | int | float | None:
    api = library().reflect
    size, integer, real = ctypes.c_size_t(), ctypes.c_int(), ctypes.c_float()
    if text := api.UserAttribute_GetArgumentValueString(attribute, index, ctypes.byref(size)):
        return ctypes.string_at(text, size.value).decode(errors="replace")
    if api.UserAttribute_GetArgumentValueFloat(attribute, index, ctypes.byref(real)) >= 0:
        return float(f"{real.value:.7g}")
    if api.UserAttribute_GetArgumentValueInt(attribute, index, ctypes.byref(integer)) >= 0:
        return integer.value
    return None


def _interface(layout: int, entry: int, is_cuda: bool) -> Interface:
    api = library().reflect
    parameters = ReflectedParameters(layout, entry, is_cuda)
    size, subgroup_size = (ctypes.c_size_t * 3)(), ctypes.c_size_t()
    api.EntryPoint_getComputeThreadGroupSize(entry, 3, size)
    api.EntryPoint_getComputeWaveSize(entry, ctypes.byref(subgroup_size))
    stage = api.EntryPoint_getStage(entry)
    return Interface(
        entry=api.EntryPoint_getName(entry).decode(),
        stage=_STAGES[stage] if stage < len(_STAGES) else "other",
        workgroup_size=tuple(max(1, axis) for axis in size),
        bindings=tuple(parameters.bindings),
        constants=tuple(parameters.blocks),
        specialization=tuple(parameters.specialization),
        parameter_bytes=parameters.size,
        subgroup_size=subgroup_size.value or None,
    )
