"""A compute pipeline, and its dispatches."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from slangkit.devices.protocol import LoadOptions, Program
from slangkit.devices.vulkan import shortfalls, subgroups
from slangkit.devices.vulkan.api import Handle, vk
from slangkit.devices.vulkan.context import DeviceContext
from slangkit.devices.vulkan.pipeline import StagedPipeline
from slangkit.devices.vulkan.shaders import ShaderStage
from slangkit.devices.vulkan.slots import Arguments
from slangkit.spirv.summary import summarize

#: VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT, which the `vulkan` package lacks.
_FULL_SUBGROUPS = 0x2


class ComputePipeline(StagedPipeline):
    def __init__(self, context: DeviceContext, program: Program, options: LoadOptions) -> None:
        abilities = context.abilities
        stage = ShaderStage("compute", program, options.specialize, abilities)
        summary = summarize(stage.module)
        size = summary.workgroup_size
        shortfalls.refuse_any(shortfalls.of_workgroup(size, summary.shared_bytes, abilities))
        self._subgroups = subgroups.request_for(program.interface, size, abilities)
        self._checked_groups: Sequence[int] = ()
        super().__init__(context, [stage], vk.VK_PIPELINE_BIND_POINT_COMPUTE)

    def _create_pipeline(self, layout: Handle, until: ExitStack) -> Handle:
        size, is_full = self._subgroups
        required = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=size)
        stage = self._stages[0].description(
            self._context.adapter.device,
            until,
            pNext=required if size else None,
            flags=_FULL_SUBGROUPS if is_full else 0,
        )
        description = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        return self._created("vkCreateComputePipelines", description)

    def record(self, groups: Sequence[int], arguments: Arguments) -> None:
        if groups != self._checked_groups:
            shortfalls.refuse_any(shortfalls.of_groups(groups, self._context.abilities))
            self._checked_groups = groups
        vk.lib.vkCmdDispatch(self._bind(arguments), *groups)
        self._context.queue.barrier()
