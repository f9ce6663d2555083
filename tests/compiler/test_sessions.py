"""A source that follows another in a kept session gives what it gives alone."""

import os

import pytest

from slangkit.compiler import sessions
from slangkit.compiler.installation import PIN_VARIABLE, find
from slangkit.compiler.library import Library
from slangkit.compiler.unit import Unit
from support import compile_unit, write

LEVEL = "#ifndef N\n#define N {}\n#endif\npublic int level() {{ return N; }}"
SHAPES = """public interface IShape { int size(); }
public struct Dot : IShape { public int size() { return 1; } }
public struct Bar : IShape { public int size() { return 2; } }
public int size_of<T : IShape>(T shape) { return shape.size(); }"""


def kernel(head="import lib;", body="o[0] = level();"):
    entry = f'[shader("compute")] [numthreads(1, 1, 1)] void main() {{ {body} }}'
    return f"{head}\nRWStructuredBuffer<int> o;\n{entry}"


def close_all():
    while sessions._kept:
        sessions._kept.pop().close()


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Compile `a/first.slang` and then a second source. Gives how many sessions that one began."""
    begun, begin = [], Library.session
    monkeypatch.setattr(Library, "session", lambda *given: begun.append(1) or begin(*given))

    def outcome(source, **settings):
        unit = Unit(str(tmp_path / source), **settings)
        compiled = compile_unit(unit, "spirv", "cuda", tree=map(str, tmp_path.rglob("*.slang")))
        products = [product for entry in compiled.entries for product in entry.products.values()]
        return compiled, list(compiled.inputs), [(one.code, one.lines) for one in products]

    def run(files=None, source="b/second.slang", edits=None, flags=(), **settings):
        both = {"a/first.slang": kernel(), "b/second.slang": kernel(body="o[1] = level() + 1;")}
        write(tmp_path, {"lib/lib.slang": LEVEL.format(7), **both, **(files or {})})
        close_all()
        assert outcome("a/first.slang", flags=flags)[0].entries
        write(tmp_path, edits or {})
        begun.clear()
        following, count = outcome(source, flags=flags, **settings), len(begun)
        close_all()
        assert following == outcome(source, flags=flags, **settings)
        return count

    return run


@pytest.mark.parametrize(
    "flags", [(), ("-O3", "-DN=2", "-fvk-use-scalar-layout", "-capability", "spirv_1_3")]
)
def test_sources_in_two_folders_share_a_session_and_each_records_its_inputs(follow, flags):
    head = "import lib; struct S { float a; float3 b; }; StructuredBuffer<S> s;"
    assert follow({"b/second.slang": kernel(head, "o[0] = int(s[level()].b.x);")}, flags=flags) == 0


def test_an_import_by_path_is_shared(follow):
    text = kernel('import "../lib/lib";')
    assert follow({"a/first.slang": text, "b/second.slang": text}) == 0


DIFFERENCES = {
    "an edit": {"edits": {"lib/lib.slang": LEVEL.format(8)}},
    "a nearer module": {"edits": {"b/lib.slang": LEVEL.format(8)}},
    "the module's path": {"files": {"b/c/deep.slang": kernel()}, "source": "b/c/deep.slang"},
    "a namesake": {"files": {"b/first.slang": kernel(body="o[5] = 5;")}, "source": "b/first.slang"},
    "a macro": {"defines": (("N", "9"),)},
    "debug information": {"flags": ("-g2",)},
    "the imports": {"files": {"b/second.slang": kernel("", "o[0] = 1;")}},
    "an error": {"files": {"b/second.slang": kernel("import lib; int broken")}},
    "a warning": {"files": {"b/second.slang": kernel(body="uint8_t narrow = o[0];")}},
    "a module's warning": {"files": {"lib/lib.slang": "#warning beware\n" + LEVEL.format(7)}},
}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_whatever_differs_gets_a_new_session(follow, difference):
    assert follow(**DIFFERENCES[difference]) == 1


def test_a_pinned_slang_keeps_no_session(follow, monkeypatch):
    assert follow() == 0
    monkeypatch.setenv(PIN_VARIABLE, os.path.dirname(find().compiler))
    assert follow() == 1


@pytest.mark.parametrize(
    "more", ['#include "../lib/more.slang"', "#define JOIN(a, b) a##b\nJOIN(im, port) more;"]
)
def test_a_file_that_only_the_first_source_reads_is_no_input_of_the_second(follow, more):
    files = {"a/first.slang": kernel(f"import lib;\n{more}"), "lib/more.slang": "int more;"}
    assert follow(files) == 1


def test_a_types_number_in_dynamic_dispatch_is_not_counted_on_from_another_source(
    follow, monkeypatch
):
    head = "import lib; RWStructuredBuffer<IShape> shapes;"
    files = {
        "lib/lib.slang": SHAPES,
        "a/first.slang": kernel(head, "shapes[0] = Dot();"),
        "b/second.slang": kernel(head, "shapes[0] = Bar();"),
    }
    assert follow(files) > 0
    monkeypatch.setattr(sessions, "_may_dispatch", lambda sources: False)
    with pytest.raises(AssertionError):
        follow(files)


def test_an_interface_that_only_constrains_generics_is_shared(follow):
    files = {
        "lib/lib.slang": SHAPES,
        "a/first.slang": kernel(body="o[0] = size_of(Dot());"),
        "b/second.slang": kernel(body="o[0] = size_of(Bar());"),
    }
    assert follow(files) == 0
