"""Works out integer and boolean expressions of specialization constants."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence


def _quotient(a: int, b: int) -> int:
    """Rounded toward zero, as SPIR-V divides."""
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_COMPARISONS = {
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
}
#: The operations that read their operands as signed.
_SIGNED: dict[str, Callable[..., int]] = {
    "SConvert": int,
    "SNegate": operator.neg,
    "SDiv": _quotient,
    "SRem": lambda a, b: a - b * _quotient(a, b),
    "SMod": operator.mod,
    "ShiftRightArithmetic": lambda a, b: a >> b % 64,
    **{f"S{name}": compare for name, compare in _COMPARISONS.items()},
}
_UNSIGNED: dict[str, Callable[..., int]] = {
    "UConvert": int,
    "IAdd": operator.add,
    "ISub": operator.sub,
    "IMul": operator.mul,
    "UDiv": operator.floordiv,
    "UMod": operator.mod,
    "Not": operator.invert,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "ShiftLeftLogical": lambda a, b: a << b % 64,
    "ShiftRightLogical": lambda a, b: a >> b % 64,
    "IEqual": operator.eq,
    "INotEqual": operator.ne,
    "LogicalNot": operator.not_,
    "LogicalAnd": operator.and_,
    "LogicalOr": operator.or_,
    "LogicalEqual": operator.eq,
    "LogicalNotEqual": operator.ne,
    "Select": lambda condition, a, b: a if condition else b,
    **{f"U{name}": compare for name, compare in _COMPARISONS.items()},
}
OPERATIONS = _SIGNED | _UNSIGNED


def fold(op: str, operands: Sequence[tuple[int, str]], dtype: str) -> int | None:
    """One of `OPERATIONS` on values with their dtypes. None for a division by zero."""
    values = [_wrapped(value, own, op in _SIGNED) for value, own in operands]
    try:
        return _wrapped(OPERATIONS[op](*values), dtype, dtype[0] == "i")
    except ZeroDivisionError:
        return None


def _wrapped(value: int, dtype: str, is_signed: bool) -> int:
    bits = 1 if dtype == "bool" else int(dtype[1:])
    value %= 1 << bits
    if is_signed and value >> (bits - 1):
        value -= 1 << bits
    return value
