"""How images and graphics stages are declared in WGSL, and where. Dawn makes each pipeline."""

import re
from dataclasses import replace

import pytest

from lowering.harness import kernel, program, tint_findings
from slangkit.compiler.dawn_pipelines import WgslStage
from slangkit.compiler.request import CompileRequest, compile_here
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import Tree
from slangkit.compiler.tint import Tint
from slangkit.compiler.unit import Unit
from slangkit.core.findings import SlangkitError
from support import compile_unit, write


def checked(source, flags=()):
    built = program(source, "wgsl", flags)
    assert tint_findings(built.code.decode(), built.interface) == []
    return built.code.decode(), built.interface


def places(interface):
    used = [*(b for b in interface.bindings if b.used), *interface.constants]
    return {one.name: (one.set, one.binding) for one in used}


def vertex(parameters="", body="", head="", outputs=""):
    return (
        f"struct V {{ float4 p : SV_Position; {outputs} }}; {head}\n"
        f'[shader("vertex")] V place({parameters}) {{ V v = {{}};\n{body}\nreturn v; }}\n'
    )


def fragment(parameters="", body="", head=""):
    return (
        f'{head}\n[shader("fragment")] float4 shade({parameters}) : SV_Target {{ float4 c = 0;\n'
        f"{body}\nreturn c; }}\n"
    )


def compute(head, body):
    return kernel("RWStructuredBuffer<float4> y;" + head, body)


#: A declaration of `t`, a use of it, and its type in WGSL.
TYPES = [
    ("RWTexture2D<float4> t;", "t[0] = 1;", "texture_storage_2d<rgba32float, write>"),
    ("RWTexture2D<float2> t;", "y[i] = t[0].xyxy;", "texture_storage_2d<rg32float, read>"),
    ("RWTexture2D<float2> t;", "t[0].yx = y[i].xy;", "texture_storage_2d<rg32float, write>"),
    ("RWTexture1D<float> t;", "y[i] = t[0];", "texture_storage_1d<r32float, read_write>"),
    ("RWTexture3D<half4> t;", "t[0].x = 1;", "texture_storage_3d<rgba16float, read_write>"),
    ("RWTexture1DArray<int> t;", "t[0] = 1;", "texture_storage_2d_array<r32sint, write>"),
    ('[format("bgra8")] RWTexture2D t;', "t[0] = 1;", "texture_storage_2d<bgra8unorm, write>"),
    ('[format("r8")] RWTexture2D<float> t;', "t[0] = 1;", "texture_storage_2d<r8unorm, write>"),
    ("Sampler1D t;", "y[i] = t.SampleLevel(0.5, 0);", "texture_1d<f32>"),
    ("Sampler1D t;", "y[i] = t.SampleLevel(0.5, 1);", "texture_2d<f32>"),
    ("Texture2DMS<int4> t;", "y[i] = t.Load(0, i);", "texture_multisampled_2d<i32>"),
    ("SamplerCubeArray<half4> t;", "y[i] = t.SampleLevel(1, 0);", "texture_cube_array<f32>"),
    ("SamplerCubeShadow t;", "y[i] = t.SampleCmpLevelZero(1, 0);", "texture_depth_cube"),
]


@pytest.mark.parametrize(("declaration", "use", "expected"), TYPES)
def test_a_textures_type_is_inferred(declaration, use, expected):
    assert f"var t: {expected};" in checked(compute(declaration, use))[0]


def test_a_barrier_orders_textures_and_may_depend_on_a_texel():
    body = "t[id.xy] = i; if (t[0] > 0) AllMemoryBarrierWithGroupSync(); y[i] = t[1];"
    assert "textureBarrier();" in checked(compute("RWTexture2D<float> t;", body))[0]


def test_names_places_and_offsets_are_those_of_slangs_own_wgsl():
    source = """
        struct Push { float gains[2]; float2x2 turn; float last; };
        struct Mote { float mass; float3 speed; };
        [[vk::push_constant]] ConstantBuffer<Push> push;
        Sampler2D unused; Sampler2D picture; RWStructuredBuffer<Mote> motes;
        [shader("compute")] [numthreads(1, 1, 1)] void blur() {
            motes[1].speed = picture.SampleLevel(0, 0).xyz * push.turn[1][0] * push.last;
        }
    """
    text, interface = checked(source, ("-fvk-use-scalar-layout",))
    assert interface.entry == "blur"
    assert places(interface) == {
        "push": (0, 0),
        "picture": (0, 3),
        "picture.sampler": (0, 4),
        "motes": (0, 5),
    }
    assert [field.offset for field in interface.constants[0].fields] == [0, 32, 64]
    assert interface.bindings[2].stride == 32
    assert "push[4u].x" in text and "motes[12u] =" in text


@pytest.mark.parametrize(("name", "entry"), [("filter", "main"), ("select", "select")])
def test_an_entry_point_is_renamed_only_if_it_must_be(name, entry):
    assert checked(fragment().replace("shade(", f"{name}("))[1].entry == entry


def test_an_entry_point_hides_no_function_that_it_calls():
    source = fragment("float x", "c = rsqrt(x);").replace("shade(", "inverseSqrt(")
    assert checked(source)[1].entry == "main"


def test_resources_that_share_a_binding_are_set_apart():
    head = """
        Texture2D t : register(t1); SamplerState s : register(s1);
        cbuffer C : register(b1) { float k; } Texture2D many[3];
    """
    body = "y[i] = t.SampleLevel(s, 0, k) + many[i].Load(0);"
    found = places(checked(compute(head, body))[1])
    first = found.pop("many")[1]
    assert len({*found.values(), (0, first), (0, first + 1), (0, first + 2)}) == len(found) + 3


#: A source, and a piece of its WGSL.
STAGES = [
    (vertex("[[vk::location(4)]] float3 at", "v.p.xyz = at;"), "@location(4) at: vec3<f32>"),
    (vertex("float3x3 m, uint n", "v.p = m[n].x;"), "@location(3) n: u32"),
    (vertex(outputs="float c[5] : SV_ClipDistance;"), "clip_distances: array<f32, 5>"),
    (vertex(body="v.s = 1;", outputs="float s : SV_PointSize;"), "@builtin(position)"),
    (vertex(outputs="sample half h;"), "@interpolate(perspective, sample) h: f16"),
    ('[shader("vertex")] void nothing() {}', "@builtin(position)"),
    ('[shader("fragment")] void nothing() {}', "fn nothing() {"),
    ('[shader("fragment")] float3 rgb() : SV_Target2 { return 1; }', "(2) result: vec4<f32>"),
    ('[shader("fragment")] uint m(uint c : SV_Coverage) : SV_Coverage { return c; }', "mask: u32"),
    (fragment("uint n : SV_SampleIndex", "c = n;"), "@builtin(sample_index)"),
    (fragment("uint n : SV_PrimitiveID", "c = n;"), "enable primitive_index;"),
    (fragment("float x", "c = WaveActiveSum(x);"), "subgroupAdd(x)"),
    (fragment("float x", "if (x > 0) discard; c = ddx(x);"), "discard;\n    }"),
    (
        fragment("float x", "while (true) { if (x > c.x) discard; c--; }"),
        "discard;\n            return",
    ),
    (fragment("float x", "if (x > 0) discard; while (c.x < 9) c -= x;"), "if discarded {"),
    (fragment("int n", "c = t[n].SampleBias(n, 1);", "Sampler2D t[2];"), "SampleGrad(t_1, "),
    (fragment(head="SubpassInput s;", body="c = s.SubpassLoad();"), "vec2<i32>(position.xy)"),
    (
        fragment(
            "", "uint s; c = t.Load(0, 0, s); c += CheckAccessFullyMapped(s);", "Texture2D t;"
        ),
        "textureLoad(t",
    ),
    (
        "struct T { [[vk::location(0), vk::index(0)]] float4 a : SV_Target0;"
        "[[vk::location(0), vk::index(1)]] float4 b : SV_Target1; };"
        '[shader("fragment")] T two() { T t = {}; return t; }',
        "@location(0) @blend_src(1) b",
    ),
]


@pytest.mark.parametrize(("source", "expected"), STAGES, ids=[case[1] for case in STAGES])
def test_a_stage_makes_a_render_pipeline(source, expected):
    assert expected in checked(source)[0]


def test_a_flip_that_is_meant_for_vulkan_is_undone():
    text, _ = checked(vertex("float4 at", "v.p = at;"), ("-fvk-invert-y",))
    assert "-at.y" in text and "vec4(1.0f, -1.0f, 1.0f, 1.0f)" in text


LIMITS = [
    (vertex("float a[17]", "v.p = a[16];"), {"maxVertexAttributes": 17}),
    (vertex(outputs="float a[17];"), {"maxInterStageShaderVariables": 17}),
    (
        vertex(outputs="float a[16]; float c[1] : SV_ClipDistance;"),
        {"maxInterStageShaderVariables": 17},
    ),
    (
        fragment("float a[16], bool f : SV_IsFrontFace", "c = f ? a[0] : 0;"),
        {"maxInterStageShaderVariables": 17},
    ),
    (
        fragment("int n", "c = t[n].Load(0);", "Texture2D t[17];"),
        {"maxSampledTexturesPerShaderStage": 17},
    ),
]


@pytest.mark.parametrize(("source", "limits"), LIMITS, ids=range(len(LIMITS)))
def test_what_a_stage_needs_beyond_the_baseline_is_listed_and_checked(need, source, limits):
    need("tint")
    text, interface = checked(source)
    assert interface.limits == limits
    assert tint_findings(text, replace(interface, limits={})) != []


@pytest.fixture(scope="module")
def dawn(need):
    need("tint")
    running = Tint()
    yield running
    running.close()


def pair(tmp_path, source):
    unit = Unit(str(write(tmp_path, {"k.slang": source}) / "k.slang"))
    products = []
    for name, stage in (("place", "vertex"), ("shade", "fragment")):
        request = CompileRequest(
            Snapshot(unit, name), ("spirv", "wgsl"), stage=stage, tree=Tree(())
        )
        products.append(compile_here(request).entries[0].products["wgsl"])
    return [WgslStage(product.code.decode(), product.interface) for product in products]


def test_the_stages_of_one_file_share_a_pipeline(dawn, tmp_path):
    head = """
        [[vk::binding(0)]] Sampler2D t; [[vk::binding(1)]] ConstantBuffer<float4> camera;
        [[vk::binding(2)]] RWStructuredBuffer<float4> data;
        [[vk::binding(3)]] ByteAddressBuffer heap[2]; [[vk::binding(4)]] RWTexture2D<float> marks;
    """
    both = "data[0] + heap[n].Load(0) + k + marks[1]"
    first, second = pair(
        tmp_path,
        vertex("uint n, uniform float k", f"v.p = camera + {both};", head, "uint n;")
        + fragment("uint n, uniform float4 k", f"c = t.Sample(0) + {both}; marks[0] = 1;"),
    )
    assert dawn.check(*second, first) == []
    assert places(second.interface)["t"] == (0, 0)
    assert places(first.interface)["camera"] == (0, 1)
    moved = [replace(b, binding=1) if b.implicit else b for b in second.interface.bindings]
    assert dawn.check(second.text, replace(second.interface, bindings=tuple(moved)), first) != []


def test_what_does_not_collide_stays_where_slang_would_put_it(tmp_path):
    head = "[[vk::binding(0)]] Sampler2D t; [[vk::binding(1)]] Sampler2D unused;"
    source = vertex("uniform float k", "v.p = k;", head) + fragment(
        "uniform float k", "c = t.Sample(k);"
    )
    first, second = (places(stage.interface) for stage in pair(tmp_path, source))
    assert second == {"t": (0, 0), "t.sampler": (0, 1), "entryPointParams": (0, 3)}
    assert first == {"entryPointParams": (0, 3)}


WARNED = {
    "first vertex": vertex("uint n : SV_StartVertexLocation", "v.p = n;"),
    "earlydepthstencil": fragment(
        "", "y[0] = 1;", "RWStructuredBuffer<int> y; [earlydepthstencil]"
    ),
}


@pytest.mark.parametrize("cause", WARNED)
def test_what_webgpu_does_otherwise_is_a_warning(tmp_path, cause):
    path = write(tmp_path, {"k.slang": WARNED[cause]}) / "k.slang"
    (warning,) = compile_unit(Unit(str(path)), "spirv", "wgsl").entries[0].products["wgsl"].findings
    assert warning.severity == "warning" and cause in warning.message and warning.location.line


#: The statement at fault ends in an empty comment.
REFUSED = {
    "atomics on textures": compute("RWTexture2D<uint> t;", "InterlockedAdd(t[0], 1); //"),
    "both read and write": compute("RWTexture2D<float2> t;", "t[0].x = 1; //"),
    "texel buffer of r8unorm": compute('[format("r8")] RWBuffer<float> t;', "t[0] = 1; //"),
    "arrays of samplers": compute("Texture2D t; SamplerState s[]; //", "y[i] = t.Gather(s[i], 0);"),
    "derivatives only in fragment": kernel(
        "RWStructuredBuffer<float> y; [DerivativeGroupLinear]", "y[i] = ddx(float(i)); //"
    ),
    "compares only at the first": fragment(
        "", "c = t.SampleCmpLevel(0, 0, 2); //", "Sampler2DShadow t;"
    ),
    "offsets are constants": fragment("", "c = t.Sample(0, int2(9)); //", "Sampler2D t;"),
    "ImageQueryLod": fragment("", "c = t.CalculateLevelOfDetail(0); //", "Sampler2D t;"),
    "cannot write to buffers": vertex("", "y[0] = 1; //", "RWStructuredBuffer<int> y;"),
    "buffers or textures": vertex("", "t[0] = 1; //", "RWTexture2D<float> t;"),
    "larger than a pixel": vertex("", "v.s = 2; return v; //", outputs="float s : SV_PointSize;"),
    "multiple views": vertex("uint n : SV_ViewID", "v.p = n; //"),
    "one place only": fragment("float x", "c = EvaluateAttributeAtCentroid(x); //"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_webgpu_lacks_is_refused_at_its_line_with_a_way_out(cause):
    with pytest.raises(SlangkitError) as raised:
        program(REFUSED[cause])
    (finding,) = raised.value.findings
    assert finding.kind == "unsupported" and cause in finding.message and finding.hint
    assert re.search(r"//$", REFUSED[cause].splitlines()[finding.location.line - 1])
