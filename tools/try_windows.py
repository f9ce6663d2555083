"""Tries slangkit on Windows Python under Wine, and compares what it writes with Linux's bytes.

    python tools/try_windows.py FOLDER [TRIAL...]

It needs Wine, micromamba and Python 3.11 or later with slangkit's dependencies. The first run
downloads conda-forge's Windows Python and the Windows wheels into FOLDER, for later runs too.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parent.parent
PYTHON_VERSION = "3.12"
MODULES = {"slangkit": "slangkit.cli.entry", "slangkitc": "slangkit.cli.slangkitc.main"}
#: The Windows side has no validators but Slang's own, and `registry.json` names the validators.
NO_VALIDATORS = [f"--skip-validator={name}" for name in ("tint", "naga", "nvrtc", "spirv-val")]
#: The record of what a build wrote holds file times, so it differs between any two builds.
UNCOMPARED = ".slangkit*"
KERNEL = """#include "scale.h"
// Größe: a comment outside ASCII.
RWStructuredBuffer<float> result;
float scaled(float x) { return x * SCALE; }
[shader("compute")] [numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) { result[id.x] = scaled(id.x); }
"""
FAULTY = {
    "undefined.slang": '[shader("compute")] [numthreads(1, 1, 1)] void main() { missing(); }',
    "invalid.slang": """RWStructuredBuffer<float> r;
        [shader("compute")] [numthreads(1, 1, 1)]
        void main() { r[0] = spirv_asm { result:$$float = OpIAdd $(r[1]) $(r[2]) }; }""",
}


class Difference(Exception):
    """Windows did not do what Linux did."""


class Systems:
    """Runs commands in one project folder, which Windows sees on drive C."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.project = folder / "prefix/drive_c/a project"
        self.drive_d = folder / "drive_d"
        self.wine_environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(folder / "prefix"),
            "WINEDEBUG": "-all",
            # NumPy needs the C runtime that comes with Python, as Wine's own lacks functions.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
            "WINEPATH": f"Z:{folder}/python/Library/bin",
            "PYTHONPATH": f"Z:{ROOT}/toolchain;Z:{folder}/wheels",
            "SLANGKIT_CACHE_DIR": "D:/cache",
        }

    def linux(self, command: str, *arguments: str) -> bytes:
        environment = os.environ | {
            "PYTHONPATH": str(ROOT / "toolchain"),
            "SLANGKIT_CACHE_DIR": str(self.drive_d / "linux-cache"),
        }
        return self._run([sys.executable], environment, command, arguments)

    def windows(self, command: str, *arguments: str) -> bytes:
        python = ["wine", str(self.folder / "python/python.exe")]
        return self._run(python, self.wine_environment, command, arguments)

    def _run(
        self, python: list[str], environment: dict[str, str], command: str, words: tuple[str, ...]
    ) -> bytes:
        line = [*python, "-c", f"from {MODULES[command]} import main; main()", *words]
        done = subprocess.run(
            line, cwd=self.project, env=environment, input=b"", capture_output=True, timeout=900
        )
        if done.returncode:
            said = (done.stdout + done.stderr).decode(errors="replace")
            raise Difference(f"{python[0]}: {command} {' '.join(words)} failed:\n{said}")
        return done.stdout


def download(folder: Path) -> None:
    if not (folder / "python").exists():
        create = ["micromamba", "create", "-q", "-y", "--platform", "win-64", "-c", "conda-forge"]
        subprocess.run(
            [*create, "-p", folder / "python", f"python={PYTHON_VERSION}"],
            env=os.environ | {"CONDA_OVERRIDE_WIN": "10"},
            check=True,
        )
    if not (folder / "wheels").exists():
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile"]
        install += ["--platform", "win_amd64", "--python-version", PYTHON_VERSION]
        install += ["--only-binary", ":all:", "--target", str(folder / "wheels")]
        # pip reads markers as Linux would, so it misses colorama, which click wants on Windows.
        subprocess.run([*install, *project["dependencies"], "colorama"], check=True)


@contextmanager
def wine_running(systems: Systems) -> Iterator[None]:
    """A Wine server of our own, with drives C and D, which ends with this script."""
    environment, prefix = systems.wine_environment, systems.folder / "prefix"
    is_new = not prefix.exists()
    prefix.mkdir(exist_ok=True)
    server = subprocess.Popen(["wineserver", "--foreground", "--persistent"], env=environment)
    try:
        time.sleep(1)  # Wine starts another server unless this one is listening.
        # The first program starts Wine's services, which would keep a later one's pipes open.
        with (systems.folder / "wine.log").open("wb") as log:
            configure = ["wine", "winecfg", "-v", "win10"]
            subprocess.run(configure, env=environment, stdout=log, stderr=log, check=True)
        if is_new:
            (prefix / "dosdevices/d:").symlink_to(systems.drive_d)
        yield
    finally:
        server.send_signal(signal.SIGINT)  # With SIGTERM it would leave its services running.
        server.wait()


def write_project(systems: Systems) -> None:
    """The kernel library, and a small kernel whose header lies in another folder."""
    for folder in (systems.project, systems.drive_d):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    for name in ("shaders", "manifests"):
        shutil.copytree(ROOT / name, systems.project / name)
    for folder in (systems.project, systems.drive_d):
        (folder / "include").mkdir()
        (folder / "include/scale.h").write_bytes(b"#define SCALE 2.0\r\n")
    (systems.project / "small").mkdir()
    (systems.project / "small/größe.slang").write_bytes(KERNEL.replace("\n", "\r\n").encode())


def compare_folders(linux: Path, windows: Path) -> int:
    def contents(folder: Path) -> dict[str, bytes]:
        files = (p for p in folder.rglob("*") if p.is_file() and not p.match(UNCOMPARED))
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    wanted, got = contents(linux), contents(windows)
    if differing := [name for name in sorted(wanted | got) if wanted.get(name) != got.get(name)]:
        raise Difference(f"{linux} and {windows} differ in {', '.join(differing)}")
    return len(wanted)


def compare_output(systems: Systems, command: str, *arguments: str) -> None:
    wanted, got = systems.linux(command, *arguments), systems.windows(command, *arguments)
    if not wanted or wanted != got:
        line = " ".join([command, *arguments])
        raise Difference(f"{line} printed {got[:400]!r}, and on Linux {wanted[:400]!r}")


def build(systems: Systems) -> str:
    command = ["build", "manifests", "-j", "1", *NO_VALIDATORS]
    command += ["--emit", "c", "--emit", "rust", "--emit", "typescript"]
    systems.linux("slangkit", *command, "-o", str(systems.drive_d / "linux"))
    systems.windows("slangkit", *command, "-o", "D:\\windows")
    count = compare_folders(systems.drive_d / "linux", systems.drive_d / "windows")
    return f"{count} files on another drive than their sources have Linux's bytes"


def slangkitc(systems: Systems) -> str:
    modes = [[], ["-O"], ["-g"], ["-S"], ["-E"], ["--target=wgsl"], ["--target=cuda"]]
    for mode in modes:
        flags = [*mode, "-I", "include", *NO_VALIDATORS]
        compare_output(systems, "slangkitc", *flags, "small/größe.slang", "-o", "-")
    compare_output(systems, "slangkitc", "-M", "-I", "include", "small/größe.slang")
    return f"{len(modes) + 1} modes give Linux's bytes"


def refusals(systems: Systems) -> str:
    for name, text in FAULTY.items():
        (systems.project / name).write_text(text, encoding="utf-8")
        said = []
        for run in (systems.linux, systems.windows):
            try:
                run("slangkitc", "-O0", name, *NO_VALIDATORS)
            except Difference as failure:
                said.append(str(failure).partition("\n")[2])
        if len(said) < 2 or said[0] != said[1]:
            raise Difference(f"{name} is not refused in the same words: {said}")
    return "Slang and its validator refuse faulty code in Linux's words"


def listing(systems: Systems) -> str:
    for form in ("--format=csv", "--format=json"):
        compare_output(systems, "slangkit", "list", "small", "-I", "include", form)
    return "CSV and JSON have Linux's bytes"


def drives(systems: Systems) -> str:
    command = ["build", "small", "-t", "spirv", "-t", "wgsl", *NO_VALIDATORS]
    systems.linux("slangkit", *command, "-I", "include", "-o", "near")
    systems.windows("slangkit", *command, "-I", "D:\\include", "-o", "far", "--depfile", "far.d")
    compare_folders(systems.project / "near/spirv", systems.project / "far/spirv")
    compare_folders(systems.project / "near/wgsl", systems.project / "far/wgsl")
    return "a header on another drive gives the same SPIR-V and WGSL"


def file_times(systems: Systems) -> str:
    header = systems.project / "small/scale.h"
    header.write_bytes(b"#define SCALE 3.0\n")
    time.sleep(2.5)  # A run that follows an edit at once is not recorded.

    def compare() -> None:
        compare_output(systems, "slangkitc", "small/größe.slang", "-o", "-", *NO_VALIDATORS)
        command = ["build", "small", "-t", "spirv", *NO_VALIDATORS]
        systems.linux("slangkit", *command, "-o", "linux")
        systems.windows("slangkit", *command, "-o", "windows")
        compare_folders(systems.project / "linux", systems.project / "windows")

    compare()
    before = header.stat()
    header.write_bytes(b"#define SCALE 5.0\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    compare()
    header.unlink()
    return "an edit that keeps a file's size and time is seen"


def test(systems: Systems) -> str:
    command = ["test", "manifests/matrix.yaml", "manifests/image.yaml", "--dtype", "f32"]
    command += ["-d", "sim", "-j", "1", "--json", "-"]

    def verdicts(output: bytes) -> list[str]:
        keys = ("kernel", "case", "verdict", "hash", "compared", "test")
        results = json.loads(output)["results"]
        return sorted(json.dumps([result[key] for key in keys]) for result in results)

    wanted = verdicts(systems.linux("slangkit", *command))
    got = verdicts(systems.windows("slangkit", *command))
    if wanted != got:
        raise Difference(f"the verdicts differ in {sorted(set(wanted) ^ set(got))}")
    return f"{len(got)} cases on sim have Linux's verdicts"


TRIALS: dict[str, Callable[[Systems], str]] = {
    trial.__name__: trial
    for trial in (slangkitc, refusals, listing, drives, file_times, build, test)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="holds the downloads and Wine's files")
    parser.add_argument("trials", nargs="*", help=f"any of {', '.join(TRIALS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - set(TRIALS):
        parser.error(f"there is no trial named {', '.join(sorted(unknown))}")
    systems, failures = Systems(arguments.folder.resolve()), 0
    systems.folder.mkdir(parents=True, exist_ok=True)
    download(systems.folder)
    with wine_running(systems):
        write_project(systems)
        for name in arguments.trials or TRIALS:
            try:
                print(f"ok    {name}: {TRIALS[name](systems)}", flush=True)
            except Difference as difference:
                print(f"FAIL  {name}: {difference}", flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
