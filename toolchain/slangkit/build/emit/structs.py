"""Blocks and buffers' elements as structs, for languages that lay memory out as C does.

All padding is explicit, so no compiler's alignment rules take part. Axes come in memory order,
each as long as its stride makes room for: a column-major `float3x3` is `[3][4]`, column first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from slangkit.build.emit.identifiers import distinct
from slangkit.build.emit.model import buffer_elements
from slangkit.core import dtypes
from slangkit.interface.model import ConstantBlock, Interface
from slangkit.interface.types import (
    Array,
    Axis,
    DataType,
    Pointer,
    Record,
    Scalar,
    axes_of,
    dotted,
    extent,
    fields_of,
)
from slangkit.spirv.types import round_up


@dataclass(frozen=True)
class HostMember:
    #: Empty for padding.
    name: str
    offset: int
    #: A dtype's name, or the element of an array of structs.
    type: str | Struct
    lengths: tuple[int, ...] = ()

    @property
    def end(self) -> int:
        one = dtypes.size(self.type) if isinstance(self.type, str) else self.type.size
        return self.offset + one * math.prod(self.lengths)


@dataclass(frozen=True)
class Struct:
    #: The block's name, `BUFFER element` or `POINTER target`; then the path to any array in it.
    name: str
    size: int
    members: tuple[HostMember, ...]

    def named(self, spell: Callable[[str], str]) -> list[tuple[str, HostMember]]:
        """Each member with its identifier."""
        names = distinct((member.name for member in self.members if member.name), spell)
        padding = "_padding"
        while any(name.startswith(padding) for name in names.values()):
            padding += "x"
        return [(names.get(m.name) or f"{padding}{m.offset}", m) for m in self.members]


def structs_of(interface: Interface) -> list[Struct]:
    """One for each block, after those of its arrays' elements."""
    return [struct for block in interface.constants for struct in _innermost_first(_block(block))]


def element_structs_of(interface: Interface) -> list[Struct]:
    """One for the element of each buffer, be it bound or reached through a pointer."""
    bound = buffer_elements(interface)
    buffers = {f"{name} element": held for name, held in bound.items()}
    holders = [(block.name, block.type) for block in interface.constants]
    holders += [(name, held.element) for name, held in bound.items()]
    for name, held in holders:
        buffers.update(_pointed_at(name, held))
    wholes = (
        _struct(name, _Part("", 0, held.element), held.stride)
        for name, held in buffers.items()
        if held.stride % _alignment(held.element) == 0  # C pads any other struct further.
    )
    return [struct for whole in wholes for struct in _innermost_first(whole)]


def _pointed_at(path: str, of: DataType) -> Iterator[tuple[str, Array]]:
    match of:
        case Pointer(target, stride) if target and stride and extent(target):
            yield f"{path} target", Array(target, 0, stride)
        case Array(element):
            yield from _pointed_at(path, element)
        case Record(members):
            for member in members:
                yield from _pointed_at(dotted(path, member.name), member.type)


def _innermost_first(struct: Struct) -> Iterator[Struct]:
    for member in struct.members:
        if isinstance(member.type, Struct):
            yield from _innermost_first(member.type)
    yield struct


@dataclass(frozen=True)
class _Part:
    """A value within a struct. Nested records are flattened, so its name is a dotted path."""

    path: str
    offset: int
    type: DataType
    #: Which element it is, if it comes from an array that had to be taken apart.
    index: str = ""

    @property
    def name(self) -> str:
        return (self.path or "value") + self.index


def _block(block: ConstantBlock) -> Struct:
    name = block.name
    if block.kind == "inline" and block.argument is not None:  # CUDA has one for each argument
        name += f".{block.argument}"
    size = round_up(max(block.size, extent(block.type), 1), _alignment(block.type))
    return _struct(name, _Part("", 0, block.type), size)


def _alignment(of: DataType) -> int:
    return max((dtypes.size(f.dtype) for f in fields_of(of) if all(f.shape)), default=1)


def _struct(name: str, whole: _Part, size: int) -> Struct:
    members, position = [], 0
    for member in [*_members(name, _flattened(whole), size), HostMember("", size, "u8", (0,))]:
        if member.offset > position:
            members.append(HostMember("", position, "u8", (member.offset - position,)))
        if member.name and member.offset >= position:  # explicit offsets can overlap
            members.append(member)
            position = member.end
    return Struct(name, size, tuple(members))


def _flattened(part: _Part) -> Iterator[_Part]:
    """Numbers, and those arrays of records whose members interleave."""
    axes, item = axes_of(part.type)
    if not all(count for count, _ in axes):
        return
    if isinstance(item, Scalar) or (len(item.members) > 1 and any(n > 1 for n, _ in axes)):
        yield part
        return
    for member in item.members:
        path, offset = dotted(part.path, member.name), part.offset + member.offset
        yield from _flattened(_Part(path, offset, _along(axes, member.type), part.index))


def _along(axes: Sequence[Axis], item: DataType) -> DataType:
    for count, stride in reversed(axes):
        item = Array(item, count, stride)
    return item


def _members(owner: str, parts: Iterable[_Part], limit: int) -> Iterator[HostMember]:
    ordered = sorted(parts, key=lambda part: part.offset)
    ends = [*(part.offset for part in ordered[1:]), limit]
    for part, end in zip(ordered, ends, strict=False):
        axes, item = axes_of(part.type)
        if isinstance(item, Scalar):
            axes.sort(key=lambda axis: axis[::-1], reverse=True)
            member = _numbers(part, axes, item)
        else:
            member = _records(owner, part, axes, item)
        if member and (member.end <= end or not axes):
            yield member
            continue
        # The next member lies in the last element's padding, so each element stands alone.
        (count, stride), element = axes[0], _along(axes[1:], item)
        elements = (
            _Part(part.path, part.offset + i * stride, element, f"{part.index}[{i}")
            for i in range(count)
        )
        yield from _members(owner, (one for each in elements for one in _flattened(each)), end)


def _numbers(part: _Part, axes: Sequence[Axis], scalar: Scalar) -> HostMember | None:
    steps = list(pairwise([*(stride for _, stride in axes), scalar.size]))
    if any(not inner or outer % inner for outer, inner in steps):
        return None
    lengths = [outer // inner for outer, inner in steps]
    if lengths[-1:] == [1]:
        lengths.pop()
    return HostMember(part.name, part.offset, scalar.dtype, (*(n for n, _ in axes[:1]), *lengths))


def _records(owner: str, part: _Part, axes: Sequence[Axis], record: Record) -> HostMember | None:
    (count, stride), element = axes[0], _along(axes[1:], record)
    if not part.path or extent(element) > stride or (stride | part.offset) % _alignment(record):
        return None
    struct = _struct(f"{owner}.{part.name}", _Part("", 0, element), stride)
    return HostMember(part.name, part.offset, struct, (count,))
