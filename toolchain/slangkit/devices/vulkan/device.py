"""The `vulkan` device."""

from slangkit.devices.slangpy.device import Slangpy


class Vulkan(Slangpy):
    pass
