"""Time a fresh checkout's build from the remote cache, beside one that compiles everything.

    python tests/benchmarks/remote_cache.py [--kernels 1000] [-j N]

It needs `weed` on the PATH, and starts it as an S3 server on loopback. CPU time is of slangkit and
all its workers, and leaves out the server's.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generated_kernels import write_project

from slangkit.core.workers import cores

sys.path.append(str(Path(__file__).parents[1]))
import s3_server


def build(folder, options, remote=None):
    """Seconds by the clock and of CPU, and the files that were built."""
    environment = {**os.environ, "SLANGKIT_REMOTE_CACHE": "", **(remote or {})}
    environment["SLANGKIT_CACHE_DIR"] = str(folder / ".cache")
    command = [sys.executable, "-m", "slangkit", "build", f"-j{options.jobs}"]
    command += ["--skip-validator=nvrtc"]
    started, before = time.perf_counter(), os.times()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds, after = time.perf_counter() - started, os.times()
    if done.returncode or "remote cache" in done.stderr:
        sys.exit(f"the build in {folder.name} went wrong:\n{done.stdout}{done.stderr}")
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    files = (path for path in (folder / "build").rglob("[!.]*") if path.is_file())
    return seconds, cpu, {path.relative_to(folder): path.read_bytes() for path in files}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kernels", type=int, default=1000)
    parser.add_argument("-j", "--jobs", type=int, default=cores())
    options = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory() as scratch, s3_server.running(Path(scratch)) as (port, _):
        first, second = Path(scratch, "first"), Path(scratch, "elsewhere/second")
        for folder in (first, second):
            write_project(folder, options.kernels)
        cold, cold_cpu, compiled = build(first, options)
        sent, sent_cpu, _ = build(first, options, s3_server.environment(port, writes=True))
        fresh, fresh_cpu, fetched = build(second, options, s3_server.environment(port))
    if fetched != compiled:
        sys.exit("the two checkouts' outputs differ")
    print(f"compiling {options.kernels} kernels: {cold:.1f} s, {cold_cpu:.1f} s of CPU")
    print(f"sending them to the cache: {sent:.1f} s, {sent_cpu:.1f} s of CPU")
    print(f"a fresh checkout, from the cache: {fresh:.1f} s, {fresh_cpu:.1f} s of CPU")
    print(f"  {cold / fresh:.1f}x faster, with {cold_cpu / fresh_cpu:.1f}x less CPU")


if __name__ == "__main__":
    main()
