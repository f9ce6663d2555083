import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slangkit.compiler.lexer import lex, locate
from slangkit.compiler.overlay import Overlay

EVERYTHING = Overlay(True, {"heap": 4}, {"N": "9u", "M": ""}, {"main": "go"}, True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[[vk::push_constant]] P p;", "ConstantBuffer<P> p;"),
        ("[push_constant] uniform ns::P<2> p;", "uniform ConstantBuffer<ns::P<2>> p;"),
        ("[vk::push_constant] ConstantBuffer<P> p;", "ConstantBuffer<P> p;"),
        ("layout(push_constant) cbuffer C { uint n; }", "cbuffer C { uint n; }"),
        (
            "[[vk::push_constant]] struct P { int n; } p;",
            "struct P { int n; }; ConstantBuffer<P> p;",
        ),
        ("[[vk::binding(0, 0)]] B heap[];", "B heap[4];"),
        ("B one : register(u1, space2);", "B one ;"),
        ("[[vk::constant_id(0)]] const uint N = 1;", "static const uint N = 9u;"),
        ("[SpecializationConstant] const int M = 2;", "static const int M = 2;"),
        ("#define PUSH [[vk::push_constant]]\nimport a;", "#define PUSH\nimport a;"),
        ("StructuredBuffer<A<2>> a;", "StructuredBuffer<A<2>, Std430DataLayout> a;"),
        ("RWStructuredBuffer<A, ScalarDataLayout> a;", None),
        ("namespace a { B heap[]; }", "namespace a { B heap[4]; }"),
        (
            "void main() { s.main(); int heap[] = {1}; }",
            "void go() { s.main(); int heap[] = {1}; }",
        ),
        ('// [[vk::push_constant]] P p;\n/* heap[] */ f("main(");', None),
    ],
)
def test_rewrites(before, after):
    assert EVERYTHING(before).split() == (after or before).split()


PIECES = ["[", "]", "[[", "]]", "(", ")", "{", "}", ";", "=", ":", "\n", " ", '"', "/*", "//", "\\"]
PIECES += ["vk::push_constant", "vk::binding", "vk::constant_id", "layout", "register", "struct"]
PIECES += ["namespace", "heap", "main", "N", "M", "uniform", "cbuffer", 'R"(', "'"]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=24).map(" ".join))
def test_any_text_is_lexed_and_keeps_its_lines(text):
    assert all(text[token.start : token.end] == token.text for token in lex(text))
    assert EVERYTHING(text).count("\n") == text.count("\n")
    assert locate({"f": text}, "main", ["N"])[0].line <= text.count("\n") + 1
