"""Turns the value that a kernel gives a texel into the channels of the image's format."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slangkit.interface.formats import Format
from slangkit.simulator.causes import Cause
from slangkit.simulator.events import Site
from slangkit.simulator.propagation import guarded, spoiled
from slangkit.simulator.values import (
    Mask,
    Value,
    cast,
    leaves,
    moved,
    plain,
    signed,
    stack,
    undefined,
    within,
)


@dataclass(frozen=True)
class StoreCauses:
    """The ways in which storing a texel leaves a channel undefined."""

    missing: Cause
    too_large: Cause

    @staticmethod
    def at(site: Site) -> StoreCauses:
        def missing(channel: int) -> str:
            colour = ("red", "green", "blue", "alpha")[channel]
            return f"the texel is given no {colour}, which the image's format has"

        def too_large(bits: int) -> str:
            return f"an integer does not fit in the {bits} bits of its channel"

        widen = "give a value for every channel, or use a format with fewer channels"
        clamp = "clamp the value first, since some devices clamp it and others wrap it"
        return StoreCauses(
            Cause("undefined", site, missing, widen), Cause("undefined", site, too_large, clamp)
        )

    def all(self) -> list[Cause]:
        return [self.missing, self.too_large]


def channels_of(value: Value, format: Format, causes: StoreCauses, mask: Mask) -> Value:
    """A scalar or a vector, in which None is no value, as `conversion.write` takes channels."""
    given, channels = dict(enumerate(leaves(value))), []
    for number, bits in enumerate(format.bits):
        if given.get(number) is None:
            dtype = np.dtype(np.float32 if format.dtype == "f32" else np.uint32)
            channels.append(undefined(dtype, causes.missing.origin(np.int64(number))))
            continue
        channel = _widened(given[number], format)
        if (lanes := within(mask, _overflows(plain(channel), bits, format))).any():
            channel = spoiled(channel, lanes, causes.too_large.origin(np.int64(bits)))
        channels.append(channel)
    return moved(stack, *channels)


def _widened(scalar: Value, format: Format) -> Value:
    def widen(data: Value) -> Value:
        if format.dtype == "f32":
            return cast(data, np.float32)
        return cast(signed(data) if format.dtype == "i32" else data, np.uint32)

    return scalar if plain(scalar).dtype.itemsize == 4 else guarded(widen)(scalar)


def _overflows(data: Value, bits: int, format: Format) -> Value:
    if bits == 32 or format.dtype == "f32":
        return np.False_
    if format.dtype == "i32":
        data = data + np.uint32(1 << bits - 1)
    return data >> bits != 0
