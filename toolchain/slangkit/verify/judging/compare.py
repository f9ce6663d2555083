"""The one comparison. -0 equals 0, and NaN equals only NaN."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.manifest.model import Tolerance

Array = NDArray[Any]

EXACT = Tolerance()
DEFAULTS = {
    "f16": Tolerance(rtol=2e-3, atol=1e-3),
    "bf16": Tolerance(rtol=1.6e-2, atol=1e-2),
    "f32": Tolerance(rtol=1e-5, atol=1e-5),
    "f64": Tolerance(rtol=1e-12, atol=1e-12),
}
#: Arrays are compared this many elements at a time, so that the temporaries stay small.
_CHUNK = 1 << 16


def default_for(dtype: str) -> Tolerance:
    return DEFAULTS.get(dtype, EXACT)


def chunks(size: int) -> Iterator[slice]:
    for start in range(0, size, _CHUNK):
        yield slice(start, min(start + _CHUNK, size))


def rounded(expected: Array, dtype: str) -> Array:
    """The reference in the output's dtype. Integers wrap, as a kernel's do."""
    with np.errstate(all="ignore"):
        if not dtypes.is_float(dtype) and expected.dtype.kind not in "biu":
            whole = np.rint(expected.astype(np.float64))
            expected = np.where(
                whole < 0, whole.astype(np.int64).astype(np.uint64), whole.astype(np.uint64)
            )
        return expected.astype(dtypes.to_numpy(dtype))


def excess(
    got: Array, expected: Array, dtype: str, tolerance: Tolerance, slack: Array | None = None
) -> Array:
    """How wrong each element is: 0 if it is right, and larger the further it is out."""
    with np.errstate(all="ignore"):
        if dtypes.is_float(dtype):
            right, distance = _compare_floats(got, expected, dtype, tolerance, slack)
        else:
            right, distance = _compare_integers(got, expected, dtype, tolerance)
        distance = np.where(np.isnan(distance), np.inf, np.maximum(distance, 1e-300))
        return np.where(right, 0.0, distance)


def _compare_floats(
    got: Array, expected: Array, dtype: str, tolerance: Tolerance, slack: Array | None
) -> tuple[Array, Array]:
    """Which elements are right, and how far out each is."""
    nearest = rounded(expected, dtype)
    value, wanted = got.astype(np.float64), expected.astype(np.float64)
    right = (got == nearest) | (np.isnan(value) & np.isnan(wanted))
    if slack is None:
        distance = np.abs(value - wanted)
    else:
        # Rounding may also carry a value that is next to the largest float over to infinity.
        largest = float(dtypes.float_info(dtype).max)
        distance = np.maximum(np.abs(np.clip(value, -largest, largest) - wanted) - slack, 0)
        right |= distance == 0
    if tolerance.ulp is not None:
        steps = np.abs(_ordinal(got) - _ordinal(nearest)).reshape(got.shape)
        right |= (steps <= tolerance.ulp) & np.isfinite(value) & np.isfinite(wanted)
    elif tolerance != EXACT:
        allowed = tolerance.atol + tolerance.rtol * np.abs(wanted)
        right |= (distance <= allowed) & np.isfinite(wanted)
        distance = distance / allowed
    return right, distance


def _compare_integers(
    got: Array, expected: Array, dtype: str, tolerance: Tolerance
) -> tuple[Array, Array]:
    """Which elements are right, and how far out each is. An ulp is a step of one."""
    nearest, wanted = rounded(expected, dtype), expected.astype(np.float64)
    # A float64 cannot hold a small difference of two 64-bit integers, but this subtraction can.
    difference = np.asarray(np.maximum(got, nearest) - np.minimum(got, nearest))
    distance = difference.view(f"u{got.dtype.itemsize}").astype(np.float64)
    is_whole = np.isfinite(wanted) & (wanted == np.rint(wanted))
    unwrapped = np.abs(got.astype(np.float64) - wanted)
    distance = np.where(is_whole, distance, unwrapped)
    if dtypes.size(dtype) < 8:
        distance = np.minimum(distance, unwrapped)
    allowed = tolerance.atol + tolerance.rtol * np.abs(wanted) + (tolerance.ulp or 0)
    return (distance <= allowed) & np.isfinite(wanted), distance


def _ordinal(array: Array) -> Array:
    """Floats, flattened and numbered in order, so that neighbours differ by one."""
    width = array.dtype.itemsize
    raw = np.ascontiguousarray(array).view(f"i{width}").reshape(-1)
    magnitude = (raw & np.iinfo(raw.dtype).max).astype(object if width == 8 else np.int64)
    ordinal: Array = np.where(raw < 0, -magnitude, magnitude)
    return ordinal
