"""The one comparison. -0 equals 0, NaN equals only NaN, and integers are exact."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.manifest.model import Tolerance, Tolerances

Array = NDArray[Any]

EXACT = Tolerance()
DEFAULTS = {
    "f16": Tolerance(rtol=2e-3, atol=1e-3),
    "bf16": Tolerance(rtol=1.6e-2, atol=1e-2),
    "f32": Tolerance(rtol=1e-5, atol=1e-5),
    "f64": Tolerance(rtol=1e-12, atol=1e-12),
}


def tolerance_for(dtype: str, *stated: Tolerances) -> Tolerance:
    """The first that is stated for the dtype, else its default."""
    if not dtypes.is_float(dtype):
        return EXACT
    found = (table[key] for table in stated for key in (dtype, "") if key in table)
    return next(found, DEFAULTS[dtype])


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
    nearest = rounded(expected, dtype)
    with np.errstate(all="ignore"):
        value, wanted = got.astype(np.float64), expected.astype(np.float64)
        distance = np.abs(value - wanted)
        right = got == nearest
        if slack is not None:
            distance = np.maximum(distance - slack, 0)
            right |= distance == 0
        if not dtypes.is_float(dtype):
            if expected.dtype.kind not in "biu":
                right &= wanted == np.rint(wanted)
        elif tolerance.ulp is not None:
            steps = np.abs(_ordinal(got) - _ordinal(nearest)).reshape(got.shape)
            right |= (steps <= tolerance.ulp) & np.isfinite(value) & np.isfinite(wanted)
        elif tolerance != EXACT:
            allowed = tolerance.atol + tolerance.rtol * np.abs(wanted)
            right |= (distance <= allowed) & np.isfinite(wanted)
            distance = distance / allowed
        right |= np.isnan(value) & np.isnan(wanted)
        return np.where(
            right, 0.0, np.where(np.isnan(distance), np.inf, np.maximum(distance, 1e-300))
        )


def _ordinal(array: Array) -> Array:
    """Floats, flattened and numbered in order, so that neighbours differ by one."""
    width = array.dtype.itemsize
    raw = np.ascontiguousarray(array).view(f"i{width}").reshape(-1)
    magnitude = (raw & np.iinfo(raw.dtype).max).astype(object if width == 8 else np.int64)
    ordinal: Array = np.where(raw < 0, -magnitude, magnitude)
    return ordinal
