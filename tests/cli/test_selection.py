"""Which kernels and cases a command takes, and what it says of the rest."""

import shutil
import subprocess

import pytest

import slangkit
from slangkit.core.findings import UsageError
from slangkit.registry.clashes import _declarations, macro_warnings
from slangkit.registry.project import Project
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.changes import Changes, unchanged_ids
from support import kernel_source, write

TEST = "buffers: {result: {shape: 64, role: out}}, threads: 64"
TILED = """
    version: 1
    kernels:
      - {source: k.slang, dtypes: [f16, f32], parameters: {TILE: [8, 16]}, defines: {DEPTH: 4u}}
    tests:
      - {kernel: k, reference: sim, %s, %s}
"""


def tiled(folder, keys="cases: {}", head=""):
    return write(folder, {"k.slang": kernel_source(head=head), "m.yaml": TILED % (TEST, keys)})


def cases_by_kernel(folder):
    with Project([str(folder)], jobs=1) as project:
        subjects = find_subjects(project.scan())
    return {s.kernel.id.partition("-")[2]: list(map(dict, s.test.cases)) for s in subjects}


def test_a_case_picks_among_the_builds(tmp_path):
    rows = "cases: [{TILE: 8, dtype: half, DEPTH: 4}, {TILE: 16.0}], exclude: '*TILE8.f32'"
    assert cases_by_kernel(tiled(tmp_path, rows)) == {
        "TILE8.f16": [{"TILE": 8, "dtype": "f16", "DEPTH": 4}],
        "TILE16.f16": [{"TILE": 16}],
        "TILE16.f32": [{"TILE": 16}],
    }


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("cases: {TILE: [8, 32]}", "asks for TILE=32, but 'k' is compiled with TILE=16, TILE=8"),
        ("cases: {DEPTH: 5}", "asks for DEPTH=5, but 'k' is compiled with DEPTH=4u"),
        ("cases: {dtype: bf16}", "asks for dtype=bf16"),
        ("cases: {n: 3}, let: {TILE: 2 * n}", r"asks for TILE=2 \* n"),
        ("bench: {cases: {TILE: 4}}", "asks for TILE=4"),
        ("exclude: other", "no kernel matches 'other'"),
        ("exclude: k", "`exclude` leaves no kernel"),
    ],
)
def test_a_case_that_no_build_fits_is_refused(tmp_path, keys, message):
    with pytest.raises(UsageError, match=f"m.yaml:5: .*{message}"):
        cases_by_kernel(tiled(tmp_path, keys))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("[[vk::constant_id(0)]] const uint DTYPE = 0;", 1),
        ("typealias DTYPE = float;", 1),
        ("typedef float DTYPE;", 1),
        ("struct DTYPE { float a; };", 1),
        ("void f(uint DTYPE) {}", 1),
        ("#define TILE 8\n#ifdef OTHER\n# define DTYPE float\n#endif", 2),
        ("#ifndef DTYPE\n#define TILE 8\ntypealias DTYPE = float;\n#endif\n#define TILE 4", 1),
        ("typedef DTYPE T; DTYPE f(in DTYPE a, const DTYPE[2] b) { return TILE; }", 0),
        ("#define T DTYPE\n[numthreads(TILE, 1, 1)] // uint DTYPE = 0;", 0),
        ("switch (n) { case TILE: a = n < TILE ? n : TILE; }", 0),
    ],
)
def test_declarations_of_a_rows_macros_are_told_from_uses(text, count):
    assert len(list(_declarations(text, ["DTYPE", "TILE"]))) == count


def test_a_macro_that_is_set_twice_is_named(tmp_path):
    write(tiled(tmp_path, head='\n#include "own.h"\n'), {"own.h": "// Ours.\n#define TILE 4\n"})
    with Project([str(tmp_path)], jobs=1) as project:
        found = macro_warnings(project, project.scan().kernels, {"TILE": "2", "OTHER": "1"})
    assert [(f.location.line, f.message) for f in found] == [
        (3, "-D TILE has no effect on this row, which sets TILE itself"),
        (2, "this source declares its own TILE, but `parameters` makes TILE a macro"),
    ]


def test_exclude_and_idle_filters(command, tmp_path):
    def listed(*flags):
        done = command(tiled(tmp_path), "list", "--format", "csv", *flags)
        ids = [line.split(",")[0].partition("-")[2] for line in done.stdout.split("\n")[1:]]
        return list(filter(None, ids)), done.stderr

    assert listed("--exclude", "dtype=half", "--exclude", "*TILE8*") == (["TILE16.f32"], "")
    assert listed("--exclude", "TILE=16", "--dtype", "f16") == (["TILE8.f16"], "")
    assert "--exclude leaves out every selected kernel" in listed("--exclude", "k")[1]
    assert "--exclude TYLE=8 matches no kernel" in listed("--exclude", "TYLE=8")[1]
    assert "--dtype f64 matches no kernel" in listed("--dtype", "f16", "--dtype", "f64")[1]
    outweighed = listed("--dtype", "f16", "--dtype", "f32", "--id", "*.f16")[1]
    assert "--dtype f32 matches only kernels that other filters leave out" in outweighed
    with slangkit.load(tmp_path) as registry:
        (kept,) = registry.find(name="k", exclude={"dtype": "f16", "TILE": [8, 32]})
        assert kept.id.endswith("TILE16.f32")
        assert registry.find(exclude="an attribute's value") == []


def git(folder, *arguments):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *author, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path, need):
    need("git")
    files = {
        "one é/a.slang": "import shared;\n" + kernel_source(),
        "one é/b.slang": kernel_source(),
        "one é/shared.slang": "// Empty.\n",
        "one é/a.py": "import numpy\nfrom tools.ones import ones\n",
        "one é/tools/ones.py": "def ones(): return [1] * 64\n",
        "one é/b.npy": "",
        "one é/m.yaml": f"""
            version: 1
            sources: [a.slang, b.slang]
            tests:
              - {{kernel: a, {TEST}, reference: "a.py:ones"}}
              - {{kernel: b, {TEST}, reference: b.npy}}
        """,
        "two/c.slang": kernel_source(),
        "notes.txt": "",
    }
    git(write(tmp_path, files), "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "Start")
    return tmp_path


def test_each_kind_of_file_reaches_its_own_kernels(repository):
    def changed():
        unchanged = unchanged_ids(project, Changes("HEAD", str(repository / "two")))
        return "".join(kernel.name for kernel in project.kernels if kernel.id not in unchanged)

    reach = {"a.slang": "a", "shared.slang": "a", "a.py": "a", "tools/ones.py": "a", "b.npy": "b"}
    reach |= {"m.yaml": "ab", "../notes.txt": ""}
    with Project([str(repository)], jobs=1) as project:
        project.scan()
        for name, names in reach.items():
            (repository / "one é" / name).write_text("edited")
            assert changed() == names, name
            git(repository, "checkout", ".")
        git(repository, "rm", "--cached", "two/c.slang")
        git(repository, "commit", "-m", "Leave it untracked")
        assert changed() == "c"


def test_changed_since_on_the_command_line(command, repository):
    flags = ("-d", "sim", "--changed-since")
    same = command(repository, "check", *flags, "HEAD", "--junit", "r.xml")
    assert same.returncode == 0
    assert same.stdout == "nothing to test: no kernel has changed since HEAD\ncheck passed\n"
    assert 'tests="0"' in (repository / "r.xml").read_text()
    write(repository, {"one é/shared.slang": "// Edited.\n"})
    git(repository, "commit", "-am", "Edit")
    done = command(repository, "test", *flags, "HEAD~")
    assert done.returncode == 0
    assert done.stdout.startswith("1 of 3 kernels changed since HEAD~\npass   default.a.")


def test_a_revision_that_git_cannot_give_is_an_error(repository, monkeypatch):
    for revision in ("mian", "", "--output=x", "HEAD..HEAD"):
        with pytest.raises(UsageError, match=f"git knows no revision '{revision}'"):
            Changes(revision, str(repository))
    shutil.rmtree(repository / ".git")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(repository.parent))
    with pytest.raises(UsageError, match="cannot ask git about"):
        Changes("HEAD", str(repository))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="needs git"):
        Changes("HEAD", str(repository))
