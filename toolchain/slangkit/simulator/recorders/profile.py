"""Counts each source line's instructions and idle lanes, and what its accesses cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator.events import Access, Barrier, Site, Update
from slangkit.simulator.images.memory import ImageMemory
from slangkit.simulator.instructions.atomics import LOAD_PART
from slangkit.simulator.memory import Layout
from slangkit.simulator.observations import WARP, Costs, Line, Observations
from slangkit.simulator.program import Block, DecodedKernel, Registers, Source, Step
from slangkit.simulator.recorders import warps
from slangkit.simulator.recorders.recorder import Recorder
from slangkit.simulator.values import Mask, Value, plain, within

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: These only give a value another name or type, so a GPU's compiler leaves no code for them.
_FREE = (
    *("Variable", "Phi", "ReturnValue", "CopyObject", "CopyLogical", "Bitcast", "VectorShuffle"),
    *("CompositeExtract", "CompositeInsert", "CompositeConstruct", "SampledImage", "Image"),
    LOAD_PART,
)
_WIDEST = 16
#: For each dtype among a value's scalars: how many of them each of its vectors and lone ones has.
_Runs = dict[np.dtype[Any], list[int]]


class ProfileRecorder(Recorder):
    def __init__(self) -> None:
        self._counts: dict[Line, Counter[str]] = defaultdict(Counter)
        #: Of the instruction under way. None for a cooperative matrix, whose lanes' parts are open.
        self._runs: _Runs | None = None
        #: The loads since the block began or memory last changed. A compiler would not repeat one.
        self._loaded: set[Hashable] = set()

    def steps(self, kernel: DecodedKernel, block: Block) -> list[Step]:
        weights: Counter[Line] = Counter({_line(block.site): int(block.selector is not None)})
        steps = []
        for step, source in kernel.instructions_of(block):
            if source and (weight := _weight(kernel, source)):
                weights[_line(source.site)] += weight
                if source.instruction.op.startswith(
                    ("Load", "Store", "Atomic", "Cooperative", "CopyMemory")
                ):
                    steps.append(self._expecting(_runs_of(kernel, source)))
            steps.append(step)
        weights = +weights

        def enter(machine: Machine, _: Registers) -> None:
            self._loaded.clear()
            shape = machine.batch.shape
            active = warps.by_warp(np.int64(0), within(machine.mask, np.True_), shape[1]) >= 0
            alike = _alike(active, shape)
            issued, busy = int(active.any(axis=1).sum()) * alike, int(active.sum()) * alike
            for line, weight in weights.items():
                self._counts[line].update(instructions=weight * issued, active_lanes=weight * busy)

        return [enter, *steps]

    def _expecting(self, runs: _Runs | None) -> Step:
        def expect(_: Machine, __: Registers) -> None:
            self._runs = runs

        return expect

    def load(self, access: Access, value: Value) -> Value:
        key = access.memory, access.width, access.offsets.shape, hash(access.offsets.tobytes())
        if key not in self._loaded:
            self._loaded.add(key)
            self._count(access, plain(value).dtype, is_load=True)
        return value

    def store(self, access: Access, value: Value) -> None:
        self._loaded.clear()
        self._count(access, plain(value).dtype, is_load=False)

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        self.store(access, value)
        return value

    def barrier(self, site: Site, barrier: Barrier, mask: Mask) -> None:
        self._loaded.clear()

    def _count(self, access: Access, dtype: np.dtype[Any], is_load: bool) -> None:
        if isinstance(access.memory, ImageMemory) or (self._runs is None and access.memory.shared):
            return
        counts, shape = self._counts[_line(access.site)], access.batch.shape
        lanes = within(access.mask, np.True_)
        offsets = warps.by_warp(access.offsets, lanes, shape[1])
        offsets = offsets.reshape(-1, *offsets.shape[-2:])
        alike = _alike(offsets[0], shape)
        for part, size in self._requests(offsets, access.width, dtype):
            requests = int((part >= 0).any(axis=1).sum()) * alike
            if access.memory.shared:
                conflicts = warps.bank_conflicts(part, size, is_load) * alike
                counts.update(shared_requests=requests, bank_conflicts=conflicts)
            else:
                asked, fewest = warps.sectors(part, size)
                counts.update(
                    requests=requests, sectors=asked * alike, ideal_sectors=fewest * alike
                )

    def _requests(
        self, offsets: Value, width: int, dtype: np.dtype[Any]
    ) -> Iterator[tuple[Value, int]]:
        """An aligned vector of 2 or 4 is one request, of up to 16 bytes. Other scalars go alone."""
        if self._runs is None:
            yield np.concatenate(offsets, axis=1), width
            return
        first = 0
        for count in self._runs.get(dtype) or [1] * len(offsets):
            step = min(count, _WIDEST // width)
            starts = offsets[first]
            if (starts[starts >= 0] % (step * width)).any():
                step = 1
            yield from (
                (offsets[scalar], step * width) for scalar in range(first, first + count, step)
            )
            first += count

    def report(self, so_far: Observations) -> Observations:
        return replace(
            so_far, profile={line: Costs(**counts) for line, counts in self._counts.items()}
        )


def _line(site: Site) -> Line:
    return Line(site.location.file, site.location.line) if site.location else Line("", 0)


def _alike(by_warp: Value, shape: tuple[int, int]) -> int:
    """How many warps of the batch each row stands for."""
    return shape[0] * -(-shape[1] // WARP) // len(by_warp)


def _weight(kernel: DecodedKernel, source: Source) -> int:
    """How many instructions it counts as: arithmetic is one for each scalar of its result."""
    instruction, builder = source.instruction, kernel.builder
    if instruction.op in ("Load", "Store"):
        return int(source.ids[instruction.args[0]] not in builder.places)
    if instruction.op in _FREE:
        return 0
    of = builder.type_of.get(instruction.id)
    return builder.size(of) if of and not instruction.op.startswith(("Image", "Cooperative")) else 1


def _runs_of(kernel: DecodedKernel, source: Source) -> _Runs | None:
    instruction, builder = source.instruction, kernel.builder
    if instruction.op.startswith("Cooperative"):
        return None
    runs: _Runs = {}
    if instruction.op in ("Load", "Store"):
        pointer = instruction.args[0]
        if builder.type_of[pointer].storage != "UniformConstant":
            for dtype, count in _vectors(
                builder.layout_at(source.ids[pointer], builder.pointee(pointer))
            ):
                runs.setdefault(dtype, []).append(count)
    return runs


def _vectors(layout: Layout) -> Iterator[tuple[np.dtype[Any], int]]:
    is_tight = layout.element is not None and layout.stride == layout.element.size
    if layout.type.kind == "Vector" and layout.count in (2, 4) and is_tight:
        yield layout.scalars[0][1], layout.count
    elif layout.element or layout.members:
        for _, part in layout.parts():
            yield from _vectors(part)
    else:
        yield from ((dtype, 1) for _, dtype in layout.scalars)
