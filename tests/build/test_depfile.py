"""Real Make and Ninja read our rules, whatever characters the paths have."""

import os
import string
import subprocess

import pytest

from slangkit.build.depfile import rule

CHARACTERS = [*string.punctuation.replace("/", ""), " ", "\t", "\n", "é", "\\ ", "\\#", "[ab]"]
NAMES = [
    name
    for character in CHARACTERS
    for name in (f"a{character}b/x.h", f"{character}x.h", f"x{character}")
] + ["x(y)", "~/x.h"]
LONG_AGO, BUILT, LATER = 1e9, 1.1e9, 4e9


def touch(path, time):
    path.parent.mkdir(exist_ok=True)
    path.touch()
    os.utime(path, (time, time))


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("tool", ["make", "ninja"])
def test_a_dependency_may_have_any_character(tool, tmp_path, monkeypatch, need):
    need(tool)
    monkeypatch.chdir(tmp_path)
    numbers = range(len(NAMES))
    for number, name in enumerate(NAMES):
        touch(tmp_path / name, LONG_AGO)
        (tmp_path / f"{number}.d").write_bytes(os.fsencode(rule(f"{number}.spv", [name], [name])))
    outputs = " ".join(f"{number}.spv" for number in numbers)
    (tmp_path / "Makefile").write_text(
        f"all: {outputs}\n{outputs}:\n\t@echo due $@\ninclude {outputs.replace('spv', 'd')}\n"
    )
    (tmp_path / "build.ninja").write_text(
        "rule compile\n  command = echo due $out\n  generator = 1\n"
        + "".join(f"build {n}.spv: compile\n  depfile = {n}.d\n" for n in numbers)
    )
    for number in numbers:
        touch(tmp_path / f"{number}.spv", BUILT)

    def due():
        lines = run(tool, "-n", cwd=tmp_path).splitlines()
        return {NAMES[int(line.split()[-1][:-4])] for line in lines if "echo due" in line}

    assert due() == set()
    for name in NAMES[::2]:
        touch(tmp_path / name, LATER)
    assert due() == set(NAMES[::2])
    for name in NAMES[1::2]:
        (tmp_path / name).unlink()
    assert due() == set(NAMES)


def test_a_target_may_have_what_a_makefile_can_name(tmp_path, need):
    need("make")
    touch(tmp_path / "x.h", LATER)
    for character in " #$:%=;|*?[&'":
        name = f"a{character}b.spv"
        touch(tmp_path / name, BUILT)
        (tmp_path / "Makefile").write_text("%.spv:\n\t@echo due\n" + rule(name, ["x.h"]))
        # On a command line, a word with `=` would set a variable.
        goal = ".DEFAULT_GOAL=all\nall: $(NAME)\n" if character == "=" else ""
        with (tmp_path / "Makefile").open("a") as file:
            file.write(goal)
        assert "due" in run("make", f"NAME={name}" if goal else name, cwd=tmp_path), name


def test_what_all_tools_read_alike_is_spelt_out():
    assert rule("a:b", ["x y/$#.h"], ["x y"]) == "a\\:b: x\\ y/$$\\#.h\nx\\ y:\n"


def test_without_a_link_make_still_reads_the_path(tmp_path, monkeypatch, need):
    need("make")
    (tmp_path / "a file").touch()
    monkeypatch.setenv("SLANGKIT_CACHE_DIR", str(tmp_path / "a file"))
    touch(tmp_path / "k", BUILT)
    for name in ("a:b", "a|b*", "a=b", "a;b", "a%b", "a[b]"):
        touch(tmp_path / name, LONG_AGO)
        (tmp_path / "Makefile").write_text("k:\n\t@echo due\n" + rule("k", [name], [name]))
        assert "due" not in run("make", cwd=tmp_path), name
        touch(tmp_path / name, LATER)
        assert "due" in run("make", cwd=tmp_path), name
