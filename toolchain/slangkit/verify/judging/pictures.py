"""A wrong image as three small pictures for the report: expected, got and their difference."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.verify.cases.image_files import to_srgb
from slangkit.verify.cases.image_layout import NORMALISED
from slangkit.verify.judging.images import ImageOutput
from slangkit.verify.results import Pictures

Array = NDArray[Any]

_LONGEST_SIDE = 128
_NOT_FINITE = (255, 0, 255)
#: The least error that is wrong is still this bright, so that it cannot be missed.
_DIMMEST = 0.4


def pictures_of(output: ImageOutput, wrong: Array) -> Pictures:
    """Of the layer or slice that has the most wrong texels."""
    layout = output.layout
    width, height = (*layout.size, 1)[:2]
    shape = (-1, height, width, layout.format.channels)
    marks = wrong.reshape(shape)
    sheet = int(marks.sum(axis=(1, 2, 3)).argmax())
    expected, got = (array.reshape(shape)[sheet] for array in (output.expected, output.got))
    step = -(-max(width, height) // _LONGEST_SIDE)
    with np.errstate(all="ignore"):
        errors = np.abs(got.astype(np.float64) - expected)
        errors = np.where(marks[sheet], np.nan_to_num(errors, nan=np.inf), -1).max(axis=-1)
        # One wrong texel marks its whole block.
        for axis, length in enumerate(errors.shape):
            errors = np.maximum.reduceat(errors, range(0, length, step), axis)
        largest = float(errors.max(where=np.isfinite(errors), initial=0))
        expected, got = (array[::step, ::step].astype(np.float64) for array in (expected, got))
        low, high = NORMALISED.get(layout.format.encoding) or _span(expected)
        shown = [_colours(array, low, high, layout.format.encoding) for array in (expected, got)]
        heat = _DIMMEST + (1 - _DIMMEST) * np.minimum(errors / (largest or 1), 1)
    difference = np.where(errors[..., None] < 0, 0, heat[..., None] * (255, 80, 40))
    about = f"{layout.format.name}, {' x '.join(map(str, layout.size))}"
    if len(marks) > 1:
        about += f", {'slice' if len(layout.size) == 3 else 'layer'} {sheet}"
    about += f". Colours span {low:.3g} to {high:.3g}"
    about += f", and the largest difference is {largest:.3g}." if largest else "."
    expected_text, got_text, difference_text = map(_text, (*shown, difference))
    return Pictures(errors.shape[1], about, expected_text, got_text, difference_text)


def _span(expected: Array) -> tuple[float, float]:
    colours = expected[..., :3]
    finite = colours[np.isfinite(colours)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    return low, high if high > low else low + 1


def _colours(values: Array, low: float, high: float, encoding: str) -> Array:
    """One channel is shown as grey, and alpha is left out."""
    if values.shape[-1] == 1:
        values = values.repeat(3, axis=-1)
    elif values.shape[-1] == 2:
        values = np.dstack([values, np.full(values.shape[:2], low)])
    shares = np.clip((values[..., :3] - low) / (high - low), 0, 1)
    if encoding == "srgb":
        shares = to_srgb(shares)
    is_finite = np.isfinite(values).all(axis=-1, keepdims=True)
    return np.where(is_finite, np.rint(shares * 255), _NOT_FINITE)


def _text(colours: Array) -> str:
    return base64.b64encode(colours.astype(np.uint8).tobytes()).decode()
