"""What the simulator makes of invalid SPIR-V is never a pass, nor another device's reference."""

import pytest

from support import kernel_source, slangkit, write

#: Slang's SPIR-V for this is invalid, though the simulator and the WGSL writer can follow it.
SOURCE = kernel_source(body="result[id.x] = firstbitlow(uint16_t(id.x + 1));")
MANIFEST = """
version: 1
sources: [k.slang]
tests:
  - kernel: default.k.generic.f32
    buffers: {result: {shape: [64], role: out}}
    groups: [1]
    reference: sim
"""


@pytest.mark.parametrize("device", ["sim", "webgpu"])
def test_the_case_fails_in_the_validators_words(tmp_path, need, device):
    need(device)
    write(tmp_path, {"k.slang": SOURCE, "m.yaml": MANIFEST})
    done = slangkit("test", "m.yaml", "-d", device, cwd=tmp_path)
    assert done.returncode == 1 and "invalid SPIR-V" in done.stdout + done.stderr


@pytest.mark.parametrize("command", [("trace", "k", "--thread", "0"), ("profile", "k")])
def test_a_trace_or_a_profile_of_it_fails_though_the_result_is_wrong_too(tmp_path, command):
    manifest = MANIFEST.replace("reference: sim", "reference: r.py:run")
    reference = "def run():\n    return [-1.0] * 64\n"
    write(tmp_path, {"k.slang": SOURCE, "m.yaml": manifest, "r.py": reference})
    done = slangkit(*command, cwd=tmp_path)
    assert done.returncode == 1 and "invalid SPIR-V" in done.stdout + done.stderr
    assert "mismatch" in done.stdout + done.stderr
