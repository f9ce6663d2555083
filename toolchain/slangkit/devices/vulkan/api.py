"""The Vulkan library, and what its failures mean to slangkit."""

from __future__ import annotations

from typing import Any

from slangkit.core.findings import unsupported

try:
    import vulkan
except OSError:
    raise unsupported("there is no Vulkan loader") from None

vk, ffi = vulkan, vulkan.ffi
#: One of Vulkan's objects, as cffi holds it.
Handle = Any


def call(name: str, *arguments: Any) -> None:
    """Call a function that returns a `VkResult`.

    A lost device ends the process, as nothing more can run on it. Any other failure is the
    driver declining a request, and the device lives on.
    """
    status = getattr(vk.lib, name)(*arguments)
    if status >= 0:
        return
    if status == vk.VK_ERROR_DEVICE_LOST:
        raise SystemExit("the Vulkan device was lost; `-d sim` shows the line of a bad access")
    raise unsupported(f"the Vulkan driver answered {name} with {status_name(status)}")


def status_name(status: int) -> str:
    return vk.exception_codes[status].__name__ if status in vk.exception_codes else str(status)


def create(kind: str, parent: Handle, description: Any) -> Handle:
    """Make an object, as `create("Buffer", device, VkBufferCreateInfo(...))`."""
    made = ffi.new(f"Vk{kind}*")
    call(f"vkCreate{kind}", parent, ffi.addressof(description), ffi.NULL, made)
    return made[0]


def listed(function: Any, item: str, *arguments: Any, structure_type: int | None = None) -> Any:
    """The array from a function that is called twice: for the count, and then for the items."""
    count = ffi.new("uint32_t*")
    function(*arguments, count, ffi.NULL)
    items = ffi.new(f"{item}[]", count[0])
    if structure_type is not None:
        for one in items:
            one.sType = structure_type
    if count[0]:
        function(*arguments, count, items)
    return items


def chain(pointers: list[Any]) -> Any:
    """Link structures by their `pNext`, and give the first. The caller keeps them alive."""
    following = ffi.NULL
    for pointer in reversed(pointers):
        header = ffi.cast("VkBaseOutStructure*", pointer)
        header.pNext = following
        following = header
    return ffi.cast("void*", following)


def extension_function(instance: Handle, name: str) -> Any:
    """A function that the loader does not export."""
    return ffi.cast(f"PFN_{name}", vk.lib.vkGetInstanceProcAddr(instance, name.encode()))


def text_of(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace"))
