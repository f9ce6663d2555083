"""The plugin, in pytest runs of their own."""

import shutil
import subprocess
import sys

import pytest

from slangkit.manifest.paths import TEMPLATE
from support import write

ITEM = "manifests/kernels.yaml::demo.saxpy.generic.f32[sim-count:{}-scale:2.5]"


def run(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "--slangkit-device=sim", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(TEMPLATE, tmp_path / "project")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_each_case_is_an_item_that_can_be_chosen(project):
    edit(project / "manifests/kernels.yaml", "[1, 64, 1000]", "[1, 64, 64]")
    listed = run(project, "--collect-only").stdout.split("\n")
    assert listed[:4] == [ITEM.format(1), ITEM.format(64), ITEM.format(64)[:-1] + "-2]", ""]
    assert "2 passed, 1 deselected" in run(project, "-k", "saxpy and count:64").stdout


def test_manifests_with_only_draws_or_only_functions_are_collected(tmp_path):
    shutil.copytree(f"{TEMPLATE}_graphics", tmp_path, dirs_exist_ok=True)
    (tmp_path / "twice.slang").write_text("float twice(float x) { return 2 * x; }")
    test = "{function: twice, source: twice.slang, reference: sim}"
    (tmp_path / "functions.yaml").write_text(f"version: 1\ntests: [{test}]")
    assert "4 passed" in run(tmp_path).stdout


def test_xdist_shares_them_out(project):
    assert "3 passed" in run(project, "-n2").stdout


def test_a_failure_shows_findings_and_no_traceback(project):
    edit(project / "shaders/saxpy.slang", "+ y[i]", "- y[i]")
    done = run(project, "-x")
    assert done.returncode == 1
    assert "shaders/saxpy.slang:28: mismatch: 1 of 1 element of 'result' is wrong" in done.stdout
    assert "\n1 failed in" in done.stdout
    assert ".py" not in done.stdout
    other = run(project, ITEM.format(1), "--slangkit-seed=1")
    assert done.stdout.split("x = ")[1].split()[0] != other.stdout.split("x = ")[1].split()[0]


def test_a_skip_has_its_reason_and_its_place(project):
    edit(project / "shaders/saxpy.slang", "[domain", '[requires("count % 64 == 0")] [domain')
    shown = run(project, "-rs").stdout
    assert "SKIPPED [2] manifests/kernels.yaml:5: it requires count % 64 == 0" in shown
    assert "1 passed, 2 skipped" in shown


def test_a_source_that_does_not_compile_fails(project):
    edit(project / "shaders/saxpy.slang", "return;", "retrun;")
    done = run(project)
    assert done.returncode == 1
    assert "shaders/saxpy.slang:27: error: undefined identifier" in done.stdout


def test_a_bad_manifest_is_a_collection_error(project):
    assert "unknown device 'gpu'" in run(project, "--slangkit-device=gpu").stdout
    edit(project / "manifests/kernels.yaml", "reference:", "refrence:")
    done = run(project)
    assert done.returncode == 2
    assert "kernels.yaml:15: error: unknown key 'refrence'" in done.stdout
    assert ".py:" not in done.stdout.replace("references.py:", "")


def test_a_manifest_with_no_sources_tests_its_neighbours(project):
    edit(manifest := project / "manifests/kernels.yaml", "sources: [../shaders]", "")
    manifest.write_text(manifest.read_text(), encoding="utf-16")
    write(project, {"manifests/sources.yaml": "{version: 1, sources: ../shaders}"})
    assert "3 passed" in run(project).stdout


def test_other_projects_are_left_alone(tmp_path):
    files = {
        "recipe.yaml": "version: 1\ntests:\n  - kernel: linux\n    buffers: 3\n",
        "broken.yml": "tests: [\0",
        "folder.yaml/test_ours.py": """
            import sys
            def test_it():
                loaded = {name for name in sys.modules if name.startswith("slangkit")}
                assert loaded == {"slangkit", "slangkit.pytest_plugin"}
        """,
    }
    done = run(write(tmp_path, files), "-Werror")
    assert (done.returncode, done.stdout.split("\n")[-2][:8]) == (0, "1 passed")


def test_known_failures_warnings_and_bad_tests_are_pytests_own(project):
    loud = "def loud(x):\n    print('from the reference')\n    return x\n"
    tests = """
        version: 1
        sources: [../shaders]
        x-usual: &t
          kernel: saxpy
          cases: {count: 2, scale: 1}
          buffers: {x: {shape: count}, y: {shape: count}, result: {shape: count, role: out}}
          threads: count
          reference: references.py:saxpy
        tests:
          - {<<: *t, reference: "loud.py:loud", xfail: not yet}
          - {<<: *t, reference: "loud.py:loud"}
          - {<<: *t, cases: {count: 1, scale: 1, spare: 1}, tolerance: {atol: 99}}
          - {<<: *t, cases: {count: 0, scale: 1}}
          - {<<: *t, kernel: sapxy}
    """
    write(project, {"manifests/kernels.yaml": tests, "manifests/loud.py": loud})
    shown = run(project).stdout
    assert "2 failed, 1 passed, 1 skipped, 1 xfailed, 2 warnings" in shown
    assert "from the reference" in shown
    assert "nothing uses the value 'spare'" in shown
    assert "1 failed" in run(project, "--slangkit-strict", "-k", "spare").stdout
