"""A fragment's targets are where their semantics say, and a matrix varying has no layout."""

import re

import pytest

from slangkit.compiler import mends, spirv_tools
from slangkit.spirv.module import Module
from slangkit.spirv.types import read_types
from support import program, write


def fragment(fields, parameters="", head="", body=""):
    return (
        f"{head}\nstruct T {{ {fields} }};\n"
        f'[shader("fragment")] T main({parameters}) {{ {body} T t = {{}}; return t; }}'
    )


SWAPPED = "float4 a : SV_Target2; float4 b : SV_Target0;"
TARGETS = {
    "swapped": (fragment(SWAPPED), {"a": 2, "b": 0}),
    "arrays and parameters": (
        fragment(
            "float4 a : SV_Target4; float4 b[2] : SV_Target1;",
            "out uint4 c : SV_TARGET7",
            body="c = 1;",
        ),
        {"a": 4, "b": 1, "c": 7},
    ),
    "a struct, and a field with no target": (
        fragment("float4 a : COLOR; P p : SV_Target0;", head="struct P { float4 b; float4 c; };"),
        {"a": 2, "b": 0, "c": 1},
    ),
    "stated by a macro": (
        fragment(
            "AT(0) float4 a : SV_Target1; AT(1) float4 b : SV_Target0;",
            head="#define AT(n) [[vk::location(n)]]",
        ),
        {"a": 0, "b": 1},
    ),
    "stated for an input alone": (
        fragment(SWAPPED, "[[vk::location(3)]] float4 colour"),
        {"a": 2, "b": 0},
    ),
    "two sources of one blend": (
        fragment(
            "[[vk::location(0), vk::index(0)]] float4 a : SV_Target0;"
            "[[vk::location(0), vk::index(1)]] float4 b : SV_Target1;"
        ),
        {"a": 0, "b": 0},
    ),
}


def built(folder, source, target="spirv", flags=()):
    return program(write(folder, {"k.slang": source}) / "k.slang", target, flags).code


def outputs(code):
    module = Module(code)
    types = read_types(module)
    variables = [one for one in module.globals.values() if one.op == "Variable"]
    return {
        module.names[one.id][-1]: (module.decorations[one.id]["Location"][0], types[one.type])
        for one in variables
        if types[one.type].storage == "Output" and "Location" in module.decorations[one.id]
    }


@pytest.mark.parametrize("case", TARGETS)
def test_a_target_has_the_location_that_it_names(tmp_path, case):
    source, expected = TARGETS[case]
    assert {k: v[0] for k, v in outputs(built(tmp_path, source)).items()} == expected


def test_glsl_has_the_same_locations(tmp_path):
    text = built(tmp_path, fragment(SWAPPED), "glsl").decode()
    assert re.findall(r"location = (\d)\)\s*out vec4 \w+_(\w)_0", text) == [("2", "a"), ("0", "b")]


MATRICES = """
struct V { float4 position : SV_Position; float4x4 m; float3x3 n[2]; };
struct Camera { float4x4* frames; float3x3 normal; };
[vk::push_constant] Camera camera;
[shader("vertex")] V main(float4 p, float4x4 i) {
    return V(p, camera.frames[1] + i, { camera.normal, camera.normal * 2 });
}
"""


def offsets(code):
    found, types = [], read_types(Module(code))
    for of in (of for of in types.values() if of.storage in ("Input", "Output")):
        while of.element:
            of = of.element
        found += [member.offset for member in of.members]
    return found


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-g2",)])
def test_a_matrix_varying_has_no_offset_though_a_buffer_shares_its_type(tmp_path, flags):
    code = built(tmp_path, MATRICES, flags=flags)
    assert (set(offsets(code)), spirv_tools.validate(code)) == ({None}, ())


def test_slang_still_needs_these_mends(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    assert outputs(built(tmp_path, fragment(SWAPPED)))["a"][0] == 0
    assert 0 in offsets(built(tmp_path, MATRICES))


LAYERED = """
    struct V { float4 at : SV_Position; uint layer : SV_RenderTargetArrayIndex;
               uint viewport : SV_ViewportArrayIndex; };
    """
LAYERED_STAGES = {
    "vertex": "V main() { V v = {}; return v; }",
    "geometry": "[maxvertexcount(1)] void main(point float4 p[1] : P, inout PointStream<V> s)"
    "{ V v = {}; s.Append(v); }",
    "fragment": "float4 main(V v) : SV_Target { return v.layer + v.viewport; }",
}


@pytest.mark.parametrize("stage", LAYERED_STAGES)
def test_a_layer_and_a_viewport_are_valid_before_spirv_1_5(tmp_path, stage):
    source = f'{LAYERED} [shader("{stage}")] {LAYERED_STAGES[stage]}'
    code = built(tmp_path, source, flags=("-profile", "spirv_1_4"))
    assert (code[6], code[5]) == (1, 4)
    assert spirv_tools.validate(code) == ()


def test_slang_still_needs_the_mend_of_layers(tmp_path, monkeypatch):
    monkeypatch.setattr(mends.layers, "mend", lambda code, declared: code)
    source = f'{LAYERED} [shader("geometry")] {LAYERED_STAGES["geometry"]}'
    (objection,) = spirv_tools.validate(built(tmp_path, source, flags=("-profile", "spirv_1_4")))
    assert "requires SPIR-V version 1.5" in objection.message


def test_a_scalar_cull_distance_is_refused_with_a_way_out(tmp_path):
    source = """[shader("vertex")] float4 main(out float cull%s : SV_CullDistance) : SV_Position
        { cull = {1}; return 0; }"""
    (objection,) = spirv_tools.validate(built(tmp_path, source % ""))
    assert "float cull[1] : SV_CullDistance" in objection.hint
    assert spirv_tools.validate(built(tmp_path, source % "[1]")) == ()
