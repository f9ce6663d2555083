"""The shape of lowered WGSL and of its interface. tests/lowering runs it."""

import pytest

from lowering.harness import kernel, program, tint_findings, wgsl
from slangkit.core.findings import SlangkitError
from slangkit.interface.wgsl.reflect import reflect
from slangkit.spirv.module import Module
from slangkit.writers.wgsl.lower import lower

SCALE = """\
struct Push { uint x_index; uint count; float gain; };
[[vk::push_constant]] Push push;
[[vk::binding(0, 0)]] RWStructuredBuffer<float> heap[];

[shader("compute")] [numthreads(64, 1, 1)]
void scale(uint3 id : SV_DispatchThreadID) {
    if (id.x < push.count)
        heap[push.x_index][id.x] *= push.gain;
}
"""
SCALE_WGSL = """\
struct Push {
    x_index: u32,
    count: u32,
    gain: f32,
}

@group(0) @binding(1) var<uniform> push: Push;
@group(0) @binding(0) var<storage, read_write> arena: array<f32>;
@group(0) @binding(2) var<uniform> arena_table: array<vec4<u32>, 1024>;

@compute @workgroup_size(64, 1, 1)
fn main(@builtin(global_invocation_id) global_invocation_id: vec3<u32>) {
    let x_base = arena_table[push.x_index].x / 4u;
    if global_invocation_id.x < push.count {
        arena[x_base + global_invocation_id.x] = arena[x_base + global_invocation_id.x] * push.gain;
    }
}
"""


def lowered(source):
    built = program(source, "spirv")
    return lower(Module(built.code_with_lines), built.interface)


def test_the_text_reads_like_its_source_and_knows_its_lines():
    result = lowered(SCALE)
    assert result.text == SCALE_WGSL
    assert len(result.lines) == SCALE_WGSL.count("\n")
    assert [place.line for place in result.lines[13:15]] == [7, 8]


def test_the_interface_tells_a_host_where_everything_went():
    interface = lowered(SCALE).interface
    (block,), (heap,), arena = interface.constants, interface.bindings, interface.arena
    assert (block.kind, block.set, block.binding, block.size) == ("uniform", 0, 1, 16)
    assert (heap.binding, heap.arena_row, heap.arena_slots) == (None, 0, 1024)
    assert (arena.set, arena.binding, arena.table_binding, arena.rows) == (0, 0, 2, 1024)
    assert (interface.entry, interface.features) == ("main", ())


def test_plain_buffers_keep_their_types_and_places_and_only_one_pays_for_atomics():
    source = kernel(
        """
        [[vk::binding(4, 1)]] StructuredBuffer<float4> quads;
        [[vk::binding(7, 0)]] RWStructuredBuffer<half> halves;
        [[vk::binding(8, 0)]] RWStructuredBuffer<int> total;
        RWStructuredBuffer<int> unused;
        """,
        "halves[i] = half(length(quads[i])); InterlockedAdd(total[0], 1);",
    )
    assert [line for line in wgsl(source).splitlines() if line.startswith("@group")] == [
        "@group(1) @binding(4) var<storage, read> quads: array<vec4<f32>>;",
        "@group(0) @binding(7) var<storage, read_write> halves: array<f16>;",
        "@group(0) @binding(8) var<storage, read_write> total: array<atomic<i32>>;",
    ]
    assert (program(source).interface.arena, program(source).interface.features) == (None, ("f16",))


@pytest.mark.parametrize(("count", "packed"), [(8, 0), (9, 2), (12, 5)])
def test_no_kernel_needs_more_than_eight_storage_buffers(count, packed):
    names = [f"b{n}" for n in range(count)]
    source = kernel(
        f"RWStructuredBuffer<uint> {', '.join(names)};", "".join(f"{n}[i] = i;" for n in names)
    )
    assert wgsl(source).count("var<storage") == 8
    assert sum(b.arena_row is not None for b in program(source).interface.bindings) == packed


def test_reflecting_the_text_finds_what_the_interface_promises():
    source = kernel(
        """
        RWStructuredBuffer<uint> data; uniform uint three[3];
        groupshared uint8_t bytes[10]; groupshared float3 points[3];
        """,
        """
        bytes[i % 10] = uint8_t(i); points[i % 3] = i;
        if (data[0] == 1) GroupMemoryBarrierWithGroupSync();
        data[i + 1] = bytes[0] + uint(points[1].y) + three[i];
        """,
    )
    promised, (found,) = program(source).interface, reflect(wgsl(source), "")
    assert promised.shared_bytes == found.shared_bytes == 48 + 48 + 16
    for interface in (promised, found):
        assert [(b.binding, b.size) for b in interface.constants] == [(0, 48)]


def test_subgroups_are_spelt_as_the_standard_has_them():
    source = kernel("RWStructuredBuffer<uint> y;", "if (WaveIsFirstLane()) y[i] = 1;")
    assert wgsl(source).startswith("enable subgroups;") and "subgroupElect()" in wgsl(source)


def test_an_endless_loop_is_still_valid():
    source = kernel("RWStructuredBuffer<uint> y;", "for (;;) InterlockedAdd(y[0], 1);")
    assert "loop" in wgsl(source) and tint_findings(wgsl(source)) == []


def test_resources_are_joined_by_place_whatever_they_are_called():
    source = kernel(
        "namespace a { StructuredBuffer<uint> data; }"
        "namespace b { RWStructuredBuffer<uint> data; }"
        "struct Push { [[vk::offset(32)]] uint n; }; [[vk::push_constant]] Push push;",
        "b::data[i] = a::data[i] + push.n;",
    )
    for flags in ((), ("-obfuscate",)):
        built = program(source, flags=flags)
        assert [(b.binding, b.writable) for b in built.interface.bindings] == [
            (0, False),
            (1, True),
        ]
        assert "[2u].x" in built.code.decode()
        assert tint_findings(built.code.decode(), built.interface) == []


def with_wave_size(statement, threads):
    source = kernel("RWStructuredBuffer<uint> y;", statement, threads)
    return lowered(source.replace("[numthreads", "[WaveSize(32)] [numthreads"))


def test_a_wave_size_is_required_of_webgpu_where_the_kernel_can_tell():
    result = with_wave_size("y[i] = WaveActiveSum(i);", 64)
    assert "@subgroup_size(32)" in result.text and result.interface.subgroup_size == 32
    assert result.interface.features == ("subgroups", "subgroup-size-control")
    assert tint_findings(result.text, result.interface) == []
    assert with_wave_size("y[i] = i;", 64).interface.features == ()


def test_a_wave_size_that_wgsl_cannot_require_is_a_warning_at_its_line():
    result = with_wave_size("y[i] = WaveActiveSum(i);", 48)
    (warning,) = result.warnings
    assert (warning.severity, warning.location.line) == ("warning", 5)
    assert "any size" in warning.message and result.interface.subgroup_size is None


@pytest.mark.parametrize(("count", "lines"), [(2048, []), (2049, [5])])
def test_variables_beyond_wgsls_guarantee_are_a_warning(count, lines):
    statement = f"uint a[{count}]; a[i] = 1; y[i] = a[group];"
    result = lowered(kernel("RWStructuredBuffer<uint> y;", statement))
    assert [warning.location.line for warning in result.warnings] == lines


REFUSED = {
    "takes 80,000 bytes": ("", "float big[20000]; big[i] = 1; y[i] = big[group];"),
    "shared array needs 70,000": ("groupshared float big[70000];", "big[i] = 1; y[i] = big[0];"),
    "heap slots needs 70,000": ("ByteAddressBuffer heap[70000];", "y[i] = heap[i].Load(0);"),
    "WGSL has no f8": ("", "y[i] = float(FloatE4M3(y[0]));"),
    "nest deeper": (
        "",
        "".join(f"for (uint n{n} = 0; n{n} < i; n{n}++) " for n in range(63)) + "y[i]++;",
    ),
    "cooperative matrices": (
        "using namespace linalg;",
        "let m = CoopMat<float, MemoryScope.Subgroup, 16, 16, CoopMatMatrixUse.MatrixAccumulator>"
        "(y[0]); m.Store<CoopMatMatrixLayout.RowMajor>(y, 0, 16);",
    ),
    "textures": ("Texture2D<float> images[];", "y[i] = images[i].Load(int3(0));"),
    "pointers": ("uniform float* address;", "y[i] = address[i];"),
    "atomics only on 32 bits": ("RWByteAddressBuffer b;", "b.InterlockedAdd64(0, uint64_t(i));"),
    "subgroup arithmetic on 64-bit": ("", "y[i] = float(WaveActiveSum(uint64_t(i)));"),
    "between workgroups": (
        "globallycoherent RWStructuredBuffer<uint> flag;",
        "flag[1] = i; DeviceMemoryBarrier(); flag[0] = 1;",
    ),
    "size only the first axis": (
        "[SpecializationConstant] const int N = 4;",
        "float local[N]; local[i] = 1; y[i] = local[group];",
    ),
    "overrides cannot be 64-bit": ("[SpecializationConstant] const uint64_t N = 4;", "y[i] = N;"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_webgpu_cannot_express_is_refused_at_its_line_with_a_way_out(cause):
    declarations, statement = REFUSED[cause]
    source = kernel("RWStructuredBuffer<float> y;" + declarations, statement)
    with pytest.raises(SlangkitError) as raised:
        lowered(source)
    (finding,) = raised.value.findings
    assert finding.kind == "unsupported" and cause in finding.message and finding.hint
    assert source.splitlines()[finding.location.line - 1] == statement


TICKETS = "RWStructuredBuffer<uint> part, y; RWStructuredBuffer<Atomic<uint>> ticket;"
ORDERED = "ticket[0].add(1, MemoryOrder.AcquireRelease)"
#: Declarations, flags, a body that hands data over in order, and a twin that hands nothing over.
HANDOFFS = {
    "atomic data": (
        (TICKETS, ()),
        "InterlockedAdd(part[0], i); DeviceMemoryBarrier();"
        "if (ticket[0].add(1) == 7) InterlockedOr(part[0], 0, y[0]);",
        "InterlockedAdd(part[0], i); DeviceMemoryBarrier(); y[i] = ticket[0].add(1);",
    ),
    "the Vulkan memory model": (
        ("globallycoherent RWByteAddressBuffer c;" + TICKETS, ("-capability", "vk_mem_model")),
        "c.Store(i * 4, 1); DeviceMemoryBarrier(); if (ticket[0].add(1) == 7) y[0] = c.Load(0);",
        "part[i] = 1; DeviceMemoryBarrier(); if (ticket[0].add(1) == 7) y[0] = part[i];",
    ),
    "an ordered atomic": (
        ("globallycoherent RWByteAddressBuffer c;" + TICKETS, ()),
        f"c.Store(i * 4, 1); if ({ORDERED} == 7) y[0] = c.Load(0);",
        f"c.Store(i * 4, 1); y[i] = {ORDERED};",
    ),
    "shared memory": (
        ("groupshared uint s[64];" + TICKETS, ()),
        f"s[lane] = i; if ({ORDERED} == 63) y[0] = s[0];",
        f"s[lane] = i; GroupMemoryBarrierWithGroupSync(); if ({ORDERED} == 63) y[0] = s[0];",
    ),
}


@pytest.mark.parametrize("way", HANDOFFS)
def test_a_handoff_that_wgsl_cannot_order_is_refused(way):
    (declarations, flags), handoff, twin = HANDOFFS[way]
    assert "atomicAdd" in wgsl(kernel(declarations, twin), flags)
    with pytest.raises(SlangkitError, match="between workgroups") as raised:
        wgsl(kernel(declarations, handoff), flags)
    assert raised.value.findings[0].location.line == 5
