"""From patterns and command-line paths to files."""

import os
import shutil
from pathlib import Path

import pytest

from slangkit.core.disk import Disk
from slangkit.core.findings import Location
from slangkit.manifest import paths
from slangkit.manifest.model import Pattern
from support import slangkit, write

FILES = [
    *("a.slang", "notes.txt", "old.hlsl", "my shaders/é.slang", "my shaders/deep/C.SLANG"),
    *("[v2]/b.wgsl", ".hidden/h.slang", "node_modules/n.wgsl", "env/pyvenv.cfg", "env/e.slang"),
    *(f"out/{paths.OUTPUT_RECORD}", "out/wgsl/a.wgsl"),
]


@pytest.fixture
def tree(tmp_path, monkeypatch):
    folder = write(tmp_path / "a [project]", dict.fromkeys(FILES, ""))
    monkeypatch.chdir(folder)
    return folder


def find(tree, text):
    found = paths.sources(Pattern(str(tree), text, Location("m.yaml", 2)), Disk())
    return sorted(Path(path).relative_to(tree).as_posix() for path in found)


def load(*given):
    return paths.load(given, Disk())


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (".", ["[v2]/b.wgsl", "a.slang", "my shaders/deep/C.SLANG", "my shaders/é.slang"]),
        ("*.*", ["a.slang", "old.hlsl"]),
        ("**/*.slang", ["a.slang", "my shaders/é.slang"]),
        ("my shaders/../[v2]/", ["[v2]/b.wgsl"]),
        ("m*/**/?.*", ["my shaders/deep/C.SLANG", "my shaders/é.slang"]),
        (".hidden", [".hidden/h.slang"]),
    ],
)
def test_patterns(tree, text, found):
    assert find(tree, text) == found


def test_a_link_back_to_the_top_ends(tree):
    (tree / "my shaders/loop").symlink_to(tree)
    assert len(find(tree, ".")) == 4


def test_a_pattern_that_matches_nothing(tree, refusal):
    assert (
        refusal(find, tree, "a.slng") == "2: no source matches 'a.slng' (did you mean 'a.slang'?)"
    )
    assert refusal(find, tree, "src/x") == (
        "2: no source matches 'src/x' (paths count from the manifest, so this is src/x)"
    )
    if not (tree / (decomposed := "my shaders/e\u0301.slang")).exists():
        assert "differs only in how its accents are encoded" in refusal(find, tree, decomposed)


def test_a_folder_gives_its_manifests_and_then_the_sources_that_they_leave(tree):
    ours = "version: 1\nsources: my shaders\\deep\nexclude: a.slang"
    write(tree, {"ours.YML": ours, "compose.yaml": "services: ["})
    manifest, rest = load()
    assert os.path.basename(manifest.path) == "ours.YML"
    assert (rest.path, [pattern.text for pattern in rest.sources]) == ("", ["b.wgsl", "é.slang"])


def test_the_default_is_manifests_then_shaders_then_here(tree):
    for folder in (".", "shaders", "manifests"):
        (tree / folder).mkdir(exist_ok=True)
        assert paths.default_paths(Disk()) == [folder]


def test_bad_paths_on_the_command_line(tree, refusal):
    assert refusal(load, "my shader") == (
        "no file or folder matches 'my shader' (did you mean 'my shaders'?)"
    )
    assert refusal(load, "notes.txt") == (
        "'notes.txt' is neither a source nor a manifest "
        "(name a .slang, .hlsl or .wgsl source, a .yaml manifest, or a folder)"
    )


def test_a_project_as_windows_saves_it(tmp_path):
    project = shutil.copytree(paths.TEMPLATE, tmp_path / "Zoë's kernels")
    (project / "shaders").rename(project / "my shädërs")
    for name, comment, encoding in [
        ("manifests/kernels.yaml", "# Größe", "utf-16"),
        ("manifests/references.py", "# Größe", "utf-8-sig"),
        ("my shädërs/saxpy.slang", "// 行列の表", "shift_jis"),
    ]:
        text = (project / name).read_text().replace("../shaders", "..\\my shädërs")
        (project / name).write_text(f"{comment}\n{text}", encoding, newline="\r\n")
    assert "3 passed" in slangkit("test", "-d", "sim", cwd=project).stdout
    source = project / "my shädërs/saxpy.slang"
    source.write_bytes(source.read_bytes().replace(b"i >= constants.count", b"false"))
    said = slangkit("test", "-d", "sim", cwd=project).stdout
    assert "my shädërs/saxpy.slang:29: out-of-bounds" in said
    assert "29 | result[i] =" in said
