"""A cached result is never stale, and a lost compiler is an ordinary error."""

import os
import shutil
import time

import pytest

from support import write

FILES = {
    "src/k.slang": """
        import outer;
        RWStructuredBuffer<uint> r;
        [numthreads(1, 1, 1)] void main() { r[0] = value(); r[1] = EXTRA; }
        """,
    "inc/outer.slang": "import inner;\nuint value() { return INNER; }",
    "inc/inner.slang": "static const uint INNER = 1100;",
}
COMMAND = ("-S", "-Iinc", "-DEXTRA=0", "src/k.slang", "-o-")
NO_COMPILER = "import sys; sys.modules['slangkit.compiler.standalone.child'] = None"
NO_CACHE = "import sys; sys.modules['slangkit.cli.slangkitc.results'] = None"
#: Stands in for a fault in Slang, on the source of that name.
FAULT = """
import os, time
from slangkit.compiler.standalone import child
real = child.compile_here
child.compile_here = lambda it: {} if it.snapshot.unit.source.endswith("fault.slang") else real(it)
"""


@pytest.fixture
def project(tmp_path):
    write(tmp_path, FILES)
    time.sleep(0.05)  # a run is not recorded in the tick in which its files were written
    return tmp_path


def test_every_change_shows(slangkitc, project):
    assert "uint_1100" in slangkitc(*COMMAND).text
    assert "uint_1100" in slangkitc(*COMMAND, first=NO_CACHE).text
    inner = project / "inc/inner.slang"
    before = inner.stat()
    inner.write_text(FILES["inc/inner.slang"].replace("1100", "2200"))
    os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "uint_2200" in slangkitc(*COMMAND).text
    assert "uint_77" in slangkitc(*COMMAND, "-DEXTRA=77").text
    write(project, {"src/outer.slang": "uint value() { return 3300; }"})
    assert "uint_3300" in slangkitc(*COMMAND).text
    (project / "src/outer.slang").unlink()
    assert "uint_2200" in slangkitc(*COMMAND, first=NO_COMPILER).text


def test_another_checkout_and_another_output_need_no_compiler(slangkitc, project, tmp_path_factory):
    first = slangkitc(*COMMAND).text
    assert slangkitc(*COMMAND, "-o", "k.txt", "-MD", first=NO_CACHE).returncode == 0
    assert (project / "k.txt").read_text() == first
    copy = shutil.copytree(project, tmp_path_factory.mktemp("elsewhere") / "copy")
    assert slangkitc(*COMMAND, cwd=copy, first=NO_COMPILER).text == first


def test_a_cached_run_still_warns_and_writes(slangkitc, tmp_path):
    write(tmp_path, {"k.slang": "#warning careful\n[numthreads(1, 1, 1)] void main() {}"})
    assert slangkitc("k.slang", "-w").stderr == ""
    os.utime(tmp_path / "a.spv", (0, 0))
    done = slangkitc("k.slang", first=NO_COMPILER)
    assert done.stderr.startswith("k.slang:1: warning:") and (tmp_path / "a.spv").stat().st_mtime
    assert slangkitc("k.slang", "-Werror", first=NO_COMPILER).stderr.endswith(
        "1 error generated.\n"
    )


def test_a_damaged_or_unusable_cache_is_a_miss(slangkitc, project, tmp_path_factory):
    cache = tmp_path_factory.mktemp("damaged")
    first = slangkitc(*COMMAND, env={"SLANGKIT_CACHE_DIR": str(cache)}).text
    entries = [path for path in cache.rglob("*") if path.is_file()]
    for path in entries:
        path.write_bytes(path.read_bytes()[:-9])
    for folder in (cache, entries[0]):
        assert slangkitc(*COMMAND, env={"SLANGKIT_CACHE_DIR": str(folder)}).text == first != ""


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("os.abort()", "the compiler was ended by SIGABRT"),
        ("time.sleep(600)", "the compiler gave no answer in 0.5 s (--timeout= allows longer)"),
    ],
)
def test_a_lost_compiler_costs_one_input_and_is_not_remembered(fault, said, slangkitc, tmp_path):
    source = f"// {fault}\n[numthreads(1, 1, 1)] void main() {{}}"
    write(tmp_path, {"fault.slang": source, "fine.slang": source})
    inputs = ["--timeout=0.5"] if "sleep" in fault else ["fine.slang"]
    done = slangkitc("-c", "fault.slang", *inputs, first=FAULT.format(fault))
    assert (done.returncode, done.stderr) == (
        1,
        f"fault.slang: error: {said}\n1 error generated.\n",
    )
    assert [path.name for path in tmp_path.glob("*.spv")] == ["fine.spv"] * ("fine.slang" in inputs)
    assert slangkitc("-c", "fault.slang").returncode == 0


def test_an_unreadable_import_is_named_and_not_remembered(slangkitc, project):
    refuses = """
import builtins
real = open
def refusing(path, *more, **options):
    if str(path).endswith("inner.slang"):
        raise PermissionError(13, "Permission denied")
    return real(path, *more, **options)
builtins.open = refusing
"""
    done = slangkitc(*COMMAND, "-DEXTRA=99", first=refuses)
    assert done.stderr.startswith("inc/inner.slang: error: cannot read this file: Permission")
    assert "uint_99" in slangkitc(*COMMAND, "-DEXTRA=99").text


def test_it_works_on_a_system_without_fork(slangkitc, project):
    done = slangkitc(*COMMAND, "-DEXTRA=88", first="import os; del os.fork")
    assert "uint_88" in done.text
