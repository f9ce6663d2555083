"""What an artifact needs that an adapter lacks, found before the driver sees the code.

A driver that is given such code may crash, or may run it wrongly in silence. Each function here
yields reasons, which give the names and the numbers.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from slangkit.core.findings import unsupported
from slangkit.devices.images import of_residency
from slangkit.devices.vulkan.abilities import REQUIREMENTS, Abilities
from slangkit.devices.vulkan.places import DescriptorPlace
from slangkit.interface.model import Interface
from slangkit.spirv.module import to_words

_SPIRV_1_6 = 0x10600
#: How the limits on descriptors end in their names, what each counts, and of which kinds.
_DESCRIPTOR_LIMITS = {
    "StorageBuffers": ("storage buffers", {"storage-buffer"}),
    "UniformBuffers": ("uniform buffers", {"uniform-buffer"}),
    "SampledImages": (
        "sampled images",
        {"sampled-image", "combined-image-sampler", "uniform-texel-buffer"},
    ),
    "StorageImages": ("storage images", {"storage-image", "storage-texel-buffer"}),
    "Samplers": ("samplers", {"sampler", "combined-image-sampler"}),
}
#: The feature that lets each graphics stage write to buffers and images.
_STORES = {"vertex": "vertexPipelineStoresAndAtomics", "fragment": "fragmentStoresAndAtomics"}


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


def of_stage(interface: Interface, stage: str, flag: int, abilities: Abilities) -> Iterator[str]:
    if interface.stage != stage:
        yield f"vulkan needs a {stage} shader here, and this is a {interface.stage} shader"
    if stage == "compute":
        return
    writes = any(binding.used and binding.writable for binding in interface.bindings)
    if writes and not abilities.has_feature(_STORES[stage]):
        yield lacking(f"stores in a {stage} shader", [_STORES[stage]])
    way = f"Vulkan11Properties.subgroupSupportedStages&{flag}"
    if "subgroups" in interface.features and not abilities.has(way):
        yield lacking(f"subgroup operations in a {stage} shader", [way])


def of_declarations(code: bytes, interface: Interface, abilities: Abilities) -> Iterator[str]:
    if to_words(code[:20])[1] >= _SPIRV_1_6 and not abilities.has("VK_VERSION_1_3"):
        yield lacking("SPIR-V 1.6", ["VK_VERSION_1_3"])
    yield from of_residency(interface)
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
    for ending, (what, kinds) in _DESCRIPTOR_LIMITS.items():
        count = sum(place.count for place in places if kinds.intersection(place.kinds))
        for scope in ("maxPerStageDescriptor", "maxDescriptorSet"):
            yield from over_limit(what, count, scope + ending, abilities)
    for place in places:
        if place.is_mutable and not abilities.has_feature("mutableDescriptorType"):
            what = f"one heap for {' and '.join(place.kinds)} descriptors"
            yield lacking(what, ["mutableDescriptorType"])
    total = sum(place.count for place in places if place.kinds != ("sampler",))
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
