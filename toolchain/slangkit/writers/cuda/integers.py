"""Integer and logical operations on scalars.

Signed overflow is undefined in C++ and narrow operands become `int`, so whatever can wrap is
computed as an unsigned integer of at least 32 bits. The caller converts each result to its type.
"""

from __future__ import annotations

from collections.abc import Callable

from slangkit.writers.cuda.values import (
    Value,
    binary,
    bits_of,
    call,
    convert,
    integer,
    signed,
    uint,
    unary,
    unsigned,
)

Rule = Callable[..., Value]


def _widened(value: Value) -> Value:
    """At least 32 bits, with the sign that it has."""
    return value if bits_of(value.dtype) >= 32 else convert(value, f"{value.dtype[0]}32")


def word(value: Value) -> Value:
    return _widened(unsigned(value))


def signed_word(value: Value) -> Value:
    return _widened(signed(value))


def _infix(operator: str, read: Rule, dtype: str = "") -> Rule:
    return lambda a, b: binary(read(a), operator, read(b), dtype)


def _bitwise(operator: str, dtype: str = "") -> Rule:
    """The sign does not matter, so operands that agree on it need no casts."""
    return lambda a, b: binary(_widened(a), operator, _widened(convert(b, a.dtype)), dtype)


def _shift(operator: str, read: Rule) -> Rule:
    def rule(value: Value, count: Value) -> Value:
        last = bits_of(value.dtype) - 1
        if count.number is None:
            return binary(read(value), operator, binary(word(count), "&", uint(last)))
        return binary(read(value), operator, integer("i32", count.number & last))

    return rule


def _dividing(operator: str, helper: str, read: Rule) -> Rule:
    """A compiler may assume that no divisor is zero, though the kernel drops such a result."""

    def rule(a: Value, b: Value) -> Value:
        a, b = read(a), read(b)
        if b.number is not None and b.number > 0 and operator:
            return binary(a, operator, b)
        return call(helper, a.dtype, a, b)

    return rule


def _function(name: str, read: Rule) -> Rule:
    return lambda *operands: call(name, read(operands[0]).dtype, *map(read, operands))


def _by_width(name: str, value: Value, dtype: str = "i32") -> Value:
    return call(name + ("ll" if bits_of(value.dtype) == 64 else ""), dtype, value)


def _highest_bit(value: Value) -> Value:
    return binary(integer("i32", bits_of(value.dtype) - 1), "-", _by_width("__clz", value))


def _reverse(value: Value) -> Value:
    wide = word(value)
    whole, spare = _by_width("__brev", wide, wide.dtype), 32 - bits_of(value.dtype)
    return binary(whole, ">>", integer("i32", spare)) if spare > 0 else whole


def _field(helper: str, read: Rule) -> Rule:
    def rule(*operands: Value) -> Value:
        bases, sizes = map(read, operands[:-2]), (convert(n, "u32") for n in operands[-2:])
        return call(helper, read(operands[0]).dtype, *bases, *sizes)

    return rule


def high_product(a: Value, b: Value, read: Rule) -> Value:
    bits, sign = bits_of(a.dtype), read(a).dtype[0]
    if bits == 64:
        return call("__umul64hi" if sign == "u" else "__mul64hi", f"{sign}64", read(a), read(b))
    product = binary(convert(read(a), f"{sign}64"), "*", convert(read(b), f"{sign}64"))
    return binary(product, ">>", integer("i32", bits))


_ORDERINGS = {"LessThan": "<", "LessThanEqual": "<=", "GreaterThan": ">", "GreaterThanEqual": ">="}
RULES: dict[str, Rule] = {
    "IAdd": _infix("+", word),
    "ISub": _infix("-", word),
    "IMul": _infix("*", word),
    "SNegate": lambda a: unary("-", word(a)),
    "UDiv": _dividing("/", "sk_divide", word),
    "SDiv": _dividing("/", "sk_divide", signed_word),
    "UMod": _dividing("%", "sk_remainder", word),
    "SRem": _dividing("%", "sk_remainder", signed_word),
    "SMod": _dividing("", "sk_modulo", signed_word),
    "BitwiseAnd": _bitwise("&"),
    "BitwiseOr": _bitwise("|"),
    "BitwiseXor": _bitwise("^"),
    "Not": lambda a: unary("~", _widened(a)),
    "ShiftLeftLogical": _shift("<<", word),
    "ShiftRightLogical": _shift(">>", word),
    "ShiftRightArithmetic": _shift(">>", signed_word),
    "IEqual": _bitwise("==", "bool"),
    "INotEqual": _bitwise("!=", "bool"),
    **{f"U{name}": _infix(sign, unsigned, "bool") for name, sign in _ORDERINGS.items()},
    **{f"S{name}": _infix(sign, signed, "bool") for name, sign in _ORDERINGS.items()},
    "LogicalAnd": lambda a, b: binary(a, "&&", b),
    "LogicalOr": lambda a, b: binary(a, "||", b),
    "LogicalEqual": lambda a, b: binary(a, "==", b),
    "LogicalNotEqual": lambda a, b: binary(a, "!=", b),
    "LogicalNot": lambda a: unary("!", a),
    "UConvert": unsigned,
    "SConvert": signed,
    "ConvertUToF": unsigned,
    "ConvertSToF": signed,
    "UMin": _function("min", word),
    "UMax": _function("max", word),
    "SMin": _function("min", signed_word),
    "SMax": _function("max", signed_word),
    "UClamp": _function("sk_clamp", word),
    "SClamp": _function("sk_clamp", signed_word),
    "SAbs": _function("sk_abs", signed_word),
    "SSign": _function("sk_sign", signed_word),
    "BitCount": lambda a: _by_width("__popc", word(a)),
    "BitReverse": _reverse,
    "FindILsb": lambda a: binary(_by_width("__ffs", word(a)), "-", integer("i32", 1)),
    "FindUMsb": lambda a: _highest_bit(word(a)),
    "FindSMsb": lambda a: _highest_bit(_function("sk_unlike_sign", signed_word)(a)),
    "BitFieldUExtract": _field("sk_extract_bits", word),
    "BitFieldSExtract": _field("sk_extract_bits", signed_word),
    "BitFieldInsert": _field("sk_insert_bits", word),
}
