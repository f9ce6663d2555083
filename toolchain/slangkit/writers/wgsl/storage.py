"""Flat memory: the WGSL array that stands for a buffer, and the element type that suits it.

Whatever a kernel keeps in a buffer, it is read and written as numbers at byte offsets, so its
layout is Vulkan's. The array has the kernel's own scalar or vector type when it uses just one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slangkit.core.findings import Location
from slangkit.spirv.types import Type
from slangkit.writers.structured.pointers import ARRAYS, Pointee, Spot, locate, scalar_bytes
from slangkit.writers.structured.tree import Symbols
from slangkit.writers.wgsl.expressions import spell

_ELEMENTS = ("f32", "u32", "i32", "f16", "f64")
#: Offsets in the arena are multiples of this, and no element is larger.
ALIGNMENT = 16


class StorageUse(NamedTuple):
    place: Pointee
    mode: str
    #: The operation's name.
    by: str
    location: Location | None = None
    #: The buffer's type, if it is not laid out as the SPIR-V says.
    layout: Type | None = None


@dataclass
class FlatArray:
    name: str
    writable: bool
    dtype: str = "u32"
    lanes: int = 1
    atomic: bool = False
    #: Other workgroups' stores must show, so that no access may be a plain one.
    coherent: bool = False
    #: The number of elements, if it is fixed.
    count: int | None = None

    @property
    def element_bytes(self) -> int:
        return scalar_bytes(self.dtype) * self.lanes

    @property
    def element(self) -> str:
        return f"atomic<{self.dtype}>" if self.atomic else spell(self.dtype, self.lanes)

    def suit(self, symbols: Symbols, accesses: Sequence[StorageUse]) -> None:
        """Choose the element that serves all these accesses, an atomic only if one needs it."""
        leaves: list[tuple[Spot, str]] = []
        strides: set[int] = set()
        for place, mode, _, _, layout in accesses:
            if mode == "measure":
                strides.add(Spot((layout or place.type).members[-1].type).stride())
                continue
            spot, terms = locate(symbols, place, layout)
            leaves += [(leaf, mode) for leaf in spot.leaves()]
            strides.update(stride for _, stride in terms)
            strides.update(Spot(of).stride() for of, _ in place.path if of.kind in ARRAYS)
        dtypes = {leaf.type.dtype for leaf, _ in leaves}
        self.atomic = any(touch.mode == "atomic" for touch in accesses)
        self.atomic |= self.coherent and self.writable
        if len(dtypes) == 1 and (only := min(dtypes)) in _ELEMENTS:
            # Updates that WGSL lacks are built on unsigned words.
            needs_words = any(touch.by in ("AtomicUMin", "AtomicUMax") for touch in accesses)
            if not self.atomic or (only == "i32" and not needs_words):
                self.dtype = only
        size = scalar_bytes(self.dtype)
        self.atomic |= any(m == "store" and scalar_bytes(s.type.dtype) < size for s, m in leaves)
        if not self.atomic and all(scalar_bytes(dtype) == size for dtype in dtypes):
            self.lanes = _lanes(leaves, strides, size)


def _lanes(leaves: Sequence[tuple[Spot, str]], strides: set[int], size: int) -> int:
    lanes = max((leaf.type.count for leaf, _ in leaves), default=1)
    whole = lanes * size
    if lanes not in (2, 4) or whole > ALIGNMENT or any(stride % whole for stride in strides):
        return 1
    # A store to one lane may rewrite the others, which may be another thread's.
    stored = [leaf for leaf, mode in leaves if mode == "store"]
    return lanes if all(is_element(leaf, lanes, size) for leaf in stored) else 1


def is_element(leaf: Spot, lanes: int, size: int) -> bool:
    """Whether this is exactly one element of an array of such vectors."""
    of = leaf.type
    if of.kind != "Vector" or of.count != lanes or scalar_bytes(of.dtype) != size:
        return False
    return leaf.stride() == size and leaf.offset % (lanes * size) == 0 and of.dtype != "bool"
