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
from slangkit.writers.cuda.draft import Draft
from slangkit.writers.cuda.references import Reference
from slangkit.writers.cuda.values import (
    NARROW_FLOATS,
    Value,
    binary,
    bits_of,
    convert,
    listed,
    uint,
)
from slangkit.writers.structured.tree import Op

_RIGHT_OPERAND = 1


def load(
    out: Draft, of: Type, place: Reference, operands: Sequence[Value], is_shared: bool
) -> Value:
    """`operands` are the layout and the stride."""
    lines, length, template, arguments = _transfer(out, of, place, operands)
    is_fast = is_shared and of.dtype in NARROW_FLOATS and lines * length % 256 == 0
    helper = "sk_load_blocks" if is_fast else "sk_load_fragment"
    return Value(f"{helper}<{template}>({arguments})", of)


def store(out: Draft, value: Value, place: Reference, operands: Sequence[Value]) -> None:
    _, _, template, arguments = _transfer(out, value.type, place, operands)
    out.line(f"sk_store_fragment<{template}>({arguments}, {value.text});")


def _transfer(
    out: Draft, of: Type, place: Reference, operands: Sequence[Value]
) -> tuple[int, int, str, str]:
    """How many lines there are, their length, and a helper's two lists of arguments."""
    layout, stride = operands[:2]
    unit = place.type
    while unit.kind in ("Array", "RuntimeArray") and unit.element:
        unit = unit.element
    if (
        layout.number not in (0, 1)
        or unit.kind not in ("Int", "Float", "Vector")
        or unit.count == 3
    ):
        raise out.refuse("cooperative matrices in this layout")
    lines, length = out.matrix_shape(of)
    by_columns = out.symbols.known(of.args[4]) == _RIGHT_OPERAND
    if by_columns:
        lines, length = length, lines
    is_across = "true" if bool(layout.number) != by_columns else "false"
    pitch = binary(convert(stride, "u32"), "*", uint(bits_of(unit.dtype) // 8 * (unit.count or 1)))
    template = f"{out.type_name(out.part_type(of, 0))}, {lines}, {length}, {is_across}"
    arguments = f"(char*){place.address()}, {pitch.text}, {built_ins.lane(out).text}"
    return lines, length, template, arguments


def multiply_add(out: Draft, op: Op, operands: Sequence[Value]) -> Value:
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
