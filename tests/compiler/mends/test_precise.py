"""`precise` arithmetic is neither regrouped by the optimizer nor left for a driver to fuse."""

import numpy as np
import pytest

from simulator import rig
from slangkit.compiler import mends, spirv_tools
from slangkit.compiler.unit import Unit
from slangkit.spirv.module import Module
from snippets import kernel
from support import compile_unit, program, write

BUFFER = "RWStructuredBuffer<float> o;\n"
HELPER = BUFFER + "float exact(float a) {\nprecise float p = a * a + 1;\nreturn p; }\n"


def protected(tmp_path, declarations, body, flags=()):
    """Whether each multiplication and addition has `NoContraction`."""
    write(tmp_path, {"k.slang": kernel(declarations, body)})
    code = program(tmp_path / "k.slang", flags=flags).code
    assert spirv_tools.validate(code) == ()
    module = Module(code)
    arithmetic = [i.id for i in module.instructions() if i.op in ("FMul", "FAdd")]
    return {"NoContraction" in module.decorations[result] for result in arithmetic}


@pytest.mark.parametrize(
    ("declarations", "body", "flags"),
    [
        (BUFFER, "precise float p = o[1] * o[2] + o[3]; o[0] = p;", ("-O2",)),
        (HELPER, "o[0] = exact(o[1]);", ()),
        (HELPER, "o[0] = exact(o[1]);", ("-g0",)),
        (BUFFER + "struct S { precise float p; };", "S s = { o[1] * o[2] + 1 }; o[0] = s.p;", ()),
        (BUFFER, "o[0] = o[1] * o[2] + o[3];", ("-fp-mode", "precise")),
        (BUFFER, "o[0] = o[1] * o[2] + o[3];", ("-floating-point-mode", "precise")),
        (BUFFER, "EXACT float p = o[1] * o[2] + o[3]; o[0] = p;", ("-DEXACT=precise",)),
        (BUFFER + "#define EXACT precise\n", "EXACT float p = o[1] * o[2] + 1; o[0] = p;", ()),
    ],
)
def test_it_forbids_contraction(tmp_path, declarations, body, flags):
    assert protected(tmp_path, declarations, body, flags) == {True}


def test_a_comment_or_an_unused_function_costs_nothing(tmp_path):
    assert protected(tmp_path, HELPER, "o[0] = o[1] * o[2] + o[3]; // precise enough") == {False}


def test_a_define_asks_for_it_and_the_wgsl_says_that_it_cannot(tmp_path):
    write(tmp_path, {"k.slang": kernel(BUFFER, "EXACT float p = o[1] * o[2] + 1; o[0] = p;")})

    def warnings(value):
        unit = Unit(str(tmp_path / "k.slang"), defines=(("EXACT", value),))
        return compile_unit(unit, "spirv", "wgsl").entries[0].products["wgsl"].findings

    (warning,) = warnings("precise")
    assert (warning.severity, warning.location.file) == ("warning", "k.slang")
    assert warning.message.startswith("WGSL has no `precise`")
    assert warnings("const") == ()


def test_the_optimizer_does_not_cancel_a_rounding():
    source = kernel(BUFFER, "precise float p = (o[0] + 8388608.0) - 8388608.0; o[0] = p;", 1)
    assert rig.run(source, {"o": np.array([2.75], "f4")}, flags=("-O2",))["o"][0] == 3


def test_slang_still_needs_this_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    assert protected(tmp_path, HELPER, "o[0] = exact(o[1]);") == {False}
