"""The recipes in docs/ci.md and docs/bindings.md, run as they are printed."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support import slangkit, write

DOCS = Path(__file__).parents[2] / "docs"
SAID = "main: 16 groups, 8 bytes of constants\n"


def block(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.fixture
def run(tmp_path):
    assert slangkit("init", cwd=tmp_path).returncode == 0
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

    def run(command):
        options = {"cwd": tmp_path, "env": {**os.environ, "PATH": path}, "text": True}
        done = subprocess.run(command.split(), capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_cmake(run, tmp_path, need):
    need("cmake", "ninja", "gcc")
    write(
        tmp_path, {"CMakeLists.txt": block("ci.md", "cmake"), "main.c": block("bindings.md", "c")}
    )
    run("cmake -G Ninja -B build")
    run("cmake --build build")
    assert run("build/app") == SAID


def test_ninja(run, tmp_path, need):
    need("ninja")
    write(tmp_path, {"build.ninja": block("ci.md", "ninja")})
    assert "1 kernel in build/kernels" in run("ninja")
    assert "no work to do" in run("ninja")


def test_cargo(run, tmp_path, need):
    need("cargo")
    package = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"'
    files = {"build.rs": block("ci.md", "rust"), "src/main.rs": block("bindings.md", "rust")}
    write(tmp_path, files | {"Cargo.toml": package})
    assert run("cargo run --offline") == SAID
