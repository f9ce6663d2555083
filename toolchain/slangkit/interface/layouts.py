"""A type as the source declares it, at the offsets and strides that an artifact has.

The two trees are joined by position, since an artifact may have no names. On its way to an
artifact a type is lowered: a matrix or an array may be wrapped in a struct, a scalar padded to a
vector, a bool made an integer. Where a part of the artifact's type is none of these, the artifact
is right and the declaration is dropped.
"""

from __future__ import annotations

from dataclasses import replace

from slangkit.interface.types import (
    ADDRESS,
    Array,
    DataType,
    Matrix,
    Member,
    Pointer,
    Record,
    Scalar,
    Vector,
    axes_of,
    extent,
)


def as_laid_out(declared: DataType, found: DataType) -> DataType:
    """`declared` has the names, and `found` the layout."""
    return _joined(declared, found, strictly=False) or found


def fits(declared: DataType, found: DataType) -> bool:
    """Whether every part of `found` is a lowered form of that part of `declared`."""
    return _joined(declared, found, strictly=True) is not None


def _joined(declared: DataType, found: DataType, strictly: bool) -> DataType | None:
    if isinstance(found, Record):
        return _record(declared, found, strictly)
    match declared:
        case Array(element) if isinstance(found, Array):
            inner = _joined(element, found.element, strictly)
            return inner and Array(inner, found.count, found.stride)
        case Pointer():
            return _pointer(declared, found)
        case Scalar() | Vector() | Matrix():
            return _numbers(declared, found)
    return None


def _record(declared: DataType, found: Record, strictly: bool) -> DataType | None:
    if len(found.members) == 1 and found.members[0].offset == 0:
        is_wrapper = not isinstance(declared, Record) or len(declared.members) > 1
        if is_wrapper:
            return _joined(declared, found.members[0].type, strictly)
        # A record of one member may be wrapped too. Its member's offset is then one level down.
        if isinstance(inner := found.members[0].type, Record) and fits(declared, inner):
            return _joined(declared, inner, strictly)
    if not isinstance(declared, Record) or len(declared.members) != len(found.members):
        return None
    members = []
    for named, placed in zip(declared.members, found.members, strict=True):
        held = _joined(named.type, placed.type, strictly)
        if held is None and strictly:
            return None
        members.append(Member(named.name, placed.offset, held or placed.type))
    return Record(tuple(members), declared.name)


def _pointer(declared: Pointer, found: DataType) -> Pointer | None:
    if not isinstance(found, Pointer):
        return declared if extent(found) == ADDRESS.size else None
    if declared.target is None or found.target is None:
        return declared
    return Pointer(as_laid_out(declared.target, found.target), found.stride or declared.stride)


def _numbers(declared: Scalar | Vector | Matrix, found: DataType) -> DataType | None:
    axes, item = axes_of(found)
    named = declared if isinstance(declared, Scalar) else declared.element
    if not isinstance(item, Scalar):
        return None
    if named.boolean:
        scalar = Scalar(f"u{8 * item.size}", boolean=True)
    elif named.size == item.size:
        scalar = named
    else:
        return None
    if isinstance(declared, Matrix):
        return _matrix(replace(declared, element=scalar), found) if len(axes) == 2 else None
    lanes = found.count if isinstance(found, Vector) else 1
    if isinstance(found, (Array, Matrix)):
        return None
    if isinstance(declared, Vector):
        return Vector(scalar, declared.count) if declared.count <= lanes else None
    return scalar


def _matrix(declared: Matrix, found: DataType) -> Matrix | None:
    if isinstance(found, Matrix):
        # What Slang calls a row, SPIR-V and WGSL call a column.
        if (found.columns, found.rows) != (declared.rows, declared.columns):
            return None
        return replace(declared, row_stride=found.column_stride, column_stride=found.row_stride)
    # It is an array of vectors: of its rows, or of its columns if it is column-major.
    (count, stride), (_, step) = axes_of(found)[0]
    if declared.row_stride < declared.column_stride:
        fitting, strides = count == declared.columns, (step, stride)
    else:
        fitting, strides = count == declared.rows, (stride, step)
    return replace(declared, row_stride=strides[0], column_stride=strides[1]) if fitting else None
