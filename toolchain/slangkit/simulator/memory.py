"""Memory that threads share: buffers, constants and workgroup variables, and their layouts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import unsupported
from slangkit.simulator import addresses
from slangkit.simulator.values import UNSIGNED, Value, dtype_of
from slangkit.spirv.types import Type, round_up

if TYPE_CHECKING:
    from slangkit.interface.packing import Packing

Bytes = NDArray[np.uint8]
Role = Literal["in", "out", "inout", "scratch", "constant", "shared"]
#: The kinds of type whose values only name what is bound.
DESCRIPTORS = ("Image", "Sampler", "SampledImage")


class Memory:
    """Bytes with a name. Shared memory has one row of them for each workgroup of the batch."""

    def __init__(
        self, name: str, role: Role, size: int, rows: int = 1, data: Bytes | None = None
    ) -> None:
        """It starts as `data`, which it never changes, or else with every bit set."""
        self.name, self.role, self.size = name, role, size
        self.element_bytes = 1
        self.shared = role == "shared"
        #: The first byte out of bounds. Buffers are padded to whole words.
        self.limit = size if self.shared else round_up(size, 4)
        self.row_bytes = round_up(max(size, 1), 8)
        #: Whether it still reads the caller's array. Call `own` before writing to it.
        self.borrowed = data is not None and len(data) >= self.row_bytes
        if data is not None and self.borrowed:
            self._hold(data, data[: self.row_bytes])
        else:
            whole = np.full(rows * self.row_bytes, 0xFF, np.uint8)
            if data is not None:
                whole[: len(data)] = data
            self._hold(whole if data is None else whole[: len(data)], whole)

    def own(self) -> None:
        data = self.data.copy()
        self._hold(data, data[: self.row_bytes])
        self.borrowed = False

    def _hold(self, data: Bytes, addressed: Bytes) -> None:
        #: What has become of the `data` that it started as, with any guard band.
        self.data: Bytes = data
        #: The same storage, cut or extended to whole rows.
        self.bytes: Bytes = addressed
        #: The same bytes, as unsigned integers of each size.
        self.units = {width: self.bytes.view(dtype) for width, dtype in UNSIGNED.items()}

    def element(self, offset: int) -> str:
        """What the user would call the element at a byte offset."""
        return f"byte {offset} of '{self.name}'"

    def extent(self) -> str:
        return f"{self.size} bytes"


class BufferMemory(Memory):
    def __init__(
        self,
        name: str,
        role: Role,
        size: int,
        dtype: str,
        shape: tuple[int, ...],
        data: Bytes | None = None,
        packing: Packing | None = None,
    ) -> None:
        """With a `packing`, its elements are records, and `shape` counts those."""
        super().__init__(name, role, size, data=data)
        self.element_bytes = packing.stride if packing else dtypes.size(dtype)
        self._shape, self.dtype, self.packing = shape, dtype, packing

    def element(self, offset: int) -> str:
        index, rest = divmod(offset, self.element_bytes)
        field = self.packing.path(rest) if self.packing else ""
        if len(self._shape) < 2 or not 0 <= offset < self.size:
            return f"{self.name}[{index}]{field}"
        return f"{self.name}{[int(i) for i in np.unravel_index(index, self._shape)]}{field}"

    def extent(self) -> str:
        count = self.size // self.element_bytes
        return f"{count} element{'s' * (count != 1)}"


class SharedMemory(Memory):
    def __init__(self, name: str, layout: Layout, rows: int) -> None:
        super().__init__(name, "shared", layout.size, rows)
        self._layout = layout

    def element(self, offset: int) -> str:
        return self.name + self._layout.path(offset)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the parts of a type lie in memory."""

    type: Type
    size: int
    alignment: int
    #: An array's, matrix's or vector's parts. A runtime array has a count of 0.
    element: Layout | None = None
    count: int = 0
    stride: int = 0
    members: tuple[tuple[int, Layout], ...] = ()
    #: A device pointer, which memory holds as one scalar: its address.
    is_address: bool = False

    def parts(self) -> Iterator[tuple[int, Layout]]:
        yield from self.members
        if self.element:
            yield from ((index * self.stride, self.element) for index in range(self.count))

    @cached_property
    def scalars(self) -> list[tuple[int, np.dtype[Any]]]:
        """Each scalar's offset and dtype, in the order of `take_apart`."""
        if self.is_address:
            return [(0, addresses.DTYPE)]
        if not self.element and self.type.kind != "Struct":
            return [(0, dtype_of(self.type))]
        return [(at + i, dtype) for at, part in self.parts() for i, dtype in part.scalars]

    def take_apart(self, value: Value) -> Iterator[Value]:
        """The inverse of `assemble`."""
        if self.is_address:
            yield addresses.to_stored_address(value)
        elif type(value) is not tuple:
            yield value
        else:
            for (_, part), held in zip(self.parts(), value, strict=True):
                yield from part.take_apart(held)

    def assemble(self, scalars: Iterator[Value]) -> Value:
        if self.is_address:
            return addresses.to_pointer(next(scalars))
        if not self.element and self.type.kind != "Struct":
            return next(scalars)
        return tuple([part.assemble(scalars) for _, part in self.parts()])

    def path(self, offset: int) -> str:
        if self.element:
            index, rest = divmod(offset, self.stride or 1)
            return f"[{index}]{self.element.path(rest)}"
        for member, (start, part) in zip(self.type.members, self.members, strict=True):
            if start <= offset < start + part.size:
                return f".{member.name}{part.path(offset - start)}"
        return ""


def lay_out(
    of: Type, count_of: Callable[[Type], int], matrix_stride: int = 0, row_major: bool = False
) -> Layout:
    """The declared layout, or a tight one where SPIR-V declares none."""
    if of.kind in ("Bool", "Int", "Float"):
        size = dtype_of(of).itemsize
        return Layout(of, size, size)
    if addresses.is_device_pointer(of):
        return Layout(of, addresses.DTYPE.itemsize, addresses.DTYPE.itemsize, is_address=True)
    if of.kind in DESCRIPTORS:
        return Layout(of, 0, 1)
    if of.kind == "Struct":
        members, size, alignment = [], 0, 1
        for member in of.members:
            part = lay_out(member.type, count_of, member.matrix_stride or 0, member.row_major)
            offset = round_up(size, part.alignment) if member.offset is None else member.offset
            members.append((offset, part))
            size, alignment = max(size, offset + part.size), max(alignment, part.alignment)
        return Layout(of, round_up(size, alignment), alignment, members=tuple(members))
    if of.element is None or of.kind not in ("Vector", "Matrix", "Array", "RuntimeArray"):
        raise unsupported(f"the simulator cannot hold OpType{of.kind} in memory")
    element, count = lay_out(of.element, count_of, matrix_stride, row_major), count_of(of)
    stride = of.stride or element.size
    if of.kind == "Vector" and row_major:
        stride = matrix_stride
    elif of.kind == "Matrix" and matrix_stride:
        stride = element.alignment if row_major else matrix_stride
    size = max(count - 1, 0) * stride + element.size if count else 0
    return Layout(of, size, element.alignment, element, count, stride)
