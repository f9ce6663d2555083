"""The peak memory of one large case, as a multiple of its buffers.

    python tests/benchmarks/case_memory.py [--elements N] [DEVICE...]

The case is saxpy with a NumPy reference, on f32 and f16, into a third buffer and in place. The
figure is the worker's peak resident size, less its size after a tiny case of the same kernel.
Linux only.
"""

import argparse
import itertools
import pathlib
import tempfile

import psutil

from slangkit.registry.project import Project
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.running.runner import Options, Runner

FILES = {
    "saxpy.slang": """
RWStructuredBuffer<DTYPE> x, y, result;
struct Push { uint count; float scale; };
[[vk::push_constant]] Push push;

[shader("compute")] [numthreads(256, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    if (id.x < push.count) TARGET[id.x] = DTYPE(push.scale * x[id.x] + y[id.x]);
}
""",
    "tests.yaml": """
version: 1
kernels: [{source: saxpy.slang, dtypes: [ELEMENT_TYPE]}]
tests:
  - kernel: saxpy
    cases: [{count: [100, ELEMENTS], scale: 0.3}]
    buffers: {x: {shape: [count]}, OTHER_BUFFERS}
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
#: By the buffer that is written: the buffers beside x, and how many there are in all.
FORMS = {
    "result": ("y: {shape: [count]}, result: {shape: [count], role: out}", 3),
    "y": ("y: {shape: [count], role: inout}", 2),
}
WIDTHS = {"f32": 4, "f16": 2}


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
    for dtype, target in itertools.product(WIDTHS, FORMS):
        others, count = FORMS[target]
        words = {"ELEMENTS": arguments.elements, "ELEMENT_TYPE": dtype}
        words |= {"TARGET": target, "OTHER_BUFFERS": others}
        with tempfile.TemporaryDirectory() as name:
            folder = pathlib.Path(name)
            for file, text in FILES.items():
                for word, value in words.items():
                    text = text.replace(word, str(value))
                (folder / file).write_text(text)
            for device in arguments.devices:
                used = measure(folder, device)
                ratio = used / (count * WIDTHS[dtype] * arguments.elements)
                print(
                    f"{dtype} into {target}, {device}: {used >> 20} MiB, {ratio:.2f}x the buffers"
                )


if __name__ == "__main__":
    main()
