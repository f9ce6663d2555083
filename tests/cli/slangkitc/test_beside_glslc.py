"""The same command lines through glslc and slangkitc, on twin shaders in GLSL and Slang."""

import re
import struct

import pytest

from support import write

SHARED = {"inc/size.h": "#define SIZE 4\n", "sub/near.h": "#define NEAR 1\n"}
INCLUDES = '#include "size.h"\n#include "near.h"\n'
GLSL = "#version 450\n{}layout(local_size_x = 4) in; void main() {{}}\n"
SLANG = "\n{}[numthreads(4, 1, 1)] void main() {{}}\n"
HEADS = {
    "k.comp": "",
    "k.txt": "",
    "sub/s.comp": INCLUDES,
    "bad.comp": "\n#error no\n",
    "macro.comp": "#if N != 3 || !defined(EMPTY) || (2 EMPTY) != 2\n#error no\n#endif\n",
}
WARNINGS = {GLSL: "#extension GL_none : warn\n", SLANG: "#warning careful\n"}

COMMANDS = """
k.comp
k.comp sub/s.comp
-c k.comp sub/s.comp -Iinc
-c -fshader-stage=compute k.txt
-S -c k.comp
-S k.comp -o out.txt
-E -c -S k.comp
-c k.comp sub/s.comp -o one.spv
k.comp -oout.spv
k.comp -o nowhere/out.spv
k.comp -o
-M -I inc sub/s.comp k.comp
-MM -Iinc sub/s.comp -o rule.d
-M -Iinc sub/s.comp -MT thing
-M -MD k.comp
-MD k.comp
-MD -c -Iinc sub/s.comp
-MD -S k.comp
-MD -MF x.d -MT t -o x.spv -Iinc sub/s.comp
-MD -c bad.comp
-MF x.d k.comp
-MD -MF x.d -c k.comp bad.comp
-mfmt=num -c k.comp
-mfmt=c -S k.comp
-mfmt=c -E k.comp
-mfmt=pdf k.comp
--target-env vulkan1.1 k.comp
--target-env=vulkan9 k.comp
-O2 k.comp
-DN=3 -DEMPTY macro.comp
-DN=4 -DEMPTY macro.comp
-c bad.comp k.comp bad.comp
-c missing.comp k.comp
warns.comp
warns.comp -w
warns.comp -Werror
warns.comp -Werror -w
-c -fshader-stage=comp -
-fshader-stage=comp - - -c
-fshader-stage=nothing k.comp
--no-such-flag k.comp
-c
""".strip().splitlines()


def project(folder, language):
    heads = {**HEADS, "warns.comp": WARNINGS[language]}
    for name, text in {**SHARED, **{n: language.format(h) for n, h in heads.items()}}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def outcome(run, folder, language, words):
    """The exit code, the files made, any rules, and the form of each line on stderr."""
    before = set(project(folder, language).rglob("*"))
    done = run(*words, cwd=folder, stdin=language.format("").encode())
    made = {str(path.relative_to(folder)): path for path in set(folder.rglob("*")) - before}
    texts = [made[name].read_text() for name in sorted(made) if name.endswith(".d")]
    texts += [done.text] if "-M" in words else []
    # glslc lists a rule's files in no set order.
    rules = [sorted(line.split()) for text in texts for line in text.splitlines()]
    said = re.sub(r"(?m)^(glslc|slangkitc):", "program:", done.stderr)
    forms = set(re.findall(r"(?m)^\S+ (?:error|warning):|^\d+ (?:error|warning)", said))
    forms = {re.sub(r"^\d+", "N", form) for form in forms}
    return done.returncode, sorted(made), rules, bool(done.stdout), forms


@pytest.mark.parametrize("command", COMMANDS)
def test_both_do_the_same(command, slangkitc, glslc, tmp_path):
    ours = outcome(slangkitc, tmp_path / "slang", SLANG, command.split())
    assert ours == outcome(glslc, tmp_path / "glsl", GLSL, command.split())


@pytest.mark.parametrize(
    "flags", ["--target-env=vulkan1.1", "--target-env=vulkan1.3", "--target-spv=spv1.4"]
)
def test_both_give_the_same_spirv_version(flags, slangkitc, glslc, tmp_path):
    words = [flags, "k.comp", "-o", "-"]
    ours = slangkitc(*words, cwd=project(tmp_path / "slang", SLANG))
    assert ours.stdout[:8] == glslc(*words, cwd=project(tmp_path / "glsl", GLSL)).stdout[:8] != b""


@pytest.mark.parametrize("form", ["num", "c"])
def test_number_formats_are_glslcs_to_the_byte(form, glslc, tmp_path):
    from slangkit.cli.slangkitc.outputs import formatted

    project(tmp_path, GLSL)
    binary = glslc("k.comp", "-o", "-", cwd=tmp_path).stdout
    assert struct.unpack_from("I", binary) == (0x07230203,)
    assert formatted(binary, form) == glslc("k.comp", f"-mfmt={form}", "-o-", cwd=tmp_path).stdout


def test_glslcs_faults_are_not_copied(slangkitc, tmp_path):
    write(tmp_path, {"a b/$#.h": "#define X 1\n"})
    source = "\ufeff" + SLANG.format('#include "$#.h"\n').replace("\n", "\r\n")
    (tmp_path / "a b/k.slang").write_bytes(source.encode())
    done = slangkitc("a b/k.slang", "-MD", "-MP", "-o", "a b/k.spv")
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "a b/k.spv.d").read_text() == (
        "a\\ b/k.spv: a\\ b/k.slang a\\ b/$$\\#.h\na\\ b/$$\\#.h:\n"
    )
    assert slangkitc("a b/k.slang", "-D").returncode == 1
