import numpy as np
import pytest

from slangkit.core import dtypes
from slangkit.manifest.model import Tolerance
from slangkit.verify.judging.compare import EXACT, default_for, excess

INF, NAN = float("inf"), float("nan")
LOOSE = Tolerance(rtol=0.1, atol=0.01)


@pytest.mark.parametrize(
    ("got", "expected", "dtype", "tolerance", "is_right"),
    [
        (-0.0, 0.0, "f32", EXACT, True),
        (0.1, 0.1, "bf16", EXACT, True),
        (1.0000001, 1.0, "f32", EXACT, False),
        (NAN, NAN, "f16", EXACT, True),
        (NAN, 1.0, "f32", LOOSE, False),
        (1.0, NAN, "f32", LOOSE, False),
        (INF, INF, "f32", LOOSE, True),
        (-INF, INF, "f32", LOOSE, False),
        (3e38, INF, "f32", LOOSE, False),
        (INF, 1e6, "f16", LOOSE, True),
        (1.1, 1.0, "f64", LOOSE, True),
        (1.12, 1.0, "f64", LOOSE, False),
        (0.009, 0.0, "f32", LOOSE, True),
        (1 + 2**-22, 1.0, "f32", Tolerance(ulp=2), True),
        (1 + 2**-22, 1.0, "f32", Tolerance(ulp=1), False),
        (-5e-324, 5e-324, "f64", Tolerance(ulp=2), True),
        (-2.0, 2.0, "f64", Tolerance(ulp=2**62), False),
        (INF, 65504.0, "f16", Tolerance(ulp=1), False),
        (2**63 + 1, 2**63, "u64", EXACT, False),
        (2**32 - 1, -1, "u32", EXACT, True),
        (-3, -3.0, "i8", EXACT, True),
        (2, 2.4, "i32", EXACT, False),
        (0, NAN, "i32", EXACT, False),
        (0, INF, "i32", Tolerance(rtol=1), False),
        (7, 8, "i32", Tolerance(atol=1), True),
        (7, 9, "i32", Tolerance(atol=1), False),
        (7, 9, "u8", Tolerance(ulp=2), True),
        (255, 0, "u8", Tolerance(atol=1), False),
        (255, 256, "u8", Tolerance(atol=1), True),
        (-128, 127, "i8", Tolerance(atol=1), False),
        (2, 2.4, "i32", Tolerance(atol=0.5), True),
        (2**63 + 2, 2**63, "u64", Tolerance(atol=1), False),
    ],
)
def test_one_element(got, expected, dtype, tolerance, is_right):
    for shape in ((), (1,)):
        sides = np.full(shape, got, dtypes.to_numpy(dtype)), np.full(shape, expected)
        assert (excess(*sides, dtype, tolerance) == 0).all() == is_right


def test_the_worst_is_the_furthest_beyond_its_own_allowance():
    assert excess(np.array([120.0, 2.0]), np.array([100.0, 1.0]), "f64", LOOSE).argmax() == 1


def test_integers_are_exact_by_default():
    assert default_for("i32") == EXACT
    assert default_for("bf16").rtol > default_for("f32").rtol > 0
