"""The `vulkan` device: the shipped SPIR-V, bound only from its Interface."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from slangkit.core.findings import Finding, unsupported
from slangkit.devices.protocol import (
    STEPS_PER_BATCH,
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
from slangkit.devices.vulkan import shortfalls, validation
from slangkit.devices.vulkan.adapters import Adapter, open_adapter
from slangkit.devices.vulkan.api import Handle, call, create, ffi, vk
from slangkit.devices.vulkan.compute import ComputePipeline
from slangkit.devices.vulkan.context import DeviceContext
from slangkit.devices.vulkan.graphics import GraphicsPipeline
from slangkit.devices.vulkan.images import VulkanImage
from slangkit.devices.vulkan.memory import VulkanBuffer
from slangkit.devices.vulkan.pipeline import StagedPipeline
from slangkit.devices.vulkan.slots import VulkanAllocation
from slangkit.interface.features import FEATURES
from slangkit.interface.limits import VULKAN

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

#: No artifact can exceed these limits, but they say how far a filtered or drawn result may stray.
_PRECISIONS = ("subTexelPrecisionBits", "mipmapPrecisionBits", "subPixelPrecisionBits")


@dataclass(frozen=True, eq=False, kw_only=True)
class VulkanPipeline(Pipeline):
    staged: StagedPipeline


VulkanStep = Dispatch[VulkanAllocation, VulkanPipeline] | Draw[VulkanAllocation, VulkanPipeline]


class Vulkan:
    def __init__(self) -> None:
        self._layer = validation.ValidationLayer() if validation.is_wanted() else None
        self._adapter = open_adapter(self._layer)
        self._context = context = DeviceContext(self._adapter)
        self._queue, self._allocator = context.queue, context.allocator
        self._images = context.images
        self._pipelines: set[StagedPipeline] = set()
        self._queued = 0
        self.info = _describe(self._adapter)

    def allocate(self, buffer: Buffer) -> VulkanBuffer:
        size, abilities = len(buffer.data), self._adapter.abilities
        what = f"bytes in '{buffer.name}'"
        shortfalls.refuse_any(shortfalls.over_limit(what, size, "maxStorageBufferRange", abilities))
        return self._allocator.storage(buffer.data, buffer.dtype)

    def allocate_texture(self, texture: Texture) -> VulkanImage:
        return self._images.create(texture)

    def address(self, allocation: VulkanBuffer) -> int:
        return self._allocator.address(allocation)

    def write(self, allocation: VulkanBuffer, offset: int, data: Bytes) -> None:
        self._allocator.update(allocation, data.tobytes(), offset)

    def load(self, program: Program, options: LoadOptions) -> VulkanPipeline:
        staged: StagedPipeline
        try:
            if options.draw:
                staged = GraphicsPipeline(self._context, program, options.draw, options.specialize)
            else:
                staged = ComputePipeline(self._context, program, options)
        finally:
            self._raise_objections()
        self._pipelines.add(staged)
        return VulkanPipeline(program=program, staged=staged)

    def dispatch(self, step: VulkanStep) -> None:
        self._record(step)
        self._queued += 1
        if self._queued % STEPS_PER_BATCH == 0:
            self._queue.submit()

    draw = dispatch

    def _record(self, step: VulkanStep) -> None:
        staged = step.pipeline.staged
        if isinstance(step, Draw):
            assert isinstance(staged, GraphicsPipeline)
            staged.record(step)
        else:
            assert isinstance(staged, ComputePipeline)
            staged.record(step.groups, arguments_of(step))

    def wait(self, timeout: float) -> Sequence[Finding]:
        """Vulkan cannot stop a kernel, so an endless one is left to the worker's time limit."""
        self._finish()
        return ()

    def read(self, allocation: VulkanAllocation) -> Bytes:
        if isinstance(allocation, VulkanImage):
            data = self._images.read(allocation)
        else:
            data = self._allocator.read(allocation)
        self._raise_objections()
        return data

    def time(self, steps: Sequence[VulkanStep], repeats: int) -> list[float]:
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
            self._record_timed(steps, repeats, stamps)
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

    def _record_timed(self, steps: Sequence[VulkanStep], repeats: int, stamps: Handle) -> None:
        """All repeats go into one batch, so that Python's pace does not show between them."""
        for step in steps:
            step.pipeline.staged.prepare(arguments_of(step))
        vk.lib.vkCmdResetQueryPool(self._queue.commands(), stamps, 0, 2 * repeats)
        when_done = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        for repeat in range(repeats):
            vk.lib.vkCmdWriteTimestamp(self._queue.commands(), when_done, stamps, 2 * repeat)
            for step in steps:
                self._record(step)
            vk.lib.vkCmdWriteTimestamp(self._queue.commands(), when_done, stamps, 2 * repeat + 1)

    def free(self, allocation: VulkanAllocation) -> None:
        self._queue.finish()
        for staged in self._pipelines:
            staged.forget(allocation)
        if isinstance(allocation, VulkanImage):
            self._images.destroy(allocation)
        else:
            self._allocator.destroy(allocation)
        self._raise_objections()

    def unload(self, pipeline: VulkanPipeline) -> None:
        self._queue.finish()
        self._pipelines.remove(pipeline.staged)
        pipeline.staged.destroy()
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
        target_limits={name: known[name] for name in (*VULKAN, *_PRECISIONS) if name in known},
    )
