"""The elements of the structured buffers that a kernel reaches through descriptor handles.

Reflection takes a handle for two integers, so these types come from the SPIR-V alone. That keeps
the names of structs and fields, but a `bool` in a buffer is an integer there.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from slangkit.interface.layouts import as_laid_out
from slangkit.interface.model import Binding
from slangkit.interface.packing import Packing
from slangkit.interface.spirv import _data_type
from slangkit.interface.types import Array, DataType, Matrix, Member, Record
from slangkit.spirv.module import Module
from slangkit.spirv.types import Type, read_types

#: What Slang adds to a struct's name for each layout.
_LAYOUT_SUFFIX = re.compile(r"_(std430|std140|natural|c)(_\d+)?$")
#: How the names of the structs begin that Slang wraps around an array or a matrix.
_WRAPPERS = ("_Array_", "_MatrixStorage_")


def elements_behind(heap: Binding, module: Module) -> Iterator[Packing]:
    """One for each type as which the module views that heap's buffers."""
    types = read_types(module)
    for variable in module.globals.values():
        marks = module.decorations.get(variable.id, {})
        if (marks.get("DescriptorSet"), marks.get("Binding")) != ((heap.set,), (heap.binding,)):
            continue
        block = types[variable.type]
        while block.element:
            block = block.element
        if len(block.members) != 1:
            continue
        (contents,) = block.members
        array = contents.type
        if array.kind == "RuntimeArray" and array.element and array.stride:
            found = _data_type(array.element, contents, types)
            declared = _as_declared(module, array.element, found)
            yield Packing(as_laid_out(declared, found), array.stride)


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
