"""Backward kernels, judged by differences of their forward kernels."""

import re

import pytest

from verify.trial_rig import TrialRig

SOURCE = """
import storage;

// A softmax over rows, through shared memory and byte-address buffers.
groupshared float part[64];
float total(uint lane, float value)
{
    GroupMemoryBarrierWithGroupSync();
    part[lane] = value;
    GroupMemoryBarrierWithGroupSync();
    float sum = 0;
    for (uint i = 0; i < 64; i++) sum += part[i];
    return sum;
}
[shader("compute"), numthreads(64, 1, 1)]
void soft(uint3 row: SV_GroupID, uint3 t: SV_GroupThreadID, ByteAddressBuffer x,
          RWByteAddressBuffer y, uniform uint n)
{
    float e = t.x < n ? exp(load_f32(x, row.x * n + t.x)) : 0, sum = total(t.x, e);
    if (t.x < n) store_f32(y, row.x * n + t.x, e / sum);
}
[shader("compute"), numthreads(64, 1, 1)]
void soft_back(uint3 row: SV_GroupID, uint3 t: SV_GroupThreadID, StructuredBuffer<float> y,
               StructuredBuffer<float> dy, RWStructuredBuffer<float> dx, uniform uint n,
               uniform uint fault)
{
    uint i = row.x * n + t.x;
    float inner = total(t.x, t.x < n - (fault == 1 ? 1 : 0) ? y[i] * dy[i] : 0);
    float gain = fault == 2 ? 0 : fault == 3 && i == 777 ? 1.01 : fault == 4 ? 1.002 : 1;
    if (t.x < n && !(fault == 5 && i == 500)) dx[i] = gain * y[i] * (dy[i] - inner);
}

// A loss with a kink and two inputs, summed by a float atomic.
[shader("compute"), numthreads(64, 1, 1)]
void loss(uint3 t: SV_DispatchThreadID, StructuredBuffer<float> x, StructuredBuffer<float2> w,
          RWStructuredBuffer<Atomic<float>> sum, uniform uint n)
{
    if (t.x < n) sum[0].add(max(x[t.x], 0) * w[0].x / n + w[0].y * w[0].y / n);
}
[shader("compute"), numthreads(1, 1, 1)]
void loss_back(StructuredBuffer<float> x, StructuredBuffer<float> w, StructuredBuffer<float> seed,
               RWStructuredBuffer<float> dx, RWStructuredBuffer<float> dw, uniform uint n,
               uniform uint fault)
{
    for (uint i = 0; i < n; i++)
    {
        dx[i] = x[i] > 0 || fault == 1 ? seed[0] * w[0] / n : 0;
        dw[0] += seed[0] * max(x[i], 0) / n;
    }
    dw[1] += seed[0] * w[1] * (fault == 2 ? 1 : 2);
}

[shader("compute"), numthreads(64, 1, 1)]
void cube(uint3 t: SV_DispatchThreadID, StructuredBuffer<half> x, RWStructuredBuffer<half> y)
{
    y[t.x] = x[t.x] * x[t.x] * x[t.x];
}
[shader("compute"), numthreads(64, 1, 1)]
void packed(uint3 t: SV_DispatchThreadID, ByteAddressBuffer x, RWByteAddressBuffer y)
{
    store_bf16(y, t.x, pow(load_bf16(x, t.x), 3));
}
[shader("compute"), numthreads(64, 1, 1)]
void racy(uint3 t: SV_DispatchThreadID, StructuredBuffer<half> x, RWStructuredBuffer<half> y)
{
    y[t.x / 2] = x[t.x];
}
[shader("compute"), numthreads(64, 1, 1)]
void cube_back(uint3 t: SV_DispatchThreadID, StructuredBuffer<half> x, StructuredBuffer<half> dy,
               RWStructuredBuffer<half> dx, uniform float factor)
{
    dx[t.x] = half(factor) * x[t.x] * x[t.x] * dy[t.x];
}

// Outputs and slopes that are far from 1, in the way that `kind` picks.
[shader("compute"), numthreads(64, 1, 1)]
void far(uint3 t: SV_DispatchThreadID, StructuredBuffer<float> x, RWStructuredBuffer<float> y,
         uniform uint kind)
{
    float v = x[t.x], mask = t.x % 4 == 0 ? -1e9 : 0;
    float all[] = { mask < 0 ? mask : 2 * v, 2 * v + 1e5, 1e-7 * v * v, exp(6 * v), 2 * v + mask };
    y[t.x] = all[kind];
}
[shader("compute"), numthreads(64, 1, 1)]
void far_back(uint3 t: SV_DispatchThreadID, StructuredBuffer<float> x, StructuredBuffer<float> dy,
              RWStructuredBuffer<float> dx, uniform uint kind, uniform float gain)
{
    float v = x[t.x], all[] = { t.x % 4 == 0 ? 0 : 2, 2, 2e-7 * v, 6 * exp(6 * v), 2 };
    dx[t.x] = all[kind] * dy[t.x] * (kind == 3 && v > 0 ? 1 : gain);
}
"""
HALVES = "x: {shape: [128], dtype: f16, fill: {uniform: [0.5, 2]}}"
CUBE = f"""threads: 128, reference: sim,
    buffers: {{{HALVES}, y: {{shape: [128], dtype: f16, role: out}}}}"""
CUBE_BACK = f"""kernel: cube_back, cases: [{{factor: 3}}], threads: 128, buffers: {{{HALVES},
    dy: {{shape: [128], dtype: f16}}, dx: {{shape: [128], dtype: f16, role: out}}}}"""


def cube_back(kernel="cube", inputs="{x: dx}", outputs="{y: dy}"):
    return f"{CUBE_BACK}, gradient_of: {{kernel: {kernel}, inputs: {inputs}, outputs: {outputs}}}"


TESTS = {
    "soft": """kernel: soft, cases: [{rows: 2, n: 5}], groups: rows, reference: sim,
        buffers: {x: {shape: [rows, n]}, y: {shape: [rows, n], role: out}}""",
    "soft_back": """kernel: soft_back, cases: [{rows: 30, n: 50, fault: 0, size: 1}], groups: rows,
        buffers: {y: {shape: [rows, n]}, dy: {shape: [rows, n], fill: {uniform: [-size, size]}},
                  dx: {shape: [rows, n], role: out}},
        gradient_of: {kernel: soft, inputs: {x: dx}, outputs: {y: dy}}""",
    "loss": """kernel: loss, cases: [{n: 5}], threads: n, reference: sim,
        buffers: {x: {shape: [n]}, w: {shape: [2]}, sum: {shape: [1], role: inout}}""",
    "loss_back": """kernel: loss_back, cases: [{n: 100, fault: 0}], threads: 1,
        buffers: {x: {shape: [n]}, w: {shape: [2]}, seed: {shape: [1]},
                  dx: {shape: [n], role: out}, dw: {shape: [2], role: inout}},
        gradient_of: {kernel: loss, inputs: {x: dx, w: dw}, outputs: {sum: seed}}""",
    **{name: f"kernel: {name}, {CUBE}" for name in ("cube", "racy")},
    "packed": f"kernel: packed, {CUBE.replace('f16', 'bf16')}",
    **{f"of {name}": cube_back(name) for name in ("cube", "packed", "racy", "cub")},
    "far": """kernel: far, cases: [{kind: 0}], threads: 192, reference: sim,
        buffers: {x: {shape: [192]}, y: {shape: [192], role: out}}""",
    "far_back": """kernel: far_back, cases: [{kind: 0, gain: 1}], threads: 192,
        buffers: {x: {shape: [192]}, dy: {shape: [192]}, dx: {shape: [192], role: out}},
        gradient_of: {kernel: far, inputs: {x: dx}, outputs: {y: dy}}""",
    "no such input": cube_back(inputs="{z: dx}"),
    "another size": cube_back("soft"),
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = TrialRig(tmp_path_factory.mktemp("gradients"), {"k.slang": SOURCE}, TESTS)
    yield rig
    rig.close()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("soft_back", {}),
        ("soft_back", {"n": 1}),
        ("soft_back", {"size": 1e-9}),
        ("soft_back", {"_scale": 10}),
        ("soft_back", {"rows": 0}),
        ("loss_back", {}),
        ("loss_back", {"_hard": "zeros+ties"}),
        ("of cube", {}),
        *(("far_back", {"kind": kind}) for kind in range(4)),
    ],
)
def test_a_right_gradient_passes(rig, name, values):
    assert rig.faults(name, **values) == []


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("soft_back", {"fault": 1}, "mismatch: .* of 'dx' are wrong"),
        ("soft_back", {"fault": 2}, "mismatch: .* of 'dx' are wrong"),
        ("soft_back", {"fault": 2, "size": 1e-9}, "mismatch: .* of 'dx' are wrong"),
        ("soft_back", {"fault": 3, "size": 10}, r"mismatch: 1 of 1,500 .* dx\[15, 27\] is"),
        ("soft_back", {"fault": 4, "size": 10}, "mismatch: .* of 'dx' are wrong"),
        ("soft_back", {"fault": 5}, r"unwritten: .*dx\[10, 0\]"),
        ("loss_back", {"fault": 1}, "mismatch: .* of 'dx' are wrong"),
        ("loss_back", {"fault": 2}, r"mismatch: 1 of 2 .* dw\[1\] is"),
        *(("far_back", {"kind": kind, "gain": 1.1}, "mismatch: .* 'dx'") for kind in range(5)),
        ("of cube", {"factor": 2.8}, "mismatch: .* of 'dx' are wrong"),
    ],
)
def test_a_wrong_gradient_fails_at_an_element(rig, name, values, expected):
    (fault,) = rig.faults(name, **values)
    assert re.match(expected, fault), fault


@pytest.mark.parametrize("device", ["vulkan", "slangpy", "webgpu"])
def test_the_backward_kernel_runs_on_other_devices(rig, need, device):
    need(device)
    assert rig.faults("soft_back", device) == []
    assert rig.faults("soft_back", device, fault=1)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("of packed", {"factor": 0}, "unsupported: .* do not follow a small step in 'x'"),
        ("far_back", {"kind": 4}, "unsupported: .* do not follow a small step in 'x'"),
        ("of racy", {}, "race: "),
        ("of cub", {}, "usage: no test runs 'cub'"),
        ("no such input", {}, "usage: the test of 'cube' has no input buffer .* 'z'"),
        ("another size", {}, r"usage: 'x' has the shape \[2, 5\], but its gradient 'dx' \[128\]"),
    ],
)
def test_a_gradient_that_cannot_be_judged_is_no_pass(rig, name, values, expected):
    assert re.match(expected, rig.faults(name, **values)[0])
