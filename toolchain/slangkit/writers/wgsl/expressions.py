"""WGSL expressions, and how each dtype is carried in them.

Integers of 8 and 16 bits travel in 32, always zero- or sign-extended. One of 64 bits is a
`vec2<u32>`, low word first, and a vector of them is an array. A bf16 is the f32 of its value.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from slangkit.spirv.types import Type

# How loosely an expression binds. WGSL ranks only arithmetic; the rest needs parentheses.
PRIMARY, UNARY, PRODUCT, SUM, COMPARISON, BITWISE = range(6)
# When a value is known: to the WGSL compiler, for the whole dispatch, or only as it runs.
CONSTANT, FIXED, RUNTIME = range(3)

WIDE = ("u64", "i64")
NARROW = {"u8": 8, "i8": 8, "u16": 16, "i16": 16}
_CARRIERS = {"u8": "u32", "u16": "u32", "i8": "i32", "i16": "i32", "bf16": "f32"}
_INVERSES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
#: For each operator: its own level, and the loosest left and right operands that it takes bare.
_LEVELS = {
    **dict.fromkeys("*/%", (PRODUCT, PRODUCT, UNARY)),
    **dict.fromkeys("+-", (SUM, SUM, PRODUCT)),
    **dict.fromkeys(_INVERSES, (COMPARISON, SUM, SUM)),
    **dict.fromkeys(("&", "|", "^", "<<", ">>"), (BITWISE, UNARY, UNARY)),
}


class Expr(NamedTuple):
    text: str
    #: The dtype of the source; empty for arrays and structs.
    dtype: str = ""
    #: 1 for a scalar, a vector's components, else 0.
    lanes: int = 0
    level: int = PRIMARY
    #: A name or a literal, which may be repeated at no cost.
    simple: bool = False
    phase: int = RUNTIME
    #: A literal's value.
    value: int | float | None = None
    #: The text of a comparison's opposite.
    inverse: str = ""

    def within(self, level: int) -> str:
        return self.text if self.level <= level else f"({self.text})"

    def typed(self, dtype: str, lanes: int) -> Expr:
        """The same text, taken as another type that is carried alike."""
        return Expr(self.text, dtype, lanes, self.level, self.simple, self.phase)


def shape(of: Type) -> tuple[str, int]:
    """The `dtype` and `lanes` of a value of this type. A pointer is a row of the arena's table."""
    if of.kind == "Pointer":
        return "u32", 1
    return of.dtype, of.count if of.kind == "Vector" else int(of.kind in ("Bool", "Int", "Float"))


def carrier(dtype: str) -> str:
    return _CARRIERS.get(dtype, dtype)


def spell(dtype: str, lanes: int = 1) -> str:
    if dtype in WIDE:
        return "vec2<u32>" if lanes == 1 else f"array<vec2<u32>, {lanes}>"
    return carrier(dtype) if lanes == 1 else f"vec{lanes}<{carrier(dtype)}>"


def literal(dtype: str, value: int | float) -> Expr:
    """A finite scalar. Integers wrap to their dtype."""
    if dtype == "bool":
        text = "true" if value else "false"
    elif dtype[0] in "ui":
        bits = int(dtype[1:])
        value = int(value) % (1 << bits)
        if dtype[0] == "i" and value >> (bits - 1):
            value -= 1 << bits
        text = _integer(dtype, value)
    elif dtype in ("f16", "f64"):
        text = f"{dtype}({float(value)!r})"
    else:
        text = f"{_shortest(value)}f"
    return Expr(text, dtype, 1, UNARY if text[0] == "-" else PRIMARY, True, CONSTANT, value)


def _integer(dtype: str, value: int) -> str:
    if dtype in WIDE:
        return f"vec2({u32(value).text}, {u32(value >> 32).text})"
    if dtype[0] == "u":
        return f"{value}u" if value < 0xFFFF else f"{value:#x}u"
    return "i32(-2147483648)" if value == -(1 << 31) else f"{value}i"


def _shortest(value: float) -> str:
    """The fewest digits that give this f32. Near the largest, they must not round beyond it."""
    if abs(value) < 3.4e38:
        for digits in (6, 7, 8, 9):
            short = float(f"{value:.{digits}g}")
            if struct.pack("<f", short) == struct.pack("<f", value):
                return repr(short)
    return repr(float(value))


def u32(value: int) -> Expr:
    return literal("u32", value)


def is_finite(value: int | float) -> bool:
    return isinstance(value, int) or math.isfinite(value)


def call(function: str, dtype: str, lanes: int, *arguments: Expr) -> Expr:
    # `f(a < b, c > d)` would be read as a template list.
    texts = (f"({a.text})" if a.level == COMPARISON else a.text for a in arguments)
    return Expr(f"{function}({', '.join(texts)})", dtype, lanes)


def like(function: str, first: Expr, *rest: Expr) -> Expr:
    """A call whose result has the type of its first argument."""
    return call(function, first.dtype, first.lanes, first, *rest)


def binary(left: Expr, operator: str, right: Expr) -> Expr:
    level, left_level, right_level = _LEVELS[operator]
    a, b = left.within(left_level), right.within(right_level)
    if level != COMPARISON:
        return Expr(f"{a} {operator} {b}", left.dtype, max(left.lanes, right.lanes), level)
    # With a NaN, a float comparison and its opposite are both false.
    inverse = f"{a} {_INVERSES[operator]} {b}" if left.dtype[0] in "ui" else ""
    return Expr(f"{a} {operator} {b}", "bool", left.lanes, level, inverse=inverse)


def unary(operator: str, operand: Expr) -> Expr:
    if operator == "!" and operand.inverse:
        return Expr(operand.inverse, "bool", operand.lanes, COMPARISON, inverse=operand.text)
    return Expr(operator + operand.within(PRIMARY), operand.dtype, operand.lanes, UNARY)


def select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    return like("select", if_false, if_true, condition)


def suffixed(whole: Expr, suffix: str, dtype: str, lanes: int) -> Expr:
    """A member, an element or a swizzle."""
    return Expr(whole.within(PRIMARY) + suffix, dtype, lanes, PRIMARY, whole.simple, whole.phase)


def component(vector: Expr, index: int) -> Expr:
    """One lane. A scalar stands for itself in every lane."""
    if vector.lanes == 1:
        return vector
    suffix = f"[{index}]" if vector.dtype in WIDE else "." + "xyzw"[index]
    return suffixed(vector, suffix, vector.dtype, 1)


def vector(parts: Sequence[Expr]) -> Expr:
    """The vector of these scalars and vectors; one part stands for itself."""
    if len(parts) == 1:
        return parts[0]
    dtype, lanes = parts[0].dtype, sum(part.lanes for part in parts)
    is_splat = dtype not in WIDE and lanes == len(parts) and len({p.text for p in parts}) == 1
    return call(spell(dtype, lanes), dtype, lanes, *(parts[:1] if is_splat else parts))


def splat(scalar: Expr, lanes: int) -> Expr:
    return vector([scalar] * lanes)


def wrap(value: Expr, dtype: str) -> Expr:
    """An integer of up to 32 bits, whatever its carrier holds, cut to `dtype`."""
    if value.value is not None:
        return literal(dtype, value.value)
    lanes = value.lanes
    if carrier(value.dtype) != carrier(dtype):
        value = call(spell(dtype, lanes), dtype, lanes, value)._replace(phase=value.phase)
    if dtype not in NARROW:
        return value.typed(dtype, lanes)
    if dtype[0] == "i":
        cut = call("extractBits", dtype, lanes, value, u32(0), u32(NARROW[dtype]))
    else:
        cut = binary(value, "&", splat(u32((1 << NARROW[dtype]) - 1), lanes))
    return cut._replace(dtype=dtype, phase=value.phase)


def signed(value: Expr, sign: str) -> Expr:
    """The same bits as a signed ("i") or unsigned ("u") integer."""
    dtype = sign + value.dtype[1:]
    if dtype == value.dtype:
        return value
    return value.typed(dtype, value.lanes) if dtype in WIDE else wrap(value, dtype)


def as_index(value: Expr) -> Expr:
    """An integer of any width as a u32."""
    if value.dtype in WIDE and value.value is None:
        return suffixed(value, ".x", "u32", 1)
    return value if value.dtype == "u32" else wrap(value, "u32")
