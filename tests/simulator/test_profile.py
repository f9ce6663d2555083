"""Sectors and bank conflicts. The figures of the first test are an H200's own counters."""

from dataclasses import replace

import numpy as np
import pytest

from simulator import rig
from slangkit.simulator.observations import ObservationRequest
from slangkit.simulator.recorders import warps

LANE = np.arange(32)
#: The element that each lane loads. Then, for 4, 8 and 16 bytes, its sectors and bank conflicts.
MEASURED = {
    "the same": (0 * LANE, (1, 1, 1), (0, 0, 0)),
    "the next": (LANE + 1, (5, 9, 17), (0, 0, 0)),
    "in pairs": (LANE // 2, (2, 4, 8), (0, 0, 0)),
    "in pairs, apart": (LANE // 2 * 2, (4, 8, 16), (0, 1, 2)),
    "alternating": (LANE // 4 * 2 + LANE % 2, (2, 4, 8), (0, 0, 0)),
    "halves alike": (LANE % 16, (2, 4, 8), (0, 0, 0)),
    "quarters alike": (LANE % 8, (1, 2, 4), (0, 0, 0)),
    "blocks": (LANE // 8 * 16, (4, 4, 4), (1, 3, 2)),
    "every second": (LANE * 2, (8, 16, 32), (1, 2, 4)),
    "every eighth": (LANE * 8, (32, 32, 32), (7, 14, 28)),
    "scattered": (LANE * LANE * 7 % 251, (20, 26, 30), (1, 5, 7)),
}


@pytest.mark.parametrize("name", MEASURED)
def test_the_rules_give_what_the_hardware_counts(name):
    elements, sectors, conflicts = MEASURED[name]
    loads = [(elements[None] * size, size) for size in (4, 8, 16)]
    assert tuple(warps.sectors(*load)[0] for load in loads) == sectors
    assert tuple(warps.bank_conflicts(*load, is_load=True) for load in loads) == conflicts


SOURCE = """StructuredBuffer<float4> wide;
StructuredBuffer<float> x;
RWStructuredBuffer<float> y;
groupshared float tile[48 * 32];
[shader("compute")] [numthreads(48, 1, 1)]
void main(uint3 id : SV_DispatchThreadID, uint lane : SV_GroupIndex) {
    float4 v = wide[id.x];
    float sum = x[id.x * 8] * x[id.x * 8];
    tile[lane * 32] = sum + dot(v, v);
    GroupMemoryBarrierWithGroupSync();
    if (lane < 8)
        y[id.x] = tile[0];
}
"""


def test_each_line_gets_its_own_costs():
    arrays = {name: np.zeros(2048, "f4") for name in ("wide", "x", "y")}
    job = replace(rig.job(SOURCE, arrays, groups=3), observe=ObservationRequest(profile=True))
    costs = {line.number: one for line, one in rig.simulate(job).observations.profile.items()}
    # Each workgroup is one warp and a half.
    assert (costs[7].requests, costs[7].sectors, costs[7].ideal_sectors) == (6, 72, 72)
    # The second load of the same element is not made.
    assert (costs[8].requests, costs[8].sectors, costs[8].ideal_sectors) == (6, 144, 18)
    assert (costs[9].shared_requests, costs[9].bank_conflicts) == (6, 3 * (31 + 15))
    assert (costs[10].instructions, costs[10].active_lanes) == (6, 144)
    assert (costs[12].shared_requests, costs[12].bank_conflicts) == (3, 0)
    assert costs[12].active_lanes == 8 * costs[12].instructions
