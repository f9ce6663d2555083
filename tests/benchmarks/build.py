"""Time `slangkit build` and `list` beside slangc, on generated kernels.

    python tests/benchmarks/build.py PATH/TO/slangc [--kernels 300] [--large 1000] [-j N]
        [--keep FOLDER]

Both sides get the same number of jobs. slangkit builds three targets and validates SPIR-V and
WGSL; slangc validates nothing, and runs at -O0 so that a build without its optimizer serves.
"""

import argparse
import itertools
import json
import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from generated_kernels import write_project

from slangkit.compiler.unit import SHIPPED_FOLDER
from slangkit.core.workers import cores

TARGETS = {"spirv": "spv", "wgsl": "wgsl", "cuda": "cu"}
COLD_RUNS = 5
SLANGKIT = shutil.which("slangkit", path=os.path.dirname(sys.executable))


def seconds(command, **options):
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started


class Project:
    def __init__(self, folder, count, options):
        self.folder, self.options = folder, options
        self.sources = write_project(folder, count)
        self.to_edit = itertools.cycle(self.sources)
        self.environment = {**os.environ, "SLANGKIT_CACHE_DIR": str(folder / ".cache")}
        (folder / ".peer").mkdir(exist_ok=True)

    def command(self, *arguments):
        return [SLANGKIT, *arguments, "-j", str(self.options.jobs), "--skip-validator", "nvrtc"]

    def slangkit(self, *arguments):
        return seconds(self.command(*arguments), cwd=self.folder, env=self.environment)

    def slangc(self, source, targets):
        command = [self.options.slangc, source, "-O0", "-I", SHIPPED_FOLDER, "-I", "shaders/common"]
        for target in targets:
            command += ["-target", target, "-o", f".peer/{source.stem}.{TARGETS[target]}"]
        return seconds(command, cwd=self.folder)

    def peer_build(self, calls):
        started = time.perf_counter()
        with ThreadPoolExecutor(self.options.jobs) as pool:
            list(pool.map(lambda call: self.slangc(*call), calls))
        return time.perf_counter() - started

    def cold_build(self):
        """Seconds, and the most memory that a worker held, in MB."""
        peaks, done = [0], threading.Event()

        def watch():
            while not done.wait(0.5):
                peaks.extend(worker_memory(self.folder))

        threading.Thread(target=watch, daemon=True).start()
        taken = self.slangkit("build")
        done.set()
        kernels = json.loads((self.folder / "build/registry.json").read_text())["kernels"]
        verdicts = [k["artifacts"][t]["validation"] for k in kernels for t in ("spirv", "wgsl")]
        if len(kernels) != len(self.sources) or any(v["verdict"] != "valid" for v in verdicts):
            sys.exit("not every kernel was built and validated; is Tint or a driver installed?")
        return taken, max(peaks)

    def in_slangc_calls(self, action, repeats=9):
        """The median of `action` over the median of one slangc call, taken in turns."""
        pairs = [(action(), self.slangc(s, ["spirv"])) for s in self.sources[:repeats]]
        ours, peer = map(statistics.median, zip(*pairs, strict=True))
        return f"{ours / peer:.2f} slangc calls ({ours * 1000:.0f} ms against {peer * 1000:.0f} ms)"

    def edit(self):
        """Give the next kernel a text that no cache has seen, and return its path."""
        source, gain = next(self.to_edit), f"GAIN = {random.uniform(2, 3):.6f};"
        source.write_text(re.sub(r"GAIN = .*;", gain, source.read_text()))
        return source

    def edit_and_build(self):
        self.edit()
        return self.slangkit("build")

    def watched_edits(self):
        """From a save to all the kernel's artifacts, and to the end of the build."""
        watch = subprocess.Popen(
            self.command("build", "--watch"),
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        ends = (line for line in watch.stderr if line.startswith("watching"))
        kernels = json.loads((self.folder / "build/registry.json").read_text())["kernels"]
        artifacts = {kernel["name"]: kernel["artifacts"].values() for kernel in kernels}

        def save(to_the_end):
            time.sleep(0.2)
            saved_ns, started = time.time_ns(), time.perf_counter()
            for artifact in artifacts[self.edit().stem]:
                path = self.folder / "build" / artifact["path"]
                while path.stat().st_mtime_ns < saved_ns and watch.poll() is None:
                    time.sleep(0.002)
            written = time.perf_counter()
            next(ends)
            return (time.perf_counter() if to_the_end else written) - started

        try:
            next(ends)
            return [self.in_slangc_calls(partial(save, end)) for end in (False, True)]
        finally:
            watch.send_signal(signal.SIGINT)
            watch.wait()


def worker_memory(folder):
    """The peak resident size of each worker that runs in `folder`. Linux only."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if b"slangkit" in (process / "cmdline").read_bytes() and (process / "cwd").samefile(
                folder
            ):
                is_worker = b"workers" in (process / "cmdline").read_bytes()
                status = (process / "status").read_text()
                yield int(status.split("VmHWM:")[1].split()[0]) // 1024 * is_worker
        except (OSError, IndexError):
            continue


def cold(folder, options):
    # slangc runs for minutes, which evens out noise. Our build takes seconds, and so is repeated.
    projects = [Project(folder / str(run), options.kernels, options) for run in range(COLD_RUNS)]
    runs = [project.cold_build()[0] for project in projects]
    project, ours = projects[0], statistics.median(runs)
    each = project.peer_build([(s, [t]) for s in project.sources for t in TARGETS])
    whole = project.peer_build([(s, list(TARGETS)) for s in project.sources])
    spread = f"from {min(runs):.1f} to {max(runs):.1f}"
    print(f"cold build of {options.kernels} kernels: {ours:.1f} s, {spread}")
    print(f"  {each / ours:.1f}x one slangc per output ({each:.1f} s)")
    print(f"  {whole / ours:.1f}x one slangc per kernel ({whole:.1f} s)")
    print("  rebuild after editing one:", project.in_slangc_calls(project.edit_and_build))


def warm(folder, options):
    project = Project((options.keep or folder / "whole").absolute(), options.large, options)
    large, memory = project.cold_build()
    if options.keep:
        print(f"{options.large} kernels, brought up to date in {large:.1f} s")
    else:
        small, _ = Project(folder / "tenth", options.large // 10, options).cold_build()
        print(f"cold build of {options.large} kernels: {large:.1f} s, {memory} MB in a worker")
        print(f"  {large / small:.1f}x the time of a tenth as many ({small:.1f} s)")
    print("  no-op build:", project.in_slangc_calls(lambda: project.slangkit("build")))
    query = ["list", "--domain", "reduce", "--format", "json"]
    project.slangkit(*query)
    print("  list, a repeated query:", project.in_slangc_calls(lambda: project.slangkit(*query)))
    names = (f"*_{number}" for number in itertools.count())
    fresh = project.in_slangc_calls(lambda: project.slangkit("list", "--name", next(names)))
    print("  list, a new query each time:", fresh)
    print("  rebuild after editing one:", project.in_slangc_calls(project.edit_and_build))
    to_artifacts, to_the_end = project.watched_edits()
    print("  --watch, from a save to the kernel's artifacts:", to_artifacts)
    print("  --watch, from a save to the end of the build:", to_the_end)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("slangc", type=os.path.abspath)
    parser.add_argument("--kernels", type=int, default=300, help="for the cold build; 0 skips it")
    parser.add_argument("--large", type=int, default=1000, help="for the rest; 0 skips them")
    parser.add_argument("-j", "--jobs", type=int, default=cores())
    parser.add_argument("--keep", type=Path, help="keep the large project here, and its cache")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.kernels:
            cold(Path(scratch, "cold"), options)
        if options.large:
            warm(Path(scratch), options)


if __name__ == "__main__":
    main()
