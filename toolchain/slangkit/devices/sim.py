"""Device `sim`: the built-in simulator, with every checker on. It needs no driver.

Dispatches and draws are only queued, and `wait` runs them. The checkers then see them all
together, and a batch that stalls can start again from what the allocations held before it.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from slangkit.compiler.unit import SHIPPED
from slangkit.core import dtypes
from slangkit.core.findings import Finding, SlangkitError, unsupported, usage_error
from slangkit.core.version import __version__
from slangkit.devices.protocol import (
    Buffer,
    DeviceInfo,
    Dispatch,
    Draw,
    DrawState,
    Limits,
    LoadOptions,
    Pipeline,
    Program,
    StageArguments,
    Stopped,
    Texture,
)
from slangkit.interface.features import FEATURES
from slangkit.interface.model import Interface
from slangkit.simulator import addresses, checkers, runner
from slangkit.simulator.decoder import MOST_SHARED_BYTES, MOST_THREADS, decode
from slangkit.simulator.drawing import draw, stages
from slangkit.simulator.drawing.fragments import Framebuffer
from slangkit.simulator.drawing.vertices import Geometry, Stream
from slangkit.simulator.events import Observer
from slangkit.simulator.images.memory import ImageMemory, ImageShape, SamplerState
from slangkit.simulator.machine import Clock, Stalled
from slangkit.simulator.memory import BufferMemory, Memory
from slangkit.simulator.observations import ObservationRequest, Observations
from slangkit.simulator.program import DecodedKernel
from slangkit.simulator.recorders.recording import Recording

if TYPE_CHECKING:
    from numpy.typing import NDArray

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
    open_pixels: NDArray[np.bool_] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SimPipeline(Pipeline):
    kernel: DecodedKernel
    #: For drawing.
    state: DrawState | None
    vertex: DecodedKernel | None
    is_checked: bool


SimDispatch = Dispatch[SimAllocation, SimPipeline]
SimDraw = Draw[SimAllocation, SimPipeline]
_Arguments = SimDispatch | StageArguments[SimAllocation]


@dataclass(frozen=True)
class _Upload:
    allocation: SimAllocation
    offset: int
    data: Bytes


_Queued = SimDispatch | SimDraw | _Upload


class Simulator:
    def __init__(self) -> None:
        driver = f"slangkit {__version__}, NumPy {np.__version__}"
        self.info = DeviceInfo("slangkit simulator", driver, tuple(FEATURES), _LIMITS)
        self._queue: list[_Queued] = []
        #: The region of each buffer whose address has been taken.
        self._regions: dict[SimAllocation, int] = {}
        self._request = ObservationRequest()
        self._observations = Observations()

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
        kernel = _decoded(program, options)
        vertex = _decoded(options.draw.vertex, options) if options.draw else None
        return SimPipeline(
            program=program,
            kernel=kernel,
            state=options.draw,
            vertex=vertex,
            is_checked=options.exact_floats is None,
        )

    def dispatch(self, dispatch: SimDispatch) -> None:
        self._queue.append(dispatch)

    def draw(self, draw: SimDraw) -> None:
        self._queue.append(draw)

    def wait(self, timeout: float) -> Sequence[Finding]:
        queue, self._queue = self._queue, []
        request, self._request = self._request, ObservationRequest()
        clock, recording = Clock(timeout), Recording(request)
        try:
            return _simulate(queue, self._regions, recording, clock, apart=False)
        except Stalled:
            recording = Recording(request)
            return _simulate(queue, self._regions, recording, clock, apart=True)
        finally:
            self._observations = recording.observations()

    def observe(self, request: ObservationRequest) -> None:
        self._request = request

    def observations(self) -> Observations:
        return self._observations

    def read(self, allocation: SimAllocation) -> Bytes:
        return allocation.buffer.data

    def time(self, steps: Sequence[SimDispatch | SimDraw], repeats: int) -> list[float]:
        raise unsupported("the simulator's pace says nothing about a kernel")

    def free(self, allocation: SimAllocation) -> None:
        self._queue = [queued for queued in self._queue if allocation not in _allocations(queued)]
        self._regions.pop(allocation, None)

    def unload(self, pipeline: SimPipeline) -> None:
        pass


def _decoded(program: Program, options: LoadOptions) -> DecodedKernel:
    interface = program.interface
    ids = {constant.name: constant.id or 0 for constant in interface.specialization}
    values = {ids[name]: value for name, value in options.specialize.items() if name in ids}
    code = program.code_with_lines or program.code
    subgroup_size = interface.subgroup_size or options.subgroup_size
    if options.draw:
        subgroup_size = stages.SUBGROUP_SIZE
    by_bytes, rename = _byte_addressed(program), program.source.unit.path_of
    library, exact = SHIPPED + "/", options.exact_floats
    return decode(code, values, subgroup_size, library, by_bytes, interface.stage, rename, exact)


def _byte_addressed(program: Program) -> set[tuple[int, int]]:
    """The sets and bindings at which every buffer that is declared is a byte-address buffer."""
    by_bytes: set[tuple[int, int]] = set()
    by_elements: set[tuple[int, int]] = set()
    for binding in program.interface.bindings:
        if binding.kind in ("buffer", "heap") and binding.binding is not None:
            # Descriptor handles to buffers of every kind share one heap, which has no stride.
            is_bytes = binding.stride is None and binding.implicit != "heap"
            places = by_bytes if is_bytes else by_elements
            places.add((binding.set or 0, binding.binding))
    return by_bytes - by_elements


def _allocations(queued: _Queued) -> list[SimAllocation]:
    if isinstance(queued, _Upload):
        return [queued.allocation]
    if isinstance(queued, Dispatch):
        return list(itertools.chain(*queued.bindings.values()))
    bound = (*queued.vertex.bindings.values(), *queued.fragment.bindings.values())
    others = (*queued.inputs.values(), *queued.targets, queued.indices, queued.depth)
    return [allocation for allocation in itertools.chain(*bound, others) if allocation]


def _simulate(
    queue: Sequence[_Queued],
    regions: Mapping[SimAllocation, int],
    recording: Recording,
    clock: Clock,
    apart: bool,
) -> tuple[Finding, ...]:
    used = dict.fromkeys(itertools.chain(*map(_allocations, queue), regions))
    memories = {allocation: _memory(allocation) for allocation in used}
    reachable = {region: memories[allocation] for allocation, region in regions.items()}
    log = checkers.Log()
    is_checked = all(step.pipeline.is_checked for step in queue if not isinstance(step, _Upload))
    observers = [*(checkers.all_checkers(log) if is_checked else ()), *recording.observers]
    stopped = None
    for queued in queue:
        if isinstance(queued, _Upload):
            _upload(queued, memories[queued.allocation], observers)
            continue
        if stopped:
            continue
        try:
            if isinstance(queued, Draw):
                call = _draw_call(queued, memories, reachable)
                vertex, fragment = recording.shader(call.vertex), recording.shader(call.fragment)
                call = replace(
                    call, vertex=vertex, fragment=fragment, choices=recording.request.choices
                )
                draw.run(call, observers, clock, apart)
            else:
                program, kernel = queued.pipeline.program, queued.pipeline.kernel
                shader = recording.shader(_shader(program, kernel, queued, memories, reachable))
                runner.run(replace(shader, groups=queued.groups), observers, clock, apart)
        except SlangkitError as error:
            # A caller may go on, and must then find its earlier results and all its writes.
            stopped = Stopped(*log.findings(), *error.findings)
    for observer in () if stopped else observers:
        observer.finish()
    for allocation, memory in memories.items():
        allocation.buffer = _after(allocation.buffer, memory)
        if isinstance(memory, ImageMemory) and memory.open_pixels is not None:
            allocation.open_pixels = memory.open_pixels
            if recording.request.open_pixels and not stopped:
                recording.open_pixels[memory.name] = memory.open_pixels.tobytes()
    if stopped:
        raise stopped
    return log.findings()


def _upload(upload: _Upload, memory: Memory, observers: Sequence[Observer]) -> None:
    if memory.borrowed:
        memory.own()
    place = slice(upload.offset, upload.offset + len(upload.data))
    memory.data[place] = upload.data
    for observer in observers:
        observer.uploaded(memory, place)


def _memory(allocation: SimAllocation) -> Memory:
    buffer = allocation.buffer
    if isinstance(buffer, Texture):
        shape = ImageShape(buffer.format, buffer.dimension, buffer.size, buffer.layers, buffer.mips)
        image = ImageMemory(buffer.name, buffer.role, shape, buffer.data, buffer.drops_stray_writes)
        if allocation.open_pixels is not None:
            image.open_pixels = allocation.open_pixels.copy()
        return image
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


def _shader(
    program: Program,
    kernel: DecodedKernel,
    arguments: _Arguments,
    memories: Mapping[SimAllocation, Memory],
    reachable: Mapping[int, Memory],
) -> runner.BoundKernel:
    """A kernel with all that is bound to it, for one workgroup."""
    interface = program.interface
    bound, samplers = _bound(interface, arguments, memories), _samplers(interface, arguments)
    return runner.BoundKernel(kernel, (1, 1, 1), bound, samplers, reachable)


def _draw_call(
    queued: SimDraw, memories: Mapping[SimAllocation, Memory], reachable: Mapping[int, Memory]
) -> draw.DrawCall:
    def image(allocation: SimAllocation | None) -> ImageMemory | None:
        memory = memories[allocation] if allocation else None
        if memory is None or isinstance(memory, ImageMemory):
            return memory
        raise usage_error(f"'{memory.name}' is a buffer, and a draw needs an image there")

    pipeline, state = queued.pipeline, queued.pipeline.state
    if state is None or pipeline.vertex is None:
        raise usage_error("the program was not loaded for drawing")
    attributes, indices = {}, None
    for location, given in state.inputs.items():
        memory, dtype = memories[queued.inputs[location]], dtypes.to_numpy(given.dtype)
        attributes[location] = Stream(memory, dtype, given.components, given.per_instance)
    if queued.indices and isinstance(queued.indices.buffer, Buffer):
        indices = Stream(memories[queued.indices], dtypes.to_numpy(queued.indices.buffer.dtype))
    targets, depth = [image(target) for target in queued.targets], image(queued.depth)
    return draw.DrawCall(
        _shader(state.vertex, pipeline.vertex, queued.vertex, memories, reachable),
        _shader(pipeline.program, pipeline.kernel, queued.fragment, memories, reachable),
        Geometry(attributes, indices, queued.count, queued.instances),
        Framebuffer(targets, depth, state.depth_compare, state.cull),
    )


def _samplers(
    interface: Interface, dispatch: _Arguments
) -> dict[tuple[int, int] | None, list[SamplerState]]:
    states: dict[tuple[int, int] | None, list[SamplerState]] = {}
    for binding in interface.bindings:
        if (slots := dispatch.samplers.get(binding.name)) and binding.binding is not None:
            states[binding.set or 0, binding.binding] = [
                SamplerState(slot.filter == "linear", slot.address, slot.compare) for slot in slots
            ]
    return states


def _bound(
    interface: Interface, dispatch: _Arguments, memories: Mapping[SimAllocation, Memory]
) -> dict[tuple[int, int] | None, list[Memory]]:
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
