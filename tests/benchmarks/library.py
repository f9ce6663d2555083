"""The kernel library against its peers, on an NVIDIA GPU with PyTorch installed.

    python tests/benchmarks/library.py [-d DEVICE]... [WORK]...

slangkit launches and times each kernel at its manifest's `bench` case, after its tests pass on that
device. The peer is timed by the same function, in turns with it. Prints a Markdown table, and for
the work `gemm-shapes` a second one.
"""

import argparse
import itertools
import pathlib
import statistics
import sys
import time
from concurrent.futures import wait
from functools import partial

import torch

from slangkit.compiler.validators import Validators
from slangkit.core.targets import OPTIONAL_VALIDATORS
from slangkit.registry.project import Project
from slangkit.report.timings import arithmetic, bandwidth, duration
from slangkit.tuning.bench import bench, open_devices
from slangkit.tuning.timing import Pace, draw_ahead, sample
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.running.runner import Runner

MANIFESTS = pathlib.Path(__file__).parents[2] / "manifests"
GIB = 1 << 30
ROUNDS = 3
STEADY = Pace()
#: Over before the card's power limit lowers its clock.
BURST = Pace(seconds=0.01, warm_up=0.001)
#: slangkit uploads before it times, and the card cools meanwhile. The peer rests as well.
REST = 0.2


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device="cuda")


def copy(case):
    source, target = random(GIB // 4), random(GIB // 4)
    return lambda: target.copy_(source), 2 * GIB


def topk(case):
    rows = random(case["rows"], case["row_width"])
    return lambda: torch.topk(rows, case["k"]), rows.nbytes


def product(m, n, k, dtype):
    a, b, c = (random(*shape, dtype=dtype) for shape in ((m, k), (k, n), (m, n)))
    return lambda: torch.mm(a, b, out=c), a.nbytes + b.nbytes + c.nbytes


def cublas_f32(case):
    torch.set_float32_matmul_precision("highest")
    return product(case["rows"], case["columns"], case["inner"], torch.float32)


def cublas_f16(case):
    return product(case["m"], case["n"], case["k"], torch.float16)


WORK = {
    "gemm-wgmma": ("linalg.gemm.wgmma.f16", cublas_f16, STEADY),
    "gemm-wgmma-burst": ("linalg.gemm.wgmma.f16", cublas_f16, BURST),
    "gemm-mma": ("linalg.gemm.mma.f16", cublas_f16, STEADY),
    "gemm-mma-burst": ("linalg.gemm.mma.f16", cublas_f16, BURST),
    "gemm-coopmat": ("linalg.gemm.coopmat.f16", cublas_f16, STEADY),
    "bmm-register": ("linalg.bmm.register.f32", cublas_f32, STEADY),
    "bmm-tiled": ("linalg.bmm.tiled.f32", cublas_f32, STEADY),
    "bmm-naive": ("linalg.bmm.naive.f32", cublas_f32, STEADY),
    "top_k": ("matrix.top_k.generic.f32", topk, STEADY),
    "elementwise": ("math.elementwise.generic.f32", copy, STEADY),
    "reduce": ("reduction.reduce.generic.f32", copy, STEADY),
    "dot": ("reduction.dot.generic.f32", copy, STEADY),
    "transpose": ("matrix.transpose.generic.f32", copy, STEADY),
    "tril": ("matrix.tril.generic.f32", copy, STEADY),
}
#: `gemm` on nvrtc at other m, n and k, with the same parameters.
SHAPED = [f"linalg.gemm.{variant}.f16" for variant in ("coopmat", "mma", "wgmma")]
SHAPES = [(1024, 1024, 1024), (8192, 8192, 8192), (256, 8192, 8192), (8192, 8192, 256)]


def time_peer(peer, case, pace):
    """The faster of two ways: as a graph, like the nvrtc device, and call by call.

    In a graph, a copy goes to a copy engine that cannot fill the memory's bandwidth.
    """

    def timed(as_graph, copies, repeats):
        calls = [peer(case)[0] for _ in range(copies)]

        def repeat():
            for call in calls:
                call()

        repeat()
        if as_graph:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                repeat()
        torch.cuda.synchronize()
        time.sleep(REST)
        events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
        events[0].record()
        for event in events[1:]:
            graph.replay() if as_graph else repeat()
            event.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1000 for start, end in itertools.pairwise(events)]

    size = peer(case)[1]
    return min(sample(partial(timed, way), size, pace).seconds for way in (True, False))


def figure(peer, measured, seconds):
    if peer is topk:
        return duration(seconds)
    return (
        bandwidth(measured.bytes / seconds)
        if peer is copy
        else arithmetic(measured.flops / seconds)
    )


def compare(runner, subject, peer, pace, results):
    """One row's cells: the peer, then each device. `results` are those of the kernels' tests."""
    case = subject.test.bench.cases[0]
    verdicts = {
        device: {r.verdict for r in results if (r.kernel, r.device) == (subject.kernel.id, device)}
        for device in runner.devices
    }
    ours = {device: [] for device, seen in verdicts.items() if seen == {"pass"}}
    trials = filter(None, (runner.prepare(subject, device, case).trial for device in ours))
    wait([runner.pools[t.device].submit(draw_ahead, t, timeout=t.timeout) for t in trials])
    theirs = []
    # Tensor cores run at the power limit, so their pace moves with the card's temperature.
    for _ in range(ROUNDS if peer is cublas_f16 and len(ours) == 1 else 1):
        theirs.append(time_peer(peer, case, pace))
        for device, measurements in ours.items():
            measurements.append(bench(runner, subject, device, case, pace))
    peer_seconds, peer_cell, cells = statistics.median(theirs), "", []
    for device, seen in verdicts.items():
        if not (timed := [one for one in ours.get(device, ()) if one.timing]):
            stopped = [f.message for one in ours.get(device, ()) for f in one.findings]
            cells.append("-" if seen == {"skip"} else f"failed: {[*stopped, 'its tests'][0]}")
            continue
        seconds, first = statistics.median(one.timing.seconds for one in timed), timed[0]
        # A copy is compared by bytes in a second; the other peers do the same work.
        equal = peer_seconds * first.bytes / (2 * GIB) if peer is copy else peer_seconds
        ratio = f"{equal / seconds:.1f}x" if peer is topk else f"{equal / seconds:.1%}"
        cells.append(f"{figure(peer, first, seconds)}, {ratio}")
        peer_cell = f"{peer.__name__}, {figure(peer, first, equal)}"
    return [peer_cell, *cells]


def print_work(runner, subjects, work, results):
    """Gives whether a kernel failed."""
    print("\n| Work | Peer |", " | ".join(f"`{device}`" for device in runner.devices), "|")
    print("|---" * (2 + len(runner.devices)) + "|")
    failed = False
    for name, (kernel, peer, pace) in work.items():
        cells = compare(runner, subjects[kernel], peer, pace, results)
        failed |= any(cell.startswith("failed") for cell in cells)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    return failed


def print_shapes(runner, subjects, results):
    """Gives whether a kernel failed."""
    verdicts = {r.verdict for r in results if r.kernel in SHAPED and r.device == "nvrtc"}
    if verdicts != {"pass"}:
        print("\ngemm-shapes needs every gemm to pass on nvrtc")
        return True
    print("\n| m x n x k | cuBLAS f16 |", " | ".join(f"`{kernel}`" for kernel in SHAPED), "|")
    print("|---" * (2 + len(SHAPED)) + "|")
    for m, n, k in SHAPES:
        case = {"batch": 1, "m": m, "n": n, "k": k, "splits": 1}
        ours = [bench(runner, subjects[kernel], "nvrtc", case, STEADY) for kernel in SHAPED]
        theirs = time_peer(cublas_f16, case, STEADY)
        shares = " | ".join(f"{theirs / one.timing.seconds:.1%}" for one in ours)
        print(f"| {m} x {n} x {k} | {arithmetic(2 * m * n * k / theirs)} | {shares} |", flush=True)
    return False


def main():
    known = [*WORK, "gemm-shapes"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", nargs="*", metavar="WORK", help=f"of {', '.join(known)}")
    parser.add_argument("-d", "--device", action="append", help="default: nvrtc, vulkan, webgpu")
    given = parser.parse_args()
    if unknown := set(given.work) - set(known):
        parser.error(f"unknown work: {', '.join(unknown)}")
    devices = given.device or ["nvrtc", "vulkan", "webgpu"]
    work = {name: WORK[name] for name in given.work or WORK if name in WORK}
    with_shapes = "gemm-shapes" in given.work or (not given.work and "nvrtc" in devices)
    kernels = [kernel for kernel, _, _ in work.values()] + SHAPED * with_shapes
    validators = Validators(skip=OPTIONAL_VALIDATORS)
    with Project([str(MANIFESTS)], validators=validators) as project, Runner(project) as runner:
        subjects = {s.kernel.id: s for s in find_subjects(project.scan()) if s.test.bench}
        open_devices(runner, devices)
        chosen = dict.fromkeys(subjects[kernel] for kernel in kernels)
        cases = [(s, device, c) for s in chosen for device in runner.devices for c in s.test.cases]
        results = list(runner.run(cases))
        for device, info in runner.devices.items():
            print(f"{device}: {info.adapter}, {info.driver}")
        print(f"PyTorch {torch.__version__}")
        failed = bool(work) and print_work(runner, subjects, work, results)
        failed |= with_shapes and print_shapes(runner, subjects, results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
