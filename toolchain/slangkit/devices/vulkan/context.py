"""The parts of an open device that its pipelines work with."""

from __future__ import annotations

from slangkit.devices.vulkan.adapters import Adapter
from slangkit.devices.vulkan.images import ImageStore
from slangkit.devices.vulkan.memory import Allocator
from slangkit.devices.vulkan.queue import CommandQueue


class DeviceContext:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.abilities = adapter, adapter.abilities
        self.queue = CommandQueue(adapter)
        self.allocator = Allocator(adapter, self.queue)
        self.images = ImageStore(adapter, self.queue, self.allocator)
