"""A vector of `bool` in a buffer has a word for each component."""

import numpy as np
import pytest

from lowering.harness import EMULATOR, Device
from slangkit.compiler import mends, spirv_tools
from snippets import kernel
from support import program, write

BYTES = kernel(
    "RWByteAddressBuffer b;",
    """
    bool2 two = b.Load<bool2>(0); bool3 three = b.Load<bool3>(12);
    b.Store<bool4>(32, bool4(two, !two)); b.Store<bool3>(48, three.zyx);
    """,
    1,
)
ELEMENTS = kernel("RWStructuredBuffer<bool2> b;", "b[0] = !b[1]; b[2].y = b[1].x;", 1)


@pytest.mark.parametrize("flags", [(), ("-O0",)])
@pytest.mark.parametrize("device", ["sim", "vulkan", "webgpu", EMULATOR, "nvrtc"])
def test_in_a_byte_address_buffer(need, device, flags):
    need("g++" if device == EMULATOR else device)
    before = np.uint32([0, 256, 9, 7, 7, 0, 9, 9, *[9] * 8])
    after = Device(device).run(BYTES, {"b": before}, flags)["b"]
    assert after[8:].tolist() == [0, 1, 1, 0, 0, 1, 1, 9]
    assert spirv_tools.validate(Device("sim").program(BYTES, flags).code) == ()


@pytest.mark.parametrize("device", ["sim", "vulkan", "webgpu", EMULATOR, "nvrtc"])
def test_as_the_elements_of_a_structured_buffer(need, device):
    need("g++" if device == EMULATOR else device)
    dtype = np.uint8 if device in (EMULATOR, "nvrtc") else np.uint32
    after = Device(device).run(ELEMENTS, {"b": np.array([1, 0, 1, 0, 0, 0, 0, 0], dtype)})["b"]
    assert after.tolist() == [0, 1, 1, 0, 0, 1, 0, 0]
    assert spirv_tools.validate(Device("sim").program(ELEMENTS).code) == ()


@pytest.mark.parametrize("source", [BYTES, ELEMENTS], ids=["bytes", "elements"])
def test_slang_still_needs_this_mend(tmp_path, monkeypatch, source):
    monkeypatch.setattr(mends.stored_bools, "mend", lambda code, declared: code)
    (objection,) = spirv_tools.validate(
        program(write(tmp_path, {"k.slang": source}) / "k.slang").code
    )
    assert "OpTypeBool" in objection.message
