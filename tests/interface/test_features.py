"""The table from SPIR-V's capabilities to slangkit's features."""

import pytest

from slangkit.devices.vulkan.abilities import REQUIREMENTS
from slangkit.interface.features import FEATURES, SPIRV_FEATURES, features_for
from slangkit.spirv.names import CAPABILITIES


def test_only_what_every_vulkan_device_has_gives_no_feature():
    everywhere = {
        capability
        for capability, ways in REQUIREMENTS["capabilities"].items()
        if {"VK_VERSION_1_0", "VK_VERSION_1_1"}.intersection(ways)
    }
    assert {name for name in CAPABILITIES.values() if not features_for([name])} == everywhere


def test_the_table_names_only_real_capabilities():
    named = {name for needs in (FEATURES | SPIRV_FEATURES).values() for name in needs}
    assert named <= set(CAPABILITIES.values())


@pytest.mark.parametrize(
    ("capabilities", "features"),
    [
        (["Shader", "GroupNonUniformBallot"], ("subgroups",)),
        (["GroupNonUniformPartitionedEXT"], ("subgroups", "subgroup-partitions")),
        (["Int64Atomics"], ("i64", "i64-atomics")),
        (["AtomicFloat32MinMaxEXT"], ("float-atomic-min-max",)),
        (["UniformAndStorageBuffer16BitAccess"], ("16-bit-storage",)),
        (["Float16", "ClipDistance", "70000"], ("f16", "spirv:70000", "spirv:ClipDistance")),
    ],
)
def test_features_follow_from_capabilities(capabilities, features):
    assert features_for(capabilities) == features
