"""CUDA from Slang's backend agrees with its interface, and is free of that backend's faults."""

import re

import pytest

from slangkit.compiler import cuda_repairs, nvrtc
from slangkit.core.findings import SlangkitError
from slangkit.interface.model import Interface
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


def test_a_buffer_may_reach_an_atomic_through_a_call(cuda, monkeypatch):
    head = """RWByteAddressBuffer heap[]; RWByteAddressBuffer one;
        void bump(RWByteAddressBuffer b) { uint was; b.InterlockedAdd(0, 1, was); }
        uint size(RWByteAddressBuffer b) { uint n; b.GetDimensions(n); return n + b.Load2(0).y; }
    """
    body = "bump(heap[id.x]); heap[1].Store(4, size(heap[2]) + size(one)); one.Store2(0, id.xy);"
    assert b"atom." in nvrtc.compile_cuda(cuda(head, body).code.decode())
    monkeypatch.setattr(cuda_repairs, "repair", lambda code, interface: code)
    with pytest.raises(SlangkitError):
        nvrtc.compile_cuda(cuda(head, body).code.decode())


@pytest.mark.parametrize(
    ("value", "operand"),
    [
        ("a_0", None),
        ("uchar(x + y)", None),
        ("p->f_0[i + 1U].x", None),
        ("(b).Load<uchar >(i)", None),
        ("a + b", "a"),
        ("(uchar(x) | y) >> int(2)", "uchar(x)"),
        ("*p * q", "*p"),
        ("- s->v[0]", "s->v[0]"),
        ("i < 2U ? a + b : c - d", "c"),
    ],
)
def test_the_operand_that_gives_a_store_its_type(value, operand):
    code = f"\n#line 1\nb.Store(f(i, 2),{value});"
    repaired = cuda_repairs.repair(code, Interface("main", "compute", features=("i8",)))
    assert repaired.endswith(f"f(i, 2),slangkit_as({operand}, {value}));" if operand else code)
