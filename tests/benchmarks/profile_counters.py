"""What `slangkit profile` counts, beside what Nsight Compute reads from an NVIDIA GPU.

    python tests/benchmarks/profile_counters.py [--patterns]

Its figures are the L1 cache's hardware counters, for loads and stores together.
"""

import argparse
import csv
import json
import pathlib
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

SLANGKIT = [sys.executable, "-m", "slangkit"]
SECTORS = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st")]
CONFLICTS = [f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")]

KERNEL = """
StructuredBuffer<{of}> x;
RWStructuredBuffer<{of}> y;
{shared}
[shader("compute")] [numthreads({threads})]
void {name}(uint3 id : SV_DispatchThreadID, uint3 t : SV_GroupThreadID, uint3 g : SV_GroupID,
        uniform uint n) {{
    {body}
}}
"""
TRANSPOSE = """
    for (uint i = 0; i < 32; i += 8)
        tile[t.y + i][t.x] = x[(g.y * 32 + t.y + i) * n + id.x];
    GroupMemoryBarrierWithGroupSync();
    for (uint i = 0; i < 32; i += 8)
        y[(g.x * 32 + t.y + i) * n + g.y * 32 + t.x] = tile[t.x][t.y + i];
"""
MATMUL_NAIVE = """
    float sum = 0;
    for (uint k = 0; k < n; k++)
        sum += x[id.x * n + k] * x[(n + k) * n + id.y];
    y[id.x * n + id.y] = sum;
"""
MATMUL_TILED = """
    float sum = 0;
    for (uint first = 0; first < n; first += 16) {
        left[t.x][t.y] = x[id.y * n + first + t.x];
        right[t.y][t.x] = x[(n + first + t.y) * n + id.x];
        GroupMemoryBarrierWithGroupSync();
        for (uint k = 0; k < 16; k++)
            sum += left[k][t.y] * right[k][t.x];
        GroupMemoryBarrierWithGroupSync();
    }
    y[id.y * n + id.x] = sum;
"""
SUM_NAIVE = """
    part[t.x] = x[2 * id.x] + x[2 * id.x + 1];
    for (uint step = 1; step < 256; step *= 2) {
        GroupMemoryBarrierWithGroupSync();
        uint at = 2 * step * t.x;
        if (at < 256)
            part[at] += part[at + step];
    }
    if (t.x == 0)
        y[g.x] = part[0];
"""
SUM_TUNED = """
    part[t.x] = x[512 * g.x + t.x] + x[512 * g.x + 256 + t.x];
    for (uint step = 128; step > 0; step /= 2) {
        GroupMemoryBarrierWithGroupSync();
        if (t.x < step)
            part[t.x] += part[t.x + step];
    }
    if (t.x == 0)
        y[g.x] = part[0];
"""
#: Which element each lane takes. They try the rules one at a time.
PATTERNS = {
    "same": "n - 1",
    "next": "t.x + 1",
    "pairs": "t.x / 2",
    "pairs_apart": "t.x / 2 * 2",
    "alternate": "t.x / 4 * 2 + t.x % 2",
    "halves": "t.x % 16",
    "quarters": "t.x % 8",
    "blocks": "t.x / 8 * 16",
    "stride_2": "t.x * 2",
    "stride_8": "t.x * 8",
    "scattered": "t.x * t.x * 7 % 251",
}


def kernel(name, body, shared="", of="float", threads="32, 1, 1", **test):
    return name, KERNEL.format(name=name, body=body, shared=shared, of=of, threads=threads), test


def kernels():
    square = {"threads": "32, 8, 1", "n": 256, "inputs": 256**2, "outputs": 256**2}
    body = "y[id.x * n + id.y] = x[id.y * n + id.x];"
    yield kernel("transpose_naive", body, groups=[8, 32], **square)
    for name, width in (("transpose_tiled", 32), ("transpose_padded", 33)):
        shared = f"groupshared float tile[32][{width}];"
        yield kernel(name, TRANSPOSE, shared, groups=[8, 8], **square)
    matmul = {"threads": "16, 16, 1", "n": 128, "inputs": 2 * 128**2, "outputs": 128**2}
    yield kernel("matmul_naive", MATMUL_NAIVE, groups=[8, 8], **matmul)
    shared = "groupshared float left[16][16], right[16][16];"
    yield kernel("matmul_tiled", MATMUL_TILED, shared, groups=[8, 8], **matmul)
    sums = {"threads": "256, 1, 1", "n": 0, "inputs": 512 * 64, "outputs": 64, "groups": [64]}
    for name, body in (("sum4_naive", SUM_NAIVE), ("sum4_tuned", SUM_TUNED)):
        yield kernel(name, body, "groupshared float4 part[256];", "float4", **sums)


def patterns():
    """Each reads a buffer and shared memory by its pattern, in 32, 64 and 128 bits."""
    for of in ("float", "float2", "float4"):
        for name, index in PATTERNS.items():
            body = f"""
                for (uint i = 0; i < 256; i += 32)
                    part[i + t.x] = x[i + t.x];
                GroupMemoryBarrierWithGroupSync();
                y[id.x] = part[{index}] + x[256 + ({index})];"""
            test = {"n": 1, "inputs": 512, "outputs": 32 * 16, "groups": [16]}
            yield kernel(f"{of}_{name}", body, f"groupshared {of} part[256];", of, **test)


def write_project(folder, chosen):
    tests = []
    for name, source, test in chosen:
        (folder / f"{name}.slang").write_text(source)
        buffers = {
            "x": {"shape": [test["inputs"]], "dtype": "record"},
            "y": {"shape": [test["outputs"]], "dtype": "record", "role": "out"},
        }
        tests.append(
            {
                "kernel": name,
                "constants": {"n": test["n"]},
                "buffers": buffers,
                "groups": test["groups"],
                "reference": "sim",
                "tolerance": {"rtol": 1e-4, "atol": 1e-4},
            }
        )
    manifest = {"version": 1, "sources": ["*.slang"], "tests": tests}
    (folder / "m.yaml").write_text(json.dumps(manifest, indent=1))


def output_of(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def simulated(folder, name):
    command = [*SLANGKIT, "profile", name, "m.yaml", "--json", "-"]
    return json.loads(output_of(command, folder))["total"]


def measured(folder):
    """By kernel and metric, of each kernel's first launch."""
    metrics = ",".join([*SECTORS, *CONFLICTS])
    profiler = ["ncu", "--clock-control", "none", "--target-processes", "all", "--metrics", metrics]
    test = [*SLANGKIT, "test", "m.yaml", "-d", "nvrtc", "--timeout", "600"]
    output_of([*profiler, "--export", "counters", *test], folder)
    table = ["--csv", "--print-units", "base", "--page", "raw"]
    text = output_of(["ncu", "--import", "counters.ncu-rep", *table], folder)
    found = {}
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        found.setdefault(row["Kernel Name"].partition("(")[0], row)
    return found


def difference(ours, theirs):
    return f"{ours / theirs - 1:+.1%}" if theirs else "+0.0%" if not ours else "n/a"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--patterns", action="store_true", help="also try each rule by itself")
    chosen = [*kernels(), *(patterns() if parser.parse_args().patterns else ())]
    if not shutil.which("ncu"):
        sys.exit("this needs Nsight Compute, and an NVIDIA GPU whose counters it may read")
    names = [name for name, _, _ in chosen]
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(8) as pool:
        write_project(folder := pathlib.Path(temporary), chosen)
        theirs = measured(folder)
        ours = list(pool.map(lambda name: simulated(folder, name), names))
    print(theirs[names[0]].get("device__attribute_display_name", ""))
    line = "{:<20}" + "{:>10}" * 6
    print(line.format("", "sectors", "ncu", "", "conflicts", "ncu", ""))
    for name, total in zip(names, ours, strict=True):
        cells = []
        for key, metrics in (("sectors", SECTORS), ("bank_conflicts", CONFLICTS)):
            counted = sum(int(theirs[name][metric].replace(",", "")) for metric in metrics)
            cells += [total[key], counted, difference(total[key], counted)]
        print(line.format(name, *cells))


if __name__ == "__main__":
    main()
