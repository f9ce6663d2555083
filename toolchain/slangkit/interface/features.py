"""The optional abilities that an artifact can ask of a device, by slangkit's names for them.

Every SPIR-V capability that some Vulkan device may lack gives at least one feature.
"""

from __future__ import annotations

from collections.abc import Collection

from slangkit.spirv.names import with_implied

#: The features that every device answers for, and that `requires` therefore asks of a device.
#: Each has the capabilities that call for it, directly or by implication.
FEATURES: dict[str, tuple[str, ...]] = {
    "f16": ("Float16",),
    "bf16": ("BFloat16TypeKHR",),
    "f64": ("Float64",),
    "i8": ("Int8",),
    "i16": ("Int16",),
    "i64": ("Int64",),
    "i64-atomics": ("Int64Atomics",),
    "float-atomics": ("AtomicFloat32AddEXT", "AtomicFloat64AddEXT", "AtomicFloat16AddEXT"),
    "subgroups": (
        *("GroupNonUniform", "GroupNonUniformPartitionedEXT", "QuadControlKHR"),
        *("SubgroupBallotKHR", "SubgroupVoteKHR"),
    ),
    "cooperative-matrix": ("CooperativeMatrixKHR",),
    "pointers": ("PhysicalStorageBufferAddresses",),
}

#: The features that say what SPIR-V needs of Vulkan, and mean nothing on another target. A device
#: that runs SPIR-V checks the capabilities themselves, so no device lists these names, and in
#: `requires` they stay a project's own words.
SPIRV_FEATURES: dict[str, tuple[str, ...]] = {
    "fp8": ("Float8EXT",),
    "8-bit-storage": ("StorageBuffer8BitAccess", "StoragePushConstant8"),
    "16-bit-storage": ("StorageBuffer16BitAccess", "StoragePushConstant16", "StorageInputOutput16"),
    "float-atomic-min-max": (
        *("AtomicFloat16MinMaxEXT", "AtomicFloat32MinMaxEXT", "AtomicFloat64MinMaxEXT"),
    ),
    "f16-vector-atomics": ("AtomicFloat16VectorNV",),
    "float-controls": (
        *("DenormPreserve", "DenormFlushToZero", "SignedZeroInfNanPreserve"),
        *("RoundingModeRTE", "RoundingModeRTZ", "FloatControls2"),
    ),
    "dot-product": (
        *("DotProduct", "DotProductInputAll", "DotProductInput4x8Bit"),
        *("DotProductInput4x8BitPacked", "BFloat16DotProductKHR"),
    ),
    "subgroup-partitions": ("GroupNonUniformPartitionedEXT",),
    "subgroup-rotate": ("GroupNonUniformRotateKHR",),
    "cooperative-matrix-2": (
        *("CooperativeMatrixReductionsNV", "CooperativeMatrixConversionsNV"),
        *("CooperativeMatrixPerElementOperationsNV", "CooperativeMatrixTensorAddressingNV"),
        *("CooperativeMatrixBlockLoadsNV", "TensorAddressingNV"),
    ),
    "cooperative-vector": ("CooperativeVectorNV", "CooperativeVectorTrainingNV"),
    "memory-model": ("VulkanMemoryModel", "VulkanMemoryModelDeviceScope"),
    "variable-pointers": ("VariablePointersStorageBuffer",),
    "descriptor-indexing": (
        *("RuntimeDescriptorArray", "ShaderNonUniform", "InputAttachmentArrayDynamicIndexing"),
        *("UniformBufferArrayDynamicIndexing", "StorageBufferArrayDynamicIndexing"),
        *("SampledImageArrayDynamicIndexing", "StorageImageArrayDynamicIndexing"),
        *("UniformTexelBufferArrayDynamicIndexing", "StorageTexelBufferArrayDynamicIndexing"),
    ),
    "clock": ("ShaderClockKHR",),
    "compute-derivatives": ("ComputeDerivativeGroupQuadsKHR", "ComputeDerivativeGroupLinearKHR"),
    "formatless-images": ("StorageImageReadWithoutFormat", "StorageImageWriteWithoutFormat"),
    "i64-images": ("Int64ImageEXT",),
    "ray-query": ("RayQueryKHR",),
    "ray-tracing": ("RayTracingKHR", "RayTracingNV"),
    "mesh-shaders": ("MeshShadingEXT", "MeshShadingNV"),
    "geometry-shaders": ("Geometry",),
    "tessellation": ("Tessellation",),
}

#: The capabilities that every Vulkan 1.1 device has.
BASELINE = frozenset(
    (
        *("Matrix", "Shader", "InputAttachment", "Sampled1D", "Image1D", "SampledBuffer"),
        *("ImageBuffer", "ImageQuery", "DerivativeControl", "StorageImageExtendedFormats"),
        "DeviceGroup",
    )
)


def features_for(capabilities: Collection[str]) -> tuple[str, ...]:
    """A capability that none of the names above covers is a feature by itself, as `spirv:Name`."""
    table = FEATURES | SPIRV_FEATURES
    declared = with_implied(capabilities)
    named = [name for name, needs in table.items() if declared.intersection(needs)]
    covered = {capability for needs in table.values() for capability in needs}
    others = [c for c in sorted(declared - BASELINE) if not with_implied([c]) & covered]
    return (*named, *(f"spirv:{capability}" for capability in others))
