"""What the compiler gives for one unit, and the facts about Slang that this rests on."""

import pytest

from slangkit.compiler import diagnostics, spirv_tools
from slangkit.compiler.unit import Unit
from slangkit.core.findings import SlangkitError
from slangkit.core.targets import TARGETS
from slangkit.interface.limits import beyond_baseline
from slangkit.interface.model import Interface
from slangkit.spirv.module import Module
from support import compile_unit, kernel_source, program, write

RICH = """
struct Light { float3 colour; bool on; };
struct Constants { uint n; Light lights[2]; float2x3 turn; row_major float2x3 flat; };
RWByteAddressBuffer heap[];
[[vk::push_constant]] Constants push;
[[vk::binding(5, 1)]] StructuredBuffer<Light> scene;
RWStructuredBuffer<float> idle;
[[vk::constant_id(7)]] const int STEP = -3;
groupshared float3 tile[10];
[shader("compute")] [numthreads(8, 4, 1)]
void run(uint i : SV_GroupIndex) {
    uint size; heap[0].GetDimensions(size);
    tile[i % 10] = scene[i].colour + push.lights[i].colour;
    GroupMemoryBarrierWithGroupSync();
    heap[push.n].Store(i * 4, uint(tile[0].x + push.turn[1][2] + push.flat[0][1]) + size + STEP);
}
"""


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    return write(tmp_path_factory.mktemp("rich"), {"k.slang": RICH}) / "k.slang"


def layout(block):
    return {f.name: (f.dtype, f.offset, f.shape, f.strides) for f in block.fields}


def test_the_vulkan_interface(rich):
    interface = program(rich).interface
    assert (interface.entry, interface.workgroup_size) == ("main", (8, 4, 1))
    assert (interface.shared_bytes, interface.measured) == (160, ("heap",))
    heap, scene, idle = interface.bindings
    assert (heap.kind, heap.count, heap.writable) == ("heap", 0, True)
    assert (scene.set, scene.binding, scene.stride, scene.writable) == (1, 5, 16, False)
    assert not idle.used
    assert layout(interface.constants[0]) == {
        "n": ("u32", 0, (), ()),
        "lights.colour": ("f32", 16, (2, 3), (16, 4)),
        "lights.on": ("u32", 28, (2,), (16,)),
        "turn": ("f32", 48, (2, 3), (4, 8)),
        "flat": ("f32", 80, (2, 3), (16, 4)),
    }
    (step,) = interface.specialization
    assert (step.name, step.id, step.default) == ("STEP", 7, -3)


def test_cuda_has_a_layout_of_its_own(rich):
    interface = program(rich, "cuda").interface
    assert layout(interface.constants[0])["lights.on"] == ("u8", 16, (2,), (16,))
    assert (interface.specialization[0].offset, interface.parameter_bytes) == (40, 64)


def test_each_target_names_an_entry_that_its_code_has(tmp_path):
    unit = Unit(str(write(tmp_path, {"k.slang": kernel_source()}) / "k.slang"))
    targets = [target for target in TARGETS if target != "ptx"]
    products = compile_unit(unit, *targets).entries[0].products
    assert products["cuda"].interface.entry == "main_0"
    for target in targets[1:]:
        assert f" {products[target].interface.entry}(".encode() in products[target].code
    for target in ("spirv", "cuda", "metal"):
        alone = compile_unit(unit, "spirv", target).entries[0].products[target]
        assert alone.code == products[target].code


def test_shipped_spirv_has_no_lines_unless_they_are_asked_for(tmp_path):
    write(tmp_path, {"a.slang": kernel_source(), "b/a.slang": "// moved\n" + kernel_source()})

    def built(name, *flags):
        unit = Unit(str(tmp_path / name), flags=flags)
        return compile_unit(unit, "spirv").entries[0].products["spirv"]

    assert built("a.slang").code == built("b/a.slang").code
    assert any(i.location for i in Module(built("a.slang").lines).instructions())
    assert b"a.slang" not in built("a.slang").code
    assert b"a.slang" in built("a.slang", "-g").code


def test_the_spirv_validator_can_fail(rich):
    code = program(rich).code
    assert spirv_tools.validate(code) == ()
    assert "OpFunctionEnd" in spirv_tools.validate(code[:-4])[0].message


def test_attributes_of_every_kind_keep_their_values(tmp_path):
    declare = "[__AttributeUsage(_AttributeTargets.Function)] struct"
    head = f"{declare} tileAttribute {{ int a; float b; }}; {declare} fastAttribute {{}};"
    source = kernel_source('[layout("né \\"q\\"")] [tile(16, 0.5)] [fast]', head=head)
    unit = Unit(str(write(tmp_path, {"k.slang": source}) / "k.slang"))
    attributes = compile_unit(unit).entries[0].attributes
    assert attributes == {"layout": 'né "q"', "tile": [16, 0.5], "fast": True}


def test_an_error_is_at_the_line_of_the_file_that_has_it(tmp_path):
    module = "public float f() {\n  return missing;\n}"
    write(tmp_path, {"k.slang": kernel_source(head="import lib.part;"), "lib/part.slang": module})
    with pytest.raises(SlangkitError) as error:
        program(tmp_path / "k.slang")
    (finding,) = error.value.findings
    assert (finding.location.file, finding.location.line) == ("lib/part.slang", 2)
    assert finding.message == "undefined identifier 'missing'"
    assert [(n.message, n.location.file) for n in finding.notes] == [("imported here", "k.slang")]


def test_the_older_form_of_diagnostics_is_read():
    text = (
        "a b.slang(3): error 30015: undefined identifier 'x'.\nx\n^\nb.slang(1): note: see this\n"
    )
    (finding,) = diagnostics.parse(text)
    assert (finding.location.file, finding.location.line) == ("a b.slang", 3)
    assert finding.notes[0].message == "see this"


def test_modules_are_found_beside_then_included_then_anywhere_then_shipped(tmp_path):
    homes = ["kernels", "included", "far/away"]
    write(tmp_path, {"kernels/k.slang": kernel_source(head="import storage;")})
    write(tmp_path, {f"{home}/storage.slang": "module storage;" for home in homes})
    unit = Unit(str(tmp_path / "kernels/k.slang"), include=(str(tmp_path / "included"),))
    found = []
    for home in [*homes, None]:
        inputs = compile_unit(unit, tree=map(str, tmp_path.rglob("*.slang"))).inputs
        found += [name for name, got in inputs.items() if got and name.endswith("storage.slang")][
            -1:
        ]
        if home:
            (tmp_path / home / "storage.slang").unlink()
    assert [name.rpartition("/")[0] for name in found] == [
        *("", "../included", "../far/away", "slangkit-modules")
    ]


def test_a_graphics_stage_gets_wgsl_with_its_push_constants_bound(tmp_path):
    source = """
        struct Push { float4 tint; };
        [[vk::push_constant]] Push push;
        Texture2D image; SamplerState smooth;
        [shader("fragment")] float4 main(float2 uv : TEXCOORD) : SV_Target
        { return push.tint * image.Sample(smooth, uv); }
    """
    built = program(write(tmp_path, {"k.slang": source}) / "k.slang", "wgsl")
    (block,) = built.interface.constants
    assert (block.kind, built.interface.stage) == ("uniform", "fragment")
    assert f"@group(0) @binding({block.binding}) var<uniform> push" in built.code.decode()


def test_a_texture_heap_is_refused_at_its_declaration(tmp_path):
    source = kernel_source(head="Texture2D images[];", body="result[0] = images[id.x][id.xy].x;")
    with pytest.raises(SlangkitError) as error:
        program(write(tmp_path, {"k.slang": source}) / "k.slang", "wgsl")
    (finding,) = error.value.findings
    assert (finding.kind, finding.location.line) == ("unsupported", 2)
    assert finding.message == "WebGPU has no unbounded arrays of textures"


def test_needs_beyond_a_baseline_are_named_as_the_target_names_them():
    interface = Interface("main", "compute", (256, 2, 1), shared_bytes=20000)
    assert beyond_baseline("wgsl", interface) == {
        "maxComputeInvocationsPerWorkgroup": 512,
        "maxComputeWorkgroupStorageSize": 20000,
    }
    assert beyond_baseline("cuda", interface) == {}
