"""No buffer's pointer is kept in a variable or a phi, which NVIDIA's driver gets wrong."""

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
    "array": ("RWStructuredBuffer<uint> all[3] = {c, a, b}; let chosen = all[group % 3];", "cabc"),
    "struct": (
        "Pair pair = {a, b}; for (uint k = 0; k < group; k++) pair.swap(); let chosen = pair.from;",
        "abab",
    ),
}
PAIR = """struct Pair {
    RWStructuredBuffer<uint> from, to;
    [mutating] void swap() { let was = from; from = to; to = was; }
};"""


def source_of(choice):
    body = CHOICES[choice][0] + "output[i] = chosen[lane];"
    return kernel(f"{PAIR} RWStructuredBuffer<uint> a, b, c, output;", body)


def loaded_pointers(code):
    module = Module(code)
    types = read_types(module)
    fetches = [one for one in module.instructions() if one.op in ("Load", "Phi")]
    return [one for one in fetches if types[one.type].kind == "Pointer"]


@pytest.mark.parametrize("flags", [(), ("-O0",)])
@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("name", ["sim", "vulkan", "webgpu"])
def test_the_choice_is_a_selection_and_reaches_the_right_buffer(need, name, choice, flags):
    need(name)
    built = compiled(source_of(choice), "spirv", flags)
    assert loaded_pointers(built.code) == [] and spirv_tools.validate(built.code) == ()
    assert "VariablePointers" in built.interface.capabilities
    inputs = {name: random("u32", 64, seed=seed) for seed, name in enumerate("abc")}
    buffers = {**inputs, "output": zeros("u32", 256)}
    after = Device(name).run(source_of(choice), buffers, flags, groups=4)
    assert_array_equal(after["output"], np.concatenate([inputs[n] for n in CHOICES[choice][1]]))


@pytest.mark.parametrize("flags", [(), ("-O3",)])
@pytest.mark.parametrize("name", ["sim", "vulkan", "webgpu"])
def test_slots_of_a_heap_take_turns_round_a_loop(need, name, flags):
    need(name)
    source = kernel(
        "RWByteAddressBuffer heap[];",
        """
        var from = heap[group]; var to = heap[2];
        for (uint k = 0; k < 3 + group; k++) {
            to.Store(i * 4, from.Load(i * 4) * 2 + k);
            let was = from; from = to; to = was;
        }
        """,
    )
    assert loaded_pointers(compiled(source, "spirv", flags).code) == []
    x = random("u32", 128)
    buffers = {"first": x, "second": x, "shared": zeros("u32", 128)}
    after = Device(name).run(source, buffers, flags, groups=2)
    assert_array_equal(after["shared"], x * 8 + 4)
    assert_array_equal(after["first"][:64], x[:64] * 4 + 1)
    assert_array_equal(after["second"][64:], x[64:] * 16 + 11)


def test_slang_still_needs_this_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    write(tmp_path, {"k.slang": source_of("if")})
    assert loaded_pointers(program(tmp_path / "k.slang").code)
