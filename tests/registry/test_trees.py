"""A tree with no manifest, built as it lies."""

import errno
import os

import pytest

from slangkit.build.artifacts import build
from slangkit.compiler.unit import Unit
from slangkit.core.findings import Finding, Location, UsageError, errors
from slangkit.registry.project import Project
from slangkit.report.causes import report_by_cause
from slangkit.report.console import Console
from support import compile_unit, kernel_source, slangkit, write

VERTEX = '[shader("vertex")] float4 place(float4 p : POSITION) : SV_Position { return p; }\n'
FRAGMENT = '[shader("fragment")] float4 shade() : SV_Target { return 1; }\n'


def scan(*given):
    with Project([str(path) for path in given], jobs=1) as project:
        return project.scan()


def ids_of(project):
    return [kernel.id.removesuffix(".generic.f32") for kernel in project.kernels]


def test_default_ids_that_collide_get_their_paths_from_a_fixed_root(tmp_path):
    write(tmp_path, {"deep/a/sky.slang": VERTEX + FRAGMENT, "deep/a/sea.slang": VERTEX})
    expected = ["deep-a-sea.place", "deep-a-sky.place", "default.shade"]
    assert ids_of(scan(tmp_path)) == expected
    write(tmp_path, {"other/k.slang": kernel_source()})
    assert ids_of(scan(tmp_path)) == sorted([*expected, "default.k"])


def test_paths_that_are_no_fit_domains_are_still_told_apart(tmp_path):
    names = ["a/b.slang", "a-b.slang", "aux.slang", "-x.slang", f"{'é' * 120}/k.slang"]
    taken = '[domain("sky")]' + VERTEX
    files = dict.fromkeys([*names, "sky.slang"], VERTEX)
    project = scan(write(tmp_path, files | {"own.slang": "import attributes;\n" + taken}))
    assert (len(project.kernels), project.problems) == (7, [])
    (own,) = (kernel for kernel in project.kernels if kernel.domain == "sky")
    assert own.source.endswith("own.slang")
    assert all(len(k.id.encode()) <= 240 and k.id[0] != "-" for k in project.kernels)
    assert "aux" not in [kernel.domain for kernel in project.kernels]


def test_the_path_placeholder_counts_from_the_manifest(tmp_path):
    manifest = "version: 1\nkernels: [{source: '../fx/**/*.slang', domain: '{path}'}]"
    write(tmp_path, {"manifests/m.yaml": manifest, "fx/glow/pass.v2.slang": VERTEX})
    assert ids_of(scan(tmp_path / "manifests")) == ["fx-glow-pass_v2.place"]


def test_targets_that_lack_a_stage_are_left_out(tmp_path):
    miss = 'struct P { float x; }; [shader("miss")] void missed(inout P p) { p.x = 1; }'
    hidden = '#define STAGE "vertex"\n' + VERTEX.replace('"vertex"', "STAGE")
    write(tmp_path, {"a.slang": FRAGMENT + miss, "b.slang": hidden})
    with Project([str(tmp_path)], jobs=1) as project:
        kernels = project.scan().kernels
        assert [k.targets for k in kernels] == [("spirv",), ("spirv", "wgsl"), ("spirv", "wgsl")]
        made = build(project, kernels[1:], ["cuda", "spirv"])
    assert [(artifact.target, artifact.ok) for artifact in made] == [("spirv", True)] * 2
    assert kernels[1].why_not("cuda") == "cuda has no vertex stage"


def test_check_passes_on_graphics_stages_that_build_and_tells_of_ids_once(tmp_path):
    write(tmp_path, {"sky.slang": VERTEX, "sea.slang": VERTEX})
    done = slangkit("check", "-j1", "-t", "spirv", "-t", "cuda", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("would collide") == 1


@pytest.mark.parametrize(
    ("headers", "taken"),
    [
        (["app/lib/h.slang", "h.slang"], "../lib/h.slang"),
        (["app/lib/deep/h.slang", "app/lib/h.slang"], "../lib/h.slang"),
        (["app/lib/h.slang", "app/other/h.slang", "h.slang"], None),
    ],
)
def test_an_import_takes_the_nearest_file_of_its_name(tmp_path, headers, taken):
    source = kernel_source(head='\n#include "h.slang"\n', body="result[0] = f() + f();")
    write(tmp_path, dict.fromkeys(headers, "float f() { return 1; }"))
    write(tmp_path, {"app/k/k.slang": source})
    tree = [str(tmp_path / name) for name in headers]
    compiled = compile_unit(Unit(str(tmp_path / "app/k/k.slang")), tree=tree)
    if taken:
        assert compiled.entries
        assert compiled.inputs[taken]
    else:
        (only,) = errors(compiled.findings)
        assert "is ambiguous: 2 equally near files" in only.message


@pytest.mark.parametrize(("second", "found"), [("MoreMath", True), ("Math", False)])
def test_a_tie_goes_against_a_file_that_declares_another_module(tmp_path, second, found):
    files = {
        "app/k.slang": kernel_source(head="import Math;", body="result[0] = right();"),
        "a/Math.slang": f"// module Math;\nmodule {second};",
        "b/Math.slang": "module Math;\npublic float right() { return 1; }",
    }
    tree = [str(write(tmp_path, files) / name) for name in files]
    said = [finding.message for finding in compile_unit(Unit(tree[0]), tree=tree).findings]
    tie = "'Math.slang' is ambiguous: 2 equally near files bear that name"
    assert said == ([] if found else [tie])


def test_nearness_counts_from_the_importing_file(tmp_path):
    files = {
        "app/k.slang": kernel_source(head="import outer;", body="result[0] = right();"),
        "app/near/inner.slang": "float wrong() { return 1; }",
        "lib/a/outer.slang": "__exported import inner;",
        "lib/b/inner.slang": "float right() { return 1; }",
    }
    tree = [str(write(tmp_path, files) / name) for name in files]
    assert compile_unit(Unit(tree[0]), tree=tree).findings == ()


def test_many_errors_of_one_cause_print_as_one(capsys):
    alike = [Finding("compile", "no 'base'", Location(f"/{n}.slang", 1)) for n in range(50)]
    console = Console()
    for _ in range(2):
        report_by_cause(console, [*alike, Finding("compile", "another")])
    said = capsys.readouterr().err
    assert (said.count("no 'base'"), said.count("another")) == (1, 1)
    assert "and in 46 more places" in said


def test_sources_that_only_other_compiles_make_whole(tmp_path):
    rows = [
        "{source: bare.slang, entry: fill}",
        "{source: bare.slang, entry: tint, stage: fragment}",
        "{source: macro.slang, entry: main, defines: {VALUE: 7}}",
    ]
    files = {
        "m.yaml": f"version: 1\nsources: [.]\nkernels: [{', '.join(rows)}]",
        "bare.slang": "RWStructuredBuffer<int> o; void fill();\n#define N \\\n 1\n"
        "void fill() { o[0] = N; }\nvector<float, 4> tint() : SV_Target { return 1; }",
        "macro.slang": kernel_source(body="result[0] = VALUE;"),
        "sky.frag.slang": "float4 main() : SV_Target { return 1; }",
        "whole.slang": "module whole; __include part;",
        "part.slang": "implementing whole;\n" + VERTEX,
    }
    project = scan(write(tmp_path, files))
    assert project.problems == []
    assert [(k.name, k.stage, k.location.line) for k in project.kernels] == [
        *[("fill", "compute", 1), ("macro", "compute", 5), ("place", "vertex", 2)],
        *[("sky_frag", "fragment", 1), ("tint", "fragment", 5)],
    ]


@pytest.mark.parametrize("sources", [None, "fx", "fx/**/*.slang", "fx/*/k.slang"])
@pytest.mark.parametrize("obstacle", ["link", "folder"])
def test_what_may_hide_a_source_is_an_error(tmp_path, monkeypatch, sources, obstacle):
    write(tmp_path, {"fx/a/k.slang": VERTEX, "fx/b/k.slang": FRAGMENT})
    if obstacle == "link":
        (tmp_path / "fx/b/k.slang").unlink()
        (tmp_path / "fx/b/k.slang").symlink_to("gone.slang")
    else:
        lock_folder(monkeypatch, str(tmp_path / "fx/b"))
    manifest = f"version: 1\nsources: ['{sources}']\n"
    given = write(tmp_path, {"m.yaml": manifest}) / "m.yaml" if sources else tmp_path / "fx"
    with pytest.raises(UsageError, match=r"fx/b.*(does not exist|Permission denied)"):
        scan(given)
    if sources:
        write(tmp_path, {"m.yaml": manifest + "exclude: [fx/b]"})
        assert ids_of(scan(given)) == ["default.place"]


def lock_folder(monkeypatch, folder):
    """Permissions do not bind root, which runs the tests in many containers."""

    def refusing(real, is_refused):
        def call(path, *arguments, **options):
            if is_refused(str(path)):
                raise PermissionError(errno.EACCES, "Permission denied")
            return real(path, *arguments, **options)

        return call

    monkeypatch.setattr(os, "scandir", refusing(os.scandir, folder.__eq__))
    monkeypatch.setattr(os, "stat", refusing(os.stat, lambda path: path.startswith(folder + "/")))
    monkeypatch.setattr(os, "access", lambda path, mode: path != folder)
