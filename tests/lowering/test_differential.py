"""Generated kernels: the lowered WGSL against the simulator's run of the SPIR-V.

SLANGKIT_FUZZ=FIRST:END picks other seeds.
"""

import os

import pytest
from numpy.testing import assert_array_equal

from lowering.generator import GROUPS, THREADS, WORDS, Generator
from lowering.harness import Device, random, zeros

SEEDS = range(*map(int, os.environ.get("SLANGKIT_FUZZ", "0:16").split(":")))
#: Without the optimizer there are calls, and with more of it, phis.
FLAGS = [(), ("-O0",), (), ("-O2",)]


@pytest.mark.parametrize("seed", SEEDS)
def test_webgpu_agrees_with_the_simulator(webgpu, seed):
    source, flags = Generator(seed).source(), FLAGS[seed % len(FLAGS)]
    buffers = {
        "input": random("u32", 128, seed=seed),
        "output": zeros("u32", THREADS * GROUPS * (WORDS + 1)),
    }
    launch = {
        "groups": GROUPS,
        "constants": {"input": 0, "output": 1, "small": [seed, 3, 2**31]},
        "specialize": {"K": seed % 3},
    }
    want = Device("sim").run(source, buffers, flags, **launch)
    assert_array_equal(webgpu.run(source, buffers, flags, **launch)["output"], want["output"])
