"""PNG and EXR files as fills and references. Only test workers load them.

No colour profile or gamma that a file names is applied, and alpha is never multiplied in. A PNG
holds what a texture would hold, so an sRGB format decodes its colours and no other format does.
An EXR holds the values that the shader sees.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core.disk import shown
from slangkit.core.findings import UsageError, usage_error
from slangkit.manifest.model import Stored
from slangkit.verify.cases.image_layout import ImageLayout

Array = NDArray[Any]

_COLOURS, _ALPHA = ("R", "G", "B"), "A"


@dataclass(frozen=True)
class Picture:
    #: In the image's shape, as the shader sees them.
    values: Array
    #: The distance between two values that the file can hold, as a share of 1. 0 for floats.
    step: float


def is_picture(stored: Stored) -> bool:
    return stored.file.lower().endswith((".png", ".exr"))


def read_picture(stored: Stored, name: str, layout: ImageLayout) -> Picture:
    """Layers and slices lie one below the other in the file."""
    pixels, channels = _read(stored, name, layout)
    step, opaque = 0.0, 1
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        opaque = int(np.iinfo(pixels.dtype).max)
        if layout.format.dtype == "f32":
            pixels, step, opaque = pixels / opaque, 1 / opaque, 1
    values = _in_channels(pixels, channels, opaque, stored, name, layout)
    if step and layout.format.encoding == "srgb":
        values[..., :3] = from_srgb(values[..., :3])
    return Picture(values.reshape(layout.shape), step)


def from_srgb(encoded: Array) -> Array:
    curved = ((np.maximum(encoded, 0) + 0.055) / 1.055) ** 2.4
    return np.where(encoded <= 0.04045, encoded / 12.92, curved)


def to_srgb(linear: Array) -> Array:
    curved = 1.055 * np.maximum(linear, 0) ** (1 / 2.4) - 0.055
    return np.where(linear <= 0.0031308, linear * 12.92, curved)


def _read(stored: Stored, name: str, layout: ImageLayout) -> tuple[Array, list[str]]:
    """The pixels and their channels' names. The size is checked before any pixel is decoded."""
    import OpenImageIO as oiio

    settings = oiio.ImageSpec()
    settings.attribute("oiio:UnassociatedAlpha", 1)
    file = oiio.ImageInput.open(stored.file, settings)
    if not file:
        raise _unreadable(stored, oiio.geterror())
    try:
        header = file.spec()
        width = layout.size[0]
        height = math.prod(layout.shape[:-1]) // width
        if (header.width, header.height) != (width, height):
            is_stack = len(layout.shape) > 3
            raise usage_error(
                f"{shown(stored.file)} is {header.width:,} x {header.height:,}, "
                f"but '{name}' needs {width:,} x {height:,}",
                stored.location,
                "layers and slices lie one below the other" if is_stack else "correct its `size`",
            )
        channels = list(header.channelnames[:4])
        pixels = file.read_image(0, 0, 0, len(channels), header.format)
        if pixels is None:
            raise _unreadable(stored, file.geterror())
    finally:
        file.close()
    return pixels, channels


def _unreadable(stored: Stored, why: str) -> UsageError:
    first_line = why.strip().partition("\n")[0].replace(stored.file, shown(stored.file))
    message = f"cannot read {shown(stored.file)} as an image: {first_line}"
    return usage_error(message, stored.location, "check that it is a whole PNG or EXR file")


def _in_channels(
    pixels: Array, names: list[str], opaque: int, stored: Stored, name: str, layout: ImageLayout
) -> Array:
    """Grey stands for all three colours, and a file with no alpha is opaque."""
    planes = dict(zip(names, np.moveaxis(pixels, -1, 0), strict=True))
    blank = np.zeros(pixels.shape[:-1], pixels.dtype)
    alpha = planes.pop(_ALPHA, None) if len(planes) > 1 else None
    is_grey = planes.keys().isdisjoint(_COLOURS)
    if is_grey and len(planes) > 1:
        message = f"{shown(stored.file)} has the channels {', '.join(names)}, and no R, G or B"
        raise usage_error(message, stored.location, "save it as RGB, RGBA or grey")
    colours = [*planes.values()] * 3 if is_grey else [planes.get(c, blank) for c in _COLOURS]
    count = layout.format.channels
    if count == 2 and is_grey and alpha is not None:
        return np.stack([colours[0], alpha], -1)
    is_lost = count == 1 and any(c.any() and (c != colours[0]).any() for c in colours[1:])
    if is_lost:
        message = f"{shown(stored.file)} is in colour, but '{name}' has one channel"
        raise usage_error(message, stored.location, "save it as grey, or choose an rgba format")
    return np.stack([*colours, blank + opaque if alpha is None else alpha][:count], -1)
