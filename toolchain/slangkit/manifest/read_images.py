"""What a test says of its images and samplers, beyond what it says of any buffer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, cast

from slangkit.manifest import limits, values
from slangkit.manifest.document import Node
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import Fill, ImageSpec, SamplerSpec
from slangkit.manifest.values import ABSENT

IMAGE_KEYS = (
    *("size", "format", "layers", "mips", "stray_writes", "clear"),
    *("role", "fill", "tolerance", "reference", "slot"),
)
SAMPLER_KEYS = ("filter", "address", "compare", "slot")
FILTERS = ("nearest", "linear")
ADDRESS_MODES = ("clamp", "repeat", "mirror")
STRAY_WRITES = ("error", "dropped")
COMPARISONS = (
    *("never", "less", "equal", "less-equal"),
    *("greater", "not-equal", "greater-equal", "always"),
)


def read_image(keys: dict[str, Node], read_fill: Callable[[Node], Fill]) -> ImageSpec:
    size = values.expressions(keys["size"])
    if not 1 <= len(size) <= 3:
        raise keys["size"].wrong("[width], [width, height] or [width, height, depth]")
    if "layers" in keys and len(size) == 3:
        raise keys["layers"].error("a 3D image cannot have layers")
    mips: Expression | Literal["all"] | None = None
    given = keys.get("mips", ABSENT)
    levels = tuple(map(read_fill, given.items())) if isinstance(given.value, list) else ()
    if isinstance(given.value, list):
        mips = Expression.parse(len(levels) + 1, given.location)
    elif given is not ABSENT:
        mips = "all" if given.text() == "all" else values.expression(given)
    return ImageSpec(
        size,
        keys["format"].location,
        values.expression(keys["layers"]) if "layers" in keys else None,
        mips,
        levels,
        "stray_writes" in keys and keys["stray_writes"].choice(STRAY_WRITES) == "dropped",
        values.expressions(keys.get("clear", ABSENT)),
    )


def read_sampler(name: str, node: Node) -> SamplerSpec:
    keys = node.mapping(SAMPLER_KEYS)
    sampler = SamplerSpec(name, node.location, slots=read_slots(keys.get("slot", ABSENT)))
    if "filter" in keys:
        chosen = keys["filter"].choice(FILTERS)
        sampler = replace(sampler, filter=cast(Literal["nearest", "linear"], chosen))
    if "address" in keys:
        chosen = keys["address"].choice(ADDRESS_MODES)
        sampler = replace(sampler, address=cast(Literal["clamp", "repeat", "mirror"], chosen))
    if "compare" in keys:
        sampler = replace(sampler, compare=keys["compare"].choice(COMPARISONS))
    return sampler


def read_slots(node: Node) -> tuple[int, ...]:
    return tuple(item.integer(0, limits.HEAP_SLOTS - 1) for item in node.items())
