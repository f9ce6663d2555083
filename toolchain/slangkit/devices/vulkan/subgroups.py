"""How a pipeline asks for its subgroups: their size, and whether all must be full."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from slangkit.core.findings import unsupported
from slangkit.devices.vulkan.abilities import Abilities
from slangkit.interface.model import Interface

_COMPUTE_STAGE = 0x20
_CONTROL = "SubgroupSizeControlProperties"


class SubgroupRequest(NamedTuple):
    #: None leaves the size to the adapter.
    size: int | None
    is_full: bool


def request_for(
    interface: Interface, workgroup_size: Sequence[int], abilities: Abilities
) -> SubgroupRequest:
    """Raises `unsupported` if the adapter cannot give the kernel the subgroups that it needs."""
    size = interface.subgroup_size or abilities.properties["Vulkan11Properties.subgroupSize"]
    fills_rows = workgroup_size[0] % size == 0
    has_matrices = "CooperativeMatrixKHR" in interface.capabilities
    if has_matrices and not fills_rows:
        raise unsupported(
            f"cooperative matrices need whole subgroups, which have {size} threads on vulkan, "
            f"and its workgroup has {workgroup_size[0]} along x"
        )
    can_fill = fills_rows and abilities.has("SubgroupSizeControlFeatures.computeFullSubgroups")
    if interface.subgroup_size is None:
        return SubgroupRequest(None, can_fill and has_matrices)
    is_chosen = _must_choose(size, math.prod(workgroup_size), abilities)
    return SubgroupRequest(size if is_chosen else None, can_fill)


def _must_choose(size: int, threads: int, abilities: Abilities) -> bool:
    """Whether the pipeline has to name its size. It need not if the adapter has only that one."""
    properties = abilities.properties
    smallest = largest = properties["Vulkan11Properties.subgroupSize"]
    can_choose = abilities.has("SubgroupSizeControlFeatures.subgroupSizeControl")
    if can_choose and abilities.has(f"{_CONTROL}.requiredSubgroupSizeStages&{_COMPUTE_STAGE}"):
        smallest = properties[f"{_CONTROL}.minSubgroupSize"]
        largest = properties[f"{_CONTROL}.maxSubgroupSize"]
    if not smallest <= size <= largest or size.bit_count() != 1:
        offered = f"{smallest}" if smallest == largest else f"{smallest} to {largest}"
        raise unsupported(f"it requires subgroups of {size} threads, and vulkan's have {offered}")
    if smallest == largest:
        return False
    count, limit = -(-threads // size), properties[f"{_CONTROL}.maxComputeWorkgroupSubgroups"]
    if count > limit:
        raise unsupported(
            f"it needs {count} subgroups of {size} in a workgroup, and vulkan allows {limit} "
            "(maxComputeWorkgroupSubgroups)"
        )
    return True
