"""The `webgpu` device on WGSL sources. tests/lowering covers lowered kernels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import Device, job, kernel, program, zeros
from slangkit.core.findings import SlangkitError
from slangkit.core.workers import Worker
from slangkit.devices import catalog
from slangkit.devices.webgpu import naga
from slangkit.verify.running.job import Job

OUTPUT = "@group(1) @binding(3) var<storage, read_write> y: array<u32>;\n"
MAIN = "@compute @workgroup_size(8) fn run(@builtin(local_invocation_index) i: u32)"
ADD = f"{OUTPUT}override STEP = 1u;\n{MAIN} {{ y[i] = y[i] * 2u + STEP; }}"


@pytest.fixture
def webgpu(need):
    need("webgpu")
    return Device("webgpu")


def wgsl_job(text, **launch):
    return job(program(text, suffix=".wgsl"), {"y": zeros("u32", 8)}, **launch)


def refusal(device, given):
    with pytest.raises(SlangkitError) as raised:
        device.call("run", given)
    return raised.value.findings[0]


def test_each_launch_sees_the_one_before_and_has_its_own_overrides(webgpu):
    first, second = wgsl_job(ADD), wgsl_job(ADD, specialize={"STEP": 5})
    outcome = webgpu.call("run", Job(first.buffers, first.launches + second.launches))
    assert_array_equal(outcome.buffers["y"].view(np.uint32), 7)
    assert (outcome.form, outcome.hash) == ("", "")


def test_subgroups_are_adapted_for_naga_and_that_is_recorded(webgpu):
    if "subgroups" not in webgpu.info.features:
        pytest.skip("the adapter has no subgroups")
    text = f"enable subgroups;\n{OUTPUT}{MAIN} {{ y[i] = u32(subgroupElect()); }}"
    outcome = webgpu.call("run", wgsl_job(text))
    assert list(outcome.buffers["y"].view(np.uint32)[:4]) == [1, 0, 0, 0]
    assert outcome.form == naga.ADAPTED and len(outcome.hash) == 64


def test_adapting_keeps_lines_comments_and_other_directives():
    text = (
        "// enable subgroups;\nenable f16,\n subgroups;\ndiagnostic(off, subgroup_uniformity);\nx"
    )
    assert naga.adapt(text) == "// enable subgroups;\nenable f16;\n\n\nx"


def test_code_that_naga_refuses_is_an_error_at_its_line(webgpu):
    finding = refusal(webgpu, wgsl_job(f"{OUTPUT}{MAIN} {{\n let pass = 1u; y[i] = pass; }}"))
    assert (finding.kind, finding.location.line) == ("compile", 3)
    assert "reserved" in finding.message and finding.location.file.endswith(".wgsl")


def test_one_buffer_in_two_writable_bindings_is_refused_as_browsers_would(webgpu):
    built = program(kernel("RWStructuredBuffer<uint> x, y;", "x[i] = y[i];"))
    finding = refusal(webgpu, job(built, {"x": zeros("u32", 64)}, bind={"y": "x"}))
    assert finding.kind == "unsupported" and "two writable bindings" in finding.message


def test_it_times_each_repeat(webgpu):
    seconds = webgpu.call("time", wgsl_job(ADD), 3)
    assert len(seconds) == 3 and min(seconds) >= 0


def test_naga_places_errors_within_a_function(need):
    need("webgpu")
    worker = Worker("naga")
    try:
        assert catalog._check_in(worker, "fn f() {}") == []
        (finding,) = catalog._check_in(worker, "fn f() -> u32 {\n let a = 1u;\n return 1.0f;\n}")
    finally:
        worker.close()
    assert finding.location.line == 3 and "return" in finding.message
