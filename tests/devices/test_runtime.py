"""What the runtime promises, on every device."""

import numpy as np
import pytest

from lowering.harness import Device, kernel, program
from slangkit.core.findings import SlangkitError
from slangkit.core.targets import DEVICE_TARGETS
from slangkit.devices.catalog import TRAITS
from slangkit.devices.protocol import Dispatch, LoadOptions
from slangkit.interface.packing import pack
from snippets import buffer

STEP = kernel(
    "RWStructuredBuffer<uint> x; uniform uint add; [SpecializationConstant] const uint TIMES = 2;",
    "x[i] = x[i] * TIMES + add;",
)


def step(pipeline, allocation, add):
    (block,) = pipeline.program.interface.constants
    constants = {block.name: pack(block, {"add": np.uint32(add)})}
    return Dispatch(pipeline, (1, 1, 1), {"x": [allocation]}, constants)


def stay_resident(device, built):
    start = buffer("x", np.ones(64, "u4"))
    one, other = device.allocate(start), device.allocate(start)
    double = device.load(built, LoadOptions())
    triple = device.load(built, LoadOptions({"TIMES": 3}))
    seen = []
    for batch in ([(double, one, 1), (double, one, 4)], [(triple, one, 0), (double, other, 7)]):
        for arguments in batch:
            device.dispatch(step(*arguments))
        assert not device.wait(60)
        seen.append([set(device.read(each).view("u4").tolist()) for each in (one, other)])
    for allocation in (one, other):
        device.free(allocation)
    for pipeline in (double, triple):
        device.unload(pipeline)
    return seen, set(start.data.view("u4").tolist())


def time_three_repeats(device, built):
    allocation = device.allocate(buffer("x", np.zeros(64, "u4")))
    pipeline = device.load(built, LoadOptions({"TIMES": 1}))
    seconds = device.time([step(pipeline, allocation, 1), step(pipeline, allocation, 10)], 3)
    return seconds, set(device.read(allocation).view("u4").tolist())


def test_buffers_stay_on_the_device_and_dispatches_keep_their_order_and_constants(device):
    seen, callers = Device(device).use(stay_resident, program(STEP, DEVICE_TARGETS[device]))
    assert seen == [[{10}, {1}], [{30}, {9}]]
    assert callers == {1}


def test_timing_runs_every_repeat(device):
    opened, built = Device(device), program(STEP, DEVICE_TARGETS[device])
    if TRAITS[device].is_simulated:
        with pytest.raises(SlangkitError, match="says nothing about a kernel"):
            opened.use(time_three_repeats, built)
    else:
        seconds, values = opened.use(time_three_repeats, built)
        assert len(seconds) == 3 and min(seconds) >= 0 and values == {33}
