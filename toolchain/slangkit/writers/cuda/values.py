"""C++ expressions with their types.

CUDA's vectors have no operators, so arithmetic is written lane by lane. A composite that was just
built therefore keeps its parts, and one that has none is a plain name.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from slangkit.spirv.types import Type

#: By dtype: a scalar's name, and the stem of its vectors' names.
SCALARS = {
    "bool": ("bool", "bool"),
    "i8": ("int8_t", "char"),
    "u8": ("uchar", "uchar"),
    "i16": ("short", "short"),
    "u16": ("ushort", "ushort"),
    "i32": ("int", "int"),
    "u32": ("uint", "uint"),
    "i64": ("longlong", "longlong"),
    "u64": ("ulonglong", "ulonglong"),
    "f16": ("__half", "__half"),
    "bf16": ("__nv_bfloat16", "__nv_bfloat16"),
    "f32": ("float", "float"),
    "f64": ("double", "double"),
}
#: The floats that are kept as bits, and computed with as `float`.
NARROW_FLOATS = ("f16", "bf16")
LANES = "xyzw"
_UNPRINTABLE = re.compile(r'[\x00-\x1f"\\?]')
_SUFFIXES = {"i32": "", "u32": "u", "i64": "ll", "u64": "ull"}


class Value(NamedTuple):
    text: str
    type: Type
    parts: tuple[Value, ...] = ()
    #: It computes nothing, so it may be repeated.
    is_simple: bool = False
    #: It can be an operand without parentheses.
    is_tight: bool = True
    #: An integer literal's value.
    number: int | None = None
    #: The integer that it was cast from, if that has the same width.
    origin: Value | None = None

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def operand(self) -> str:
        return self.text if self.is_tight else f"({self.text})"


@cache
def scalar(dtype: str) -> Type:
    kind = "Bool" if dtype == "bool" else "Float" if is_float(dtype) else "Int"
    return Type(-1, kind, dtype)


@cache
def vector(dtype: str, count: int) -> Type:
    return scalar(dtype) if count == 1 else Type(-1, "Vector", dtype, scalar(dtype), count)


def is_float(dtype: str) -> bool:
    return "f" in dtype


def bits_of(dtype: str) -> int:
    return 8 if dtype == "bool" else int(dtype.lstrip("iubf"))


def spell(dtype: str, count: int = 1) -> str:
    name, stem = SCALARS[dtype]
    return name if count == 1 else f"{stem}{count}"


def quoted(text: str) -> str:
    """A string literal."""
    return '"' + _UNPRINTABLE.sub(lambda found: f"\\{ord(found[0]):03o}", text) + '"'


def named(text: str, of: Type) -> Value:
    return Value(text, of, is_simple=True)


def call(function: str, dtype: str, *arguments: Value) -> Value:
    return Value(f"{function}({listed(arguments)})", scalar(dtype))


def listed(values: Sequence[Value]) -> str:
    return ", ".join(value.text for value in values)


def binary(a: Value, operator: str, b: Value, dtype: str = "") -> Value:
    return Value(f"{a.operand} {operator} {b.operand}", scalar(dtype or a.dtype), is_tight=False)


def unary(operator: str, a: Value) -> Value:
    return Value(operator + a.operand, a.type, is_tight=False)


def choose(condition: Value, a: Value, b: Value) -> Value:
    return Value(f"{condition.operand} ? {a.operand} : {b.operand}", a.type, is_tight=False)


def integer(dtype: str, number: int) -> Value:
    if dtype == "bool":
        return Value("true" if number else "false", scalar(dtype), is_simple=True, number=number)
    bits = bits_of(dtype)
    number %= 1 << bits
    if dtype[0] == "i" and number >> (bits - 1):
        number -= 1 << bits
    if dtype not in _SUFFIXES:
        text = f"{spell(dtype)}({number})"
    elif number == -(1 << (bits - 1)):  # C++ would negate a literal that is out of range.
        text = f"{spell(dtype)}({-number:#x}u)"
    else:
        is_mask = number > 0xFFFF and dtype[0] == "u"
        text = (hex(number) if is_mask else str(number)) + _SUFFIXES[dtype]
    return Value(text, scalar(dtype), is_simple=True, is_tight=number >= 0, number=number)


def uint(number: int) -> Value:
    return integer("u32", number)


def from_bits(dtype: str, bits: int) -> Value:
    """The literal with exactly these bits."""
    if not is_float(dtype):
        return integer(dtype, bits)
    if dtype in NARROW_FLOATS:
        return named(f"{spell(dtype)}{{{bits & 0xFFFF:#06x}}}", scalar(dtype))
    raw = bits.to_bytes(bits_of(dtype) // 8, "little")
    (number,) = struct.unpack("<f" if dtype == "f32" else "<d", raw)
    if math.isfinite(number):
        return real(dtype, number)
    pattern = integer(f"u{bits_of(dtype)}", bits)
    return named(f"sk_bits<{spell(dtype)}>({pattern.text})", scalar(dtype))


def real(dtype: str, number: float) -> Value:
    """A finite `float` or `double`, in the fewest digits that give it back."""
    text = repr(float(number))
    if dtype == "f32":
        exact = struct.pack("<f", number)
        shorter = (float(f"{number:.{digits}g}") for digits in range(1, 10))
        text = f"{next(n for n in shorter if _as_float(n) == exact)!r}f"
    return Value(text, scalar(dtype), is_simple=True, is_tight=not text.startswith("-"))


def _as_float(number: float) -> bytes:
    try:
        return struct.pack("<f", number)
    except OverflowError:
        return b""


def convert(value: Value, dtype: str) -> Value:
    """The same number as another scalar type. Integers wrap."""
    if value.dtype == dtype:
        return value
    if value.dtype in NARROW_FLOATS:
        return convert(call(f"sk_from_{value.dtype}", "f32", value), dtype)
    if dtype == "f16" and value.dtype == "f64":
        return call("sk_f64_to_f16", dtype, value)
    if dtype in NARROW_FLOATS:
        return call(f"sk_to_{dtype}", dtype, convert(value, "f32"))
    if is_float(dtype) or is_float(value.dtype) or "bool" in (dtype, value.dtype):
        return call(spell(dtype), dtype, value)
    if value.number is not None:
        return integer(dtype, value.number)
    if bits_of(dtype) == 16 < bits_of(value.dtype):
        return call(f"sk_narrow<{spell(dtype)}>", dtype, value)
    if bits_of(dtype) != bits_of(value.dtype):
        return call(spell(dtype), dtype, value)
    return value.origin or call(spell(dtype), dtype, value)._replace(origin=value)


def signed(value: Value) -> Value:
    return convert(value, f"i{bits_of(value.dtype)}")


def unsigned(value: Value) -> Value:
    return convert(value, f"u{bits_of(value.dtype)}")


def reinterpret(value: Value, dtype: str) -> Value:
    """The same bits as another scalar type of that width."""
    if value.dtype == dtype or not (is_float(dtype) or is_float(value.dtype)):
        return convert(value, dtype)
    if value.dtype in NARROW_FLOATS:
        return reinterpret(Value(f"{value.operand}.bits", scalar("u16")), dtype)
    if dtype in NARROW_FLOATS:
        return Value(f"{spell(dtype)}{{{unsigned(value).text}}}", scalar(dtype))
    return call(f"sk_bits<{spell(dtype)}>", dtype, value)
