"""What the interpreter tells its observers. It judges nothing itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from slangkit.core.findings import Location, Note
from slangkit.simulator.causes import Cause
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import Mask, Unset, Value, spread

if TYPE_CHECKING:
    from slangkit.simulator.images.memory import ImageMemory, TexelIndex
    from slangkit.simulator.messages import Message

#: The notes of a `Site`.
CALLED = "called from here"
INLINED = "inlined at this line, or soon after it"
IN_MODULE = "by way of this line in slangkit's module"

#: The threads that a barrier or an atomic concerns. Each scope holds those before it.
THREAD, SUBGROUP, WORKGROUP, DEVICE = range(-1, 3)

#: What `Observer.decides` is told of a value that picks the way through the code.
BRANCH = "a branch"

Verb = Literal["reads", "writes", "atomically reads", "atomically writes", ""]


@dataclass(frozen=True, eq=False)
class Site:
    """An instruction, as the user knows it."""

    location: Location | None
    #: The calls that led there, and the place inside a shipped module.
    notes: tuple[Note, ...] = ()
    verb: Verb = ""
    #: A read that tolerates atomic writes to its word, or a compare-and-swap that is retried.
    #: `idioms` says which are.
    lenient: bool = False
    #: Whether the access goes past its workgroup's cache, as `coherence` decides.
    coherent: bool = False
    #: A load of a word, from which the `storage` module keeps one narrow element.
    narrow: bool = False


@dataclass(frozen=True)
class Alignment:
    """What an access's offset must be a multiple of, and what to do where it is not."""

    bytes: int
    hint: str


class Access:
    """Scalars of one size, at byte `offsets` that broadcast to (..., G, T). All are in bounds."""

    __slots__ = ("_flat", "batch", "mask", "memory", "offsets", "shape", "site", "width")

    def __init__(
        self, batch: Batch, site: Site, memory: Memory, offsets: Value, width: int, mask: Mask
    ) -> None:
        self.batch, self.site, self.memory = batch, site, memory
        self.offsets, self.width, self.mask = offsets, width, mask
        self.shape = offsets.shape[:-2] + batch.shape
        self._flat: tuple[Value, Value] | None = None

    def indices(self) -> Value:
        """Into `memory.units[width]`, by lane. Lanes outside the mask may point anywhere."""
        indices = self.offsets >> (self.width.bit_length() - 1)
        if self.memory.shared and self.shape[-2] > 1:
            return indices + self.batch.rows * (self.memory.row_bytes // self.width)
        return indices

    def pick(self, value: Value) -> Value:
        """A lane value, flat, for the lanes that take part."""
        full = spread(value, self.shape)
        return full.ravel() if self.mask is None else full[spread(self.mask, self.shape)]

    def place(self, flat: Value) -> Value:
        """The inverse of `pick`, with zeros in other lanes."""
        if self.mask is None:
            return flat.reshape(self.shape)
        full = np.zeros(self.shape, flat.dtype)
        full[spread(self.mask, self.shape)] = flat
        return full

    def flat(self) -> tuple[Value, Value]:
        """The indices and the lanes that take part."""
        if self._flat is None:
            self._flat = self.pick(self.indices()), self.pick(self.batch.lanes)
        return self._flat

    def is_alike(self) -> bool:
        """Whether there are several workgroups, and all make the same access."""
        several = self.shape[-2:-1]
        if several == (1,) or self.offsets.shape[-2:-1] == several:
            return False
        return self.mask is None or self.mask.shape[-2:-1] != several

    def first_row(self) -> Access:
        """The first workgroup's part of an access that `is_alike`."""
        return Access(
            self.batch.first_row, self.site, self.memory, self.offsets, self.width, self.mask
        )

    def shed(self) -> None:
        """Free what `flat` keeps, for an access that will be held a while."""
        self._flat = None


@dataclass(frozen=True)
class Update:
    """An atomic instruction. The arrays are flat, as `Access.pick` gives them."""

    op: str
    #: By lane, and perhaps `Unset`.
    operand: Value
    comparator: Value
    before: Value
    wrote: Value
    result_used: bool
    scope: int = DEVICE
    #: The fence that release semantics make of it, which serves this instruction alone.
    release: Barrier | None = None
    #: Whether it is the And or the Or with which the `storage` module stores a narrow element.
    narrow: bool = False


@dataclass(frozen=True)
class Barrier:
    #: Who waits for whom. A memory barrier alone waits for nobody.
    waits: Literal["workgroup", "subgroup", ""]
    #: The memory whose earlier writes it makes available.
    shared: bool
    buffers: bool
    #: The threads to which it makes them available.
    scope: int = DEVICE


class Observer:
    """Every hook is optional."""

    def learn(self, causes: Sequence[Cause]) -> None:
        """The kernel about to be launched can make undefined values in these ways."""

    def launch(self, grid: Grid) -> None:
        """A dispatch begins. It is ordered after all that came before."""

    def begin(self, batch: Batch) -> None:
        """A batch begins, with fresh shared memory."""

    def end(self, batch: Batch) -> None:
        """Every thread of the batch has returned."""

    def uploaded(self, memory: Memory, place: slice) -> None:
        """The host has replaced these bytes, between two dispatches."""

    def finish(self) -> None:
        """The last dispatch is over."""

    def load(self, access: Access, value: Value) -> Value:
        """Gives the value that the kernel gets."""
        return value

    def load_part(self, access: Access, bits: Value) -> None:
        """The `storage` module keeps only these bits of words that it has just loaded."""

    def store(self, access: Access, value: Value) -> None:
        """Called while the memory still holds what it held."""

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        """Called after the update. Gives the value that the kernel gets."""
        return value

    def barrier(self, site: Site, barrier: Barrier, mask: Mask) -> None:
        """The lanes of `mask` reach a barrier together."""

    def collective(self, site: Site, team: int, mask: Mask) -> None:
        """The lanes of `mask` reach an instruction that takes `team` consecutive threads."""

    def stray_offset(self, site: Site, memory: Memory, offsets: Value, lanes: Value) -> None:
        """An access outside a memory. It is dropped, and a read gives zero."""

    def wild_address(self, site: Site, address: Value, is_null: bool, lanes: Value) -> None:
        """An access through a pointer that belongs to no buffer. It is dropped likewise."""

    def stray_texel(self, site: Site, image: ImageMemory, texel: TexelIndex, lanes: Value) -> None:
        """An access beyond an image's edges, layers or levels. It is dropped likewise."""

    def stray_index(self, site: Site, name: str, index: Value, count: Value, lanes: Value) -> None:
        """An access through an index beyond an array's or heap's `count` elements."""

    def misaligned(
        self, site: Site, memory: Memory, what: str, value: Value, rule: Alignment, lanes: Value
    ) -> None:
        """An access whose `what`, a byte offset or a stride, breaks the rule."""

    def decides(self, site: Site, what: str, value: Unset, mask: Mask) -> None:
        """A value with unset bits picks `what`: a branch or an address."""

    def prints(self, site: Site, message: Message, lanes: Value) -> None:
        """These lanes call `printf`."""

    def fails(self, site: Site, message: Message, lanes: Value) -> None:
        """An assertion does not hold in these lanes."""
