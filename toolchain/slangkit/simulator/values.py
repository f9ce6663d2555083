"""Values across lanes.

A batch is G workgroups of T threads, and a scalar value is any array that broadcasts to (G, T):
a NumPy scalar if all lanes agree, (1, T) if it depends on the thread alone, and so on. Work is
then proportional to what really varies. A composite is a tuple of values. Integers are always
held unsigned; signed instructions view them. No value is ever changed in place.

A mask is a boolean value, or None for every lane. Lanes outside it hold garbage.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from slangkit.core import dtypes
from slangkit.spirv.types import Type

Value = Any
Mask = Any
Function = Callable[..., Value]

UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
#: The names in `ml_dtypes` of SPIR-V's 8-bit floats, by their encoding operand.
_FLOAT8: dict[tuple[int, ...], str] = {(4214,): "float8_e4m3fn", (4215,): "float8_e5m2"}


class Unset:
    """A scalar value of which some bits, in some lanes, are unset: nothing gave them a value.

    `causes` says where they come from. A value with no such bits is never wrapped, so it costs
    one type test a step.
    """

    __slots__ = ("bits", "data", "origin", "retried")

    def __init__(self, data: Value, bits: Value, origin: Value, retried: bool = False) -> None:
        self.data = data
        #: The unset bits, as an unsigned integer of the data's size.
        self.bits = bits
        #: Where they came from, as `causes` encodes it.
        self.origin = origin
        #: What a compare-and-swap loop saw. Testing that for equality is how such a loop ends.
        self.retried = retried


def dtype_of(of: Type) -> np.dtype[Any]:
    """How the scalars of a type are held."""
    if of.dtype == "bool":
        return np.dtype(bool)
    while of.element:
        of = of.element
    if of.kind == "Float" and of.args[1:] in _FLOAT8:
        import ml_dtypes

        float8: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _FLOAT8[of.args[1:]]))
        return float8
    return dtypes.to_numpy(of.dtype.replace("i", "u"))


def view(value: Value, dtype: np.dtype[Any]) -> Value:
    if value.ndim:
        return value.view(dtype)
    return np.asarray(value).view(dtype)[()]


def signed(value: Value) -> Value:
    return view(value, SIGNED[value.dtype.itemsize])


def unsigned(value: Value) -> Value:
    return view(value, UNSIGNED[value.dtype.itemsize])


def cast(value: Value, dtype: Any) -> Value:
    return value.astype(dtype, copy=False) if value.ndim else np.asarray(value).astype(dtype)[()]


def junk(dtype: np.dtype[Any]) -> Value:
    """Stands for an undefined value. All bits are set: a NaN, or an index out of any range."""
    if dtype.kind == "b":
        return np.False_
    return np.frombuffer(b"\xff" * dtype.itemsize, dtype)[0]


def undefined(dtype: np.dtype[Any], origin: Value) -> Unset:
    """A scalar of which no bit is set, in any lane."""
    bits = np.uint8(1) if dtype.kind == "b" else junk(UNSIGNED[dtype.itemsize])
    return Unset(junk(dtype), bits, origin)


def plain(value: Value) -> Value:
    return value.data if type(value) is Unset else value


def unset_bits(value: Value) -> Value:
    return value.bits if type(value) is Unset else UNSIGNED[value.dtype.itemsize].type(0)


def origin_of(value: Value) -> Value:
    return value.origin if type(value) is Unset else np.int64(0)


def marked(data: Value, bits: Value, origin: Value, retried: bool = False) -> Value:
    """`data`, wrapped only if there is something to carry."""
    return Unset(data, bits, origin, retried) if retried or bits.any() else data


def leaves(value: Value) -> Iterator[Value]:
    if type(value) is tuple:
        for part in value:
            yield from leaves(part)
    else:
        yield value


def each(function: Function) -> Function:
    """Apply to composites scalar by scalar. An operand that is no composite serves for all."""

    def apply(*operands: Value) -> Value:
        for operand in operands:
            if type(operand) is tuple:
                count = len(operand)
                parts = [o if type(o) is tuple else (o,) * count for o in operands]
                return tuple(map(apply, *parts))
        return function(*operands)

    return apply


def moved(move: Function, *operands: Value) -> Value:
    """Apply a function that only moves bits about, so that unset bits move the same way."""
    data = move(*map(plain, operands))
    if not any(type(operand) is Unset for operand in operands):
        return data
    retried = any(type(operand) is Unset and operand.retried for operand in operands)
    return marked(data, move(*map(unset_bits, operands)), move(*map(origin_of, operands)), retried)


def blend(mask: Value, new: Value, old: Value) -> Value:
    """`new` in the lanes of `mask` and `old` in the rest."""
    if new is old or old is None:
        return new
    if type(new) is tuple:
        return tuple([blend(mask, a, b) for a, b in zip(new, old, strict=True)])
    if type(new) is Unset or type(old) is Unset:
        return moved(lambda a, b: np.where(mask, a, b), new, old)
    if not new.ndim and not old.ndim and new.tobytes() == old.tobytes():
        return new
    return np.where(mask, new, old)


def either(condition: Value, a: Value, b: Value) -> Value:
    """`np.where`, but scalars stay scalars."""
    chosen: Value = np.where(condition, a, b)
    return chosen[()]


def within(mask: Mask, condition: Value) -> Value:
    return condition if mask is None else mask & condition


def spread(value: Value, shape: tuple[int, ...]) -> Value:
    """`np.broadcast_to`, at a fraction of its cost for the small arrays that are usual here."""
    if value.shape == shape:
        return value
    full = np.empty(shape, value.dtype)
    full[...] = value
    return full


def stack(*parts: Value) -> Value:
    """Scalar values as one array, of shape (len(parts), G or 1, T or 1)."""
    shape = np.broadcast_shapes((1, 1), *{part.shape for part in parts})
    stacked = np.empty((len(parts), *shape), parts[0].dtype)
    for index, part in enumerate(parts):
        stacked[index] = part
    return stacked


def unstack(stacked: Value, count: int) -> tuple[Value, ...]:
    """The inverse of `stack`."""
    if type(stacked) is Unset:
        shape = stacked.data.shape
        fields = (stacked.data, spread(stacked.bits, shape), spread(stacked.origin, shape))
        return tuple(map(marked, *(unstack(field, count) for field in fields)))
    return tuple(stacked.ravel() if stacked.size == count else stacked)


def distinct(value: Value, mask: Mask) -> list[int]:
    """The integers that the lanes of `mask` hold."""
    if not value.ndim:
        return [int(value)]
    if mask is not None:
        shape = np.broadcast(value, mask).shape
        value = spread(value, shape)[spread(mask, shape)]
    found: list[int] = np.unique(value).tolist()
    return found


def in_lane(value: Value, lane: int, shape: tuple[int, ...]) -> Value:
    """What one lane of a batch holds: the same composite, of NumPy scalars."""
    place = divmod(lane, shape[1])

    def pick(part: Value) -> Value:
        return np.broadcast_to(part, shape)[place] if part.ndim else part

    return each(lambda scalar: moved(pick, scalar))(value)
