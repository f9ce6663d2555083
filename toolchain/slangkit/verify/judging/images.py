"""An image as an output: its format's steps are allowed for, and its elements are texels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.manifest.model import Tolerance
from slangkit.verify.cases.image_layout import ImageLayout
from slangkit.verify.cases.images import ImageBuffer, as_stored, range_of
from slangkit.verify.judging import compare, precision
from slangkit.verify.judging.output import Output

Array = NDArray[Any]

#: Values that lie a whole step apart may differ by a little more once they are f32.
_ROUNDING = 1.001


@dataclass(frozen=True)
class ImageOutput(Output):
    """Its expected values are within the format's range, and are not yet rounded to its steps."""

    #: The step of the PNG that the expected values come from.
    file_step: float = 0.0
    #: How far the weights of the filters behind a value may be out.
    weight_error: float = 0.0
    #: For each value of a drawn image: how far the rasteriser's freedom can move it.
    leeway: Array | None = None

    @property
    def layout(self) -> ImageLayout:
        assert isinstance(self.buffer, ImageBuffer)
        return self.buffer.layout

    @cached_property
    def _nearest(self) -> Array:
        """What the image holds if every value is right and is rounded to the nearest."""
        return as_stored(self.layout.format, self.expected.reshape(self.buffer.shape)).reshape(-1)

    @cached_property
    def _slopes(self) -> Array:
        """For each value, the most that it differs from its neighbour along any axis."""
        with np.errstate(all="ignore"):
            values = self.expected.reshape(self.buffer.shape).astype(np.float32)
            slopes = np.zeros_like(values)
            for axis in range(-2, -2 - len(self.layout.size), -1):
                rises = np.nan_to_num(np.abs(np.diff(values, axis=axis)), posinf=0)
                along, rises = np.moveaxis(slopes, axis, 0), np.moveaxis(rises, axis, 0)
                np.maximum(along[1:], rises, out=along[1:])
                np.maximum(along[:-1], rises, out=along[:-1])
        return slopes.reshape(-1)

    @property
    def rule(self) -> str:
        format = self.layout.format
        if self.stated is None and self.file_step:
            return f"{self.tolerance}, and one step of the PNG"
        if self.stated is None and self.dtype == "f32" and format.bits[0] < 32:
            return f"{self.tolerance}, and one step of {format.name}"
        return str(self.tolerance)

    def _steps(self, part: slice | Array) -> Array:
        format = self.layout.format
        indices = np.arange(*part.indices(self.got.size)) if isinstance(part, slice) else part
        channels, values = indices % format.channels, self.expected[part].astype(np.float64)
        sizes = values
        if format.encoding == "shared-exponent":
            sizes = self.expected.reshape(-1, format.channels)[indices // format.channels].max(-1)
        steps = precision.steps(format, sizes, channels)
        if self.file_step:
            steps = np.maximum(
                steps, precision.curved_steps(format, self.file_step, values, channels)
            )
        return steps * _ROUNDING

    def _allowance(self, part: slice | Array) -> Array:
        """What the default allows each value, beside its rtol and atol."""
        if not self.weight_error:
            return self._steps(part)
        allowance: Array = self._steps(part) + self.weight_error * self._slopes[part]
        return allowance

    def excess(self, part: slice | Array, slack: Array | None = None) -> Array:
        if self.leeway is None:
            return self._excess(part, slack)
        leeway = self.leeway[part]
        is_free = np.isinf(leeway)
        if not dtypes.is_float(self.dtype):
            is_free |= np.abs(super().errors(part)) <= leeway
        excess = self._excess(part, leeway if slack is None else slack + leeway)
        return np.where(is_free, 0.0, excess)

    def _excess(self, part: slice | Array, slack: Array | None) -> Array:
        if not dtypes.is_float(self.dtype):
            return super().excess(part, slack)
        tolerance, allowance = self.tolerance, None
        if self.stated is None:
            allowance = self._allowance(part)
        elif self.stated.ulp is not None and self.layout.format.bits[0] < 32:
            tolerance, allowance = Tolerance(), (self.stated.ulp + 0.5) * self._steps(part)
        if allowance is not None:
            slack = allowance if slack is None else slack + allowance
        got = self.got[part]
        excess = compare.excess(got, self.expected[part], self.dtype, tolerance, slack)
        return np.where(got == self._nearest[part], 0.0, excess)

    def errors(self, part: slice | Array) -> Array:
        """Only what lies beyond the format's steps counts."""
        errors = super().errors(part)
        if self.stated is not None:
            return errors
        allowance = self._allowance(part) + (0 if self.leeway is None else self.leeway[part])
        with np.errstate(invalid="ignore"):
            beyond: Array = np.sign(errors) * np.maximum(np.abs(errors) - allowance, 0)
        return beyond


def as_image_output(
    output: Output, file_step: float, sources: Sequence[precision.Imprecision]
) -> Output:
    """A device clamps what it stores to the format's range, so the expected values are too."""
    if not isinstance(output.buffer, ImageBuffer):
        return output
    format = output.buffer.layout.format
    if dtypes.is_float(output.dtype):
        least, most = range_of(format)
        expected = np.clip(output.expected.reshape(-1, format.channels), least, most)
        output = replace(output, expected=expected.reshape(-1))
    weight_error = max((source.weight_error for source in sources), default=0.0)
    return ImageOutput(**vars(output), file_step=file_step, weight_error=weight_error)


def texel_name(image: ImageBuffer, flat_index: int) -> str:
    """Such as `target[x=3, y=5].g`."""
    layout = image.layout
    *place, channel = (int(n) for n in np.unravel_index(flat_index, image.shape))
    axes = [*"xyz"[: len(layout.size)], "layer"]
    where = ", ".join(f"{axis}={n}" for axis, n in zip(axes, reversed(place), strict=False))
    return f"{image.name}[{where}]" + ("" if layout.format.is_depth else f".{'rgba'[channel]}")
