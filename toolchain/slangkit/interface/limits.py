"""The least that every device of a target offers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slangkit.interface.model import Interface

# What a kernel uses -> the target's own name for that limit, and its guaranteed value.
_VULKAN = {
    "threads": ("maxComputeWorkGroupInvocations", 128),
    "x": ("maxComputeWorkGroupSize[0]", 128),
    "y": ("maxComputeWorkGroupSize[1]", 128),
    "z": ("maxComputeWorkGroupSize[2]", 64),
    "shared": ("maxComputeSharedMemorySize", 16384),
    "buffers": ("maxPerStageDescriptorStorageBuffers", 4),
    "uniforms": ("maxPerStageDescriptorUniformBuffers", 12),
    "uniform bytes": ("maxUniformBufferRange", 16384),
    "push bytes": ("maxPushConstantsSize", 128),
    "sets": ("maxBoundDescriptorSets", 4),
}
_WEBGPU = {
    "threads": ("maxComputeInvocationsPerWorkgroup", 256),
    "x": ("maxComputeWorkgroupSizeX", 256),
    "y": ("maxComputeWorkgroupSizeY", 256),
    "z": ("maxComputeWorkgroupSizeZ", 64),
    "shared": ("maxComputeWorkgroupStorageSize", 16384),
    "buffers": ("maxStorageBuffersPerShaderStage", 8),
    "uniforms": ("maxUniformBuffersPerShaderStage", 12),
    "uniform bytes": ("maxUniformBufferBindingSize", 65536),
    "sets": ("maxBindGroups", 4),
}
_CUDA = {
    "threads": ("maxThreadsPerBlock", 1024),
    "z": ("maxBlockDimZ", 64),
    "shared": ("sharedMemPerBlock", 49152),
}
_BASELINES = {"spirv": _VULKAN, "glsl": _VULKAN, "wgsl": _WEBGPU, "cuda": _CUDA, "ptx": _CUDA}


def beyond_baseline(target: str, interface: Interface) -> dict[str, int]:
    """The limits that a device must raise above its target's minimum to run this."""
    bound = [b for b in interface.bindings if b.used and b.arena_row is None]
    uniforms = [block for block in interface.constants if block.kind == "uniform"]
    arena = interface.arena is not None
    uses = {
        "threads": math.prod(interface.workgroup_size),
        **dict(zip("xyz", interface.workgroup_size, strict=False)),
        "shared": interface.shared_bytes,
        "buffers": sum(b.count or 1 for b in bound if b.kind in ("buffer", "heap")) + arena,
        "uniforms": len(uniforms) + arena,
        "uniform bytes": max((block.size for block in uniforms), default=0),
        "push bytes": sum(block.size for block in interface.constants if block.kind == "push"),
        "sets": 1 + max([0, *(b.set or 0 for b in bound), *(u.set or 0 for u in uniforms)]),
    }
    baseline = _BASELINES.get(target, {})
    return {name: uses[what] for what, (name, least) in baseline.items() if uses[what] > least}
