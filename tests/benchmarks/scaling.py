"""Time `build` and `test` with more and more workers, and find what the sender can feed.

    python tests/benchmarks/scaling.py [--jobs 1 2 4 8 16] [--ray ADDRESS]

Each worker gets the same amount of work, so every row would take the same time if nothing were
shared. The time includes starting up. The sender is the command's own process: its CPU time for
one more kernel or case bounds the rate on any number of workers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generated_kernels import write_project

from slangkit.core.targets import OPTIONAL_VALIDATORS
from slangkit.core.workers import cores

#: Runs the command line, and then tells the CPU time of that process alone.
SENDER = """
import atexit, sys, time
atexit.register(lambda: print(time.process_time(), file=sys.stderr))
from slangkit.cli.entry import main
main()
"""
SHADER = """
StructuredBuffer<float> x;
RWStructuredBuffer<float> y;
[shader("compute")] [numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID, uniform uint n)
{
    float sum = 0.0;
    for (uint i = 0; i < 64; i++)
        sum += x[(id.x + i) % n];
    if (id.x < n)
        y[id.x] = sum;
}
"""
MANIFEST = """
version: 1
sources: [window.slang]
tests:
  - kernel: window
    cases: [{n: %s}]
    buffers: {x: {shape: [n], fill: {uniform: [0, 1]}}, y: {shape: [n], role: out}}
    threads: [n]
    reference: references.py:window
"""
REFERENCE = """
import numpy as np
def window(x):
    return sum(np.roll(x, -i) for i in range(64))
"""


def slangkit(folder, *arguments):
    """Seconds by the clock, and the sender's seconds of CPU."""
    skips = [f"--skip-validator={name}" for name in OPTIONAL_VALIDATORS]
    environment = {**os.environ, "SLANGKIT_CACHE_DIR": str(folder / ".cache")}
    command = [sys.executable, "-c", SENDER, *arguments, *skips]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"slangkit {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started, float(done.stderr.split()[-1])


def build(folder, count, flags):
    write_project(folder, count)
    return slangkit(folder, "build", *flags)


def simulate(folder, count, flags):
    (folder / "window.slang").write_text(SHADER)
    (folder / "references.py").write_text(REFERENCE)
    (folder / "window.yaml").write_text(MANIFEST % list(range(30_000, 30_000 + count)))
    return slangkit(folder, "test", "window.yaml", "-d", "sim", *flags)


def table(work, unit, each, options):
    print(f"\n{'workers':>7} {unit + 's':>8} {'seconds':>8} {'a second':>9} {'speed-up':>9}")
    rates, senders = [], []
    for jobs in options.jobs:
        flags = [f"-j{jobs}", *(["--ray", options.ray] if options.ray else [])]
        with tempfile.TemporaryDirectory() as scratch:
            seconds, sender = work(Path(scratch), each * jobs, flags)
        rates.append(each * jobs / seconds)
        senders.append(sender)
        speed_up = rates[-1] / rates[0]
        print(f"{jobs:7} {each * jobs:8} {seconds:8.1f} {rates[-1]:9.1f} {speed_up:9.2f}")
    if more := each * (options.jobs[-1] - options.jobs[0]):
        cost = (senders[-1] - senders[0]) / more
        print(f"the sender spends {cost * 1000:.1f} ms of CPU on each further {unit}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    powers = [1 << n for n in range(cores().bit_length())]
    parser.add_argument("--jobs", type=int, nargs="+", default=powers)
    parser.add_argument("--kernels", type=int, default=25, help="for each worker to build")
    parser.add_argument("--cases", type=int, default=16, help="for each worker to simulate")
    parser.add_argument("--ray", metavar="ADDRESS")
    options = parser.parse_args()
    table(build, "kernel", options.kernels, options)
    table(simulate, "case", options.cases, options)


if __name__ == "__main__":
    main()
