"""Arithmetic, comparisons, bits and conversions.

Where SPIR-V leaves a result undefined, `hazards` marks it, and its data is what most GPUs give:
shift counts wrap, division by zero gives all ones, and conversions to integers saturate.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from slangkit.simulator import propagation as rules
from slangkit.simulator.builder import HANDLERS, Builder, handles
from slangkit.simulator.instructions import hazards
from slangkit.simulator.values import (
    SIGNED,
    UNSIGNED,
    Function,
    Value,
    blend,
    cast,
    dtype_of,
    each,
    either,
    junk,
    signed,
    unsigned,
    view,
)
from slangkit.spirv.module import Instruction


def lanewise(
    table: dict[str, Function],
    rule: rules.Rule = rules.mixing,
    prefix: str = "",
    undefined: Sequence[hazards.Hazard] = (),
) -> None:
    """Register functions of scalars, whose results are `undefined` where those hazards apply."""

    def handler(builder: Builder, instruction: Instruction) -> None:
        function = table[instruction.op.removeprefix(prefix)]
        hazards.lanewise(builder, instruction, function, rule, undefined)

    HANDLERS.update({prefix + name: handler for name in table})


def whole(table: dict[str, Function], prefix: str = "") -> None:
    """Register functions of whole operands, which see to unset bits themselves."""

    def handler(builder: Builder, instruction: Instruction) -> None:
        builder.compute(instruction, table[instruction.op.removeprefix(prefix)], instruction.args)

    HANDLERS.update({prefix + name: handler for name in table})


def on_signed(function: Function) -> Function:
    return lambda *operands: unsigned(function(*map(signed, operands)))


def _bits(value: Value) -> int:
    return int(value.dtype.itemsize) * 8


def _dividing(function: Function) -> Function:
    def divide(a: Value, b: Value) -> Value:
        if b.all() if b.ndim else b:
            return function(a, b)
        return either(b == 0, junk(a.dtype), function(a, b))

    return divide


def _count(value: Value, count: Value) -> Value:
    if count.ndim:
        return cast(count, value.dtype) & (_bits(value) - 1)
    return int(count) & (_bits(value) - 1)


def _shift_arithmetic(value: Value, count: Value) -> Value:
    return unsigned(signed(value) >> _count(signed(value), count))


def _low_bits(like: Value, count: Value) -> Value:
    return ~np.left_shift(junk(like.dtype), cast(count, like.dtype))


def _extract(base: Value, offset: Value, count: Value) -> Value:
    return np.right_shift(base, cast(offset, base.dtype)) & _low_bits(base, count)


def _extract_signed(base: Value, offset: Value, count: Value) -> Value:
    spare = _bits(base) - cast(count, base.dtype)
    return unsigned(signed(np.left_shift(_extract(base, offset, count), spare)) >> signed(spare))


def _insert(base: Value, insert: Value, offset: Value, count: Value) -> Value:
    offset = cast(offset, base.dtype)
    field = np.left_shift(_low_bits(base, count), offset)
    return base & ~field | np.left_shift(insert, offset) & field


def _reverse(value: Value) -> Value:
    shift, mask = _bits(value), junk(value.dtype)
    while shift := shift // 2:
        mask ^= mask << shift
        value = (value >> shift) & mask | (value & mask) << shift
    return value


def _high_product(a: Value, b: Value) -> Value:
    half = _bits(a) // 2
    low = (1 << half) - 1
    middle = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    other = (a & low) * (b >> half) + (middle & low)
    return (a >> half) * (b >> half) + (middle >> half) + (other >> half)


def _signed_high_product(a: Value, b: Value) -> Value:
    return _high_product(a, b) - b * (a >> _bits(a) - 1) - a * (b >> _bits(b) - 1)


def _quantize(value: Value) -> Value:
    half = cast(cast(value, np.float16), np.float32)
    return either(abs(half) < 2**-14, np.copysign(np.float32(0), half), half)


def _ordered_not_equal(a: Value, b: Value) -> Value:
    return (a < b) | (a > b)


def _signed_test(test: Function) -> Function:
    return lambda a, b: test(signed(a), signed(b))


def _negated(test: Function) -> Function:
    return lambda a, b: ~test(a, b)


#: Each ordering, and the one that holds when it does not.
_ORDERINGS = {
    "LessThan": (operator.lt, operator.ge),
    "GreaterThan": (operator.gt, operator.le),
    "LessThanEqual": (operator.le, operator.gt),
    "GreaterThanEqual": (operator.ge, operator.lt),
}

lanewise(
    {
        **dict.fromkeys(("IAdd", "FAdd"), operator.add),
        **dict.fromkeys(("ISub", "FSub"), operator.sub),
        **dict.fromkeys(("FMul", "VectorTimesScalar", "MatrixTimesScalar"), operator.mul),
        **dict.fromkeys(("SNegate", "FNegate"), operator.neg),
        "FDiv": operator.truediv,
        "FRem": np.fmod,
        "FMod": np.mod,
        "QuantizeToF16": _quantize,
        "IsNan": np.isnan,
        "IsInf": np.isinf,
        "IsFinite": np.isfinite,
        "LogicalEqual": operator.eq,
        "LogicalNotEqual": operator.ne,
        "FOrdNotEqual": _ordered_not_equal,
        "FUnordEqual": _negated(_ordered_not_equal),
        **{f"U{name}": test for name, (test, _) in _ORDERINGS.items()},
        **{f"S{name}": _signed_test(test) for name, (test, _) in _ORDERINGS.items()},
        **{f"FOrd{name}": test for name, (test, _) in _ORDERINGS.items()},
        **{f"FUnord{name}": _negated(other) for name, (_, other) in _ORDERINGS.items()},
    }
)
lanewise(
    {
        **dict.fromkeys(("IEqual", "FOrdEqual"), operator.eq),
        **dict.fromkeys(("INotEqual", "FUnordNotEqual"), operator.ne),
    },
    rules.equality,
)
lanewise({"IMul": operator.mul}, rules.multiplying)
lanewise({"UMod": _dividing(operator.mod)}, undefined=[hazards.DIVISION])
lanewise(
    {
        "SDiv": _dividing(on_signed(lambda a, b: (a - np.fmod(a, b)) // b)),
        "SRem": _dividing(on_signed(np.fmod)),
        "SMod": _dividing(on_signed(np.mod)),
    },
    undefined=[hazards.DIVISION, hazards.SIGNED_OVERFLOW],
)
lanewise(dict.fromkeys(("BitwiseAnd", "LogicalAnd"), operator.and_), rules.conjunction)
lanewise(dict.fromkeys(("BitwiseOr", "LogicalOr"), operator.or_), rules.disjunction)
lanewise(
    {"BitwiseXor": operator.xor, "Not": operator.invert, "LogicalNot": operator.invert},
    rules.in_place,
)
lanewise(
    {
        "ShiftLeftLogical": lambda value, count: value << _count(value, count),
        "ShiftRightLogical": lambda value, count: value >> _count(value, count),
        "ShiftRightArithmetic": _shift_arithmetic,
    },
    rules.shifting,
    undefined=[hazards.SHIFT],
)
lanewise(
    {"BitFieldUExtract": _extract, "BitFieldSExtract": _extract_signed},
    rules.shifting,
    undefined=[hazards.BIT_FIELD],
)
lanewise({"BitFieldInsert": _insert}, rules.inserting, undefined=[hazards.BIT_FIELD])
lanewise({"BitReverse": _reverse}, rules.shifting)


@handles("UDiv")
def _divide(builder: Builder, instruction: Instruction) -> None:
    function = _dividing(operator.floordiv)
    hazards.lanewise(builder, instruction, function, rules.mixing, [hazards.DIVISION])
    dividend, divisor = instruction.args
    if isinstance(constant := builder.known(divisor), np.integer) and constant > 1:
        quotient = builder.register(instruction.id)
        builder.quotients[quotient] = builder.register(dividend), int(constant)


add, multiply = rules.guarded(operator.add), rules.guarded(operator.mul)
_or = rules.guarded(operator.or_, rules.disjunction)
_and = rules.guarded(operator.and_, rules.conjunction)


def dot(a: Value, b: Value) -> Value:
    return reduce(add, map(multiply, a, b))


def _matrix_times_vector(matrix: Value, vector: Value) -> Value:
    return tuple(dot(row, vector) for row in zip(*matrix, strict=True))


def pair(first: Function, second: Function) -> Function:
    """A struct of two results."""
    parts = each(rules.guarded(first)), each(rules.guarded(second))
    return lambda *operands: (parts[0](*operands), parts[1](*operands))


def _select(condition: Value, a: Value, b: Value) -> Value:
    if type(condition) is tuple:
        return tuple(map(_select, condition, a, b))
    if isinstance(condition, np.generic):
        return a if condition else b
    if isinstance(condition, np.ndarray):
        return blend(condition, a, b)
    lanes = condition.bits != 0
    chosen = _select(condition.data, a, b)
    return each(lambda scalar: rules.spoiled(scalar, lanes, condition.origin))(chosen)


whole(
    {
        "Select": _select,
        "Any": lambda vector: reduce(_or, vector),
        "All": lambda vector: reduce(_and, vector),
        "Dot": dot,
        "Transpose": lambda matrix: tuple(zip(*matrix, strict=True)),
        "MatrixTimesVector": _matrix_times_vector,
        "VectorTimesMatrix": lambda vector, matrix: tuple(dot(vector, c) for c in matrix),
        "MatrixTimesMatrix": lambda a, b: tuple(_matrix_times_vector(a, c) for c in b),
        "OuterProduct": lambda a, b: tuple(tuple(multiply(x, y) for x in a) for y in b),
        "IAddCarry": pair(operator.add, lambda a, b: cast(a + b < a, a.dtype)),
        "ISubBorrow": pair(operator.sub, lambda a, b: cast(a < b, a.dtype)),
        "UMulExtended": pair(operator.mul, _high_product),
        "SMulExtended": pair(operator.mul, _signed_high_product),
    }
)


def _saturate(value: Value, dtype: np.dtype[Any]) -> Value:
    limits = np.iinfo(dtype)
    wide = np.nan_to_num(cast(value, np.float64), nan=0.0)
    inside = cast(np.clip(wide, limits.min, np.nextafter(float(limits.max + 1), 0)), dtype)
    return unsigned(either(wide >= limits.max + 1.0, dtype.type(limits.max), inside))


@handles("ConvertFToU", "ConvertFToS")
def _convert_to_integer(builder: Builder, instruction: Instruction) -> None:
    to = dtype_of(builder.type_of[instruction.id])
    if instruction.op == "ConvertFToS":
        to = SIGNED[to.itemsize]
    overflow = [hazards.overflow(to)]
    hazards.lanewise(builder, instruction, lambda x: _saturate(x, to), rules.mixing, overflow)


def _convert_float(value: Value, to: np.dtype[Any]) -> Value:
    # `ml_dtypes` cannot cast between all of its types, and f32 holds each of them exactly.
    return cast(cast(value, np.float32) if value.dtype.itemsize < 4 else value, to)


_CONVERSIONS: dict[str, tuple[Function, rules.Rule]] = {
    "ConvertSToF": (lambda value, to: cast(signed(value), to), rules.mixing),
    "ConvertUToF": (cast, rules.mixing),
    "FConvert": (_convert_float, rules.mixing),
    "UConvert": (cast, rules.shifting),
    "SConvert": (lambda value, to: cast(signed(value), to), rules.shifting),
    "BitCount": (lambda value, to: cast(np.bitwise_count(value), to), rules.mixing),
}


@handles(*_CONVERSIONS)
def _convert(builder: Builder, instruction: Instruction) -> None:
    function, rule = _CONVERSIONS[instruction.op]
    to = dtype_of(builder.type_of[instruction.id])
    builder.lanewise(instruction, lambda value: function(value, to), instruction.args, rule)


def _reinterpret(value: Value, to: np.dtype[Any]) -> Value:
    return rules.guarded(lambda data: view(data, to), rules.reinterpreting)(value)


def _slice(value: Value, to: np.dtype[Any], shift: int) -> Value:
    """Bits moved down (or up, for a negative `shift`) into an unsigned integer of another size."""

    def move(data: Value) -> Value:
        return cast(data >> shift, to) if shift >= 0 else cast(data, to) << -shift

    return rules.guarded(move, rules.shifting)(value)


def regroup(value: Value, size: int, to: np.dtype[Any]) -> Value:
    """The bits of a scalar or vector, whose scalars have `size` bytes, as scalars of `to`."""
    parts = [_reinterpret(v, UNSIGNED[size]) for v in (value if type(value) is tuple else [value])]
    raw = UNSIGNED[to.itemsize]
    if size > to.itemsize:
        words = [_slice(part, raw, 8 * at) for part in parts for at in range(0, size, to.itemsize)]
    else:
        ratio = to.itemsize // size
        placed = [_slice(part, raw, -8 * size * (i % ratio)) for i, part in enumerate(parts)]
        words = [reduce(_or, placed[i : i + ratio]) for i in range(0, len(parts), ratio)]
    result = tuple(_reinterpret(word, to) for word in words)
    return result if len(result) > 1 else result[0]


def bitcast(builder: Builder, instruction: Instruction) -> None:
    """Between numbers. `casts` sees to pointers."""
    source, result = builder.type_of[instruction.args[0]], builder.type_of[instruction.id]
    held, to = dtype_of(source), dtype_of(result)
    if held == to:
        builder.alias(instruction, instruction.args[0])
    elif held.itemsize == to.itemsize:
        builder.lanewise(instruction, lambda v: view(v, to), instruction.args, rules.reinterpreting)
    else:
        builder.compute(instruction, lambda v: regroup(v, held.itemsize, to), instruction.args)


@handles(*(f"{sign}Dot{end}" for sign in ("S", "U", "SU") for end in ("", "AccSat")))
def _integer_dot(builder: Builder, instruction: Instruction) -> None:
    to = dtype_of(builder.type_of[instruction.id])
    signs = instruction.op[0] == "S", instruction.op.startswith("SDot")

    extend_sign = rules.guarded(lambda part: cast(signed(part), np.uint64), rules.shifting)
    extend_zero = rules.guarded(lambda part: cast(part, np.uint64), rules.shifting)
    times = rules.guarded(operator.mul, rules.multiplying)

    def widened(value: Value, is_signed: bool) -> Value:
        parts = value if type(value) is tuple else regroup(value, 4, UNSIGNED[1])
        return map(extend_sign if is_signed else extend_zero, parts)

    def narrowed(total: Value, start: Value = None) -> Value:
        if start is not None:
            limits = np.iinfo(SIGNED[to.itemsize] if signs[0] else to)
            start = cast(signed(start) if signs[0] else start, np.int64)
            total = np.clip(signed(total) + start, limits.min, limits.max)
        return cast(total, to)

    def product(a: Value, b: Value, *start: Value) -> Value:
        total = reduce(add, map(times, widened(a, signs[0]), widened(b, signs[1])))
        return rules.guarded(narrowed)(total, *start)

    operands = instruction.args[: 3 if instruction.op.endswith("AccSat") else 2]
    builder.compute(instruction, product, operands)
