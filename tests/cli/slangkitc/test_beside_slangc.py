"""slangc's command line."""

import json
import re
import subprocess

import pytest

from slangkit.cli.slangkitc.main import run
from support import write

PAIR = """
    #include "tint.h"
    [shader("vertex")] float4 place() : SV_Position { return 0; }
    [shader("fragment")] float4 shade() : SV_Target { return TINT; }
    """
KERNEL = """
    RWStructuredBuffer<float> result;
    [shader("compute")] [numthreads(8, 1, 1)] void main() { result[0] = 2; }
    """


@pytest.fixture(autouse=True)
def _sources(tmp_path):
    write(tmp_path, {"pair.slang": PAIR, "tint.h": "#define TINT 1\n", "k.slang": KERNEL})


@pytest.fixture
def succeed(slangkitc):
    def run_line(line):
        done = slangkitc(*line.split())
        assert (done.returncode, done.stderr) == (0, "")
        return done.text

    return run_line


def entry_points(assembly):
    return re.findall(r'OpEntryPoint (\w+) %\w+ "(\w+)"', assembly)


def test_the_entry_point_and_the_profile_are_slangcs(succeed):
    line = "pair.slang -profile spirv_1_4 -target spirv-asm -entry shade -stage fragment"
    assembly = succeed(line + " -warnings-disable 39001")
    assert entry_points(assembly) == [("Fragment", "main")]
    assert "Version: 1.4" in assembly
    assert entry_points(succeed(line + " -fvk-use-entrypoint-name")) == [("Fragment", "shade")]


def test_each_entry_point_gets_its_output_and_its_rule(succeed, tmp_path):
    succeed("pair.slang -target wgsl -entry place -o v.wgsl -entry shade -o f.wgsl -depfile all.d")
    assert re.findall("@vertex|@fragment", (tmp_path / "v.wgsl").read_text()) == ["@vertex"]
    assert re.findall("@vertex|@fragment", (tmp_path / "f.wgsl").read_text()) == ["@fragment"]
    read = f"{tmp_path / 'pair.slang'} {tmp_path / 'tint.h'}"
    assert (tmp_path / "all.d").read_text() == f"v.wgsl: {read}\nf.wgsl: {read}\n"


def test_outputs_find_their_targets_by_their_names(succeed, tmp_path):
    succeed("k.slang -entry main -o k.cu -o k.spv -reflection-json k.json")
    assert "__global__" in (tmp_path / "k.cu").read_text()
    assert (tmp_path / "k.spv").read_bytes()[:4] == b"\x03\x02\x23\x07"
    reflected = json.loads((tmp_path / "k.json").read_text())
    assert reflected["entryPoints"][0]["threadGroupSize"] == [8, 1, 1]


def test_levels_are_slangcs_only_with_a_target(succeed):
    assert "OpName" not in succeed("k.slang -entry main -O -S -o -")
    assert "OpName" in succeed("k.slang -entry main -O -target spirv-asm")


def test_inputs_are_one_module_and_a_generic_entry_point_is_specialized(succeed, tmp_path):
    generic = KERNEL.replace("main()", "fill<let N : int>()").replace("= 2", "= N * factor()")
    write(tmp_path, {"a.slang": generic, "b.slang": "float factor() { return 3; }"})
    assembly = succeed("a.slang b.slang -target spirv-asm -entry fill -specialize 7")
    assert re.search("%float 21|%float_7 %float_3", assembly)


def test_a_precompiled_module_can_be_imported(succeed, tmp_path):
    user = "import lib;\n" + KERNEL.replace("= 2", "= five()")
    write(tmp_path, {"lib.slang": "public float five() { return 5; }", "user.slang": user})
    succeed("lib.slang -o lib.slang-module")
    (tmp_path / "lib.slang").unlink()
    assert "%float 5" in succeed("user.slang -target spirv-asm")


@pytest.mark.parametrize(("target", "style"), [("spirv", "u32"), ("cpp", "binary-text")])
def test_an_embedded_output_holds_the_same_bytes(succeed, tmp_path, need, target, style):
    need("g++")
    line = f"k.slang -target {target} -entry main -o code"
    succeed(line)
    succeed(f"{line} -source-embed-style {style} -source-embed-name code")
    program = """
        #include <stdint.h>
        #include <stdio.h>
        #include "code.h"
        int main() { fwrite(code, 1, code_sizeInBytes, stdout); }
        """
    write(tmp_path, {"print.cpp": program})
    subprocess.run(["g++", "print.cpp", "-o", "print"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "print"]) == (tmp_path / "code").read_bytes()


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("pair.slang -target cuda -entry place", 1, "error: cuda has no vertex stage"),
        ("pair.slang -target wgsl", 0, "warning: WGSL of several entry points is Slang's own"),
        ("k.slang -fentry-point=other", 0, "warning: '-fentry-point=other' has no effect"),
        ("k.slang -o k.wgsl", 0, "warning: 'k.wgsl' gets SPIR-V"),
        ("k.slang -target spirv -profile nothing", 1, "nothing"),
    ],
)
def test_what_does_not_happen_is_said(slangkitc, line, code, said):
    done = slangkitc(*line.split())
    assert done.returncode == code
    assert said in done.stderr


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-target", "argument to '-target' is missing"),
        ("-target spriv", "invalid value 'spriv' after '-target'"),
        ("-entry main -O3", "give -target for slangc's levels"),
        ("-target spirv -dump-ir", "'-dump-ir' is not supported"),
        ("-Xslang -dump-ir", "'-Xslang -dump-ir' is not supported"),
        ("-target spirv -verbose-paths", "slangc's '-verbose-paths' is not supported"),
        ("-target spirv -frobnicate", "'-frobnicate'"),
        ("-target spirv --target=wgsl", "cannot be given together"),
        ("-target spirv -specialize 3", "there is none"),
        ("-target spirv -o a.spv -o b.spv", "put one -o after each -entry"),
        ("-target spirv -source-embed-name code", "need -source-embed-style"),
        ("-target spirv lib.slang-module", "import it"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused_by_name(flags, said, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert run(["k.slang", *flags.split()]) == 1
    assert said in capsys.readouterr().err
