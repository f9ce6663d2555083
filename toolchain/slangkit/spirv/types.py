"""A module's types with their layouts, and the values of its scalar constants."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import cache

from slangkit.core import dtypes
from slangkit.spirv import folding, names
from slangkit.spirv.module import Instruction, Module, distrusting

_STRUCT_CODES = {"f16": "e", "f32": "f", "f64": "d"}


@dataclass(frozen=True, eq=False)
class StructMember:
    name: str
    type: Type
    #: None outside buffers, where SPIR-V fixes no layout.
    offset: int | None
    matrix_stride: int | None
    row_major: bool


@dataclass(frozen=True, eq=False)
class Type:
    id: int
    #: The opcode without "Type": Bool, Int, Float, Vector, Matrix, Array, RuntimeArray, ...
    kind: str
    #: A scalar's dtype, or "bool". For a vector or any matrix, that of its scalars.
    dtype: str = ""
    #: What a vector, matrix or array is made of, or what a pointer points to.
    element: Type | None = None
    #: Components, columns or elements. Specialization constants count at their defaults.
    count: int = 0
    stride: int | None = None
    members: tuple[StructMember, ...] = ()
    storage: str = ""
    #: The operands as declared, for what the fields above leave out.
    args: tuple[int, ...] = ()


@distrusting()
def read_types(module: Module) -> dict[int, Type]:
    types: dict[int, Type] = {}
    for instruction in module.globals.values():
        if instruction.op.startswith("Type"):
            types[instruction.id] = _read_type(module, types, instruction)
    return types


def _read_type(module: Module, types: dict[int, Type], instruction: Instruction) -> Type:
    kind, result, args = instruction.op[4:], instruction.id, instruction.args

    def known(type_id: int) -> Type:
        # A pointer can be used before it is declared, and a type can be one that we lack.
        return types.get(type_id) or Type(type_id, "Opaque")

    stride = _number(module.decorations[result], "ArrayStride")
    if kind == "Bool":
        return Type(result, kind, "bool")
    if kind == "Int":
        return Type(result, kind, f"{'i' if args[1] else 'u'}{args[0]}")
    if kind == "Float":
        is_bfloat = args[1:] == (0,)
        return Type(result, kind, "bf16" if is_bfloat else f"f{args[0]}", args=args)
    if kind in ("Vector", "Matrix"):
        return Type(result, kind, known(args[0]).dtype, known(args[0]), args[1])
    if kind == "CooperativeMatrixKHR":
        return Type(result, kind, known(args[0]).dtype, known(args[0]), args=args)
    if kind in ("Array", "RuntimeArray"):
        count = (integer_value(module, types, args[1]) or 0) if kind == "Array" else 0
        return Type(result, kind, element=known(args[0]), count=count, stride=stride, args=args)
    if kind == "Pointer":
        storage = names.STORAGE_CLASSES.get(args[0], str(args[0]))
        return Type(result, kind, element=known(args[1]), stride=stride, storage=storage)
    if kind == "Struct":
        members = (_member(module, result, i, known(member)) for i, member in enumerate(args))
        return Type(result, kind, members=tuple(members))
    return Type(result, kind, args=args)


def _member(module: Module, struct_id: int, index: int, member_type: Type) -> StructMember:
    marks = module.member_decorations[struct_id, index]
    name = module.member_names.get((struct_id, index), f"member{index}")
    offset, matrix_stride = _number(marks, "Offset"), _number(marks, "MatrixStride")
    return StructMember(name, member_type, offset, matrix_stride, "RowMajor" in marks)


def _number(marks: dict[str, tuple[int, ...]], name: str) -> int | None:
    return marks[name][0] if marks.get(name) else None


def scalar_value(module: Module, types: dict[int, Type], constant: int) -> int | float | None:
    """A scalar constant's value, or a specialization constant's default. Else None."""
    instruction = module.globals.get(constant)
    op = instruction.op.removeprefix("Spec") if instruction else ""
    if op in ("ConstantTrue", "ConstantFalse"):
        return op == "ConstantTrue"
    if instruction is None or op != "Constant":
        return None
    dtype = types[instruction.type].dtype
    raw = struct.pack(f"<{len(instruction.args)}I", *instruction.args)[: dtypes.size(dtype)]
    if dtype == "bf16":
        raw, dtype = b"\0\0" + raw, "f32"
    if dtype in _STRUCT_CODES:
        return float(struct.unpack("<" + _STRUCT_CODES[dtype], raw)[0])
    return int.from_bytes(raw, "little", signed=dtype[0] == "i")


def integer_value(module: Module, types: dict[int, Type], constant: int) -> int | None:
    """An integer or a bool, which may be worked out from specialization constants' defaults."""

    @cache
    def value_of(result: int) -> int | None:
        instruction = module.globals.get(result)
        if instruction is None or instruction.op != "SpecConstantOp":
            value = scalar_value(module, types, result)
            return value if isinstance(value, int) else None
        op = names.OPCODES[instruction.args[0]][0]
        if op not in folding.OPERATIONS:
            return None
        operands = []
        for operand in instruction.args[1:]:
            if (known := value_of(operand)) is None:
                return None
            operands.append((known, types[module.globals[operand].type].dtype))
        return folding.fold(op, operands, types[instruction.type].dtype)

    return value_of(constant)


def natural_layout(of: Type) -> tuple[int, int]:
    """Size and alignment where SPIR-V fixes none, as in shared memory: std430's rules."""
    if of.kind == "Struct":
        size, alignment = 0, 1
        for member in of.members:
            member_size, member_alignment = natural_layout(member.type)
            size = round_up(size, member_alignment) + member_size
            alignment = max(alignment, member_alignment)
        return round_up(size, alignment), alignment
    if of.element is None or of.kind == "Pointer":
        size = 4 if of.dtype == "bool" else dtypes.size(of.dtype) if of.dtype else 8
        return size, size
    size, alignment = natural_layout(of.element)
    if of.kind == "Vector":
        return size * of.count, size * (4 if of.count == 3 else of.count)
    return round_up(size, alignment) * of.count, alignment


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
