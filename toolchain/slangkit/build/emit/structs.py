"""Constant blocks as structs of plain members, for languages that lay memory out as C does.

All padding is explicit, so no compiler's alignment rules take part. Axes come in memory order,
each as long as its stride makes room for: a column-major `float3x3` is `[3][4]`, column first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from slangkit.build.emit.identifiers import distinct
from slangkit.core import dtypes
from slangkit.interface.model import ConstantBlock, Field, Interface
from slangkit.spirv.types import round_up


@dataclass(frozen=True)
class Member:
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
    #: The block's name; for an element, its array's path from there.
    name: str
    size: int
    members: tuple[Member, ...]

    def named(self, spell: Callable[[str], str]) -> list[tuple[str, Member]]:
        """Each member with its identifier."""
        names = distinct((member.name for member in self.members if member.name), spell)
        padding = "_padding"
        while any(name.startswith(padding) for name in names.values()):
            padding += "x"
        return [(names.get(m.name) or f"{padding}{m.offset}", m) for m in self.members]


def structs_of(interface: Interface) -> list[Struct]:
    """One for each block, after those of its arrays' elements."""
    return [struct for block in interface.constants for struct in _innermost_first(_block(block))]


def _innermost_first(struct: Struct) -> Iterator[Struct]:
    for member in struct.members:
        if isinstance(member.type, Struct):
            yield from _innermost_first(member.type)
    yield struct


def _block(block: ConstantBlock) -> Struct:
    name = block.name
    if block.kind == "inline" and block.argument is not None:  # CUDA has one for each argument
        name += f".{block.argument}"
    fields = [replace(f, name=f.name or "value") for f in block.fields if all(f.shape)]
    alignment = max((dtypes.size(field.dtype) for field in fields), default=1)
    size = max([block.size, 1, *map(_end, fields)])
    return _struct(name, [_in_memory_order(field) for field in fields], round_up(size, alignment))


def _in_memory_order(field: Field) -> Field:
    axes = sorted(zip(field.strides, field.shape, strict=True), reverse=True)
    return replace(field, strides=tuple(s for s, _ in axes), shape=tuple(n for _, n in axes))


def _end(field: Field) -> int:
    reach = sum((n - 1) * stride for n, stride in zip(field.shape, field.strides, strict=True))
    return field.offset + reach + dtypes.size(field.dtype)


def _struct(name: str, fields: Sequence[Field], size: int) -> Struct:
    members, position = [], 0
    for member in [*_members(name, fields, size), Member("", size, "u8", (0,))]:
        if member.offset > position:
            members.append(Member("", position, "u8", (member.offset - position,)))
        if member.name and member.offset >= position:  # explicit offsets can overlap
            members.append(member)
            position = member.end
    return Struct(name, size, tuple(members))


def _members(owner: str, fields: Sequence[Field], limit: int) -> Iterator[Member]:
    """Fields whose spans overlap are the leaves of one array of structs."""
    groups: list[list[Field]] = []
    for field in sorted(fields, key=lambda field: field.offset):
        if groups and field.offset < max(map(_end, groups[-1])):
            groups[-1].append(field)
        else:
            groups.append([field])
    ends = [*(group[0].offset for group in groups[1:]), limit]
    for group, end in zip(groups, ends, strict=False):
        member = _array(group[0]) if len(group) == 1 else _array_of_structs(owner, group)
        if member and member.end <= end:
            yield member
        elif any(field.shape for field in group):
            # The next field lies in the last element's padding, so each element stands alone.
            yield from _members(owner, [one for field in group for one in _elements(field)], end)
        else:
            yield Member(group[0].name, group[0].offset, group[0].dtype)


def _array(field: Field) -> Member | None:
    steps = list(pairwise([*field.strides, dtypes.size(field.dtype)]))
    if any(not inner or outer % inner for outer, inner in steps):
        return None
    inner = [outer // inner for outer, inner in steps]
    inner = inner[:-1] if inner[-1:] == [1] else inner
    return Member(field.name, field.offset, field.dtype, (*field.shape[:1], *inner))


def _array_of_structs(owner: str, group: Sequence[Field]) -> Member | None:
    first = group[0]
    paths = zip(*(field.name.split(".")[:-1] for field in group), strict=False)
    name = ".".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, paths))
    if not name or not first.shape or len({(f.shape[:1], f.strides[:1]) for f in group}) > 1:
        return None
    leaves = [
        Field(f.name[len(name) + 1 :], f.dtype, f.offset - first.offset, f.shape[1:], f.strides[1:])
        for f in group
    ]
    alignment = max(dtypes.size(field.dtype) for field in group)
    if max(map(_end, leaves)) > first.strides[0] or (first.strides[0] | first.offset) % alignment:
        return None
    element = _struct(f"{owner}.{name}", leaves, first.strides[0])
    return Member(name, first.offset, element, first.shape[:1])


def _elements(field: Field) -> list[Field]:
    if not field.shape:
        return [field]
    inner = replace(field, shape=field.shape[1:], strides=field.strides[1:])
    return [
        replace(inner, name=f"{field.name}[{i}", offset=field.offset + i * field.strides[0])
        for i in range(field.shape[0])
    ]
