"""What slangkitc makes of Slang and HLSL, and the flags that glslc lacks."""

import json
import re

import pytest

from slangkit.cli.slangkitc.main import run
from support import slangkit, write

KERNEL = """
    import attributes;
    struct Push { float2x2 m; uint slot; };
    [[vk::push_constant]] Push push;
    RWByteAddressBuffer heap[];
    [domain("demo")] [shader("compute")] [numthreads(8, 1, 1)]
    void main() { heap[push.slot].Store<float>(0, push.m[0][1]); }
    """
TWO = """
    [shader("vertex")] float4 place() : SV_Position { return 0; }
    [shader("fragment")] float4 shade() : SV_Target { return 1; }
    """
UNMARKED = "float4 main() : SV_Target { return 1; }\nfloat4 other() : SV_Target { return 2; }"


def entry_points(done):
    assert done.returncode == 0, done.stderr
    return re.findall(r'OpEntryPoint (\w+) %(\w+) "(\w+)"', done.text)


def test_it_makes_what_a_build_makes(slangkitc, tmp_path):
    write(tmp_path, {"k.slang": KERNEL})
    assert slangkit("build", "--skip-validator=nvrtc", cwd=tmp_path).returncode == 0
    record = json.loads((tmp_path / "build/registry.json").read_text())["kernels"][0]
    for target, name in {"spirv": "k.spv", "wgsl": "k.wgsl", "cuda": "k.cu"}.items():
        done = slangkitc("-c", f"--target={target}", "--reflect", "k.slang")
        assert (done.returncode, done.stderr) == (0, "")
        built = record["artifacts"][target]
        assert (tmp_path / name).read_bytes() == (tmp_path / "build" / built["path"]).read_bytes()
        reflected = json.loads((tmp_path / f"{name}.json").read_text())
        assert reflected["attributes"] == {"domain": "demo"}
        assert all(reflected[key] == built[key] for key in ("entry", "bindings", "constants"))


def test_stages_and_entry_points_are_chosen_as_in_glslc(slangkitc, tmp_path):
    pragma = "#pragma shader_stage(fragment)\n" + UNMARKED
    write(
        tmp_path, {"two.slang": TWO, "a.frag.slang": UNMARKED, "b.vert": pragma, "c.hlsl": UNMARKED}
    )
    write(tmp_path, {"d.slang": TWO, "e.slang": TWO})
    done = slangkitc(
        *("-S", "two.slang", "a.frag.slang", "b.vert", "-fshader-stage=frag", "d.slang"),
        *("-fentry-point=other", "c.hlsl"),
    )
    assert (done.returncode, done.stderr) == (0, "")
    found = {}
    for path in tmp_path.glob("*.spvasm"):
        done.text = path.read_text()
        found[path.stem] = entry_points(done)
    assert found == {
        "two": [("Vertex", "place", "place"), ("Fragment", "shade", "shade")],
        "a.frag": [("Fragment", "main", "main")],
        "b.vert": [("Fragment", "main", "main")],
        "d": [("Fragment", "shade", "main")],
        "c": [("Fragment", "other", "other")],
    }


def test_faults_in_sources_are_located(slangkitc, tmp_path):
    files = {
        "src/k.slang": "import lib;\n[numthreads(1, 1, 1)] void main() {}",
        "inc/lib.slang": "float f()\n{ return nothing; }",
        "none.slang": UNMARKED,
        "two.comp": TWO,
        "gl.comp": "#version 450\nvoid main() {}",
        "lost.slang": "import absent;",
    }
    write(tmp_path, files | {"k.spv": "older"})
    done = slangkitc("-c", "-Iinc", *(name for name in files if "inc" not in name))
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "inc/lib.slang:2: error: undefined identifier 'nothing'",
        "src/k.slang:1: note: imported here",
        'none.slang: error: no entry point (mark one with [shader("STAGE")], or pass '
        "-fshader-stage= and -fentry-point=)",
        "two.comp: error: no compute entry point (it has place for vertex, shade for fragment)",
        "gl.comp: error: this is GLSL (slangkitc compiles Slang and HLSL; use glslc)",
        "lost.slang:1: error: cannot open file 'absent.slang'",
        "5 errors generated.",
    ]
    assert [path.read_text() for path in tmp_path.glob("*.spv")] == ["older"]


def test_rules_hold_nested_imports_and_pass_over_faults_in_code(slangkitc, tmp_path):
    files = {
        "k.slang": "import a;\nint x = y;",
        "a.slang": "import deep.b;",
        "lost.slang": "import z;",
    }
    write(tmp_path, files | {"inc/deep/b.slang": '#include "../../c.h"', "c.h": ""})
    done = slangkitc("-M", "-I", "inc", "k.slang", "lost.slang")
    assert done.text == "k.spv: k.slang a.slang inc/deep/b.slang c.h\n"
    assert done.returncode == 1 and done.stderr.startswith("lost.slang:1: error:")


def test_preprocessed_text_compiles_to_the_same_code(slangkitc, tmp_path):
    source = '#define N 2 >> 1\n[numthreads(N, 1, 1)] void main() { printf("a;\\"{"); }'
    write(tmp_path, {"k.slang": source})
    text = slangkitc("-E", "k.slang").stdout
    assert b"2 >> 1" in text and b"#define" not in text
    assert slangkitc("-", "-o-", stdin=text).stdout == slangkitc("k.slang", "-o-").stdout != b""


def test_optimizing_strips_names_and_debugging_keeps_the_source(slangkitc, tmp_path):
    write(tmp_path, {"k.slang": KERNEL})
    assert "OpName" not in slangkitc("-S", "-O0", "-O", "k.slang", "-o-").text
    kept = slangkitc("-S", "-O", "-g", "k.slang", "-o-").text
    assert "OpName" in kept and "heap[push.slot].Store" in kept


def test_response_files_and_slangs_own_flags(slangkitc, tmp_path):
    outer = "\ufeff-S '@inner list'\n-o -"
    write(tmp_path, {"a k.slang": KERNEL, "outer": outer})
    write(tmp_path, {"inner list": '"a k.slang" -Xslang -matrix-layout-row-major'})
    # SPIR-V's rows are Slang's columns.
    assert "ColMajor" in slangkitc("@outer").text
    assert "RowMajor" in slangkitc("-S", "a k.slang", "-o-").text


def test_code_beyond_the_environment_is_refused(slangkitc, tmp_path):
    source = (
        "RWStructuredBuffer<int> r; [numthreads(1,1,1)] void main() { r[0] = WaveActiveSum(1); }"
    )
    done = slangkitc("--target-env=vulkan1.0", "-w", "-", stdin=source.encode())
    assert done.returncode == 1 and re.match(r"<stdin>(:1)?: error: .*SPIR-V", done.stderr)


def test_invalid_spirv_is_an_error(slangkitc, tmp_path):
    source = """
        RWStructuredBuffer<float> r;
        [numthreads(1, 1, 1)] void main()
        { r[0] = spirv_asm { result:$$float = OpIAdd $(r[1]) $(r[2]) }; }
        """
    done = slangkitc("-O0", "k.slang", cwd=write(tmp_path, {"k.slang": source}))
    assert done.returncode == 1 and done.stderr.startswith("k.slang:3: error: invalid SPIR-V")
    assert not (tmp_path / "a.spv").exists()


def test_no_output_replaces_an_input_or_another_output(slangkitc, tmp_path):
    source = "[numthreads(1, 1, 1)] void main() {}"
    write(tmp_path, {"k.hlsl": source, "sub/k.hlsl": source})
    assert "would overwrite an input" in slangkitc("-c", "--target=hlsl", "k.hlsl").stderr
    assert (tmp_path / "k.hlsl").read_text() == source
    assert "both be written to 'k.spv'" in slangkitc("-c", "k.hlsl", "sub/k.hlsl").stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("-std=450", "'-std=450'"),
        ("-fauto-bind-uniforms", "'-fauto-bind-uniforms'"),
        ("--target-env=opengl", "'--target-env=opengl'"),
        ("-x glsl", "'-x glsl'"),
        ("--target=wgsl -S", "-S applies only to SPIR-V"),
        ("--target=cuda -mfmt=c", "-mfmt applies only to SPIR-V"),
        ("--target=cuda -mfmt=wgsl", "-mfmt=wgsl cannot apply"),
        ("--target=metal --target-spv=spv1.5", "--target-spv applies only"),
        ("--reflect -E", "--reflect cannot apply"),
        ("-Xslang -depfile", "use -MD"),
        ("-D1=2", "'1' in '-D1=2'"),
        ("--timeout=0", "'--timeout=0'"),
        ("-MP", "-MP needs"),
        ("@absent", "'absent'"),
        ("@loop", "includes itself"),
        ("@unclosed", "No closing quotation"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused_by_name(
    arguments, named, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(write(tmp_path, {"loop": "@loop", "unclosed": '"'}))
    assert run([*arguments.split(), "k.slang"]) == 1
    said = capsys.readouterr().err
    assert said.startswith("slangkitc: error: ") and named in said and said.count("\n") == 1


def test_version_and_help(slangkitc):
    assert re.match(r"slangkitc \d\S+\nSlang \d", slangkitc("--version").text)
    assert "-fshader-stage=" in slangkitc("-h").text


def test_a_wave_size_is_noted_since_spirv_cannot_hold_it(slangkitc, tmp_path):
    write(tmp_path, {"k.slang": "[WaveSize(32)] [numthreads(32, 1, 1)]\nvoid main() {}"})
    done = slangkitc("k.slang", "-Werror")
    assert done.returncode == 0
    assert done.stderr.startswith("k.slang:2: note: SPIR-V cannot hold [WaveSize(32)]: create")
    assert slangkitc("k.slang", "--reflect").stderr == ""
    assert json.loads((tmp_path / "k.spv.json").read_text())["subgroup_size"] == 32


def test_its_spirv_is_mended_as_a_builds_is(slangkitc, tmp_path):
    source = """
        [vk::constant_id(0)] const uint A = 12; [vk::constant_id(1)] const uint B = A * 3;
        RWByteAddressBuffer b;
        void main() { b.Store3(12, B); }
        """
    text = slangkitc("-S", "-o-", write(tmp_path, {"k.comp": source}) / "k.comp").text
    assert "%B = OpSpecConstant %uint 36" in text and "ArrayStride 12" in text


def test_glsl_answers_to_glslang_unless_that_is_skipped(slangkitc, tmp_path, need):
    need("glslang")
    source = """
        __target_intrinsic(glsl, "nowhere()") float f() { return 1; }
        [shader("fragment")] float4 shade() : SV_Target { return f(); }
        """
    write(tmp_path, {"k.slang": source})
    done = slangkitc("--target=glsl", "k.slang")
    assert done.returncode == 1
    assert done.stderr.startswith("k.slang:2: error: glslang refuses the glsl: 'nowhere'")
    assert slangkitc("--target=glsl", "--skip-validator=glslang", "k.slang").returncode == 0
