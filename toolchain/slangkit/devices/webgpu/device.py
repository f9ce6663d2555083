"""The `webgpu` device: the shipped WGSL, run through wgpu."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import wgpu

from slangkit.core.disk import digest
from slangkit.core.findings import Finding, Location, SlangkitError, unsupported
from slangkit.devices.protocol import (
    Buffer,
    DeviceInfo,
    Dispatch,
    Limits,
    LoadOptions,
    Pipeline,
    Program,
)
from slangkit.devices.webgpu import naga
from slangkit.devices.webgpu.binding import STORAGE_USAGE, Entries, bind, layout_of
from slangkit.interface.wgsl.reflect import features_of

#: slangkit's name for each feature, and wgpu's.
_FEATURES = {
    "f16": "shader-f16",
    "f64": "shader-f64",
    "i64": "shader-int64",
    "subgroups": "subgroup",
}
_TIMESTAMPS = "timestamp-query"


@dataclass(frozen=True, eq=False, kw_only=True)
class WebGpuPipeline(Pipeline):
    compiled: Any
    group_layouts: Sequence[Any]


#: An allocation is one of wgpu's buffers.
WebGpuDispatch = Dispatch[Any, WebGpuPipeline]


class _Pass(NamedTuple):
    dispatch: WebGpuDispatch
    bind_groups: list[Any]
    entries: Entries


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except wgpu.GPUError as error:
        raise unsupported(f"wgpu refused: {naga.summary(str(error))}") from None


@cache
def _open() -> Any:
    """This process's device, with the adapter's own limits and not WebGPU's baseline."""
    try:
        adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        wanted = (*_FEATURES.values(), _TIMESTAMPS, "subgroup-barrier", "shader-float32-atomic")
        features = [feature for feature in wanted if feature in adapter.features]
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
        #: The buffers that queued dispatches alone use.
        self._temporary: list[Any] = []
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
    def allocate(self, buffer: Buffer) -> Any:
        data = buffer.data
        made = self._device.create_buffer(label=buffer.name, size=data.nbytes, usage=STORAGE_USAGE)
        if data.nbytes:
            self._device.queue.write_buffer(made, 0, data)
        return made

    @_refusals()
    def load(self, program: Program, options: LoadOptions) -> WebGpuPipeline:
        device, types = self._device, layout_of(program.interface)
        for feature in program.interface.features:
            if _FEATURES.get(feature, feature) not in device.features:
                raise unsupported(f"it needs {feature}, which wgpu lacks")
        group_layouts = [
            device.create_bind_group_layout(
                entries=[
                    {"binding": binding, "visibility": "COMPUTE", "buffer": {"type": kind}}
                    for (group, binding), kind in types.items()
                    if group == index
                ]
            )
            for index in range(max((group + 1 for group, _ in types), default=0))
        ]
        layout = device.create_pipeline_layout(bind_group_layouts=group_layouts)
        text = naga.adapt(program.code.decode())
        compiled = self._compile(program, text, layout, options)
        pipeline = WebGpuPipeline(program=program, compiled=compiled, group_layouts=group_layouts)
        if text.encode() == program.code:
            return pipeline
        return replace(pipeline, form=naga.ADAPTED, hash=digest(text.encode()))

    def _compile(self, program: Program, text: str, layout: Any, options: LoadOptions) -> Any:
        interface, unit = program.interface, program.source.unit
        keys = {s.name: s.name if s.id is None else str(s.id) for s in interface.specialization}
        constants = {keys[name]: float(value) for name, value in options.specialize.items()}
        try:
            module = self._device.create_shader_module(code=text)
            stage = {"module": module, "entry_point": interface.entry, "constants": constants}
            return self._device.create_compute_pipeline(layout=layout, compute=stage)
        except wgpu.GPUError as error:
            found = naga.finding(str(error))
        place = replace(found.location or Location(""), file=unit.source)
        if not unit.is_wgsl:
            where = f"line {place.line} of the WGSL" if place.line else "the WGSL"
            found, place = replace(found, message=f"{where}: {found.message}"), Location(place.file)
        raise SlangkitError(replace(found, location=place))

    @_refusals()
    def dispatch(self, dispatch: WebGpuDispatch) -> None:
        self._submit([self._pass(dispatch)])

    def wait(self, timeout: float) -> Sequence[Finding]:
        self._device.queue.on_submitted_work_done_sync()
        self._destroy_temporary()
        return ()

    @_refusals()
    def read(self, allocation: Any) -> Any:
        data = self._device.queue.read_buffer(allocation) if allocation.size else b""
        return np.frombuffer(data, np.uint8)

    @_refusals()
    def time(self, dispatches: Sequence[WebGpuDispatch], repeats: int) -> list[float]:
        """Copies to and from an arena do not count."""
        from wgpu.backends.wgpu_native._ffi import lib

        device = self._device
        if _TIMESTAMPS not in device.features:
            raise unsupported("this adapter has no timestamp queries")
        # wgpu-py leaves timestamps in ticks, and has no call for their length.
        tick = lib.wgpuQueueGetTimestampPeriod(device.queue._internal) * 1e-9
        passes = [self._pass(dispatch) for dispatch in dispatches]
        queries = device.create_query_set(type="timestamp", count=2 * len(passes))
        stamps = device.create_buffer(size=8 * queries.count, usage="QUERY_RESOLVE|COPY_SRC")
        seconds = []
        for repeat in range(repeats):
            # Copying before every repeat would leave the arena in the GPU's cache.
            self._submit(passes, queries, stamps, copies=not repeat or len(passes) > 1)
            ticks = self.read(stamps).view(np.uint64)
            seconds.append(float((ticks[1::2] - ticks[::2]).sum()) * tick)
        self._destroy_temporary()
        return seconds

    def free(self, allocation: Any) -> None:
        allocation.destroy()

    def unload(self, pipeline: WebGpuPipeline) -> None:
        """wgpu lets a pipeline go with its last reference."""

    def _destroy_temporary(self) -> None:
        while self._temporary:
            self._temporary.pop().destroy()

    def _pass(self, dispatch: WebGpuDispatch) -> _Pass:
        interface = dispatch.pipeline.program.interface
        entries = bind(self._device, interface, dispatch.bindings, dispatch.constants)
        self._temporary += entries.owned
        bind_groups = [
            self._device.create_bind_group(
                layout=layout,
                entries=[
                    {"binding": binding, "resource": {"buffer": buffer}}
                    for (group, binding), buffer in entries.buffers.items()
                    if group == index
                ],
            )
            for index, layout in enumerate(dispatch.pipeline.group_layouts)
        ]
        return _Pass(dispatch, bind_groups, entries)

    def _submit(
        self, passes: Sequence[_Pass], queries: Any = None, stamps: Any = None, copies: bool = True
    ) -> None:
        encoder = self._device.create_command_encoder()
        for number, (dispatch, bind_groups, entries) in enumerate(passes):
            for copy in entries.before if copies else ():
                encoder.copy_buffer_to_buffer(*copy)
            writes = queries and {
                "query_set": queries,
                "beginning_of_pass_write_index": 2 * number,
                "end_of_pass_write_index": 2 * number + 1,
            }
            compute = encoder.begin_compute_pass(timestamp_writes=writes)
            compute.set_pipeline(dispatch.pipeline.compiled)
            for index, group in enumerate(bind_groups):
                compute.set_bind_group(index, group)
            compute.dispatch_workgroups(*dispatch.groups)
            compute.end()
            for copy in entries.after if copies else ():
                encoder.copy_buffer_to_buffer(*copy)
        if queries:
            encoder.resolve_query_set(queries, 0, queries.count, stamps, 0)
        self._device.queue.submit([encoder.finish()])


def _camel_case(name: str) -> str:
    """wgpu's `max-bind-groups` is WebGPU's `maxBindGroups`."""
    first, *rest = name.split("-")
    return first + "".join(part.upper() if part[0].isdigit() else part.title() for part in rest)
