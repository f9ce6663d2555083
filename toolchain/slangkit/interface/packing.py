"""Values to bytes and back, in the layout that the artifact has.

NumPy is imported late, since the process that binds a case needs only the layouts.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from slangkit.core import dtypes
from slangkit.interface.model import ConstantBlock
from slangkit.interface.types import (
    Array,
    DataType,
    Field,
    Pointer,
    Record,
    axes_of,
    dotted,
    fields_of,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray


def pack(block: ConstantBlock, values: Mapping[str, NDArray[Any]]) -> bytes:
    import numpy as np

    data = np.zeros(block.size, np.uint8)
    packing = Packing(block.type, block.size)
    for field in block.fields:
        packing.view(data, (), field)[...] = values[field.name]
    return data.tobytes()


@dataclass(frozen=True)
class Packing:
    """How the elements of one buffer lie on one target."""

    type: DataType
    stride: int

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return fields_of(self.type)

    @cached_property
    def pointers(self) -> dict[str, Pointer]:
        """The fields that are pointers, by name."""
        return dict(pointers_in(self.type))

    def dtype_of(self, field: Field) -> str:
        """The dtype of a field's values, which is the same on every target."""
        if field.name in self.pointers:
            return "i64"
        return "u8" if field.boolean else field.dtype

    def view(self, data: NDArray[Any], shape: tuple[int, ...], field: Field) -> NDArray[Any]:
        """One field of each element, in place. Its own axes come after those of `shape`."""
        import numpy as np

        dtype, whole = dtypes.to_numpy(field.dtype), (*shape, *field.shape)
        if 0 in whole:
            return np.empty(whole, dtype)
        steps, step = list(field.strides), self.stride
        for length in reversed(shape):
            steps.insert(0, step)
            step *= length
        return np.ndarray(whole, dtype, data, field.offset, steps or None)

    def path(self, offset: int) -> str:
        """What lies at that byte of an element, such as `.lights[2].colour[1]`."""
        return _path(self.type, offset) or ""

    def declared_order(self, names: Collection[str]) -> list[str]:
        """For each number of an element in the source's order, its field. Only these fields."""
        return [name for name in _in_order(self.type, "") if name in names]

    def assemble(self, shape: tuple[int, ...], leaves: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        """The fields as one array: a structured one for records, with no padding.

        Each field keeps the dtype that it has in `leaves`.
        """
        import numpy as np

        array = np.empty(shape, _numpy_dtype(self.type, "", leaves))
        for name, leaf in leaves.items():
            field_of(array, name)[...] = leaf
        return array


def field_of(array: NDArray[Any], name: str) -> NDArray[Any]:
    """A view of a structured array by a dotted name. The empty name is the array itself."""
    for part in filter(None, name.split(".")):
        array = array[part]
    return array


def pointers_in(of: DataType, name: str = "") -> Iterator[tuple[str, Pointer]]:
    """The pointers among a type's fields, each with its field's name."""
    if isinstance(of, Pointer):
        yield name, of
    elif isinstance(of, Array):
        yield from pointers_in(of.element, name)
    elif isinstance(of, Record):
        for member in of.members:
            yield from pointers_in(member.type, dotted(name, member.name))


def _in_order(of: DataType, name: str) -> list[str]:
    axes, item = axes_of(of)
    once = [name]
    if isinstance(item, Record):
        once = [leaf for m in item.members for leaf in _in_order(m.type, dotted(name, m.name))]
    return once * math.prod(count for count, _ in axes)


def _numpy_dtype(of: DataType, name: str, leaves: Mapping[str, NDArray[Any]]) -> Any:
    import numpy as np

    axes, item = axes_of(of)
    if isinstance(item, Record):
        members = item.members
        inner = np.dtype(
            [(m.name, _numpy_dtype(m.type, dotted(name, m.name), leaves)) for m in members]
        )
    else:
        inner = leaves[name].dtype
    return np.dtype((inner, tuple(count for count, _ in axes))) if axes else inner


def _path(of: DataType, offset: int) -> str | None:
    """None where there is only padding."""
    axes, item = axes_of(of)
    indices = [0] * len(axes)
    # A column-major matrix has its longer stride on its second axis.
    for axis in sorted(range(len(axes)), key=lambda axis: (axes[axis][0] == 1, -axes[axis][1])):
        count, stride = axes[axis]
        indices[axis] = min(offset // max(stride, 1), count - 1)
        offset -= indices[axis] * stride
    own = "".join(f"[{index}]" for index in indices)
    if not isinstance(item, Record):
        return own if offset < item.size else None
    for member in item.members:
        inner = _path(member.type, offset - member.offset) if offset >= member.offset else None
        if inner is not None:
            return f"{own}.{member.name}{inner}"
    return None
