"""Floating-point operations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from slangkit.writers.structured.tree import Op
from slangkit.writers.wgsl.conversions import bitcast, by_lane, to_bits, to_float, words
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    WIDE,
    Expr,
    as_index,
    binary,
    call,
    component,
    like,
    literal,
    select,
    shape,
    signed,
    spell,
    splat,
    suffixed,
    u32,
    unary,
    vector,
    wrap,
)

_SAME_NAMES = """
    Trunc Floor Ceil Fract Radians Degrees Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh
    Atanh Atan2 Pow Exp Log Exp2 Log2 Sqrt InverseSqrt Determinant Step Fma Length Distance Cross
    Normalize FaceForward Reflect Refract Transpose Round QuantizeToF16
"""
_BUILT_INS = {
    **{name: name[0].lower() + name[1:] for name in _SAME_NAMES.split()},
    "RoundEven": "round",
    "FAbs": "abs",
    "FSign": "sign",
    "FMix": "mix",
    "FMin": "min",
    "FMax": "max",
    **{
        f"{verb}{form}{size}": f"{verb.lower()}{size}{'float' if form == 'Half' else form.lower()}"
        for verb in ("Pack", "Unpack")
        for form in ("Snorm", "Unorm", "Half")
        for size in ("4x8", "2x16")
    },
}
DERIVATIVES = {
    name + precision: name.lower() + precision
    for name in ("DPdx", "DPdy", "Fwidth")
    for precision in ("", "Fine", "Coarse")
}
#: What WGSL has only for vectors, and how many of the operands are vectors.
_OF_VECTORS = {"faceForward": 3, "reflect": 2, "refract": 2}
_OPERATORS = {
    "FAdd": "+",
    "FSub": "-",
    "FMul": "*",
    **dict.fromkeys(("VectorTimesScalar", "MatrixTimesScalar", "VectorTimesMatrix"), "*"),
    **dict.fromkeys(("MatrixTimesVector", "MatrixTimesMatrix"), "*"),
}
#: Each ordered comparison, and the unordered one that is its opposite.
_COMPARISONS = {
    "==": ("Equal", "NotEqual"),
    "<": ("LessThan", "GreaterThanEqual"),
    "<=": ("LessThanEqual", "GreaterThan"),
    ">": ("GreaterThan", "LessThanEqual"),
    ">=": ("GreaterThanEqual", "LessThan"),
    "<>": ("NotEqual", "Equal"),
}


def _built_in(function: str, out: WgslDraft, op: Op, *operands: Expr) -> Expr:
    first = operands[0]
    if function == "normalize" and first.lanes == 1:
        return like("sign", first)
    if function in _OF_VECTORS and first.lanes == 1:
        # A second lane of zero changes none of their dot products.
        count, zero = _OF_VECTORS[function], literal(first.dtype, 0)
        pairs = [vector([operand, zero]) for operand in operands[:count]]
        return component(like(function, *pairs, *operands[count:]), 0)
    if first.dtype[0] in "ui" and not function.startswith("unpack"):
        raise out.refuse(f"WGSL's {function} takes no integers", "write out its formula")
    if function.startswith("unpack"):
        operands = (signed(operands[0], "u"),)
    dtype, lanes = shape(op.type)
    if function.startswith("pack"):
        return wrap(call(function, "u32", 1, *operands), dtype)
    return call(function, dtype, lanes, *operands)


def _operator(operator: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    return binary(a, operator, b).typed(*shape(op.type))


def _divide(operator: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    return binary(a, operator, b if b.value else out.at_run_time(b))


def _modulo(out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    a, b = out.reusable(a), out.reusable(out.at_run_time(b))
    return binary(a, "-", binary(b, "*", like("floor", binary(a, "/", b))))


def _compare(operator: str, ordered: bool, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    # WGSL's `!=` is ordered on some backends and unordered on others, so it is never written.
    if operator == "<>":
        a, b = out.reusable(a), out.reusable(b)
        result = binary(binary(a, "<", b), "|", binary(a, ">", b))
    else:
        result = binary(a, operator, b)
    return result if ordered else unary("!", result)


def _classify(operator: str, out: WgslDraft, op: Op, value: Expr) -> Expr:
    """Compare the magnitude's bits with infinity's: WGSL may assume that no float is NaN."""
    if value.dtype != "f64":
        bits = bitcast(to_float(out, value, "f32"), "u32")
        magnitude = binary(bits, "&", splat(u32(0x7FFFFFFF), bits.lanes))
        return binary(magnitude, operator, splat(u32(0x7F800000), bits.lanes))

    def double(lane: Expr) -> Expr:
        low, high = words(out.bind(to_bits(out, lane)))
        magnitude = binary(binary(high, "&", u32(0x7FFFFFFF)), "|", like("min", low, u32(1)))
        return binary(magnitude, operator, u32(0x7FF00000))

    return by_lane(out, double, value)


def _of_numbers(function: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    """The least or greatest, where a NaN loses to any number."""
    a, b = out.reusable(a), out.reusable(b)
    both = select(_classify(">", out, op, b), a, like(function, a, b))
    return select(_classify(">", out, op, a), b, both)


def _ldexp(out: WgslDraft, op: Op, value: Expr, power: Expr) -> Expr:
    if power.dtype in WIDE:
        power = by_lane(out, as_index, power)
    return like("ldexp", value, out.at_run_time(wrap(power, "i32")))


def _dot(out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    product = call("dot", a.dtype, 1, a, b)
    return to_float(out, product, "bf16") if a.dtype == "bf16" else product


def _outer_product(out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    a, b = out.reusable(a), out.reusable(b)
    return out.construct(op.type, [binary(a, "*", component(b, i)) for i in range(b.lanes)])


def _derivative(function: str, out: WgslDraft, op: Op, value: Expr) -> Expr:
    out.use_derivatives("take the difference between two threads' values")
    if value.dtype == "f32":
        return like(function, value)
    return to_float(out, like(function, to_float(out, value, "f32")), value.dtype)


def split(out: WgslDraft, function: str, value: Expr, second: str) -> list[Expr]:
    """The two results of `modf` or `frexp`. The second has the dtype `second`."""
    # naga's frexp of an f16 has a 16-bit exponent, which no device need have. An f32's is exact.
    value = out.at_run_time(value)
    wide = to_float(out, value, "f32") if (function, value.dtype) == ("frexp", "f16") else value
    both = out.bind(call(function, "", 0, wide))
    fraction = suffixed(both, ".fract", wide.dtype, value.lanes)
    if wide is not value:
        fraction = to_float(out, fraction, value.dtype)
    if function == "modf":
        return [fraction, suffixed(both, ".whole", second, value.lanes)]
    power = suffixed(both, ".exp", "i32", value.lanes)
    if value.dtype == "f64":
        # naga gives the exponent as many bits as the number has.
        power = call(spell("i32", value.lanes), "i32", value.lanes, power)
    return [fraction, wrap(power, second)]


def _split(function: str, out: WgslDraft, op: Op, value: Expr) -> Expr:
    return out.construct(op.type, split(out, function, value, op.type.members[1].type.dtype))


OPERATIONS: dict[str, Callable[..., Expr]] = {
    **{name: partial(_built_in, function) for name, function in _BUILT_INS.items()},
    **{name: partial(_operator, operator) for name, operator in _OPERATORS.items()},
    **{f"FOrd{names[0]}": partial(_compare, sign, True) for sign, names in _COMPARISONS.items()},
    **{f"FUnord{names[1]}": partial(_compare, sign, False) for sign, names in _COMPARISONS.items()},
    **{name: partial(_derivative, function) for name, function in DERIVATIVES.items()},
    "FDiv": partial(_divide, "/"),
    "FRem": partial(_divide, "%"),
    "FMod": _modulo,
    "FNegate": lambda out, op, a: unary("-", a),
    "IsNan": partial(_classify, ">"),
    "IsInf": partial(_classify, "=="),
    "IsFinite": partial(_classify, "<"),
    # WGSL's own clamp and smoothstep refuse constant bounds that are out of order.
    "FClamp": lambda out, op, x, low, high: like("min", like("max", x, low), high),
    "SmoothStep": lambda out, op, low, high, x: out.helper(
        "smoothstep", x.dtype, x.lanes, low, high, x, T=spell(x.dtype, x.lanes)
    ),
    "NMin": partial(_of_numbers, "min"),
    "NMax": partial(_of_numbers, "max"),
    "NClamp": lambda out, op, x, low, high: _of_numbers(
        "min", out, op, _of_numbers("max", out, op, x, low), high
    ),
    "Ldexp": _ldexp,
    "Dot": _dot,
    "OuterProduct": _outer_product,
    "ModfStruct": partial(_split, "modf"),
    "FrexpStruct": partial(_split, "frexp"),
}
