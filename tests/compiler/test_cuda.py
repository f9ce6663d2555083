"""CUDA from Slang's backend agrees with its interface, and is free of that backend's faults."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

from cuda_writer.agreement import stores
from lowering.harness import Device
from slangkit.compiler import cuda_repairs, nvrtc
from slangkit.core.findings import SlangkitError
from slangkit.interface.model import Interface
from snippets import compiled, kernel
from support import kernel_source, program, write


@pytest.fixture
def cuda(tmp_path, need):
    need("nvrtc-compiler")

    def build(head, body):
        source = kernel_source('[cuda_writer("slang")]', head=head, body=body)
        return program(write(tmp_path, {"k.slang": source}) / "k.slang", "cuda")

    return build


def test_parameters_lie_where_the_interface_says(cuda):
    built = cuda(
        "RWByteAddressBuffer heap[]; uniform bool on; ByteAddressBuffer others[];"
        "uniform float4 quad; ByteAddressBuffer two[2]; [SpecializationConstant] const int N = 1;",
        "heap[0].Store(0, others[0].Load(0) + two[1].Load(0)); result[0] = on ? quad.x : N;",
    )
    face = built.interface
    places = [*face.bindings, *face.constants[0].fields, *face.specialization]
    assert len(places) == 7
    probes = "".join(f"out[0] = (char*)&given->{p.name}_0 - (char*)given;" for p in places)
    probe = f"__global__ void probe(GlobalParams_0* given, volatile int* out) {{ {probes} }}"
    ptx = nvrtc.compile_cuda(built.code.decode() + probe).decode().partition("probe")[2]
    held = dict(re.findall(r"mov\.[bu]32\s+(%r\d+), (\d+);", ptx))
    stored = re.findall(r"st\.volatile\S+\s+\[\S+\], (\S+);", ptx)
    assert [int(held.get(value, value)) for value in stored] == [p.offset for p in places]


@pytest.mark.parametrize(("scalar", "bits"), [("uint8_t", 8), ("int16_t", 16), ("half", 16)])
def test_a_narrow_sum_is_stored_narrow(cuda, scalar, bits):
    built = cuda(
        "RWByteAddressBuffer b;",
        f"let v = b.Load<{scalar}>(id.x * 2); b.Store<{scalar}>(id.y * 2, -(v + v) * v);",
    )
    stores = re.findall(
        r"\bst\.(?:global\.)?[a-z](\d+)", nvrtc.compile_cuda(built.code.decode()).decode()
    )
    assert stores == [str(bits)]


def test_an_access_is_as_wide_as_its_scalars_and_no_wider(cuda):
    body = "b.Store<uint8_t4>(id.x, b.Load<uint8_t4>(id.y)); b.Store4(id.z, b.Load4(id.x * 4));"
    ptx = nvrtc.compile_cuda(cuda("RWByteAddressBuffer b;", body).code.decode()).decode()
    assert (
        sorted(re.findall(r"\bst\.(?:global\.)?(\S+)", ptx.replace(".b", ".u")))
        == ["u32"] * 4 + ["u8"] * 4
    )


@pytest.mark.parametrize(
    ("held", "offset", "part", "words"),
    [
        ("bool", 8, "", [(8, 4)]),
        ("bool2", 16, ".y", [(16, 4), (20, 4)]),
        ("half3", 6, ".z", [(6, 2), (8, 2), (10, 2)]),
        ("half3[2]", 0, "[1].z", [(at, 2) for at in range(0, 12, 2)]),
    ],
)
def test_bools_and_halves_lie_in_a_byte_address_buffer_as_in_spirv(cuda, held, offset, part, words):
    def touched(body, operation):
        text = cuda("RWByteAddressBuffer a, b;", body).code.decode()
        pattern = rf"\b{operation}\.global\.[a-z](\d+)\s[^[]*\[%rd\d+\+?(\d*)\]"
        found = re.findall(pattern, nvrtc.compile_cuda(text).decode())
        return {int(at or 0) + byte for bits, at in found for byte in range(int(bits) // 8)}

    covered = [set(range(at, at + size)) for at, size in words]
    loaded = f"a.Load<{held}>({offset})"
    assert touched(f"b.Store<{held}>({offset}, {loaded});", "st") == set().union(*covered)
    assert touched(f"result[0] = float({loaded}{part});", "ld") == covered[-1]


def test_a_buffer_may_reach_an_atomic_through_a_call(cuda, monkeypatch):
    head = """RWByteAddressBuffer heap[]; RWByteAddressBuffer one;
        void bump(RWByteAddressBuffer b) { uint was; b.InterlockedAdd(0, 1, was); }
        uint size(RWByteAddressBuffer b) { uint n; b.GetDimensions(n); return n + b.Load2(0).y; }
    """
    body = "bump(heap[id.x]); heap[1].Store(4, size(heap[2]) + size(one)); one.Store2(0, id.xy);"
    assert b"atom." in nvrtc.compile_cuda(cuda(head, body).code.decode())
    monkeypatch.setattr(cuda_repairs, "repair", lambda code, *_: code)
    with pytest.raises(SlangkitError):
        nvrtc.compile_cuda(cuda(head, body).code.decode())


@pytest.mark.parametrize(
    ("value", "operand"),
    [
        ("a_0", None),
        ("uchar(i + j)", None),
        ("p->f_0[i + 1U].x", None),
        ("(b).Load<uchar >(i)", None),
        ("a < b", None),
        ("a + b", "a"),
        ("((own(x)) | y) >> int(2)", "own(x)"),
        ("*p * q", "*p"),
        ("- s->v[0]", "s->v[0]"),
        ("i < 2U ? a + b : c - d", "c"),
    ],
)
def test_the_operand_that_gives_a_store_its_type(value, operand):
    code = f"\n#line 1\nuchar x; b.Store(f(i, 2),{value});"
    repaired = cuda_repairs.repair(code, Interface("main", "compute"))
    assert repaired.endswith(f"f(i, 2),slangkit_as({operand}, {value}));" if operand else code)


#: Slang cannot see through `hide`, and NVRTC can, so its PTX stores each result as a constant.
NARROW_HEAD = """
    #define OWN(text) { __target_switch { case cuda: __intrinsic_asm text; default: return x; } }
    T hide<T>(T x) OWN("$0")
    uint high(uint8_t x) OWN("($0 << 8U)")
    uint own_product(uint8_t x, uint8_t y) OWN("($0*$1)")
    uint widened(uint8_t x) OWN("$0")
    uint8_t mean(uint8_t x, inout uint8_t y) { return (x + y) / 2; }
    struct Parts { uint8_t one; uint8_t2 two; uint8_t row[2]; int wide; };
    RWStructuredBuffer<int> y;
"""
NARROW_START = """
    uint8_t a = hide(uint8_t(200)), b = hide(uint8_t(100));
    Parts p = {a, {a, b}, {b, a}, 1000}; p = hide(p);
"""
NARROW = {
    "(a + b) / uint8_t(2)": 22,
    "b - a > a": 0,
    "~a": 55,
    "-a": 56,
    "(a << 1) >> 1": 72,
    "mad(a, b, a) / uint8_t(2)": 116,
    "(p.one + p.two.y + p.row[1]) / uint8_t(2)": 122,
    "(min(a, b) + max(a, b)) >> 1": 22,
    "(p.two + p.two).x / uint8_t(2)": 72,
    "mean(a, b)": 22,
    # These are not narrow in Slang, or are an author's own C++.
    "p.wide + a + b": 1300,
    "widened(a) << 8": 51200,
    "high(a + b)": 11264,
    "own_product(a + a, b + b)": 28800,
}


#: Here C++ would assume that nothing overflows, or Slang's text means something else in C++.
WIDE_START = """
    int big = hide(0x7fffffff), least = hide(int(0x80000000)), one = hide(1); uint n = hide(4u);
    int64_t huge = hide(0x7fffffffffffffffll); uint word = hide(0x12345678u);
"""
WIDE = {
    "big + one < big": 1,
    "(big - one) * (big - one) / 3": 1,
    "abs(least) < 0": 1,
    "huge + one < huge": 1,
    "-huge >= int64_t(9223372036854775808ull)": 1,
    "bitfieldExtract(word, 0, 32)": 0x12345678,
    "bitfieldInsert(n, word, 0, n * 8)": 0x12345678,
    "bitfieldExtract(word, 3, n - 4) + bitfieldExtract(big, 3, 0)": 0,
    "bitfieldExtract(word | 0x100, n, n + 4 & 15)": 0x77,
    "bitfieldExtract(int(word), n, n + n)": 0x67,
    "bitfieldInsert(word, 0u, n | 8, n | 8)": 0x12000678,
    "bitfieldExtract(int2(word) ^ one, 0, n + n).y": 0x79,
    "bitfieldExtract(bitfieldExtract(word, n, 24), 0, bitfieldExtract(word, 0, n))": 0x67,
}


@pytest.mark.parametrize(("start", "expected"), [(NARROW_START, NARROW), (WIDE_START, WIDE)])
def test_integer_expressions_fold_to_what_spirv_gives(cuda, start, expected):
    body = start + "".join(f"y[{at}] = int({one});" for at, one in enumerate(expected))
    ptx = nvrtc.compile_cuda(cuda(NARROW_HEAD, body).code.decode()).decode()
    held = dict(re.findall(r"mov\.[bu]32\s+(%r\d+), (\d+);", ptx))
    stored = [
        int(held.get(one, one)) for one in re.findall(r"st\.global\S+\s+\[\S+\], (\S+);", ptx)
    ]
    assert dict(zip(expected, stored, strict=True)) == expected


@pytest.mark.parametrize(
    ("scalar", "expression", "kept"),
    [
        ("int", "a + b < a", "add.s32"),
        ("int64_t", "a + b < a", "add.s64"),
        ("int", "(vector<T, 2>(a) + vector<T, 2>(b)).x < a", "add.s32"),
        ("int", "a * 6 / 3", "shr.u32"),
        ("int", "abs(a) < 0", "abs.s32"),
    ],
)
def test_the_compiler_may_not_assume_that_nothing_overflows(cuda, scalar, expression, kept):
    """Without the mend it drops that instruction, as when it makes `b < 0` of the first."""
    head = f"typedef {scalar} T; uniform T a, b; RWStructuredBuffer<int> y;"
    ptx = nvrtc.compile_cuda(cuda(head, f"y[0] = int({expression});").code.decode())
    assert kept.encode() in ptx


RIGHT_OPERAND = kernel(
    """
    import attributes; using namespace linalg;
    typealias Left = CoopMat<half, MemoryScope.Subgroup, 16, 16, CoopMatMatrixUse.MatrixA>;
    typealias Right = CoopMat<half, MemoryScope.Subgroup, 16, 16, CoopMatMatrixUse.MatrixB>;
    typealias Total =
        CoopMat<float, MemoryScope.Subgroup, 16, 16, CoopMatMatrixUse.MatrixAccumulator>;
    StructuredBuffer<half> x; RWStructuredBuffer<float> y; groupshared half tile[16 * 512];
    [cuda_writer("slang")]
    """,
    """
    for (uint at = i; at < 16 * 512; at += 32) tile[at] = x[at % 509];
    GroupMemoryBarrierWithGroupSync();
    let a = Left.Load<CoopMatMatrixLayout.RowMajor>(tile, 0, 16);
    let b = Right.Load<CoopMatMatrixLayout.ColumnMajor>(tile, 0, 512);
    coopMatMulAdd<float, false>(a, b, Total(0.0)).Store<CoopMatMatrixLayout.RowMajor>(y, 0, 16);
    """,
    32,
)


def test_a_column_major_right_operand_is_loaded_by_eight_columns():
    text = compiled(RIGHT_OPERAND, "cuda").code.decode()
    loader = text.partition("16, 8, MatrixUse::MatrixB>")[2].partition("\n};")[0]
    assert re.findall(r"unsigned col = (.*);", loader) == ["(laneid & 15) >> 1"]


def test_a_column_major_right_operand_may_end_with_its_array(need):
    need("nvrtc")
    given = {"x": (np.arange(512) % 7).astype(np.float16), "y": np.zeros(256, np.float32)}
    got, expected = (Device(name).run(RIGHT_OPERAND, given)["y"] for name in ("nvrtc", "sim"))
    assert got.tolist() == expected.tolist()


#: Slang's backend gets each of these wrong, or writes a call that its prelude lacks.
MENDED = [
    *(
        "a[i] + swap(i, 6)",
        "pairs[i].y + spoil(i)",
        "round(i + 0.5)",
        "float(round(double(i) + 0.5))",
    ),
    *("firstbithigh(~i)", "firstbithigh(-int(i) - 5)", "sign(double(i) - 1)", "sign(int(i) - 1)"),
    *("min(n, int8_t(0))", "max(uint16_t(n), uint16_t(1))", "sign(n)", "abs(n)", "firstbithigh(n)"),
    *("reversebits(uint8_t(n))", "reversebits(int16_t(n))", "b.Load<float2x3>(0)[i % 2][i % 3]"),
    *("b.Load<float3x3>(16)[i % 3][1]", "sign(double2(i, 1) - 1).x"),
    *("select(uint64_t2(i, 2) > 1, uint64_t2(i, 3), 7).x", "(int8_t2(n, 1) * n)[i % 2]"),
    *("b.Load<bool>(i * 4)", "b.Load<bool2>(i * 4).y", "b.Load<half3>(6).x"),
    *("b.Load<bool2>(0).y", "-int16_t(i << 14)", "int(i << 29) * 6 / 3", "abs(~i) >> 24"),
    *("(n + n) / int8_t(3)", "(uint16_t(n) * uint16_t(n)) >> 3"),
]
MENDED_SOURCE = kernel(
    """
    import attributes;
    RWStructuredBuffer<float> a, y; RWStructuredBuffer<float2> pairs; ByteAddressBuffer b;
    float swap(uint i, float v) { float old = a[i]; a[i] = v; return old; }
    float spoil(uint i) { pairs[i] = 9; return 1; }
    [cuda_writer("slang")]
    """,
    "int8_t n = int8_t(i * 50 - 70);" + stores(MENDED, 4, "float({})"),
    4,
)


def test_the_mended_functions_compile_and_reads_keep_their_place(need):
    need("nvrtc-compiler")
    text = compiled(MENDED_SOURCE, "cuda").code.decode()
    nvrtc.compile_cuda(text)
    order = re.findall(r"auto _S\d+_read|= swap_0|&_S\d+_read", text)
    assert [word[:2] for word in order] == ["au", "= ", "&_"]
    assert "::roundf(" not in text


def test_the_mended_code_agrees_with_the_simulator(need):
    need("nvrtc")
    ramp = np.arange(32, dtype=np.float32)
    given = {"a": ramp, "pairs": ramp, "b": ramp, "y": np.zeros((len(MENDED), 4), np.float32)}
    got, expected = (Device(name).run(MENDED_SOURCE, given)["y"] for name in ("nvrtc", "sim"))
    assert dict(zip(MENDED, got.tolist(), strict=True)) == dict(
        zip(MENDED, expected.tolist(), strict=True)
    )


@pytest.mark.parametrize(
    ("head", "body", "words"),
    [
        ("Buffer<float> texels;", "result[0] = texels[1];", "gives no value"),
        ("RWBuffer<float> texels;", "texels[1] = 2; result[0] = 1;", "leaves out the stores"),
        ("Texture2DArray t;", "uint w, h, n; t.GetDimensions(w, h, n); result[0] = n;", "as 0"),
    ],
)
def test_what_slang_leaves_out_is_refused(cuda, head, body, words):
    with pytest.raises(SlangkitError, match=words):
        cuda(head, body)


@pytest.mark.parametrize("access", ["result[0] = b.Load<S[2]>(0)[id.x].a;", "b.Store(0, both);"])
@pytest.mark.parametrize(
    ("member", "is_right"),
    [
        ("float3", True),
        ("row_major float3x3", True),
        ("float3x3", False),
        ("float4", False),
        ("bool", False),
    ],
)
def test_an_array_that_cpp_lays_out_otherwise_is_refused(cuda, access, member, is_right):
    head = f"struct S {{ float a; {member} b; }}; RWByteAddressBuffer b; uniform S both[2];"
    with nullcontext() if is_right else pytest.raises(SlangkitError, match="at the wrong bytes"):
        cuda(head, access)


def test_a_count_that_is_never_read_is_no_fault(cuda):
    built = cuda("Texture2DArray t;", "uint w, h, n; t.GetDimensions(w, h, n); result[0] = w;")
    assert b"txq.width" in built.code


@pytest.mark.parametrize("body", ["F32_round(x);", "ByteAddressBuffer b;"])
def test_a_repair_that_no_longer_fits_raises(body):
    prelude = "float F32_round(float f)\n{\n    return nearest(f);\n}"
    with pytest.raises(SlangkitError, match="does not fit the CUDA that this Slang writes"):
        cuda_repairs.repair(f"{prelude}\n#line 1\n{body}", Interface("main", "compute"))
