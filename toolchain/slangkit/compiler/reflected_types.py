"""Slang's type layouts as the type tree. Each `layout` is a handle of the reflection API."""

from __future__ import annotations

from slangkit.compiler.library import library
from slangkit.core.findings import compile_error
from slangkit.interface.formats import FORMATS
from slangkit.interface.images import format_name
from slangkit.interface.types import (
    Access,
    Array,
    DataType,
    Dimension,
    Image,
    Matrix,
    Member,
    Pointer,
    Record,
    Scalar,
    Vector,
)

# The numbers in this file are those of slang.h.
STRUCT, ARRAY, MATRIX, VECTOR, SCALAR, CONSTANT_BUFFER, RESOURCE, SAMPLER = range(1, 9)
TEXTURE_BUFFER, STORAGE_BLOCK, PARAMETER_BLOCK, POINTER, ENUM = 9, 10, 11, 18, 20
#: The category of layout that is counted in bytes.
UNIFORM = 8
#: The kinds of type that a host binds, where the others are bytes that it writes.
RESOURCE_KINDS = (RESOURCE, SAMPLER, TEXTURE_BUFFER, STORAGE_BLOCK)
BLOCK_KINDS = (CONSTANT_BUFFER, PARAMETER_BLOCK)

_COLUMN_MAJOR, _BOOL, _UNKNOWN_SIZE = 2, 2, 2**64 - 2
_DTYPES = dict(enumerate(["i32", "u32", "i64", "u64", "f16", "f32", "f64"], 3))
_DTYPES |= dict(enumerate(["i8", "u8", "i16", "u16", "i64", "u64", "bf16", "u8", "u8"], 10))

#: By the low four bits of a resource's shape.
DIMENSIONS: dict[int, Dimension] = {
    1: "1d",
    2: "2d",
    3: "3d",
    4: "cube",
    5: "buffer",
    10: "subpass",
}
_SHADOW, _ARRAYED, _MULTISAMPLED = 0x20, 0x40, 0x80
_ACCESS: dict[int, Access] = {0: "read", 1: "read", 6: "write"}
_FORMATS = """
    unknown rgba32f rgba16f rg32f rg16f r11f_g11f_b10f r32f r16f rgba16 rgb10_a2 rgba8 rg16 rg8 r16
    r8 rgba16_snorm rgba8_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i rg32i
    rg16i rg8i r32i r16i r8i rgba32ui rgba16ui rgb10_a2ui rgba8ui rg32ui rg16ui rg8ui r32ui r16ui
    r8ui r64ui r64i bgra8
"""
_FORMAT_NAMES = dict(enumerate(map(format_name, _FORMATS.split())))


def name_of(variable: int) -> str:
    api = library().reflect
    return str((api.Variable_GetName(api.VariableLayout_GetVariable(variable)) or b"").decode())


def fields_in(layout: int) -> list[int]:
    """A struct's variables."""
    api = library().reflect
    count = api.TypeLayout_GetFieldCount(layout)
    return [api.TypeLayout_GetFieldByIndex(layout, index) for index in range(count)]


def length_of(layout: int) -> int:
    """An array's length; 0 if it has no bound."""
    api = library().reflect
    # Asked for the length of such an array, Slang would end the process.
    if api.TypeLayout_GetSize(layout, UNIFORM) == _UNKNOWN_SIZE:
        raise compile_error(
            "an array in a buffer or a block has a length that only the pipeline knows",
            hint="size it with a macro or a `static const`, not with a specialization constant",
        )
    count = int(api.Type_GetElementCount(api.TypeLayout_GetType(layout)))
    return count if count < 2**31 - 1 else 0


def data_type(layout: int, follow_pointers: bool = True) -> DataType | None:
    """The plain data in a type; None if it has none."""
    api = library().reflect
    kind, size = api.TypeLayout_getKind(layout), api.TypeLayout_GetSize(layout, UNIFORM)
    if kind in RESOURCE_KINDS or kind in BLOCK_KINDS or not size:
        return None
    if kind in (SCALAR, ENUM):
        return scalar_type(layout, size)
    if kind == VECTOR:
        count = api.Type_GetElementCount(api.TypeLayout_GetType(layout))
        return Vector(scalar_type(layout, size // count), count)
    if kind == MATRIX:
        return _matrix(layout)
    if kind == POINTER:
        return _pointer(layout) if follow_pointers else Pointer()
    if kind == ARRAY:
        element = data_type(api.TypeLayout_GetElementTypeLayout(layout), follow_pointers)
        stride = api.TypeLayout_GetElementStride(layout, UNIFORM)
        return element and Array(element, length_of(layout), stride)
    if kind == STRUCT and (variables := fields_in(layout)):
        return _record(layout, variables, follow_pointers)
    # Reflection does not look inside an interface's value. The artifact does.
    return Record(())


def _record(layout: int, variables: list[int], follow_pointers: bool) -> Record | None:
    api, members = library().reflect, []
    for index, variable in enumerate(variables):
        if held := data_type(api.VariableLayout_GetTypeLayout(variable), follow_pointers):
            offset = api.VariableLayout_GetOffset(variable, UNIFORM)
            # The members of a tuple or an optional have no names.
            members.append(Member(name_of(variable) or f"value{index}", offset, held))
    of = api.TypeLayout_GetType(layout)
    name = (api.Type_GetName(of) if of else None) or b""
    return Record(tuple(members), name.decode()) if members else None


def scalar_type(layout: int, size: int) -> Scalar:
    """`size` is needed for a bool or an enum, whose type does not give it."""
    api = library().reflect
    number = api.Type_GetScalarType(api.TypeLayout_GetType(layout))
    return Scalar(_DTYPES.get(number, f"u{8 * size}"), number == _BOOL)


def _matrix(layout: int) -> Matrix:
    api = library().reflect
    of, scalar = api.TypeLayout_GetType(layout), scalar_type(layout, 4)
    rows, columns = api.Type_GetRowCount(of), api.Type_GetColumnCount(of)
    padded = api.TypeLayout_GetStride(layout, UNIFORM)
    if api.TypeLayout_GetMatrixLayoutMode(layout) == _COLUMN_MAJOR:
        return Matrix(scalar, rows, columns, scalar.size, padded // columns)
    return Matrix(scalar, rows, columns, padded // rows, scalar.size)


def _pointer(layout: int) -> Pointer:
    api = library().reflect
    pointee = api.TypeLayout_GetElementTypeLayout(layout)
    target = data_type(pointee, follow_pointers=False) if pointee else None
    if target is None:
        return Pointer()
    return Pointer(target, api.TypeLayout_GetStride(pointee, UNIFORM))


def plain_format(layout: int) -> str | None:
    """The format whose texels are exactly an image's element type, which CUDA's surfaces hold."""
    api = library().reflect
    texel = api.Type_GetResourceResultType(api.TypeLayout_GetType(layout))
    channels = {0: "r", 1: "r", 2: "rg", 4: "rgba"}.get(api.Type_GetElementCount(texel))
    dtype = _DTYPES.get(api.Type_GetScalarType(texel), "bf16")
    encoding = {"f": "float", "u": "uint", "i": "sint"}.get(dtype[0])
    name = f"{channels}{dtype[1:]}{encoding}"
    return name if name in FORMATS else None


def image_type(layout: int, variable: int) -> Image:
    """The format is an attribute of the variable, not of its type."""
    api = library().reflect
    of = api.TypeLayout_GetType(layout)
    shape, texel = api.Type_GetResourceShape(of), api.Type_GetResourceResultType(of)
    access = _ACCESS.get(api.Type_GetResourceAccess(of), "read-write")
    format = _FORMAT_NAMES.get(api.VariableLayout_GetImageFormat(variable))
    return Image(
        DIMENSIONS[shape & 0xF],
        _DTYPES.get(api.Type_GetScalarType(texel) if texel else 0, "f32"),
        access,
        arrayed=bool(shape & _ARRAYED),
        multisampled=bool(shape & _MULTISAMPLED),
        depth=bool(shape & _SHADOW),
        format=None if access == "read" else format,
    )
