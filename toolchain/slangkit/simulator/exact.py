"""Floats that keep double precision on their way through memory and through integers.

A kernel that is decoded with `ExactFloats` computes in f64. Where a float must take its declared
width, it becomes a stand-in: a nearby value of that width which stands for no other number in this
run. Whatever only moves bits carries the stand-in along, be it a shuffle, shared memory or a
byte-address buffer, and the exact number is looked up when the bits are read as a float again.
Stand-ins are odd, so that they are never taken for round numbers such as 0 and 1.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from slangkit.simulator.values import UNSIGNED, Value

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
#: Each attempt to find a free stand-in looks twice as far. After the last, the number is rounded.
_ATTEMPTS = 40


class ExactFloats:
    def __init__(self) -> None:
        self._tables: dict[np.dtype[Any], _Table] = {}

    def forget(self) -> None:
        """Another run begins."""
        self._tables.clear()

    def narrow(self, numbers: Value, dtype: np.dtype[Any]) -> Value:
        """The stand-ins of f64 numbers."""
        if dtype.itemsize == 8:
            return numbers
        exact = np.ravel(numbers)
        rounded = exact.astype(dtype)
        bits = rounded.view(UNSIGNED[dtype.itemsize])
        again = rounded.astype(np.float64)
        needy = np.isfinite(again) & ((again != exact) | (bits & 1 == 1))
        if needy.any():
            distinct, places = np.unique(exact[needy], return_inverse=True)
            table = self._tables.setdefault(dtype, _Table(bits.dtype))
            bits[needy] = table.enter(distinct, distinct.astype(dtype).view(bits.dtype))[places]
        return rounded.reshape(np.shape(numbers))[()]

    def widen(self, values: Value) -> Value:
        """The inverse of `narrow`. A value that is no stand-in is itself."""
        values = np.asarray(values)
        with np.errstate(invalid="ignore"):  # a crowded table hands out the bits of NaNs too
            wide = values.astype(np.float64)
        if table := self._tables.get(values.dtype):
            is_known, exact = table.look_up(values.view(UNSIGNED[values.dtype.itemsize]))
            wide = np.where(is_known, exact, wide)
        return wide[()]


class _Table:
    """The stand-ins of one dtype, sorted by their bits."""

    def __init__(self, unsigned: np.dtype[Any]) -> None:
        self._bits: Value = np.zeros(1, unsigned)
        self._numbers: Value = np.zeros(1)

    def look_up(self, bits: Value) -> tuple[Value, Value]:
        at = np.minimum(np.searchsorted(self._bits, bits), len(self._bits) - 1)
        return self._bits[at] == bits, self._numbers[at]

    def enter(self, numbers: Value, nearest: Value) -> Value:
        """A stand-in for each of some distinct numbers: the one that it has, or else a free one."""
        chosen, waiting = nearest.copy(), np.arange(len(numbers))
        scrambled = numbers.view(np.uint64).copy()
        below_sign = 8 * nearest.itemsize - 1
        for attempt in range(_ATTEMPTS):
            scrambled = (scrambled ^ (scrambled >> 29)) * _SCRAMBLE
            flips = (scrambled[waiting] >> 32) & ((1 << min(attempt, below_sign)) - 1)
            tried = (nearest[waiting] ^ flips.astype(nearest.dtype)) | 1
            self._claim(tried, numbers[waiting])
            is_own = self.look_up(tried)[1] == numbers[waiting]
            chosen[waiting[is_own]] = tried[is_own]
            waiting = waiting[~is_own]
            if not len(waiting):
                break
        return chosen

    def _claim(self, bits: Value, numbers: Value) -> None:
        """Give each pattern that is still free to the first number that asks for it."""
        is_free = ~self.look_up(bits)[0]
        if is_free.any():
            free, first = np.unique(bits[is_free], return_index=True)
            at = np.searchsorted(self._bits, free)
            self._bits = np.insert(self._bits, at, free)
            self._numbers = np.insert(self._numbers, at, numbers[is_free][first])
