"""A graphics pipeline, and its draws. Each draw is a render pass of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from slangkit.core import dtypes
from slangkit.core.findings import unsupported
from slangkit.devices.protocol import Draw, DrawState, Program, VertexInput
from slangkit.devices.stages import specialization_by_stage, target_size
from slangkit.devices.vulkan import locations, shortfalls
from slangkit.devices.vulkan.api import Handle, create, ffi, vk
from slangkit.devices.vulkan.context import DeviceContext
from slangkit.devices.vulkan.formats import FormatFeature, of_feature, support_for
from slangkit.devices.vulkan.images import COMPARISONS, LAYOUT, VulkanImage
from slangkit.devices.vulkan.pipeline import StagedPipeline
from slangkit.devices.vulkan.shaders import ShaderStage
from slangkit.devices.vulkan.slots import VulkanAllocation
from slangkit.interface.model import StageVariable
from slangkit.interface.types import Image

_UNUSED_ATTACHMENT = 2**32 - 1
_CULL_MODES = {
    "none": vk.VK_CULL_MODE_NONE,
    "front": vk.VK_CULL_MODE_FRONT_BIT,
    "back": vk.VK_CULL_MODE_BACK_BIT,
}
_INDEX_TYPES = {2: vk.VK_INDEX_TYPE_UINT16, 4: vk.VK_INDEX_TYPE_UINT32}
_NUMBER_KINDS = {"f": "SFLOAT", "i": "SINT", "u": "UINT"}


class GraphicsPipeline(StagedPipeline):
    def __init__(
        self,
        context: DeviceContext,
        fragment: Program,
        state: DrawState,
        specialize: Mapping[str, int | float],
    ) -> None:
        if not context.adapter.can_draw:
            raise unsupported("it needs a queue for graphics, which vulkan lacks")
        self._context, self._state = context, state
        programs = {"vertex": state.vertex, "fragment": fragment}
        values = specialization_by_stage(list(programs.values()), specialize)
        stages = [
            ShaderStage(name, program, own, context.abilities)
            for (name, program), own in zip(programs.items(), values, strict=True)
        ]
        locations.require_match(state.vertex.interface, fragment.interface, state)
        #: Only the inputs that the code has. Each is bound at its position in this dict.
        self._inputs = {
            at: state.inputs[at] for at in locations.located(stages[0].interface.inputs)
        }
        self._outputs = locations.located(stages[1].interface.outputs)
        shortfalls.refuse_any(self._shortfalls(locations.located(stages[0].interface.outputs)))
        self._framebuffers: dict[tuple[VulkanImage, ...], Handle] = {}
        with ExitStack() as undo:
            self._pass = self._create_pass()
            undo.callback(vk.lib.vkDestroyRenderPass, context.adapter.device, self._pass, ffi.NULL)
            super().__init__(context, stages, vk.VK_PIPELINE_BIND_POINT_GRAPHICS)
            undo.pop_all()

    def _shortfalls(self, varyings: dict[int, StageVariable]) -> Iterator[str]:
        adapter, state = self._context.adapter, self._state
        varying_components = 4 * (1 + max(varyings, default=-1))
        for what, wanted, limit in (
            ("vertex inputs", 1 + max(self._inputs, default=-1), "maxVertexInputAttributes"),
            ("vertex buffers", len(self._inputs), "maxVertexInputBindings"),
            ("components in varyings", varying_components, "maxVertexOutputComponents"),
            ("targets", len(state.targets), "maxColorAttachments"),
        ):
            yield from shortfalls.over_limit(what, wanted, limit, adapter.abilities)
        for given in self._inputs.values():
            offered = support_for(adapter, _vertex_format(given)).in_buffer
            what = f"a vertex input of {given.dtype}x{given.components}"
            yield from of_feature(FormatFeature.VERTEX_BUFFER, offered, what)
        for format in filter(None, state.targets):
            offered = support_for(adapter, format.vulkan).in_image
            what = f"a target of {format.name}"
            yield from of_feature(FormatFeature.COLOR_ATTACHMENT, offered, what)
        if state.depth:
            offered = support_for(adapter, state.depth.vulkan).in_image
            what = f"a depth test on {state.depth.name}"
            yield from of_feature(FormatFeature.DEPTH_STENCIL_ATTACHMENT, offered, what)
        if len(set(self._write_masks())) > 1 and not adapter.abilities.has_feature(
            "independentBlend"
        ):
            yield shortfalls.lacking("targets that are written differently", ["independentBlend"])

    def _write_masks(self) -> list[int]:
        """A channel that the fragment stage gives no value would be undefined, so it is kept."""
        masks = []
        for location, format in enumerate(self._state.targets):
            given = self._outputs[location].components if location in self._outputs else 0
            masks.append((1 << given) - 1 if format and given < format.channels else 0xF)
        return masks

    def _create_pass(self) -> Handle:
        attachments: list[Any] = []
        references = []
        for format in (*self._state.targets, self._state.depth):
            number = len(attachments) if format else _UNUSED_ATTACHMENT
            references.append(vk.VkAttachmentReference(attachment=number, layout=LAYOUT))
            if format:
                attachment = vk.VkAttachmentDescription(
                    format=getattr(vk, f"VK_FORMAT_{format.vulkan}"),
                    samples=vk.VK_SAMPLE_COUNT_1_BIT,
                    loadOp=vk.VK_ATTACHMENT_LOAD_OP_LOAD,
                    storeOp=vk.VK_ATTACHMENT_STORE_OP_STORE,
                    initialLayout=LAYOUT,
                    finalLayout=LAYOUT,
                )
                attachments.append(attachment)
        subpass = vk.VkSubpassDescription(
            pipelineBindPoint=vk.VK_PIPELINE_BIND_POINT_GRAPHICS,
            pColorAttachments=references[:-1],
            pDepthStencilAttachment=references[-1],
        )
        description = vk.VkRenderPassCreateInfo(pAttachments=attachments, pSubpasses=[subpass])
        return create("RenderPass", self._context.adapter.device, description)

    def _create_pipeline(self, layout: Handle, until: ExitStack) -> Handle:
        state, device = self._state, self._context.adapter.device
        blends = [
            vk.VkPipelineColorBlendAttachmentState(colorWriteMask=mask)
            for mask in self._write_masks()
        ]
        # The `vulkan` package keeps what a structure points at only while the structure lives.
        stages = [stage.description(device, until) for stage in self._stages]
        description = vk.VkGraphicsPipelineCreateInfo(
            pStages=stages,
            pVertexInputState=self._vertex_input(),
            pInputAssemblyState=vk.VkPipelineInputAssemblyStateCreateInfo(
                topology=vk.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST
            ),
            pViewportState=vk.VkPipelineViewportStateCreateInfo(viewportCount=1, scissorCount=1),
            pRasterizationState=vk.VkPipelineRasterizationStateCreateInfo(
                cullMode=_CULL_MODES[state.cull],
                frontFace=vk.VK_FRONT_FACE_COUNTER_CLOCKWISE,
                lineWidth=1.0,
            ),
            pMultisampleState=vk.VkPipelineMultisampleStateCreateInfo(
                rasterizationSamples=vk.VK_SAMPLE_COUNT_1_BIT
            ),
            pDepthStencilState=vk.VkPipelineDepthStencilStateCreateInfo(
                depthTestEnable=state.depth is not None,
                depthWriteEnable=state.depth is not None,
                depthCompareOp=COMPARISONS[state.depth_compare],
            ),
            pColorBlendState=vk.VkPipelineColorBlendStateCreateInfo(pAttachments=blends),
            pDynamicState=vk.VkPipelineDynamicStateCreateInfo(
                pDynamicStates=[vk.VK_DYNAMIC_STATE_VIEWPORT, vk.VK_DYNAMIC_STATE_SCISSOR]
            ),
            layout=layout,
            renderPass=self._pass,
        )
        return self._created("vkCreateGraphicsPipelines", description)

    def _vertex_input(self) -> Any:
        buffers, attributes = [], []
        for number, (location, given) in enumerate(self._inputs.items()):
            rate = "INSTANCE" if given.per_instance else "VERTEX"
            stride = dtypes.size(given.dtype) * given.components
            buffers.append((number, stride, getattr(vk, f"VK_VERTEX_INPUT_RATE_{rate}")))
            format = getattr(vk, f"VK_FORMAT_{_vertex_format(given)}")
            attributes.append((location, number, format, 0))
        return vk.VkPipelineVertexInputStateCreateInfo(
            pVertexBindingDescriptions=buffers, pVertexAttributeDescriptions=attributes
        )

    def record(self, draw: Draw[Any, Any]) -> None:
        images = tuple(filter(None, (*draw.targets, draw.depth)))
        width, height = target_size([image.texture for image in images])
        area = ((0, 0), (width, height))
        framebuffer = self._framebuffer(images, width, height)
        begin = vk.VkRenderPassBeginInfo(
            renderPass=self._pass, framebuffer=framebuffer, renderArea=area
        )
        commands = self._bind([draw.vertex, draw.fragment])
        # A negative height turns Vulkan's clip space over, so that y points up.
        vk.lib.vkCmdSetViewport(commands, 0, 1, [(0, height, width, -height, 0, 1)])
        vk.lib.vkCmdSetScissor(commands, 0, 1, [area])
        for number, location in enumerate(self._inputs):
            vk.lib.vkCmdBindVertexBuffers(commands, number, 1, [draw.inputs[location].handle], [0])
        if draw.indices:
            index_type = _INDEX_TYPES[dtypes.size(draw.indices.dtype)]
            vk.lib.vkCmdBindIndexBuffer(commands, draw.indices.handle, 0, index_type)
        vk.lib.vkCmdBeginRenderPass(commands, ffi.addressof(begin), vk.VK_SUBPASS_CONTENTS_INLINE)
        if draw.indices:
            vk.lib.vkCmdDrawIndexed(commands, draw.count, draw.instances, 0, 0, 0)
        else:
            vk.lib.vkCmdDraw(commands, draw.count, draw.instances, 0, 0)
        vk.lib.vkCmdEndRenderPass(commands)
        self._context.queue.barrier()

    def _framebuffer(self, images: tuple[VulkanImage, ...], width: int, height: int) -> Handle:
        if images not in self._framebuffers:
            context = self._context
            for axis, length in (("Width", width), ("Height", height)):
                what, limit = f"pixels in a target's {axis.lower()}", f"maxFramebuffer{axis}"
                shortfalls.refuse_any(shortfalls.over_limit(what, length, limit, context.abilities))
            views = [context.images.view(one, Image("2d"), has_all_levels=False) for one in images]
            description = vk.VkFramebufferCreateInfo(
                renderPass=self._pass, pAttachments=views, width=width, height=height, layers=1
            )
            self._framebuffers[images] = create("Framebuffer", context.adapter.device, description)
        return self._framebuffers[images]

    def forget(self, allocation: VulkanAllocation) -> None:
        super().forget(allocation)
        for images in [images for images in self._framebuffers if allocation in images]:
            framebuffer = self._framebuffers.pop(images)
            vk.lib.vkDestroyFramebuffer(self._context.adapter.device, framebuffer, ffi.NULL)

    def destroy(self) -> None:
        super().destroy()
        for framebuffer in self._framebuffers.values():
            vk.lib.vkDestroyFramebuffer(self._context.adapter.device, framebuffer, ffi.NULL)
        vk.lib.vkDestroyRenderPass(self._context.adapter.device, self._pass, ffi.NULL)


def _vertex_format(given: VertexInput) -> str:
    if given.dtype[0] not in _NUMBER_KINDS or given.dtype == "bf16" or given.components > 4:
        raise unsupported(f"Vulkan has no vertex input of {given.dtype}x{given.components}")
    bits = 8 * dtypes.size(given.dtype)
    channels = "".join(f"{channel}{bits}" for channel in "RGBA"[: given.components])
    return f"{channels}_{_NUMBER_KINDS[given.dtype[0]]}"
