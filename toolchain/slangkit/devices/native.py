"""What slangpy does not tell of a device, asked of its driver."""

from __future__ import annotations

import ctypes
import struct
import sys
from typing import NamedTuple

from slangkit.core.findings import unsupported

_PROPERTIES_2, _DRIVER_PROPERTIES = 1000059001, 1000196000
#: Byte offsets of VkPhysicalDeviceLimits in VkPhysicalDeviceProperties2, and of two of its fields.
_LIMITS, _STORAGE_RANGE, _SHARED_SIZE = 16 + 296, 28, 216
_CUDA_SHARED_PER_BLOCK, _CUDA_MAJOR, _CUDA_MINOR = 8, 75, 76


class Native(NamedTuple):
    driver: str
    shared_bytes: int
    buffer_bytes: int
    compute_capability: int | None = None


def vulkan_loader() -> ctypes.CDLL:
    names = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}
    try:
        return ctypes.CDLL(names.get(sys.platform, "libvulkan.so.1"))
    except OSError:
        raise unsupported("there is no Vulkan loader") from None


def cuda_driver() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise unsupported("there is no CUDA driver") from None
    if status := driver.cuInit(0):
        raise unsupported(f"the CUDA driver found no GPU (error {status})")
    return driver


def of_vulkan(physical_device: int) -> Native:
    driver, properties = ctypes.create_string_buffer(1024), ctypes.create_string_buffer(2048)
    struct.pack_into("I", driver, 0, _DRIVER_PROPERTIES)
    struct.pack_into("IP", properties, 0, _PROPERTIES_2, ctypes.addressof(driver))
    vulkan_loader().vkGetPhysicalDeviceProperties2(ctypes.c_void_p(physical_device), properties)
    name, details = (driver.raw[start:].partition(b"\0")[0].decode() for start in (20, 276))
    (shared,) = struct.unpack_from("I", properties, _LIMITS + _SHARED_SIZE)
    (largest,) = struct.unpack_from("I", properties, _LIMITS + _STORAGE_RANGE)
    return Native(f"{name} {details}", shared, largest)


def of_cuda(ordinal: int) -> Native:
    driver, version, memory = cuda_driver(), ctypes.c_int(), ctypes.c_size_t()
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), ordinal)

    def attribute(which: int) -> int:
        value = ctypes.c_int()
        driver.cuDeviceGetAttribute(ctypes.byref(value), which, ordinal)
        return value.value

    return Native(
        f"CUDA {version.value // 1000}.{version.value % 1000 // 10}",
        attribute(_CUDA_SHARED_PER_BLOCK),
        memory.value,
        10 * attribute(_CUDA_MAJOR) + attribute(_CUDA_MINOR),
    )
