"""A pipeline's layout, and descriptor sets that fit it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import Any, NamedTuple

from slangkit.devices.vulkan.api import Handle, call, create, ffi, vk
from slangkit.devices.vulkan.context import DeviceContext
from slangkit.devices.vulkan.images import LAYOUT, VulkanImage
from slangkit.devices.vulkan.memory import VulkanBuffer
from slangkit.devices.vulkan.places import MUTABLE_KINDS, DescriptorPlace
from slangkit.devices.vulkan.slots import DescriptorSlot, VulkanAllocation

_WHOLE_SIZE = 2**64 - 1
#: How many combinations of resources keep their descriptor sets.
_KEPT_SETS = 256
#: VK_DESCRIPTOR_TYPE_MUTABLE_EXT and its structure's type. The `vulkan` package misnumbers both.
_MUTABLE, _MUTABLE_CREATE_INFO = 1000351000, 1000351002


class _Sets(NamedTuple):
    pool: Handle
    #: An array with one descriptor set for each set number.
    handles: Handle
    allocations: Collection[VulkanAllocation | None]


class DescriptorLayout:
    """Sets are written once and kept, so dispatching over the same resources again writes none."""

    def __init__(
        self,
        context: DeviceContext,
        places: Sequence[DescriptorPlace],
        stages: Sequence[int],
        push: Any,
    ) -> None:
        """`stages` has each stage's flag, and `push` is a VkPushConstantRange or None."""
        self._context, self.places = context, places
        self._device = device = context.adapter.device
        self._written: dict[Hashable, _Sets] = {}
        with ExitStack() as made:
            self._set_layouts = []
            # A set number that the shader skips still needs a layout, which is empty.
            for number in range(1 + max((place.set for place in places), default=-1)):
                layout = self._set_layout([p for p in places if p.set == number], stages)
                made.callback(vk.lib.vkDestroyDescriptorSetLayout, device, layout, ffi.NULL)
                self._set_layouts.append(layout)
            description = vk.VkPipelineLayoutCreateInfo(
                pSetLayouts=self._set_layouts, pPushConstantRanges=[push] if push else None
            )
            self.handle = create("PipelineLayout", device, description)
            made.callback(vk.lib.vkDestroyPipelineLayout, device, self.handle, ffi.NULL)
            self._made = made.pop_all()

    def _set_layout(self, places: Sequence[DescriptorPlace], stages: Sequence[int]) -> Handle:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(
                binding=place.binding,
                descriptorType=_type_at(place),
                descriptorCount=place.count,
                stageFlags=sum({stages[one.stage] for one in place.occupants}),
            )
            for place in places
        ]
        more = None
        if any(place.is_mutable for place in places):
            # The validation layer takes two layouts for one if only these lists tell them apart.
            every_kind = [_type(kind) for kind in MUTABLE_KINDS]
            kinds = [every_kind if place.is_mutable else None for place in places]
            lists = [vk.VkMutableDescriptorTypeListEXT(pDescriptorTypes=own) for own in kinds]
            more = vk.VkMutableDescriptorTypeCreateInfoEXT(
                sType=_MUTABLE_CREATE_INFO, pMutableDescriptorTypeLists=lists
            )
        # Without this flag, every slot of a heap must suit every variable that views the heap.
        partial = vk.VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT
        flags = [partial if p.count > 1 and len(p.occupants) > 1 else 0 for p in places]
        can_be_partial = self._context.abilities.has_feature("descriptorBindingPartiallyBound")
        flagged = vk.VkDescriptorSetLayoutBindingFlagsCreateInfo(pNext=more, pBindingFlags=flags)
        description = vk.VkDescriptorSetLayoutCreateInfo(
            pNext=flagged if can_be_partial and any(flags) else more, pBindings=bindings
        )
        return create("DescriptorSetLayout", self._device, description)

    def kept_sets(self, key: Hashable) -> Handle | None:
        sets = self._written.get(key)
        return sets.handles if sets else None

    def new_sets(self, key: Hashable, slots: Sequence[Sequence[DescriptorSlot | None]]) -> Handle:
        """Sets that hold these slots, place by place, and are kept under `key`."""
        if len(self._written) >= _KEPT_SETS:
            self._context.queue.finish()
            self.forget()
        pool, handles = self._allocate()
        allocations = {slot.allocation for own in slots for slot in own if slot}
        self._written[key] = _Sets(pool, handles, allocations)
        for place, own in zip(self.places, slots, strict=True):
            self._write(handles[place.set], place, own)
        return handles

    def _allocate(self) -> tuple[Handle, Handle]:
        counts: Counter[int] = Counter()
        for place in self.places:
            counts[_type_at(place)] += place.count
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
        return pool, handles

    def _write(
        self, into: Handle, place: DescriptorPlace, given: Sequence[DescriptorSlot | None]
    ) -> None:
        """A slot that is given nothing holds a spare buffer, or else what another slot holds."""
        if place.kinds[0] in ("storage-buffer", "uniform-buffer"):
            filler = DescriptorSlot(place.kinds[0], self._context.allocator.spare)
        else:
            filler = next(filter(None, given))
        slots = [slot or filler for slot in given] + [filler] * (place.count - len(given))
        start = 0
        for kind, run in groupby(slots, lambda slot: slot.kind):
            infos = [self._info(slot) for slot in run]
            if "texel" in kind:
                member, item = "pTexelBufferView", "VkBufferView"
            elif "buffer" in kind:
                member, item = "pBufferInfo", "VkDescriptorBufferInfo"
            else:
                member, item = "pImageInfo", "VkDescriptorImageInfo"
            write = {
                "sType": vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                "dstSet": into,
                "dstBinding": place.binding,
                "dstArrayElement": start,
                "descriptorCount": len(infos),
                "descriptorType": _type(kind),
                member: ffi.new(f"{item}[]", infos),
            }
            vk.lib.vkUpdateDescriptorSets(self._device, 1, [write], 0, ffi.NULL)
            start += len(infos)

    def _info(self, slot: DescriptorSlot) -> Any:
        held, images = slot.allocation, self._context.images
        if isinstance(held, VulkanBuffer):
            most = self._context.abilities.limits["maxUniformBufferRange"]
            is_cut = slot.kind == "uniform-buffer" and held.size > most
            return held.handle, 0, most if is_cut else _WHOLE_SIZE
        view = ffi.NULL
        if isinstance(held, VulkanImage) and slot.image:
            view = images.view(held, slot.image, has_all_levels=slot.kind != "storage-image")
            if held.texels:
                return view
        return images.sampler(slot.sampling) if slot.sampling else ffi.NULL, view, LAYOUT

    def forget(self, allocation: VulkanAllocation | None = None) -> None:
        """Drop the sets that hold an allocation, or all of them. The queue must be finished."""
        for key, sets in list(self._written.items()):
            if allocation is None or allocation in sets.allocations:
                del self._written[key]
                vk.lib.vkDestroyDescriptorPool(self._device, sets.pool, ffi.NULL)

    def destroy(self) -> None:
        self.forget()
        self._made.close()


def _type(kind: str) -> int:
    return int(getattr(vk, f"VK_DESCRIPTOR_TYPE_{kind.upper().replace('-', '_')}"))


def _type_at(place: DescriptorPlace) -> int:
    return _MUTABLE if place.is_mutable else _type(place.kinds[0])
