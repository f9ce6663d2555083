"""The `webgpu` device: the shipped WGSL, run through wgpu."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import wgpu

from slangkit.core import dtypes
from slangkit.core.disk import digest
from slangkit.core.findings import Finding, SlangkitError, unsupported
from slangkit.devices.protocol import (
    Buffer,
    DeviceInfo,
    Dispatch,
    Draw,
    Limits,
    LoadOptions,
    Pipeline,
    Program,
    Texture,
    arguments_of,
)
from slangkit.devices.stages import target_size
from slangkit.devices.webgpu import naga, textures
from slangkit.devices.webgpu.binding import Entries, WebGpuAllocation, bind
from slangkit.devices.webgpu.buffers import WebGpuBuffer, create_buffer
from slangkit.devices.webgpu.depth import depth_attachment
from slangkit.devices.webgpu.pipelines import PipelineMaker
from slangkit.devices.webgpu.queue import WebGpuQueue
from slangkit.devices.webgpu.textures import TextureStore, WebGpuImage
from slangkit.interface.types import Image
from slangkit.interface.wgsl.reflect import features_of

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

#: slangkit's name for each feature, and wgpu's.
_FEATURES = {
    "f16": "shader-f16",
    "f64": "shader-f64",
    "i64": "shader-int64",
    "subgroups": "subgroup",
}
#: wgpu has no tiers of formats. It offers what the adapter has, and refuses a format that it lacks.
_TIERS = dict.fromkeys(
    ("texture-formats-tier1", "texture-formats-tier2"), "texture-adapter-specific-format-features"
)
_TIMESTAMPS = "timestamp-query"
#: Bindings are kept for later dispatches, until there are this many or their arenas take this much.
_MOST_KEPT, _MOST_OWN_BYTES = 4096, 256 << 20


@dataclass(frozen=True, eq=False, kw_only=True)
class WebGpuPipeline(Pipeline):
    maker: PipelineMaker


WebGpuStep = Dispatch[Any, WebGpuPipeline] | Draw[Any, WebGpuPipeline]


class _Bound(NamedTuple):
    """A pipeline with its resources, for any step that has those."""

    pipeline: Any
    #: Each bind group, with the names of the blocks whose offsets it takes.
    groups: list[tuple[Any, list[str]]]
    entries: Entries


def _refusal(error: Exception) -> SlangkitError:
    return unsupported(f"wgpu refused: {naga.summary(str(error))}")


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except wgpu.GPUError as error:
        raise _refusal(error) from None


@cache
def _open() -> Any:
    """This process's device, with the adapter's own limits and not WebGPU's baseline."""
    try:
        adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        wanted = (*_FEATURES.values(), _TIMESTAMPS, "subgroup-barrier", "shader-float32-atomic")
        features = [
            feature for feature in (*wanted, *textures.FEATURES) if feature in adapter.features
        ]
        return adapter.request_device_sync(
            required_features=features, required_limits=adapter.limits
        )
    except (RuntimeError, ValueError) as error:
        raise unsupported(f"wgpu has no adapter: {naga.summary(str(error))}") from None


def check_wgsl(text: str) -> list[Finding] | None:
    """naga's errors, placed in the WGSL. None if no adapter has the features to judge it."""
    try:
        device = _open()
    except SlangkitError:
        return None
    try:
        naga.compile_all(device, text)
    except wgpu.GPUError as error:
        found = naga.finding(str(error))
        needed = (_FEATURES.get(feature, feature) for feature in features_of(text))
        if found.kind == "unsupported" or not device.features.issuperset(needed):
            return None
        return [found]
    return []


class WebGpu:
    def __init__(self) -> None:
        self._device = device = _open()
        self._textures = TextureStore(device)
        self._queue = WebGpuQueue(device)
        #: By pipeline, allocations and samplers: the bindings that wgpu has already accepted.
        self._kept: dict[tuple[Any, ...], _Bound] = {}
        #: Of the buffers that were made for bindings, since those were last all let go.
        self._own_bytes = 0
        about, limits = device.adapter.info, device.limits
        self.info = DeviceInfo(
            adapter=about["device"],
            driver=f"{about['description']} ({about['backend_type']}, wgpu {wgpu.__version__})",
            features=tuple(name for name, own in _FEATURES.items() if own in device.features),
            limits=Limits(
                groups=(limits["max-compute-workgroups-per-dimension"],) * 3,
                workgroup_size=tuple(limits[f"max-compute-workgroup-size-{a}"] for a in "xyz"),
                workgroup_threads=limits["max-compute-invocations-per-workgroup"],
                shared_bytes=limits["max-compute-workgroup-storage-size"],
                buffer_bytes=min(
                    limits["max-storage-buffer-binding-size"], limits["max-buffer-size"]
                ),
            ),
            target_limits={_camel_case(name): value for name, value in limits.items()},
        )

    @_refusals()
    def allocate(self, buffer: Buffer) -> WebGpuBuffer:
        return create_buffer(self._device, buffer.name, buffer.data, buffer.dtype)

    @_refusals()
    def allocate_texture(self, texture: Texture) -> WebGpuImage:
        return self._textures.create(texture)

    def address(self, allocation: WebGpuBuffer) -> int:
        raise unsupported("WebGPU has no pointers, so a buffer has no address")

    @_refusals()
    def write(self, allocation: WebGpuBuffer, offset: int, data: Bytes) -> None:
        self._queue.write(allocation.handle, offset, data)

    @_refusals()
    def load(self, program: Program, options: LoadOptions) -> WebGpuPipeline:
        vertex_features = options.draw.vertex.interface.features if options.draw else ()
        for feature in (*program.interface.features, *vertex_features):
            if (_FEATURES | _TIERS).get(feature, feature) not in self._device.features:
                raise unsupported(f"it needs {feature}, which wgpu lacks")
        maker = PipelineMaker(self._device, self._textures, program, options)
        pipeline = WebGpuPipeline(program=program, maker=maker)
        ran = "".join(maker.texts).encode()
        if ran == b"".join(one.code for one in maker.programs):
            return pipeline
        return replace(pipeline, form=naga.ADAPTED, hash=digest(ran))

    def dispatch(self, step: Dispatch[Any, WebGpuPipeline]) -> None:
        bindings, samplers = step.bindings, step.samplers
        key: tuple[Any, ...] = (step.pipeline, *bindings, *map(tuple, bindings.values()))
        if samplers:
            key += (*samplers, *map(tuple, samplers.values()))
        try:
            if bound := self._kept.get(key):
                self._record(step, bound)
            elif not (bound := self._run_alone(step)).entries.has_constants:
                self._kept[key] = bound
        except wgpu.GPUError as error:
            raise _refusal(error) from None

    @_refusals()
    def draw(self, draw: Draw[Any, WebGpuPipeline]) -> None:
        self._run_alone(draw)

    def _run_alone(self, step: WebGpuStep) -> _Bound:
        """wgpu checks bindings only with their batch, and an objection must cost no other step."""
        bound = self._bind(step)
        try:
            self._record(step, bound)
        finally:
            self._queue.submit()
        return bound

    @_refusals()
    def wait(self, timeout: float) -> Sequence[Finding]:
        self._queue.finish()
        return ()

    @_refusals()
    def read(self, allocation: WebGpuAllocation) -> Bytes:
        self._queue.submit()
        if isinstance(allocation, WebGpuImage):
            return self._textures.read(allocation)
        buffer = allocation.handle
        data = self._device.queue.read_buffer(buffer) if buffer.size else b""
        return np.frombuffer(data, np.uint8)

    @_refusals()
    def time(self, steps: Sequence[WebGpuStep], repeats: int) -> list[float]:
        """Copies to and from an arena do not count."""
        from wgpu.backends.wgpu_native._ffi import lib

        device = self._device
        if _TIMESTAMPS not in device.features:
            raise unsupported("this adapter has no timestamp queries")
        # wgpu-py leaves timestamps in ticks, and has no call for their length.
        tick = lib.wgpuQueueGetTimestampPeriod(device.queue._internal) * 1e-9
        passes = [(step, self._bind(step)) for step in steps]
        queries = device.create_query_set(type="timestamp", count=2 * len(passes))
        stamps = device.create_buffer(size=8 * queries.count, usage="QUERY_RESOLVE|COPY_SRC")
        seconds = []
        for repeat in range(repeats):
            for number, (step, bound) in enumerate(passes):
                writes = {
                    "query_set": queries,
                    "beginning_of_pass_write_index": 2 * number,
                    "end_of_pass_write_index": 2 * number + 1,
                }
                # Copying before every repeat would leave the arena in the GPU's cache.
                self._record(step, bound, writes, copies=not repeat or len(passes) > 1)
            self._queue.encoder().resolve_query_set(queries, 0, queries.count, stamps, 0)
            self._queue.submit()
            ticks = np.frombuffer(device.queue.read_buffer(stamps), np.uint64)
            seconds.append(float((ticks[1::2] - ticks[::2]).sum()) * tick)
        return seconds

    def free(self, allocation: WebGpuAllocation) -> None:
        self._queue.submit()
        self._forget_bindings()
        if isinstance(allocation, WebGpuImage) and allocation.texels:
            allocation = allocation.texels
        allocation.handle.destroy()

    def unload(self, pipeline: WebGpuPipeline) -> None:
        """wgpu lets a pipeline go with its last reference."""
        self._forget_bindings()

    def _forget_bindings(self) -> None:
        self._kept.clear()
        self._own_bytes = 0

    def _bind(self, step: WebGpuStep) -> _Bound:
        # To bind an image may be to copy it, so all that writes it must be on its way.
        self._queue.submit()
        if len(self._kept) >= _MOST_KEPT or self._own_bytes > _MOST_OWN_BYTES:
            self._forget_bindings()
            self._queue.finish()
        maker, moves = step.pipeline.maker, self._textures.moves
        queued = {
            slot: {"buffer": self._queue.constants, "size": block.size}
            for slot, block in maker.queued_blocks.items()
        }
        try:
            arguments = arguments_of(step)
            entries = bind(self._device, self._textures, maker.interfaces, arguments, queued)
        finally:
            if self._textures.moves != moves:
                self._kept.clear()
        self._own_bytes += entries.own_bytes
        compiled, groups = maker.pipeline_for(entries), []
        for index, layout in enumerate(compiled.group_layouts):
            own = [
                {"binding": binding, "resource": resource}
                for (group, binding), resource in entries.resources.items()
                if group == index
            ]
            blocks = [one.name for slot, one in maker.queued_blocks.items() if slot[0] == index]
            groups.append((self._device.create_bind_group(layout=layout, entries=own), blocks))
        return _Bound(compiled.handle, groups, entries)

    def _record(
        self, step: WebGpuStep, bound: _Bound, timestamps: Any = None, copies: bool = True
    ) -> None:
        queue = self._queue
        for copy in bound.entries.before if copies else ():
            queue.encoder().copy_buffer_to_buffer(*copy)
        if isinstance(step, Draw):
            targets = self._targets(step)
            recorder = queue.encoder().begin_render_pass(**targets, timestamp_writes=timestamps)
            recorder.set_pipeline(bound.pipeline)
            for index, (group, _) in enumerate(bound.groups):
                recorder.set_bind_group(index, group)
            _record_draw(recorder, step)
            recorder.end()
        else:
            recorder = queue.compute_pass(bound.pipeline, timestamps)
            for index, (group, blocks) in enumerate(bound.groups):
                offsets = [queue.place(step.constants[name]) for name in blocks]
                recorder.set_bind_group(index, group, offsets)
            recorder.dispatch_workgroups(*step.groups)
        for copy in bound.entries.after if copies else ():
            queue.encoder().copy_buffer_to_buffer(*copy)
        queue.count_step()

    def _targets(self, draw: Draw[Any, WebGpuPipeline]) -> dict[str, Any]:
        target_size([image.texture for image in (*draw.targets, draw.depth) if image])

        def view(image: WebGpuImage) -> Any:
            return self._textures.view(image, Image("2d"), has_all_levels=False)

        return {
            "color_attachments": [
                {"view": view(image), "load_op": "load", "store_op": "store"}
                for image in draw.targets
                if image
            ],
            "depth_stencil_attachment": draw.depth and depth_attachment(view(draw.depth)),
        }


def _record_draw(recorder: Any, draw: Draw[Any, WebGpuPipeline]) -> None:
    for number, location in enumerate(draw.pipeline.maker.input_locations):
        recorder.set_vertex_buffer(number, draw.inputs[location].handle)
    if draw.indices:
        recorder.set_index_buffer(draw.indices.handle, f"uint{8 * dtypes.size(draw.indices.dtype)}")
        recorder.draw_indexed(draw.count, draw.instances)
    else:
        recorder.draw(draw.count, draw.instances)


def _camel_case(name: str) -> str:
    """wgpu's `max-bind-groups` is WebGPU's `maxBindGroups`."""
    first, *rest = name.split("-")
    return first + "".join(part.upper() if part[0].isdigit() else part.title() for part in rest)
