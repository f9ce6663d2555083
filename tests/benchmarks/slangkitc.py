"""Time `slangkitc` on one file, in calls of slangc on the same file.

    python tests/benchmarks/slangkitc.py PATH/TO/slangc [--rounds 21]

The two take turns, and each figure is the median of the rounds' ratios. Both run at -O0, so that
a slangc without its optimizer serves; only slangkitc validates its output.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slangkit.compiler.unit import SHIPPED_FOLDER
from slangkit.manifest.paths import TEMPLATE

SLANGKITC = shutil.which("slangkitc", path=os.path.dirname(sys.executable))


def seconds(command, **options):
    """On the clock, and on the processors."""

    def now():
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), used.ru_utime + used.ru_stime

    before = now()
    subprocess.run(command, check=True, **options)
    return [after - then for after, then in zip(now(), before, strict=True)]


def one_round(slangc, source, folder):
    """A fresh cache, and no output left from the run before."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    environment = {**os.environ, "SLANGKIT_CACHE_DIR": str(folder / "cache")}

    def ours():
        (folder / "ours.spv").unlink(missing_ok=True)
        return seconds([SLANGKITC, "-O0", source, "-o", folder / "ours.spv"], env=environment)

    peer = [slangc, "-O0", "-I", SHIPPED_FOLDER, source, "-target", "spirv"]
    times = {"slangc": seconds([*peer, "-o", folder / "peer.spv"]), "cold": ours()}
    times["cached"] = ours()
    source.touch()
    times["cached, after a touch"] = ours()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slangc")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--source", default=f"{TEMPLATE}/shaders/saxpy.slang")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        source = Path(shutil.copy(options.source, name))
        rounds = [one_round(options.slangc, source, Path(name)) for _ in range(options.rounds + 1)]
    print(f"{'':24}{'ms':>6}{'slangc calls':>14}{'by CPU time':>13}")
    for work in rounds.pop(0):  # the first round warms the system's caches
        took = statistics.median(times[work][0] for times in rounds)
        wall, cpu = (
            statistics.median(times[work][clock] / times["slangc"][clock] for times in rounds)
            for clock in (0, 1)
        )
        print(f"{work:24}{1000 * took:6.0f}{wall:14.2f}{cpu:13.2f}")


if __name__ == "__main__":
    main()
