"""An image is memory like any other: the bytes of its texels, in its own format.

Image instructions turn coordinates into byte offsets and go through `access`, so every checker
sees texels as it sees a buffer's elements.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slangkit.interface.formats import Format
from slangkit.simulator.memory import Bytes, Memory, Role
from slangkit.simulator.values import UNSIGNED, Function, Value

ZERO = np.int64(0)
#: How many of x, y and z an image has.
AXES = {"buffer": 1, "1d": 1, "2d": 2, "3d": 3}


class TexelIndex(NamedTuple):
    """Where each lane's texel is, as int64 lane values."""

    x: Value
    y: Value = ZERO
    z: Value = ZERO
    layer: Value = ZERO
    level: Value = ZERO


@dataclass(frozen=True)
class SamplerState:
    linear: bool
    #: `clamp`, `repeat` or `mirror`.
    address: str
    #: A key of `COMPARISONS`, for a comparison sampler.
    compare: str | None


@dataclass(frozen=True)
class ImageShape:
    format: Format
    #: A key of `AXES`.
    dimension: str
    #: Width, height and depth of level 0.
    size: tuple[int, int, int]
    layers: int = 1
    mips: int = 1


COMPARISONS: dict[str, Function] = {
    "never": lambda ours, theirs: (ours < theirs) & False,
    "less": np.less,
    "equal": np.equal,
    "less-equal": np.less_equal,
    "greater": np.greater,
    "not-equal": np.not_equal,
    "greater-equal": np.greater_equal,
    "always": lambda ours, theirs: (ours < theirs) | True,
}


class ImageMemory(Memory):
    """Each level in turn, by layer, z, y and x."""

    def __init__(
        self, name: str, role: Role, shape: ImageShape, data: Bytes, drops_stray_writes: bool
    ) -> None:
        self.shape, self.format = shape, shape.format
        self.drops_stray_writes = drops_stray_writes
        #: By y and x, once it has been drawn into: the pixels at which devices may differ.
        self.open_pixels: Value = None
        #: What is read and written at once: a channel, or the word that holds all of them.
        self.unit = UNSIGNED[4 if self.format.is_packed else self.format.bits[0] // 8]
        #: By axis and level.
        self._sizes = np.maximum(np.array(shape.size)[:, None] >> np.arange(shape.mips), 1)
        #: The number of each level's first texel, and then the number of all texels.
        self._starts = np.cumsum([0, *(shape.layers * self._sizes.prod(axis=0))])
        super().__init__(name, role, int(self._starts[-1]) * self.format.texel_bytes, data=data)
        self.element_bytes = self.format.texel_bytes

    def level_size(self, level: Value) -> Value:
        """Width, height and depth along the first axis. A stray level counts as the nearest."""
        return self._sizes.take(level, axis=1, mode="clip")

    def offsets(self, texel: TexelIndex) -> Value:
        width, height, depth = self.level_size(texel.level)
        row = (texel.layer * depth + texel.z) * height + texel.y
        first = self._starts.take(texel.level, mode="clip")
        return (first + row * width + texel.x) * self.element_bytes

    def element(self, offset: int) -> str:
        number = offset // self.element_bytes
        level = int(np.searchsorted(self._starts[:-1], number, side="right")) - 1
        place, rest = [], number - int(self._starts[level])
        for length in self.level_size(level).tolist():
            rest, coordinate = divmod(rest, length)
            place.append(coordinate)
        return self.texel_name(TexelIndex._make((*place, rest, level)))

    def texel_name(self, texel: TexelIndex) -> str:
        """As in `target[y=3, x=7]`, in the order of the axes that Python sees."""
        axes = list("xyz"[: AXES[self.shape.dimension]])
        if texel.layer or self.shape.layers > 1:
            axes.append("layer")
        if texel.level or self.shape.mips > 1:
            axes.append("level")
        place = ", ".join(f"{axis}={getattr(texel, axis)}" for axis in reversed(axes))
        return f"{self.name}[{place}]"

    def extent(self) -> str:
        return self.level_extent(0)

    def level_extent(self, level: int) -> str:
        shape = self.shape
        if not 0 <= level < shape.mips:
            return f"{shape.mips} level{'s' * (shape.mips != 1)}"
        sizes = zip(("width", "height", "depth"), self.level_size(level), strict=True)
        parts = [f"{name} {length}" for name, length in sizes][: AXES[shape.dimension]]
        if shape.layers > 1:
            parts.append(f"{shape.layers} layers")
        *others, last = parts
        extent = f"{', '.join(others)} and {last}" if others else last
        return f"{extent} at level {level}" if shape.mips > 1 else extent
