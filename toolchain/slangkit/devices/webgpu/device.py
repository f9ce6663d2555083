"""The `webgpu` device: the shipped WGSL, run through wgpu."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import wgpu

from slangkit.core.findings import Finding, Location, SlangkitError, unsupported
from slangkit.devices.protocol import DeviceInfo, Job, Launch, Limits, Outcome, Program
from slangkit.devices.webgpu import naga
from slangkit.devices.webgpu.binding import STORAGE_USAGE, Bound, bind
from slangkit.interface.wgsl.reflect import features_of

#: slangkit's name for each feature, and wgpu's.
_FEATURES = {
    "f16": "shader-f16",
    "f64": "shader-f64",
    "i64": "shader-int64",
    "subgroups": "subgroup",
}
_TIMESTAMPS = "timestamp-query"
_KEPT_PIPELINES = 64


class _Dispatch(NamedTuple):
    pipeline: Any
    bind_groups: list[Any]
    groups: tuple[int, int, int]
    bound: Bound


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
        device.create_shader_module(code=naga.adapt(text))
    except wgpu.GPUError as error:
        if any(_FEATURES[feature] not in device.features for feature in features_of(text)):
            return None
        return [naga.finding(str(error))]
    return []


class WebGpu:
    def __init__(self) -> None:
        self._device = device = _open()
        self._pipelines: dict[object, tuple[Any, list[Any]]] = {}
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
        )

    def run(self, job: Job) -> Outcome:
        with self._prepared(job) as (buffers, dispatches):
            self._submit(dispatches)
            results = {name: self._read(buffer, np.uint8) for name, buffer in buffers.items()}
        shipped = [launch.program.code.decode() for launch in job.launches]
        ran = [naga.adapt(text) for text in shipped]
        if ran == shipped:
            return Outcome(results)
        digest = hashlib.sha256("".join(ran).encode()).hexdigest()
        return Outcome(results, form=naga.ADAPTED, hash=digest)

    def time(self, job: Job, repeats: int) -> list[float]:
        """Seconds in the dispatches of each repeat. Copies to and from an arena do not count."""
        from wgpu.backends.wgpu_native._ffi import lib

        device = self._device
        if _TIMESTAMPS not in device.features:
            raise unsupported("this adapter has no timestamp queries")
        # wgpu-py leaves timestamps in ticks, and has no call for their length.
        tick = lib.wgpuQueueGetTimestampPeriod(device.queue._internal) * 1e-9
        with self._prepared(job) as (_, dispatches):
            queries = device.create_query_set(type="timestamp", count=2 * len(dispatches))
            stamps = device.create_buffer(size=8 * queries.count, usage="QUERY_RESOLVE|COPY_SRC")
            seconds = []
            for repeat in range(repeats):
                # Copying before every repeat would leave the arena in the GPU's cache.
                self._submit(dispatches, queries, stamps, copies=not repeat or len(dispatches) > 1)
                ticks = self._read(stamps, np.uint64)
                seconds.append(float((ticks[1::2] - ticks[::2]).sum()) * tick)
        return seconds

    @contextmanager
    def _prepared(self, job: Job) -> Iterator[tuple[dict[str, Any], list[_Dispatch]]]:
        buffers: dict[str, Any] = {}
        dispatches: list[_Dispatch] = []
        try:
            for name, buffer in job.buffers.items():
                buffers[name] = self._upload(buffer.data)
            dispatches += (self._dispatch(launch, buffers) for launch in job.launches)
            yield buffers, dispatches
        except wgpu.GPUError as error:
            raise unsupported(f"wgpu refused: {naga.summary(str(error))}") from None
        finally:
            for made in (*buffers.values(), *(b for d in dispatches for b in d.bound.owned)):
                made.destroy()

    def _upload(self, data: Any) -> Any:
        buffer = self._device.create_buffer(size=data.nbytes, usage=STORAGE_USAGE)
        if data.nbytes:
            self._device.queue.write_buffer(buffer, 0, data)
        return buffer

    def _read(self, buffer: Any, dtype: Any) -> Any:
        return np.frombuffer(self._device.queue.read_buffer(buffer) if buffer.size else b"", dtype)

    def _dispatch(self, launch: Launch, buffers: Mapping[str, Any]) -> _Dispatch:
        bound = bind(self._device, launch, buffers)
        pipeline, layouts = self._pipeline(launch, bound)
        bind_groups = [
            self._device.create_bind_group(
                layout=layout,
                entries=[
                    {"binding": binding, "resource": {"buffer": buffer}}
                    for (group, binding), (buffer, _) in bound.entries.items()
                    if group == index
                ],
            )
            for index, layout in enumerate(layouts)
        ]
        return _Dispatch(pipeline, bind_groups, launch.groups, bound)

    def _pipeline(self, launch: Launch, bound: Bound) -> tuple[Any, list[Any]]:
        device, program = self._device, launch.program
        keys = {
            s.name: s.name if s.id is None else str(s.id) for s in program.interface.specialization
        }
        constants = {keys[name]: float(value) for name, value in launch.specialize.items()}
        key = (program.code, program.interface.entry, repr(constants))
        if key not in self._pipelines:
            if len(self._pipelines) == _KEPT_PIPELINES:
                del self._pipelines[next(iter(self._pipelines))]
            layouts = [
                device.create_bind_group_layout(
                    entries=[
                        {"binding": binding, "visibility": "COMPUTE", "buffer": {"type": kind}}
                        for (group, binding), (_, kind) in bound.entries.items()
                        if group == index
                    ]
                )
                for index in range(max((group + 1 for group, _ in bound.entries), default=0))
            ]
            layout = device.create_pipeline_layout(bind_group_layouts=layouts)
            self._pipelines[key] = self._compile(program, layout, constants), layouts
        return self._pipelines[key]

    def _compile(self, program: Program, layout: Any, constants: dict[str, float]) -> Any:
        try:
            module = self._device.create_shader_module(code=naga.adapt(program.code.decode()))
            stage = {
                "module": module,
                "entry_point": program.interface.entry,
                "constants": constants,
            }
            return self._device.create_compute_pipeline(layout=layout, compute=stage)
        except wgpu.GPUError as error:
            found = naga.finding(str(error))
        place = replace(found.location or Location(""), file=program.unit.source)
        if not program.unit.is_wgsl:
            where = f"line {place.line} of the WGSL" if place.line else "the WGSL"
            found, place = replace(found, message=f"{where}: {found.message}"), Location(place.file)
        raise SlangkitError(replace(found, location=place))

    def _submit(
        self,
        dispatches: list[_Dispatch],
        queries: Any = None,
        stamps: Any = None,
        copies: bool = True,
    ) -> None:
        encoder = self._device.create_command_encoder()
        for number, dispatch in enumerate(dispatches):
            for copy in dispatch.bound.before if copies else ():
                encoder.copy_buffer_to_buffer(*copy)
            writes = queries and {
                "query_set": queries,
                "beginning_of_pass_write_index": 2 * number,
                "end_of_pass_write_index": 2 * number + 1,
            }
            compute = encoder.begin_compute_pass(timestamp_writes=writes)
            compute.set_pipeline(dispatch.pipeline)
            for index, group in enumerate(dispatch.bind_groups):
                compute.set_bind_group(index, group)
            compute.dispatch_workgroups(*dispatch.groups)
            compute.end()
            for copy in dispatch.bound.after if copies else ():
                encoder.copy_buffer_to_buffer(*copy)
        if queries:
            encoder.resolve_query_set(queries, 0, queries.count, stamps, 0)
        self._device.queue.submit([encoder.finish()])
