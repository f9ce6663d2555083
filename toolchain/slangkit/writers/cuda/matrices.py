"""Cooperative matrices as the fragments that tensor cores take.

A fragment is a grid of 8 x 8 blocks, and each lane holds two neighbours of every block: lane `l`
has elements `2 * (l % 4)` and the next of line `l / 4`. The lines are rows, but for the right
operand of a product, where they are columns. `ldmatrix` fills four blocks at once, and `mma`
multiplies two by two blocks with two more. Lane by lane, a fragment is an array like any other.
"""

from __future__ import annotations

from collections.abc import Sequence

from slangkit.spirv.types import Type
from slangkit.writers.cuda import built_ins
from slangkit.writers.cuda.draft import CudaDraft
from slangkit.writers.cuda.references import CudaReference
from slangkit.writers.cuda.values import (
    NARROW_FLOATS,
    Value,
    binary,
    bits_of,
    convert,
    listed,
    uint,
)
from slangkit.writers.structured.pointers import ARRAYS
from slangkit.writers.structured.tree import Op

_RIGHT_OPERAND = 1
#: An array in shared memory, and an index into it.
SharedPlace = tuple[CudaReference, Value]


def load(
    out: CudaDraft,
    of: Type,
    place: CudaReference,
    operands: Sequence[Value],
    in_shared: SharedPlace | None,
) -> Value:
    """`operands` are the layout and the stride."""
    template, rest = _transfer(out, of, place, operands)
    rows, columns = out.matrix_shape(of)
    if in_shared is None or of.dtype not in NARROW_FLOATS or rows % 16 or columns % 16:
        return Value(f"sk_load_fragment<{template}>((char*){place.address()}, {rest})", of)
    # With an offset of 32 bits, the compiler folds its constants into the instructions.
    array, index = in_shared
    offset = binary(convert(index, "u32"), "*", uint(_unit_bytes(out, place)))
    template += ", false" if out.symbols.known(of.args[4]) == _RIGHT_OPERAND else ", true"
    return Value(f"sk_load_blocks<{template}>({array.address()}, {offset.text}, {rest})", of)


def store(out: CudaDraft, value: Value, place: CudaReference, operands: Sequence[Value]) -> None:
    template, rest = _transfer(out, value.type, place, operands)
    out.line(f"sk_store_fragment<{template}>((char*){place.address()}, {rest}, {value.text});")


def _transfer(
    out: CudaDraft, of: Type, place: CudaReference, operands: Sequence[Value]
) -> tuple[str, str]:
    """A helper's template arguments, and its arguments that follow the address."""
    layout, stride = operands[:2]
    if layout.number not in (0, 1):
        raise out.refuse("cooperative matrices in this layout")
    lines, length = out.matrix_shape(of)
    by_columns = out.symbols.known(of.args[4]) == _RIGHT_OPERAND
    if by_columns:
        lines, length = length, lines
    is_across = "true" if bool(layout.number) != by_columns else "false"
    pitch = binary(convert(stride, "u32"), "*", uint(_unit_bytes(out, place)))
    template = f"{out.type_name(out.part_type(of, 0))}, {lines}, {length}, {is_across}"
    return template, f"{pitch.text}, {built_ins.lane(out).text}"


def _unit_bytes(out: CudaDraft, place: CudaReference) -> int:
    """The size of what a stride counts."""
    unit = place.type
    while unit.kind in ARRAYS:
        unit = out.part_type(unit, 0)
    if unit.kind not in ("Int", "Float", "Vector") or unit.count == 3:
        raise out.refuse("cooperative matrices in an array of this type")
    return bits_of(unit.dtype) // 8 * (unit.count or 1)


def multiply_add(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    a, b, c = operands
    (rows, depth), (_, columns) = out.matrix_shape(a.type), out.matrix_shape(b.type)
    if a.dtype not in NARROW_FLOATS or b.dtype != a.dtype or rows % 16 or depth % 16:
        raise out.refuse("products of cooperative matrices but for f16 and bf16 in tiles of 16")
    totals = Type(-1, c.type.kind, "f32", convert(uint(0), "f32").type, args=c.type.args)
    if c.dtype != "f32":
        c = out.lanewise(totals, lambda x: convert(x, "f32"), c)
    product = Value(f"sk_multiply_add<{rows}, {columns}, {depth}>({listed([a, b, c])})", totals)
    if op.type.dtype == "f32":
        return product._replace(type=op.type)
    return out.lanewise(op.type, lambda x: convert(x, op.type.dtype), product)
