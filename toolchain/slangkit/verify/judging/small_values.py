"""Gross errors in values so small that the default `atol` would let anything pass.

An element is a suspect if it is out by more than `GROSS` of its own size. Right kernels have
such elements too: where terms cancel, in the tail of `1 + tanh(x)`, and in the denormal range.
So a suspect is wrong only if none of these accounts for its error:

1. The noise that its row shows in elements that are nearly right, and the rounding of the row's
   largest value.
2. Noise around an expected value that is zero, but for the reference's rounding.
3. The reference's own sensitivity: to inputs that are off by one rounding, and to working in f32.

The reference is asked again only for suspects that the first two leave over.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import SlangkitError
from slangkit.verify.judging import compare, rounding
from slangkit.verify.judging.output import Circumstances, Output

Array = NDArray[Any]

GROSS = 0.04
#: An error may be this many times the noise that was seen.
_MARGIN = 8
#: Fewer elements than this say too little about the noise among them.
_FEW = 16
#: Where more than this share of a row is suspect, its few large values excuse nothing.
_NEARLY_ALL = 0.9
#: An input mixes magnitudes if `_MIXED_SHARE` of its values are `_MIXED_RATIO` of its largest.
_MIXED_SHARE, _MIXED_RATIO = 0.01, 1e-4
#: The rounding of f32 is 2**29 times that of float64. These bounds leave room for luck.
_RESIDUE_RATIOS = 2.0**20, 2.0**38


@dataclass
class _Survey:
    """What one pass over an output shows. The arrays have an item for each row."""

    row_length: int
    #: The largest expected value that the kernel got nearly right.
    largest_right: Array
    #: The largest error among elements that are nearly right, but beyond `rtol`.
    noise: Array
    suspects_in_row: Array
    #: Marks the suspects, with an item for each element.
    suspects: Array
    #: How many elements showed noise, and the largest expected value of all.
    noisy: int = 0
    largest: float = 0.0


def grossly_wrong(output: Output, circumstances: Circumstances) -> Array:
    """The indices of elements that meet the default tolerance, and are wrong nonetheless."""
    with np.errstate(all="ignore"):
        survey = _survey(output)
        indices = np.flatnonzero(survey.suspects)
        if indices.size and not _are_small_as_their_inputs(output, survey, circumstances):
            indices = _beyond_the_rows_noise(output, survey, indices, circumstances)
        if indices.size:
            indices = _beyond_noise_around_zero(output, survey, indices, circumstances)
        if indices.size:
            indices = _beyond_the_references_noise(output, survey, indices, circumstances)
    return indices


def _survey(output: Output) -> _Survey:
    shape, size = output.buffer.shape, output.got.size
    row_length = shape[-1] if shape and shape[-1] >= _FEW else max(size, 1)
    rows = size // row_length
    survey = _Survey(
        row_length, np.zeros(rows), np.zeros(rows), np.zeros(rows), np.zeros(size, bool)
    )
    info = dtypes.float_info(output.dtype)
    spacing, least_normal = 2 * float(info.smallest_subnormal), float(info.smallest_normal)
    for part in compare.chunks(size):
        indices = np.arange(part.start, part.stop)
        wanted = np.abs(output.expected[part].astype(np.float64))
        error = np.abs(output.errors(part))
        counts = np.isfinite(error)
        if output.slots.has_integers:
            counts &= ~output.slots.are_integers(indices)
        survey.largest = max(survey.largest, wanted.max(where=counts, initial=0))
        is_near = counts & (error <= GROSS * wanted + spacing)
        is_flushed = (wanted < least_normal * (1 + GROSS)) & (output.got[part] == 0)
        is_noisy = is_near & (error > output.tolerance.rtol * wanted + spacing)
        survey.suspects[part] = counts & ~is_near & ~is_flushed
        survey.noisy += int(is_noisy.sum())
        row = indices // row_length
        np.maximum.at(survey.largest_right, row, np.where(is_near, wanted, 0))
        np.maximum.at(survey.noise, row[is_noisy], error[is_noisy])
        np.add.at(survey.suspects_in_row, row[survey.suspects[part]], 1.0)
    if output.dtype == "f16" and survey.largest < least_normal and not output.got.any():
        # The denormals of f16 are everyday values. Flushing may cost some, but not a whole output.
        survey.suspects |= np.abs(output.expected) > spacing
    return survey


def _beyond(floors: Array, output: Output, indices: Array) -> Array:
    return np.compress(np.abs(output.errors(indices)) > floors, indices)


def _working_precision(output: Output) -> float:
    """The relative error of a right calculation. Narrow floats are worked on in f32."""
    return compare.DEFAULTS["f64" if output.dtype == "f64" else "f32"].rtol


def _beyond_the_rows_noise(
    output: Output, survey: _Survey, indices: Array, circumstances: Circumstances
) -> Array:
    precision = _working_precision(output)
    is_sound = survey.suspects_in_row <= _NEARLY_ALL * survey.row_length
    floors = np.maximum(_MARGIN * survey.noise, precision * survey.largest_right * is_sound)
    floors = floors[indices // survey.row_length]
    floors[_in_lost_columns(output, survey, indices)] = 0
    is_unusual = circumstances.is_scaled or circumstances.is_hard or output.got.size < _FEW
    if circumstances.is_drawn and is_unusual:
        # Such a draw may have nothing but a function's tail in it, so the inputs set the scale.
        floors = np.maximum(floors, precision * _largest_input(circumstances))
    return _beyond(floors, output, indices)


def _in_lost_columns(output: Output, survey: _Survey, indices: Array) -> Array:
    """Which suspects stand in a column of a short last axis that holds little else.

    Such columns are often different quantities, as a mean and a variance are, so the large ones
    excuse nothing. Only a reference that can be asked again can tell if a small one is noise.
    """
    width = output.buffer.shape[-1] if output.buffer.shape else 1
    if output.ask is None or width >= _FEW or output.got.size < _FEW * width:
        return np.zeros(indices.size, bool)
    is_lost: Array = survey.suspects.reshape(-1, width).mean(axis=0) > _NEARLY_ALL
    return is_lost.take(indices % width)


def _beyond_noise_around_zero(
    output: Output, survey: _Survey, indices: Array, circumstances: Circumstances
) -> Array:
    error = np.abs(output.errors(indices))
    wanted = np.abs(output.expected[indices].astype(np.float64))
    # Nothing is small compared with zero, so the output as a whole sets the scale.
    is_noise = (wanted == 0) & (error <= output.tolerance.atol * (survey.largest or 1))
    # sin(pi) is 1e-16 in float64 and 1e-7 in f32: both are zero, to their own precision.
    least, most = _RESIDUE_RATIOS
    is_residue = (least * wanted <= error) & (error <= most * wanted)
    is_noise |= is_residue & (error <= _working_precision(output) * _largest_input(circumstances))
    return np.compress(~is_noise, indices)


def _are_small_as_their_inputs(
    output: Output, survey: _Survey, circumstances: Circumstances
) -> bool:
    """Whether small and large values lie side by side only because they do so in an input.

    A reference that scales with its inputs, as a sum or a product does, hides no constant that
    small values could drown in. Their large neighbours then excuse nothing.
    """
    if output.ask is None or survey.suspects_in_row.sum() <= survey.noisy:
        return False
    if not any(map(_mixes_magnitudes, circumstances.float_inputs)):
        return False
    sample = _sample(output.got.size)
    try:
        doubled = output.ask(lambda exact: np.multiply(exact, 2, out=exact))[sample]
    except SlangkitError:
        return False
    wanted = output.expected[sample].astype(np.float64)
    return any(
        np.allclose(doubled, wanted * 2**degree, rtol=1e-9, atol=0, equal_nan=True)
        for degree in (0.5, 1, 2, 3)
    )


def _sample(size: int) -> Array:
    """Some thousands of indices, with no stride that could fall in step with the rows."""
    return np.arange(size) if size <= 1 << 14 else np.random.default_rng(0).choice(size, 1 << 14)


def _magnitudes(array: Array) -> Array:
    """A sample of the sizes of an input's values, without zeros and infinities."""
    sizes: Array = np.abs(array.reshape(-1)[_sample(array.size)].astype(np.float64))
    return sizes[np.isfinite(sizes) & (sizes > 0)]


def _mixes_magnitudes(array: Array) -> bool:
    sizes = _magnitudes(array)
    return bool(sizes.size and np.mean(sizes < _MIXED_RATIO * sizes.max()) > _MIXED_SHARE)


def _largest_input(circumstances: Circumstances) -> float:
    largest = (_magnitudes(array).max(initial=0) for array in circumstances.float_inputs)
    return float(max(largest, default=1.0))


def _beyond_the_references_noise(
    output: Output, survey: _Survey, indices: Array, circumstances: Circumstances
) -> Array:
    if output.ask is not None:
        try:
            floors = rounding.slack(output.ask, output, indices, circumstances)
        except SlangkitError:
            pass  # The reference takes only the inputs that the test gives it.
        else:
            indices = _beyond(floors, output, indices)
            return _beyond_f32_noise(output.ask, output, survey, indices)
    # With no one to ask, values far below the inputs may be all that cancelling left of them.
    may_have_cancelled = survey.largest <= _working_precision(output) * _largest_input(
        circumstances
    )
    is_blank = output.got.size >= _FEW and not output.got.any()
    return indices[:0] if may_have_cancelled and not is_blank else indices


def _beyond_f32_noise(ask: rounding.Ask, output: Output, survey: _Survey, indices: Array) -> Array:
    """Working in f32 shows what a formula loses inside, as `1 - cos(x)` does."""
    if not indices.size:
        return indices
    try:
        narrow = ask(_as_on_a_gpu)[indices]
    except SlangkitError:
        return indices
    lost = np.nan_to_num(np.abs(narrow - output.expected[indices].astype(np.float64)), posinf=0)
    if output.dtype == "f64":
        lost *= np.finfo(np.float64).eps / np.finfo(np.float32).eps
    # Any one element may have lost nothing by luck, so the worst in its row speaks for it.
    rows, floors = indices // survey.row_length, np.zeros(survey.noise.size)
    np.maximum.at(floors, rows, _MARGIN * lost)
    return _beyond(floors[rows], output, indices)


def _as_on_a_gpu(exact: Array) -> Array:
    narrow = exact.astype(np.float32)
    narrow[np.abs(narrow) < np.finfo(np.float32).smallest_normal] = 0
    return narrow
