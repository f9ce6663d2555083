"""Chooses the texels around a position and weighs them, by the formulas of Vulkan's specification.

Weights are exact, where hardware rounds them to a few bits. A texel of no weight is not read, so
it can neither race nor make the result unset.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from slangkit.simulator.images import cubes
from slangkit.simulator.images.memory import ZERO, ImageMemory, SamplerState, TexelIndex
from slangkit.simulator.propagation import guarded
from slangkit.simulator.values import Mask, Value, blend, cast, plain, within

#: Texel coordinates are held to this, which is far beyond what a float32 resolves.
_FARTHEST = 2.0**40
#: Two roundings of a float32 coordinate, relative to its size.
_ROUNDING = 2.0**-22
#: The corners of the square that a gather reads, in the order of its result.
GATHERED = ((0, 1), (1, 1), (1, 0), (0, 0))

_add = guarded(np.add)
_weigh = guarded(lambda channels, weight: np.where(weight != 0, channels * weight, 0))
_narrow = guarded(lambda total: cast(total, np.float32))


@dataclass(frozen=True)
class Lookup:
    """One image and one sampler, and where each lane looks."""

    image: ImageMemory
    sampler: SamplerState
    #: Gives the stacked channels of the texels, in the lanes of a mask.
    read: Callable[[TexelIndex, Mask], Value]
    #: From 0 to 1 on each of the image's axes.
    position: Sequence[Value]
    #: For a cube, this is the first of its six.
    layer: Value
    #: None unless the image is viewed as a cube.
    face: Value = None

    def sample(self, lod: Value, offset: Sequence[Value], mask: Mask) -> Value:
        """The filtered channels, stacked."""
        lod = np.clip(np.nan_to_num(lod), 0, self.image.shape.mips - 1)
        if not self.sampler.linear:
            return self._nearest(cast(np.ceil(lod + 0.5) - 1, np.int64), offset, mask)
        fine = cast(lod, np.int64)
        taps = self._linear(fine, offset, 1 - (lod - fine))
        if np.any(lod != fine):
            taps += self._linear(fine + 1, offset, lod - fine)
        return self._weighted(taps, self._texel, mask)

    def gather(self, corner: Sequence[int], offset: Sequence[Value], mask: Mask) -> Value:
        """The channels of one of the four texels that a linear filter would weigh at level 0."""
        starts = [start for start, _ in self._between(ZERO, offset)]
        return self._texel(ZERO, [a + b for a, b in zip(starts, corner, strict=True)], mask)

    def _scaled(self, level: Value) -> list[Value]:
        sizes = self.image.level_size(level)
        scaled = (at * size for at, size in zip(self.position, sizes, strict=False))
        return [np.clip(np.nan_to_num(at), -_FARTHEST, _FARTHEST) for at in scaled]

    def _nearest(self, level: Value, offset: Sequence[Value], mask: Mask) -> Value:
        pairs = zip(self._scaled(level), offset, strict=False)
        place = [cast(np.floor(at), np.int64) + shift for at, shift in pairs]
        if self.face is not None:
            last = self.image.level_size(level)[0] - 1
            place = [np.clip(coordinate, 0, last) for coordinate in place]
        return self._texel(level, place, mask)

    def _between(self, level: Value, offset: Sequence[Value]) -> list[tuple[Value, Value]]:
        """By axis: the texel whose centre is at or before the position, and the way to the next.

        A position that misses a centre by no more than its own rounding is taken to be on it.
        """
        found = []
        for at, shift in zip(self._scaled(level), offset, strict=False):
            at = at - 0.5
            nearest = np.rint(at)
            at = np.where(abs(at - nearest) <= (abs(at) + 1) * _ROUNDING, nearest, at)
            start = np.floor(at)
            found.append((cast(start, np.int64) + shift, at - start))
        return found

    def _linear(
        self, level: Value, offset: Sequence[Value], share: Value
    ) -> list[tuple[Value, list[Value], Value]]:
        """The level, place and weight of each texel that has a part in one level's `share`."""
        sides = [((at, 1 - way), (at + 1, way)) for at, way in self._between(level, offset)]
        return [
            (level, [at for at, _ in corner], math.prod(weight for _, weight in corner) * share)
            for corner in itertools.product(*sides)
        ]

    @staticmethod
    def _weighted(
        taps: Iterable[tuple[Value, list[Value], Value]],
        read: Callable[[Value, list[Value], Mask], Value],
        mask: Mask,
    ) -> Value:
        total = None
        for level, place, weight in taps:
            lanes = mask if np.all(weight) else within(mask, weight != 0)
            if lanes is mask or lanes.any():
                part = _weigh(read(level, place, lanes), weight)
                total = part if total is None else _add(total, part)
        return _narrow(total)

    def _texel(self, level: Value, place: list[Value], mask: Mask) -> Value:
        """The channels at a place that may lie beyond the level's edges."""
        if self.face is not None:
            return self._cube_texel(level, place, mask)
        wrap, sizes = _ADDRESS_MODES[self.sampler.address], self.image.level_size(level)
        wrapped = TexelIndex(*map(wrap, place, sizes))
        return self.read(wrapped._replace(layer=self.layer, level=level), mask)

    def _cube_texel(self, level: Value, place: list[Value], mask: Mask) -> Value:
        """Beyond a corner there is no texel, and the three that meet there stand in for it."""
        size = self.image.level_size(level)[0]
        x, y = place
        near_x, near_y = _clamp(x, size), _clamp(y, size)
        is_corner = (x != near_x) & (y != near_y)
        folded = self._folded(level, [x, np.where(is_corner, near_y, y)], mask)
        corners = within(mask, is_corner)
        if not corners.any() or plain(folded).dtype.kind != "f":
            return folded
        third = np.float64(1 / 3)
        taps = [(level, meeting, third) for meeting in ([x, near_y], [near_x, y], [near_x, near_y])]
        return blend(corners, self._weighted(taps, self._folded, corners), folded)

    def _folded(self, level: Value, place: list[Value], mask: Mask) -> Value:
        size = self.image.level_size(level)[0]
        face, x, y = cubes.over_edge(self.face, place[0], place[1], size)
        return self.read(TexelIndex(x, y, ZERO, self.layer + face, level), mask)


def level_of_detail(image: ImageMemory, gradients: Sequence[Sequence[Value]]) -> Value:
    """From how the position changes with the pixel's x, and with its y."""
    across, down = [
        sum((change * size) ** 2 for change, size in zip(gradient, image.shape.size, strict=False))
        for gradient in gradients
    ]
    return np.log2(np.maximum(across, down)) / 2


def _clamp(at: Value, size: Value) -> Value:
    return np.clip(at, 0, size - 1)


def _mirror(at: Value, size: Value) -> Value:
    turn = at % (2 * size)
    return np.minimum(turn, 2 * size - 1 - turn)


_ADDRESS_MODES: dict[str, Callable[[Value, Value], Value]] = {
    "clamp": _clamp,
    "repeat": np.mod,
    "mirror": _mirror,
}
