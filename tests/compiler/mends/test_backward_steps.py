"""No device pointer moves by a narrow count that may be negative, which NVIDIA's driver misses."""

import numpy as np
import pytest

from lowering.harness import Device
from slangkit.compiler import mends, spirv_tools
from slangkit.devices.protocol import Dispatch, LoadOptions, key_of_block
from slangkit.interface.packing import pack
from slangkit.spirv.module import Module
from snippets import buffer, compiled, kernel
from support import program, write

#: Reads near `p`, with `k` at -3 and `n` at 3, and how many words from `p` each one lies.
READS = {
    "p[-1]": -1,
    "p[k]": -3,
    "p[-k]": 3,
    "*(p - n)": -3,
    "*(p - 2u)": -2,
    "*(p - n * 2)": -6,
    "*(p - (n + 1))": -4,
    "*(p - (n - 1))": -2,
    "((Triple*)p)[k].last": -7,
    # These two go 4 GiB or more and come back, so the address's upper half must follow.
    "(p + k * 357913941)[n * 357913941 - 1]": -1,
    "((Triple*)p + k * 700000000 - k * 700000000).last": 2,
}
HEAD = """
    struct Triple { uint first, second, last; };
    uniform uint* p; uniform int k; uniform uint n; RWStructuredBuffer<uint> output;
"""
SOURCE = kernel(HEAD, "\n".join(f"output[{at}] = {read};" for at, read in enumerate(READS)), 1)


def read_around_the_middle(device, built):
    words = device.allocate(buffer("words", np.arange(-16, 16, dtype="i4")))
    output = device.allocate(buffer("output", np.zeros(len(READS), "i4")))
    (block,) = built.interface.constants
    values = {"p": device.address(words) + 64, "k": -3, "n": 3}
    constants = {key_of_block(block): pack(block, values)}
    pipeline = device.load(built, LoadOptions())
    device.dispatch(Dispatch(pipeline, (1, 1, 1), {"output": [output]}, constants))
    assert not device.wait(60)
    return device.read(output).view("i4").tolist()


def mended(code):
    return sum(one.op == "SMulExtended" for one in Module(code).instructions())


@pytest.mark.parametrize("name", ["sim", "vulkan", "nvrtc"])
def test_a_pointer_steps_backward(need, name):
    need(name)
    device = Device(name)
    assert device.use(read_around_the_middle, device.program(SOURCE)) == list(READS.values())


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-O3",)])
def test_every_backward_step_is_mended_with_no_new_capability(flags):
    body = "".join(f"output[{at}] = {read};" for at, read in enumerate(list(READS)[:8]))
    built = compiled(kernel(HEAD, body), "spirv", flags)
    assert mended(built.code) == 8 and spirv_tools.validate(built.code) == ()
    assert "Int64" not in built.interface.capabilities


def test_a_forward_step_is_left_alone():
    assert mended(compiled(kernel(HEAD, "p[i * 2 + n] = p[1];"), "spirv").code) == 0


def test_the_cuda_is_what_it_would_be_without_the_mend(tmp_path, monkeypatch):
    write(tmp_path, {"k.slang": kernel(HEAD, "output[i] = p[k];")})
    assert "(uint*)" in (text := program(tmp_path / "k.slang", "cuda").code.decode())
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    write(tmp_path, {"other/k.slang": kernel(HEAD, "output[i] = p[k];")})
    plain = program(tmp_path / "other/k.slang", "cuda").code.decode()
    assert text.count("\n") == plain.count("\n") and "__mulhi" not in text
