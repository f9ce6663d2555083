"""The peak memory of one large case, as a multiple of its buffers.

    python tests/benchmarks/case_memory.py [--elements N] [DEVICE...]

The case is saxpy on f32 with a NumPy reference. The figure is the worker's peak resident size,
less its size after a tiny case of the same kernel. Linux only.
"""

import argparse
import pathlib
import tempfile

import psutil

from slangkit.registry.project import Project
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.running.runner import Options, Runner

FILES = {
    "saxpy.slang": """
StructuredBuffer<float> x, y;
RWStructuredBuffer<float> result;
struct Push { uint count; float scale; };
[[vk::push_constant]] Push push;

[shader("compute")] [numthreads(256, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    if (id.x < push.count) result[id.x] = push.scale * x[id.x] + y[id.x];
}
""",
    "tests.yaml": """
version: 1
sources: [saxpy.slang]
tests:
  - kernel: saxpy
    cases: [{count: [100, ELEMENTS], scale: 0.3}]
    buffers: {x: {shape: [count]}, y: {shape: [count]}, result: {shape: [count], role: out}}
    threads: [count]
    reference: reference.py:saxpy
""",
    "reference.py": """
import os, pathlib

def saxpy(x, y, scale):
    pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
    return scale * x + y
""",
}


def peak_of(pid):
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def measure(folder, device):
    """The bytes that the worker's peak lies above its idle size."""
    options = Options(timeout=600, jobs=1)
    with Project([str(folder)]) as project, Runner(project, options) as runner:
        (subject,) = find_subjects(project.scan())
        runner.open([device])
        sizes = []
        for case in subject.test.cases:
            (result,) = runner.run([(subject, device, case)])
            assert result.verdict == "pass", result.findings
            pid = int((folder / "pid").read_text())
            sizes.append((psutil.Process(pid).memory_info().rss, peak_of(pid)))
    (idle, _), (_, peak) = sizes
    return peak - idle


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("devices", nargs="*", default=["sim", "vulkan"])
    parser.add_argument("--elements", type=int, default=10**7)
    arguments = parser.parse_args()
    buffers = 3 * 4 * arguments.elements
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        for file, text in FILES.items():
            (folder / file).write_text(text.replace("ELEMENTS", str(arguments.elements)))
        for device in arguments.devices:
            used = measure(folder, device)
            print(f"{device}: {used >> 20} MiB, {used / buffers:.2f} times the buffers")


if __name__ == "__main__":
    main()
