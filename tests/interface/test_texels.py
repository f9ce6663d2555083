import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from slangkit.interface.formats import FORMATS
from slangkit.interface.texels import decode, encode


@pytest.mark.parametrize(
    ("name", "stored", "values"),
    [
        ("rgba8unorm", "00 33 80 ff", [0, 0.2, 128 / 255, 1]),
        ("bgra8unorm", "00 33 80 ff", [128 / 255, 0.2, 0, 1]),
        ("rgba8unorm-srgb", "00 bc ff 33", [0, 0.5028865, 1, 0.2]),
        ("rg8snorm", "81 7f", [-1, 1]),
        ("rg16float", "00 3c 00 c0", [1, -2]),
        ("r16sint", "fe ff", [-2]),
        ("rgb10a2uint", "01 08 30 c0", [1, 2, 3, 3]),
        ("rg11b10ufloat", "c0 03 20 70", [1, 2, 0.5]),
        ("rgb9e5ufloat", "00 01 01 81", [1, 0.5, 0.25]),
        ("depth16unorm", "ff ff", [1]),
    ],
)
def test_known_texels(name, stored, values):
    data = np.frombuffer(bytes.fromhex(stored), np.uint8)
    assert_allclose(decode(FORMATS[name], data), [values], rtol=1e-6)
    assert_array_equal(encode(FORMATS[name], np.array([values])), data)


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_every_value_that_a_format_holds_survives_encoding(format):
    data = np.random.default_rng(0).integers(0, 256, (3, 200 * format.texel_bytes), np.uint8)
    values = decode(format, data)
    assert values.shape == (3, 200, format.channels)
    assert_array_equal(decode(format, encode(format, values)), values)


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("rg8unorm", [7, np.nan], [1, 0]),
        ("rg8snorm", [-7, 0.004], [-1, 1 / 127]),
        ("rg11b10ufloat", [-1, 1e9, np.inf], [0, 65024, np.inf]),
        ("rgb9e5ufloat", [-1, 1e9, 1], [0, 65408, 0]),
    ],
)
def test_what_a_format_cannot_hold_is_clamped(name, values, kept):
    assert_allclose(decode(FORMATS[name], encode(FORMATS[name], np.array([values]))), [kept])
