"""NVRTC confirms the layouts that are read from Slang's CUDA."""

from dataclasses import replace

import pytest

from slangkit.compiler import nvrtc
from slangkit.core.findings import SlangkitError
from slangkit.interface.cuda.layout import SCALARS, CudaTypes
from slangkit.interface.cuda.reflect import read_cuda
from support import program, write

SOURCE = """
    import attributes;
    struct Item { bool on; half3 h; float3x2 m; row_major float3x2 r; double3 d; uint8_t3 u; };
    struct Material { half gain; Texture2D map; float4* extra; SamplerState how; };
    RWByteAddressBuffer heap[];
    uniform bool flag;
    ParameterBlock<Material> material;
    StructuredBuffer<Item> items;
    AppendStructuredBuffer<float> list;
    uniform float2 last[3];
    struct Nothing {};
    ConstantBuffer<Nothing> nothing;

    [cuda_writer("slang")] [shader("compute")] [numthreads(1, 1, 1)]
    void main(uniform half3 shift, uniform RWStructuredBuffer<float> sum)
    {
        sum[0] = flag ? items[0].m[0][0] : material.gain + material.extra[0].x + shift.x;
        heap[0].Store(0, last[1].x);
        list.Append(1);
    }
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return program(write(tmp_path_factory.mktemp("cuda"), {"k.slang": SOURCE}) / "k.slang", "cuda")


@pytest.fixture(scope="module")
def declared(built):
    """The Interface in reflection's order, where the counter follows its buffer."""
    *globals_, argument, counter = built.interface.bindings
    return replace(built.interface, bindings=(*globals_, counter, argument))


def own_text(built):
    text = built.code.decode()
    return text[text.index("\n#line ") :]


def test_nvrtc_agrees_with_every_size_alignment_and_offset(built, need):
    need("nvrtc-compiler")
    types, face = CudaTypes(own_text(built)), built.interface
    vectors = [f"{name}{n}" for name in SCALARS if not name.endswith("_t") for n in (2, 3, 4)]
    matrices = [f"Matrix<{name}, 2, {n}>" for name in ("float", "__half") for n in (2, 3, 4)]
    others = ["CUtexObject", "SamplerState", "ByteAddressBuffer", "RWStructuredBuffer<int>"]
    others += ["Array<float>", "FixedArray<short3, 3>", "GlobalParams_0", "Material_0"]
    claims = [
        f"sizeof({name}) == {types.of(name).size} && alignof({name}) == {types.of(name).alignment}"
        for name in (*SCALARS, *vectors, *matrices, *others)
    ]
    bindings = {binding.name: binding for binding in face.bindings}
    material, nothing, loose = face.constants[:3]
    item = next(name for name in ("Item_natural_0", "Item_0") if f"<{name}>" in own_text(built))
    offsets = {
        "GlobalParams_0": [
            *loose.fields,
            material,
            nothing,
            *map(bindings.get, ("heap", "items", "list")),
        ],
        "Material_0": [*material.fields, bindings["material.map"], bindings["material.how"]],
        item: bindings["items"].element,
    }
    for struct, members in offsets.items():
        for member in members:
            name = member.name.rpartition(".")[2]
            claims.append(f"(size_t)__INTADDR__(&(({struct}*)0)->{name}_0) == {member.offset}")
    claims.append(f"sizeof({item}) == {bindings['items'].stride}")

    macros = "".join(f"#define SLANG_CUDA_ENABLE_{name} 1\n" for name in ("HALF", "BF16", "FP8"))
    lines = [f'static_assert({claim}, "{claim}");' for claim in [*claims, "sizeof(int) == 5"]]
    with pytest.raises(SlangkitError) as raised:
        nvrtc.compile_cuda(macros + built.code.decode() + "\n".join(lines))
    # The last claim is false, to show that they are checked.
    assert ["sizeof(int) == 5" in finding.message for finding in raised.value.findings] == [True]


def test_the_text_decides_the_offsets(built, declared):
    wider = own_text(built).replace("bool flag_0;", "double3 flag_0;")
    before, after = declared, read_cuda(wider, declared)
    assert [b.offset - a.offset for a, b in zip(before.bindings, after.bindings, strict=True)] == [
        *(16, 0, 0, 16, 16, 16, 0)
    ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("    CUtexObject map_0;\n", "", "where 3 resources are expected, it has extra, how"),
        ("CUtexObject map_0;", "ByteAddressBuffer map_0;", "where 'material.map' is expected"),
        ("CUtexObject map_0;", "CUtexObject how_1;", "it has 'how'"),
        ("bool flag_0;", "Mystery flag_0;", "how CUDA lays out the type Mystery"),
    ],
)
def test_a_disagreement_is_an_error(built, declared, old, new, words):
    with pytest.raises(SlangkitError, match=words):
        read_cuda(own_text(built).replace(old, new), declared)


def test_a_missing_argument_is_an_error(built, declared):
    bindings = (*declared.bindings[:-1], replace(declared.bindings[-1], argument=2))
    with pytest.raises(SlangkitError, match="only 2 arguments"):
        read_cuda(own_text(built), replace(built.interface, bindings=bindings))
