"""Records commands in order, and hands them to the device in batches."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from slangkit.core.findings import SlangkitError
from slangkit.devices.vulkan.adapters import Adapter
from slangkit.devices.vulkan.api import Handle, call, create, ffi, vk

#: How many batches may be on their way before the host waits for the oldest.
_BATCHES = 4
_FOREVER = 2**64 - 1


class _CommandBatch(NamedTuple):
    commands: Handle
    #: Signalled whenever the device is not working on these commands.
    fence: Handle


class CommandQueue:
    """Whoever records a command calls `barrier` after it, so each sees all earlier writes."""

    def __init__(self, adapter: Adapter) -> None:
        self._device = device = adapter.device
        self._queue = vk.vkGetDeviceQueue(device, adapter.queue_family, 0)
        description = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            queueFamilyIndex=adapter.queue_family,
        )
        pool = create("CommandPool", device, description)
        request = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=_BATCHES)
        buffers = ffi.new("VkCommandBuffer[]", _BATCHES)
        call("vkAllocateCommandBuffers", device, ffi.addressof(request), buffers)
        signalled = vk.VkFenceCreateInfo(flags=vk.VK_FENCE_CREATE_SIGNALED_BIT)
        #: The first is being recorded or is next to be, and the last was submitted last.
        self._batches = deque(
            _CommandBatch(one, create("Fence", device, signalled)) for one in buffers
        )
        self._is_recording = False
        self._is_busy = False
        self._begin = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._barrier = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
        )

    def commands(self) -> Handle:
        """The command buffer to record into."""
        batch = self._batches[0]
        if not self._is_recording:
            self._wait_for(batch)
            call("vkBeginCommandBuffer", batch.commands, ffi.addressof(self._begin))
            self._is_recording = True
        return batch.commands

    def barrier(self, for_host: bool = False) -> None:
        """Make all writes so far visible to later commands, and to the host if it is to read."""
        before = after = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        if for_host:
            after |= vk.VK_PIPELINE_STAGE_HOST_BIT
        barrier = ffi.addressof(self._barrier)
        vk.lib.vkCmdPipelineBarrier(
            self.commands(), before, after, 0, 1, barrier, 0, ffi.NULL, 0, ffi.NULL
        )

    def submit(self) -> None:
        """Start the device on what is recorded, without waiting."""
        if not self._is_recording:
            return
        self._is_recording = False
        batch = self._batches[0]
        call("vkEndCommandBuffer", batch.commands)
        submission = vk.VkSubmitInfo(pCommandBuffers=[batch.commands])
        call("vkResetFences", self._device, 1, [batch.fence])
        try:
            call("vkQueueSubmit", self._queue, 1, ffi.addressof(submission), batch.fence)
        except SlangkitError as error:
            # The fence would never be signalled, and the recorded work is gone.
            raise SystemExit(str(error)) from None
        self._batches.rotate(-1)
        self._is_busy = True

    def finish(self) -> None:
        """Return when everything recorded has run."""
        self.submit()
        if self._is_busy:
            self._wait_for(self._batches[-1])
            self._is_busy = False

    def _wait_for(self, batch: _CommandBatch) -> None:
        call("vkWaitForFences", self._device, 1, [batch.fence], True, _FOREVER)
