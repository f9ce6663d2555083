"""A buffer of records, seen as one plain buffer for each field, or as one array for Python.

The buffer itself has the device's layout. Everything that is filled or compared is a field, so
padding is never looked at, and the rest of `verify` deals in plain buffers alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.devices.protocol import Buffer
from slangkit.interface.packing import Packing
from slangkit.interface.types import Field, dotted

Array = NDArray[Any]

#: Every byte of an integer that has not been written.
POISON_BYTE = 0xA5


@dataclass(frozen=True, kw_only=True)
class FieldBuffer(Buffer):
    """A tight copy of one field of every record. Its name is like `motes.age`."""

    records: Buffer
    field: Field
    is_pointer: bool

    def element(self, flat_index: int) -> str:
        """What the user would call it, such as `motes[7].lights[2].power`."""
        assert self.records.packing
        index, outer = np.unravel_index(flat_index, self.shape), len(self.records.shape)
        steps = zip(index[outer:], self.field.strides, strict=True)
        offset = self.field.offset + sum(int(number) * stride for number, stride in steps)
        record = ", ".join(map(str, index[:outer])) or "0"
        return f"{self.records.name}[{record}]{self.records.packing.path(offset)}"


def split(buffer: Buffer) -> list[Buffer]:
    """Its fields. A plain buffer is its own only field."""
    packing = buffer.packing
    if packing is None:
        return [buffer]
    parts: list[Buffer] = []
    for field in packing.fields:
        values = _read(buffer, packing, field)
        parts.append(
            FieldBuffer(
                dotted(buffer.name, field.name),
                packing.dtype_of(field),
                values.shape,
                buffer.role,
                values.reshape(-1).view(np.uint8),
                values.nbytes,
                records=buffer,
                field=field,
                is_pointer=field.name in packing.pointers,
            )
        )
    return parts


def first(buffer: Buffer, count: int) -> Buffer:
    """So many elements along its first axis, or as many as it has."""
    rows = buffer.shape[0]
    count = min(max(count, 0), rows)
    return replace(
        buffer, shape=(count, *buffer.shape[1:]), size=buffer.size // max(rows, 1) * count
    )


def unpack(buffer: Buffer) -> Array:
    """A copy of the records, as Python sees them."""
    packing = buffer.packing
    assert packing
    leaves = {}
    for field in packing.fields:
        view = packing.view(buffer.data, buffer.shape, field)
        if field.boolean:
            leaves[field.name] = np.asarray(view != 0)
        else:
            leaves[field.name] = view.view(dtypes.to_numpy(packing.dtype_of(field)))
    return packing.assemble(buffer.shape, leaves)


def store(buffer: Buffer, field: Field, values: Any) -> None:
    assert buffer.packing
    with np.errstate(all="ignore"):
        view = buffer.packing.view(buffer.data, buffer.shape, field)
        view[...] = np.asarray(values) != 0 if field.boolean else values


def _read(buffer: Buffer, packing: Packing, field: Field) -> Array:
    view = packing.view(buffer.data, buffer.shape, field)
    if field.boolean:
        poison = int.from_bytes(bytes([POISON_BYTE]) * view.itemsize, "little")
        return np.asarray(np.where(view == poison, POISON_BYTE, view != 0), np.uint8)
    return view.copy().view(dtypes.to_numpy(packing.dtype_of(field)))


def map_fields(array: Array, change: Callable[[Array], Array]) -> Array:
    """The array with each of its fields changed, in dtype too. A plain array is its only field."""
    if array.dtype.names is None:
        return change(array)
    parts = {name: map_fields(array[name], change) for name in array.dtype.names}
    fields = [(name, part.dtype, part.shape[array.ndim :]) for name, part in parts.items()]
    changed = np.empty(array.shape, fields)
    for name, part in parts.items():
        changed[name] = part
    return changed


def has_floats(buffer: Buffer) -> bool:
    held = [field.dtype for field in buffer.packing.fields] if buffer.packing else [buffer.dtype]
    return any(map(dtypes.is_float, held))
