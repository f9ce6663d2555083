"""A compute kernel on the device: its pipelines, its uniform buffers, and its dispatches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from slangkit.core.findings import SlangkitError, compile_error
from slangkit.devices.protocol import LoadOptions, Program
from slangkit.devices.vulkan import shortfalls, specialization, subgroups
from slangkit.devices.vulkan.adapters import Adapter
from slangkit.devices.vulkan.api import Handle, call, create, ffi, vk
from slangkit.devices.vulkan.descriptors import DescriptorLayout
from slangkit.devices.vulkan.memory import Allocator, VulkanBuffer
from slangkit.devices.vulkan.operations import OperationCheck
from slangkit.devices.vulkan.places import DescriptorPlace, places_of
from slangkit.devices.vulkan.queue import CommandQueue
from slangkit.spirv.summary import summarize
from slangkit.spirv.types import round_up

_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
#: VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT, which the `vulkan` package lacks.
_FULL_SUBGROUPS = 0x2
#: The slots that a heap with no bound starts with.
_FIRST_CAPACITY = 64


class _LaidOutPipeline(NamedTuple):
    layout: DescriptorLayout
    pipeline: Handle


class ComputeKernel:
    """A heap with no bound gets a fixed number of descriptors, like any other array.

    Vulkan lets only the last binding of a set vary in length, and a kernel may have several
    heaps. So a dispatch that overfills one compiles the pipeline again, with twice the room.
    """

    def __init__(
        self,
        program: Program,
        options: LoadOptions,
        adapter: Adapter,
        queue: CommandQueue,
        allocator: Allocator,
    ) -> None:
        interface, abilities = program.interface, adapter.abilities
        self._program, self._adapter = program, adapter
        self._queue, self._allocator = queue, allocator
        shortfalls.refuse_any(shortfalls.of_declarations(program.code, interface, abilities))
        shortfalls.refuse_any(shortfalls.of_constants(interface, abilities))
        self._values = specialization.encode(interface, options.specialize)
        module = specialization.specialized(program.code, self._values)
        summary = summarize(module)
        size = summary.workgroup_size
        shortfalls.refuse_any(shortfalls.of_workgroup(size, summary.shared_bytes, abilities))
        shortfalls.refuse_any(OperationCheck(module, abilities).shortfalls())
        self._subgroups = subgroups.request_for(interface, size, abilities)

        self._push = next((b for b in interface.constants if b.kind == "push" and b.size), None)
        self._push_bytes = round_up(self._push.size, 4) if self._push else 0
        self._places = places_of(interface)
        #: The most buffers that each place was compiled for.
        self._lengths = [0] * len(self._places)
        self._compiled = self._compile(self._lengths)
        self._uniforms = {
            block.name: [allocator.uniform(round_up(block.size or 1, 16))]
            for block in interface.constants
            if block.kind == "uniform"
        }
        #: What each uniform buffer will hold once the queued commands have run.
        self._uploaded: dict[str, bytes] = {}

    def _with_room(self, lengths: Sequence[int]) -> list[DescriptorPlace]:
        """The places with room for so many buffers each, and for more if the limits allow."""
        exact, roomy = [], []
        for place, length in zip(self._places, lengths, strict=True):
            needed = max(place.count, length)
            exact.append(replace(place, count=needed))
            capacity = max(_FIRST_CAPACITY, 2 * needed) if place.is_unbounded else needed
            roomy.append(replace(place, count=capacity))
        shortfalls.refuse_any(shortfalls.of_descriptors(exact, self._adapter.abilities))
        return exact if any(shortfalls.of_descriptors(roomy, self._adapter.abilities)) else roomy

    def _compile(self, lengths: Sequence[int]) -> _LaidOutPipeline:
        device, code = self._adapter.device, self._program.code
        with ExitStack() as undo:
            layout = DescriptorLayout(device, self._with_room(lengths), self._push_bytes, _STAGE)
            undo.callback(layout.destroy)
            description = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
            shader = create("ShaderModule", device, description)
            try:
                pipeline = self._create_pipeline(shader, layout)
            finally:
                vk.lib.vkDestroyShaderModule(device, shader, ffi.NULL)
            undo.pop_all()
        return _LaidOutPipeline(layout, pipeline)

    def _create_pipeline(self, shader: Handle, layout: DescriptorLayout) -> Handle:
        entries, data = [], b""
        for number, value in self._values.items():
            entries.append((number, len(data), len(value)))
            data += value.ljust(8, b"\0")
        values = vk.VkSpecializationInfo(
            pMapEntries=entries, dataSize=len(data), pData=ffi.from_buffer(data)
        )
        size, is_full = self._subgroups
        required = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=size)
        stage = vk.VkPipelineShaderStageCreateInfo(
            pNext=required if size else None,
            flags=_FULL_SUBGROUPS if is_full else 0,
            stage=_STAGE,
            module=shader,
            pName=self._program.interface.entry,
            pSpecializationInfo=values if entries else None,
        )
        description = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout.handle)
        pipeline = ffi.new("VkPipeline*")
        arguments = (ffi.NULL, 1, ffi.addressof(description), ffi.NULL, pipeline)
        try:
            call("vkCreateComputePipelines", self._adapter.device, *arguments)
        except SlangkitError as error:
            # The adapter has all that the code declares, so this must not pass for a skip.
            raise compile_error(f"the shipped SPIR-V makes no pipeline: {error}") from None
        return pipeline[0]

    def prepare(
        self, bindings: Mapping[str, Sequence[VulkanBuffer]], constants: Mapping[str, bytes]
    ) -> Handle:
        """Queue the uniforms that changed, and give the descriptor sets for these buffers."""
        for name, (buffer,) in self._uniforms.items():
            data = constants[name]
            if self._uploaded.get(name) != data:
                self._allocator.update(buffer, data.ljust(buffer.size, b"\0"))
                self._uploaded[name] = data
        if not self._places:
            return None
        contents = tuple(
            tuple(place.resources(self._uniforms if place.kind == "uniform-buffer" else bindings))
            for place in self._places
        )
        places = self._compiled.layout.places
        if any(len(slots) > place.count for slots, place in zip(contents, places, strict=True)):
            lengths = list(map(max, self._lengths, map(len, contents)))
            grown = self._compile(lengths)
            self._queue.finish()
            self._destroy_compiled()
            self._compiled, self._lengths = grown, lengths
        return self._compiled.layout.sets_for(contents, self._allocator.spare, self._queue)

    def record(
        self,
        groups: Sequence[int],
        bindings: Mapping[str, Sequence[VulkanBuffer]],
        constants: Mapping[str, bytes],
    ) -> None:
        sets = self.prepare(bindings, constants)
        commands, layout = self._queue.commands(), self._compiled.layout.handle
        vk.lib.vkCmdBindPipeline(commands, _BIND_POINT, self._compiled.pipeline)
        if sets is not None:
            vk.lib.vkCmdBindDescriptorSets(
                commands, _BIND_POINT, layout, 0, len(sets), sets, 0, ffi.NULL
            )
        if self._push:
            data = constants[self._push.name].ljust(self._push_bytes, b"\0")
            vk.lib.vkCmdPushConstants(commands, layout, _STAGE, 0, self._push_bytes, data)
        vk.lib.vkCmdDispatch(commands, *groups)
        self._queue.barrier()

    def forget(self, buffer: VulkanBuffer) -> None:
        """The buffer is about to be freed, and the queue is finished."""
        self._compiled.layout.forget(buffer)

    def destroy(self) -> None:
        """The queue must be finished."""
        self._destroy_compiled()
        for (buffer,) in self._uniforms.values():
            self._allocator.destroy(buffer)

    def _destroy_compiled(self) -> None:
        vk.lib.vkDestroyPipeline(self._adapter.device, self._compiled.pipeline, ffi.NULL)
        self._compiled.layout.destroy()
