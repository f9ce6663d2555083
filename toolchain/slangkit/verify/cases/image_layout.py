"""An image's format and size in one case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from slangkit.core.findings import suggest, usage_error
from slangkit.interface.formats import FORMATS, Format
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import BufferSpec, Fill, Values
from slangkit.verify.cases.constants import fitted
from slangkit.verify.cases.launch import Launch

#: What a shader can read from a channel, for the encodings that hold only part of the numbers.
NORMALISED = {"unorm": (0, 1), "srgb": (0, 1), "snorm": (-1, 1)}


@dataclass(frozen=True)
class ImageLayout:
    format: Format
    #: The width, then the height and the depth if it has them.
    size: tuple[int, ...]
    #: None if it has no axis of layers.
    layers: int | None = None
    mips: int = 1
    is_texel_buffer: bool = False
    drops_stray_writes: bool = False
    #: What each channel of a draw's target starts with. None where that is poison or a fill.
    clear: tuple[float, ...] | None = None

    @property
    def dimension(self) -> Literal["1d", "2d", "3d", "buffer"]:
        return "buffer" if self.is_texel_buffer else ("1d", "2d", "3d")[len(self.size) - 1]

    @property
    def shape(self) -> tuple[int, ...]:
        """As Python sees it: layer, z, y and x, as far as it has them, and then the channel."""
        layers = () if self.layers is None else (self.layers,)
        return (*layers, *reversed(self.size), self.format.channels)

    def level(self, number: int) -> ImageLayout:
        """One mip level, as an image of its own."""
        return replace(self, size=tuple(max(1, n >> number) for n in self.size), mips=1)


def format_of(spec: BufferSpec, values: Values) -> Format:
    assert spec.image
    name = spec.dtype if spec.dtype in FORMATS else str(values.get(spec.dtype, spec.dtype))
    if name not in FORMATS:
        raise usage_error(f"unknown format '{name}'", spec.image.format_at, suggest(name, FORMATS))
    return FORMATS[name]


def layout_of(spec: BufferSpec, values: Values, launches: Sequence[Launch] = ()) -> ImageLayout:
    """Only the `launches` that bind it can tell a texel buffer from a 1D image."""
    image = spec.image
    assert image

    def at_least_one(expression: Expression) -> int:
        if count := expression.count(values):
            return count
        raise expression.error(f"is 0, but the image '{spec.name}' cannot be empty")

    size = tuple(map(at_least_one, image.size))
    mips = most = max(size).bit_length()
    if not isinstance(image.mips, str):
        mips = at_least_one(image.mips) if image.mips else 1
    if mips > most:
        message = f"'{spec.name}' has {mips} mips, but its size {list(size)} allows at most {most}"
        raise usage_error(message, spec.location, "`mips: all` takes as many as there can be")
    is_texel_buffer = len(size) == 1 and any(
        binding.image and binding.image.dimension == "buffer"
        for launch in launches
        for stage in launch.stages
        for binding in stage.program.interface.bindings
        if spec.name in stage.bindings.get(binding.name, ())
    )
    layers = at_least_one(image.layers) if image.layers else None
    format = format_of(spec, values)
    drops, clear = image.drops_stray_writes, _clear(spec.name, image.clear, format, values)
    return ImageLayout(format, size, layers, mips, is_texel_buffer, drops, clear)


def _clear(
    name: str, given: Sequence[Expression], format: Format, values: Values
) -> tuple[float, ...] | None:
    if not given:
        return None
    place = given[0].location
    if len(given) not in (1, format.channels):
        message = f"`clear` has {len(given)} values, but {format.name} takes {format.channels}"
        raise usage_error(message, place, "give one value, or one for each channel")
    numbers = tuple(fitted(one.evaluate(values), format.dtype, name, place) for one in given)
    return numbers * (format.channels // len(numbers))


def fill_for(fill: Fill, spec: BufferSpec, format: Format) -> Fill:
    """Most of a normal distribution lies beyond a normalised format, which is drawn evenly."""
    bounds = (0, 1) if format.is_depth else NORMALISED.get(format.encoding)
    if format.encoding in ("ufloat", "shared-exponent"):
        bounds = (0, 2)
    if fill.kind != "normal" or bounds is None:
        return fill
    return Fill("uniform", tuple(Expression.parse(bound, spec.location) for bound in bounds))
