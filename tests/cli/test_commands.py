"""`init`, `list`, `show`, `lock`, `check`, `devices`, `cache` and the help."""

import csv
import json
import re
from xml.etree import ElementTree

import pytest
import yaml

from support import kernel_source, slangkit, write

ID = "demo.saxpy.generic.f32"
CHECK = ["check", "-d", "sim", "-t", "spirv"]


@pytest.fixture
def project(tmp_path):
    assert slangkit("init", cwd=tmp_path).returncode == 0
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_new_project_passes_with_no_driver(project):
    nothing = {"VK_DRIVER_FILES": "none.json", "VK_ICD_FILENAMES": "none.json"}
    nothing["__EGL_VENDOR_LIBRARY_FILENAMES"] = "none.json"
    done = slangkit("check", cwd=project, env=nothing | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("3 passed, 0 failed on sim\ncheck passed\n")
    asked = slangkit("test", "-d", "vulkan", cwd=project, env=nothing)
    assert asked.returncode == 2
    assert "the device vulkan is missing" in asked.stderr
    assert "mesa-lavapipe" in asked.stderr


def test_init_overwrites_nothing(project):
    (project / "manifests/kernels.yaml").unlink()
    assert slangkit("init", cwd=project).returncode == 2
    assert not (project / "manifests/kernels.yaml").exists()


def test_list_in_each_format(project):
    said = {
        form: slangkit("list", "--format", form, cwd=project).stdout
        for form in ("table", "json", "yaml", "csv")
    }
    data = json.loads(said["json"])
    assert (data["version"], data["kernels"][0]["source"]) == (1, "shaders/saxpy.slang")
    assert yaml.safe_load(said["yaml"]) == data
    assert [row["id"] for row in csv.DictReader(said["csv"].splitlines())] == [ID]
    assert said["table"].splitlines()[1].split()[:3] == [ID, "experimental", "64x1x1"]


def test_list_follows_edits_defines_and_new_files(project):
    def names(*arguments):
        done = slangkit("list", "--format", "json", *arguments, cwd=project)
        return [kernel["name"] for kernel in json.loads(done.stdout)["kernels"]]

    assert names() == names() == ["saxpy"]
    write(project, {"shaders/sub/extra.slang": f"#ifdef MORE\n{kernel_source()}#endif"})
    assert names() == ["saxpy"]
    assert names("-D", "MORE") == ["extra", "saxpy"]
    edit(project / "shaders/saxpy.slang", '"saxpy"', '"daxpy"')
    assert names("--name", "?axpy") == ["daxpy"]


def test_list_and_build_never_run_a_reference(project):
    write(project, {"manifests/references.py": "open('ran', 'w')"})
    for command in (["list"], ["show", "saxpy"], ["build", "-t", "spirv"]):
        assert slangkit(*command, cwd=project).returncode == 0
    assert not (project / "ran").exists()


def test_show(project):
    shown = slangkit("show", "saxpy", cwd=project).stdout
    assert re.search(r"result +read-write buffer +set 0, binding 2", shown)
    assert re.search(r"constants \(push, 8 bytes\).*\n +count +u32 +0\n +scale +f32 +4", shown)
    assert "(uniform," in slangkit("show", ID, "-t", "wgsl", cwd=project).stdout
    missing = slangkit("show", "saxpi", cwd=project)
    assert (missing.returncode, missing.stderr.splitlines()[1]) == (
        2,
        "  hint: did you mean 'saxpy'?",
    )


def test_drift_names_the_field_and_is_breaking_for_a_stable_kernel(project):
    source = project / "shaders/saxpy.slang"
    edit(source, "experimental", "stable")
    assert slangkit("lock", cwd=project).returncode == 0
    edit(source, "x[i] + y[i]", "x[i] + y[i] + 0.0")
    assert "slangkit.lock: no drift" in slangkit(*CHECK, cwd=project).stdout
    edit(source, "uint count;\n    float scale;", "float scale;\n    uint count;")
    done = slangkit(*CHECK, "--junit", "j.xml", cwd=project, env={"GITHUB_ACTIONS": "true"})
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "check failed: lock file")
    assert (
        f"drift: breaking change to the stable kernel {ID}: "
        "constant constants.count was 'u32 at 0', and is 'u32 at 4'; "
    ) in done.stderr
    assert "::error file=shaders/saxpy.slang,line=22," in done.stderr
    assert ElementTree.parse(project / "j.xml").getroot().get("failures") == "1"


def test_drift_in_the_compiler_and_in_the_set_of_kernels(project):
    write(project, {"shaders/old.slang": kernel_source()})
    slangkit("lock", cwd=project)
    edit(project / "slangkit.lock", "compiler: '", "compiler: '1")
    (project / "shaders/old.slang").rename(project / "shaders/new.slang")
    said = slangkit(*CHECK, cwd=project).stderr
    assert "the compiler moved from Slang 1" in said
    assert "default.new.generic.f32 is not in the lock file" in said
    assert "default.old.generic.f32 is gone" in said
    slangkit("lock", "--name", "new", cwd=project)
    assert len(yaml.safe_load((project / "slangkit.lock").read_text())["kernels"]) == 3
    assert slangkit(*CHECK, "--name", "saxpy", cwd=project).returncode == 0


def test_a_stable_kernel_needs_a_test_or_a_reason(project):
    write(project, {"shaders/bare.slang": kernel_source('[status("stable")]')})
    done = slangkit(*CHECK, cwd=project)
    assert done.returncode == 1
    assert "untested: the stable kernel default.bare.generic.f32 has no test" in done.stderr
    row = "kernels: [{source: ../shaders/bare.slang, untested: needs a display}]\ntests:"
    edit(project / "manifests/kernels.yaml", "tests:", row)
    done = slangkit(*CHECK, cwd=project)
    assert (done.returncode, done.stdout.splitlines()[0]) == (
        0,
        "1 stable kernel untested, with a reason",
    )


def test_devices_reports_what_it_proved(tmp_path, need):
    need("vulkan", "webgpu")
    found = json.loads(slangkit("devices", "--format", "json", cwd=tmp_path).stdout)["devices"]
    assert [device["state"] for device in found[:3]] == ["ok"] * 3
    assert found[1]["limits"]["shared_bytes"] >= 16384
    assert all(device["reason"] and device["hint"] for device in found if device["state"] != "ok")


def test_cache_info_and_prune(project):
    private = {"SLANGKIT_CACHE_DIR": str(project / ".cache")}
    slangkit("list", cwd=project, env=private)
    assert ": 0 entries" not in slangkit("cache", "info", cwd=project, env=private).stdout
    assert slangkit("cache", "prune", cwd=project, env=private).stdout.startswith("removed 0 ")
    assert "kept 0 entries" in slangkit("cache", "prune", "--all", cwd=project, env=private).stdout


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["list"], 1, "there is no kernel in ."),
        (["test"], 1, "there is no kernel in ."),
        (["list", "nowhere"], 2, "no file or folder matches 'nowhere'"),
        (["build", "-t", "dxil"], 2, "'dxil' is not one of"),
        (["test", "--shard", "3/2"], 2, "I from 1 to N"),
        (["list", "-D", "1=2"], 2, "is not a name"),
        (["check", "--lock", "absent"], 2, "there is no lock file absent"),
    ],
)
def test_bad_usage(tmp_path, arguments, code, words):
    done = slangkit(*arguments, cwd=tmp_path)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (
        code,
        True,
        False,
    )


def test_completion_offers_commands_and_choices(tmp_path):
    assert "_SLANGKIT_COMPLETE" in slangkit("completion", "zsh", cwd=tmp_path).stdout
    asking = {"_SLANGKIT_COMPLETE": "bash_complete", "COMP_WORDS": "slangkit test -d v"}
    assert slangkit(cwd=tmp_path, env=asking | {"COMP_CWORD": "3"}).stdout == "plain,vulkan\n"


def test_every_command_has_an_example_in_its_help():
    from slangkit.cli.main import slangkit as group

    for name in group.list_commands(None):
        assert "Example" in group.get_command(None, name).help, name


def test_a_misspelt_command_gets_a_suggestion(tmp_path):
    done = slangkit("tset", cwd=tmp_path)
    assert (done.returncode, "did you mean 'test'?" in done.stderr) == (2, True)
