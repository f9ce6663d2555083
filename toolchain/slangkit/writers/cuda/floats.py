"""Floating-point operations on scalars.

f16 and bf16 are computed as `float` and rounded after each operation, which gives the correctly
rounded sum, product, quotient and root. The caller converts each result to its type.
"""

from __future__ import annotations

import math

from slangkit.writers.cuda.integers import Rule, signed_word
from slangkit.writers.cuda.values import (
    NARROW_FLOATS,
    Value,
    binary,
    call,
    convert,
    real,
    unary,
)


def wide(value: Value) -> Value:
    return convert(value, "f32") if value.dtype in NARROW_FLOATS else value


def _infix(operator: str, dtype: str = "") -> Rule:
    return lambda a, b: binary(wide(a), operator, wide(b), dtype)


def _negated(rule: Rule) -> Rule:
    return lambda a, b: unary("!", rule(a, b))


def _library(name: str) -> Rule:
    def rule(*operands: Value) -> Value:
        dtype = wide(operands[0]).dtype
        return call(name + "f" * (dtype == "f32"), dtype, *map(wide, operands))

    return rule


def _helper(name: str, dtype: str = "") -> Rule:
    return lambda *operands: call(name, dtype or wide(operands[0]).dtype, *map(wide, operands))


def _scaled(factor: float) -> Rule:
    return lambda a: binary(wide(a), "*", real(wide(a).dtype, factor))


def _rounded(name: str) -> Rule:
    """The compiler never fuses these with their neighbours."""

    def rule(a: Value, b: Value) -> Value:
        dtype = wide(a).dtype
        return call(f"__{'f' if dtype == 'f32' else 'd'}{name}_rn", dtype, wide(a), wide(b))

    return rule


def _clamp(value: Value, low: Value, high: Value) -> Value:
    return _library("fmin")(_library("fmax")(value, low), high)


def _ldexp(value: Value, exponent: Value) -> Value:
    return _library("ldexp")(value, convert(signed_word(exponent), "i32"))


_SAME_NAMES = """
    Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh Exp Exp2 Log Log2 Pow Sqrt
    Floor Ceil Trunc Fma FAbs FMin FMax
"""
_ORDERINGS = {
    "LessThan": ("<", ">="),
    "LessThanEqual": ("<=", ">"),
    "GreaterThan": (">", "<="),
    "GreaterThanEqual": (">=", "<"),
}
RULES: dict[str, Rule] = {
    "FAdd": _infix("+"),
    "FSub": _infix("-"),
    **dict.fromkeys(("FMul", "VectorTimesScalar", "MatrixTimesScalar"), _infix("*")),
    "FDiv": _infix("/"),
    "FNegate": lambda a: unary("-", wide(a)),
    "FRem": _library("fmod"),
    "FMod": _helper("sk_floored_remainder"),
    "FConvert": lambda a: a,
    "FOrdEqual": _infix("==", "bool"),
    "FUnordNotEqual": _infix("!=", "bool"),
    "FOrdNotEqual": _helper("sk_differ", "bool"),
    "FUnordEqual": _negated(_helper("sk_differ", "bool")),
    **{f"FOrd{name}": _infix(sign, "bool") for name, (sign, _) in _ORDERINGS.items()},
    **{f"FUnord{name}": _negated(_infix(sign, "bool")) for name, (_, sign) in _ORDERINGS.items()},
    "IsNan": _helper("sk_is_nan", "bool"),
    "IsInf": _helper("sk_is_infinite", "bool"),
    "QuantizeToF16": _helper("sk_quantize"),
    **{name: _library(name.lower()) for name in _SAME_NAMES.split()},
    "NMin": _library("fmin"),
    "NMax": _library("fmax"),
    "Round": _library("rint"),
    "RoundEven": _library("rint"),
    "InverseSqrt": _library("rsqrt"),
    "FClamp": _clamp,
    "NClamp": _clamp,
    "Ldexp": _ldexp,
    "Radians": _scaled(math.pi / 180),
    "Degrees": _scaled(180 / math.pi),
    "FSign": _helper("sk_sign"),
    "Fract": _helper("sk_fraction"),
    "FMix": _helper("sk_mix"),
    "Step": lambda edge, value: unary("!", _infix("<", "bool")(value, edge)),
    "SmoothStep": _helper("sk_smooth_step"),
}
#: What stands for these under `precise`.
PRECISE: dict[str, Rule] = {
    "FAdd": _rounded("add"),
    "FSub": _rounded("sub"),
    **dict.fromkeys(("FMul", "VectorTimesScalar", "MatrixTimesScalar"), _rounded("mul")),
}
