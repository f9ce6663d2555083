"""The kernel library against its peers, on an NVIDIA GPU with PyTorch installed.

    python tests/benchmarks/library.py [-d DEVICE]... [WORK]...

slangkit launches and times each kernel at its manifest's `bench` case, after its tests pass on that
device. The peer is timed by the same function, in turns with it. Prints a Markdown table.
"""

import argparse
import itertools
import pathlib
import statistics
import sys
import time

import torch

from slangkit.compiler.validators import Validators
from slangkit.core.targets import OPTIONAL_VALIDATORS
from slangkit.registry.project import Project
from slangkit.report.timings import arithmetic, bandwidth, duration
from slangkit.tuning.bench import DEFAULT_SECONDS, bench, open_devices
from slangkit.tuning.timing import sample
from slangkit.verify.runner import Runner
from slangkit.verify.subjects import find_subjects

MANIFESTS = pathlib.Path(__file__).parents[2] / "manifests"
GIB = 1 << 30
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
    "elementwise": ("math.elementwise.generic.f32", copy),
    "reduce": ("reduction.reduce.generic.f32", copy),
    "dot": ("reduction.dot.generic.f32", copy),
    "transpose": ("matrix.transpose.generic.f32", copy),
    "tril": ("matrix.tril.generic.f32", copy),
    "top_k": ("matrix.top_k.generic.f32", topk),
    "bmm-naive": ("linalg.bmm.naive.f32", cublas_f32),
    "bmm-tiled": ("linalg.bmm.tiled.f32", cublas_f32),
    "bmm-register": ("linalg.bmm.register.f32", cublas_f32),
    "gemm-coopmat": ("linalg.gemm.coopmat.f16", cublas_f16),
    "gemm-mma": ("linalg.gemm.mma.f16", cublas_f16),
    "gemm-wgmma": ("linalg.gemm.wgmma.f16", cublas_f16),
}


def time_peer(peer, case):
    """As the nvrtc device does it: a graph of all the copies' launches, replayed between events."""

    def timed(copies, repeats):
        calls = [peer(case)[0] for _ in range(copies)]
        for call in calls:
            call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for call in calls:
                call()
        torch.cuda.synchronize()
        time.sleep(REST)
        events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
        events[0].record()
        for event in events[1:]:
            graph.replay()
            event.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1000 for start, end in itertools.pairwise(events)]

    return sample(timed, peer(case)[1], DEFAULT_SECONDS).seconds


def figure(peer, measured, seconds):
    if peer is topk:
        return duration(seconds)
    return (
        bandwidth(measured.bytes / seconds)
        if peer is copy
        else arithmetic(measured.flops / seconds)
    )


def compare(runner, subject, peer, rounds):
    """One row's cells: the peer, then each device."""
    case = subject.test.bench.cases[0]
    verdicts = {
        device: {r.verdict for r in runner.run([(subject, device, c) for c in subject.test.cases])}
        for device in runner.devices
    }
    ours = {device: [] for device, seen in verdicts.items() if seen == {"pass"}}
    theirs = []
    for _ in range(rounds):
        theirs.append(time_peer(peer, case))
        for device, measurements in ours.items():
            measurements.append(bench(runner, subject, device, case))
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", nargs="*", metavar="WORK", help=f"of {', '.join(WORK)}")
    parser.add_argument("-d", "--device", action="append", help="default: nvrtc, vulkan, webgpu")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    if unknown := set(given.work) - set(WORK):
        parser.error(f"unknown work: {', '.join(unknown)}")
    work = {name: WORK[name] for name in given.work or WORK}
    validators = Validators(skip=OPTIONAL_VALIDATORS)
    with Project([str(MANIFESTS)], validators=validators) as project, Runner(project) as runner:
        subjects = {s.kernel.id: s for s in find_subjects(project.scan()) if s.test.bench}
        open_devices(runner, given.device or ["nvrtc", "vulkan", "webgpu"])
        runner.build(subjects[kernel] for kernel, _ in work.values())
        for device, info in runner.devices.items():
            print(f"{device}: {info.adapter}, {info.driver}")
        print(f"PyTorch {torch.__version__}\n")
        print("| Work | Peer |", " | ".join(f"`{device}`" for device in runner.devices), "|")
        print("|---" * (2 + len(runner.devices)) + "|")
        failed = False
        for name, (kernel, peer) in work.items():
            cells = compare(runner, subjects[kernel], peer, given.rounds)
            failed |= any(cell.startswith("failed") for cell in cells)
            print(f"| {name} |", " | ".join(cells), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
