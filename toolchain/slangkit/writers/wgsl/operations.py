"""Every operation that only computes a value, as an expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from slangkit.spirv.types import Type
from slangkit.writers.structured.tree import VOID, Op
from slangkit.writers.wgsl import floats, integers, subgroups
from slangkit.writers.wgsl.conversions import by_lane, reinterpret, resize, to_float, to_integer
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    CONSTANT,
    WIDE,
    Expr,
    as_index,
    binary,
    call,
    component,
    select,
    shape,
    signed,
    suffixed,
    unary,
    vector,
)


def part(out: WgslDraft, whole: Expr, of: Type, index: int) -> tuple[Expr, Type]:
    """A member, element, column or lane of a value or a variable, with its type."""
    if of.kind == "Struct":
        inner = of.members[index].type
        return suffixed(whole, "." + out.member_name(of, index), *shape(inner)), inner
    inner = of.element or VOID
    if of.kind == "Vector":
        return component(whole, index), inner
    return suffixed(whole, f"[{index}]", *shape(inner)), inner


def element(out: WgslDraft, whole: Expr, of: Type, index: Expr) -> Expr:
    """As `part`, for an index that may be known only at run time, or lie out of range."""
    if index.value is not None and 0 <= index.value < (len(of.members) or of.count):
        return part(out, whole, of, int(index.value))[0]
    index = out.at_run_time(as_index(index) if index.dtype in WIDE else index)
    return Expr(f"{whole.within(0)}[{index.text}]", *shape(of.element or VOID))


def _extract(out: WgslDraft, op: Op, types: Sequence[Type], whole: Expr) -> Expr:
    of = types[0]
    for index in op.literals:
        whole, of = part(out, whole, of, index)
    return whole


def _insert(out: WgslDraft, op: Op, types: Sequence[Type], value: Expr, whole: Expr) -> Expr:
    return assign_part(out, op, value, out.bind(whole, keyword="var"))


def assign_part(out: WgslDraft, op: Op, value: Expr, variable: Expr) -> Expr:
    """Carry a `CompositeInsert` out on a variable."""
    out.line(f"{_extract(out, op, [op.type], variable).text} = {value.text};")
    return variable


def _insert_at(
    out: WgslDraft, op: Op, types: Sequence[Type], whole: Expr, value: Expr, index: Expr
) -> Expr:
    copy = out.bind(whole, keyword="var")
    out.line(f"{element(out, copy, op.type, index).text} = {value.text};")
    return copy


def _copy(out: WgslDraft, value: Expr, have: Type, want: Type) -> Expr:
    """The same value in a type that differs only in layout, which WGSL's values lack."""
    if out.type_name(have) == out.type_name(want):
        return value
    value, parts = out.reusable(value), []
    for index in range(len(want.members) or want.count):
        inner = want.members[index].type if want.members else want.element or VOID
        parts.append(_copy(out, *part(out, value, have, index), inner))
    return out.construct(want, parts)


def construct(out: WgslDraft, op: Op, *parts: Expr) -> Expr:
    if op.name.endswith("ReplicateEXT"):
        parts = (out.reusable(parts[0]),) * (len(op.type.members) or op.type.count)
    if op.type.kind != "Vector":
        return out.construct(op.type, list(parts))
    if op.type.dtype in WIDE:
        held = [p if p.lanes == 1 else out.reusable(p) for p in parts]
        return vector([component(p, lane) for p in held for lane in range(p.lanes)])
    return vector(parts)


def _shuffle(out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    picks = [0 if pick == 0xFFFFFFFF else pick for pick in op.literals]
    if max(picks) < a.lanes and a.dtype not in WIDE:
        return suffixed(a, "." + "".join("xyzw"[pick] for pick in picks), a.dtype, len(picks))
    a, b = out.reusable(a), out.reusable(b)
    return vector([component(a, p) if p < a.lanes else component(b, p - a.lanes) for p in picks])


def _select(out: WgslDraft, op: Op, condition: Expr, a: Expr, b: Expr) -> Expr:
    if a.lanes:
        return select(condition, a, b)
    chosen = out.bind(b, keyword="var")
    out.line(f"if {condition.text} {{ {chosen.text} = {a.text}; }}")
    return chosen


def _bitcast(out: WgslDraft, op: Op, value: Expr) -> Expr:
    return reinterpret(out, value, *shape(op.type))


def _logical(operator: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    return binary(a, operator, b)


_LANEWISE: dict[str, Callable[..., Expr]] = {
    **integers.LANEWISE,
    "Select": _select,
    "UConvert": lambda out, op, a: resize(out, signed(a, "u"), op.type.dtype),
    "SConvert": lambda out, op, a: resize(out, signed(a, "i"), op.type.dtype),
    "FConvert": lambda out, op, a: to_float(out, a, op.type.dtype),
    "ConvertUToF": lambda out, op, a: to_float(out, signed(a, "u"), op.type.dtype),
    "ConvertSToF": lambda out, op, a: to_float(out, signed(a, "i"), op.type.dtype),
    "ConvertFToU": lambda out, op, a: to_integer(out, a, op.type.dtype),
    "ConvertFToS": lambda out, op, a: signed(
        to_integer(out, a, "i" + op.type.dtype[1:]), op.type.dtype[0]
    ),
}
_WHOLE: dict[str, Callable[..., Expr]] = {
    **integers.WHOLE,
    **floats.OPERATIONS,
    **dict.fromkeys(("Bitcast", "PackDouble2x32", "UnpackDouble2x32"), _bitcast),
    **dict.fromkeys(("CompositeConstruct", "CompositeConstructReplicateEXT"), construct),
    "VectorShuffle": _shuffle,
    "CopyObject": lambda out, op, a: a,
    "Undef": lambda out, op: out.construct(op.type, []),
    "LogicalAnd": partial(_logical, "&"),
    "LogicalOr": partial(_logical, "|"),
    "LogicalEqual": partial(_logical, "=="),
    "LogicalNotEqual": partial(_logical, "!="),
    "LogicalNot": lambda out, op, a: unary("!", a),
    "Any": lambda out, op, a: call("any", "bool", 1, a),
    "All": lambda out, op, a: call("all", "bool", 1, a),
}
#: These also need their operands' types.
_STRUCTURAL: dict[str, Callable[..., Expr]] = {
    "CompositeExtract": _extract,
    "CompositeInsert": _insert,
    "VectorExtractDynamic": lambda out, op, types, a, index: element(out, a, types[0], index),
    "VectorInsertDynamic": _insert_at,
    "CopyLogical": lambda out, op, types, a: _copy(out, a, types[0], op.type),
}
# What WGSL's compiler can evaluate on any constants without finding fault.
_HARMLESS = ("Composite", "VectorShuffle", "Copy", "Logical", "Bitwise", "Select", "Undef")
_ALSO_FOR_BOOLEANS = ("IEqual", "INotEqual", "BitwiseAnd", "BitwiseOr")
_COMPARISONS = ("Equal", "Than")


def _is_mistyped(op: Op, operands: Sequence[Expr]) -> bool:
    """Slang lets some operators through on types that SPIR-V does not define them for."""
    booleans = [operand.dtype == "bool" for operand in operands]
    if op.name.startswith("Logical"):
        return not all(booleans)
    if op.name == "Bitcast":
        return any(booleans) or op.type.dtype == "bool"
    return op.name in integers.LANEWISE and op.name not in _ALSO_FOR_BOOLEANS and any(booleans)


def compute(out: WgslDraft, op: Op, operands: Sequence[Expr], types: Sequence[Type]) -> Expr:
    if _is_mistyped(op, operands):
        raise out.refuse(
            f"Slang gave invalid SPIR-V: {op.name} on {operands[0].dtype}",
            "convert between bool and integers explicitly, as in `uint(flag)` or `number != 0`",
        )
    if op.name in subgroups.OPERATIONS:
        out.use_subgroups()
        # The operands after the first name lanes, and some must stay literals.
        hidden = [out.at_run_time(operand) for operand in operands[:1]]
        return subgroups.OPERATIONS[op.name](out, op, *hidden, *operands[1:])
    constant = all(operand.phase == CONSTANT for operand in operands)
    if constant and not (op.name.startswith(_HARMLESS) or op.name.endswith(_COMPARISONS)):
        operands, constant = [out.at_run_time(operand) for operand in operands], False
    if op.name in _LANEWISE:
        function = partial(_LANEWISE[op.name], out, op)
        is_wide = op.type.dtype in WIDE or any(operand.dtype in WIDE for operand in operands)
        result = by_lane(out, function, *operands) if is_wide else function(*operands)
    elif op.name in _WHOLE:
        result = _WHOLE[op.name](out, op, *operands)
    elif op.name in _STRUCTURAL:
        result = _STRUCTURAL[op.name](out, op, types, *operands)
    else:
        raise out.refuse(
            f"WGSL has no equivalent of SPIR-V's {op.name}",
            "write it another way under `#ifdef`, or leave wgsl out of this kernel's `targets`",
        )
    return result._replace(phase=CONSTANT) if constant else result
