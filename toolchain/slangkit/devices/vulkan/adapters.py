"""Finds the best adapter that works, and opens it with all that shaders can use turned on."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from slangkit.core.findings import SlangkitError, unsupported
from slangkit.devices.vulkan import validation
from slangkit.devices.vulkan.abilities import REQUIREMENTS, Abilities
from slangkit.devices.vulkan.api import (
    Handle,
    chain,
    create,
    ffi,
    listed,
    status_name,
    text_of,
    vk,
)
from slangkit.devices.vulkan.properties import numbers_of, read_matrix_shapes, read_properties

#: The minor versions of Vulkan 1 that are served. Slang's SPIR-V 1.5 needs Vulkan 1.2.
_OLDEST, _NEWEST = 2, 4
_PREFERRED_TYPES = (
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER,
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
)
#: Each has a successor in the table, and most may not be turned on together with it.
_SUPERSEDED = {
    "VK_EXT_buffer_device_address",
    "VK_EXT_fragment_density_map",
    "VK_NV_mesh_shader",
    "VK_NV_ray_tracing",
    "VK_NV_shading_rate_image",
}
#: Features that no shader needs, and that may change how a driver manages memory.
_UNWANTED_FEATURES = re.compile("CaptureReplay|MultiDevice|protectedMemory|^sparse")


@dataclass(frozen=True)
class Adapter:
    """An adapter with its logical device."""

    name: str
    driver: str
    physical: Handle
    device: Handle
    queue_family: int
    can_draw: bool
    abilities: Abilities
    seconds_per_tick: float
    #: How many bits of a timestamp count, which is 0 if the queue has no clock.
    timestamp_bits: int


def open_adapter(layer: validation.ValidationLayer | None) -> Adapter:
    instance = _create_instance(layer)
    found = listed(vk.lib.vkEnumeratePhysicalDevices, "VkPhysicalDevice", instance)
    reasons = []
    for physical in sorted(found, key=_preference):
        try:
            return _open(instance, physical)
        except SlangkitError as error:
            reasons.append(f"{text_of(_core_properties(physical).deviceName)}: {error}")
    if not reasons:
        raise unsupported("no Vulkan driver has an adapter")
    raise unsupported(f"no Vulkan adapter can be used ({'; '.join(reasons)})")


def _create_instance(layer: validation.ValidationLayer | None) -> Handle:
    offered = listed(
        vk.lib.vkEnumerateInstanceExtensionProperties, "VkExtensionProperties", ffi.NULL
    )
    extensions, flags = list(validation.EXTENSIONS) if layer else [], 0
    # MoltenVK is listed only for a program that asks for such partial drivers.
    if any(text_of(one.extensionName) == "VK_KHR_portability_enumeration" for one in offered):
        extensions.append("VK_KHR_portability_enumeration")
        flags = vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
    application = vk.VkApplicationInfo(
        pApplicationName="slangkit", apiVersion=vk.VK_MAKE_VERSION(1, _NEWEST, 0)
    )
    description = vk.VkInstanceCreateInfo(
        pNext=layer.settings if layer else None,
        flags=flags,
        pApplicationInfo=application,
        ppEnabledLayerNames=[validation.LAYER] if layer else None,
        ppEnabledExtensionNames=extensions,
    )
    instance = ffi.new("VkInstance*")
    status = vk.lib.vkCreateInstance(ffi.addressof(description), ffi.NULL, instance)
    if layer and status == vk.VK_ERROR_LAYER_NOT_PRESENT:
        raise validation.did_not_load()
    if status != vk.VK_SUCCESS:
        raise unsupported(f"there is no usable Vulkan driver ({status_name(status)})")
    if layer:
        layer.listen(instance[0])
    return instance[0]


def _core_properties(physical: Handle) -> Any:
    properties = ffi.new("VkPhysicalDeviceProperties*")
    vk.lib.vkGetPhysicalDeviceProperties(physical, properties)
    return properties


def _preference(physical: Handle) -> tuple[int, int]:
    """GPUs come before CPUs, and a newer driver before an older one."""
    properties = _core_properties(physical)
    return _PREFERRED_TYPES.index(properties.deviceType), -properties.apiVersion


def _open(instance: Handle, physical: Handle) -> Adapter:
    core = _core_properties(physical)
    minor = vk.VK_VERSION_MINOR(core.apiVersion)
    if minor < _OLDEST:
        raise unsupported(f"it has Vulkan 1.{minor}, and 1.{_OLDEST} is needed")
    family, can_draw, timestamp_bits = _queue_family(physical)
    extensions = _extensions(physical)
    enabled = {*extensions, *(f"VK_VERSION_1_{n}" for n in range(min(minor, _NEWEST) + 1))}
    # Bounds checks slow a GPU down, and a fault there costs only the device. On a CPU a stray
    # store would damage the worker's own memory, and with it the results of later cases.
    structures, features = _features(
        physical, enabled, robust=core.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU
    )
    queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
    description = vk.VkDeviceCreateInfo(
        pNext=chain(structures), pQueueCreateInfos=[queue], ppEnabledExtensionNames=extensions
    )
    device = create("Device", physical, description)
    enabled |= features
    properties, driver = read_properties(physical, enabled)
    shapes = read_matrix_shapes(instance, physical, enabled)
    abilities = Abilities(frozenset(enabled), properties, numbers_of(core.limits), shapes)
    tick = core.limits.timestampPeriod * 1e-9
    name = text_of(core.deviceName)
    return Adapter(
        name, driver, physical, device, family, can_draw, abilities, tick, timestamp_bits
    )


def _queue_family(physical: Handle) -> tuple[int, bool, int]:
    """The family that can compute, whether it can draw as well, and its timestamps' width."""
    query = vk.lib.vkGetPhysicalDeviceQueueFamilyProperties
    families = listed(query, "VkQueueFamilyProperties", physical)
    for wanted in (vk.VK_QUEUE_COMPUTE_BIT | vk.VK_QUEUE_GRAPHICS_BIT, vk.VK_QUEUE_COMPUTE_BIT):
        for index, family in enumerate(families):
            if family.queueFlags & wanted == wanted:
                can_draw = bool(family.queueFlags & vk.VK_QUEUE_GRAPHICS_BIT)
                return index, can_draw, family.timestampValidBits
    raise unsupported("it has no queue for compute work")


def _extensions(physical: Handle) -> list[str]:
    """The adapter's extensions that SPIR-V can call for.

    One that depends on an extension outside the table, as ray tracing does, serves resources or
    pipelines that this device does not make, and stays off.
    """
    query = vk.lib.vkEnumerateDeviceExtensionProperties
    found = listed(query, "VkExtensionProperties", physical, ffi.NULL)
    offered = {text_of(extension.extensionName) for extension in found} - _SUPERSEDED
    dependencies = REQUIREMENTS["extension dependencies"]

    def is_usable(name: str) -> bool:
        return name in offered and name in dependencies and all(map(is_usable, dependencies[name]))

    # A partial driver insists that its own extension is turned on.
    return [
        name for name in sorted(offered) if is_usable(name) or name == "VK_KHR_portability_subset"
    ]


def _features(physical: Handle, enabled: set[str], robust: bool) -> tuple[list[Any], set[str]]:
    """The structures that turn features on, and those features' names.

    Each structure is a header and then booleans, so the table describes even those that are
    newer than the `vulkan` package. The first is the root, VkPhysicalDeviceFeatures2.
    """
    header_words = ffi.sizeof("VkBaseOutStructure") // 4
    structures, members = {}, {}
    for name, providers in REQUIREMENTS["structure providers"].items():
        if enabled.intersection(providers):
            structure_type, *members[name] = REQUIREMENTS["structures"][name].split()
            # One more word leaves room for a structure's padding.
            structures[name] = ffi.new("uint32_t[]", header_words + len(members[name]) + 1)
            structures[name][0] = int(structure_type)
    vk.lib.vkGetPhysicalDeviceFeatures2(physical, chain(list(structures.values())))
    features = set()
    for name, words in structures.items():
        for index, member in enumerate(members[name], header_words):
            if _UNWANTED_FEATURES.search(member) or ("robust" in member.lower() and not robust):
                words[index] = 0
            elif words[index]:
                features.add(f"{name}.{member}")
    return list(structures.values()), features
