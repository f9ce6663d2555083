"""Khronos's validation layer, which SLANGKIT_VULKAN_VALIDATION=1 turns on.

Every warning or error of the layer fails the case during which it came.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from slangkit.core.findings import Finding, SlangkitError, usage_error
from slangkit.devices.vulkan.api import Handle, extension_function, ffi, listed, text_of, vk

VARIABLE = "SLANGKIT_VULKAN_VALIDATION"
LAYER = "VK_LAYER_KHRONOS_validation"
EXTENSIONS = ("VK_EXT_debug_utils", "VK_EXT_layer_settings")
_SETTINGS = {
    "validate_sync": True,
    # Without this, synchronization validation ignores what shaders read and write.
    "syncval_shader_accesses_heuristic": True,
    # By default a message stops after ten times, and the eleventh faulty case would pass.
    "enable_message_limit": False,
    "check_shaders_caching": False,
}
#: The loader talks about the drivers that this machine has. The others are advice to a shader's
#: author, about an output that nothing reads, which Vulkan allows.
_NO_OBJECTIONS = (
    "Loader Message",
    "WARNING-Shader-OutputNotConsumed",
    "Undefined-Value-ShaderOutputNotConsumed",
)


def is_wanted() -> bool:
    return os.environ.get(VARIABLE, "0") not in ("", "0")


def _find_layer() -> None:
    """Let the loader find the layer in a conda environment, and raise if it is nowhere."""
    folders = [folder for folder in os.getenv("VK_ADD_LAYER_PATH", "").split(os.pathsep) if folder]
    for prefix in filter(None, [os.environ.get("CONDA_PREFIX"), sys.prefix]):
        folders.append(os.path.join(prefix, "share", "vulkan", "explicit_layer.d"))
    os.environ["VK_ADD_LAYER_PATH"] = os.pathsep.join(dict.fromkeys(folders))
    layers = listed(vk.lib.vkEnumerateInstanceLayerProperties, "VkLayerProperties")
    if not any(text_of(layer.layerName) == LAYER for layer in layers):
        raise usage_error(
            f"{VARIABLE} is set, but Khronos's validation layer is not installed",
            hint="run `conda install -c conda-forge vulkan-validation-layers`",
        )


def did_not_load() -> SlangkitError:
    return usage_error(
        f"{VARIABLE} is set, but Khronos's validation layer did not load",
        hint="put the folder with its library, and a C++ library new enough for it, on "
        "LD_LIBRARY_PATH; VK_LOADER_DEBUG=error shows the cause",
    )


class ValidationLayer:
    """Collects the layer's messages. It must live as long as the instance that it listens to."""

    def __init__(self) -> None:
        _find_layer()
        self._messages: list[str] = []
        self._callback = ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", self._receive)
        self._settings = [
            vk.VkLayerSettingEXT(
                pLayerName=LAYER,
                pSettingName=name,
                type=vk.VK_LAYER_SETTING_TYPE_BOOL32_EXT,
                valueCount=1,
                pValues=ffi.new("VkBool32*", value),
            )
            for name, value in _SETTINGS.items()
        ]
        #: For the `pNext` of the instance's description.
        self.settings = vk.VkLayerSettingsCreateInfoEXT(pSettings=self._settings)

    def listen(self, instance: Handle) -> None:
        description = vk.VkDebugUtilsMessengerCreateInfoEXT(
            messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
            | vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT
            | vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
            | vk.VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        )
        description.pfnUserCallback = self._callback
        make = extension_function(instance, "vkCreateDebugUtilsMessengerEXT")
        make(instance, ffi.addressof(description), ffi.NULL, ffi.new("VkDebugUtilsMessengerEXT*"))

    def _receive(self, severity: int, kinds: int, data: Any, user_data: Any) -> int:
        name = text_of(data.pMessageIdName) if data.pMessageIdName else "message"
        if name not in _NO_OBJECTIONS:
            text = " ".join(text_of(data.pMessage).split())
            self._messages.append(f"{name}: {text}")
            # A driver may crash on the faulty call, and then a worker's last output is all we get.
            print(self._messages[-1], file=sys.stderr, flush=True)
        return 0

    def raise_objections(self) -> None:
        messages, self._messages = dict.fromkeys(self._messages), []
        if messages:
            objections = (f"Vulkan's validation layer objects: {text}" for text in messages)
            raise SlangkitError(*(Finding("crash", objection) for objection in objections))
