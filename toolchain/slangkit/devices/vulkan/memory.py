"""Buffers in the device's own memory, filled and read through one staging buffer."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from slangkit.core.findings import unsupported
from slangkit.devices.vulkan.adapters import Adapter
from slangkit.devices.vulkan.api import Handle, call, create, ffi, vk
from slangkit.devices.vulkan.queue import CommandQueue
from slangkit.devices.vulkan.shortfalls import lacking

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

STAGING_BYTES = 16 << 20
#: The most that one vkCmdUpdateBuffer may carry.
_UPDATE_BYTES = 65536
_TRANSFER = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
#: One allocation may be bound in any of these ways.
_FOR_SHADERS = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_VERTEX_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_INDEX_BUFFER_BIT
)
_ADDRESSABLE = vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
#: Memory properties, with the best choice first.
_FOR_DEVICE = (_LOCAL, 0)
_FOR_STAGING = (_MAPPABLE | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, _MAPPABLE)


@dataclass(frozen=True, eq=False)
class VulkanBuffer:
    handle: Handle
    memory: Handle
    size: int
    #: Of its elements, which tells how wide an index is.
    dtype: str = "u8"


class Allocator:
    def __init__(self, adapter: Adapter, queue: CommandQueue) -> None:
        self._device, self._queue = adapter.device, queue
        self._abilities = adapter.abilities
        self._memory = vk.vkGetPhysicalDeviceMemoryProperties(adapter.physical)
        self._allocations = 0
        self._has_addresses = self._abilities.has_feature("bufferDeviceAddress")
        self._staging = self._create(STAGING_BYTES, _TRANSFER, _FOR_STAGING)
        address = ffi.new("void**")
        call("vkMapMemory", self._device, self._staging.memory, 0, STAGING_BYTES, 0, address)
        self._mapped = np.frombuffer(ffi.buffer(address[0], STAGING_BYTES), np.uint8)
        #: Stands in the slots of a heap that are given no buffer.
        self.spare = self.storage(np.zeros(16, np.uint8))

    def storage(self, data: Bytes, dtype: str = "u8", more_usage: int = 0) -> VulkanBuffer:
        """A buffer that starts with `data`."""
        usage = _FOR_SHADERS | more_usage | (_ADDRESSABLE if self._has_addresses else 0)
        buffer = replace(self.empty(len(data), usage), dtype=dtype)
        for start in range(0, len(data), STAGING_BYTES):
            piece = data[start : start + STAGING_BYTES]
            self._mapped[: len(piece)] = piece
            self._copy(self._staging, buffer, (0, start, len(piece)))
        return buffer

    def empty(self, size: int, usage: int = _FOR_SHADERS) -> VulkanBuffer:
        return self._create(size, usage, _FOR_DEVICE)

    def address(self, buffer: VulkanBuffer) -> int:
        if not self._has_addresses:
            raise unsupported(lacking("a buffer's address", ["bufferDeviceAddress"]))
        request = vk.VkBufferDeviceAddressInfo(buffer=buffer.handle)
        return int(vk.lib.vkGetBufferDeviceAddress(self._device, ffi.addressof(request)))

    def update(self, buffer: VulkanBuffer, data: bytes, offset: int = 0) -> None:
        """Queue a write of whole words. They travel with the commands, so nothing waits."""
        for start in range(0, len(data), _UPDATE_BYTES):
            piece = data[start : start + _UPDATE_BYTES]
            vk.lib.vkCmdUpdateBuffer(
                self._queue.commands(), buffer.handle, offset + start, len(piece), piece
            )
        self._queue.barrier()

    def read(self, buffer: VulkanBuffer) -> Bytes:
        data = np.empty(buffer.size, np.uint8)
        for start in range(0, buffer.size, STAGING_BYTES):
            piece = data[start : start + STAGING_BYTES]
            self._copy(buffer, self._staging, (start, 0, len(piece)))
            piece[:] = self._mapped[: len(piece)]
        return data

    def destroy(self, buffer: VulkanBuffer) -> None:
        """No queued command may still use it."""
        vk.lib.vkDestroyBuffer(self._device, buffer.handle, ffi.NULL)
        self.release(buffer.memory)

    def release(self, memory: Handle) -> None:
        vk.lib.vkFreeMemory(self._device, memory, ffi.NULL)
        self._allocations -= 1

    def _copy(
        self, source: VulkanBuffer, target: VulkanBuffer, region: tuple[int, int, int]
    ) -> None:
        """`region` is the offset in each, then the size. The staging buffer is free afterwards."""
        vk.lib.vkCmdCopyBuffer(self._queue.commands(), source.handle, target.handle, 1, [region])
        self._queue.barrier(for_host=True)
        self._queue.finish()

    def _create(self, size: int, usage: int, choices: tuple[int, ...]) -> VulkanBuffer:
        # Vulkan has no empty buffers.
        description = vk.VkBufferCreateInfo(size=max(size, 4), usage=usage | _TRANSFER)
        with ExitStack() as undo:
            handle = create("Buffer", self._device, description)
            undo.callback(vk.lib.vkDestroyBuffer, self._device, handle, ffi.NULL)
            needs = vk.vkGetBufferMemoryRequirements(self._device, handle)
            memory = self.reserve(needs, choices, is_addressable=bool(usage & _ADDRESSABLE))
            undo.callback(self.release, memory)
            call("vkBindBufferMemory", self._device, handle, memory, 0)
            undo.pop_all()
        return VulkanBuffer(handle, memory, size)

    def reserve(
        self, needs: Handle, choices: tuple[int, ...] = _FOR_DEVICE, is_addressable: bool = False
    ) -> Handle:
        """Memory that meets a resource's `VkMemoryRequirements`."""
        index = self._memory_type(needs.memoryTypeBits, choices)
        heap = self._memory.memoryHeaps[self._memory.memoryTypes[index].heapIndex]
        largest = self._abilities.properties["Vulkan11Properties.maxMemoryAllocationSize"]
        if needs.size > (limit := min(largest, heap.size)):
            raise unsupported(f"a resource takes {needs.size:,} bytes, and vulkan allows {limit:,}")
        if self._allocations >= (limit := self._abilities.limits["maxMemoryAllocationCount"]):
            raise unsupported(f"vulkan allows no more than {limit:,} buffers and images at a time")
        flags = vk.VkMemoryAllocateFlagsInfo(flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
        request = vk.VkMemoryAllocateInfo(
            pNext=flags if is_addressable else None,
            allocationSize=needs.size,
            memoryTypeIndex=index,
        )
        memory = ffi.new("VkDeviceMemory*")
        call("vkAllocateMemory", self._device, ffi.addressof(request), ffi.NULL, memory)
        self._allocations += 1
        return memory[0]

    def _memory_type(self, allowed: int, choices: tuple[int, ...]) -> int:
        """Drivers list their plainest and fastest types first, so the first match is taken."""
        for wanted in choices:
            for index in range(self._memory.memoryTypeCount):
                properties = self._memory.memoryTypes[index].propertyFlags
                if allowed >> index & 1 and properties & wanted == wanted:
                    return index
        raise unsupported("the Vulkan adapter has no type of memory for a resource")
