"""How far rounding alone can move an output, in a case that exploring drew.

A tolerance is chosen for the listed cases. A draw may be longer, or cancel almost to zero, and
a correct kernel must not fail for that. So the reference is asked again on inputs that are off
by one rounding each, and the spread of its answers shows how sensitive each element is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.devices.protocol import Buffer

Array = NDArray[Any]
Arguments = Mapping[str, Callable[[], Any]]

_REPEATS = 6
_MARGIN = 8
#: However long the sum, this much of an element's own size is the most that is excused.
_MOST_RELATIVE = 1e-3


def slack(
    ask: Callable[[Arguments], Array],
    arguments: Arguments,
    buffers: Mapping[str, Buffer],
    expected: Array,
    dtype: str,
) -> Array:
    """An absolute allowance for each element of `expected`, which `ask(arguments)` gave."""
    floats = [b for b in buffers.values() if b.name in arguments and dtypes.is_float(b.dtype)]
    step = float(ml_dtypes.finfo(dtypes.to_numpy(dtype)).eps) / 2
    # Narrow floats are summed in f32.
    summing_step = min(step, float(np.finfo(np.float32).eps) / 2)
    terms = max((axis for buffer in floats for axis in buffer.shape), default=1)
    rng = np.random.default_rng(0)

    def nudged(make: Callable[[], Array]) -> Array:
        exact = make()
        result: Array = exact * (1 + 2 * step * rng.uniform(-1, 1, exact.shape))
        return result

    wanted, spread = expected.astype(np.float64), np.zeros(expected.shape)
    with np.errstate(all="ignore"):
        for _ in range(_REPEATS):
            again = ask(
                {**arguments, **{b.name: partial(nudged, arguments[b.name]) for b in floats}}
            )
            spread = np.fmax(spread, np.abs(again - wanted))
        # Errors that are random grow with the root of a sum's length; biased ones with its length.
        random_part = spread * (1 + _MARGIN * math.sqrt(terms) * summing_step / step)
        biased_part = np.abs(wanted) * min(terms * summing_step / 2, _MOST_RELATIVE)
        return np.nan_to_num(random_part + biased_part, nan=0.0, posinf=0.0)
