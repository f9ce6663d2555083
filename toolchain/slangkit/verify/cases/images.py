"""A case's images. Each is kept as a buffer of the values that the shader sees.

So fills, references, checks and the judge treat it as they treat any buffer. Only
`running/textures.py` turns it into a format's bytes, and back.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Location, usage_error
from slangkit.devices.protocol import Buffer
from slangkit.interface import texels
from slangkit.interface.formats import Format
from slangkit.verify.cases.image_layout import NORMALISED, ImageLayout

Array = NDArray[Any]

#: A fill may pass the end of a normalised range by this much, as rounding makes it do.
_OVERSHOOT = 1e-6


@dataclass(frozen=True, kw_only=True)
class ImageBuffer(Buffer):
    """Its elements are level 0, which is the only level that a kernel can write."""

    layout: ImageLayout
    #: The values of the other levels.
    smaller: tuple[Array, ...] = ()

    @property
    def levels(self) -> list[Array]:
        first = self.data[: self.size].view(dtypes.to_numpy(self.dtype)).reshape(self.shape)
        return [first, *self.smaller]


def as_image(buffer: Buffer, layout: ImageLayout, given: list[Array]) -> ImageBuffer:
    """Round an input to its format, and make the levels after the first that are not `given`."""
    image = ImageBuffer(**vars(buffer), layout=layout)
    first = image.levels[0]
    if buffer.role in ("in", "inout"):
        first[...] = as_stored(layout.format, first)
    levels = [first, *(as_stored(layout.format, level) for level in given)]
    for number in range(len(levels), layout.mips):
        shape = layout.level(number).shape
        if buffer.role in ("in", "inout"):
            levels.append(as_stored(layout.format, _box_filtered(levels[-1], shape)))
        else:
            levels.append(np.zeros(shape, first.dtype))
    return replace(image, smaller=tuple(levels[1:]))


def as_stored(format: Format, values: Array) -> Array:
    """The nearest values that the format holds."""
    return texels.decode(format, texels.encode(format, values))


def _box_filtered(level: Array, shape: tuple[int, ...]) -> Array:
    """Each texel is the mean of two along each axis. The last of an odd number is left out."""
    mean = level.astype(np.float64)
    for axis, length in enumerate(shape):
        if length != level.shape[axis]:
            even, odd = (mean.take(range(start, 2 * length, 2), axis) for start in (0, 1))
            with np.errstate(all="ignore"):
                mean = (even + odd) / 2
    return mean if level.dtype.kind == "f" else np.rint(mean)


def range_of(format: Format) -> tuple[Array, Array]:
    """The least and the most that each channel holds."""
    bits = np.array(format.bits)
    least, most = np.full(bits.shape, -np.inf), np.full(bits.shape, np.inf)
    if format.is_depth or format.encoding in NORMALISED:
        least[:], most[:] = NORMALISED.get(format.encoding, (0, 1))
    elif format.encoding == "uint":
        least[:], most[:] = 0, 2.0**bits - 1
    elif format.encoding == "sint":
        least[:], most[:] = -(2.0 ** (bits - 1)), 2.0 ** (bits - 1) - 1
    elif format.encoding != "float":
        least[:] = 0
    return least, most


def require_in_range(values: Any, name: str, format: Format, place: Location) -> None:
    """Refuse a fill that the format would clamp or wrap, such as bytes given to a unorm."""
    least, most = range_of(format)
    beyond = (values < least - _OVERSHOOT) | (values > most + _OVERSHOOT)
    beyond |= np.isnan(values) & np.isfinite(most)
    if format.dtype != "f32":
        beyond |= values % 1 != 0
    if not beyond.any():
        return
    first = np.unravel_index(np.argmax(beyond), beyond.shape)
    value, channel = np.broadcast_to(values, beyond.shape)[first], first[-1]
    kind = "" if format.dtype == "f32" else "whole numbers from "
    raise usage_error(
        f"'{name}' is given {value:g}, but {format.name} holds {kind}"
        f"{least[channel]:.10g} to {most[channel]:.10g}",
        place,
        "give the values that the shader is to see, or choose a wider format",
    )
