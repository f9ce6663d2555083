"""Hosts of Slang's CUDA can launch ours, and the registry says which they have."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from cuda_writer.agreement import agree, stores
from lowering.harness import Device, job, kernel, program, zeros
from slangkit import load_built, open_device
from slangkit.compiler import nvrtc
from slangkit.compiler.unit import Unit
from slangkit.core.findings import SlangkitError
from slangkit.devices.nvrtc.parameters import DeviceMemory
from slangkit.devices.protocol import Dispatch, LoadOptions
from support import compile_unit, kernel_source, slangkit, write

EVERY_KIND = """
    import attributes;
    struct Item {
        half3 h; bool on; half4 q; vector<BFloat16, 4> z; uint8_t3 u; double3 d; bool3 three;
        half3x3 small; row_major float3x2 rows; float2x3 columns[2]; uint* next;
    };
    struct Mixed { bool a; RWStructuredBuffer<float> y; half k; };
    struct Material { float gain; Texture2D map; SamplerState how; ConstantBuffer<float4> tint; };
    struct Nothing {};
    enum Kind : uint8_t { A, B };
    RWByteAddressBuffer heap[];
    uniform half first; uniform Mixed mixed; uniform Kind kind; uniform Nothing nothing;
    uniform float4x4 turn; uniform bool last;
    StructuredBuffer<Item> items; AppendStructuredBuffer<uint> list; ByteAddressBuffer two[2];
    ParameterBlock<Material> material; ConstantBuffer<Item> blocks[2];
    cbuffer Frame { float time; float3x4 view; };
    [SpecializationConstant] const bool FAST = true;
    [cuda_writer("WRITER")] [shader("compute")] [numthreads(2, 1, 1)]
    void main(uniform float3x4 m, uniform half3 x, uniform Item one,
        uniform RWStructuredBuffer<int> z)
    {
        mixed.y[0] = m[1][2] + x.z + one.rows[1][0] + items[1].columns[1][1][2] + view[2][3];
        z[0] = int(material.gain + material.tint.y + blocks[1].q.x + turn[0][1]);
        z[1] = int(FAST && last);
        list.Append(heap[1].Load(0) + two[1].Load(4));
    }
"""


def test_both_writers_give_one_interface(need):
    need("nvrtc-compiler")
    ours, slangs = (program(EVERY_KIND.replace("WRITER", w), "cuda") for w in ("slangkit", "slang"))
    # Nothing is known of how Slang's code reaches its buffers.
    bindings = tuple(replace(one, alignment=16) for one in ours.interface.bindings)
    assert replace(ours.interface, bindings=bindings) == slangs.interface
    assert ours.interface.entry == "main_0" and len(ours.code) < len(slangs.code) / 50
    # NVRTC confirms the offsets that were read from our text.
    face = ours.interface
    places = [b for b in face.bindings if b.block is None and b.argument is None]
    members = {b.name.replace("list.", "list_"): b.offset for b in places}
    claims = [
        f"(size_t)__INTADDR__(&((GlobalParams_t*)0)->{m}) == {at}" for m, at in members.items()
    ]
    claims.append(f"sizeof(Item_t) == {next(b.stride for b in places if b.name == 'items')}")
    lines = [f'static_assert({claim}, "{claim}");' for claim in [*claims, "sizeof(int) == 5"]]
    with pytest.raises(SlangkitError) as raised:
        nvrtc.compile_cuda(ours.code.decode() + "\n".join(lines))
    assert ["sizeof(int) == 5" in finding.message for finding in raised.value.findings] == [True]


def test_a_bool_takes_one_byte_and_its_neighbours_are_kept(cuda):
    source = kernel(
        "struct Flags { bool a; uint8_t n; bool2 b; }; RWStructuredBuffer<Flags> flags;",
        "flags[i].a = !flags[i].b.y; flags[i].b = flags[i].b.yx;",
        2,
    )
    after = cuda.run(source, {"flags": np.array([[0, 7, 1, 0], [1, 9, 0, 1]], np.uint8)})
    assert after["flags"].tolist() == [[1, 7, 0, 1], [0, 9, 1, 0]]


def test_matrices_in_a_byte_address_buffer_lie_as_in_spirv(cuda):
    rows = ["b.Load<float2x3>(0)[i % 2][i % 3]", "b.Load<float3x3>(16)[i % 3][1]"]
    rows += ["b.Load<float4x4>(i * 4)[1][2]", "b.Load<float3>(i * 4).z", "b.Load<bool>(i * 4)"]
    source = kernel("ByteAddressBuffer b; RWStructuredBuffer<float> y;", stores(rows, 6), 6)
    agree(cuda, source, {"b": np.arange(32, dtype=np.float32), "y": zeros("f32", 5, 6)}, rows)


def test_loads_are_as_wide_as_their_alignment_allows(need):
    need("nvrtc-compiler")
    source = kernel(
        """import attributes; RWByteAddressBuffer b; StructuredBuffer<float4> x;
        [cuda_writer("slangkit")]""",
        "b.StoreAligned(i * 16, x[i] + b.LoadAligned<float4>(lane * 16)); b.Store2(group, 7);",
    )
    ptx = nvrtc.compile_cuda(program(source, "cuda").code.decode()).decode()
    widths = re.findall(r"\b(ld|st)\.global(?:\.nc)?(\.v\d)?", ptx)
    assert sorted(widths) == [("ld", ".v4")] * 2 + [("st", "")] * 2 + [("st", ".v4")]


def test_the_interface_tells_the_alignment_that_each_buffer_needs():
    head = """import attributes; struct Four { float a, b, c, d; }; RWByteAddressBuffer bytes;
        StructuredBuffer<Four> fours; StructuredBuffer<float2> pairs; StructuredBuffer<half> halves;
    """
    body = "bytes.Store<float4>(0, fours[0].a + pairs[0].x + halves[0]);"

    def alignments(attribute="", more=""):
        built = program(kernel(head + attribute, body + more), "cuda")
        return [binding.alignment for binding in built.interface.bindings]

    assert alignments() == [4, 4, 8, 2]
    assert alignments(more="bytes.InterlockedAddI64(16, 1);") == [8, 4, 8, 2]
    assert alignments('[cuda_writer("slangkit")]') == [16, 4, 8, 2]


NESTED = """
    struct Inner { float gain; ConstantBuffer<float2> pair; StructuredBuffer<float> x; };
    struct Outer { ConstantBuffer<float> first; float second; };
    struct Table { float items[100]; };
    uniform Outer outer; ParameterBlock<Inner> inner; ConstantBuffer<Table> table;
    RWStructuredBuffer<float> heap[];
    [SpecializationConstant] const int BIAS = 7;
    [shader("compute")] [numthreads(2, 1, 1)]
    void run(uint i: SV_DispatchThreadID, uniform uint slot, ConstantBuffer<float> last)
    {
        heap[slot][i] = inner.gain * inner.x[i] + inner.pair[i] + table.items[99 - i] + BIAS
            + outer.first + outer.second + last + heap[0][i];
    }
"""


def _call_by_value(_, folder):
    with open_device("nvrtc") as device:
        run = device.load(load_built(folder).kernel("run"), specialize={"BIAS": 9000})
        heap, x = [device.array(zeros("f32", 2)) for _ in range(20)], device.array(np.ones(2, "f4"))
        for slot in (1, 19, 15, 16):
            constants = {"gain": slot, "pair": (100, 200), "items": np.arange(100), "slot": slot}
            constants |= {"first": 0.5, "second": 0.25, "last": slot << 16}
            run({"heap": heap[: slot + 1], "x": x}, threads=2, constants=constants)
        return [one.numpy().tolist() for one in heap]


def test_a_resident_call_passes_every_kind_of_parameter(cuda, tmp_path):
    slangkit(
        "build", "k.slang", "-t", "cuda", "-o", "out", cwd=write(tmp_path, {"k.slang": NESTED})
    )
    for slot, found in enumerate(cuda.use(_call_by_value, tmp_path / "out")):
        base = 65537 * slot + 9000.75
        assert found == ([base + 199, base + 298] if slot in (1, 15, 16, 19) else [0, 0])


def _run_on_slices(device, job, start):
    """Each buffer is bound from this byte on, as a slice of a tensor is."""
    wholes = {
        name: device.allocate(replace(buffer, data=np.pad(buffer.data, (start, 0))))
        for name, buffer in job.buffers.items()
    }
    bound = {
        name: [DeviceMemory(whole.address + start, whole.size - start)]
        for name, whole in wholes.items()
    }
    pipeline = device.load(job.launches[0].program, LoadOptions())
    device.dispatch(Dispatch(pipeline, (1, 1, 1), bound, {}))
    assert not device.wait(10)
    return device.read(wholes["y"])[start:]


@pytest.mark.parametrize(
    ("types", "starts"),
    [("float4 uint2 double double4 float4x4", (4, 8, 16)), ("half2 half4", (2,))],
)
def test_a_byte_address_buffer_may_be_a_slice_of_an_allocation(cuda, types, starts):
    body = "".join(
        f"y.Store<{one}>({64 * at}, x.Load<{one}>({64 * at + 64}));"
        for at, one in enumerate(types.split())
    )
    vector = types.split()[0]
    body += f"y.StoreAligned(400 + i * 16, x.LoadAligned<{vector}>(i * 16));"
    source = kernel("ByteAddressBuffer x; RWByteAddressBuffer y;", body, 1)
    given = {"x": np.arange(256, dtype=np.float16), "y": zeros("f16", 256)}
    expected = Device("sim").run(source, given)["y"]
    for start in starts:
        found = cuda.use(_run_on_slices, job(cuda.program(source), given), start)
        assert found.tobytes() == expected.tobytes(), start


def test_the_code_has_the_users_names_and_lines_and_only_what_it_needs(cuda):
    source = kernel(
        "RWStructuredBuffer<float> threadIdx, sinf, NULL; static const float table[] = {1, 2, 4};",
        "float total = 0;\nfor (uint step = 0; step < i; step++)\n"
        "total += sin(sinf[step]) * table[step % 3];\nthreadIdx[i] = total + NULL[0];",
        4,
    )
    given = {name: np.ones(4, np.float32) for name in ("threadIdx", "sinf", "NULL")}
    agree(cuda, source, given, tolerance=1e-6)
    text = cuda.program(source).code.decode()
    assert re.search(r"#line 7\n[^#]*sinf\(.*\bstep\b", text) and " total;" in text
    assert "static const" in text and "sk_" not in text and len(text) < 2000


OWN = "float f() { __target_switch { case cuda: return 1; default: return 2; } }"


@pytest.mark.parametrize(
    ("attribute", "head", "reason"),
    [
        ("", "// __intrinsic_asm\nfloat f() { return 1; }", None),
        ("", "float f() { __target_switch { case metal: return 1; default: return 2; } }", None),
        ("", OWN, "it has CUDA code of its own"),
        ("", 'float f() { __intrinsic_asm "1.0f"; }', "it has CUDA code of its own"),
        ("", "float f() { return float(radians(double(result[1]))); }", "it has no valid SPIR-V"),
        ('[cuda_writer("slangkit")]', OWN, None),
        ('[cuda_writer("slang")]', "float f() { return 1; }", "it asks for that"),
        ("", "uniform StructuredBuffer<float>.Handle h; float f() { return h[0]; }", "handles"),
    ],
)
def test_the_registry_says_which_way_a_kernel_went(tmp_path, attribute, head, reason):
    write(tmp_path, {"k.slang": kernel_source(attribute, "result[0] = f();", head)})
    product = compile_unit(Unit(str(tmp_path / "k.slang")), "cuda").entries[0].products["cuda"]
    assert product.origin["writer"] == ("slang" if reason else "slangkit")
    assert (reason or "") in product.origin.get("writer_reason", "")
    assert (b"SLANG_CUDA_PRELUDE_H" in product.code) == bool(reason)


def test_a_build_records_the_writer_and_refuses_a_wrong_choice(tmp_path):
    heads = {"plain": ("", "float f() { return 1; }"), "own": ("", OWN)}
    heads["typo"] = ('[cuda_writer("nvcc")]', OWN)
    sources = {f"{n}.slang": kernel_source(a, "result[0] = f();", h) for n, (a, h) in heads.items()}
    done = slangkit(
        "build",
        "-t",
        "cuda",
        "-o",
        "out",
        "-j1",
        "--skip-validator=nvrtc",
        cwd=write(tmp_path, sources),
    )
    assert 'typo.slang:4: error: the attribute cuda_writer must be "slangkit" or' in done.stderr
    kernels = json.loads((tmp_path / "out/registry.json").read_text())["kernels"]
    own, plain = (one["artifacts"]["cuda"] for one in kernels[:2])
    assert own["writer_reason"] == "it has CUDA code of its own (own.slang:2)"
    assert (own["writer"], plain["writer"], "writer_reason" in plain) == (
        "slang",
        "slangkit",
        False,
    )


def test_printf_is_kept_and_its_text_stays_text(need):
    need("nvrtc-compiler")
    source = kernel("", r'printf("a \"%u\" \\ %f\n", i, half(lane));')
    text = program(source, "cuda").code.decode()
    assert r'printf("a \042%u\042 \134 %f\012", ' in text
    assert b"vprintf" in nvrtc.compile_cuda(text)
