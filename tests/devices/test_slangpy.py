"""slangpy's devices compile the build's sources with the build's flags, or say why they cannot."""

from types import SimpleNamespace

import numpy as np
import pytest

import slangkit
from lowering.harness import Device, job, kernel, program, zeros
from slangkit.compiler.overlay import Overlay
from slangkit.core.findings import SlangkitError
from slangkit.devices.slangpy import faults
from slangkit.tuning.bench import open_devices
from support import write

RESULT = "RWStructuredBuffer<uint> result;"


@pytest.fixture(params=["slangpy", "cuda"])
def through_slangpy(request, need):
    need(request.param)
    return Device(request.param)


def result_of(device, source, flags=(), **launch):
    return device.run(source, {"result": zeros("u32", 64)}, flags, **launch)["result"][0]


def refusal_of(device, source, flags=(), **launch):
    with pytest.raises(SlangkitError) as raised:
        result_of(device, source, flags, **launch)
    (finding,) = raised.value.findings
    assert finding.kind == "unsupported"
    return finding


@pytest.mark.parametrize("flags", [("-DN=7",), ("-D", "N=7", "-O3", "-fp-mode", "fast", "-g")])
def test_flags_reach_the_compiler(through_slangpy, flags):
    assert result_of(through_slangpy, kernel(RESULT, "result[i] = N;"), flags) == 7


@pytest.mark.parametrize(("order", "second"), [("row", 1), ("column", 2)])
def test_the_matrix_layout_reaches_the_compiler(through_slangpy, order, second):
    source = kernel(f"{RESULT} StructuredBuffer<float2x2> m;", "result[i] = uint(m[0][0][1]);")
    buffers = {"result": zeros("u32", 64), "m": np.arange(4, dtype="f4")}
    after = through_slangpy.run(source, buffers, (f"-matrix-layout-{order}-major",))
    assert after["result"][0] == second


@pytest.mark.parametrize("flags", [("-disable-short-circuit",), ("-denorm-mode-fp32", "ftz")])
def test_any_other_flag_is_named(through_slangpy, flags):
    finding = refusal_of(through_slangpy, kernel(RESULT, "result[i] = 1;"), flags)
    assert finding.message == f"slangpy cannot be given the flag {' '.join(flags)}"


def test_another_stage_in_the_file_is_no_obstacle(tmp_path, need):
    need("slangpy")
    sibling = """
        struct Point { float size : SV_PointSize; };
        [shader("fragment")] float4 shade(Point p) : SV_Target { return 1; }
    """
    write(tmp_path, {"k.slang": kernel(RESULT + sibling, "result[i] = 3;")})
    with slangkit.load(tmp_path) as registry:
        out = {"result": slangkit.Out(64, "u32")}
        assert registry.kernel("k").run(out, threads=64, device="slangpy")["result"][0] == 3


def test_it_runs_the_snapshot_and_says_that_this_is_not_what_ships(through_slangpy):
    built = program(kernel(RESULT, "result[i] = 41 + 1;"), through_slangpy.target)
    with open(built.source.unit.source, "w", encoding="utf-8") as file:
        file.write("this is no longer Slang")
    outcome = through_slangpy.call("run", job(built, {"result": zeros("u32", 64)}))
    assert outcome.buffers["result"].view("u4")[0] == 42
    assert "slangpy" in outcome.form and len(outcome.hash) == 64


def test_an_explicit_offset_is_a_named_skip_at_its_line(need):
    need("slangpy")
    block = "struct P { [[vk::offset(16)]] uint n; };\n[[vk::push_constant]] P p;"
    source = kernel(f"{RESULT}\n{block}", "result[i] = p.n;")
    finding = refusal_of(Device("slangpy"), source, constants={"n": 1})
    assert "vk::offset" in finding.message and finding.location.line == 2


def test_the_precise_mode_is_a_named_skip(need):
    need("slangpy")
    source = kernel(RESULT, "result[i] = 1;")
    assert "`precise`" in refusal_of(Device("slangpy"), source, ("-fp-mode", "precise")).message


def test_a_default_that_names_another_constant_does_not_follow_it(through_slangpy):
    constants = "[vk::constant_id(0)] const uint A = 2; [vk::constant_id(1)] const uint B = A;"
    source = kernel(RESULT + constants, "result[i] = 10 * A + B;")
    assert result_of(through_slangpy, source, specialize={"A": 5}) == 52


def test_a_subgroup_size_that_cannot_be_had_is_a_named_skip(through_slangpy):
    source = kernel(RESULT, "result[i] = WaveActiveSum(1u);", threads=128)
    source = source.replace("[numthreads", "[WaveSize(128)] [numthreads")
    assert "requires subgroups of 128" in refusal_of(through_slangpy, source).message


@pytest.mark.parametrize(
    ("store", "fault"),
    [
        ("b.Store<uint8_t>(i, b.Load<uint8_t>(0) + b.Load<uint8_t>(1));", "four bytes wide"),
        ("b.Store<int16_t>(2 * i, int16_t(i) * int16_t(3));", "four bytes wide"),
        ("b.Store<int16_t>(2 * i, -int16_t(i));", "four bytes wide"),
        ("b.Store<uint16_t>(2 * i, uint16_t(i) & b.Load<uint16_t>(0));", "four bytes wide"),
        ("b.Store<int16_t>(2 * i, int16_t(i));", None),
        ("half h = b.Load<half>(0), sum = h + h; b.Store<half>(2 * i, sum);", "byte by byte"),
        ("b.Store<float>(4 * i, float(b.Load<half>(0)) + 1);", None),
    ],
)
@pytest.mark.parametrize("writer", ["slang", "slangkit"])
def test_cuda_that_needs_a_repair_is_a_named_skip(store, fault, writer):
    head = f'import attributes; RWByteAddressBuffer b; [cuda_writer("{writer}")]'
    built = program(kernel(head, store), "cuda")
    if fault:
        with pytest.raises(SlangkitError, match=fault):
            faults.refuse_known(built, "cuda", None)
    else:
        assert faults.refuse_known(built, "cuda", None) is None


def adapter(name):
    model, info = SimpleNamespace(name="sm_6_7"), SimpleNamespace(adapter_name=name)
    return SimpleNamespace(supported_shader_model=model, info=info)


def test_an_unused_combined_sampler_is_taken_away_or_is_a_named_skip_on_nvidia():
    def combined(built):
        return tuple(faults.unused_combined_samplers(built.interface))

    head = "Sampler2D<float4> a, b; SamplerCube skies[2]; struct S { Sampler2D c; }; S s;"
    source = kernel(head + RESULT, "result[i] = 1;")
    plain = program(source, "spirv")
    assert sorted(combined(plain)) == ["a", "b", "c", "skies"]
    assert combined(program(Overlay(handles=combined(plain))(source), "spirv")) == ()
    assert faults.refuse_known(plain, "vulkan", adapter("NVIDIA H200")) is None
    hidden = program(kernel("typealias T = Sampler2D; T t;" + RESULT, "result[i] = 1;"), "spirv")
    with pytest.raises(SlangkitError, match="leaves the combined sampler 't' null"):
        faults.refuse_known(hidden, "vulkan", adapter("NVIDIA H200"))
    assert faults.refuse_known(hidden, "vulkan", adapter("llvmpipe")) is None


def test_a_buffer_chosen_at_run_time_is_a_named_skip_on_nvidia_alone():
    head = "RWStructuredBuffer<uint> a, b, heap[2];"
    chosen = program(kernel(head, "var x = a; if (group == 1) x = b; x[i] = 1;"), "spirv")
    with pytest.raises(SlangkitError, match="NVIDIA's driver misreads") as raised:
        faults.refuse_known(chosen, "vulkan", adapter("NVIDIA H200"))
    assert raised.value.findings[0].kind == "unsupported"
    assert faults.refuse_known(chosen, "vulkan", adapter("llvmpipe")) is None
    indexed = program(kernel(head, "heap[group][i] = 1;"), "spirv")
    assert faults.refuse_known(indexed, "vulkan", adapter("NVIDIA H200")) is None


def test_it_is_timed_only_when_asked():
    class Opens:
        def open(self, names, required):
            self.devices = list(names)

    open_devices(runner := Opens(), [])
    assert runner.devices == ["vulkan", "webgpu", "cuda", "nvrtc"]
    open_devices(runner, ["slangpy"])
    assert runner.devices == ["slangpy"]
