"""What the `vulkan` device refuses on adapters that lack things. These need no driver."""

import dataclasses

import pytest

from slangkit.core.findings import SlangkitError
from slangkit.devices.vulkan import shortfalls, subgroups
from slangkit.devices.vulkan.abilities import Abilities, MatrixShape
from slangkit.devices.vulkan.operations import OperationCheck
from slangkit.devices.vulkan.places import DescriptorPlace
from slangkit.interface.limits import VULKAN
from slangkit.interface.model import ConstantBlock, Interface
from slangkit.spirv.module import Module
from snippets import compiled, kernel

OUTPUT = "RWStructuredBuffer<uint> y;\n"
BASE = ("VK_VERSION_1_0", "VK_VERSION_1_1", "VK_VERSION_1_2")
EMPTY = Interface("main", "compute")
PRODUCT = kernel(
    "using namespace linalg; RWStructuredBuffer<half> y;",
    """
    let a = CoopMat<half, MemoryScope.Subgroup, 16, 8, CoopMatMatrixUse.MatrixA>(y[0]);
    let b = CoopMat<half, MemoryScope.Subgroup, 8, 32, CoopMatMatrixUse.MatrixB>(y[1]);
    let c = CoopMat<half, MemoryScope.Subgroup, 16, 32, CoopMatMatrixUse.MatrixAccumulator>(y[2]);
    coopMatMulAdd<half, false>(a, b, c).Store<CoopMatMatrixLayout.RowMajor>(y, 0, 32);
    """,
)
HALVES = ("f16",) * 4


def adapter(*enabled, properties=None, shapes=()):
    """One with Vulkan 1.2's least limits, and only what is named."""
    limits = {name: least for name, (_, least) in VULKAN.items()}
    return Abilities(frozenset((*BASE, *enabled)), properties or {}, limits, shapes)


def of_operations(source, abilities):
    return list(OperationCheck(Module(compiled(source, "spirv").code), abilities).shortfalls())


def test_capabilities_and_extensions_are_asked_for_by_vulkans_names():
    built = compiled(kernel(OUTPUT, "y[i] = WaveMatch(i).x + uint(double(i) / y[0]);"), "spirv")
    assert set(shortfalls.of_declarations(built.code, built.interface, adapter())) == {
        "it needs the SPIR-V capability Float64 (shaderFloat64), which vulkan lacks",
        "it needs the SPIR-V capability GroupNonUniformPartitionedEXT "
        "(shaderSubgroupPartitioned or subgroupSupportedOperations), which vulkan lacks",
        "it needs the SPIR-V extension SPV_NV_shader_subgroup_partitioned "
        "(VK_NV_shader_subgroup_partitioned or VK_EXT_shader_subgroup_partitioned), "
        "which vulkan lacks",
    }
    able = adapter(
        "Features.shaderFloat64",
        "VK_NV_shader_subgroup_partitioned",
        properties={"Vulkan11Properties.subgroupSupportedOperations": 0x1FF},
    )
    assert list(shortfalls.of_declarations(built.code, built.interface, able)) == []


@pytest.mark.parametrize(
    ("declarations", "body", "feature"),
    [
        (
            "groupshared Atomic<float> total;",
            "y[i] = uint(total.add(1.0));",
            "shaderSharedFloat32AtomicAdd",
        ),
        (
            "RWStructuredBuffer<Atomic<float>> most;",
            "most[0].max(1.0);",
            "shaderBufferFloat32AtomicMinMax",
        ),
        (
            "RWStructuredBuffer<Atomic<uint64_t>> count;",
            "count[0].add(1);",
            "shaderBufferInt64Atomics",
        ),
        ("", "y[i] = uint(WaveActiveSum(half(i)));", "shaderSubgroupExtendedTypes"),
        ("", "y[i] = getRealtimeClock().x;", "shaderDeviceClock"),
    ],
)
def test_an_operation_needs_the_feature_for_its_type_and_place(declarations, body, feature):
    source = kernel(OUTPUT + declarations, body)
    (reason,) = of_operations(source, adapter())
    assert reason.endswith(f"({feature}), which vulkan lacks")
    assert of_operations(source, adapter(f"Some.{feature}")) == []


def test_a_matrix_product_must_have_a_listed_shape():
    def reasons(*shapes):
        return of_operations(PRODUCT, adapter(shapes=shapes))

    assert reasons(MatrixShape(16, 32, 8, HALVES)) == []
    assert reasons(MatrixShape(8, 8, 8, HALVES, is_flexible=True)) == []
    assert reasons(MatrixShape(16, 16, 16, HALVES, is_flexible=True))
    assert reasons(MatrixShape(16, 32, 8, ("f16", "f16", "f32", "f32")))[0] == (
        "it multiplies cooperative matrices as 16x32x8 f16 f16 f16 f16, "
        "and vulkan has 16x32x8 f16 f16 f32 f32"
    )


def test_limits_are_refused_with_the_numbers():
    pushing = dataclasses.replace(EMPTY, constants=(ConstantBlock("table", "push", 4096, ()),))
    places = [DescriptorPlace(4, 0, ("storage-buffer",), count=5)]
    assert [
        *shortfalls.of_constants(pushing, adapter()),
        *shortfalls.of_descriptors(places, adapter()),
        *shortfalls.of_workgroup((1, 1, 128), 16385, adapter()),
    ] == [
        "it needs 4,096 bytes of push constants, and vulkan allows 128 (maxPushConstantsSize)",
        "it needs 5 descriptor sets, and vulkan allows 4 (maxBoundDescriptorSets)",
        "it needs 5 storage buffers, and vulkan allows 4 (maxPerStageDescriptorStorageBuffers)",
        "it needs 128 threads along a workgroup's z, and vulkan allows 64 "
        "(maxComputeWorkGroupSize[2])",
        "it needs 16,385 bytes of shared memory, and vulkan allows 16,384 "
        "(maxComputeSharedMemorySize)",
    ]


def test_a_subgroup_size_is_chosen_where_the_adapter_has_several():
    control = {
        "minSubgroupSize": 8,
        "maxSubgroupSize": 32,
        "maxComputeWorkgroupSubgroups": 16,
        "requiredSubgroupSizeStages": 0x20,
    }
    several = adapter(
        "SubgroupSizeControlFeatures.subgroupSizeControl",
        "SubgroupSizeControlFeatures.computeFullSubgroups",
        properties={
            "Vulkan11Properties.subgroupSize": 32,
            **{f"SubgroupSizeControlProperties.{name}": n for name, n in control.items()},
        },
    )

    def request(size, threads):
        interface = dataclasses.replace(EMPTY, subgroup_size=size)
        return subgroups.request_for(interface, (threads, 1, 1), several)

    assert request(None, 64) == (None, False)
    assert request(16, 64) == (16, True)
    assert request(16, 24) == (16, False)
    with pytest.raises(SlangkitError, match="subgroups of 64 threads, and vulkan's have 8 to 32"):
        request(64, 64)
    with pytest.raises(
        SlangkitError, match="32 subgroups of 8 in a workgroup, and vulkan allows 16"
    ):
        request(8, 256)
