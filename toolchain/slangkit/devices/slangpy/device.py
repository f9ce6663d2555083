"""The `vulkan` and `cuda` devices, through slangpy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slangkit.core.disk import digest
from slangkit.core.findings import unsupported
from slangkit.devices import native
from slangkit.devices.protocol import DeviceInfo, Job, Launch, Limits, Outcome
from slangkit.devices.slangpy.arguments import Arguments
from slangkit.devices.slangpy.program import Pipeline, make_pipeline, overlay_for
from slangkit.interface.features import FEATURES

FORM = "compiled by slangpy, with constant buffers for push constants and heaps of fixed size"
#: Our features by slangpy's. It does not report 8-bit integers, which come with 16-bit ones.
_FEATURES = {
    "half": ("f16",),
    "bfloat16": ("bf16",),
    "double": ("f64",),
    "int16": ("i8", "i16"),
    "int64": ("i64",),
    "atomic_int64": ("i64-atomics",),
    "atomic_float": ("float-atomics",),
    "wave_ops": ("subgroups",),
    "cooperative_matrix": ("cooperative-matrix",),
    "pointer": ("pointers",),
}
_KEPT_PIPELINES = 64


class _SlangpyDevice:
    info: DeviceInfo

    def __init__(self, kind: str) -> None:
        import slangpy

        self._slangpy = slangpy
        self._pipelines: dict[str, Pipeline] = {}
        self._device = self._open(getattr(slangpy.DeviceType, kind))

    def _open(self, kind: Any) -> Any:
        """The default adapter, or else the first that works: an old driver may stand first."""
        reason = ""
        try:
            choices = [None, *(a.luid for a in self._slangpy.Device.enumerate_adapters(kind))]
        except RuntimeError:
            choices = [None]
        for luid in choices:
            try:
                return self._slangpy.Device(kind, adapter_luid=luid, enable_hot_reload=False)
            except RuntimeError as error:
                reason = str(error).strip().partition("\n")[0]
        raise unsupported(f"slangpy found no adapter that it can use ({reason})")

    def _describe(self, features: set[str], facts: native.Native) -> DeviceInfo:
        limits = self._device.info.limits
        return DeviceInfo(
            self._device.info.adapter_name,
            facts.driver,
            tuple(name for name in FEATURES if name in features),
            Limits(
                tuple(limits.max_compute_dispatch_thread_groups[axis] for axis in range(3)),
                tuple(limits.max_compute_thread_group_size[axis] for axis in range(3)),
                limits.max_compute_threads_per_group,
                facts.shared_bytes,
                facts.buffer_bytes,
            ),
            facts.compute_capability,
        )

    def run(self, job: Job) -> Outcome:
        buffers = self._upload(job)
        encoder = self._device.create_command_encoder()
        hashes = [self._dispatch(encoder, launch, buffers) for launch in job.launches]
        self._device.submit_command_buffer(encoder.finish())
        self._device.wait()
        after = {name: buffer.to_numpy().view(np.uint8) for name, buffer in buffers.items()}
        return Outcome(after, form=FORM, hash=digest("".join(hashes).encode()))

    def time(self, job: Job, repeats: int) -> list[float]:
        """Seconds for each repeat of the job's launches, by the device's timestamps."""
        buffers = self._upload(job)
        stamps = self._device.create_query_pool(self._slangpy.QueryType.timestamp, 2 * repeats)
        encoder = self._device.create_command_encoder()
        for repeat in range(repeats):
            encoder.write_timestamp(stamps, 2 * repeat)
            for launch in job.launches:
                self._dispatch(encoder, launch, buffers)
            encoder.write_timestamp(stamps, 2 * repeat + 1)
        self._device.submit_command_buffer(encoder.finish())
        self._device.wait()
        times = stamps.get_timestamp_results(0, 2 * repeats)
        return [end - start for start, end in zip(times[::2], times[1::2], strict=True)]

    def _upload(self, job: Job) -> dict[str, Any]:
        usage = (
            self._slangpy.BufferUsage.shader_resource | self._slangpy.BufferUsage.unordered_access
        )
        return {
            name: self._device.create_buffer(usage=usage, data=buffer.data)
            for name, buffer in job.buffers.items()
        }

    def _dispatch(self, encoder: Any, launch: Launch, buffers: Mapping[str, Any]) -> str:
        overlay, program = overlay_for(launch), launch.program
        key = repr((digest(program.code), program.unit, program.entry, overlay))
        if key not in self._pipelines:
            if len(self._pipelines) >= _KEPT_PIPELINES:
                del self._pipelines[next(iter(self._pipelines))]
            self._pipelines[key] = make_pipeline(self._device, launch, overlay)
        compiled = self._pipelines[key]
        with encoder.begin_compute_pass() as compute:
            root = self._slangpy.ShaderCursor(compute.bind_pipeline(compiled.pipeline))
            is_cuda = self.info.compute_capability is not None
            Arguments(root, compiled.layout, is_cuda).write(launch, buffers, overlay)
            compute.dispatch_compute(launch.groups)
        encoder.global_barrier()
        return compiled.hash


class Vulkan(_SlangpyDevice):
    def __init__(self) -> None:
        native.vulkan_loader()
        super().__init__("vulkan")
        features = {ours for f in self._device.features for ours in _FEATURES.get(f.name, ())}
        handles = {handle.type.name: handle.value for handle in self._device.native_handles}
        self.info = self._describe(features, native.of_vulkan(handles["VkPhysicalDevice"]))


class Cuda(_SlangpyDevice):
    def __init__(self) -> None:
        native.cuda_driver()
        super().__init__("cuda")
        facts = native.of_cuda(self._device.native_handles[0].value)
        old = {"bf16", "cooperative-matrix"} if (facts.compute_capability or 0) < 80 else set()
        self.info = self._describe(set(FEATURES) - old, facts)
