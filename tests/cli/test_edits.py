"""A build after an edit leaves out what is settled, and gives what a whole build gives."""

import json
import os
import shutil
import time
from contextlib import closing

import pytest

from slangkit.build.publish import Destination
from slangkit.cli import build, quick_listing
from slangkit.cli.options import Request
from slangkit.compiler import nvrtc
from slangkit.compiler.products import Product
from slangkit.compiler.validators import Validators
from slangkit.core.disk import Disk
from slangkit.core.findings import SlangkitError
from slangkit.core.warm import WarmExecutor
from slangkit.manifest.model import Settings
from slangkit.manifest.stamps import Stamps
from slangkit.registry.query import Selection
from slangkit.report import progress
from slangkit.report.console import Console
from support import kernel_source, slangkit, wait_for, write

MANIFEST = "version: 1\nsources: [../src]\ntargets: [spirv]\noutput: '{domain}{name}'\n"
FILES = {
    "manifests/all.yaml": MANIFEST,
    "src/a.slang": kernel_source(head="import part;", body="result[0] = part();"),
    "src/b.slang": kernel_source(),
    "src/c.slang": kernel_source(head='\n#define N 3\n#include "lib/header.slang"\n'),
    "src/größe.slang": kernel_source(),
    "src/lib/part.slang": "public float part() { return 2; }",
    # Alone it does not compile, which is no fault while a source includes it.
    "src/lib/header.slang": "static const int SIZE = N;",
}
ALL = "a b c größe"


def storing(value, attributes=""):
    return kernel_source(attributes, f"result[0] = {value};")


def saved_by_rename(folder):
    write(folder, {"src/.b.slang.swp": "", "src/b.slang~": "", "src/b.tmp": storing(7)})
    os.replace(folder / "src/b.tmp", folder / "src/b.slang")


#: What is done, and the kernels that the next build looks at.
EDITS = [
    ({}, ""),
    ({"src/b.slang": storing(5)}, "b"),
    (saved_by_rename, "b"),
    ({"src/lib/part.slang": "public float part() { return 3; }"}, "a"),
    ({"src/b.slang": "nonsense"}, ""),
    ({"src/größe.slang": storing(6)}, "größe"),
    ({"src/b.slang": storing("1.0 / 3; int cut = 1.5")}, "b"),
    ({}, "b"),  # Its warning is given again.
    ({"src/b.slang": storing(5, '[kernel_name("renamed")]')}, "renamed"),
    ({"src/b.slang": storing(5, '[kernel_name("a")]')}, "a c größe a"),
    ({"src/b.slang": storing(5)}, "a b"),
    ({"src/b.slang": storing(5, '[kernel_name("tc")] [domain("defaul")]')}, None),  # c's file
    ({"src/b.slang": storing(5)}, "b"),
    ({"src/c.slang": storing(4)}, "c"),  # The header is now at fault.
    ({"src/part.slang": "public float part() { return 4; }"}, ALL),
    (lambda folder: (folder / "src/part.slang").unlink(), ALL),
    (
        lambda folder: write(
            folder, {"out/spirv/defaulta.spv": "damaged", "src/b.slang": storing(7)}
        ),
        ALL,
    ),
    (lambda folder: (folder / "out/registry.json").unlink(), ALL),
    ({"manifests/all.yaml": MANIFEST + "defines: {N: 4}\n"}, ALL),
    (lambda folder: (folder / "src/b.slang").unlink(), "a c größe"),
]


def test_each_edit_gives_what_a_whole_build_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, FILES))

    def run(output):
        request = Request(Console(), ["manifests"], Selection(), Settings(), 1, ())
        request.executor = executor
        settings = build.BuildSettings((), output, False, (), depfile=f"{output}/rule.d")
        try:
            built = build._once(request, settings, reads_ahead=True)
        except SlangkitError as error:
            return None, error.findings
        found = (path for path in (tmp_path / output).rglob("[!.]*") if path.is_file())
        files = {path.name: path.read_bytes() for path in found}
        inputs = set(files.pop("rule.d").splitlines()[1:])
        names = sorted(kernel.name for kernel in built.kernels)
        said = built.repeat.replace(f" in {output}:", ":"), request.console.stderr
        return names, (built.ok, said, files, inputs)

    with closing(WarmExecutor()) as executor:
        run("out")
        for step, (edit, looked_at) in enumerate(EDITS):
            edit(tmp_path) if callable(edit) else write(tmp_path, edit)
            time.sleep(0.03)  # A file that is read in the tick of its change is not settled.
            shutil.rmtree(tmp_path / "whole", ignore_errors=True)
            names, outcome = run("out")
            assert outcome == run("whole")[1], step
            assert names == (looked_at if looked_at is None else sorted(looked_at.split())), step


def test_an_edit_keeps_what_other_builds_put_in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {f"src/{name}.slang": storing(1) for name in "ab"}))

    def run(target, edit=None):
        write(tmp_path, {"src/b.slang": edit} if edit else {})
        time.sleep(0.03)
        request = Request(Console(), ["src"], Selection(), Settings(), 1, ["nvrtc"])
        request.executor = executor
        settings = build.BuildSettings([target], "out", False, ())
        return [kernel.name for kernel in build._once(request, settings, reads_ahead=True).kernels]

    def files():
        """They must be just those that `registry.json` and the record of outputs name."""
        found = sorted(f"{p.parent.name}/{p.name}" for p in tmp_path.glob("out/*/*"))
        kernels = json.loads((tmp_path / "out/registry.json").read_text())["kernels"]
        assert found == sorted(a["path"] for k in kernels for a in k["artifacts"].values())
        record = json.loads((tmp_path / "out/.slangkit-outputs.json").read_text())
        assert sorted(record["files"]) == sorted([*found, "registry.json"])
        assert sorted(record["notes"]) == [kernel["id"] for kernel in kernels]
        return [name.replace("default.", "").replace(".generic.f32", "") for name in found]

    def read_ahead_and_be_overtaken(destination):
        read_ahead(destination)
        monkeypatch.setattr(Destination, "read_ahead", read_ahead)
        assert slangkit("build", "src", "-t", "hlsl", "-o", "out", cwd=tmp_path).returncode == 0

    with closing(WarmExecutor()) as executor:
        assert run("cuda") == run("spirv") == ["a", "b"]
        assert run("spirv", storing(2, '[kernel_name("c")]')) == ["c"]
        assert files() == ["cuda/a.cu", "spirv/a.spv", "spirv/c.spv"]
        read_ahead = Destination.read_ahead
        monkeypatch.setattr(Destination, "read_ahead", read_ahead_and_be_overtaken)
        assert run("spirv", storing(3)) == ["a", "b"]
        assert files() == ["cuda/a.cu", "hlsl/a.hlsl", "hlsl/b.hlsl", "spirv/a.spv", "spirv/b.spv"]


def test_a_folder_that_becomes_a_link_changes_where_its_parent_is(tmp_path):
    files = {"a.slang": kernel_source(head='\n#include "sub/../n.h"\n', body="result[0] = N;")}
    files |= {"n.h": "#define N 1", "sub/other.h": "", "far/n.h": "#define N 2"}
    write(tmp_path, {f"src/{name}": text for name, text in files.items()})

    def built():
        time.sleep(0.03)
        assert slangkit("build", "src/a.slang", "-t", "spirv", cwd=tmp_path).returncode == 0
        return (tmp_path / "build/spirv/default.a.generic.f32.spv").read_bytes()

    before = built()
    (tmp_path / "src/sub").rename(tmp_path / "src/far/sub")
    (tmp_path / "src/sub").symlink_to("far/sub")
    assert built() != before


def test_installing_cudas_headers_makes_nvrtc_another_judge(monkeypatch):
    monkeypatch.setattr(nvrtc, "version", lambda: "13.0")
    judges = []
    for folders in ([], ["include"]):
        monkeypatch.setattr(nvrtc, "_include_folders", folders.copy)
        judges.append(Validators().judge("cuda", Product()))
    assert judges == ["nvrtc 13.0 (no headers)", "nvrtc 13.0"]


def test_a_second_change_in_the_tick_of_the_first_is_seen(tmp_path):
    path = str(write(tmp_path, {"a.slang": "one"}) / "a.slang")
    disk = Disk()
    disk.read(path)
    assert Stamps.of(disk, may_wait=True).moved(Disk()) == set()
    write(tmp_path, {"a.slang": "two"})
    now = Disk()
    now.watch(path)
    disk.seen[path] = now.seen[path]  # as if the times had not moved
    assert Stamps.of(disk, may_wait=True).moved(Disk()) == {path}


@pytest.mark.parametrize(
    ("flags", "source", "is_repeated"),
    [(["-t", "spirv"], "nonsense", True), (["-t", "wgsl", "--strict"], storing(2), False)],
)
def test_a_failure_is_repeated_unless_a_tool_was_missing(tmp_path, flags, source, is_repeated):
    write(tmp_path, {"shaders/a.slang": storing(1), "shaders/b.slang": source})
    command = ["build", *flags, "--skip-validator", "tint", "--skip-validator", "naga"]
    time.sleep(0.03)
    first = slangkit(*command, cwd=tmp_path)
    again = slangkit(*command, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert first.returncode == again.returncode == 1
    assert first.stderr in again.stderr
    assert ("click" not in again.stderr) == is_repeated


def test_a_plain_query_is_answered_as_the_full_command_answers_it(tmp_path):
    kernels = {"a": "", "b": '[dtype("f16")] [domain("ml")]', "c": '[domain("ml")]'}
    write(tmp_path, {f"shaders/{name}.slang": storing(1, own) for name, own in kernels.items()})
    time.sleep(0.03)
    slangkit("list", cwd=tmp_path)
    for query in (
        [],
        ["--dtype", "half"],
        ["--domain=m*", "--name", "b", "--name", "c", "--format", "json"],
    ):
        quick = slangkit("list", *query, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert "click" not in quick.stderr
        assert (
            quick.stdout
            == slangkit("list", *query, "--exclude", "status=none", cwd=tmp_path).stdout
        )
    assert [kernel["name"] for kernel in json.loads(quick.stdout)["kernels"]] == ["b", "c"]
    outweighed = slangkit("list", "--domain", "ml", "--name", "a", "--name", "b", cwd=tmp_path)
    assert "other filters leave out" in outweighed.stderr
    write(tmp_path, {"shaders/d.slang": storing(1)})
    assert "default.d." in slangkit("list", cwd=tmp_path).stdout
    assert quick_listing.answer(["--name"]) is None


def test_progress_goes_on_while_one_step_takes_long(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PIPE_INTERVAL", 0.05)
    console, lines = Console(), []
    console.progress("building", 3, 7)
    wait_for(lambda: lines.extend(capsys.readouterr().err.splitlines()) or len(lines) > 1)
    console.progress("building", 7, 7)
    assert set(lines) == {"building: 3 of 7"}


def test_wins_follow_tuning_in_records_that_a_build_leaves_alone(tmp_path):
    contest = {"device": "vulkan", "adapter": "A", "case": {"n": 4}}
    write(tmp_path, {**FILES, "src/c.slang": storing(1), "src/lib/header.slang": ""})

    def wins_after(kernel, *flags):
        winner = {"operation": "fill", **contest, "kernel": kernel, "seconds": 1.0}
        text = json.dumps({"version": 1, "winners": [winner]})
        write(tmp_path, {"manifests/all.tuned.json": text})
        assert slangkit("build", *flags, cwd=tmp_path).returncode == 0
        kernels = json.loads((tmp_path / "build/registry.json").read_text())["kernels"]
        return {record["name"]: record["wins"] for record in kernels if "wins" in record}

    assert wins_after("default.a.generic.f32") == {"a": [{"family": "fill", **contest}]}
    assert list(wins_after("default.b.generic.f32", "--name", "c")) == ["b"]
    # A build that does not read the manifest keeps its winners, in the bindings too.
    write(tmp_path, {"other.slang": storing(1)})
    assert slangkit("build", "other.slang", "-t", "spirv", "--emit=c", cwd=tmp_path).returncode == 0
    assert '"fill"' in (tmp_path / "build/kernels.c").read_text()


def test_a_header_that_an_import_has_dropped_leaves_the_depfile(tmp_path):
    def rule(module):
        write(tmp_path, {"m.slang": module})
        done = slangkit("build", "k.slang", "-t", "spirv", "--depfile", "build/k.d", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return (tmp_path / "build/k.d").read_text()

    write(tmp_path, {"k.slang": "import m;\n" + kernel_source(), "inner/old.h": "\n"})
    cold = rule("\n")
    assert "old.h" in rule('#include "inner/old.h"\n') and "old.h" not in cold
    assert rule("// Never compiled before.\n") == cold
    assert rule("\n") == cold
