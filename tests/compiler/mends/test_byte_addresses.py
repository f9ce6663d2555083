"""A byte-address buffer's wide loads and stores reach the bytes that NumPy finds there."""

import numpy as np
import pytest

from lowering.harness import Device
from simulator import rig
from slangkit.compiler import mends, spirv_tools
from slangkit.spirv.module import Module
from snippets import kernel
from support import program, write

STRUCTS = """
struct Head { float3 v; float w; };
struct Tail { float a; float b; float c; uint3 v; };
struct Loose { float a; float2 v; };
struct Mixed { half a; float3 v; half b; };
struct Nest { Mixed m; half c; };
struct Turn { float a; float2x3 m; };
struct Flat { float a; row_major float2x3 m; };
"""
DTYPES = {"float": "f4", "uint": "u4", "int": "i4", "half": "f2", "double": "f8"}
DTYPES |= {"uint16_t": "u2", "uint64_t": "u8", "uint8_t": "u1"}


def run_of(scalar, paths, start=0):
    """Scalars that lie side by side: each one's path in the value, its type and its offset."""
    size = np.dtype(DTYPES[scalar]).itemsize
    return [(path, scalar, start + size * index) for index, path in enumerate(paths)]


def vector(scalar, count, path="", start=0):
    return run_of(scalar, [f"{path}[{i}]" for i in range(count)], start)


def columns(rows, count, path="", start=0):
    return run_of("float", [f"{path}[{r}][{c}]" for c in range(count) for r in range(rows)], start)


def pair(name, leaves, stride):
    twice = [(f"[{i}]{path}", of, i * stride + at) for i in (0, 1) for path, of, at in leaves]
    return {f"{name}[2]": (twice, 2 * stride)}


MIXED = [(".a", "half", 0), *vector("float", 3, ".v", 4), (".b", "half", 16)]
FLAT = run_of("float", [".a", *(f".m[{r}][{c}]" for r in range(2) for c in range(3))])
#: By type, its scalars and the stride of an array of it. Every scalar is aligned to its own size.
WORDS = {
    **{f"{of}{n}": (vector(of, n), 4 * n) for of in ("float", "uint") for n in (2, 3, 4)},
    "float3x3": (columns(3, 3), 36),
    "float3x2": (columns(3, 2), 24),
    "Head": ([*vector("float", 3, ".v"), (".w", "float", 12)], 16),
    "Tail": ([*run_of("float", [".a", ".b", ".c"]), *vector("uint", 3, ".v", 12)], 24),
    "float[3]": (vector("float", 3), 12),
    **pair("int3", vector("int", 3), 12),
    **pair("float3x3", columns(3, 3), 36),
    **pair("Loose", [(".a", "float", 0), *vector("float", 2, ".v", 4)], 12),
    **pair("Turn", [(".a", "float", 0), *columns(2, 3, ".m", 4)], 28),
    **pair("Flat", FLAT, 28),
}
OTHER_WIDTHS = {
    **{f"{of}3": (vector(of, 3), 3 * int(DTYPES[of][1])) for of in DTYPES if DTYPES[of][1] != "4"},
    **pair("Mixed", MIXED, 20),
    **pair("Nest", [*((f".m{p}", of, at) for p, of, at in MIXED), (".c", "half", 18)], 20),
}
#: Declarations, and the expressions that name the two buffers.
FORMS = {
    "plain": ("ByteAddressBuffer x; RWByteAddressBuffer y;", "x", "y"),
    "heap": ("RWByteAddressBuffer heap[];", "heap[i]", "heap[NonUniformResourceIndex(i + 1)]"),
}


def sweep(types, form):
    """A kernel that copies values of each type from `x` to `y`, and the bytes before and after.

    Half of the copies load a whole value and store its scalars, and half do the reverse, so that
    a wrong load cannot hide behind a store that is wrong in the same way.
    """
    declarations, x, y = FORMS[form]
    functions, copies, end = [], [], 0
    for name, (leaves, stride) in types.items():
        for method, late in (("", ""), ("", " + i"), ("Aligned", f" + i * {stride}")):
            if (method and not name[-1].isdigit()) or (method and "x" in name):
                continue
            start = -(-end // stride) * stride + stride
            other, end = start + stride, start + 2 * stride
            body = [f"var v = x.Load{method}<{name}>({start}{late});"]
            body += [f"y.Store<{of}>({start + at}, v{path});" for path, of, at in leaves]
            body += [f"v{path} = x.Load<{of}>({other + at});" for path, of, at in leaves]
            body += [f"y.Store{method}({other}{late}, v);"]
            readable = "ByteAddressBuffer" if form == "plain" else "RWByteAddressBuffer"
            head = f"void copy{len(functions)}({readable} x, RWByteAddressBuffer y, uint i)"
            functions.append(f"{head} {{ {' '.join(body)} }}")
            copies += [(base + at, DTYPES[of]) for base in (start, other) for _, of, at in leaves]
    before = np.random.default_rng(0).integers(1, 60, -(-end // 8) * 8, np.uint8)
    after = np.zeros_like(before)
    for at, dtype in copies:
        after[at : at + int(dtype[1])] = before[at : at + int(dtype[1])]
    calls = "\n".join(f"copy{index}({x}, {y}, i);" for index in range(len(functions)))
    source = kernel("\n".join([STRUCTS, declarations, *functions]), calls, threads=1)
    return source, {"x": before.view("u4"), "y": np.zeros_like(before).view("u4")}, after


@pytest.mark.parametrize(
    ("form", "flags"),
    [("plain", ()), ("heap", ("-O0",)), ("heap", ("-O2", "-g2"))],
)
def test_every_type_at_every_kind_of_offset(form, flags):
    source, buffers, after = sweep(WORDS | OTHER_WIDTHS, form)
    assert spirv_tools.validate(rig.program(source, flags).code) == ()
    np.testing.assert_array_equal(rig.run(source, buffers, flags=flags)["y"].view("u1"), after)


@pytest.mark.parametrize("name", ["vulkan", "webgpu"])
def test_the_devices_agree(name, need):
    need(name)
    source, buffers, after = sweep({of: WORDS[of] for of in ("uint3", "Loose[2]")}, "heap")
    np.testing.assert_array_equal(Device(name).run(source, buffers)["y"].view("u1"), after)


def strides(code):
    """Of each buffer's elements, in the order of binding."""
    module, found = Module(code), []
    for variable in module.globals.values():
        if variable.op == "Variable" and "Binding" in module.decorations[variable.id]:
            of = module.globals[module.globals[variable.type].args[1]]
            while of.op.startswith("Type") and "ArrayStride" not in module.decorations[of.id]:
                of = module.globals[of.args[0]] if of.op != "TypeInt" else variable
            found += module.decorations[of.id].get("ArrayStride", ())
    return sorted(found)


BOTH = {
    "apart": "RWByteAddressBuffer raw; RWStructuredBuffer<uint3> typed;",
    "in a block": "struct P { RWByteAddressBuffer r; RWStructuredBuffer<uint3> t; };"
    "ParameterBlock<P> p;\n#define raw p.r\n#define typed p.t",
    "at one binding": "[vk::binding(0)] RWByteAddressBuffer r[];"
    "[vk::binding(0)] RWStructuredBuffer<uint3> t[];\n#define raw r[0]\n#define typed t[1]",
    "by handle": "uniform RWByteAddressBuffer.Handle raw;"
    "uniform RWStructuredBuffer<uint3>.Handle typed;",
}


@pytest.mark.parametrize("form", BOTH)
@pytest.mark.parametrize(
    "body",
    [
        "typed[i / 12] = typed.Load(1u) + raw.Load3(12);",
        "raw.Store(24, typed.Load(i));",
    ],
)
def test_a_structured_buffer_beside_it_keeps_its_padding(form, body, tmp_path):
    write(tmp_path, {"k.slang": kernel(BOTH[form], body)})
    assert strides(program(tmp_path / "k.slang").code) == [12, 16]


@pytest.mark.parametrize("flags", [("-obfuscate",), ("-g0",), ("-profile", "spirv_1_3")])
def test_it_needs_neither_names_nor_lines(flags, tmp_path):
    write(tmp_path, {"k.slang": kernel(BOTH["at one binding"], "typed[1u] = raw.Load3(12);")})
    assert strides(program(tmp_path / "k.slang", flags=flags).code) == [12, 16]


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-O3",)])
def test_a_buffer_that_is_chosen_at_run_time_is_mended_too(flags):
    body = """
        ByteAddressBuffer z = i > 0 ? y : x;
        uint sum = z.Load3(0).y;
        for (uint turn = 0; turn <= i; turn++) { sum += z.Load3(12).z; z = x; }
        o[i] = sum;
    """
    source = kernel("ByteAddressBuffer x, y; RWStructuredBuffer<uint> o;", body, threads=2)
    x = np.arange(8, dtype="u4")
    assert spirv_tools.validate(rig.program(source, flags).code) == ()
    after = rig.run(source, {"x": x, "y": 100 * x, "o": np.zeros(2, "u4")}, flags=flags)
    assert after["o"].tolist() == [1 + 5, 100 + 500 + 5]


def test_slang_still_needs_this_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    write(tmp_path, {"k.slang": kernel(BOTH["apart"], "typed[i] = raw.Load3(12);")})
    assert strides(program(tmp_path / "k.slang").code) == [16, 16]
