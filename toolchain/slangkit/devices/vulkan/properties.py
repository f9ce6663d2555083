"""Asks an adapter for its numbers: properties, limits and cooperative matrix shapes."""

from __future__ import annotations

from typing import Any

from slangkit.devices.vulkan.abilities import REQUIREMENTS, MatrixShape
from slangkit.devices.vulkan.api import Handle, chain, extension_function, ffi, listed, text_of, vk

#: VkComponentTypeKHR, as dtypes.
_COMPONENTS = {
    **dict(enumerate(["f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"])),
    1000141000: "bf16",
    1000491002: "e4m3",
    1000491003: "e5m2",
}
#: The `sType` of VkCooperativeMatrixFlexibleDimensionsPropertiesNV, which the `vulkan` package
#: lacks. It is laid out as VkCooperativeMatrixPropertiesKHR, with one more word in the padding.
_FLEXIBLE_SHAPE = 1000593001


def read_properties(physical: Handle, enabled: set[str]) -> tuple[dict[str, int], str]:
    """The adapter's numeric properties, and its driver's name and version."""
    names = ["Vulkan11Properties", "Vulkan12Properties"]
    if enabled.intersection(REQUIREMENTS["structure providers"]["SubgroupSizeControlFeatures"]):
        names.append("SubgroupSizeControlProperties")
    structures = {
        name: getattr(vk, f"VkPhysicalDevice{name}")() for name in ["Properties2", *names]
    }
    root = chain([ffi.addressof(structure) for structure in structures.values()])
    vk.lib.vkGetPhysicalDeviceProperties2(physical, root)
    properties = {
        f"{name}.{member}": value
        for name in names
        for member, value in numbers_of(structures[name]).items()
    }
    about = structures["Vulkan12Properties"]
    return properties, f"{text_of(about.driverName)} {text_of(about.driverInfo)}"


def numbers_of(structure: Any) -> dict[str, int]:
    """A structure's integers by member, with an array's elements as `name[0]`."""
    numbers = {}
    for name, member in ffi.typeof(structure).fields:
        value = getattr(structure, name)
        if isinstance(value, int):
            numbers[name] = value
        elif member.type.kind == "array" and member.type.item.cname == "uint32_t":
            numbers.update({f"{name}[{index}]": item for index, item in enumerate(value)})
    return numbers


def read_matrix_shapes(
    instance: Handle, physical: Handle, enabled: set[str]
) -> tuple[MatrixShape, ...]:
    if "VK_KHR_cooperative_matrix" not in enabled:
        return ()
    fixed = extension_function(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
    queries = {vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR: fixed}
    if "CooperativeMatrix2FeaturesNV.cooperativeMatrixFlexibleDimensions" in enabled:
        name = b"vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV"
        flexible = vk.lib.vkGetInstanceProcAddr(instance, name)
        queries[_FLEXIBLE_SHAPE] = ffi.cast(ffi.typeof(fixed), flexible)
    shapes = []
    for kind, query in queries.items():
        for one in listed(query, "VkCooperativeMatrixPropertiesKHR", physical, structure_type=kind):
            if one.scope == vk.VK_SCOPE_SUBGROUP_KHR:
                components = (one.AType, one.BType, one.CType, one.ResultType)
                dtypes = tuple(_COMPONENTS.get(number, str(number)) for number in components)
                is_flexible = kind == _FLEXIBLE_SHAPE
                shapes.append(MatrixShape(one.MSize, one.NSize, one.KSize, dtypes, is_flexible))
    return tuple(dict.fromkeys(shapes))
