"""What an artifact needs that an adapter lacks, found before the driver sees the code.

A driver that is given such code may crash, or may run it wrongly in silence. Each function here
yields reasons, which give the names and the numbers.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from slangkit.core.findings import unsupported
from slangkit.devices.vulkan.abilities import REQUIREMENTS, Abilities
from slangkit.devices.vulkan.places import DescriptorPlace
from slangkit.interface.model import Interface
from slangkit.spirv.module import to_words

_SPIRV_1_6 = 0x10600
#: The limits on each kind of descriptor.
_DESCRIPTOR_LIMITS = {
    "storage-buffer": ("maxPerStageDescriptorStorageBuffers", "maxDescriptorSetStorageBuffers"),
    "uniform-buffer": ("maxPerStageDescriptorUniformBuffers", "maxDescriptorSetUniformBuffers"),
}


def refuse_any(reasons: Iterable[str]) -> None:
    """Raise `unsupported` with the first reason, if there is one."""
    for reason in reasons:
        raise unsupported(reason)


def lacking(what: str, ways: Sequence[str]) -> str:
    if not ways:
        return f"it needs {what}, which slangkit knows no way to turn on in Vulkan"
    names = dict.fromkeys(way.rpartition(".")[2].partition("&")[0] for way in ways)
    return f"it needs {what} ({' or '.join(names)}), which vulkan lacks"


def over_limit(what: str, wanted: int, limit: str, abilities: Abilities) -> Iterator[str]:
    allowed = abilities.limits[limit]
    if wanted > allowed:
        yield f"it needs {wanted:,} {what}, and vulkan allows {allowed:,} ({limit})"


def of_declarations(code: bytes, interface: Interface, abilities: Abilities) -> Iterator[str]:
    if interface.stage != "compute":
        yield f"vulkan runs only compute kernels, and this is a {interface.stage} shader"
    if to_words(code[:20])[1] >= _SPIRV_1_6 and not abilities.has("VK_VERSION_1_3"):
        yield lacking("SPIR-V 1.6", ["VK_VERSION_1_3"])
    for kind, table, declared in (
        ("capability", "capabilities", interface.capabilities),
        ("extension", "spirv extensions", interface.extensions),
    ):
        for name in declared:
            ways = REQUIREMENTS[table].get(name, ())
            if not abilities.has_any(ways):
                yield lacking(f"the SPIR-V {kind} {name}", ways)


def of_constants(interface: Interface, abilities: Abilities) -> Iterator[str]:
    pushed = [block.name for block in interface.constants if block.kind == "push"]
    if len(pushed) > 1:
        yield f"it has {len(pushed)} blocks of push constants, and Vulkan allows a kernel one"
    for block in interface.constants:
        if block.kind == "push":
            what, limit = "bytes of push constants", "maxPushConstantsSize"
        else:
            what, limit = f"bytes in the uniform block '{block.name}'", "maxUniformBufferRange"
        yield from over_limit(what, block.size, limit, abilities)


def of_descriptors(places: Sequence[DescriptorPlace], abilities: Abilities) -> Iterator[str]:
    sets = 1 + max((place.set for place in places), default=-1)
    yield from over_limit("descriptor sets", sets, "maxBoundDescriptorSets", abilities)
    for kind, limits in _DESCRIPTOR_LIMITS.items():
        count = sum(place.count for place in places if place.kind == kind)
        for limit in limits:
            yield from over_limit(kind.replace("-", " ") + "s", count, limit, abilities)
    total = sum(place.count for place in places)
    yield from over_limit("descriptors", total, "maxPerStageResources", abilities)


def of_workgroup(size: Sequence[int], shared_bytes: int, abilities: Abilities) -> Iterator[str]:
    threads = math.prod(size)
    limit = "maxComputeWorkGroupInvocations"
    yield from over_limit("threads in a workgroup", threads, limit, abilities)
    for index, axis in enumerate("xyz"):
        what, limit = f"threads along a workgroup's {axis}", f"maxComputeWorkGroupSize[{index}]"
        yield from over_limit(what, size[index], limit, abilities)
    limit = "maxComputeSharedMemorySize"
    yield from over_limit("bytes of shared memory", shared_bytes, limit, abilities)


def of_groups(groups: Sequence[int], abilities: Abilities) -> Iterator[str]:
    for index, axis in enumerate("xyz"):
        limit = f"maxComputeWorkGroupCount[{index}]"
        yield from over_limit(f"groups along {axis}", groups[index], limit, abilities)
