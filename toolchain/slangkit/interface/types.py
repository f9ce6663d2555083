"""The type tree: what a host puts in a block, a buffer or a descriptor, in one target's layout.

Every offset and stride is explicit and in bytes, so a reader needs no target's layout rules.
A member's offset counts from the start of its record.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from slangkit.core import dtypes
from slangkit.core.records import OMIT_DEFAULT


@dataclass(frozen=True)
class Scalar:
    #: A dtype's name. A bool is the unsigned integer of its size on the target.
    dtype: str
    boolean: bool = field(default=False, metadata=OMIT_DEFAULT)
    kind: Literal["scalar"] = "scalar"

    @property
    def size(self) -> int:
        return dtypes.size(self.dtype)


@dataclass(frozen=True)
class Vector:
    element: Scalar
    count: int
    kind: Literal["vector"] = "vector"


@dataclass(frozen=True)
class Matrix:
    """Rows and columns are the source language's. Each stride leads to the next of its kind."""

    element: Scalar
    rows: int
    columns: int
    row_stride: int
    column_stride: int
    kind: Literal["matrix"] = "matrix"


@dataclass(frozen=True)
class Array:
    element: DataType
    #: 0 if it has no bound.
    count: int
    stride: int
    kind: Literal["array"] = "array"


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    type: DataType


@dataclass(frozen=True)
class Record:
    """A struct's plain data. Any resources in it are bindings of their own."""

    members: tuple[Member, ...]
    #: The struct's name in the source, if it has one.
    name: str = field(default="", metadata=OMIT_DEFAULT)
    kind: Literal["record"] = "record"


@dataclass(frozen=True)
class Pointer:
    """A 64-bit device address.

    Types can point at each other in circles, so a pointer within a `target` has none of its own.
    """

    target: DataType | None = None
    #: From one target to the next.
    stride: int | None = None
    kind: Literal["pointer"] = "pointer"


Dimension = Literal["1d", "2d", "3d", "cube", "buffer", "subpass"]
Access = Literal["read", "write", "read-write"]


@dataclass(frozen=True)
class Image:
    dimension: Dimension
    #: The scalar that reading a texel gives.
    dtype: str = "f32"
    access: Access = "read"
    arrayed: bool = False
    multisampled: bool = False
    depth: bool = False
    #: By WebGPU's name. None if the artifact takes any format.
    format: str | None = None
    kind: Literal["image"] = "image"
    #: CUDA only: the samplers that the code pairs it with, whose state its object must have.
    samplers: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)

    @property
    def can_be_filtered(self) -> bool:
        """Whether WebGPU lets a filtering sampler read it, given a format that allows that."""
        return self.dtype == "f32" and not self.depth


@dataclass(frozen=True)
class Sampler:
    comparison: bool = False
    #: Lowered WGSL only: false if it samples depth or integers, which WebGPU cannot filter.
    filtering: bool | None = None
    kind: Literal["sampler"] = "sampler"


DataType = Scalar | Vector | Matrix | Array | Record | Pointer
ResourceType = DataType | Image | Sampler
#: A pointer, as a host writes it.
ADDRESS = Scalar("u64")


@dataclass(frozen=True)
class Field:
    """One leaf of a type: a scalar, or a strided array of scalars.

    Nested names are joined by dots. Arrays, vectors and matrices (rows, then columns) each add
    an axis to `shape`, so `lights[4].color` is the field `lights.color` of shape (4, 3).
    """

    name: str
    dtype: str
    offset: int
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    boolean: bool = False

    def describe(self) -> str:
        return ("bool" if self.boolean else self.dtype) + "".join(f"[{n}]" for n in self.shape)


#: A count, and the stride from one to the next.
Axis = tuple[int, int]


def axes_of(of: DataType) -> tuple[list[Axis], Scalar | Record]:
    """The axes of an array, a vector or a matrix, outermost first, and what lies along them."""
    match of:
        case Array(element, count, stride):
            inner, item = axes_of(element)
            return [(count, stride), *inner], item
        case Vector(element, count):
            return [(count, element.size)], element
        case Matrix(element, rows, columns, row_stride, column_stride):
            return [(rows, row_stride), (columns, column_stride)], element
        case Pointer():
            return [], ADDRESS
    return [], of


def fields_of(of: DataType) -> tuple[Field, ...]:
    """The type's leaves, in the order of their declaration."""
    return tuple(_leaves(of, "", 0, []))


def _leaves(of: DataType, name: str, offset: int, outer: list[Axis]) -> Iterator[Field]:
    own, item = axes_of(of)
    axes = outer + own
    if isinstance(item, Scalar):
        shape, strides = tuple(count for count, _ in axes), tuple(step for _, step in axes)
        yield Field(name, item.dtype, offset, shape, strides, item.boolean)
        return
    for member in item.members:
        yield from _leaves(member.type, dotted(name, member.name), offset + member.offset, axes)


def dotted(outer: str, inner: str) -> str:
    return f"{outer}.{inner}" if outer and inner else outer or inner


def extent(of: DataType) -> int:
    """Where its last scalar ends. Padding after that is not counted."""
    axes, item = axes_of(of)
    if not all(count for count, _ in axes):
        return 0
    last = sum((count - 1) * stride for count, stride in axes)
    if isinstance(item, Scalar):
        return last + item.size
    return last + max((member.offset + extent(member.type) for member in item.members), default=0)
