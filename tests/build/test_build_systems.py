"""Real CMake, Ninja and Make over our depfiles, in a path with spaces."""

import os
import re
import subprocess
import sysconfig
import time

import pytest

from support import slangkit, write

KERNEL = """
    {}
    RWStructuredBuffer<uint> r;
    [shader("compute")] [numthreads(1, 1, 1)] void main() {{ r[0] = {}; }}
    """
SHADERS = {
    "my shaders/uses.slang": KERNEL.format("import outer;", "value()"),
    "my shaders/apart.slang": KERNEL.format("", "5"),
    "my modules/outer.slang": "import deep.inner;\nuint value() { return INNER; }",
    "my modules/deep/inner.slang": "static const uint INNER = 1;",
    "notes/unrelated.slang": "",
}
FUNCTION = """
    cmake_minimum_required(VERSION 3.21)
    project(demo C)
    find_package(slangkit REQUIRED)
    slangkit_add_kernels(kernels "my shaders" INCLUDE_DIRS "my modules" TARGETS spirv EMIT c)
    add_executable(app main.c)
    target_link_libraries(app kernels)
    """
MAIN = """
    #include <stdio.h>
    #include "kernels.h"
    int main(void) { printf("%zu", slangkit_kernel_count); }
    """
DROP_IN = """
    cmake_minimum_required(VERSION 3.21)
    project(demo NONE)
    foreach(name uses apart)
      set(source "${CMAKE_SOURCE_DIR}/my shaders/${name}.slang")
      set(output "${CMAKE_BINARY_DIR}/${name}.spv")
      add_custom_command(OUTPUT "${output}" DEPENDS "${source}" DEPFILE "${output}.d" VERBATIM
        COMMAND "${Vulkan_GLSLC_EXECUTABLE}" -MD -MF "${output}.d" -fshader-stage=compute
                --target-env=vulkan1.3 -I "${CMAKE_SOURCE_DIR}/my modules"
                -o "${output}" "${source}")
      add_custom_target(${name} ALL DEPENDS "${output}")
    endforeach()
    """
SCRIPTS = sysconfig.get_path("scripts")


class Tree:
    def __init__(self, tmp_path, files):
        self.root = write(tmp_path / "a project", SHADERS | files)
        self.out = self.root / "the build"

    def run(self, *command):
        path = os.pathsep.join([SCRIPTS, os.environ["PATH"]])
        done = subprocess.run(
            command, cwd=self.root, env={**os.environ, "PATH": path},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout
        return done.stdout

    def configure(self, generator, *more):
        package = slangkit("cmake-dir", cwd=self.root).stdout.strip()
        self.run("cmake", "-G", generator, "-B", self.out, f"-Dslangkit_DIR={package}", *more)

    def _times(self):
        files = (path for path in self.out.rglob("*") if path.suffix in (".spv", ".o"))
        return {path: path.stat().st_mtime_ns for path in files}

    def after(self, edits, *command):
        """The artifacts and objects that a build writes or removes after these edits."""
        before = self._times()
        time.sleep(0.02)
        for name, text in edits.items():
            (self.root / name).unlink() if text is None else write(self.root, {name: text})
        command = command or ("cmake", "--build", self.out)
        self.run(*command)
        now = self._times()
        again = self.run(*command)
        assert re.search("no work to do|up to date|Built target", again), again
        assert "Building" not in again and "kernels in" not in again, again
        moved = [path.name for path in {**before, **now} if before.get(path) != now.get(path)]
        return sorted(re.sub(r"^default\.|\.generic\.f32", "", name) for name in moved)


NESTED = {"my modules/deep/inner.slang": "static const uint INNER = 2;"}


@pytest.mark.parametrize(("generator", "tool"), [("Ninja", "ninja"), ("Unix Makefiles", "make")])
def test_the_function_rebuilds_exactly_what_an_edit_touches(generator, tool, tmp_path, need):
    need("cmake", tool, "gcc")
    tree = Tree(tmp_path, {"CMakeLists.txt": FUNCTION, "main.c": MAIN})
    tree.configure(generator)
    assert {"apart.spv", "uses.spv", "kernels.c.o", "main.c.o"} <= set(tree.after({}))
    assert tree.after(NESTED) == ["kernels.c.o", "uses.spv"]
    assert tree.after({"my modules/outer.slang": SHADERS["my modules/outer.slang"] + "//"}) == []
    assert tree.after({"my shaders/new.slang": KERNEL.format("", 6)}) == ["kernels.c.o", "new.spv"]
    assert tree.run(tree.out / "app") == "3"
    if tool == "make":  # CMake 3.25 never forgets a dependency there, and runs the rule each time
        (tree.root / "my shaders/apart.slang").unlink()
        tree.run("cmake", "--build", tree.out)
    else:
        assert tree.after({"my shaders/apart.slang": None}) == ["apart.spv", "kernels.c.o"]
    assert tree.run(tree.out / "app") == "2"


def test_slangkitc_stands_in_for_glslc(tmp_path, need):
    need("cmake", "ninja")
    tree = Tree(tmp_path, {"CMakeLists.txt": DROP_IN})
    tree.configure("Ninja", f"-DVulkan_GLSLC_EXECUTABLE={SCRIPTS}/slangkitc")
    assert tree.after({}) == ["apart.spv", "uses.spv"]
    assert tree.after(NESTED) == ["uses.spv"]
    assert tree.after({"my modules/other.slang": "", "notes/unrelated.slang": "//"}) == []


def test_a_shadowing_import_triggers_plain_ninja(tmp_path, need):
    need("ninja")
    rules = """
        rule slangkit
          command = slangkit build 'my shaders' -I first -I 'my modules' -t spirv $
              -o 'the build' --depfile 'the build/rule.d'
          depfile = the build/rule.d
          deps = gcc
          restat = 1
        build the$ build/registry.json: slangkit
        """
    files = {"build.ninja": rules, "first/lib/notes.txt": ""}
    files["my modules/lib/far.slang"] = "uint value() { return 1; }"
    files["my shaders/uses.slang"] = KERNEL.format("import lib.far;", "value()")
    tree = Tree(tmp_path, files)
    assert tree.after({}, "ninja") == ["apart.spv", "uses.spv"]
    # No folder that the manifest or the command names has changed: only one inside it.
    assert tree.after({"first/lib/far.slang": "uint value() { return 2; }"}, "ninja") == [
        "uses.spv"
    ]
    write(tree.root, {"notes/unrelated.slang": "//", "notes/new.slang": ""})
    assert "no work to do" in tree.run("ninja")


def test_a_build_tree_among_the_sources_is_not_searched(tmp_path, need):
    need("cmake", "ninja")
    lists = "project(demo NONE)\nfind_package(slangkit)\nslangkit_add_kernels(k . TARGETS spirv)"
    tree = Tree(tmp_path, {"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.21)\n{lists}"})
    tree.configure("Ninja")
    assert tree.after({}) == ["apart.spv", "uses.spv"]
