"""Images, texel buffers and samplers on the device.

An image is made fit for every use that its format has, and stays in the general layout, so that
any step may bind it in any way and the queue's one kind of barrier is enough.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.devices.images import describe, is_cube_shaped, without_data
from slangkit.devices.protocol import Sampling, Texture
from slangkit.devices.vulkan import shortfalls
from slangkit.devices.vulkan.adapters import Adapter
from slangkit.devices.vulkan.api import Handle, call, create, ffi, vk
from slangkit.devices.vulkan.formats import FormatFeature, of_feature, support_for
from slangkit.devices.vulkan.memory import Allocator, VulkanBuffer
from slangkit.devices.vulkan.queue import CommandQueue
from slangkit.interface.types import Image

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

LAYOUT = vk.VK_IMAGE_LAYOUT_GENERAL
COMPARISONS = {
    "never": vk.VK_COMPARE_OP_NEVER,
    "less": vk.VK_COMPARE_OP_LESS,
    "equal": vk.VK_COMPARE_OP_EQUAL,
    "less-equal": vk.VK_COMPARE_OP_LESS_OR_EQUAL,
    "greater": vk.VK_COMPARE_OP_GREATER,
    "not-equal": vk.VK_COMPARE_OP_NOT_EQUAL,
    "greater-equal": vk.VK_COMPARE_OP_GREATER_OR_EQUAL,
    "always": vk.VK_COMPARE_OP_ALWAYS,
}
_ADDRESS_MODES = {
    "clamp": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    "repeat": vk.VK_SAMPLER_ADDRESS_MODE_REPEAT,
    "mirror": vk.VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
}
_SHADER_USAGES = {
    FormatFeature.SAMPLED_IMAGE: vk.VK_IMAGE_USAGE_SAMPLED_BIT,
    FormatFeature.STORAGE_IMAGE: vk.VK_IMAGE_USAGE_STORAGE_BIT,
}
_TARGET_USAGES = {
    FormatFeature.COLOR_ATTACHMENT: vk.VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
    FormatFeature.DEPTH_STENCIL_ATTACHMENT: vk.VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT,
}
_BUFFER_USAGES = {
    FormatFeature.UNIFORM_TEXEL_BUFFER: vk.VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT,
    FormatFeature.STORAGE_TEXEL_BUFFER: vk.VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT,
}
_NO_CLAMP = 1000.0
_NO_FAMILY = 2**32 - 1


@dataclass(frozen=True, eq=False)
class VulkanImage:
    texture: Texture
    #: Its VkFormat, and the `FormatFeature`s that the adapter has for it.
    format: int
    features: int
    #: An image has these, and a texel buffer has `texels`.
    handle: Handle = None
    memory: Handle = None
    texels: VulkanBuffer | None = None
    views: dict[object, Handle] = field(default_factory=dict)


class ImageStore:
    def __init__(self, adapter: Adapter, queue: CommandQueue, allocator: Allocator) -> None:
        self._adapter, self._device = adapter, adapter.device
        self._queue, self._allocator = queue, allocator
        self._samplers: dict[Sampling, Handle] = {}

    def create(self, texture: Texture) -> VulkanImage:
        if texture.dimension == "buffer":
            return self._create_texel_buffer(texture)
        number, features, _ = support_for(self._adapter, texture.format.vulkan)
        for feature in (FormatFeature.TRANSFER_SRC, FormatFeature.TRANSFER_DST):
            shortfalls.refuse_any(of_feature(feature, features, f"{texture.format.name} images"))
        description = _description(texture, number, features)
        shortfalls.refuse_any(self._size_shortfalls(texture, description))
        with ExitStack() as undo:
            handle = create("Image", self._device, description)
            undo.callback(vk.lib.vkDestroyImage, self._device, handle, ffi.NULL)
            memory = self._allocator.reserve(vk.vkGetImageMemoryRequirements(self._device, handle))
            undo.callback(self._allocator.release, memory)
            undo.callback(self._queue.finish)
            call("vkBindImageMemory", self._device, handle, memory, 0)
            image = VulkanImage(without_data(texture), number, features, handle, memory)
            self._upload(image, texture.data)
            undo.pop_all()
        return image

    def _create_texel_buffer(self, texture: Texture) -> VulkanImage:
        what, limit = f"texels in '{texture.name}'", "maxTexelBufferElements"
        abilities = self._adapter.abilities
        shortfalls.refuse_any(shortfalls.over_limit(what, texture.size[0], limit, abilities))
        number, _, features = support_for(self._adapter, texture.format.vulkan)
        texels = self._allocator.storage(texture.data, more_usage=_usage(_BUFFER_USAGES, features))
        return VulkanImage(without_data(texture), number, features, texels=texels)

    def _size_shortfalls(self, texture: Texture, description: Any) -> Iterator[str]:
        most, what = ffi.new("VkImageFormatProperties*"), f"{describe(texture)} as '{texture.name}'"
        status = vk.lib.vkGetPhysicalDeviceImageFormatProperties(
            self._adapter.physical,
            *(description.format, description.imageType, description.tiling),
            *(description.usage, description.flags, most),
        )
        if status != vk.VK_SUCCESS:
            yield f"it needs {what}, which vulkan lacks"
        width, height, depth = texture.size
        for unit, wanted, allowed in (
            ("texels along x", width, most.maxExtent.width),
            ("texels along y", height, most.maxExtent.height),
            ("texels along z", depth, most.maxExtent.depth),
            ("layers", texture.layers, most.maxArrayLayers),
            ("levels", texture.mips, min(most.maxMipLevels, max(texture.size).bit_length())),
            ("bytes", len(texture.data), most.maxResourceSize),
        ):
            if wanted > allowed:
                yield f"it needs {what}, and vulkan allows {allowed:,} {unit}"

    def _upload(self, image: VulkanImage, data: Bytes) -> None:
        texture = image.texture
        into_layout = vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT,
            oldLayout=vk.VK_IMAGE_LAYOUT_UNDEFINED,
            newLayout=LAYOUT,
            srcQueueFamilyIndex=_NO_FAMILY,
            dstQueueFamilyIndex=_NO_FAMILY,
            image=image.handle,
            subresourceRange=(_aspect(texture), 0, texture.mips, 0, texture.layers),
        )
        stages = (vk.VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, vk.VK_PIPELINE_STAGE_TRANSFER_BIT)
        barriers = (0, ffi.NULL, 0, ffi.NULL, 1, ffi.addressof(into_layout))
        vk.lib.vkCmdPipelineBarrier(self._queue.commands(), *stages, 0, *barriers)
        for region, place in _regions(texture):
            level = self._allocator.storage(data[place])
            commands = self._queue.commands()
            vk.lib.vkCmdCopyBufferToImage(commands, level.handle, image.handle, LAYOUT, 1, [region])
            self._queue.barrier()
            self._queue.finish()
            self._allocator.destroy(level)

    def read(self, image: VulkanImage) -> Bytes:
        if image.texels:
            return self._allocator.read(image.texels)
        levels = []
        for region, place in _regions(image.texture):
            level = self._allocator.empty(place.stop - place.start)
            commands = self._queue.commands()
            vk.lib.vkCmdCopyImageToBuffer(commands, image.handle, LAYOUT, level.handle, 1, [region])
            self._queue.barrier()
            levels.append(self._allocator.read(level))
            self._allocator.destroy(level)
        return np.concatenate(levels)

    def view(self, image: VulkanImage, seen_as: Image, has_all_levels: bool) -> Handle:
        """The image as a variable of that type sees it."""
        texture = image.texture
        key = (seen_as.dimension, seen_as.arrayed, has_all_levels)
        if key in image.views:
            return image.views[key]
        if image.texels:
            length = texture.size[0] * texture.format.texel_bytes
            description = vk.VkBufferViewCreateInfo(
                buffer=image.texels.handle, format=image.format, range=length
            )
            image.views[key] = create("BufferView", self._device, description)
            return image.views[key]
        kind = seen_as.dimension.upper() + ("_ARRAY" if seen_as.arrayed else "")
        levels = texture.mips if has_all_levels else 1
        is_layered = seen_as.arrayed or seen_as.dimension == "cube"
        description = vk.VkImageViewCreateInfo(
            image=image.handle,
            viewType=getattr(vk, f"VK_IMAGE_VIEW_TYPE_{kind}"),
            format=image.format,
            subresourceRange=(_aspect(texture), 0, levels, 0, texture.layers if is_layered else 1),
        )
        image.views[key] = create("ImageView", self._device, description)
        return image.views[key]

    def sampler(self, sampling: Sampling) -> Handle:
        """There are few states, so each one's sampler is kept for good."""
        if sampling not in self._samplers:
            filter, address = sampling.filter.upper(), _ADDRESS_MODES[sampling.address]
            description = vk.VkSamplerCreateInfo(
                magFilter=getattr(vk, f"VK_FILTER_{filter}"),
                minFilter=getattr(vk, f"VK_FILTER_{filter}"),
                mipmapMode=getattr(vk, f"VK_SAMPLER_MIPMAP_MODE_{filter}"),
                addressModeU=address,
                addressModeV=address,
                addressModeW=address,
                compareEnable=sampling.compare is not None,
                compareOp=COMPARISONS[sampling.compare or "never"],
                maxLod=_NO_CLAMP,
            )
            self._samplers[sampling] = create("Sampler", self._device, description)
        return self._samplers[sampling]

    def destroy(self, image: VulkanImage) -> None:
        """No queued command may still use it."""
        destroy_view = vk.lib.vkDestroyBufferView if image.texels else vk.lib.vkDestroyImageView
        for view in image.views.values():
            destroy_view(self._device, view, ffi.NULL)
        if image.texels:
            self._allocator.destroy(image.texels)
        else:
            vk.lib.vkDestroyImage(self._device, image.handle, ffi.NULL)
            self._allocator.release(image.memory)


def _usage(usages: dict[FormatFeature, int], features: int) -> int:
    return sum(usage for feature, usage in usages.items() if features & feature)


def _description(texture: Texture, format: int, features: int) -> Any:
    usage = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
    usage |= _usage(_SHADER_USAGES, features)
    if texture.dimension == "2d":
        usage |= _usage(_TARGET_USAGES, features)
    return vk.VkImageCreateInfo(
        flags=vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT if is_cube_shaped(texture) else 0,
        imageType=getattr(vk, f"VK_IMAGE_TYPE_{texture.dimension.upper()}"),
        format=format,
        extent=texture.size,
        mipLevels=texture.mips,
        arrayLayers=texture.layers,
        samples=vk.VK_SAMPLE_COUNT_1_BIT,
        tiling=vk.VK_IMAGE_TILING_OPTIMAL,
        usage=usage,
    )


def _aspect(texture: Texture) -> int:
    is_depth = texture.format.is_depth
    return int(vk.VK_IMAGE_ASPECT_DEPTH_BIT if is_depth else vk.VK_IMAGE_ASPECT_COLOR_BIT)


def _regions(texture: Texture) -> Iterator[tuple[dict[str, Any], slice]]:
    """Each level as a VkBufferImageCopy for a buffer of its own, and its place in the data."""
    for level, (size, place) in enumerate(texture.levels()):
        layers = (_aspect(texture), level, 0, texture.layers)
        yield {"imageSubresource": layers, "imageExtent": size}, place
