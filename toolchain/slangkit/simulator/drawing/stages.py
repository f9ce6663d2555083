"""The threads of a draw, which stand to the machine and the checkers as those of a dispatch do.

A workgroup is one vertex, or one quad of fragments. Reading the indices and writing a target are
stages too, with no shader, so that the checkers see their accesses like any others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slangkit.simulator.drawing.ports import Key, Port
from slangkit.simulator.events import Access, Observer, Site
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.machine import Clock, Machine
from slangkit.simulator.memory import Memory
from slangkit.simulator.program import DecodedKernel
from slangkit.simulator.values import Mask, Unset, Value, moved, spread, within

#: A quad is a subgroup of its own.
SUBGROUP_SIZE = 4
#: The space at which a stage with no shader finds its one memory.
ONLY_SPACE = np.int64(0)


class StageBatch(Batch):
    """A batch of a vertex or a fragment shader."""

    def input(self, machine: Machine, port: Port) -> Value:
        raise NotImplementedError

    def finish(self, machine: Machine, outputs: Mapping[Key, Value]) -> None:
        """The lanes of the machine's mask have come to the shader's end."""
        raise NotImplementedError

    def close(self) -> None:
        """Every lane has ended, in one way or another."""


@dataclass(frozen=True)
class Fragments:
    """The fragments whose colours a stage writes to a target."""

    grid: Grid
    #: Of the shader's output. The depth has none.
    location: int | None
    #: For each thread of the writing stage, the fragment's thread in `grid`.
    threads: Value


@dataclass(frozen=True, eq=False)
class StageGrid(Grid):
    has_barriers: ClassVar[bool] = False
    #: What a finding calls a thread.
    describe: Callable[[int], str]
    #: Makes a batch, from the grid, its first group and its number of groups.
    make_batch: Callable[[Grid, int, int], Batch] = Batch
    fragments: Fragments | None = None

    # Two stages of one size are not the same grid.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def name(self, thread: int) -> str:
        return self.describe(thread)

    def batches(self, lanes: int) -> Iterator[Batch]:
        step = max(1, lanes // self.threads)
        for first in range(0, self.group_count, step):
            batch = self.make_batch(self, first, min(step, self.group_count - first))
            yield batch
            if isinstance(batch, StageBatch):
                batch.close()


def single_threads(
    count: int,
    describe: Callable[[int], str],
    make_batch: Callable[[Grid, int, int], Batch] = Batch,
) -> StageGrid:
    return StageGrid((count, 1, 1), (1, 1, 1), SUBGROUP_SIZE, describe, make_batch)


def span(batch: Batch) -> slice:
    """Where a batch's groups lie among those of its stage."""
    return slice(batch.first_group, batch.first_group + batch.shape[0])


def without_shader(
    grid: Grid, kernel: DecodedKernel, memory: Memory, observers: Sequence[Observer], clock: Clock
) -> Iterator[Machine]:
    """For each batch, a machine that runs nothing, through which `access` reaches the memory."""
    for observer in observers:
        observer.launch(grid)
    for batch in grid.batches(kernel.batch_lanes):
        for observer in observers:
            observer.begin(batch)
        yield Machine(kernel, batch, {int(ONLY_SPACE): memory}, {}, observers, clock)
        for observer in observers:
            observer.end(batch)


def flat(value: Value, batch: Batch) -> Value:
    """A scalar value with one entry for each lane, in order."""
    return moved(lambda part: spread(part, batch.shape).ravel(), value)


def picked(values: Value, index: Value) -> Value:
    """Some entries of a flat value."""
    return moved(lambda part: part[index] if part.ndim else part, values)


class WithoutHelpers:
    """Passes events on to an observer, less the lanes of helper invocations.

    A device starts whichever helpers it likes, at pixels outside the triangle or the image, and
    drops all that they do. What they read is therefore neither stray nor a race.
    """

    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def __getattr__(self, event: str) -> Any:
        return getattr(self._observer, event)

    def begin(self, batch: Batch) -> None:
        self._batch = batch
        self._observer.begin(batch)

    def load(self, access: Access, value: Value) -> Value:
        real = self._real_part(access)
        return self._observer.load(real, value) if real.mask.any() else value

    def load_part(self, access: Access, bits: Value) -> None:
        if (real := self._real_part(access)).mask.any():
            self._observer.load_part(real, bits)

    def decides(self, site: Site, what: str, value: Unset, mask: Mask) -> None:
        self._observer.decides(site, what, value, self._real(mask))

    def stray_offset(self, *arguments: Any) -> None:
        self._tell(self._observer.stray_offset, *arguments)

    def stray_texel(self, *arguments: Any) -> None:
        self._tell(self._observer.stray_texel, *arguments)

    def stray_index(self, *arguments: Any) -> None:
        self._tell(self._observer.stray_index, *arguments)

    def wild_address(self, *arguments: Any) -> None:
        self._tell(self._observer.wild_address, *arguments)

    def misaligned(self, *arguments: Any) -> None:
        self._tell(self._observer.misaligned, *arguments)

    def _tell(self, event: Callable[..., None], *arguments: Any) -> None:
        """For an event whose last argument is its lanes."""
        *others, lanes = arguments
        if (real := self._real(lanes)).any():
            event(*others, real)

    def _real(self, mask: Mask) -> Value:
        return within(mask, ~self._batch.helpers)

    def _real_part(self, access: Access) -> Access:
        mask = self._real(access.mask)
        return Access(access.batch, access.site, access.memory, access.offsets, access.width, mask)
