"""What a gradient should be, found by differences of the forward kernel's outputs.

A step along a random direction tests every element of the gradient at once. Where the outputs do
not move as the gradient says, halving the direction leads to one element, whose own slope is then
measured. The result is an array of expected values, which the judge compares as it does any other.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

#: Steps, as shares of the input's size. The fine one hardly ever crosses a kink. The others only
#: show whether the forward kernel can feel the fine one.
_FINE, _MIDDLE, _COARSE = 2.0**-24, 2.0**-16, 2.0**-10
#: How many directions are tried. One that only leads to a kink is not counted, a few times over.
_DIRECTIONS, _KINKS = 3, 6
#: A gradient of at most this many elements has each one measured.
_FEW = 8
_F32_STEP = float(np.finfo(np.float32).eps)
#: How far the backward kernel's own arithmetic may move an element, as a share of a typical one.
_ROUNDING = 64 * _F32_STEP
#: However large other outputs and slopes are, an element may be out by only this share of its own
#: terms, or of a typical weight.
_MOST_ERROR = 1e-3
#: How far double precision lets a measured slope be out, as a share of an output over the input.
_BLUR = 4 * float(np.finfo(np.float64).eps) / _FINE
#: How many of the smallest elements are measured, since the large ones drown them in a direction.
_SMALLEST = 3


class Rough(Exception):
    """The outputs do not follow a small step, so differences say nothing about a gradient."""


class Slopes:
    """Of `sum(weights * forward(x))`, by the elements of `x`. All arrays are flat f64."""

    def __init__(
        self, forward: Callable[[Array], Array], x: Array, weights: Array, seed: int
    ) -> None:
        self._forward, self._x, self._random = forward, x, np.random.default_rng(seed)
        self._size = _typical(x) or 1.0
        outputs = forward(x)
        # An output that is masked by an infinity has no slope.
        self._counts = np.isfinite(outputs)
        self._outputs, self._weights = outputs[self._counts], weights[self._counts]
        #: The elements whose own slopes were measured.
        self.measured: set[int] = set()
        #: The size of a typical element of the true gradient, once `expected` has found it.
        self.typical = 0.0

    def expected(self, claimed: Array, step: float) -> Array:
        """`claimed`, with the true slope wherever it was found to differ.

        `step` is the relative spacing of the narrowest floats that the backward kernel works with.
        """
        known = np.where(np.isfinite(claimed), claimed, 0.0)
        count, expected = len(known), known.copy()
        self.typical = self._typical_slope()
        typical = max(_typical(known), self.typical)
        # A gradient that cancels to nothing keeps the rounding of the terms that cancelled.
        cancelled = _norm(self._weights * self._outputs) / (self._size * count**0.5)
        allowed = max(_ROUNDING, 2 * step) * typical + 16 * _F32_STEP * cancelled

        blurs = [0.0]

        def measure(index: int) -> bool:
            """Gives whether the element lies at a kink."""
            self.measured.add(index)
            slopes, terms = self._slopes_at(index)
            own = min(allowed, max(_MOST_ERROR, 4 * step) * max(terms, _typical(self._weights)))
            error = max(slopes.min() - claimed[index], claimed[index] - slopes.max())
            if own < error <= allowed:
                blurs.append(self._blur_at(index))
                own += blurs[-1]
            expected[index] = claimed[index] if error <= own else slopes.mean()
            return bool(np.ptp(slopes) > allowed)

        first = range(count) if count <= _FEW else (0, count - 1, *_small_ones(known))
        for index in {*first, *np.flatnonzero(~np.isfinite(claimed))[:_FEW].tolist()}:
            measure(index)
        # The rounding of many right elements adds up along a direction.
        noise = _ROUNDING * typical * max(4, count**0.5 / 4)
        tried = kinks = 0
        while tried < _DIRECTIONS and kinks < _KINKS and len(self.measured) < count:
            direction = self._direction()
            direction[list(self.measured)] = 0
            excess = self._excess(direction, known)
            if abs(excess) <= noise or not measure(self._culprit(direction, known, excess)):
                tried += 1
            else:
                kinks += 1
        is_blurred = max(blurs) > 10 * _MOST_ERROR * max(self.typical, _typical(self._weights))
        if is_blurred and np.array_equal(expected, claimed):
            raise Rough
        return expected

    def _direction(self) -> Array:
        count = len(self._x)
        direction: Array = self._random.uniform(0.5, 1, count) * self._random.choice([-1, 1], count)
        return direction

    def _change(self, direction: Array, share: float) -> Array:
        """How fast each output moves, over one step along the direction."""
        step = share * self._size
        moved = self._forward(self._x + step * direction)[self._counts]
        change: Array = (moved - self._outputs) / step
        return change

    def _typical_slope(self) -> float:
        """Raises `Rough` unless the fine step gives what a longer one gives."""
        direction = self._direction()
        fine = self._change(direction, _FINE)
        for share, agreement in ((_COARSE, 0.1), (_MIDDLE, 0.01)):
            longer = self._change(direction, share)
            # Narrow floats feel neither of the shorter steps, so two zeros prove nothing there.
            is_telling = share == _COARSE or fine.any()
            noise = _F32_STEP * _norm(self._outputs) / self._size
            if is_telling and _norm(fine - longer) <= agreement * _norm(longer) + noise:
                return _norm(self._weights * fine) / _norm(direction)
        # The slope itself may be zero, as it is at the bottom of a square.
        if _norm(fine) <= 2 * (_FINE / _MIDDLE) * _norm(longer):
            return 0.0
        raise Rough

    def _excess(self, direction: Array, claimed: Array) -> float:
        """By how much the measured slope along the direction exceeds the claimed one."""
        return float(self._weights @ self._change(direction, _FINE) - claimed @ direction)

    def _culprit(self, direction: Array, claimed: Array, excess: float) -> int:
        """Follow the half of the elements that accounts for more of the excess, down to one."""
        suspects = np.flatnonzero(direction)
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            part = np.zeros_like(direction)
            part[first] = direction[first]
            own = self._excess(part, claimed)
            is_first = not abs(own) < abs(excess - own)
            suspects, excess = (first, own) if is_first else (second, excess - own)
        return int(suspects[0])

    def _unit(self, index: int) -> Array:
        unit = np.zeros(len(self._x))
        unit[index] = 1
        return unit

    def _slopes_at(self, index: int) -> tuple[Array, float]:
        """To the right and to the left, and the size of the terms that they are sums of.

        At a kink, any value between the two is a gradient.
        """
        changes = np.array([self._change(self._unit(index), s) for s in (_FINE, -_FINE)])
        terms = changes * self._weights
        if not np.isfinite(terms).all():
            raise Rough
        return terms.sum(axis=1), float(np.abs(terms).sum(axis=1).max())

    def _blur_at(self, index: int) -> float:
        """How far the rounding of the outputs that an element reaches may move its slope."""
        reached = self._change(self._unit(index), _COARSE) != 0
        return _BLUR * _norm((self._weights * self._outputs)[reached]) / self._size


def _small_ones(claimed: Array) -> list[int]:
    """Indices that are spread over the smaller half of the elements, by size."""
    by_size = np.argsort(np.abs(claimed), kind="stable")
    return [int(by_size[rank * len(claimed) // (2 * _SMALLEST)]) for rank in range(_SMALLEST)]


def _norm(array: Array) -> float:
    return float(np.linalg.norm(array))


def _typical(array: Array) -> float:
    """The root mean square of the finite elements."""
    finite = array[np.isfinite(array)]
    return _norm(finite) / math.sqrt(max(len(finite), 1))
