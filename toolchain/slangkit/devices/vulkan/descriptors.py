"""A pipeline's layout, and descriptor sets that fit it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from slangkit.devices.vulkan.api import Handle, call, create, ffi, vk
from slangkit.devices.vulkan.memory import VulkanBuffer
from slangkit.devices.vulkan.places import DescriptorPlace
from slangkit.devices.vulkan.queue import CommandQueue

_DESCRIPTOR_TYPES = {
    "storage-buffer": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "uniform-buffer": vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
}
_WHOLE_SIZE = 2**64 - 1
#: How many combinations of buffers keep their descriptor sets.
_KEPT_SETS = 256

#: For each of a layout's places, its buffers by slot.
Contents = tuple[tuple[VulkanBuffer, ...], ...]


class _Sets(NamedTuple):
    pool: Handle
    #: An array with one descriptor set for each set number.
    handles: Handle


class DescriptorLayout:
    """Sets are written once and kept, so dispatching over the same buffers again writes none."""

    def __init__(
        self, device: Handle, places: Sequence[DescriptorPlace], push_bytes: int, stages: int
    ) -> None:
        self._device, self.places = device, places
        self._written: dict[Contents, _Sets] = {}
        with ExitStack() as made:
            self._set_layouts = []
            # A set number that the shader skips still needs a layout, which is empty.
            for number in range(1 + max((place.set for place in places), default=-1)):
                layout = self._set_layout([p for p in places if p.set == number], stages)
                made.callback(vk.lib.vkDestroyDescriptorSetLayout, device, layout, ffi.NULL)
                self._set_layouts.append(layout)
            push = vk.VkPushConstantRange(stageFlags=stages, size=push_bytes)
            description = vk.VkPipelineLayoutCreateInfo(
                pSetLayouts=self._set_layouts, pPushConstantRanges=[push] if push_bytes else None
            )
            self.handle = create("PipelineLayout", device, description)
            made.callback(vk.lib.vkDestroyPipelineLayout, device, self.handle, ffi.NULL)
            self._made = made.pop_all()

    def _set_layout(self, places: Sequence[DescriptorPlace], stages: int) -> Handle:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(
                binding=place.binding,
                descriptorType=_DESCRIPTOR_TYPES[place.kind],
                descriptorCount=place.count,
                stageFlags=stages,
            )
            for place in places
        ]
        description = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        return create("DescriptorSetLayout", self._device, description)

    def sets_for(self, contents: Contents, spare: VulkanBuffer, queue: CommandQueue) -> Handle:
        """The sets that hold these buffers. Slots beyond those given hold `spare`."""
        sets = self._written.get(contents)
        if sets is None:
            if len(self._written) >= _KEPT_SETS:
                queue.finish()
                self.forget()
            sets = self._written[contents] = self._allocate()
            self._write(sets, contents, spare)
        return sets.handles

    def _allocate(self) -> _Sets:
        counts: Counter[int] = Counter()
        for place in self.places:
            counts[_DESCRIPTOR_TYPES[place.kind]] += place.count
        sizes = [
            vk.VkDescriptorPoolSize(type=kind, descriptorCount=n) for kind, n in counts.items()
        ]
        description = vk.VkDescriptorPoolCreateInfo(
            maxSets=len(self._set_layouts), pPoolSizes=sizes
        )
        pool = create("DescriptorPool", self._device, description)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=self._set_layouts)
        handles = ffi.new("VkDescriptorSet[]", len(self._set_layouts))
        call("vkAllocateDescriptorSets", self._device, ffi.addressof(request), handles)
        return _Sets(pool, handles)

    def _write(self, sets: _Sets, contents: Contents, spare: VulkanBuffer) -> None:
        for place, buffers in zip(self.places, contents, strict=True):
            slots = [*buffers, *[spare] * (place.count - len(buffers))]
            views = ffi.new("VkDescriptorBufferInfo[]", [(b.handle, 0, _WHOLE_SIZE) for b in slots])
            write = {
                "sType": vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                "dstSet": sets.handles[place.set],
                "dstBinding": place.binding,
                "descriptorCount": place.count,
                "descriptorType": _DESCRIPTOR_TYPES[place.kind],
                "pBufferInfo": views,
            }
            vk.lib.vkUpdateDescriptorSets(self._device, 1, [write], 0, ffi.NULL)

    def forget(self, buffer: VulkanBuffer | None = None) -> None:
        """Drop the sets that hold a buffer, or all of them. The queue must be finished."""
        for contents in list(self._written):
            if buffer is None or any(buffer in slots for slots in contents):
                pool = self._written.pop(contents).pool
                vk.lib.vkDestroyDescriptorPool(self._device, pool, ffi.NULL)

    def destroy(self) -> None:
        self.forget()
        self._made.close()
