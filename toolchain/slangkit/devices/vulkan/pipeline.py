"""What compute and graphics pipelines have in common: a layout, constants and descriptor sets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from slangkit.core.findings import SlangkitError, compile_error
from slangkit.devices.stages import Occupant, shared_constants
from slangkit.devices.vulkan import shortfalls
from slangkit.devices.vulkan.api import Handle, call, ffi, vk
from slangkit.devices.vulkan.context import DeviceContext
from slangkit.devices.vulkan.descriptors import DescriptorLayout
from slangkit.devices.vulkan.memory import VulkanBuffer
from slangkit.devices.vulkan.places import DescriptorPlace, places_of
from slangkit.devices.vulkan.shaders import ShaderStage
from slangkit.devices.vulkan.slots import Arguments, DescriptorSlot, SlotFiller, VulkanAllocation
from slangkit.interface.model import ConstantBlock
from slangkit.spirv.types import round_up

#: The slots that a heap with no bound starts with.
_FIRST_CAPACITY = 64


class _LaidOutPipeline(NamedTuple):
    layout: DescriptorLayout
    pipeline: Handle


class StagedPipeline(ABC):
    """A heap with no bound gets a fixed number of descriptors, like any other array.

    Vulkan lets only the last binding of a set vary in length, and a kernel may have several
    heaps. So a dispatch that overfills one compiles the pipeline again, with twice the room.
    """

    def __init__(self, context: DeviceContext, stages: Sequence[ShaderStage], point: int) -> None:
        self._context, self._stages, self._bind_point = context, stages, point
        self._pushed = [
            Occupant(index, block)
            for index, stage in enumerate(stages)
            for block in stage.interface.constants
            if block.kind == "push" and block.size
        ]
        self._push = None
        if self._pushed:
            self._push = vk.VkPushConstantRange(
                stageFlags=sum(stages[one.stage].flag for one in self._pushed),
                size=round_up(_size(self._pushed), 4),
            )
        self._places = places_of([stage.interface for stage in stages])
        #: The most slots that each place was compiled for.
        self._lengths = [0] * len(self._places)
        self._compiled = self._compile(self._lengths)
        #: By the place's position.
        self._uniforms = {
            index: context.allocator.empty(round_up(_size(place.occupants) or 1, 16))
            for index, place in enumerate(self._places)
            if place.holds_constants
        }
        #: What each uniform buffer will hold once the queued commands have run.
        self._uploaded: dict[VulkanBuffer, bytes] = {}

    @abstractmethod
    def _create_pipeline(self, layout: Handle, until: ExitStack) -> Handle:
        """What is needed only to make the pipeline is left on `until`."""

    def _created(self, function: str, description: Any) -> Handle:
        pipeline = ffi.new("VkPipeline*")
        arguments = (ffi.NULL, 1, ffi.addressof(description), ffi.NULL, pipeline)
        try:
            call(function, self._context.adapter.device, *arguments)
        except SlangkitError as error:
            # The adapter has all that the code declares, so this must not pass for a skip.
            raise compile_error(f"the shipped SPIR-V makes no pipeline: {error}") from None
        return pipeline[0]

    def _with_room(self, lengths: Sequence[int]) -> list[DescriptorPlace]:
        """The places with room for so many slots each, and for more if the limits allow."""
        exact, roomy = [], []
        for place, length in zip(self._places, lengths, strict=True):
            needed = max(place.count, length)
            exact.append(replace(place, count=needed))
            capacity = max(_FIRST_CAPACITY, 2 * needed) if place.is_unbounded else needed
            roomy.append(replace(place, count=capacity))
        abilities = self._context.abilities
        shortfalls.refuse_any(shortfalls.of_descriptors(exact, abilities))
        return exact if any(shortfalls.of_descriptors(roomy, abilities)) else roomy

    def _compile(self, lengths: Sequence[int]) -> _LaidOutPipeline:
        flags = [stage.flag for stage in self._stages]
        layout = DescriptorLayout(self._context, self._with_room(lengths), flags, self._push)
        with ExitStack() as undo, ExitStack() as temporary:
            undo.callback(layout.destroy)
            pipeline = self._create_pipeline(layout.handle, temporary)
            undo.pop_all()
        return _LaidOutPipeline(layout, pipeline)

    def prepare(self, arguments: Arguments) -> Handle:
        """Queue the uniforms that changed, and give the descriptor sets for these resources."""
        for index, buffer in self._uniforms.items():
            data = _constants(self._places[index].occupants, arguments)
            if self._uploaded.get(buffer) != data:
                self._context.allocator.update(buffer, data.ljust(buffer.size, b"\0"))
                self._uploaded[buffer] = data
        if not self._places:
            return None
        key = tuple(
            [
                (name, *slots)
                for stage in arguments
                for name, slots in (*stage.bindings.items(), ("", ()), *stage.samplers.items())
            ]
        )
        return self._compiled.layout.kept_sets(key) or self._new_sets(key, arguments)

    def _new_sets(self, key: Hashable, arguments: Arguments) -> Handle:
        filler = SlotFiller(self._places, [stage.image_uses for stage in self._stages], arguments)
        slots = [
            [DescriptorSlot("uniform-buffer", self._uniforms[index])]
            if place.holds_constants
            else filler.slots(place)
            for index, place in enumerate(self._places)
        ]
        places = self._compiled.layout.places
        if any(len(own) > place.count for own, place in zip(slots, places, strict=True)):
            lengths = list(map(max, self._lengths, map(len, slots)))
            grown = self._compile(lengths)
            self._context.queue.finish()
            self._destroy_compiled()
            self._compiled, self._lengths = grown, lengths
        return self._compiled.layout.new_sets(key, slots)

    def _bind(self, arguments: Arguments) -> Handle:
        """Bind the pipeline and all that it reads. Gives the command buffer to go on with."""
        sets = self.prepare(arguments)
        commands, layout = self._context.queue.commands(), self._compiled.layout.handle
        vk.lib.vkCmdBindPipeline(commands, self._bind_point, self._compiled.pipeline)
        if sets is not None:
            vk.lib.vkCmdBindDescriptorSets(
                commands, self._bind_point, layout, 0, len(sets), sets, 0, ffi.NULL
            )
        if self._push is not None:
            data = _constants(self._pushed, arguments).ljust(self._push.size, b"\0")
            vk.lib.vkCmdPushConstants(commands, layout, self._push.stageFlags, 0, len(data), data)
        return commands

    def forget(self, allocation: VulkanAllocation) -> None:
        """It is about to be freed, and the queue is finished."""
        self._compiled.layout.forget(allocation)

    def destroy(self) -> None:
        """The queue must be finished."""
        self._destroy_compiled()
        for buffer in self._uniforms.values():
            self._context.allocator.destroy(buffer)

    def _destroy_compiled(self) -> None:
        vk.lib.vkDestroyPipeline(self._context.adapter.device, self._compiled.pipeline, ffi.NULL)
        self._compiled.layout.destroy()


def _size(blocks: Sequence[Occupant]) -> int:
    return max(block.size for _, block in blocks if isinstance(block, ConstantBlock))


def _constants(blocks: Sequence[Occupant], arguments: Arguments) -> bytes:
    return shared_constants(
        [
            (block, arguments[stage].constants[block.name])
            for stage, block in blocks
            if isinstance(block, ConstantBlock)
        ]
    )
