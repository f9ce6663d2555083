"""The least that every device of a target offers, and by how much an Interface exceeds it.

Each table has every limit that an artifact alone can exceed, by the target's own name. Those
that depend on a launch, such as a buffer's length or the number of workgroups, are not here.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slangkit.interface.model import Interface

#: A limit's name -> the use that it bounds, and the value that every device has.
Baseline = dict[str, tuple[str, int]]

VULKAN: Baseline = {
    "maxComputeWorkGroupInvocations": ("threads", 128),
    "maxComputeWorkGroupSize[0]": ("x", 128),
    "maxComputeWorkGroupSize[1]": ("y", 128),
    "maxComputeWorkGroupSize[2]": ("z", 64),
    "maxComputeSharedMemorySize": ("shared bytes", 16384),
    "maxPerStageDescriptorStorageBuffers": ("storage buffers", 4),
    "maxPerStageDescriptorUniformBuffers": ("uniform buffers", 12),
    "maxPerStageDescriptorSampledImages": ("sampled images", 16),
    "maxPerStageDescriptorStorageImages": ("storage images", 4),
    "maxPerStageDescriptorSamplers": ("samplers", 16),
    "maxPerStageDescriptorInputAttachments": ("input attachments", 4),
    "maxPerStageDescriptorAccelerationStructures": ("acceleration structures", 16),
    "maxPerStageResources": ("resources", 128),
    # Despite their names, these count over all sets of a pipeline's layout.
    "maxDescriptorSetStorageBuffers": ("storage buffers", 24),
    "maxDescriptorSetUniformBuffers": ("uniform buffers", 72),
    "maxDescriptorSetSampledImages": ("sampled images", 96),
    "maxDescriptorSetStorageImages": ("storage images", 24),
    "maxDescriptorSetSamplers": ("samplers", 96),
    "maxDescriptorSetInputAttachments": ("input attachments", 4),
    "maxDescriptorSetAccelerationStructures": ("acceleration structures", 16),
    "maxPerSetDescriptors": ("descriptors in one set", 1024),
    "maxUniformBufferRange": ("uniform bytes", 16384),
    "maxStorageBufferRange": ("element bytes", 1 << 27),
    "maxPushConstantsSize": ("push bytes", 128),
    "maxBoundDescriptorSets": ("sets", 4),
}
WEBGPU: Baseline = {
    "maxComputeInvocationsPerWorkgroup": ("threads", 256),
    "maxComputeWorkgroupSizeX": ("x", 256),
    "maxComputeWorkgroupSizeY": ("y", 256),
    "maxComputeWorkgroupSizeZ": ("z", 64),
    "maxComputeWorkgroupStorageSize": ("shared bytes", 16384),
    "maxStorageBuffersPerShaderStage": ("storage buffers", 8),
    "maxStorageBuffersInVertexStage": ("vertex storage buffers", 8),
    "maxStorageBuffersInFragmentStage": ("fragment storage buffers", 8),
    "maxUniformBuffersPerShaderStage": ("uniform buffers", 12),
    "maxSampledTexturesPerShaderStage": ("sampled images", 16),
    "maxStorageTexturesPerShaderStage": ("storage images", 4),
    "maxStorageTexturesInVertexStage": ("vertex storage images", 4),
    "maxStorageTexturesInFragmentStage": ("fragment storage images", 4),
    "maxSamplersPerShaderStage": ("samplers", 16),
    "maxUniformBufferBindingSize": ("uniform bytes", 65536),
    "maxStorageBufferBindingSize": ("element bytes", 1 << 27),
    "maxImmediateSize": ("push bytes", 64),
    "maxVertexAttributes": ("vertex inputs", 16),
    "maxInterStageShaderVariables": ("varyings", 16),
    "maxColorAttachments": ("targets", 8),
    "maxBindGroups": ("sets", 4),
    "maxBindingsPerBindGroup": ("binding numbers", 1000),
}
CUDA: Baseline = {
    "maxThreadsPerBlock": ("threads", 1024),
    "maxBlockDimX": ("x", 1024),
    "maxBlockDimY": ("y", 1024),
    "maxBlockDimZ": ("z", 64),
    "sharedMemPerBlock": ("shared bytes", 49152),
    "sharedMemPerBlockOptin": ("shared bytes with dynamic", 49152),
    "totalConstMem": ("parameter bytes", 65536),
}
BASELINES = {"spirv": VULKAN, "glsl": VULKAN, "wgsl": WEBGPU, "cuda": CUDA, "ptx": CUDA}

#: What one descriptor of each type counts as.
_COUNTS_AS = {
    "storage-buffer": ("storage buffers", "resources"),
    "uniform-buffer": ("uniform buffers", "resources"),
    "sampled-image": ("sampled images", "resources"),
    "uniform-texel-buffer": ("sampled images", "resources"),
    "combined-image-sampler": ("sampled images", "samplers", "resources"),
    "storage-image": ("storage images", "resources"),
    "storage-texel-buffer": ("storage images", "resources"),
    "input-attachment": ("input attachments", "resources"),
    "sampler": ("samplers",),
    "acceleration-structure": ("acceleration structures",),
}


def beyond_baseline(
    target: str, interface: Interface, stage_uses: dict[str, int] | None = None
) -> dict[str, int]:
    """The limits that a device must raise above its target's minimum to run this.

    `stage_uses` counts the inputs, varyings and targets of a WGSL vertex or fragment stage.
    """
    uses = _sizes(interface) | _counts(
        _as_bound_by_webgpu(interface) if target == "wgsl" else interface
    )
    uses |= stage_uses or {}
    baseline = BASELINES.get(target, {})
    return {name: uses[use] for name, (use, least) in baseline.items() if uses.get(use, 0) > least}


def _as_bound_by_webgpu(interface: Interface) -> Interface:
    """A texel buffer is a storage buffer there, and an array's elements each take a binding."""
    bindings = []
    for binding in interface.bindings:
        if binding.image and binding.image.dimension == "buffer":
            bindings.append(replace(binding, descriptor="storage-buffer"))
        elif binding.count and binding.binding is not None:
            numbers = range(binding.binding, binding.binding + binding.count)
            bindings += [replace(binding, binding=number, count=None) for number in numbers]
        else:
            bindings.append(binding)
    return replace(interface, bindings=tuple(bindings))


def _sizes(interface: Interface) -> dict[str, int]:
    uniforms = [block.size for block in interface.constants if block.kind == "uniform"]
    if interface.arena:
        uniforms.append(16 * interface.arena.rows)
    pushed = [block.size for block in interface.constants if block.kind == "push"]
    dynamic = interface.dynamic_shared_bytes or 0
    return {
        "threads": math.prod(interface.workgroup_size),
        **dict(zip("xyz", interface.workgroup_size, strict=False)),
        "shared bytes": interface.shared_bytes,
        "shared bytes with dynamic": interface.shared_bytes + dynamic if dynamic else 0,
        "uniform bytes": max(uniforms, default=0),
        "element bytes": max((b.stride or 0 for b in interface.bindings if b.used), default=0),
        "push bytes": max(pushed, default=0),
        "parameter bytes": interface.parameter_bytes or 0,
    }


def _counts(interface: Interface) -> dict[str, int]:
    descriptors = _descriptors(interface)
    counts, by_set = Counter[str](), Counter[int]()
    for (group, _, descriptor), count in descriptors.items():
        by_set[group] += count
        for use in _COUNTS_AS.get(descriptor, ()):
            counts[use] += count
    return {
        **counts,
        **{f"{interface.stage} {use}": count for use, count in counts.items()},
        "descriptors in one set": max(by_set.values(), default=0),
        "sets": max(by_set, default=0) + 1,
        "binding numbers": max((number for _, number, _ in descriptors), default=0) + 1,
    }


def _descriptors(interface: Interface) -> dict[tuple[int, int, str], int]:
    """How many descriptors there are, by set, binding and type.

    Views of one binding count once, and an array with no bound needs just one descriptor.
    """
    found: dict[tuple[int, int, str], int] = {}
    for binding in interface.bindings:
        if binding.used and binding.binding is not None:
            key = binding.set or 0, binding.binding, binding.descriptor or ""
            found[key] = max(found.get(key, 1), binding.count or 1)
    for block in interface.constants:
        if block.kind == "uniform":
            found[block.set or 0, block.binding or 0, "uniform-buffer"] = 1
    if arena := interface.arena:
        found[arena.set, arena.binding, "storage-buffer"] = 1
        found[arena.set, arena.table_binding, "uniform-buffer"] = 1
    return found
