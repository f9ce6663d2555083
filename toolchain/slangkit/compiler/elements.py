"""A structured buffer's element as the SPIR-V lays it out.

Slang's reflection ignores a layout that the source spells out, as in
`StructuredBuffer<T, ScalarDataLayout>`, though the code follows it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from slangkit.core import dtypes
from slangkit.interface.model import Binding, Field
from slangkit.spirv.types import Type

Leaf = tuple[int, tuple[int, ...]]


def as_laid_out(binding: Binding, resource: Type | None) -> Binding:
    """`resource` is the variable's type: a block around the array, or a heap of such blocks."""
    while resource and resource.element:
        resource = resource.element
    if not (binding.element and resource and resource.members):
        return binding
    member = resource.members[0]
    if not (member.type.element and member.type.stride):
        return binding
    leaves = list(_leaves(member.type.element, 0, (), member.matrix_stride))
    if len(leaves) != len(binding.element):
        return binding
    fields = tuple(map(_moved, binding.element, leaves))
    return replace(binding, stride=member.type.stride, element=fields)


def _leaves(
    of: Type, offset: int, strides: tuple[int, ...], matrix_stride: int | None
) -> Iterator[Leaf]:
    """The offset and strides of each field, in the order of reflection's."""
    if of.kind == "Struct":
        for member in of.members:
            start = offset + (member.offset or 0)
            yield from _leaves(member.type, start, strides, member.matrix_stride)
    elif of.element and of.kind in ("Array", "Matrix", "Vector"):
        step = {"Array": of.stride, "Matrix": matrix_stride}.get(of.kind) or dtypes.size(of.dtype)
        yield from _leaves(of.element, offset, (*strides, step), matrix_stride)
    else:
        yield offset, strides


def _moved(field: Field, leaf: Leaf) -> Field:
    offset, strides = leaf
    if len(strides) != len(field.strides):  # an axis of one, which SPIR-V has no type for
        return replace(field, offset=offset)
    if len(strides) > 1 and field.strides[-2] < field.strides[-1]:  # a column-major matrix
        strides = (*strides[:-2], strides[-1], strides[-2])
    return replace(field, offset=offset, strides=strides)
