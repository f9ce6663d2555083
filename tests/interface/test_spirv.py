"""The SPIR-V decides every place and layout. Reflection only gives the names."""

import pytest

from slangkit.compiler.unit import Unit
from slangkit.core.findings import SlangkitError
from slangkit.core.records import from_data, to_data
from slangkit.interface.join import ReflectedVariable, join
from slangkit.interface.model import Binding, ConstantBlock, Interface
from slangkit.interface.types import Image, Member, Pointer, Record, Sampler, Scalar, Vector
from support import compile_unit, kernel_source, program, write

STRUCT = "struct P { float a; float3 b; float2 c[2]; float3x2 m; row_major float2x3 r; bool on; };"
NESTED = """
    struct Material { float3 tint; Texture2D map; SamplerState how; };
    struct Outer { float gain; Texture2D mask; ParameterBlock<Material> inner; };
    struct Pair { float x; RWStructuredBuffer<float> data; };
    uniform float time;
    ParameterBlock<Outer> outer;
    ConstantBuffer<Material> plain;
    ConstantBuffer<float4> tints[3];
    Pair pairs[2];
    AppendStructuredBuffer<uint> list;
    uniform DescriptorHandle<Texture2D> picture;
    uniform DescriptorHandle<RWStructuredBuffer<float>> numbers;

    [shader("compute")] [numthreads(1, 1, 1)]
    void main(uniform RWStructuredBuffer<float> sum, uniform ParameterBlock<Material> own)
    {
        let at = uint2(0);
        sum[0] = time + outer.inner.map[at].x + plain.map[at].x + tints[uint(time)].x
            + pairs[1].data[0] + picture[at].x + numbers[0] + own.map[at].x + own.tint.x;
        list.Append(1);
    }
"""


@pytest.fixture
def interface(tmp_path):
    def build(head, use="0", target="spirv", flags=(), body=""):
        source = kernel_source(head=head, body=f"result[0] = {use}; {body}")
        return program(write(tmp_path, {"k.slang": source}) / "k.slang", target, flags).interface

    return build


def named(interface, name):
    return next(one for one in (*interface.bindings, *interface.constants) if one.name == name)


def places(fields):
    return [(field.offset, field.strides) for field in fields]


@pytest.mark.parametrize("target", ["spirv", "wgsl", "glsl"])
def test_a_layout_that_the_source_spells_out(interface, target):
    head = f"{STRUCT} StructuredBuffer<P, ScalarDataLayout> x;"
    found = named(interface(head, "x[1].b.z", target), "x")
    assert found.stride == 84
    assert places(found.element) == [
        *((0, ()), (4, (4,)), (16, (8, 4)), (32, (4, 12)), (56, (12, 4)), (80, ()))
    ]


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("-O1", [(0, ()), (16, (4,)), (32, (16, 4)), (64, (4, 16)), (96, (16, 4)), (128, ())]),
        (
            "-fvk-use-scalar-layout",
            [(0, ()), (4, (4,)), (16, (8, 4)), (32, (4, 12)), (56, (12, 4)), (80, ())],
        ),
        (
            "-fvk-use-dx-layout",
            [(0, ()), (4, (4,)), (16, (16, 4)), (48, (4, 16)), (80, (16, 4)), (108, ())],
        ),
    ],
)
def test_a_block_in_each_layout(interface, flag, expected):
    block = named(interface(f"{STRUCT} ConstantBuffer<P> x;", "x.b.z", flags=[flag]), "x")
    assert places(block.fields) == expected


@pytest.mark.parametrize("target", ["spirv", "wgsl", "glsl"])
@pytest.mark.parametrize("declaration", ["[[vk::push_constant]] Q x;", "ConstantBuffer<Q> x;"])
def test_explicit_offsets(interface, declaration, target):
    head = "struct Q { [[vk::offset(16)]] float a; [[vk::offset(36)]] float b; };" + declaration
    block = named(interface(head, "x.a + x.b", target), "x")
    assert [(field.name, field.offset) for field in block.fields] == [("a", 16), ("b", 36)]
    assert block.size in (40, 48)


def test_packed_offsets_may_be_out_of_order(interface):
    head = "cbuffer Old { float4 a : packoffset(c2); float b : packoffset(c0.y); }"
    block = named(interface(head, "a.x + b"), "Old")
    assert ([field.offset for field in block.fields], block.size) == ([32, 4], 48)


@pytest.mark.parametrize("flags", [(), ("-obfuscate",)])
def test_nested_and_hidden_resources(tmp_path, flags):
    found = program(write(tmp_path, {"k.slang": NESTED}) / "k.slang", flags=flags).interface
    assert [(b.name, b.set, b.binding, b.used) for b in found.bindings if b.implicit != "heap"] == [
        ("outer.mask", 1, 1, False),
        ("outer.inner.map", 2, 1, True),
        ("outer.inner.how", 2, 2, False),
        ("plain.map", 0, 2, True),
        ("plain.how", 0, 3, False),
        ("tints", 0, 4, True),
        ("pairs.data", 0, 5, True),
        ("list", 0, 6, True),
        ("sum", 0, 8, True),
        # Slang's own reflection says 1 and 2.
        ("own.map", 3, 9, True),
        ("own.how", 3, 10, False),
        ("list.counter", 0, 7, True),
    ]
    assert [(b.name, b.set, b.binding) for b in found.constants] == [
        *(("globalParams", 0, 0), ("own", 3, 0))
    ]
    tints = named(found, "tints")
    assert (tints.descriptor, tints.count, tints.stride) == ("uniform-buffer", 3, 16)
    heaps = [b for b in found.bindings if b.implicit == "heap"]
    assert {(b.descriptor, b.count) for b in heaps} == {("sampled-image", 0), ("storage-buffer", 0)}
    assert heaps[0].name != heaps[1].name
    assert from_data(Interface, to_data(found)) == found


RESOURCES = {
    "Texture2D<float4>": ("sampled-image", Image("2d")),
    "Sampler2DArray<float4>": ("combined-image-sampler", Image("2d", arrayed=True)),
    "TextureCube<int4>": ("sampled-image", Image("cube", "i32")),
    "Texture2DMS<float4>": ("sampled-image", Image("2d", multisampled=True)),
    "DepthTexture2D": ("sampled-image", Image("2d", depth=True)),
    "Buffer<float4>": ("uniform-texel-buffer", Image("buffer")),
    "RWBuffer<uint>": (
        "storage-texel-buffer",
        Image("buffer", "u32", "read-write", format="r32uint"),
    ),
    '[format("rg16f")] WTexture3D<float2>': (
        "storage-image",
        Image("3d", access="write", format="rg16float"),
    ),
    "SamplerComparisonState": ("sampler", Sampler(comparison=True)),
    "RaytracingAccelerationStructure": ("acceleration-structure", None),
}


@pytest.mark.parametrize("flags", [(), ("-preserve-params",)])
def test_descriptors_from_reflection_and_from_the_module_agree(interface, flags):
    head = "".join(f"{spelling} r{index};" for index, spelling in enumerate(RESOURCES))
    found = interface(head, flags=flags).bindings[1:]
    assert [(binding.descriptor, binding.type) for binding in found] == list(RESOURCES.values())
    assert not any(binding.used for binding in found)


@pytest.mark.parametrize("target", ["spirv", "wgsl", "cuda", "hlsl"])
def test_namesakes_are_told_apart(interface, target):
    head = "".join(
        f"namespace {space} {{ StructuredBuffer<{of}> data; uniform float gain; }}"
        for space, of in (("a", "float"), ("b", "int2"), ("c", "float"))
    )
    use = "b::data[0].x + data_2[0] + a::gain + c::gain"
    found = interface(head + "StructuredBuffer<float> data_2;", use, target)
    assert [(b.name, b.stride, b.used) for b in found.bindings[1:]] == [
        *(("data_2", 4, True), ("data", 4, False), ("data_3", 8, True), ("data_4", 4, False))
    ]
    assert [field.name for field in found.constants[0].fields] == ["gain", "gain_2", "gain_3"]


@pytest.mark.parametrize("flags", [(), ("-obfuscate",)])
def test_views_of_one_binding_keep_their_own_types(interface, flags):
    views = ("StructuredBuffer<float3> wide", "StructuredBuffer<uint2> pairs")
    head = "".join(f"[[vk::binding(5)]] {view};" for view in views)
    found = interface(head, "pairs[0].x", flags=flags)
    assert [(b.stride, b.used) for b in found.bindings[1:]] == [(16, False), (8, True)]


def test_a_pointer_has_its_target(interface):
    head = "struct Node { float3 at; Node* next; }; uniform Node* first;"
    (member,) = named(interface(head, "first.next.at.x"), "globalParams").type.members
    node = Record(
        (Member("at", 0, Vector(Scalar("f32"), 3)), Member("next", 16, Pointer())), "Node"
    )
    assert member.type == Pointer(node, 24)


def test_invalid_spirv_is_refused_in_the_validators_words(tmp_path):
    source = kernel_source(body="result[0] = cross(int3(id), int3(id.zxy)).x;")
    write(tmp_path, {"k.slang": source})
    product = compile_unit(Unit(str(tmp_path / "k.slang")), "spirv").entries[0].products["spirv"]
    (objections,) = product.checks.values()
    assert "invalid SPIR-V" in objections[0].message


def test_an_array_that_the_pipeline_sizes_is_refused(interface):
    head = "[vk::constant_id(0)] const int N = 3; struct S { float a[N]; }; StructuredBuffer<S> x;"
    with pytest.raises(SlangkitError, match="a length that only the pipeline knows"):
        interface(head, "x[0].a[0]")


def test_the_subgroup_size_and_capabilities_are_listed(tmp_path):
    source = kernel_source("[WaveSize(32)]", "result[0] = WaveActiveSum(float(id.x));")
    path = write(tmp_path, {"k.slang": source}) / "k.slang"
    spirv, cuda = (program(path, target).interface for target in ("spirv", "cuda"))
    assert "GroupNonUniformArithmetic" in spirv.capabilities
    assert (spirv.subgroup_size, cuda.subgroup_size, cuda.architecture) == (32, 32, "compute_75")


def test_the_artifact_wins_where_reflection_is_wrong():
    pair = Record((Member("a", 0, Scalar("f32")), Member("b", 4, Scalar("f32"))))
    other = Record((Member("only", 8, Scalar("u64")),))
    declared = Interface(
        "main",
        "compute",
        bindings=(Binding("moved", "buffer", set=0, binding=1, descriptor="storage-buffer"),),
        constants=(ConstantBlock("block", "uniform", 16, pair, 0, 0),),
    )
    variables = [
        ReflectedVariable("", "uniform-buffer", 0, 0, type=other),
        ReflectedVariable("moved", "storage-buffer", 2, 7),
        ReflectedVariable("", "sampler", 0, 1, type=Sampler()),
    ]
    found = join(declared, variables)
    assert found.constants[0].type == other
    assert [(b.name, b.set, b.binding) for b in found.bindings] == [
        *(("moved", 2, 7), ("set0_binding1", 0, 1))
    ]
