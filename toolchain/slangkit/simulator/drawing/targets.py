"""The depth test and the targets, which take fragments in the order of drawing.

Each target is written once, when the draw is over, with the last fragment of each pixel. What a
fragment that is hidden later would have written thus never matters.

Beside the one result, they work out which pixels are open: those at which Vulkan lets another
device keep a different fragment, because of an edge or a depth that is too close to call.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slangkit.interface import texels
from slangkit.simulator.images.memory import COMPARISONS, ImageMemory
from slangkit.simulator.values import Unset, Value, plain, spread


@dataclass(frozen=True)
class Fate:
    """For each fragment: whether it goes on here, on every device, and on some device."""

    here: Value
    surely: Value
    maybe: Value

    def where(self, alive: Value) -> Fate:
        return Fate(self.here & alive, self.surely & alive, self.maybe & alive)


class Target:
    def __init__(self, image: ImageMemory) -> None:
        self.image = image
        width, height, _ = image.shape.size
        if image.open_pixels is None:
            image.open_pixels = np.zeros((height, width), bool)
        self._open = image.open_pixels.reshape(-1)
        #: By pixel: the thread of the fragment that stands there, or -1.
        self.writers = np.full(width * height, -1)
        #: By channel and pixel: that fragment's data, unset bits and their origin.
        shape = (image.format.channels, width * height)
        self._data = np.zeros(shape, np.float32 if image.format.dtype == "f32" else np.uint32)
        self._bits, self._origins = np.zeros(shape, np.uint32), np.zeros(shape, np.int64)
        self._any_unset = False

    def take(self, pixels: Value, first_thread: int, channels: Value, fate: Fate) -> None:
        """`pixels` and `fate` are by quad and thread, and `channels` are stacked."""
        # Of several entries for one pixel, the last stands.
        self._open[pixels[fate.maybe]] = ~fate.surely[fate.maybe]
        kept, shape = pixels[fate.here], (len(self._data), *pixels.shape)
        self.writers[kept] = first_thread + np.flatnonzero(fate.here)
        self._data[:, kept] = spread(plain(channels), shape)[:, fate.here]
        if type(channels) is Unset:
            self._any_unset = True
            self._bits[:, kept] = spread(channels.bits, shape)[:, fate.here]
            self._origins[:, kept] = spread(channels.origin, shape)[:, fate.here]
        elif self._any_unset:
            self._bits[:, kept] = 0

    def channels_at(self, pixels: Value) -> Value:
        data = self._data[:, pixels]
        if not self._any_unset:
            return data
        return Unset(data, self._bits[:, pixels], self._origins[:, pixels])


class DepthTest:
    def __init__(self, image: ImageMemory, compare: str) -> None:
        self._format, self._passes = image.format, COMPARISONS[compare]
        width, height, _ = image.shape.size
        level = image.data[: width * height * image.element_bytes]
        self._depth = texels.decode(image.format, level).ravel()
        #: The least and the greatest depth that any device may hold at each pixel.
        is_open = False if image.open_pixels is None else image.open_pixels.ravel()
        self._least = np.where(is_open, np.float32(0), self._depth)
        self._most = np.where(is_open, np.float32(1), self._depth)

    def stored(self, depth: Value) -> Value:
        """As the format holds it."""
        encoded = texels.encode(self._format, np.clip(depth, 0, 1).reshape(-1, 1))
        return texels.decode(self._format, encoded).reshape(depth.shape)

    def apply(self, pixels: Value, depth: Value, slack: Value, fate: Fate) -> Fate:
        """All by quad and thread. The fragments that pass leave their depth."""
        if self._format.encoding == "unorm":
            # A device may round either way.
            slack = np.where(slack > 0, slack + 2.0 ** -self._format.bits[0], 0)
        exact, least, most = (self.stored(depth + side * slack).ravel() for side in (0, -1, 1))
        here, surely, maybe = (one.ravel().copy() for one in (fate.here, fate.surely, fate.maybe))
        for turn in _turns(pixels.ravel(), maybe):
            at = pixels.ravel()[turn]
            here[turn] &= self._passes(exact[turn], self._depth[at])
            self._depth[at] = np.where(here[turn], exact[turn], self._depth[at])
            always, sometimes = self._outcomes(at, least[turn], most[turn])
            surely[turn] &= always
            maybe[turn] &= sometimes
            for held, new, widen in ((self._least, least, np.fmin), (self._most, most, np.fmax)):
                either = np.where(maybe[turn], widen(held[at], new[turn]), held[at])
                held[at] = np.where(surely[turn], new[turn], either)
        return Fate(*(one.reshape(pixels.shape) for one in (here, surely, maybe)))

    def _outcomes(self, at: Value, least: Value, most: Value) -> tuple[Value, Value]:
        """Whether depths in a range pass against all that the pixels may hold, and against any."""
        lowest, highest = least - self._most[at], most - self._least[at]
        results = [self._passes(gap, 0) for gap in (lowest, highest, np.clip(0, lowest, highest))]
        return np.all(results, axis=0), np.any(results, axis=0)


def _turns(pixels: Value, chosen: Value) -> Iterator[Value]:
    """The positions of each pixel's first chosen fragment, then of each one's second, and so on."""
    positions = np.flatnonzero(chosen)
    positions = positions[np.argsort(pixels[positions], kind="stable")]
    in_order = pixels[positions]
    turns = np.arange(len(positions)) - np.searchsorted(in_order, in_order)
    ends = np.cumsum(np.bincount(turns))
    yield from np.split(positions[np.argsort(turns, kind="stable")], ends[:-1])
