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


@pytest.mark.parametrize("declaration", ["IShape shape;", "var shape : IShape;"])
def test_a_types_number_in_dynamic_dispatch_is_not_counted_on_from_another_source(
    follow, monkeypatch, declaration
):
    def source(name):
        own = f"export struct {name} : IShape {{ int n; int size() {{ return n; }} }};"
        block = f"struct Given {{ {declaration} }}; ConstantBuffer<Given> given;"
        body = "var shape = given.shape; if (o[1] > 0) shape = Dot(); o[0] = shape.size();"
        return kernel(f"import lib; {own} {block}", body)

    files = {"lib/lib.slang": SHAPES, "a/first.slang": source("A"), "b/second.slang": source("B")}
    assert follow(files) > 0
    monkeypatch.setattr(sessions, "_may_depend_on_others", lambda sources: False)
    with pytest.raises(AssertionError):
        follow(files)


@pytest.mark.parametrize(
    ("text", "is_value"),
    [
        ("func f(a : vector<int, 2>, b : IShape, c : vector<int, 2>);", True),
        ("struct S { property shape : IShape; }", True),
        ("typealias Any = IShape;", True),
        ("struct S<T> : IShape {}; interface IMore : IShape { associatedtype A : IShape; }", False),
        ("void f<let N : int, T : IShape, U : IShape>() where T : IShape;", False),
    ],
)
def test_a_values_type_is_told_from_a_base_and_a_constraint(text, is_value):
    assert ("IShape" in sessions._survey(text).used) == is_value


def test_an_overload_is_not_chosen_by_another_sources_conversions(follow):
    added = "extension float3 { __implicit_conversion(1) __init(uint2 v) { this = v.xyx; } }"
    files = {
        "lib/lib.slang": "public int f(float3 v) { return 1; } public int f(int2 v) { return 2; }",
        "a/first.slang": kernel(body="o[0] = f(uint2(1, 2));"),
        "b/second.slang": kernel(f"import lib; {added}", "o[0] = f(uint2(1, 2));"),
    }
    assert follow(files) == 1


@pytest.mark.parametrize("matrix", ["row_major half2x2", "matrix<half, 2, 2, 1>"])
@pytest.mark.parametrize("holder", ["lib/lib.slang", "a/first.slang"])
def test_an_ambiguous_call_is_not_settled_by_another_sources_matrix(follow, matrix, holder):
    files = {
        "lib/lib.slang": "int f(half2x2 m, float s) { return 1; }\n"
        "int f(float2x2 m, half s) { return 2; }",
        "a/first.slang": kernel(body="Own own = {}; o[0] = f(own.m, own.s);"),
        "b/second.slang": kernel(body="half2x2 m = 0; half s = 0; o[0] = f(m, s);"),
    }
    files[holder] += f"\nstruct Own {{ {matrix} m; half s; }};"
    assert follow(files) == 1


def test_an_interface_that_only_constrains_generics_is_shared(follow):
    files = {
        "lib/lib.slang": SHAPES,
        "a/first.slang": kernel(body="o[0] = size_of(Dot());"),
        "b/second.slang": kernel(body="o[0] = size_of(Bar());"),
    }
    assert follow(files) == 0
