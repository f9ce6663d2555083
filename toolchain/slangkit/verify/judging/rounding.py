"""How far rounding alone can move an output, in a case that exploring drew.

A tolerance is chosen for the listed cases. A draw may be longer, or cancel almost to zero, and
a correct kernel must not fail for that. So the reference is asked again on inputs that are off
by one rounding each, and the spread of its answers shows how sensitive each element is.

Rounding strikes here and there. An error that is everywhere, or that sits on every step of a
function such as `floor`, is the kernel's own.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.verify.judging import compare
from slangkit.verify.judging.output import Change, Circumstances, Output

Array = NDArray[Any]
Ask = Callable[[Change], Array]

_REPEATS = 6
_MARGIN = 8
#: However long the sum, this much of an element's own size is the most that is excused.
_MOST_RELATIVE = 1e-3
#: A few sums can all round badly by chance. This many elements cannot.
_MANY = 8
#: The share of an output that may fall on the other side of a step.
_MOST_ON_STEPS = 0.1
#: Two nudges so slight that only a step answers both alike.
_SLIGHTEST, _SLIGHT = 2.0**-48, 2.0**-40


def excused(output: Output, wrong: Array, circumstances: Circumstances) -> Array:
    """The indices of the `wrong` elements that rounding accounts for."""
    indices = np.flatnonzero(wrong)
    if output.ask is None or output.tolerance == compare.EXACT or not dtypes.is_float(output.dtype):
        return indices[:0]
    overflowed = np.zeros(indices.size, bool)
    if circumstances.is_scaled:
        # A reference written for ordinary inputs may itself overflow, and then says nothing.
        overflowed = ~np.isfinite(output.expected[indices].astype(np.float64))
    if wrong.all() and _is_systematic(output, circumstances):
        return indices[overflowed]
    within = output.excess(indices, slack(output.ask, output, indices, circumstances)) == 0
    if within.sum() > _MOST_ON_STEPS * wrong.size:
        on_steps = within & _on_steps(output.ask, output, indices)
        if on_steps.sum() > _MOST_ON_STEPS * wrong.size:
            within &= ~on_steps
    return np.compress(within | overflowed, indices)


def slack(ask: Ask, output: Output, indices: Array, circumstances: Circumstances) -> Array:
    """An absolute allowance for each of the elements at `indices`."""
    step = float(dtypes.float_info(output.dtype).eps) / 2
    # Narrow floats are summed in f32.
    summing_step = min(step, float(np.finfo(np.float32).eps) / 2)
    terms = max((axis for array in circumstances.float_inputs for axis in array.shape), default=1)
    wanted, spread = output.expected[indices].astype(np.float64), np.zeros(indices.size)
    with np.errstate(all="ignore"):
        for repeat in range(_REPEATS):
            again = ask(_nudge(2 * step, seed=repeat))[indices]
            spread = np.fmax(spread, np.abs(again - wanted))
        # Errors that are random grow with the root of a sum's length; biased ones with its length.
        random_part = spread * (1 + _MARGIN * math.sqrt(terms) * summing_step / step)
        biased_part = np.abs(wanted) * min(terms * summing_step / 2, _MOST_RELATIVE)
        return np.nan_to_num(random_part + biased_part, nan=0.0, posinf=0.0)


def _nudge(size: float, seed: int) -> Change:
    """Move each input up or down, by a quarter to all of `size` times itself."""
    rng = np.random.default_rng(seed)

    def change(exact: Array) -> Array:
        flat = exact.reshape(-1)
        for part in compare.chunks(flat.size):
            drawn = rng.uniform(-0.75, 0.75, part.stop - part.start)
            flat[part] *= 1 + size * (drawn + np.copysign(0.25, drawn))
        return flat.reshape(exact.shape)

    return change


def _is_systematic(output: Output, circumstances: Circumstances) -> bool:
    """Whether it is beyond chance that every element of the output is out."""
    if not (circumstances.is_scaled or circumstances.is_hard):
        return output.got.size >= _MANY
    # Ties repeat one error, and a large scale can leave no element within its tolerance,
    # as in sin(x * y). What rounding cannot do is push many different elements the same way.
    sample = next(compare.chunks(output.got.size))
    expected = output.expected[sample].astype(np.float64)
    signs = np.sign(output.errors(sample))
    is_one_sided = np.ptp(signs) == 0 or np.ptp(signs * np.sign(expected)) == 0
    return bool(is_one_sided) and np.unique(expected).size >= 2 * _MANY


def _on_steps(ask: Ask, output: Output, indices: Array) -> Array:
    """Which elements have an input that lies exactly where the reference jumps."""
    wanted = output.expected[indices].astype(np.float64)

    def moved_by(size: float) -> Array:
        up, down = (
            np.abs(ask(_nudge(signed, seed=0))[indices] - wanted) for signed in (size, -size)
        )
        furthest: Array = np.fmax(up, down)
        return furthest

    with np.errstate(all="ignore"):
        jump = moved_by(_SLIGHTEST)
        explains_error = jump * _MARGIN >= np.abs(output.errors(indices))
        on_steps: Array = explains_error & (moved_by(_SLIGHT) < jump * _MARGIN)
    return on_steps
