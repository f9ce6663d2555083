"""No buffer's pointer is loaded from a local variable, which NVIDIA's driver gets wrong."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import Device, random, zeros
from slangkit.compiler import mends, spirv_tools
from slangkit.spirv.module import Module
from slangkit.spirv.types import read_types
from snippets import compiled, kernel
from support import program, write

#: How `chosen` is picked, and which of the buffers that gives for groups 0 to 3.
CHOICES = {
    "if": ("var chosen = a; if (group % 2 == 1) chosen = b;", "abab"),
    "switch": (
        "var chosen = a; switch (group) { case 1: chosen = b; break; case 3: chosen = c; }",
        "abac",
    ),
    "loop": (
        "var chosen = a; var next = b; var last = c; for (uint k = 0; k < group; k++)"
        "{ let was = chosen; chosen = next; next = last; last = was; }",
        "abca",
    ),
}


def source_of(choice):
    body = CHOICES[choice][0] + "output[i] = chosen[lane];"
    return kernel("RWStructuredBuffer<uint> a, b, c, output;", body)


def loaded_pointers(code):
    module = Module(code)
    types = read_types(module)
    return [i for i in module.instructions() if i.op == "Load" and types[i.type].kind == "Pointer"]


@pytest.mark.parametrize("flags", [(), ("-O0",)])
@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("name", ["sim", "vulkan", "webgpu"])
def test_the_choice_is_a_phi_and_reaches_the_right_buffer(need, name, choice, flags):
    need(name)
    built = compiled(source_of(choice), "spirv", flags)
    assert loaded_pointers(built.code) == [] and spirv_tools.validate(built.code) == ()
    assert "VariablePointers" in built.interface.capabilities
    inputs = {name: random("u32", 64, seed=seed) for seed, name in enumerate("abc")}
    buffers = {**inputs, "output": zeros("u32", 256)}
    after = Device(name).run(source_of(choice), buffers, flags, groups=4)
    assert_array_equal(after["output"], np.concatenate([inputs[n] for n in CHOICES[choice][1]]))


def test_slang_still_needs_this_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    write(tmp_path, {"k.slang": source_of("if")})
    assert loaded_pointers(program(tmp_path / "k.slang").code)
