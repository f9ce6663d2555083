"""Inputs that random numbers never give: ties, zeros, extremes and NaN.

They go only into drawn fills, and stay within what the fill could have given.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.manifest.model import Values
from slangkit.verify.cases.plans import BufferPlan
from slangkit.verify.cases.reserved import HARD_KINDS

#: A fault may need one such value, or a row that holds little else.
_SHARES = (0.02, 0.2, 0.6, 0.95, 1.0)


def mix_in(
    contents: NDArray[Any], plan: BufferPlan, values: Values, kinds: Collection[str], rng: Any
) -> None:
    fill = plan.spec.fill
    if not kinds or not contents.size or fill.kind not in ("normal", "uniform", "integers"):
        return
    flat = contents.reshape(-1)
    for kind in (kind for kind in HARD_KINDS if kind in kinds):
        if pool := _pool(kind, flat, plan, values, rng):
            chosen = rng.random(flat.size) < rng.choice(_SHARES)
            chosen[rng.integers(flat.size)] = True
            flat[chosen] = np.array(pool, flat.dtype)[rng.integers(len(pool), size=chosen.sum())]


def _pool(kind: str, flat: NDArray[Any], plan: BufferPlan, values: Values, rng: Any) -> list[Any]:
    fill, is_float = plan.spec.fill, dtypes.is_float(plan.dtype)
    if kind == "ties":
        return list(flat[rng.integers(flat.size, size=3)])
    if kind == "zeros":
        low, high = [n.evaluate(values) for n in fill.numbers] or (-1, 1)
        signed = [-0.0] if is_float and low < 0 else []
        return [0, *signed] if low <= 0 < high else []
    if kind == "nan":
        return [np.nan] if is_float else []
    if fill.kind != "normal":
        return []
    if not is_float:
        return [np.iinfo(flat.dtype).min, np.iinfo(flat.dtype).max]
    largest = float(dtypes.float_info(dtypes.canonical(flat.dtype.name) or "").max)
    pools = [[-np.inf], [np.inf], [-largest, largest], [-np.inf, -largest, largest, np.inf]]
    return list(pools[rng.integers(len(pools))])
