"""The `vulkan` device: the shipped SPIR-V, bound only from its Interface."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from slangkit.core.findings import Finding, unsupported
from slangkit.devices.protocol import (
    Buffer,
    DeviceInfo,
    Dispatch,
    Limits,
    LoadOptions,
    Pipeline,
    Program,
)
from slangkit.devices.vulkan import shortfalls, validation
from slangkit.devices.vulkan.adapters import Adapter, open_adapter
from slangkit.devices.vulkan.api import Handle, call, create, ffi, vk
from slangkit.devices.vulkan.memory import Allocator, VulkanBuffer
from slangkit.devices.vulkan.pipeline import ComputeKernel
from slangkit.devices.vulkan.queue import CommandQueue
from slangkit.interface.features import FEATURES
from slangkit.interface.limits import VULKAN

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

#: After so many dispatches the device is started on them, and works while the host goes on.
_DISPATCHES_PER_BATCH = 32


@dataclass(frozen=True, eq=False, kw_only=True)
class VulkanPipeline(Pipeline):
    kernel: ComputeKernel


class Vulkan:
    def __init__(self) -> None:
        self._layer = validation.ValidationLayer() if validation.is_wanted() else None
        self._adapter = open_adapter(self._layer)
        self._queue = CommandQueue(self._adapter)
        self._allocator = Allocator(self._adapter, self._queue)
        self._kernels: set[ComputeKernel] = set()
        self._dispatched = 0
        self.info = _describe(self._adapter)

    def allocate(self, buffer: Buffer) -> VulkanBuffer:
        size, abilities = len(buffer.data), self._adapter.abilities
        what = f"bytes in '{buffer.name}'"
        shortfalls.refuse_any(shortfalls.over_limit(what, size, "maxStorageBufferRange", abilities))
        return self._allocator.storage(buffer.data)

    def load(self, program: Program, options: LoadOptions) -> VulkanPipeline:
        try:
            kernel = ComputeKernel(program, options, self._adapter, self._queue, self._allocator)
        finally:
            self._raise_objections()
        self._kernels.add(kernel)
        return VulkanPipeline(program=program, kernel=kernel)

    def dispatch(self, dispatch: Dispatch[VulkanBuffer, VulkanPipeline]) -> None:
        self._record(dispatch)
        self._dispatched += 1
        if self._dispatched % _DISPATCHES_PER_BATCH == 0:
            self._queue.submit()

    def _record(self, dispatch: Dispatch[VulkanBuffer, VulkanPipeline]) -> None:
        shortfalls.refuse_any(shortfalls.of_groups(dispatch.groups, self._adapter.abilities))
        dispatch.pipeline.kernel.record(dispatch.groups, dispatch.bindings, dispatch.constants)

    def wait(self, timeout: float) -> Sequence[Finding]:
        """Vulkan cannot stop a kernel, so an endless one is left to the worker's time limit."""
        self._finish()
        return ()

    def read(self, allocation: VulkanBuffer) -> Bytes:
        data = self._allocator.read(allocation)
        self._raise_objections()
        return data

    def time(
        self, dispatches: Sequence[Dispatch[VulkanBuffer, VulkanPipeline]], repeats: int
    ) -> list[float]:
        adapter, count = self._adapter, 2 * repeats
        if not adapter.timestamp_bits:
            raise unsupported(f"{adapter.name} has no timestamps")
        if not repeats:
            return []
        description = vk.VkQueryPoolCreateInfo(
            queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=count
        )
        stamps = create("QueryPool", adapter.device, description)
        try:
            self._record_timed(dispatches, repeats, stamps)
            self._finish()
            ticks = ffi.new("uint64_t[]", count)
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            arguments = (stamps, 0, count, ffi.sizeof(ticks), ticks, 8, flags)
            call("vkGetQueryPoolResults", adapter.device, *arguments)
        finally:
            self._queue.finish()
            vk.lib.vkDestroyQueryPool(adapter.device, stamps, ffi.NULL)
        spans = [ticks[index + 1] - ticks[index] for index in range(0, count, 2)]
        return [span % 2**adapter.timestamp_bits * adapter.seconds_per_tick for span in spans]

    def _record_timed(
        self,
        dispatches: Sequence[Dispatch[VulkanBuffer, VulkanPipeline]],
        repeats: int,
        stamps: Handle,
    ) -> None:
        """All repeats go into one batch, so that Python's pace does not show between them."""
        for dispatch in dispatches:
            dispatch.pipeline.kernel.prepare(dispatch.bindings, dispatch.constants)
        vk.lib.vkCmdResetQueryPool(self._queue.commands(), stamps, 0, 2 * repeats)
        when_done = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        for repeat in range(repeats):
            vk.lib.vkCmdWriteTimestamp(self._queue.commands(), when_done, stamps, 2 * repeat)
            for dispatch in dispatches:
                self._record(dispatch)
            vk.lib.vkCmdWriteTimestamp(self._queue.commands(), when_done, stamps, 2 * repeat + 1)

    def free(self, allocation: VulkanBuffer) -> None:
        self._queue.finish()
        for kernel in self._kernels:
            kernel.forget(allocation)
        self._allocator.destroy(allocation)
        self._raise_objections()

    def unload(self, pipeline: VulkanPipeline) -> None:
        self._queue.finish()
        self._kernels.remove(pipeline.kernel)
        pipeline.kernel.destroy()
        self._raise_objections()

    def _finish(self) -> None:
        self._queue.finish()
        self._raise_objections()

    def _raise_objections(self) -> None:
        if self._layer:
            self._layer.raise_objections()


def _describe(adapter: Adapter) -> DeviceInfo:
    abilities, limits = adapter.abilities, adapter.abilities.limits
    per_set = abilities.properties["Vulkan11Properties.maxPerSetDescriptors"]
    known = {**limits, "maxPerSetDescriptors": per_set}
    return DeviceInfo(
        adapter.name,
        adapter.driver,
        tuple(
            name for name, needs in FEATURES.items() if any(map(abilities.has_capability, needs))
        ),
        Limits(
            tuple(limits[f"maxComputeWorkGroupCount[{axis}]"] for axis in range(3)),
            tuple(limits[f"maxComputeWorkGroupSize[{axis}]"] for axis in range(3)),
            limits["maxComputeWorkGroupInvocations"],
            limits["maxComputeSharedMemorySize"],
            limits["maxStorageBufferRange"],
        ),
        target_limits={name: known[name] for name in VULKAN if name in known},
    )
