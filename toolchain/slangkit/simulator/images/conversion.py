"""Reads and writes whole texels, converted from and to the image's format.

The channels of a texel are one array, stacked along a first axis as `values.stack` does it.
A channel is unset if any of its stored bits are.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.interface import texels
from slangkit.simulator import access
from slangkit.simulator.events import Site
from slangkit.simulator.images.memory import ImageMemory, TexelIndex
from slangkit.simulator.values import (
    UNSIGNED,
    Mask,
    Unset,
    Value,
    plain,
    spread,
    unsigned,
    unstack,
)

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine


def _pointer(space: Value, image: ImageMemory, texel: TexelIndex) -> Value:
    units = np.arange(0, image.element_bytes, image.unit.itemsize).reshape(-1, 1, 1)
    return space, image.offsets(texel) + units, access.NOT_STRAY


def _converted(source: Value, data: Value, image: ImageMemory) -> Value:
    """`data`, unset wherever the `source` that it was converted from is."""
    if type(source) is not Unset:
        return data
    shape = np.broadcast_shapes(source.data.shape, source.bits.shape, source.origin.shape)
    unset, origin = spread(source.bits != 0, shape), spread(source.origin, shape)
    if image.format.is_packed:
        origin = np.take_along_axis(origin, unset.argmax(axis=0)[None], axis=0)
        unset = unset.any(axis=0, keepdims=True)
    elif image.format.is_bgra:
        unset, origin = unset[[2, 1, 0, 3]], origin[[2, 1, 0, 3]]
    return Unset(data, -unset.astype(UNSIGNED[data.dtype.itemsize]), origin)


def read(
    machine: Machine, site: Site, space: Value, image: ImageMemory, texel: TexelIndex, mask: Mask
) -> Value:
    """The format's channels of texels that lie inside the image."""
    stored = access.read(machine, site, _pointer(space, image, texel), image.unit, mask)
    by_texel = np.ascontiguousarray(np.moveaxis(plain(stored), 0, -1)).view(np.uint8)
    channels = np.moveaxis(texels.decode(image.format, by_texel)[..., 0, :], -1, 0)
    if channels.dtype.kind == "i":
        channels = unsigned(channels)
    return _converted(stored, channels, image)


def write(
    machine: Machine,
    site: Site,
    space: Value,
    image: ImageMemory,
    texel: TexelIndex,
    channels: Value,
    mask: Mask,
) -> None:
    """The inverse of `read`."""
    by_texel = np.moveaxis(plain(channels), 0, -1)[..., None, :]
    stored = np.moveaxis(texels.encode(image.format, by_texel).view(image.unit), -1, 0)
    value = _converted(channels, stored, image)
    access.write(machine, site, _pointer(space, image, texel), value, mask)


def as_rgba(channels: Value, dtype: np.dtype[Any]) -> tuple[Value, ...]:
    """Four scalar values. Those that the format lacks are 0, but alpha is 1."""
    count = len(plain(channels))
    missing = (dtype.type(0), dtype.type(0), dtype.type(0), dtype.type(1))
    return unstack(channels, count) + missing[count:]
