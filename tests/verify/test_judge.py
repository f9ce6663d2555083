"""The judge on outputs that NumPy makes, in f32, as right and wrong kernels would."""

import math

import numpy as np
import pytest

from slangkit.core.findings import Location
from slangkit.manifest.model import Tolerance
from slangkit.verify.cases import inputs
from slangkit.verify.judging.judge import judge_output
from slangkit.verify.judging.output import Circumstances, Output
from slangkit.verify.judging.slots import slots_of

erf = np.vectorize(math.erf, otypes=[float])


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape)


def judged(x, reference, kernel, dtype="f32", stated=None, stored=False, **about):
    source = inputs.blank("x", dtype, x.shape, "in", None)
    inputs.elements(source)[...] = x
    held = inputs.elements(source)

    def ask(change):
        return np.asarray(reference(change(held.astype(np.float64)))).reshape(-1)

    with np.errstate(all="ignore"):
        got = np.asarray(kernel(held.astype("f8" if dtype == "f64" else "f4"))).astype(held.dtype)
        target = inputs.blank("y", dtype, got.shape, "out", None)
        sides = got.reshape(-1), ask(lambda exact: exact)
        output = Output(target, *sides, stated, slots_of(target, ()), None if stored else ask)
        return judge_output(output, Circumstances(Location("k"), {"x": source}, None, **about))[0]


def kinds(*arguments, **options):
    return [finding.kind for finding in judged(*arguments, **options)]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def exact_gelu(x):
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def running_sum(x):
    return np.cumsum(x, -1, dtype=x.dtype)[..., -1]


def flushed(x, least=2.0**-126):
    return np.where(np.abs(x) < least, 0, x)


def twice(x):
    return 2 * x


SPOILERS = {
    "zeros": lambda y: 0 * y,
    "a tenth too large": lambda y: 1.1 * y,
    "halved": lambda y: y / 2,
    "negated": lambda y: -y,
    "shifted": lambda y: np.roll(y, 1),
    "lost tail": lambda y: np.where(np.arange(y.size) < 0.97 * y.size, y, 0),
    "flat": lambda y: np.full_like(y, 1 / y.size),
}


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("dtype", ["bf16", "f16", "f32"])
def test_a_long_softmax_passes_only_if_it_is_right(dtype, stored):
    x = normal(32000)
    assert kinds(x, softmax, softmax, dtype, stored=stored) == []
    for name, spoil in SPOILERS.items():
        found = kinds(x, softmax, lambda x, spoil=spoil: spoil(softmax(x)), dtype, stored=stored)
        assert found == ["mismatch"], name


ROWS = normal(4, 64) * np.array([[1], [1e-9], [100], [1e-3]])
PEAKED = np.append(normal(999), 14)
WRONG = {
    "tiny": (normal(50), lambda x: 1e-25 * x, lambda x: 0 * x),
    "tiny scalar": (1e-6 * normal(50), lambda x: x @ x, lambda x: 2 * x @ x),
    "tiny and curved": (normal(50), lambda x: np.exp(x - 40), lambda x: np.exp(x - 41)),
    "one tiny element": (1e-9 * normal(500), twice, lambda x: np.append(2 * x[:-1], 0)),
    "a small row": (ROWS, np.sinh, lambda x: flushed(np.sinh(x), 1e-7)),
    "a small column": (ROWS.T, twice, lambda x: flushed(2 * x, 1e-7)),
    "small among large": (np.logspace(-12, 2, 300), twice, lambda x: flushed(2 * x, 1e-7)),
    "all but the peak": (PEAKED, softmax, lambda x: np.where(x > 9, softmax(x), 0)),
    "a mask left out": (1e-8 * normal(20, 20), np.tril, lambda x: x),
}


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
@pytest.mark.parametrize("name", WRONG)
def test_a_gross_error_fails_however_small_the_values(name, dtype):
    x, reference, kernel = WRONG[name]
    assert kinds(x, reference, reference, dtype) == []
    assert kinds(x, reference, kernel, dtype) == ["mismatch"]


def test_a_whole_output_of_f16_denormals_may_not_be_flushed_but_some_may():
    assert kinds(np.zeros(32000), softmax, lambda x: 0 * x, "f16") == ["mismatch"]
    assert kinds(normal(32000), softmax, lambda x: flushed(softmax(x), 2.0**-14), "f16") == []


def centred_sum(x):
    return running_sum(x - x.mean(-1, keepdims=True))


def circle(x):
    return np.sin(x) ** 2 + np.cos(x) ** 2 - 1


RIGHT = {
    "cancels to nothing": (normal(40, 16), centred_sum, centred_sum),
    "one sum that cancels": (normal(16), centred_sum, centred_sum),
    "an identity": (normal(200), circle, circle),
    "exactly zero": (normal(200), np.zeros_like, circle),
    "zeros beside ones": (normal(20, 20), lambda x: np.eye(20), lambda x: np.eye(20) + circle(x)),
    "roots of sin": (np.arange(1.0, 20), lambda x: np.sin(np.pi * x), lambda x: np.sin(np.pi * x)),
    "roots of a hidden sin": (normal(4), lambda x: x * np.sin(np.pi), lambda x: x * -8.7e-8),
    "coarse sin": (np.linspace(-4, 4, 9999), np.sin, lambda x: np.round(np.sin(x) * 2**20) / 2**20),
    "GELU's tail": (np.linspace(-10, 0, 500), exact_gelu, lambda x: exact_gelu(x).round(7)),
    "only GELU's tail": (np.linspace(-6, -5, 64), gelu, gelu),
    "softplus": (30 * normal(8, 64), lambda x: np.logaddexp(0, x), lambda x: np.log(1 + np.exp(x))),
    "log near one": (1e-4 * normal(5000), np.log1p, lambda x: np.log(1 + x)),
    "tanh of any size": (np.logspace(-12, 1, 99), np.tanh, lambda x: 1 - 2 / (np.exp(2 * x) + 1)),
    "1 - cos": (1e-4 * normal(64), lambda x: 1 - np.cos(x), lambda x: 1 - np.cos(x)),
    "flushed outputs": (1e-20 * normal(64), np.square, lambda x: flushed(x * x)),
    "flushed inputs": (1e-39 * normal(64), lambda x: 1e9 * x, lambda x: 1e9 * flushed(x)),
    "saxpy": (normal(2, 300000), lambda x: 0.3 * x[0] + x[1], lambda x: 0.3 * x[0] + x[1]),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernels_noise_is_no_gross_error(name):
    x, reference, kernel = RIGHT[name]
    if name == "softplus":
        x = x.clip(max=80)
    assert kinds(x, reference, kernel) == []


def test_a_large_column_excuses_no_small_one_beside_it():
    def beside(small):
        return lambda x: np.stack([x, small(x)], axis=-1)

    x, tiny = normal(200), beside(lambda x: 1e-7 * x)
    assert kinds(x, tiny, tiny) == []
    assert kinds(x, tiny, beside(np.zeros_like)) == ["mismatch"]
    for stored in (False, True):
        assert kinds(x, beside(circle), beside(circle), stored=stored) == []
        assert kinds(x, beside(np.zeros_like), beside(circle), stored=stored) == []


def test_a_reference_that_gives_only_nan_for_ordinary_inputs_is_named():
    def total(x):
        return np.log(x).sum(-1)

    (warning,) = judged(normal(4, 50), total, lambda x: np.sqrt(x).sum(-1))
    assert (warning.severity, "NaN for all of 'y'" in warning.message) == ("warning", True)
    assert kinds(normal(50), np.log, np.log) == []
    assert kinds(np.full((4, 50), np.nan), total, total) == []


def test_stored_values_that_cancelled_pass():
    assert kinds(normal(40, 16), centred_sum, centred_sum, stored=True) == []


def test_a_tolerance_that_zeros_would_meet_is_named():
    x, loose = normal(4096), Tolerance(atol=0.1, location=Location("m.yaml", 7))
    (warning,) = judged(x, softmax, softmax, stated=loose)
    assert (warning.severity, warning.location) == ("warning", loose.location)
    assert kinds(x, softmax, softmax, stated=Tolerance(atol=1e-6)) == []
    assert kinds(x, np.zeros_like, np.zeros_like, stated=loose) == []


@pytest.mark.parametrize("dtype", ["bf16", "f32", "f64"])
@pytest.mark.parametrize("size", [1, 3, 16, 200])
def test_rounding_does_not_excuse_the_wrong_side_of_every_step(size, dtype):
    x = np.arange(size) % 8 + 1.0
    x[1::2] += 0.5
    assert kinds(x, np.floor, lambda x: np.ceil(x) - 1, dtype, is_drawn=True) == ["mismatch"]


def test_rounding_excuses_some_elements_but_never_all():
    x = 1e4 + normal(2, 64)

    def difference(x):
        return x[0] - x[1]

    some = np.where(np.arange(64) % 2, 2e-4, 0)
    assert kinds(x, difference, lambda x: difference(x) + some) == ["mismatch"]
    assert kinds(x, difference, lambda x: difference(x) + some, is_drawn=True) == []
    for is_scaled in (False, True):
        about = {"is_drawn": True, "is_scaled": is_scaled}
        assert kinds(x, difference, lambda x: difference(x) + 2e-4, **about) == ["mismatch"]


def test_a_reference_that_overflows_on_scaled_inputs_blames_no_kernel():
    def naive(x):
        return np.exp(x) / np.exp(x).sum()

    assert kinds(1000 * normal(40), naive, softmax, is_drawn=True, is_scaled=True) == []
    assert kinds(100 * normal(40), softmax, naive, is_drawn=True, is_scaled=True) == ["mismatch"]
