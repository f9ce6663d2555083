"""The simulator, with every check on, beside Oclgrind with its own on one tiled matmul.

    python tests/benchmarks/simulator_speed.py

Each side is a whole command, from source to checked result, and is charged the CPU time of all
its processes. Oclgrind gets one thread, as the simulator has. Linux only.
"""

import argparse
import ctypes
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time

import numpy as np

SIZE = 128
SLANG = """
StructuredBuffer<float> a, b;
RWStructuredBuffer<float> c;
struct Push { uint size; };
[[vk::push_constant]] Push push;
groupshared float left[16][16], right[16][16];

[shader("compute")] [numthreads(16, 16, 1)]
void main(uint3 id : SV_DispatchThreadID, uint3 local : SV_GroupThreadID) {
    float sum = 0;
    for (uint tile = 0; tile < push.size; tile += 16) {
        left[local.y][local.x] = a[id.y * push.size + tile + local.x];
        right[local.y][local.x] = b[(tile + local.y) * push.size + id.x];
        GroupMemoryBarrierWithGroupSync();
        for (uint k = 0; k < 16; k++)
            sum += left[local.y][k] * right[k][local.x];
        GroupMemoryBarrierWithGroupSync();
    }
    c[id.y * push.size + id.x] = sum;
}
"""
OPENCL = """
kernel void matmul(global const float *a, global const float *b, global float *c, uint size) {
    local float left[16][16], right[16][16];
    uint x = get_global_id(0), y = get_global_id(1), lx = get_local_id(0), ly = get_local_id(1);
    float sum = 0;
    for (uint tile = 0; tile < size; tile += 16) {
        left[ly][lx] = a[y * size + tile + lx];
        right[ly][lx] = b[(tile + ly) * size + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint k = 0; k < 16; k++)
            sum += left[ly][k] * right[k][lx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[y * size + x] = sum;
}
"""
MANIFEST = """
version: 1
sources: [matmul.slang]
targets: [spirv]
tests:
  - kernel: matmul
    cases: [{size: SIZE, rows: ROWS}]
    buffers:
      a: {shape: [rows, size]}
      b: {shape: [size, size]}
      c: {shape: [rows, size], role: out}
    threads: [size, rows]
    reference: reference.py:matmul
    tolerance: {rtol: 1e-4, atol: 1e-4}
"""
PR_SET_CHILD_SUBREAPER = 36


def measure(command, folder, **environment):
    """CPU seconds, the largest process's peak in MB, and the output. Orphans are counted too."""
    with tempfile.TemporaryFile("w+") as output:
        env = {**os.environ, **environment}
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        used, failed = [], False
        while True:
            try:
                child, status, usage = os.wait4(-1, 0)
            except ChildProcessError:
                break
            used.append(usage)
            failed |= child == process.pid and status != 0
        output.seek(0)
        text = output.read()
    if failed:
        sys.exit(f"{command[0]} failed:\n{text[-2000:]}")
    return sum(u.ru_utime + u.ru_stime for u in used), max(u.ru_maxrss for u in used) / 1024, text


def oclgrind(folder):
    a, b = np.random.default_rng(0).integers(-4, 4, (2, SIZE, SIZE))
    inputs = [f"<size={m.size * 4} float>\n{' '.join(map(str, m.flat))}" for m in (a, b)]
    rest = [f"<size={a.size * 4} float noinit dump>", f"<size=4 uint> {SIZE}"]
    head = ["matmul.cl", "matmul", f"{SIZE} {SIZE} 1", "16 16 1"]
    (folder / "matmul.cl").write_text(OPENCL)
    (folder / "matmul.sim").write_text("\n".join([*head, *inputs, *rest]) + "\n")
    flags = ["--data-races", "--uninitialized", "--num-threads", "1"]
    seconds, peak, text = measure(["oclgrind-kernel", *flags, "matmul.sim"], folder)
    got = [float(line.split("=")[1]) for line in text.splitlines() if line.strip().startswith("c[")]
    np.testing.assert_array_equal(got, (a @ b).ravel())
    return seconds, peak


def slangkit(folder, rows):
    """With an empty cache, so that compiling counts."""
    (folder / "matmul.slang").write_text(SLANG)
    (folder / "reference.py").write_text("def matmul(a, b):\n    return a @ b\n")
    manifest = MANIFEST.replace("SIZE", str(SIZE)).replace("ROWS", str(rows))
    (folder / "matmul.yaml").write_text(manifest)
    command = [sys.executable, "-m", "slangkit", "test", "matmul.yaml", "-d", "sim"]
    # An installed package has its bytecode; a checkout gets it on the first run.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    with tempfile.TemporaryDirectory() as cache:
        seconds, peak, _ = measure(command, folder, SLANGKIT_CACHE_DIR=cache, **bytecode)
    return seconds, peak


def simulator_alone(rows):
    """In this process: decoding and running, without start-up and the Slang compiler."""
    from simulator import rig
    from slangkit.devices.sim import Simulator
    from slangkit.verify.running.job import run

    a, b = (np.random.default_rng(0).integers(-4, 4, (n, SIZE)).astype("f4") for n in (rows, SIZE))
    arrays, roles = {"a": a, "b": b, "c": np.zeros_like(a)}, {"a": "in", "b": "in", "c": "out"}
    groups = (SIZE // 16, rows // 16, 1)
    job = rig.job(SLANG, arrays, roles=roles, groups=groups, constants={"size": SIZE})
    # A new device has no pipeline yet, so decoding counts.
    device = Simulator()
    started = time.process_time()
    outcome = run(device, job)
    seconds = time.process_time() - started
    assert outcome.findings == ()
    np.testing.assert_array_equal(rig.arrays_of(outcome, arrays)["c"], a @ b)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many counts")
    repeats = range(parser.parse_args().repeats)
    if not shutil.which("oclgrind-kernel"):
        sys.exit("this needs Oclgrind: apt-get install oclgrind")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    sys.path[0] = str(pathlib.Path(__file__).parent.parent)
    scales = (1, 10, 100)
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        peer, peer_peak = min(oclgrind(folder) for _ in repeats)
        whole = [min(slangkit(folder, SIZE * scale) for _ in repeats) for scale in scales]
    alone = [min(simulator_alone(SIZE * scale) for _ in repeats) for scale in scales]
    print(f"Oclgrind, {SIZE**2:,} threads: {peer:.2f} s, {peer_peak:.0f} MB")
    for scale, (seconds, peak), inner in zip(scales, whole, alone, strict=True):
        print(
            f"slangkit test, {SIZE**2 * scale:,} threads: {seconds:.2f} s, {peak:.0f} MB;"
            f" the simulator alone {inner:.3f} s ({inner / alone[0]:.1f}x the first)"
        )
    print(f"faster than Oclgrind: {peer / whole[0][0]:.1f}x whole, {peer / alone[0]:.0f}x alone")


if __name__ == "__main__":
    main()
