"""Interfaces from a `registry.json` that has flat fields and no types.

An output folder keeps the records of the kernels and targets that a build leaves alone, so one
that slangkit 0.1.0 wrote can outlive it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from slangkit.core.records import from_data, to_data
from slangkit.interface.model import Interface
from slangkit.interface.types import Array, DataType, Field, Member, Record, Scalar, extent

_DESCRIPTORS = {"buffer": "storage-buffer", "heap": "storage-buffer", "sampler": "sampler"}


def stored_interface(data: Mapping[str, Any]) -> Interface:
    """The Interface in an artifact's record, whichever release wrote it."""
    bindings = [
        {"descriptor": _DESCRIPTORS.get(binding["kind"])} | _typed(binding, "element")
        for binding in data.get("bindings", ())
    ]
    blocks = [_typed(block, "fields") for block in data.get("constants", ())]
    return from_data(Interface, {**data, "bindings": bindings, "constants": blocks})


def _typed(data: dict[str, Any], key: str) -> dict[str, Any]:
    if "type" in data or key not in data:
        return data
    return data | {"type": to_data(type_with([from_data(Field, field) for field in data[key]]))}


def type_with(fields: Sequence[Field]) -> DataType:
    """A type whose leaves are these. Vectors and matrices come back as arrays."""
    if len(fields) == 1 and not fields[0].name and not fields[0].offset:
        return _leaf(fields[0])
    members = []
    for name, grouped in groupby(fields, lambda field: field.name.partition(".")[0]):
        group = list(grouped)
        start = min(field.offset for field in group)
        inner = [replace(f, name=f.name.partition(".")[2], offset=f.offset - start) for f in group]
        members.append(Member(name, start, _member_type(inner)))
    return Record(tuple(members))


def _member_type(fields: Sequence[Field]) -> DataType:
    """Fields that interleave along one axis are the leaves of an array of records."""
    axes = {(field.shape[:1], field.strides[:1]) for field in fields}
    first = fields[0]
    interleave = any(b.offset < a.offset + extent(_leaf(a)) for a, b in pairwise(fields))
    if not (interleave and first.shape and len(axes) == 1):
        return type_with(fields)
    if not all(field.offset < first.strides[0] for field in fields):
        return type_with(fields)
    inner = [replace(f, shape=f.shape[1:], strides=f.strides[1:]) for f in fields]
    return Array(_member_type(inner), first.shape[0], first.strides[0])


def _leaf(field: Field) -> DataType:
    held: DataType = Scalar(field.dtype, field.boolean)
    for count, stride in zip(reversed(field.shape), reversed(field.strides), strict=True):
        held = Array(held, count, stride)
    return held
