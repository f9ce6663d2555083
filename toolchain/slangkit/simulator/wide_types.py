"""A module's types, with every float that a thread holds by itself made an f64."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from slangkit.spirv.types import Type

#: The storage classes that live in registers, and so have no layout to keep.
OWN_STORAGE = ("Function", "Private")


def widened(types: Mapping[int, Type]) -> dict[int, Type]:
    """By id. A type with nothing to widen stays the same object."""

    @cache
    def wide(of: Type) -> Type:
        if of.kind == "Float":
            return of if of.dtype == "f64" else replace(of, dtype="f64", args=(64,))
        if of.kind == "Pointer" and of.storage not in OWN_STORAGE:
            return of
        if of.element and wide(of.element) is not of.element:
            return replace(of, element=wide(of.element), dtype=of.dtype and "f64")
        if any(wide(member.type) is not member.type for member in of.members):
            return replace(of, members=tuple(replace(m, type=wide(m.type)) for m in of.members))
        return of

    return {number: wide(of) for number, of in types.items()}
