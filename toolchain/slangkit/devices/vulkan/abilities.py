"""What an opened adapter can do, and what SPIR-V asks of one.

`tools/khronos_tables.py` writes `requirements.json` from Vulkan's registry. A requirement there
is a list of ways to meet it: a version, an extension, a feature as `Structure.member`, or bits
of a property as `Structure.member&bits`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

REQUIREMENTS: dict[str, Any] = json.loads(
    Path(__file__).with_name("requirements.json").read_bytes()
)


class MatrixShape(NamedTuple):
    """A product of cooperative matrices: (m by k) times (k by n), plus (m by n)."""

    m: int
    n: int
    k: int
    #: The dtypes of the two factors, the addend and the result.
    dtypes: tuple[str, ...]
    #: Whether any multiples of the three sizes will do as well.
    is_flexible: bool = False

    def allows(self, wanted: Sequence[int], listed: Sequence[int]) -> bool:
        """Whether the `wanted` sizes fit `listed`, which are some of this shape's own."""
        pairs = zip(wanted, listed, strict=True)
        return all(size % own == 0 if self.is_flexible else size == own for size, own in pairs)

    def describe(self) -> str:
        sizes = f"{self.m}x{self.n}x{self.k}"
        return f"{'multiples of ' if self.is_flexible else ''}{sizes} {' '.join(self.dtypes)}"


@dataclass(frozen=True)
class Abilities:
    #: The versions that the adapter has, and the extensions and features that are turned on.
    enabled: frozenset[str]
    #: The adapter's numeric properties, as `Structure.member`.
    properties: Mapping[str, int]
    #: Its limits by Vulkan's own names, with an array's elements as `name[0]`.
    limits: Mapping[str, int]
    #: The products that a subgroup can work out.
    matrix_shapes: tuple[MatrixShape, ...] = ()

    def has(self, way: str) -> bool:
        name, is_property, bits = way.partition("&")
        if is_property:
            return bool(self.properties.get(name, 0) & int(bits))
        return name in self.enabled

    def has_any(self, ways: Iterable[str]) -> bool:
        return any(map(self.has, ways))

    def has_capability(self, capability: str) -> bool:
        return self.has_any(REQUIREMENTS["capabilities"].get(capability, ()))

    def has_feature(self, member: str) -> bool:
        """Whether a feature is on, in whichever structure."""
        return member in self._members

    @cached_property
    def _members(self) -> frozenset[str]:
        return frozenset(name.rpartition(".")[2] for name in self.enabled)
