"""What an adapter can do with each format, and what a kernel's use of an image asks of it."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slangkit.devices.image_uses import ImageUse
from slangkit.devices.protocol import Sampling
from slangkit.devices.vulkan.adapters import Adapter
from slangkit.devices.vulkan.api import chain, ffi, vk
from slangkit.devices.vulkan.shortfalls import lacking
from slangkit.interface.formats import Format
from slangkit.interface.model import Binding


class FormatFeature(enum.IntFlag):
    """VkFormatFeatureFlagBits2, which the `vulkan` package lacks."""

    SAMPLED_IMAGE = 1 << 0
    STORAGE_IMAGE = 1 << 1
    STORAGE_IMAGE_ATOMIC = 1 << 2
    UNIFORM_TEXEL_BUFFER = 1 << 3
    STORAGE_TEXEL_BUFFER = 1 << 4
    STORAGE_TEXEL_BUFFER_ATOMIC = 1 << 5
    VERTEX_BUFFER = 1 << 6
    COLOR_ATTACHMENT = 1 << 7
    DEPTH_STENCIL_ATTACHMENT = 1 << 9
    SAMPLED_IMAGE_FILTER_LINEAR = 1 << 12
    TRANSFER_SRC = 1 << 14
    TRANSFER_DST = 1 << 15
    STORAGE_READ_WITHOUT_FORMAT = 1 << 31
    STORAGE_WRITE_WITHOUT_FORMAT = 1 << 32
    SAMPLED_IMAGE_DEPTH_COMPARISON = 1 << 33


class FormatSupport(NamedTuple):
    """A format's number, and its features in an image and in a buffer."""

    number: int
    in_image: int
    in_buffer: int


def support_for(adapter: Adapter, name: str) -> FormatSupport:
    """`name` is Vulkan's, less `VK_FORMAT_`."""
    number, abilities = getattr(vk, f"VK_FORMAT_{name}"), adapter.abilities
    narrow, wide = vk.VkFormatProperties2(), vk.VkFormatProperties3()
    has_wide_flags = abilities.has_any(["VK_VERSION_1_3", "VK_KHR_format_feature_flags2"])
    asked = [narrow, wide] if has_wide_flags else [narrow]
    root = chain([ffi.addressof(structure) for structure in asked])
    vk.lib.vkGetPhysicalDeviceFormatProperties2(adapter.physical, number, root)
    if has_wide_flags:
        return FormatSupport(number, wide.optimalTilingFeatures, wide.bufferFeatures)
    # An older adapter tells these for all formats at once.
    implied = FormatFeature.SAMPLED_IMAGE_DEPTH_COMPARISON if name.startswith("D") else 0
    if abilities.has_feature("shaderStorageImageReadWithoutFormat"):
        implied |= FormatFeature.STORAGE_READ_WITHOUT_FORMAT
    if abilities.has_feature("shaderStorageImageWriteWithoutFormat"):
        implied |= FormatFeature.STORAGE_WRITE_WITHOUT_FORMAT
    told = narrow.formatProperties
    return FormatSupport(
        number, told.optimalTilingFeatures | implied, told.bufferFeatures | implied
    )


def of_feature(feature: FormatFeature, offered: int, what: str) -> Iterator[str]:
    if not offered & feature:
        yield lacking(what, [f"VK_FORMAT_FEATURE_2_{feature.name}_BIT"])


def of_binding(
    binding: Binding, use: ImageUse, samplings: Sequence[Sampling], format: Format, offered: int
) -> Iterator[str]:
    """`samplings` are those of the samplers that it is sampled with, without a comparison."""
    for feature, doing in _needs(binding, use, samplings):
        yield from of_feature(feature, offered, f"{doing} {format.name} for '{binding.name}'")
    stored = use.stored_components or format.channels
    if binding.writable and stored < format.channels:
        yield (
            f"it stores {stored} of the {format.channels} channels of {format.name} in "
            f"'{binding.name}', and Vulkan needs them all"
        )


def _needs(
    binding: Binding, use: ImageUse, samplings: Sequence[Sampling]
) -> Iterator[tuple[FormatFeature, str]]:
    assert binding.image and binding.descriptor
    if binding.descriptor == "uniform-texel-buffer":
        yield FormatFeature.UNIFORM_TEXEL_BUFFER, "a texel buffer of"
    elif binding.descriptor in ("storage-image", "storage-texel-buffer"):
        kind = binding.descriptor.replace("-", " ")
        name = kind.upper().replace(" ", "_")
        yield FormatFeature[name], f"a {kind} of"
        if use.has_atomics:
            yield FormatFeature[f"{name}_ATOMIC"], "atomics on"
        if binding.image.format is None and use.is_read:
            yield FormatFeature.STORAGE_READ_WITHOUT_FORMAT, "loads with no declared format from"
        if binding.image.format is None and use.stored_components:
            yield FormatFeature.STORAGE_WRITE_WITHOUT_FORMAT, "stores with no declared format to"
    else:
        yield FormatFeature.SAMPLED_IMAGE, "a sampled image of"
        if use.comparison_samplers:
            yield FormatFeature.SAMPLED_IMAGE_DEPTH_COMPARISON, "depth comparison with"
        if any(sampling.filter == "linear" for sampling in samplings):
            yield FormatFeature.SAMPLED_IMAGE_FILTER_LINEAR, "linear filtering of"
