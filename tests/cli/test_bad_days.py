"""What the machine refuses or lacks is said in one line, and is never kept as a kernel's fault."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import pytest

from slangkit.compiler import installation
from slangkit.compiler.standalone import child
from slangkit.core import disk, replay
from support import kernel_source, slangkit, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the mishaps are staged for Linux")

SLANGKITC = "from slangkit.cli.slangkitc.main import main; main()"
BROKEN_NVRTC = {
    "cuda/__init__.py": "",
    "cuda/bindings/__init__.py": "",
    "cuda/bindings/nvrtc.py": "def nvrtcVersion(): raise RuntimeError('no libnvrtc:\\n a\\n b')",
    "nvidia/__init__.py": "",
    "nvidia_cuda_nvrtc-13.0.0.dist-info/METADATA": "",
}


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", {"größe.slang": kernel_source(), "b.slang": kernel_source()})


def shell(line, cwd, **variables):
    functions = f"""
        slangkit() {{ "{sys.executable}" -m slangkit "$@"; }}
        slangkitc() {{ "{sys.executable}" -c "{SLANGKITC}" "$@"; }}
        """
    done = subprocess.run(
        ["sh", "-c", functions + line], cwd=cwd, env=os.environ | variables, capture_output=True
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


@pytest.mark.parametrize(
    ("command", "code"),
    [("slangkit list -j 1", 2), ("slangkit schema", 2), ("slangkitc b.slang -o -", 1)],
)
@pytest.mark.parametrize(
    ("redirection", "reason"), [(">/dev/full", "No space left on device"), (">&-", "it is closed")]
)
def test_a_useless_stdout_gets_one_line(command, code, redirection, reason, project):
    got, _, said = shell(f"{command} {redirection}", project)
    assert got == code
    assert said.removeprefix("slangkitc: ") == f"error: cannot write to standard output: {reason}\n"


def test_streams_that_are_not_needed_may_be_closed(project):
    assert shell("slangkitc b.slang -o b.spv -w <&- >&- 2>&-", project)[0] == 0
    assert (project / "b.spv").read_bytes()[:4] == b"\x03\x02\x23\x07"


def test_a_full_disk_gets_one_line(project):
    line = "ulimit -f 0; slangkit build -t spirv -j 1"
    code, _, said = shell(line, project, SLANGKIT_CACHE_DIR="empty")
    assert code == 2 and said.startswith("error: no temporary file") and said.count("\n") == 1


def test_redirected_output_is_utf_8_in_any_locale(project):
    for encoding in ("ascii", "cp1252"):
        _, text, _ = shell("slangkit list -j 1 --format csv", project, PYTHONIOENCODING=encoding)
        assert ",größe.slang," in text


def test_an_nvrtc_that_cannot_load_is_named_once(project, tmp_path):
    path = f"{write(tmp_path / 'packages', BROKEN_NVRTC)}:{os.environ.get('PYTHONPATH', '')}"
    done = slangkit("build", "-t", "cuda", "-j", "1", cwd=project, env={"PYTHONPATH": path})
    assert done.returncode == 0
    assert done.stderr.count("NVRTC 13.0.0 is installed but cannot be loaded: no libnvrtc\n") == 1
    kernels = json.loads((project / "build/registry.json").read_text())["kernels"]
    assert json.dumps(kernels).count('"verdict": "unchecked"') == 2
    code, _, said = shell("slangkitc --target=ptx b.slang", project, PYTHONPATH=path)
    assert code == 1 and said.count("cannot be loaded") == 1


def test_the_optimizer_is_found_away_from_the_compiler(project, tmp_path):
    (tmp_path / "pin").mkdir()
    shutil.copy(installation.find().compiler, tmp_path / "pin")
    line = "slangkitc -O -mfmt=num b.slang -o -"
    pinned = shell(line, project, SLANGKIT_SLANG_DIR=str(tmp_path / "pin"))
    assert pinned[0] == 0 and pinned == shell(line, project)

    (tmp_path / "pin/libslang-glslang.so").write_text("damaged")
    variables = {"SLANGKIT_SLANG_DIR": str(tmp_path / "pin")}
    done = slangkit("build", "-t", "spirv", "-j", "1", cwd=project, env=variables)
    assert done.returncode == 2 and done.stderr.count("cannot load its SPIR-V optimizer") == 1
    assert not list(project.rglob("*.spv"))


@pytest.mark.parametrize(("source", "words"), [("int x;", "is too old"), ("", "cannot be loaded")])
def test_a_useless_pin_is_named_once(source, words, project, tmp_path, need):
    need("gcc")
    library = write(tmp_path / "pin", {"libslang.so": "", "old.c": source}) / "libslang.so"
    if source:
        subprocess.run(["gcc", "-shared", "-o", library, tmp_path / "pin/old.c"], check=True)
    for command in ("slangkit list -j 1", "slangkit test -d sim -j 1", "slangkitc b.slang"):
        code, _, said = shell(command, project, SLANGKIT_SLANG_DIR=str(library.parent))
        assert code and said.count(words) == 1 and len(said.splitlines()) <= 2, said


def test_only_linux_forks(monkeypatch):
    from slangkit.core.workers import Worker

    monkeypatch.setattr(Worker, "call", lambda *arguments, timeout: "from a worker")
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(os, "fork", None)
    as_on_macos = runpy.run_path(child.__file__)
    assert as_on_macos["Child"](1).compile(None) == "from a worker"


def test_where_times_can_be_set_back_contents_count(tmp_path, monkeypatch):
    path, frozen = write(tmp_path, {"a.h": "1"}) / "a.h", os.stat(tmp_path)
    real = os.stat

    def stat_with_frozen_times(name):
        times = {"st_mtime_ns": frozen.st_mtime_ns, "st_ctime_ns": frozen.st_ctime_ns}
        return os.stat_result(tuple(real(name)), times)

    with monkeypatch.context() as patch:
        patch.setattr(replay, "_TIMES_CAN_BE_SET_BACK", True)
        patch.setattr(os, "stat", stat_with_frozen_times)
        before = replay.signature(str(path)), replay.signature(str(tmp_path))
        assert before == (replay.signature(str(path)), replay.signature(str(tmp_path)))
        path.write_text("2")
        (tmp_path / "b.h").write_text("")
        assert before[0] != replay.signature(str(path))
        assert before[1] != replay.signature(str(tmp_path))


def test_a_path_on_another_drive_stays_absolute(monkeypatch):
    import ntpath
    from types import SimpleNamespace

    monkeypatch.setattr(disk, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert disk.relative("D:\\lib\\a.h", "C:\\work") == "D:/lib/a.h"
    assert disk.relative("C:\\lib\\a.h", "C:\\work") == "../lib/a.h"
