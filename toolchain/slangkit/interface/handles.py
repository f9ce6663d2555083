"""The elements of the buffers that a kernel reaches through descriptor handles.

Reflection takes a handle for two integers, so these types come from the SPIR-V alone. That keeps
the names of structs and fields, but a `bool` in a buffer is an integer there.
"""

from __future__ import annotations

import re

from slangkit.interface.join import ReflectedVariable
from slangkit.interface.layouts import as_laid_out
from slangkit.interface.types import Array, DataType, Matrix, Member, Record, extent
from slangkit.spirv.module import Module
from slangkit.spirv.types import Type, round_up

#: What Slang adds to a struct's name for each layout.
_LAYOUT_SUFFIX = re.compile(r"_(std430|std140|natural|c)(_\d+)?$")
#: How the names of the structs begin that Slang wraps around an array or a matrix.
_WRAPPERS = ("_Array_", "_MatrixStorage_")


def view_of(module: Module, pointer: Type, variable: ReflectedVariable) -> Array | None:
    """Each buffer of a heap as an array of the source's elements. A constant buffer has one.

    `pointer` is the type of the heap's variable in the module.
    """
    contents, block = variable.type, pointer
    if not isinstance(contents, Record):
        return None
    while block.element:
        block = block.element
    if variable.descriptor == "uniform-buffer":
        return Array(_as_in_source(module, block, contents), 1, round_up(extent(contents), 16))
    array = contents.members[0].type if len(contents.members) == 1 else None
    if not isinstance(array, Array) or array.count:
        return None
    view = _as_in_source(module, block.members[0].type, array)
    return view if isinstance(view, Array) else None


def _as_in_source(module: Module, of: Type, found: DataType) -> DataType:
    return as_laid_out(_as_declared(module, of, found), found)


def _as_declared(module: Module, of: Type, found: DataType) -> DataType:
    """The type with the source's names and shape. `found` is `of`, as the SPIR-V lays it out."""
    if isinstance(found, Matrix):
        # What Slang calls a row, SPIR-V calls a column.
        return Matrix(
            found.element, found.columns, found.rows, found.column_stride, found.row_stride
        )
    if isinstance(found, Array) and of.element:
        return Array(_as_declared(module, of.element, found.element), found.count, found.stride)
    if not isinstance(found, Record):
        return found
    members = tuple(
        Member(
            placed.name or f"value{index}",
            placed.offset,
            _as_declared(module, own.type, placed.type),
        )
        for index, (own, placed) in enumerate(zip(of.members, found.members, strict=True))
    )
    name = module.names.get(of.id, "")
    if name.startswith(_WRAPPERS):
        return members[0].type
    return Record(members, _LAYOUT_SUFFIX.sub("", name).rpartition(".")[2])
