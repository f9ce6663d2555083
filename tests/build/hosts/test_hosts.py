"""Real host programs that know a shader only through the generated bindings.

C and Rust run drift.slang on Vulkan, under the validation layer. TypeScript runs it on Dawn.
"""

import os
import pathlib
import re
import shutil
import subprocess

import numpy as np
import pytest

from support import slangkit
from typescript_host import TypeScriptHost

HERE = pathlib.Path(__file__).parent
#: Where Vulkan's headers, loader and validation layer are.
PREFIX = pathlib.Path(os.environ.get("CONDA_PREFIX", "/usr"))
INCLUDE = f"-I{PREFIX / 'include'}"
LINK = [f"-L{PREFIX / 'lib'}", f"-Wl,-rpath,{PREFIX / 'lib'}", "-lvulkan"]
BINDGEN = ["--no-prepend-enum-name", "--with-derive-default", "--no-layout-tests"]
BINDGEN += ["--no-rustfmt-bindings", "--no-doc-comments", "--allowlist-type=VkShaderStageFlagBits"]


def expected_rows():
    """A row for each mote, and then the bytes of `trail`. Every host gives the same inputs."""
    picture, palette, trail = (np.arange(n, n + 16).reshape(2, 2, 4) for n in (0, 100, 200))
    rows = []
    for i in range(3):
        x, y, age = i % 2, i // 2, i + 2
        rows.append([age, i + 1, 8, 28, x, y, *picture[y, x, :3].tolist(), int(age < 4)])
        trail[y, x] = palette[x, y, [2, 1, 0, 3]]
    return [*rows, trail.ravel().tolist()]


def printed(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[:4000]


def run_on_vulkan(program):
    """Its output, to which the validation layer adds any objection."""
    environment = os.environ | {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_ADD_LAYER_PATH": str(PREFIX / "share/vulkan/explicit_layer.d"),
        "VK_ADD_DRIVER_FILES": os.pathsep.join(map(str, PREFIX.glob("share/vulkan/icd.d/*.json"))),
    }
    return subprocess.run([program], env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """This folder's files, and beside them their bindings in all three languages."""
    folder = shutil.copytree(HERE, tmp_path_factory.mktemp("hosts") / "project")
    flags = ["--emit=c", "--emit=rust", "--emit=typescript", "-t", "spirv", "-t", "wgsl", "-j1"]
    flags += ["--skip-validator=tint", "--skip-validator=naga"]
    done = slangkit("build", *flags, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    for path in folder.glob("build/kernels.*"):
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="module")
def vulkan_project(project, need):
    need("vulkan", "gcc")
    if not (PREFIX / "include/vulkan/vulkan_core.h").exists():
        need("libvulkan-headers")
    run("gcc", "-std=c11", "-Wall", "-Werror", INCLUDE, "-c", "gpu.c", "host.c", cwd=project)
    return project


def c_host(folder, bindings):
    run("gcc", "host.o", "gpu.o", f"{bindings}.c", "-o", bindings, *LINK, cwd=folder)
    return run_on_vulkan(folder / bindings)


def test_c_on_vulkan(vulkan_project):
    done = c_host(vulkan_project, "kernels")
    assert (done.returncode, done.stdout) == (0, printed(expected_rows())), done.stderr


def test_a_wrong_descriptor_type_would_show(vulkan_project, need):
    if not list(PREFIX.glob("share/vulkan/explicit_layer.d/*validation.json")):
        need("vulkan-validation-layers")
    text = (vulkan_project / "kernels.c").read_text()
    wrong, count = re.subn(r'("storage-image".*), 3}', r"\1, 2}", text)
    assert count
    (vulkan_project / "wrong.c").write_text(wrong)
    assert "VUID-VkComputePipelineCreateInfo-layout" in c_host(vulkan_project, "wrong").stdout


def test_rust_on_vulkan(vulkan_project, need):
    need("rustc", "bindgen")
    called = set(re.findall(r"\b(vk[A-Z]\w+|gpu_\w+)\(", (HERE / "host.rs").read_text()))
    wanted = f"--allowlist-function={'|'.join(sorted(called))}"
    run("bindgen", "gpu.h", *BINDGEN, wanted, "-o", "vulkan.rs", "--", INCLUDE, cwd=vulkan_project)
    link = [f"-Clink-arg={word}" for word in ("gpu.o", *LINK, "-lc")]
    run("rustc", "--edition=2021", "-Dwarnings", "host.rs", "-o", "rust", *link, cwd=vulkan_project)
    done = run_on_vulkan(vulkan_project / "rust")
    assert (done.returncode, done.stdout) == (0, printed(expected_rows())), done.stderr


def test_typescript_on_dawn(project, tmp_path, need):
    need("vulkan")
    files = {name: (project / name).read_text() for name in ("kernels.ts", "host.ts")}
    drift = "default.drift.generic.f32"
    assert TypeScriptHost(tmp_path, files, need).run_on_dawn() == {
        "rows": expected_rows(),
        "errors": [
            f"{drift}: the sampler palette.sampler is missing",
            f"{drift}: trail needs the format rgba8unorm, not r32float",
            f"{drift}: motes[1].position takes 3 values",
            f"{drift}: motes[0].position is missing",
            f"{drift} has no buffer trail whose elements have a type",
            f"{drift}: no resource is named pitcure",
        ],
        "gathered": [16, 56, 3, 7.5, 1, 6],
        "drawn": {"colour": [51, 255, 255, 0], "tags": [9, 9, 9, 9]},
        "invalid": "",
    }
