"""One stage of a pipeline: its code, checked against the adapter, and its specialization."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from slangkit.devices import specialization
from slangkit.devices.image_uses import ImageUses
from slangkit.devices.protocol import Program
from slangkit.devices.vulkan import shortfalls
from slangkit.devices.vulkan.abilities import Abilities
from slangkit.devices.vulkan.api import Handle, create, ffi, vk
from slangkit.devices.vulkan.operations import OperationCheck


class ShaderStage:
    def __init__(
        self,
        stage: str,
        program: Program,
        specialize: Mapping[str, int | float],
        abilities: Abilities,
    ) -> None:
        self.interface, self._code = program.interface, program.code
        self.flag: int = getattr(vk, f"VK_SHADER_STAGE_{stage.upper()}_BIT")
        shortfalls.refuse_any(shortfalls.of_stage(self.interface, stage, self.flag, abilities))
        shortfalls.refuse_any(shortfalls.of_declarations(self._code, self.interface, abilities))
        shortfalls.refuse_any(shortfalls.of_constants(self.interface, abilities))
        self._values = specialization.encode(self.interface, specialize)
        self.module = specialization.specialized(self._code, self._values)
        shortfalls.refuse_any(OperationCheck(self.module, abilities).shortfalls())
        self.image_uses = ImageUses(self.module)

    def description(self, device: Handle, until: ExitStack, **members: Any) -> Any:
        """A VkPipelineShaderStageCreateInfo, which holds good until that stack is closed."""
        code = vk.VkShaderModuleCreateInfo(codeSize=len(self._code), pCode=self._code)
        shader = create("ShaderModule", device, code)
        until.callback(vk.lib.vkDestroyShaderModule, device, shader, ffi.NULL)
        entries, data = [], b""
        for number, value in self._values.items():
            entries.append((number, len(data), len(value)))
            data += value.ljust(8, b"\0")
        values = vk.VkSpecializationInfo(
            pMapEntries=entries, dataSize=len(data), pData=ffi.from_buffer(data)
        )
        return vk.VkPipelineShaderStageCreateInfo(
            stage=self.flag,
            module=shader,
            pName=self.interface.entry,
            pSpecializationInfo=values if entries else None,
            **members,
        )
