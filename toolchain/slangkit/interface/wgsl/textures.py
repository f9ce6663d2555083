"""WGSL's texture types."""

from __future__ import annotations

import re
from collections.abc import Sequence

from slangkit.interface.types import Access, Dimension, Image

_TEXTURE = re.compile(r"texture_(storage_|depth_)?(multisampled_)?(1d|2d|3d|cube)(_array)?")
_DIMENSIONS: dict[str, Dimension] = {"1d": "1d", "2d": "2d", "3d": "3d", "cube": "cube"}
_ACCESS: dict[str, Access] = {"read": "read", "write": "write", "read_write": "read-write"}


def image_named(name: str, arguments: Sequence[str]) -> Image | None:
    """The image that a type with these template arguments is; None if it is no texture."""
    if not (match := _TEXTURE.fullmatch(name)):
        return None
    dimension, arrayed, multisampled = _DIMENSIONS[match[3]], bool(match[4]), bool(match[2])
    if match[1] == "depth_":
        return Image(dimension, arrayed=arrayed, multisampled=multisampled, depth=True)
    if not match[1] and arguments:
        return Image(dimension, arguments[0], arrayed=arrayed, multisampled=multisampled)
    if len(arguments) != 2 or arguments[1] not in _ACCESS:
        return None
    format = arguments[0]
    dtype = {"uint": "u32", "sint": "i32"}.get(format[-4:], "f32")
    return Image(dimension, dtype, _ACCESS[arguments[1]], arrayed, format=format)
