"""Stand-ins, by which a float keeps double precision in narrower memory."""

import numpy as np
import pytest

from slangkit.core import dtypes
from slangkit.simulator.exact import ExactFloats


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_numbers_come_back_exactly_however_close_they_lie(dtype):
    dtype, floats, random = dtypes.to_numpy(dtype), ExactFloats(), np.random.default_rng(0)
    batches = [random.standard_normal((40, 50)), 1 - 1e-12 * np.arange(3000), np.float64(0.1)]
    stand_ins = [floats.narrow(numbers, dtype) for numbers in batches]
    for numbers, narrow in zip(batches, stand_ins, strict=True):
        assert narrow.dtype == dtype
        assert np.array_equal(floats.widen(narrow), numbers)
        assert floats.narrow(numbers, dtype).tobytes() == narrow.tobytes()


def test_round_numbers_and_those_that_are_not_finite_stand_for_themselves():
    floats, f32 = ExactFloats(), np.dtype("f4")
    near = floats.narrow(np.array([1e-60, 1 + 1e-12, -0.5 - 1e-12]), f32)
    assert np.allclose(near, [0, 1, -0.5], atol=1e-6)
    special = np.array([0, 1, -0.5, np.inf, np.nan])
    assert np.array_equal(floats.widen(special.astype(f32)), special, equal_nan=True)
    assert floats.narrow(special, f32).tobytes() == special.astype(f32).tobytes()
    floats.forget()
    assert np.array_equal(floats.widen(near), near)
