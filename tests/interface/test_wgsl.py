"""Reading the interface of a WGSL source."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slangkit.core.findings import SlangkitError
from slangkit.interface.model import Field, Specialization
from slangkit.interface.wgsl.reflect import reflect

SOURCE = """\
enable f16;
/* a /* nested */ comment: @compute fn decoy() {} */
const TILE = 1u << 3;
const SHAPE = vec2(TILE * 2, (7 - 1) / 4);
alias Colour = vec3f;
struct Light { colour: Colour, power: f32, }
struct Params {
    count: u32,
    @align(16) @size(32) scale: vec2<f16>,
    lights: array<Light, max(2, 1)>,
    turn: mat2x3<f32>
};
struct Wrapped { data: array<atomic<i32>> }
@id(3) override gain: f32 = 2;
override rows = TILE / 4;
override fast = TILE >= 8 && true;
@group(0) @binding(TILE) var<uniform> params: Params;
@group(1) @binding(0) var<storage> lights: array<Light>;
@group(1) @binding(1) var<storage, read_write> totals: Wrapped;
@group(1) @binding(2) var<storage, read_write> spare: array<u32>;
@group(2) @binding(0) var image: texture_storage_2d<rgba8unorm, write>;
var<workgroup> tile: array<array<vec3<u32>, TILE>, rows>;

fn helper(spare: u32) -> u32 { return spare + arrayLength(&totals.data) + tile[0][0].x; }

@compute @workgroup_size(SHAPE.x, rows)
fn first(@builtin(global_invocation_id) id: vec3<u32>) {
    for (var spare = 0u; spare < params.count; spare++) { _ = helper(spare); }
    let lights = lights[id.x];
}

@compute @workgroup_size(1) fn second() { { let spare = 1; } spare[0] = 1u; }
@fragment fn paint() -> @location(0) vec4f { return vec4f(); }
"""


def test_each_entry_point_has_its_stage_size_and_resources():
    first, second, paint = reflect(SOURCE, "k.wgsl")
    assert (first.entry, first.workgroup_size, first.shared_bytes) == ("first", (16, 2, 1), 256)
    assert [b.name for b in first.bindings if b.used] == ["lights", "totals"]
    assert [b.name for b in second.bindings if b.used] == ["spare"]
    assert (first.measured, second.measured) == (("totals",), ())
    assert (second.constants, second.shared_bytes, paint.stage) == ((), 0, "fragment")
    assert first.features == ("f16",)


def test_bindings_have_their_access_and_elements():
    lights, totals, _, image = reflect(SOURCE, "k.wgsl")[0].bindings
    assert (lights.set, lights.binding, lights.writable, lights.stride) == (1, 0, False, 16)
    assert lights.element == (Field("colour", "f32", 0, (3,), (4,)), Field("power", "f32", 12))
    assert (totals.writable, totals.stride, totals.element) == (True, 4, (Field("", "i32", 0),))
    assert (image.kind, image.writable) == ("texture", True)


def test_a_uniform_has_wgsls_layout():
    (block,) = reflect(SOURCE, "k.wgsl")[0].constants
    assert (block.name, block.binding, block.size) == ("params", 8, 112)
    assert block.fields == (
        Field("count", "u32", 0),
        Field("scale", "f16", 16, (2,), (2,)),
        Field("lights.colour", "f32", 48, (2, 3), (16, 4)),
        Field("lights.power", "f32", 60, (2,), (16,)),
        Field("turn", "f32", 80, (3, 2), (4, 16)),
    )


def test_overrides_are_specialization_constants():
    assert reflect(SOURCE, "k.wgsl")[0].specialization == (
        Specialization("gain", "f32", 2, id=3),
        Specialization("rows", "u32", 2),
        Specialization("fast", "u32", True, boolean=True),
    )


ENTRY = "\n@compute @workgroup_size(N) fn main() { _ = &x; }"
X = "\nvar<workgroup> x: u32;"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (
            "\n@compute @workgroup_size(@WG@) fn f() {}",
            2,
            "nothing stands for the placeholder @WG@",
        ),
        ("\n/* /* */", 2, "this comment never ends"),
        ("fn f() {\n let a = (1;\n}", 3, "expected ')', found '}'"),
        ("struct S {\n a: u32; }", 2, "expected ',', found ';'"),
        ("const N = M;\nconst M = N;" + X + ENTRY, 2, "'N' is defined in terms of itself"),
        ("const N = 1 / 0;" + X + ENTRY, 1, "this expression has no value"),
        ("override N: u32;" + X + ENTRY, 3, "cannot work out the value of 'N'"),
        ("const N = 1;\nvar<storage> x: u32;" + ENTRY, 2, "'x' needs a @group and a @binding"),
        ("const N = 1;\nvar<workgroup> x: float;" + ENTRY, 2, "'float' is not a type of data"),
        ("const N = " + "(" * 5000 + "1" + ")" * 5000 + ";" + X + ENTRY, 1, "nests too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_is_a_located_error(text, line, message):
    with pytest.raises(SlangkitError) as raised:
        reflect(text, "k.wgsl")
    (finding,) = raised.value.findings
    assert message in finding.message
    assert (finding.kind, finding.location.file, finding.location.line) == (
        "compile",
        "k.wgsl",
        line,
    )


PIECES = re.findall(r"\w+|\s+|.", SOURCE)
EDITS = st.tuples(
    st.integers(0, len(PIECES) - 1),
    st.sampled_from(
        [*sorted(set(PIECES)), "", "0", "1e999", "0x", "1.5", "-", "\0", "²", "9" * 5000]
    ),
)


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_file_never_gives_a_traceback(edits):
    pieces = list(PIECES)
    for at, new in edits:
        pieces[at] = new
    try:
        interfaces = reflect("".join(pieces), "k.wgsl")
    except SlangkitError as error:
        assert error.findings[0].location.line >= 1
    else:
        assert all(min(interface.workgroup_size) >= 1 for interface in interfaces)
