"""The validators on the PATH. glslang is the real one. The others are stand-ins in shell."""

import json
import os

import pytest

from support import kernel_source, slangkit, write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-ins are shell scripts")

#: For each target: the program, what it says of its version, and how it refuses line 5.
STAND_INS = {
    "hlsl": ("dxc", "libdxcompiler.so: 1.7(dev;1-abc)", "k.slang:5:9: error: no such luck"),
    "metal": ("xcrun", "Apple metal version 32023.155 (x)", "k.slang:5:9: error: no such luck"),
    "spirv": ("spirv-val", "SPIRV-Tools v2099.1 v2099.1-0", "error: line 9: no such luck"),
}
TARGETS = [f"-t{target}" for target in STAND_INS]


class Project:
    def __init__(self, folder):
        self.folder = write(folder / "project", {"k.slang": kernel_source()})
        self.tools, self._log = folder / "tools", folder / "calls"
        self.tools.mkdir()
        self._log.touch()
        self.env = {"PATH": str(self.tools), "SLANGKIT_CACHE_DIR": str(folder / "cache")}

    def install(self, target, action="exit 0", version=None):
        name, usual, _ = STAND_INS[target]
        (self.tools / name).write_text(
            "#!/bin/sh\n"
            f"case \"$*\" in *--version) echo '{version or usual}'; exit 0;; esac\n"
            f'echo "{name} $*" >>"{self._log}"\n'
            f"{action}\n"
        )
        (self.tools / name).chmod(0o755)

    def calls(self):
        """The checks that were asked for since the last call of this."""
        lines = self._log.read_text().splitlines()
        self._log.write_text("")
        return lines

    def build(self, *arguments):
        return slangkit("build", "-j1", *arguments, cwd=self.folder, env=self.env)

    def validators(self):
        (kernel,) = json.loads((self.folder / "build/registry.json").read_text())["kernels"]
        return {name: made["validation"]["validator"] for name, made in kernel["artifacts"].items()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_validator_has_its_say_while_it_is_installed_and_is_asked_once(project):
    assert project.build(*TARGETS, "--depfile", "build/all.d").returncode == 0
    assert str(project.tools) not in (project.folder / "build/all.d").read_text()
    alone = project.validators()
    assert (alone["hlsl"], alone["metal"]) == (None, None)

    for target in STAND_INS:
        project.install(target)
    assert project.build(*TARGETS, "--strict").returncode == 0
    assert project.validators() == {
        "hlsl": "dxc 1.7(dev;1-abc)",
        "metal": "metal 32023.155",
        "spirv": "spirv-val 2099.1 (on the PATH)",
    }
    dxc, _, xcrun = sorted(project.calls())
    assert dxc.startswith("dxc -T cs_6_7 -E main ")
    assert xcrun.startswith("xcrun metal -c ")
    assert project.build(*TARGETS).returncode == 0
    assert project.calls() == []

    for target, (_, version, refusal) in STAND_INS.items():
        project.install(target, f"echo '{refusal}' >&2; exit 1", version.replace(".1", ".2") + "+")
    refused = project.build(*TARGETS)
    assert refused.returncode == 1
    assert project.validators() == {}
    for said in ("dxc refuses the hlsl", "metal refuses the metal", "invalid SPIR-V"):
        assert f"{said}: no such luck" in refused.stderr
    assert "k.slang:5" in refused.stderr

    skips = [f"--skip-validator={name}" for name in ("dxc", "metal", "spirv-val")]
    assert project.build(*TARGETS, *skips).returncode == 0
    assert project.validators() == alone


def test_an_older_spirv_val_is_not_asked(project):
    project.install("spirv", "echo 'error: line 1: unknown'; exit 1", "SPIRV-Tools v2023.1")
    assert project.build("-tspirv").returncode == 0
    assert project.calls() == []


@pytest.mark.parametrize("action", ["kill -9 $$", "echo 'error: the disk is full'; exit 1"])
def test_a_validators_own_failure_is_not_kept(project, tmp_path, action):
    project.install("hlsl", f'[ -e "{tmp_path}/mended" ] && exit 0; {action}')
    broken = project.build("-thlsl")
    assert broken.returncode == 1
    assert "the validator dxc failed" in broken.stderr
    (tmp_path / "mended").touch()
    assert project.build("-thlsl").returncode == 0


def test_glslang_passes_good_glsl_and_places_what_it_refuses(tmp_path, need):
    need("glslang")
    # Slang copies this text into the GLSL, and cannot know that it is wrong.
    head = '__target_intrinsic(glsl, "nowhere($0)") float f(float x) { return x; }'
    good = '[shader("fragment")] float4 shade() : SV_Target { return 1; }'
    bad = kernel_source(body="\n\nresult[0] = f(result[1]);\n", head=head)
    write(tmp_path, {"good.slang": good, "bad.slang": bad})
    done = slangkit("build", "-j1", "-tglsl", cwd=tmp_path)
    assert "1 built (valid for glslang), 1 failed" in done.stdout
    assert "bad.slang:7: error: glslang refuses the glsl: 'nowhere'" in done.stderr
