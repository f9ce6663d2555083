"""A specialization constant's default is what the source says, or the build refuses."""

import numpy as np
import pytest

from simulator import rig
from slangkit.compiler import mends
from slangkit.compiler.unit import Unit
from snippets import kernel
from support import compile_unit, program, write

CONSTANTS = """
import settings;
enum Mode { Off, Fast, Slow };
[vk::constant_id(0)] const int A = 2;
[[vk::constant_id(1)]] const int SAME = A;
static const int BETWEEN = SAME * 3;
[vk::constant_id(2)] const int CHAINED = -BETWEEN - 1;
[SpecializationConstant] const float HALVED = A / 4.0;
[vk::constant_id(4)] const bool MORE = A > 1;
[vk::constant_id(5)] const bool LESS = A < 1;
layout(constant_id = 6) const uint NOTHING = A - 2;
[vk::constant_id(7)] const int16_t NARROW = int16_t(-A);
[vk::constant_id(8)] const int UNSET;
[vk::constant_id(9)] const Mode MODE = Mode.Off;
#define DECLARE(id, type, name, value) [vk::constant_id(id)] const type name = value;
DECLARE(10, float, BY_MACRO, 0.0)
DECLARE(13, bool, OFF, false)
[vk::constant_id(11)] const int IMPORTED = TILE + A;
[vk::constant_id(12)] const bool NO = false;
RWStructuredBuffer<float> o;
"""
SETTINGS = """
module settings;
[vk::constant_id(20)] public const int LANES = 8;
[vk::constant_id(21)] public const int TILE = LANES * LANES;
"""
DEFAULTS = {"SAME": 2, "CHAINED": -7, "HALVED": 0.5, "MORE": True, "LESS": False, "NOTHING": 0}
DEFAULTS |= {"NARROW": -2, "UNSET": 0, "MODE": 0, "BY_MACRO": 0, "IMPORTED": 66, "TILE": 64}
DEFAULTS |= {"NO": False, "OFF": False}
PAIR = "[vk::constant_id(0)] const int A = 2;\n[vk::constant_id(1)] const int B = {};\n"
PAIR += "RWStructuredBuffer<int> o;"


def defaults(built):
    return {constant.name: constant.default for constant in built.interface.specialization}


@pytest.mark.parametrize("flags", [(), ("-O2", "-obfuscate")])
def test_a_default_may_be_worked_out_from_other_constants(tmp_path, flags):
    body = "".join(f"o[{index}] = float({name});" for index, name in enumerate(DEFAULTS))
    write(tmp_path, {"k.slang": kernel(CONSTANTS, body), "settings.slang": SETTINGS})
    found = defaults(program(tmp_path / "k.slang", flags=flags))
    assert {name: found[name] for name in DEFAULTS} == DEFAULTS


@pytest.mark.parametrize(("given", "result"), [({}, 22), ({"B": 5}, 52), ({"A": 3}, 23)])
def test_each_is_still_a_constant_of_its_own(given, result):
    source = kernel(PAIR.format("A"), "o[0] = A + 10 * B;", threads=1)
    assert rig.run(source, {"o": np.zeros(1, "i4")}, specialize=given)["o"][0] == result


@pytest.mark.parametrize("default", ["max(A, 7)", "int(sqrt(4.0))"])
def test_a_default_that_slang_cannot_fold_is_refused_at_its_line(tmp_path, default):
    write(tmp_path, {"k.slang": kernel(PAIR.format(default), "o[0] = B;")})
    products = compile_unit(Unit(str(tmp_path / "k.slang")), "spirv", "wgsl").entries[0].products
    for product in (products["spirv"], products["wgsl"]):
        (finding,) = product.findings
        assert (product.code, finding.kind, finding.location.line) == (b"", "compile", 2)
        assert finding.message == "Slang cannot work out the default of 'B', and would make it 0"


def test_slang_still_needs_this_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    write(tmp_path, {"k.slang": kernel(PAIR.format("A"), "o[0] = B;")})
    assert defaults(program(tmp_path / "k.slang"))["B"] == 0
