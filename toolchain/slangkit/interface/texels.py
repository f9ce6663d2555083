"""Texels to and from the values that a shader sees, by Vulkan's rules of conversion.

Values have the channel as their last axis, red first. Where Vulkan allows either neighbour,
encoding takes the nearest.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.interface.formats import Format

Array = NDArray[Any]

_BGRA = [2, 1, 0, 3]
#: The small floats all have a half's exponent: five bits, with this bias.
_BIAS, _LARGEST_EXPONENT = 15, 31
_SHARED_BITS = 9


def decode(format: Format, data: Array) -> Array:
    """Bytes, whose last axis is whole texels, to values of `format.dtype` by texel and channel."""
    data = np.ascontiguousarray(data)
    if format.encoding == "shared-exponent":
        words = data.view(np.uint32)
        scale = np.exp2((words >> 27).astype(np.float32) - _BIAS - _SHARED_BITS)
        return (_unpack(format, words) * scale[..., None]).astype(np.float32)
    if format.is_packed:
        stored = _unpack(format, data.view(np.uint32))
    else:
        stored = data.view(_stored_dtype(format))
        stored = stored.reshape(
            *data.shape[:-1], data.shape[-1] // format.texel_bytes, format.channels
        )
    values = _to_values(format, stored[..., _BGRA] if format.is_bgra else stored)
    return values.astype(dtypes.to_numpy(format.dtype))


def encode(format: Format, values: Array) -> Array:
    """The inverse of `decode`. What the format cannot hold is clamped, and integers wrap."""
    with np.errstate(all="ignore"):
        if format.encoding == "shared-exponent":
            return _with_shared_exponent(format, values).view(np.uint8)
        stored = _to_stored(format, np.asarray(values))
        if format.is_packed:
            return _pack(format, stored).view(np.uint8)
        stored = (stored[..., _BGRA] if format.is_bgra else stored).astype(_stored_dtype(format))
    flat = stored.reshape(*stored.shape[:-2], stored.shape[-2] * format.channels)
    return np.ascontiguousarray(flat).view(np.uint8)


def _stored_dtype(format: Format) -> str:
    kind = {"float": "f", "sint": "i", "snorm": "i"}.get(format.encoding, "u")
    return f"{kind}{format.bits[0] // 8}"


def _largest(format: Format) -> Array:
    """The integer that stands for 1 in each normalised channel."""
    largest: Array = 2.0 ** (np.array(format.bits) - (format.encoding == "snorm")) - 1
    return largest


def _to_values(format: Format, stored: Array) -> Array:
    if format.encoding == "ufloat":
        halves = stored << (15 - np.array(format.bits, np.uint32))
        return halves.astype(np.uint16).view(np.float16)
    if format.encoding not in ("unorm", "snorm", "srgb"):
        return stored
    values: Array = np.maximum(stored / _largest(format), -1)
    if format.encoding == "srgb":
        colour = values[..., :3]
        curved = ((colour + 0.055) / 1.055) ** 2.4
        values[..., :3] = np.where(colour <= 0.04045, colour / 12.92, curved)
    return values


def _to_stored(format: Format, values: Array) -> Array:
    if format.encoding == "float":
        return values
    if format.encoding in ("uint", "sint"):
        return values.astype(np.int64)
    if format.encoding == "ufloat":
        return _small_floats(format, values.astype(np.float64))
    least = -1 if format.encoding == "snorm" else 0
    values = np.clip(np.nan_to_num(values.astype(np.float64)), least, 1)
    if format.encoding == "srgb":
        colour = values[..., :3]
        curved = 1.055 * colour ** (1 / 2.4) - 0.055
        values[..., :3] = np.where(colour <= 0.0031308, colour * 12.92, curved)
    stored: Array = np.rint(values * _largest(format))
    return stored


def _small_floats(format: Format, values: Array) -> Array:
    mantissa_bits = np.array(format.bits) - 5
    infinity = _LARGEST_EXPONENT << mantissa_bits
    finite = np.clip(np.nan_to_num(values), 0, 2.0**17)
    exponent = np.maximum(np.frexp(finite)[1] - 1, 1 - _BIAS)
    exponent[finite == 0] = 1 - _BIAS
    # A mantissa that rounds up to a power of two carries into the exponent by itself.
    mantissa = np.rint(np.ldexp(finite, mantissa_bits - exponent)).astype(np.int64)
    stored = np.minimum(((exponent + _BIAS - 1) << mantissa_bits) + mantissa, infinity - 1)
    stored = np.where(values == np.inf, infinity, stored)
    bits: Array = np.where(np.isnan(values), infinity + 1, stored)
    return bits


def _with_shared_exponent(format: Format, values: Array) -> Array:
    most = (1 - 2.0**-_SHARED_BITS) * 2.0 ** (_LARGEST_EXPONENT - _BIAS)
    values = np.clip(np.nan_to_num(np.asarray(values, np.float64)), 0, most)
    greatest = values.max(-1)
    exponent = np.where(greatest > 0, np.maximum(np.frexp(greatest)[1] + _BIAS, 0), 0)
    exponent += np.ldexp(greatest, _BIAS + _SHARED_BITS - exponent) + 0.5 >= 2**_SHARED_BITS
    mantissas = np.floor(np.ldexp(values, (_BIAS + _SHARED_BITS - exponent)[..., None]) + 0.5)
    words: Array = _pack(format, mantissas) | exponent.astype(np.uint32) << 27
    return words


def _shifts_and_masks(format: Format) -> tuple[Array, Array]:
    bits = np.array(format.bits, np.uint32)
    return np.cumsum(bits, dtype=np.uint32) - bits, (1 << bits) - 1


def _unpack(format: Format, words: Array) -> Array:
    shifts, masks = _shifts_and_masks(format)
    channels: Array = words[..., None] >> shifts & masks
    return channels


def _pack(format: Format, channels: Array) -> Array:
    shifts, masks = _shifts_and_masks(format)
    shifted = (channels.astype(np.int64) & masks).astype(np.uint32) << shifts
    return np.ascontiguousarray(np.bitwise_or.reduce(shifted, axis=-1))
