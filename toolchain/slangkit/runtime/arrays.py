"""Arrays that stay on a device, and how their values lie there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import suggest, usage_error
from slangkit.devices.protocol import Buffer, Texture
from slangkit.interface import texels
from slangkit.interface.formats import FORMATS
from slangkit.interface.packing import Packing, field_of
from slangkit.spirv.types import round_up
from slangkit.verify.cases import records

Array = NDArray[Any]

IMAGE = "image"
_AXES = {"buffer": 1, "1d": 1, "2d": 2, "3d": 3}


@dataclass(frozen=True, eq=False)
class Resident:
    """One array, as a call binds it. The same object stands for it in every call."""

    allocation: Any
    #: A dtype, how its records lie, or `IMAGE`.
    kind: str | Packing
    #: In bytes.
    size: int
    #: The length of its last axis, if it has several. It tells `[n, 3]` from padded vectors.
    row: int = 0
    #: Where another library's tensor starts. The device's own arrays are aligned for any use.
    start: int = 0
    #: An image's description, without its texels.
    texture: Texture | None = None


def dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.names:
        hint = "make it with `kernel.array(name, values)`, which knows the kernel's layout"
        raise usage_error("a structured array has no layout of its own on a device", hint=hint)
    if (name := dtypes.canonical(dtype.name)) is None:
        raise usage_error(f"no kernel takes the dtype {dtype}", hint=suggest("", dtypes.NAMES))
    return name


def plain_buffer(name: str, values: Array) -> Buffer:
    dtype = dtype_name(values.dtype)
    data = _words(values.nbytes)
    data[: values.nbytes].view(dtypes.to_numpy(dtype))[...] = values.reshape(-1)
    return Buffer(name, dtype, values.shape, "inout", data, values.nbytes)


def record_buffer(name: str, values: Array, packing: Packing) -> Buffer:
    """The first axis counts records. Fields go by name, and take the shader's types."""
    count = len(values) if values.ndim else 1
    size = count * packing.stride
    buffer = Buffer(name, "u8", (count,), "inout", _words(size), size, packing)
    for field in packing.fields:
        what = f"the field '{field.name}' of '{name}'" if field.name else f"'{name}'"
        try:
            own = field_of(values, field.name)
        except (IndexError, KeyError, ValueError):
            raise usage_error(f"the array lacks {what}") from None
        if own.dtype.kind not in "biufV" or own.dtype.names or own.shape[1:] != field.shape:
            message = f"{what} is {field.describe()}, but is given {own.dtype}{list(own.shape[1:])}"
            raise usage_error(message)
        records.store(buffer, field, own)
    return buffer


def _words(size: int) -> Array:
    return np.zeros(max(round_up(size, 4), 4), np.uint8)


def texture(name: str, levels: Sequence[Array], format_name: str, dimension: str) -> Texture:
    """Each level has the axes `[y, x, channel]`, after any layer or depth axis."""
    for what, given, known in (("format", format_name, FORMATS), ("dimension", dimension, _AXES)):
        if not isinstance(given, str) or given not in known:
            raise usage_error(f"unknown {what} '{given}'", hint=suggest(str(given), known))
    format, axes, shape = FORMATS[format_name], _AXES[dimension], levels[0].shape
    can_layer = dimension in ("1d", "2d")
    if len(shape) - 1 not in (axes, axes + can_layer) or shape[-1] != format.channels or 0 in shape:
        message = f"a {dimension} {format.name} image cannot have the shape {list(shape)}"
        raise usage_error(message, hint=f"its last axis holds the {format.channels} channels")
    layers, lengths = shape[: -axes - 1], shape[-axes - 1 : -1]
    for number, level in enumerate(levels):
        wanted = (*layers, *(max(1, length >> number) for length in lengths), format.channels)
        if level.shape != wanted or not max(lengths) >> number:
            raise usage_error(f"level {number} cannot have the shape {list(level.shape)}")
        if level.dtype.kind in "OSUcMm" or level.dtype.names:
            raise usage_error(f"an image holds real numbers, and not {level.dtype}")
    width, height, depth = (*reversed(lengths), 1, 1)[:3]
    data = np.concatenate([texels.encode(format, level).reshape(-1) for level in levels])
    size, count = (width, height, depth), layers[0] if layers else 1
    return Texture(name, format, cast(Any, dimension), size, "inout", data, count, len(levels))
