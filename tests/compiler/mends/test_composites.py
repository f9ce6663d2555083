"""A composite of specialization constants is declared as one, and follows the host's values."""

import numpy as np

from simulator import rig
from slangkit.compiler import mends
from slangkit.spirv.module import Module
from snippets import kernel
from support import program, write

SOURCE = kernel(
    "[vk::constant_id(0)] const int K = 2; RWStructuredBuffer<uint4> o;",
    "o[0] += uint4(uint(K));",
    threads=1,
)


def composites(code):
    return [one.op for one in Module(code).globals.values() if one.op.endswith("Composite")]


def test_it_is_a_specialization_constant_too():
    assert composites(rig.program(SOURCE).code) == ["SpecConstantComposite"]
    assert list(rig.run(SOURCE, {"o": np.ones(4, "u4")}, specialize={"K": 6})["o"]) == [7] * 4


def test_slang_still_needs_this_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    write(tmp_path, {"k.slang": SOURCE})
    assert composites(program(tmp_path / "k.slang").code) == ["ConstantComposite"]
