"""`build --watch` and `test --watch`, each through one process and a series of edits."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from slangkit.cli.options import Request
from slangkit.cli.watch import _wait
from slangkit.cli.watch import watch as watch_command
from slangkit.core.disk import Disk
from slangkit.core.findings import SlangkitError
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.core.workers import Executor
from slangkit.manifest.stamps import Stamps
from slangkit.report.console import Console
from support import children_of, is_running, kernel_source, wait_for, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


class Watch:
    def __init__(self, folder, process):
        self.folder, self.process = folder, process

    def until(self, words):
        """All that the next run which says `words` said."""
        said = ""
        for line in self.process.stdout:
            said += line
            if line.startswith("watching"):
                if words in said:
                    return said
                said = ""
        pytest.fail(f"the watch ended: {said}")

    def save(self, name, text):
        """As an editor does it that writes a new file and renames it."""
        write(self.folder, {name + ".new": text})
        os.replace(self.folder / (name + ".new"), self.folder / name)


@contextlib.contextmanager
def watching(folder, *arguments):
    """Its workers must be the same from the first run to the last, and must end with it."""
    command = [sys.executable, "-m", "slangkit", *arguments, "--watch", "-j", "1"]
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    limit = threading.Timer(120, process.kill)  # It only keeps a broken test from hanging.
    limit.start()
    try:
        watch = Watch(folder, process)
        watch.until("")
        workers = children_of(process.pid)
        yield watch
        assert workers and sorted(children_of(process.pid)) == sorted(workers)
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate()
        limit.cancel()
    assert process.returncode == 130
    wait_for(lambda: not any(map(is_running, workers)))


def test_build_follows_each_kind_of_edit(tmp_path):
    def storing(value):
        return kernel_source(head="import part;", body=f"result[0] = {value};")

    files = {"shaders/a.slang": storing("part()"), "shaders/b.slang": kernel_source()}
    write(tmp_path, {**files, "shaders/lib/part.slang": "public float part() { return 2; }"})
    artifact = tmp_path / "build/spirv/default.a.generic.f32.spv"
    with watching(tmp_path, "build", "-t", "spirv") as watch:
        watch.save("shaders/lib/part.slang", "public float part() { return 12.5; }")
        watch.until("2 files written")
        assert np.float32(12.5).tobytes() in artifact.read_bytes()
        write(tmp_path, {"shaders/b.slang": "nonsense"})
        watch.until("1 source gave no kernel")
        (tmp_path / "shaders/b.slang").unlink()
        watch.until("1 kernel in build: up to date")
        write(tmp_path, {"shaders/deep/er/new.slang": kernel_source()})
        watch.until("2 kernels in build")
        for value in range(20, 40):  # Most of these fall into a run.
            write(tmp_path, {"shaders/a.slang": storing(value)})
            time.sleep(0.01)
        wait_for(lambda: np.float32(39).tobytes() in bytes_of(artifact))
        watch.save("shaders/m.yaml", "version: 1\nsources: [nowhere]")
        watch.until("no source matches")
        watch.save("shaders/m.yaml", "version: 1\nsources: [.]\nexclude: [a.slang]")
        watch.until("1 removed")
        assert not artifact.exists()


@pytest.mark.parametrize("begin", [lambda path: path.write_text(""), os.unlink])
def test_a_save_that_first_empties_or_removes_the_file_is_waited_for(tmp_path, monkeypatch, begin):
    path, disk = write(tmp_path, {"a.slang": "one"}) / "a.slang", Disk()
    disk.read(str(path))
    stamps = Stamps.of(disk, may_wait=True)
    begin(path)
    monkeypatch.setattr(time, "sleep", lambda seconds: path.write_text("two"))
    assert _wait(stamps) == {str(path)}
    assert path.read_text() == "two"


@pytest.mark.parametrize("name", ["compiler/driver.py", "writers/wgsl/helpers.wgsl"])
def test_a_watch_does_not_run_again_once_slangkit_has_changed(monkeypatch, name):
    path, runs = os.path.join(PACKAGE_FOLDER, name), []

    def run(request):
        assert not runs
        runs.append(request.disk.watch(path))

    def wake_for_a_source(stamps):
        monkeypatch.setattr("slangkit.core.disk.signature", lambda path: (1, 1, 1, 1))
        return {"a.slang"}

    monkeypatch.setattr("slangkit.cli.watch._wait", wake_for_a_source)
    request = Request(Console(), [], None, None, 1, ["tint"], executor=Executor())
    with pytest.raises(SlangkitError, match=f"{name} has changed"):
        watch_command(request, run)


def bytes_of(path):
    with contextlib.suppress(FileNotFoundError):
        return path.read_bytes()
    return b""


MANIFEST = """version: 1
sources: [../shaders]
tests:
  - kernel: a
    cases: [{n: [3, 64]}]
    buffers: {result: {shape: [64], role: out}}
    threads: [64]
    reference: references.py:ones
  - kernel: b
    buffers: {result: {shape: [64], role: out, reference: b.npy}}
    threads: [64]
"""
REFERENCES = """import numpy as np
import helper
def ones(n):
    with open("calls.log", "a") as log:
        log.write("x")
    return np.full(64, helper.VALUE)
"""


def test_test_runs_again_only_what_an_edit_touched(tmp_path):
    files = {f"shaders/{name}.slang": kernel_source() for name in "ab"}
    files |= {"manifests/m.yaml": MANIFEST, "manifests/references.py": REFERENCES}
    write(tmp_path, {**files, "manifests/helper.py": "VALUE = 1.0"})
    np.save(tmp_path / "manifests/b.npy", np.ones(64, np.float32))
    calls = tmp_path / "calls.log"

    def verdicts():
        results = json.loads((tmp_path / "manifests/out.json").read_text())["results"]
        return [result["verdict"] for result in results]

    with watching(tmp_path, "test", "-d", "sim", "--json", "manifests/out.json") as watch:
        assert verdicts() == ["pass", "pass", "pass"]
        first_calls = calls.read_text()
        watch.save("shaders/b.slang", kernel_source(body="result[id.x] = 2.0;"))
        watch.until("2 cases had not changed")
        assert verdicts() == ["pass", "pass", "fail"]
        np.save(tmp_path / "manifests/b.npy", np.full(64, 2, np.float32))
        watch.until("3 passed")
        assert calls.read_text() == first_calls
        watch.save("manifests/helper.py", "VALUE = 3.0")
        watch.until("1 case had not changed")
        assert verdicts() == ["fail", "fail", "pass"]
        watch.save("manifests/references.py", REFERENCES.replace("VALUE", "VALUE - 2"))
        watch.until("3 passed")
        watch.save("manifests/m.yaml", MANIFEST.replace("[3, 64]", "[3, 64, 5]"))
        assert "3 cases had not changed" in watch.until("4 passed")
