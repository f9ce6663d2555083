"""Finding and running Tint."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from slangkit.compiler import tint
from slangkit.core.workers import WorkerLost

DIVERGENT = """\
@compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
    if i > 3 { return; }
    workgroupBarrier();
}
"""


@pytest.fixture(scope="module")
def checker(need):
    need("tint")
    running = tint.Tint()
    yield running
    running.close()


def test_an_error_has_its_line_and_its_notes(checker):
    (finding,) = checker.check(DIVERGENT)
    assert "uniform control flow" in finding.message
    assert (finding.severity, finding.location.line, finding.location.column) == ("error", 3, 5)
    assert finding.notes[0].location.line == 2


def test_threads_each_get_their_own_answer(checker):
    with ThreadPoolExecutor(4) as threads:
        answers = threads.map(checker.check, ["\n" * n + "é!" for n in range(20)])
    assert [found[0].location.line for found in answers] == list(range(1, 21))


def test_it_survives_the_death_of_node(checker):
    checker._process.kill()
    assert checker.check("enable f16, subgroups; fn f() {}") == []


def fake_package(folder, script):
    package = folder / "node_modules" / "webgpu"
    package.mkdir(parents=True)
    (package / "package.json").write_text(json.dumps({"version": "9.9", "type": "module"}))
    (package / "index.js").write_text(script)


def test_the_package_is_found_above_the_working_folder(need, tmp_path, monkeypatch):
    need("node")
    fake_package(tmp_path, "")
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    monkeypatch.delenv("SLANGKIT_TINT_DIR", raising=False)
    assert tint.find() == "9.9"
    monkeypatch.setenv("SLANGKIT_TINT_DIR", str(tmp_path / "deep" / "elsewhere"))
    assert tint.find() is None


def test_a_package_that_cannot_load_is_never_a_pass(need, tmp_path, monkeypatch):
    need("node")
    fake_package(tmp_path, 'throw new Error("wrong platform");')
    monkeypatch.setenv("SLANGKIT_TINT_DIR", str(tmp_path))
    with pytest.raises(WorkerLost, match="wrong platform"):
        tint.Tint().check("")
