"""The extended instructions of GLSL.std.450."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.instructions import hazards, pointers
from slangkit.simulator.instructions.arithmetic import (
    dot,
    lanewise,
    on_signed,
    pair,
    regroup,
    whole,
)
from slangkit.simulator.propagation import guarded, opaque
from slangkit.simulator.values import (
    UNSIGNED,
    Function,
    Value,
    cast,
    each,
    either,
    signed,
    unsigned,
)
from slangkit.spirv.module import Instruction

_PREFIX = "GLSL.std.450 "


def _like(value: Value, number: float) -> Value:
    return value.dtype.type(number)


def _clamp(value: Value, low: Value, high: Value) -> Value:
    return np.fmin(np.fmax(value, low), high)


def _fused(a: Value, b: Value, c: Value) -> Value:
    wide = np.longdouble if a.dtype.itemsize == 8 else np.float64
    return cast(cast(a, wide) * cast(b, wide) + cast(c, wide), a.dtype)


def _power(base: Value, exponent: Value) -> Value:
    # GPUs take a logarithm, so a negative base gives NaN even for a whole exponent.
    return either(base < 0, _like(base, math.nan), np.power(base, exponent))


def _smooth_step(low: Value, high: Value, value: Value) -> Value:
    t = _clamp((value - low) / (high - low), _like(value, 0), _like(value, 1))
    return t * t * (_like(t, 3) - _like(t, 2) * t)


def highest_bit(value: Value) -> Value:
    for shift in (1, 2, 4, 8, 16, 32):
        value = value | np.right_shift(value, shift)
    return cast(np.bitwise_count(value), value.dtype) - _like(value, 1)


_UFUNCS = {
    **{name: name.lower() for name in ("Trunc", "Floor", "Ceil", "Radians", "Degrees", "Sqrt")},
    **{name: name.lower() for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")},
    **{name: name.lower() for name in ("Exp", "Exp2", "Log", "Log2")},
    **{name: "arc" + name[1:] for name in ("Asin", "Acos", "Atan", "Atan2")},
    **{name: "arc" + name[1:] for name in ("Asinh", "Acosh", "Atanh")},
    "Round": "rint",
    "RoundEven": "rint",
    "FAbs": "abs",
    "FSign": "sign",
    "FMin": "fmin",
    "NMin": "fmin",
    "UMin": "minimum",
    "FMax": "fmax",
    "NMax": "fmax",
    "UMax": "maximum",
}

lanewise(
    {
        **{name: getattr(np, ufunc) for name, ufunc in _UFUNCS.items()},
        "SAbs": on_signed(np.abs),
        "SSign": on_signed(np.sign),
        "SMin": on_signed(np.minimum),
        "SMax": on_signed(np.maximum),
        "Fract": lambda x: x - np.floor(x),
        "Pow": _power,
        "InverseSqrt": lambda x: _like(x, 1) / np.sqrt(x),
        "FMix": lambda x, y, a: x * (_like(a, 1) - a) + y * a,
        "Step": lambda edge, x: cast(~(x < edge), x.dtype),
        "SmoothStep": _smooth_step,
        "Fma": _fused,
        "Ldexp": lambda x, exponent: np.ldexp(x, cast(signed(exponent), np.int32)),
        "FindILsb": lambda x: highest_bit(x & -x),
        "FindUMsb": highest_bit,
        "FindSMsb": lambda x: highest_bit(either(signed(x) < 0, ~x, x)),
    },
    prefix=_PREFIX,
)
lanewise(
    dict.fromkeys(("FClamp", "NClamp", "UClamp"), _clamp),
    prefix=_PREFIX,
    undefined=[hazards.clamp(is_signed=False)],
)
lanewise({"SClamp": on_signed(_clamp)}, prefix=_PREFIX, undefined=[hazards.clamp(is_signed=True)])


def _inner(a: Value, b: Value) -> Value:
    return dot(a, b) if type(a) is tuple else a * b


def _length(vector: Value) -> Value:
    return np.sqrt(_inner(vector, vector))


def _face_forward(normal: Value, incident: Value, reference: Value) -> Value:
    facing = _inner(reference, incident) < 0
    return each(lambda n: either(facing, n, -n))(normal)


def _reflect(incident: Value, normal: Value) -> Value:
    along = _inner(normal, incident)
    return each(lambda i, n: i - (along + along) * n)(incident, normal)


def _refract(incident: Value, normal: Value, eta: Value) -> Value:
    along = _inner(normal, incident)
    eta, zero, one = cast(eta, along.dtype), _like(along, 0), _like(along, 1)
    k = one - eta * eta * (one - along * along)
    scale = eta * along + np.sqrt(k)
    return each(lambda i, n: either(k < 0, zero, eta * i - scale * n))(incident, normal)


def _cross(a: Value, b: Value) -> Value:
    return tuple(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3))


def _cofactor(matrix: Value, column: int, row: int) -> Value:
    minor = [c[:row] + c[row + 1 :] for i, c in enumerate(matrix) if i != column]
    return -_determinant(minor) if (column + row) % 2 else _determinant(minor)


def _determinant(matrix: Value) -> Value:
    if len(matrix) == 1:
        return matrix[0][0]
    return reduce(np.add, (x * _cofactor(matrix, 0, row) for row, x in enumerate(matrix[0])))


def _inverse(matrix: Value) -> Value:
    size, determinant = range(len(matrix)), _determinant(matrix)
    return tuple(tuple(_cofactor(matrix, r, c) / determinant for r in size) for c in size)


def _pack(size: int, narrow: Function) -> Function:
    return lambda vector: regroup(tuple(map(guarded(narrow), vector)), size, UNSIGNED[4])


def _unpack(dtype: np.dtype[Any], widen: Function) -> Function:
    return lambda word: tuple(map(guarded(widen), regroup(word, 4, dtype)))


def _normalized(name: str, dtype: np.dtype[Any]) -> dict[str, Function]:
    top, one = np.float32(np.iinfo(dtype).max), np.float32(1)
    low = np.float32(-1 if dtype.kind == "i" else 0)

    def narrow(x: Value) -> Value:
        return unsigned(cast(np.rint(_clamp(x, low, one) * top), dtype))

    def widen(x: Value) -> Value:
        return np.fmax(cast(x, np.float32) / top, low)

    return {f"Pack{name}": _pack(dtype.itemsize, narrow), f"Unpack{name}": _unpack(dtype, widen)}


def _distance(a: Value, b: Value) -> Value:
    return _length(each(np.subtract)(a, b))


_SPLITS = {
    "Modf": (lambda x: np.modf(x)[0], lambda x: np.modf(x)[1]),
    "Frexp": (lambda x: np.frexp(x)[0], lambda x: unsigned(np.frexp(x)[1])),
}

whole(
    {
        "Length": opaque(_length),
        "Distance": opaque(_distance),
        "Normalize": opaque(lambda vector: each(np.divide)(vector, _length(vector))),
        "Cross": opaque(_cross),
        "FaceForward": opaque(_face_forward),
        "Reflect": opaque(_reflect),
        "Refract": opaque(_refract),
        "Determinant": opaque(_determinant),
        "MatrixInverse": opaque(_inverse),
        **{f"{name}Struct": pair(*parts) for name, parts in _SPLITS.items()},
        "PackHalf2x16": _pack(2, lambda x: cast(x, np.float16)),
        "UnpackHalf2x16": _unpack(np.dtype("f2"), lambda x: cast(x, np.float32)),
        "PackDouble2x32": lambda vector: regroup(vector, 4, np.dtype("f8")),
        "UnpackDouble2x32": lambda value: regroup(value, 8, UNSIGNED[4]),
        **_normalized("Snorm4x8", np.dtype("i1")),
        **_normalized("Unorm4x8", np.dtype("u1")),
        **_normalized("Snorm2x16", np.dtype("i2")),
        **_normalized("Unorm2x16", np.dtype("u2")),
    },
    prefix=_PREFIX,
)


@handles(*(_PREFIX + name for name in _SPLITS))
def _split_through_pointer(builder: Builder, instruction: Instruction) -> None:
    returned, stored = _SPLITS[instruction.op.removeprefix(_PREFIX)]
    value, pointer = instruction.args
    other = builder.temporary(builder.pointee(pointer))
    builder.lanewise(other, stored, [value])
    pointers.store(builder, instruction._replace(args=(pointer, other.id)))
    builder.lanewise(instruction, returned, [value])
