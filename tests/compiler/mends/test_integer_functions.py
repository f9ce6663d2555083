"""`abs` leaves an unsigned value alone, and `mad` takes integers."""

import numpy as np
import pytest

from lowering.harness import Device, random
from slangkit.compiler import mends, spirv_tools
from slangkit.spirv.module import Module
from snippets import kernel
from support import program, write

BODY = """
    T a = x[i * 3], b = x[i * 3 + 1], c = x[i * 3 + 2]; let v = vector<T, 2>(a, b);
    x[i * 3] = abs(a) + abs(v).y; x[i * 3 + 1] = mad(a, b, c); x[i * 3 + 2] = mad(v, v.yx, v).y;
"""


def source(scalar):
    return kernel(f"typedef {scalar} T; RWStructuredBuffer<T> x;", BODY, 16)


@pytest.mark.parametrize("device", ["sim", "vulkan", "webgpu"])
@pytest.mark.parametrize(
    ("scalar", "dtype"), [("uint", "u32"), ("int", "i32"), ("uint8_t", "u8"), ("uint64_t", "u64")]
)
def test_they_give_what_numpy_does(need, device, scalar, dtype):
    need(device)
    x = random(dtype, 16, 3)
    a, b, c = x.T
    expected = np.stack([abs(a) + abs(b), a * b + c, b * a + b], axis=1)
    assert Device(device).run(source(scalar), {"x": x})["x"].tolist() == expected.tolist()
    assert spirv_tools.validate(Device("sim").program(source(scalar)).code) == ()


def test_an_authors_own_instruction_stays():
    body = "uint a = x[0]; x[0] = spirv_asm { result:$$uint = OpExtInst glsl450 SAbs $a };"
    after = Device("sim").run(
        kernel("RWStructuredBuffer<uint> x;", body, 1), {"x": ~np.uint32([4])}
    )
    assert after["x"].tolist() == [5]


def test_slang_still_needs_this_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    code = program(write(tmp_path, {"k.slang": source("uint")}) / "k.slang").code
    signed_abs, fma = 5, 50
    used = {one.args[1] for one in Module(code).instructions() if one.op == "ExtInst"}
    assert {signed_abs, fma} <= used
