"""What lowering costs: Slang kernels on a heap, against the same in WGSL with plain bindings.

Both run on the `webgpu` device in alternating rounds, timed by the GPU, and must agree.
Exits 1 if a ratio is over the limit. On a software driver, try `--size 128`.
"""

import argparse
import pathlib
import statistics
import sys
import tempfile

import numpy as np

sys.path.insert(0, str(pathlib.Path(__file__).parent.parent))

from lowering.harness import job
from slangkit.devices import catalog
from slangkit.verify.running.job import run, time
from support import program

LIMIT, ROUNDS, REPEATS = 1.15, 3, 15
SLANG_HEAD = """
struct Push { uint a_index; uint b_index; uint c_index; uint n; };
[[vk::push_constant]] Push push;
RWByteAddressBuffer heap[];
float load(uint slot, uint i) { return asfloat(heap[slot].Load(i * 4)); }
void store(uint slot, uint i, float value) { heap[slot].Store(i * 4, asuint(value)); }
"""
WGSL_HEAD = """
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;
"""
MATMUL = (
    """
groupshared float left[16][16], right[16][16];
[shader("compute")] [numthreads(16, 16, 1)]
void main(uint3 id : SV_DispatchThreadID, uint3 t : SV_GroupThreadID) {
    uint n = push.n;
    float sum = 0;
    for (uint start = 0; start < n; start += 16) {
        left[t.y][t.x] = load(push.a_index, id.y * n + start + t.x);
        right[t.y][t.x] = load(push.b_index, (start + t.y) * n + id.x);
        GroupMemoryBarrierWithGroupSync();
        for (uint k = 0; k < 16; k++) sum += left[t.y][k] * right[k][t.x];
        GroupMemoryBarrierWithGroupSync();
    }
    store(push.c_index, id.y * n + id.x, sum);
}
""",
    """
var<workgroup> left: array<array<f32, 16>, 16>;
var<workgroup> right: array<array<f32, 16>, 16>;
@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) t: vec3u) {
    var sum = 0.0;
    for (var start = 0u; start < n; start += 16u) {
        left[t.y][t.x] = a[id.y * n + start + t.x];
        right[t.y][t.x] = b[(start + t.y) * n + id.x];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) { sum += left[t.y][k] * right[k][t.x]; }
        workgroupBarrier();
    }
    c[id.y * n + id.x] = sum;
}
""",
)
ELEMENTWISE = (
    """
[shader("compute")] [numthreads(256, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    uint i = id.y * push.n + id.x;
    if (id.x < push.n) store(push.c_index, i, 2 * load(push.a_index, i) + load(push.b_index, i));
}
""",
    """
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = id.y * n + id.x;
    if id.x < n { c[i] = 2.0 * a[i] + b[i]; }
}
""",
)


def measure(device, sources, n, groups, folder):
    """The median seconds of the lowered kernel, and of the plain one."""
    rng = np.random.default_rng(0)
    buffers = {name: rng.random((n, n), np.float32) for name in "abc"}
    constants = {"a_index": 0, "b_index": 1, "c_index": 2, "n": n}
    jobs = []
    for name, text in (("k.slang", SLANG_HEAD + sources[0]), ("k.wgsl", WGSL_HEAD + sources[1])):
        (folder / name).write_text(text, encoding="utf-8")
        jobs.append(
            job(program(folder / name, "wgsl"), buffers, groups=groups, constants=constants)
        )
    lowered, plain = (run(device, each).buffers["c"].view(np.float32) for each in jobs)
    if not np.allclose(lowered, plain, rtol=1e-4) or np.array_equal(plain, buffers["c"].ravel()):
        sys.exit("the two kernels disagree, or wrote nothing")
    times = [[], []]
    for _ in range(ROUNDS):
        for seconds, each in zip(times, jobs, strict=True):
            seconds += time(device, each, REPEATS)[2:]
    return [statistics.median(seconds) for seconds in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="the matmul's side; 16 divides it")
    n = parser.parse_args().size
    device = catalog.open_device("webgpu")
    print(f"{device.info.adapter}, {device.info.driver}")
    works = {
        f"matmul {n}^3": (MATMUL, n, (n // 16, n // 16, 1)),
        f"elementwise {2 * n}^2": (ELEMENTWISE, 2 * n, (-(-2 * n // 256), 2 * n, 1)),
    }
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name, work in works.items():
            lowered, plain = measure(device, *work, pathlib.Path(folder))
            ratios.append(lowered / plain)
            print(f"{name}: lowered {lowered * 1e3:.3f} ms, plain {plain * 1e3:.3f} ms", end=", ")
            print(f"{ratios[-1]:.2f}x (limit {LIMIT}x)")
    return max(ratios) > LIMIT


if __name__ == "__main__":
    sys.exit(main())
