"""The method, on clocks that are made up."""

import numpy as np
import pytest

from slangkit.core.findings import SlangkitError
from slangkit.devices.protocol import Buffer
from slangkit.tuning.baseline import compare
from slangkit.tuning.bench import Measurement
from slangkit.tuning.ceilings import Ceilings
from slangkit.tuning.timing import COLD_BYTES, Pace, Timing, rotated, sample
from slangkit.verify.cases.launch import Launch
from slangkit.verify.running.job import Job


def test_a_clock_that_starts_slow_does_not_show():
    def time(copies, repeats):
        return [1e-3 * copies * (3 if 2 <= index < 300 else 1) for index in range(repeats)]

    timing = sample(time, COLD_BYTES, Pace(seconds=0.1, warm_up=0.4))
    assert (timing.seconds, timing.spread) == (1e-3, 0)


def test_a_case_that_fits_the_cache_is_timed_on_copies_that_do_not():
    def time(copies, repeats):
        return [copies * (4e-4 if copies >= 8 else 1e-4)] * repeats

    timing = sample(time, COLD_BYTES // 8, Pace())
    assert (timing.seconds, timing.cached) == (pytest.approx(4e-4), False)
    assert sample(time, 4096, Pace()).cached


def test_each_copy_has_buffers_of_its_own():
    buffer = Buffer("x", "u32", (1,), "inout", np.zeros(4, np.uint8), 4)
    launch = Launch(None, (1, 1, 1), {"heap": ("x", "x")}, {})
    job = rotated(Job({"x": buffer}, (launch, launch)), 3)
    used = [set(one.bindings["heap"]) for one in job.launches]
    assert used == [{name} for name in job.buffers for _ in range(2)]
    assert len(job.buffers) == 3


def test_an_outlier_moves_neither_median_nor_spread():
    assert Timing.of([0.9, 1.0, 1.0, 1.1, 50.0]) == Timing(1.0, pytest.approx(0.1), 5)


def test_a_time_of_zero_is_no_result():
    with pytest.raises(SlangkitError, match="too short"):
        Timing.of([0.0] * 5)


@pytest.mark.parametrize(
    ("seconds", "spread", "regressed"),
    [(0.5, 0, False), (1.04, 0, False), (1.06, 0, True), (1.15, 0.2, False), (1.25, 0.2, True)],
)
def test_a_regression_is_beyond_both_tolerance_and_noise(seconds, spread, regressed):
    assert compare(Timing(1, 0.01, 9), Timing(seconds, spread, 9), 0.05).regressed == regressed


def test_the_share_is_of_the_nearer_ceiling():
    measured = Measurement("k", "d", "a", "v", {}, Timing(2, 0, 5), bytes=100, flops=1600)
    ceilings = Ceilings(100, {"f32": 1000})
    assert ceilings.share(measured, "f32") == (0.8, "f32 peak")
    assert ceilings.share(measured, "f64") == (0.5, "copy")
