"""Device `sim`: the built-in simulator, with every checker on. It needs no driver.

Dispatches are only queued, and `wait` runs them. The checkers then see them all together, and a
batch that stalls can start again from what the allocations held before it.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from slangkit.compiler.unit import SHIPPED
from slangkit.core.findings import Finding, SlangkitError, unsupported
from slangkit.core.version import __version__
from slangkit.devices.protocol import (
    Buffer,
    DeviceInfo,
    Dispatch,
    Limits,
    LoadOptions,
    Pipeline,
    Program,
    Stopped,
    Texture,
)
from slangkit.interface.features import FEATURES
from slangkit.simulator import addresses, checkers, runner
from slangkit.simulator.decoder import MOST_SHARED_BYTES, MOST_THREADS, decode
from slangkit.simulator.events import Observer
from slangkit.simulator.images.memory import ImageMemory, ImageShape, SamplerState
from slangkit.simulator.machine import Clock, Stalled
from slangkit.simulator.memory import BufferMemory, Memory
from slangkit.simulator.program import DecodedKernel

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

_LIMITS = Limits(
    groups=(2**31 - 1, 65535, 65535),
    workgroup_size=(1024, 1024, 1024),
    workgroup_threads=MOST_THREADS,
    shared_bytes=MOST_SHARED_BYTES,
    buffer_bytes=2**32 - 4,
)


@dataclass(eq=False)
class SimAllocation:
    #: Its `data` is replaced and never written to, since it starts as the caller's own array.
    buffer: Buffer | Texture


@dataclass(frozen=True, eq=False, kw_only=True)
class SimPipeline(Pipeline):
    kernel: DecodedKernel


SimDispatch = Dispatch[SimAllocation, SimPipeline]


@dataclass(frozen=True)
class _Upload:
    allocation: SimAllocation
    offset: int
    data: Bytes


_Queued = SimDispatch | _Upload


class Simulator:
    def __init__(self) -> None:
        driver = f"slangkit {__version__}, NumPy {np.__version__}"
        self.info = DeviceInfo("slangkit simulator", driver, tuple(FEATURES), _LIMITS)
        self._queue: list[_Queued] = []
        #: The region of each buffer whose address has been taken.
        self._regions: dict[SimAllocation, int] = {}

    def allocate(self, buffer: Buffer) -> SimAllocation:
        return SimAllocation(buffer)

    def allocate_texture(self, texture: Texture) -> SimAllocation:
        return SimAllocation(texture)

    def address(self, allocation: SimAllocation) -> int:
        if allocation not in self._regions:
            # The lowest that is free, so that a case gets the same addresses whatever ran before.
            taken = set(self._regions.values())
            self._regions[allocation] = next(n for n in itertools.count(1) if n not in taken)
        return addresses.start_of(self._regions[allocation])

    def write(self, allocation: SimAllocation, offset: int, data: Bytes) -> None:
        self._queue.append(_Upload(allocation, offset, data.copy()))

    def load(self, program: Program, options: LoadOptions) -> SimPipeline:
        ids = {constant.name: constant.id or 0 for constant in program.interface.specialization}
        values = {ids[name]: value for name, value in options.specialize.items()}
        code = program.code_with_lines or program.code
        subgroup_size = program.interface.subgroup_size or options.subgroup_size
        try:
            by_bytes, stage = _byte_addressed(program), program.interface.stage
            kernel = decode(code, values, subgroup_size, SHIPPED + "/", by_bytes, stage)
        except SlangkitError as error:
            findings = (f.relocated(program.source.unit.path_of) for f in error.findings)
            raise type(error)(*findings) from None
        return SimPipeline(program=program, kernel=kernel)

    def dispatch(self, dispatch: SimDispatch) -> None:
        self._queue.append(dispatch)

    def wait(self, timeout: float) -> Sequence[Finding]:
        queue, self._queue = self._queue, []
        clock = Clock(timeout)
        try:
            return _simulate(queue, self._regions, clock, apart=False)
        except Stalled:
            return _simulate(queue, self._regions, clock, apart=True)

    def read(self, allocation: SimAllocation) -> Bytes:
        return allocation.buffer.data

    def time(self, dispatches: Sequence[SimDispatch], repeats: int) -> list[float]:
        raise unsupported("the simulator's pace says nothing about a kernel")

    def free(self, allocation: SimAllocation) -> None:
        self._queue = [queued for queued in self._queue if allocation not in _allocations(queued)]
        self._regions.pop(allocation, None)

    def unload(self, pipeline: SimPipeline) -> None:
        pass


def _byte_addressed(program: Program) -> set[tuple[int, int]]:
    """The sets and bindings at which every buffer that is declared is a byte-address buffer."""
    by_bytes: set[tuple[int, int]] = set()
    by_elements: set[tuple[int, int]] = set()
    for binding in program.interface.bindings:
        if binding.kind in ("buffer", "heap") and binding.binding is not None:
            places = by_bytes if binding.stride is None else by_elements
            places.add((binding.set or 0, binding.binding))
    return by_bytes - by_elements


def _allocations(queued: _Queued) -> list[SimAllocation]:
    if isinstance(queued, _Upload):
        return [queued.allocation]
    return [allocation for slots in queued.bindings.values() for allocation in slots]


def _simulate(
    queue: Sequence[_Queued], regions: Mapping[SimAllocation, int], clock: Clock, apart: bool
) -> tuple[Finding, ...]:
    used = dict.fromkeys(itertools.chain(*map(_allocations, queue), regions))
    memories = {allocation: _memory(allocation.buffer) for allocation in used}
    reachable = {region: memories[allocation] for allocation, region in regions.items()}
    log = checkers.Log()
    observers = checkers.all_checkers(log)
    for queued in queue:
        if isinstance(queued, _Upload):
            _upload(queued, memories[queued.allocation], observers)
            continue
        log.rename = queued.pipeline.program.source.unit.path_of
        bound, samplers = _bound(queued, memories), _samplers(queued)
        dispatch = runner.Dispatch(
            queued.pipeline.kernel, queued.groups, bound, samplers, reachable
        )
        try:
            runner.run(dispatch, observers, clock, apart)
        except SlangkitError as error:
            reasons = (finding.relocated(log.rename) for finding in error.findings)
            raise Stopped(*log.findings(), *reasons) from None
    for observer in observers:
        observer.finish()
    for allocation, memory in memories.items():
        allocation.buffer = _after(allocation.buffer, memory)
    return log.findings()


def _upload(upload: _Upload, memory: Memory, observers: Sequence[Observer]) -> None:
    if memory.borrowed:
        memory.own()
    place = slice(upload.offset, upload.offset + len(upload.data))
    memory.data[place] = upload.data
    for observer in observers:
        observer.uploaded(memory, place)


def _memory(buffer: Buffer | Texture) -> Memory:
    if isinstance(buffer, Texture):
        shape = ImageShape(buffer.format, buffer.dimension, buffer.size, buffer.layers, buffer.mips)
        return ImageMemory(buffer.name, buffer.role, shape, buffer.data, buffer.drops_stray_writes)
    return BufferMemory(
        buffer.name,
        buffer.role,
        buffer.size,
        buffer.dtype,
        buffer.shape,
        buffer.data,
        buffer.packing,
    )


def _after(buffer: Buffer | Texture, memory: Memory) -> Buffer | Texture:
    """The buffer as the batch left it. Later batches take all of its elements for set."""
    return replace(buffer, data=memory.data, role="in" if buffer.role == "in" else "inout")


def _samplers(dispatch: SimDispatch) -> dict[tuple[int, int] | None, list[SamplerState]]:
    states: dict[tuple[int, int] | None, list[SamplerState]] = {}
    for binding in dispatch.pipeline.program.interface.bindings:
        if (slots := dispatch.samplers.get(binding.name)) and binding.binding is not None:
            states[binding.set or 0, binding.binding] = [
                SamplerState(slot.filter == "linear", slot.address, slot.compare) for slot in slots
            ]
    return states


def _bound(
    dispatch: SimDispatch, memories: Mapping[SimAllocation, Memory]
) -> dict[tuple[int, int] | None, list[Memory]]:
    interface = dispatch.pipeline.program.interface
    bound: dict[tuple[int, int] | None, list[Memory]] = {}
    for binding in interface.bindings:
        slots = dispatch.bindings.get(binding.name, ())
        if slots and binding.binding is not None:
            bound[binding.set or 0, binding.binding] = [memories[slot] for slot in slots]
    for block in interface.constants:
        memory = Memory(block.name, "constant", block.size)
        memory.bytes[: block.size] = np.frombuffer(dispatch.constants[block.name], np.uint8)
        bound[None if block.kind == "push" else (block.set or 0, block.binding or 0)] = [memory]
    return bound
