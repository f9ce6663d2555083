"""Whatever slangc compiles: `glsl`, `slangpy`, links, namesakes and precompiled modules."""

import pytest

from slangkit.compiler.library import library
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import Sources, Tree
from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk
from slangkit.core.findings import SlangkitError
from slangkit.devices.slangpy.program import refuse_other_imports
from slangkit.spirv.module import Module
from support import compile_unit, write

LEVEL = "public int level() {{ return {}; }}"


def kernel(head, value="level()"):
    entry = f'[shader("compute")] [numthreads(1, 1, 1)] void main() {{ o[0] = {value}; }}'
    return f"{head}\nRWStructuredBuffer<int> o;\n{entry}"


def outcome(folder, include=(), source="k.slang"):
    """The one value that the kernel stores, or None; its findings; and its snapshot."""
    unit = Unit(str(folder / source), tuple(str(folder / name) for name in include))
    compiled = compile_unit(unit, "spirv", tree=map(str, folder.rglob("*.slang")))
    snapshot = Snapshot.take(unit, "main", compiled.inputs, Disk())
    messages = " ".join(finding.message for finding in compiled.findings)
    if not compiled.entries:
        return None, messages, snapshot
    module = Module(compiled.entries[0].products["spirv"].code)
    (stored,) = (one.args[1] for one in module.instructions() if one.op == "Store")
    return value_of(module, stored), messages, snapshot


def value_of(module, result):
    if result in module.globals:
        return module.globals[result].args[0]
    (made,) = (one for one in module.instructions() if one.id == result)
    assert made.op == "IAdd"
    return sum(value_of(module, operand) for operand in made.args)


@pytest.mark.parametrize(
    ("head", "value"), [("import glsl;", "ivec2(1, 7).y"), ("import slangpy;", "7")]
)
def test_the_modules_that_come_with_slang_and_slangpy(tmp_path, head, value):
    assert outcome(write(tmp_path, {"k.slang": kernel(head, value)}))[:2] == (7, "")


def test_a_path_climbs_from_where_a_link_leads(tmp_path):
    files = {
        "real/fx/k.slang": kernel('#include "../lib/h.h"'),
        "real/lib/h.h": LEVEL.format(7),
        "app/lib/h.h": LEVEL.format(1),
    }
    (write(tmp_path, files) / "app/fx").symlink_to("../real/fx")
    assert outcome(tmp_path, source="app/fx/k.slang")[:2] == (7, "")


def test_a_header_with_two_names_is_included_once_and_a_copy_is_another(tmp_path):
    once = '#pragma once\n#include "own.h"\n'
    files = {
        "k.slang": kernel(
            '#include "a/h.h"\n#include "link/h.h"\n#include "copy/h.h"', "level() + more()"
        ),
        "a/h.h": once,
        "a/own.h": LEVEL.format(3),
        "copy/h.h": once,
        "copy/own.h": "int more() { return 4; }",
    }
    (write(tmp_path, files) / "link").symlink_to("a")
    assert outcome(tmp_path)[:2] == (7, "")


@pytest.mark.parametrize("declaration", ["", "module common;"])
@pytest.mark.parametrize("spelling", ["common", '"common.slang"'])
def test_each_importer_gets_its_own_module_of_a_shared_name(tmp_path, declaration, spelling):
    files = {"k.slang": kernel("import a.user; import b.user; import c.user;", "a() + b() + c()")}
    for name, value in {"a": 1, "b": 20, "c": 300}.items():
        files[f"{name}/common.slang"] = declaration + LEVEL.format(value)
        files[f"{name}/user.slang"] = f"import {spelling}; int {name}() {{ return level(); }}"
    value, said, snapshot = outcome(write(tmp_path, files))
    assert (value, said.count("two modules are named 'common")) == (321, 2)
    with pytest.raises(SlangkitError, match="two modules of one name"):
        refuse_other_imports(snapshot)


def test_a_module_that_two_folders_share_is_no_clash(tmp_path):
    files = {
        "k.slang": kernel("import user; import common;", "level() + twice()"),
        "a/user.slang": "import common; int twice() { return level() + level(); }",
        "b/common.slang": LEVEL.format(2),
    }
    value, said, snapshot = outcome(write(tmp_path, files))
    assert (value, said) == (6, "")
    refuse_other_imports(snapshot)


def precompile(folder, output, *flags):
    write(folder, {"lib/helper.slang": "module helper;" + LEVEL.format(3)})
    sources = Sources(Snapshot(Unit(str(folder / "lib/helper.slang"))), Tree())
    arguments = [*sources.arguments(), *flags, "-o", "helper.slang-module"]
    with library().request(arguments, sources) as invocation:
        write(folder, {"k.slang": kernel("import helper;"), output: ""})
        (folder / output).write_bytes(invocation.module())
    return folder / output


@pytest.mark.parametrize("flags", [(), ("-g",)])
@pytest.mark.parametrize("output", ["lib/helper.slang-module", "out/helper.slang-module"])
def test_a_stale_module_is_named_and_its_source_wins(tmp_path, output, flags):
    precompile(tmp_path, output, *flags)
    include = [output[:3], "lib"]
    assert outcome(tmp_path, include)[:2] == (3, "")
    write(tmp_path, {"lib/helper.slang": "module helper;" + LEVEL.format(5)})
    value, said, snapshot = outcome(tmp_path, include)
    assert (value, "is stale" in said) == (5, True)
    with pytest.raises(SlangkitError, match=r"helper\.slang-module"):
        refuse_other_imports(snapshot)


def test_a_module_serves_where_its_source_cannot(tmp_path):
    precompile(tmp_path, "helper.slang-module")
    write(tmp_path, {"lib/helper.slang": "module helper; int f() { return UNSET; }"})
    value, said, _ = outcome(tmp_path)
    assert (value, "may be stale" in said) == (3, True)
    (tmp_path / "lib/helper.slang").unlink()
    assert outcome(tmp_path)[:2] == (3, "")


@pytest.mark.parametrize("fault", ["is from Slang 2019.", "is damaged"])
def test_a_module_that_would_crash_the_compiler_is_named(tmp_path, fault):
    module = precompile(tmp_path, "helper.slang-module")
    data, version = module.read_bytes(), library().version.encode()
    foreign = data.replace(version, b"2019" + version[4:])
    module.write_bytes(data[:500] if "damaged" in fault else foreign)
    value, said, _ = outcome(tmp_path)
    assert (value, fault in said) == (3, True)
    (tmp_path / "lib/helper.slang").unlink()
    value, said, _ = outcome(tmp_path)
    assert (value, fault in said) == (None, True)
