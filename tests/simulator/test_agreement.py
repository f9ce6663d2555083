"""Generated kernels give the same bits on the simulator and on Vulkan (lavapipe, in CI).

SLANGKIT_FUZZ=FIRST:END picks other seeds.
"""

import operator
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simulator import rig
from simulator.generator import GROUPS, THREADS, WORDS, Generator
from slangkit.core.workers import Worker
from slangkit.devices.catalog import open_device

SEEDS = range(*map(int, os.environ.get("SLANGKIT_FUZZ", "0:20").split(":")))
#: Without the optimiser there are calls, and with more of it, phis.
FLAGS = [(), ("-O0",), ("-O2",)]


class OnVulkan:
    """Pickles as a call to the worker's own device."""

    def __reduce__(self):
        return open_device, ("vulkan",)


@pytest.fixture(scope="module")
def vulkan(need):
    need("vulkan")
    worker = Worker("vulkan device")

    def run(source, arrays, **options):
        job = rig.job(source, arrays, **options)
        outcome = worker.call(operator.methodcaller("run", job), OnVulkan(), timeout=120)
        return rig.arrays_of(outcome, arrays)["output"]

    yield run
    worker.close()


@pytest.fixture(scope="module")
def subgroup_size(vulkan):
    source = rig.kernel("RWStructuredBuffer<uint> output;", "output[0] = WaveGetLaneCount();")
    return int(vulkan(source, {"output": np.zeros(1, "u4")})[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_simulator_agrees_with_vulkan(vulkan, subgroup_size, seed):
    source, shape = Generator(seed).source(), (THREADS * GROUPS, WORDS)
    inputs = np.random.default_rng(seed).integers(0, 2**32, shape, "u4")
    arrays = {"input": inputs, "output": np.zeros(shape, "u4")}
    options = {"groups": GROUPS, "flags": FLAGS[seed % 3], "subgroup_size": subgroup_size}
    got = rig.run(source, arrays, **options)["output"]
    assert_array_equal(got, vulkan(source, arrays, **options), err_msg=source)
