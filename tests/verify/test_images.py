"""Tests that bind images and samplers, from the manifest to the finding."""

import base64
import os
import struct
import zlib
from dataclasses import replace

import numpy as np
import OpenImageIO as oiio
import pytest

import slangkit
from slangkit import Image, InOut, Out, Sampler
from slangkit.core.findings import SlangkitError
from slangkit.interface.formats import FORMATS
from slangkit.manifest.model import Stored
from slangkit.verify.cases.draws import Space
from slangkit.verify.cases.image_files import read_picture
from slangkit.verify.cases.image_layout import ImageLayout
from slangkit.verify.running.execute import execute
from verify.trial_rig import TrialRig

HEAD = """
Texture2D src; Sampler2D both; SamplerState smooth; SamplerComparisonState nearer;
Texture2D<float> depths; Texture2DArray stack; TextureCube sky; Texture3D volume;
Texture2D<uint> counts; Texture2D many[3]; Buffer<float4> row;
RWTexture2D<float4> dst; RWTexture2D<uint> tally; RWStructuredBuffer<float4> y;
[format("rgba8")] RWTexture2D<float4> bytes;
[format("rgba16f")] RWTexture2D<float4> halves;
uniform uint w; uniform uint h; uniform float gain;
"""
ENTRY = """
[shader("compute")] [numthreads(4, 4, 1)] void %s(uint2 p : SV_DispatchThreadID%s) {
    let uv = (p + 0.8) / float2(w, h);
    if (%s) { %s }
}
"""
BODIES = {
    "to_bytes": "bytes[p] = gain * src[p];",
    "to_halves": "halves[p] = gain * src[p];",
    "spot": "bytes[p] = src[p] + float4(0, all(p == uint2(3, 2)) ? 0.5 : 0, 0, 0);",
    "lazy": "if (p.x != 2 || p.y < gain) bytes[p] = 165.0 / 255;",
    "shift": "dst[p] = gain * src.SampleLevel(smooth, uv, 0);",
    "astray": "dst[p] = src.SampleLevel(smooth, uv + float2(gain / w, 0), 0);",
    "combined": "y[p.y * w + p.x] = gain * both.SampleLevel(uv, 0);",
    "level": "dst[p] = src.Load(int3(p / 2, 1));",
    "shadow": "dst[p] = depths.SampleCmpLevelZero(nearer, (p + 0.5) / float2(w, h), 0.5);",
    "shapes": "dst[p] = stack[uint3(p, 1)] + volume[uint3(p, 2)]"
    " + sky.SampleLevel(smooth, float3(0, -1, 0), 0);",
    "texel_buffer": "dst[p] = row[p.x];",
    "count": "tally[p] = counts[p] + uint(gain);",
    "pick": "dst[p] = many[index][p];",
    "handles": "o[p] = a.SampleLevel(s, (p + 0.5) / float2(w, h), 0) + b[uint3(p, 0)];",
    "spill": "dst[p] = 1;",
    "scribble": "dst[p] = 1; tally[p] = p.x == 1 ? 9 : 0;",
    "back": "dst[p] = gain * src[p];",
    "resident": "uint status; dst[p] = src.SampleLevel(smooth, uv, 0, int2(0), status);",
}
PARAMETERS = {
    "pick": ", uniform uint index",
    "handles": ", uniform Texture2D.Handle a, uniform Texture3D.Handle b,"
    " uniform SamplerState.Handle s, uniform RWTexture2D<float4>.Handle o",
}
REFERENCES = """
import numpy as np

def same(src): return src
def scaled(src, by): return by * src
def grey(w, h): return np.full((h, w, 4), 165 / 255)
def ones(w, h): return np.ones((h, w, 4))
def shift(src):
    for axis in (0, 1):
        src = 0.7 * src + 0.3 * np.roll(src, -1, axis)
    return src
def combined(both): return shift(both)
def box(src, w, h):
    return src.reshape(h // 2, 2, w // 2, 2, 4).mean((1, 3)).repeat(2, 0).repeat(2, 1)
def level(src_mips): return src_mips[1].repeat(2, 0).repeat(2, 1)
def shadow(depths): return (0.5 < depths).repeat(4, -1)
def shapes(stack, volume, sky): return stack[1] + volume[2] + sky[3, 0, 0]
def texel_buffer(row, h): return np.stack([row] * h)
def count(counts): return counts + 1
def second(b): return b
def handles(a, b): return a + b[0]
def halves(w, h): return np.full((h, w, 1), 0.5)
def waves(w, h):
    y, x, channel = np.ogrid[:h, :w, :4]
    return 0.5 + 0.1 * np.sin(2 * np.pi * (x / w + y / h) + channel)
def accepts(bytes): pass
"""


def image(name, format="rgba32float", more="", size="w, h"):
    return f"{name}: {{size: [{size}], format: {format}, {more}}}"


def case(kernel, images, rest):
    values = "cases: [{w: 6, h: 4, gain: 1}], threads: [w, h]"
    return f"kernel: {kernel}, {values}, images: {{{', '.join(images)}}}, {rest}"


SRC, SRC8, DST = image("src"), image("src", "rgba8unorm"), image("dst", more="role: out")
BYTES, HALVES = (
    image(*n, "role: out") for n in (("bytes", "rgba8unorm"), ("halves", "rgba16float"))
)
UNIT = image("src", more="fill: {uniform: [0, 1]}")
LINEAR = "samplers: {%s: {filter: linear, address: repeat}}"
SAME, SHIFT = "reference: r.py:same", LINEAR % "smooth" + ", reference: r.py:shift"
DEPTHS, TALLY = image("depths", "depth32float"), image("tally", "r32uint", "role: out")
SHADOW = "reference: r.py:shadow, samplers: {nearer: {%s}}"
STACK, VOLUME = image("stack", more="layers: 2"), image("volume", size="w, h, 3")
SHAPES = "samplers: {smooth: {}}, reference: r.py:shapes"
RIGHT = {
    "clamped": case("to_bytes", [SRC, BYTES], SAME),
    "halves": case("to_halves", [SRC, HALVES], SAME),
    "exact": case("to_bytes", [SRC8, BYTES], SAME + ", tolerance: exact"),
    "one_step": case("to_bytes", [UNIT, BYTES], SAME + ", tolerance: {ulp: 1}"),
    "srgb": case("back", [image("src", "rgba8unorm-srgb"), DST], SAME),
    "filtered": case("shift", [SRC8, DST], SHIFT),
    "on_sim": case("shift", [SRC8, DST], LINEAR % "smooth" + ", reference: sim"),
    "combined": case(
        "combined",
        [image("both", "rgba16float")],
        LINEAR % "both" + ", buffers: {y: {shape: [h, w, 4], role: out}}, reference: r.py:combined",
    ),
    "box": case("level", [image("src", more="mips: all"), DST], "reference: r.py:box"),
    "given": case("level", [image("src", more="mips: [normal]"), DST], "reference: r.py:level"),
    "shadow": case("shadow", [DEPTHS, DST], SHADOW % "compare: less"),
    "shapes": case(
        "shapes", [STACK, VOLUME, image("sky", more="layers: 6", size="1, 1"), DST], SHAPES
    ),
    "count": case("count", [image("counts", "r8uint"), TALLY], "reference: r.py:count"),
    "poison_by_chance": case("lazy", [BYTES], "constants: {gain: 9}, reference: r.py:grey"),
    "dropped": case(
        "spill", [image("dst", more="role: out, stray_writes: dropped")], "reference: r.py:ones"
    ),
    "png": case("back", [image("src", more="fill: {file: deep.png}"), DST], "reference: flat.png"),
    "exr": case(
        "to_halves", [image("src", more="fill: {file: wide.exr}"), HALVES], "reference: wide.exr"
    ),
    "npy": case("back", [image("src", more="fill: {file: a.npy}"), DST], "reference: a.npy"),
    "steps": case(
        "back",
        [UNIT, image("bytes", "rgba8unorm", "role: scratch"), DST],
        SAME + ", steps: [{kernel: to_bytes}, {bindings: {src: bytes}}]",
    ),
}
#: WebGPU has none of these.
RIGHT_ON_VULKAN = {
    "texel_buffer": case(
        "texel_buffer", [image("row", size="w"), DST], "reference: r.py:texel_buffer"
    ),
    "by_slot": case(
        "pick", [image("a"), image("b"), DST], "constants: {index: slot(b)}, reference: r.py:second"
    ),
    "by_list": case(
        "pick",
        [image("a"), image("b"), DST],
        "bindings: {many: [b, a]}, constants: {index: 0}, reference: r.py:second",
    ),
    "handles": case(
        "handles",
        [image("a"), image("b", size="w, h, 2"), image("o", more="role: out")],
        "samplers: {s: {}}, reference: r.py:handles",
    ),
}
WRONG = {
    "resident": case("resident", [SRC, DST], SHIFT),
    "spot": case("spot", [image("src", more="fill: {constant: 0.2}"), BYTES], SAME),
    "lazy": case("lazy", [BYTES], "reference: r.py:grey"),
    "lazy_checked": case("lazy", [BYTES], "check: r.py:accepts"),
    "spill": case("spill", [DST], "reference: r.py:ones"),
    "scribble": case(
        "scribble", [DST, image("tally", "r32uint", "fill: {constant: 0}")], "reference: r.py:ones"
    ),
    "tiny": case("back", [image("src", more="fill: {uniform: [0, 1e-7]}"), DST], SAME),
}
SMOOTH = image("src", "rgba8unorm", "fill: {python: r.py:waves}")
#: A smooth picture hides a wrong lookup best.
WRONG_LOOKUPS = {
    f"{fault} in {picture}": case(kernel, [source, DST], rest)
    for picture, source in {"noise": SRC8, "waves": SMOOTH}.items()
    for fault, (kernel, rest) in {
        "nearest": ("shift", SHIFT.replace("linear", "nearest")),
        "clamp": ("shift", SHIFT.replace("repeat", "clamp")),
        "one texel off": ("astray", SHIFT),
        "half a texel off": ("astray", SHIFT + ", constants: {gain: 0.5}"),
    }.items()
}
WRONG_LOOKUPS["a tenth off"] = case("astray", [SRC8, DST], SHIFT + ", constants: {gain: 0.1}")
FROM = "fill: {file: %s}"
BAD = {
    "unknown format 'rgba8'": case("back", [image("src", "rgba8"), DST], SAME),
    "the shader takes floats": case("back", [image("src", "rgba8uint"), DST], SAME),
    "the shader's image is 2d": case("back", [image("src", size="w"), DST], SAME),
    "the shader's image is rgba8unorm": case(
        "to_bytes", [SRC, image("bytes", more="role: out")], SAME
    ),
    "cannot be empty": case("back", [image("src", size="w, h - 4"), DST], SAME),
    "allows at most 3": case("back", [image("src", more="mips: 4"), DST], SAME),
    "is no array": case("back", [image("src", more="layers: 2"), DST], SAME),
    "six square layers": case("shapes", [STACK, VOLUME, image("sky"), DST], SHAPES),
    "needs one image for 'src'": case("back", [DST], SAME),
    "no image variable 'scr'": case("back", [image("scr"), DST], SAME),
    "needs one sampler for 'smooth'": case("shift", [SRC, DST], SAME),
    "no sampler variable 'smoth'": case("shift", [SRC, DST], SAME + ", " + LINEAR % "smoth"),
    "needs `compare`": case("shadow", [DEPTHS, DST], SHADOW % ""),
    "is given 255, but rgba8unorm holds 0 to 1": case(
        "back", [image("src", "rgba8unorm", "fill: {constant: 255}"), DST], SAME
    ),
    "but r8uint holds whole numbers": case(
        "count", [image("counts", "r8uint", "fill: {python: r.py:halves}"), TALLY], SAME
    ),
    "the limit is 16 GiB": case("back", [image("src", size="1 << 20, 1 << 20"), DST], SAME),
    "is 20,000 x 20,000, but 'src' needs 6 x 4": case(
        "back", [image("src", more=FROM % "huge.png"), DST], SAME
    ),
    "gives shape [6, 4, 4], but 'src' has [4, 6, 4]": case(
        "back", [image("src", more=FROM % "turned.npy"), DST], SAME
    ),
    "must end in .png, .exr or .npy": case("back", [image("src", more=FROM % "a.jpg"), DST], SAME),
    **{
        f"{name} as an image": case("back", [image("src", more=FROM % name), DST], SAME)
        for name in ("cut.png", "cut.exr", "empty.png", "absent.png")
    },
}


def png(width, height, bits, colour_type, rows, **chunks):
    """Written by hand, so that the library under test has no say in it."""
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    data = b"\x89PNG\r\n\x1a\n"
    for name, body in {"IHDR": header, **chunks, "IDAT": pixels, "IEND": b""}.items():
        tagged = name.encode() + body
        data += struct.pack(">I", len(body)) + tagged + struct.pack(">I", zlib.crc32(tagged))
    return data


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    values = np.random.default_rng(0).random((4, 24))
    deep, flat = np.rint(values * 65535).astype(">u2"), np.rint(values * 255).astype("u1")
    (folder / "deep.png").write_bytes(png(6, 4, 16, 6, [row.tobytes() for row in deep]))
    (folder / "flat.png").write_bytes(png(6, 4, 8, 6, flat.tolist()))
    (folder / "huge.png").write_bytes(png(20000, 20000, 1, 0, [bytes(2500)] * 20000))
    oiio.ImageBuf((values * 100 - 20).astype("f4").reshape(4, 6, 4)).write(str(folder / "wide.exr"))
    np.save(folder / "a.npy", values.reshape(4, 6, 4))
    np.save(folder / "turned.npy", values.reshape(6, 4, 4))
    (folder / "cut.png").write_bytes((folder / "deep.png").read_bytes()[:90])
    (folder / "cut.exr").write_bytes((folder / "wide.exr").read_bytes()[:-90])
    (folder / "empty.png").write_bytes(b"")
    entries = [
        ENTRY
        % (
            name,
            PARAMETERS.get(name, ""),
            "true" if name == "spill" else "p.x < w && p.y < h",
            body,
        )
        for name, body in BODIES.items()
    ]
    files = {"k.slang": HEAD + "".join(entries), "r.py": REFERENCES}
    made = TrialRig(folder, files, RIGHT | RIGHT_ON_VULKAN | WRONG | WRONG_LOOKUPS | BAD)
    yield made
    made.close()


@pytest.fixture(params=["sim", "vulkan"])
def device(request, need):
    need(request.param)
    return request.param


def assert_passes(rig, name, device):
    """Outside CI, an adapter may lack a format or a feature."""
    faults = rig.faults(name, device)
    if faults and faults[0].endswith(f"which {device} lacks") and not os.environ.get("CI"):
        pytest.skip(faults[0])
    assert faults == []


@pytest.mark.parametrize("name", RIGHT | RIGHT_ON_VULKAN)
def test_a_right_kernel_passes(rig, name, device):
    assert_passes(rig, name, device)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes_on_webgpu(rig, name, need):
    need("webgpu")
    assert_passes(rig, name, "webgpu")


@pytest.mark.parametrize("name", [name for name in RIGHT if name != "combined"])
def test_a_right_kernel_passes_on_slangpy(rig, name, need):
    need("slangpy")
    assert_passes(rig, name, "slangpy")


@pytest.mark.parametrize("name", WRONG_LOOKUPS)
def test_the_tolerance_for_a_filter_lets_no_wrong_lookup_pass(rig, name, device):
    (fault,) = rig.faults(name, device)
    assert fault.startswith("mismatch")


@pytest.mark.parametrize(
    ("name", "gain"),
    [
        *[("clamped", 1.01), ("halves", 1.003), ("exact", 1.005), ("one_step", 1.01)],
        *[("srgb", 1.02), ("filtered", 1.005), ("combined", 1.005), ("png", 1.01)],
        *[("exr", 1.003), ("npy", 1.001), ("steps", 1.01), ("count", 2), ("tiny", 2)],
    ],
)
def test_the_tolerance_is_no_wider_than_the_formats_ask(rig, name, gain):
    (fault,) = rig.faults(name, gain=gain)
    assert fault.startswith("mismatch")


@pytest.mark.parametrize("name", ["filtered", "combined"])
def test_a_real_devices_filter_gets_more_room_but_not_much(rig, name, need):
    need("vulkan")
    assert rig.faults(name, "vulkan", gain=1.06)[0].startswith("mismatch")


@pytest.mark.parametrize("name", ["vulkan", "slangpy"])
def test_a_question_of_residency_is_a_skip(rig, name, need):
    need(name)
    result = rig.run("resident", name)
    assert result.verdict == "skip" and "no sparse images" in result.reason


def test_a_wrong_texel_is_named_and_pictured(rig):
    result = rig.run("spot")
    assert result.reason == (
        "1 of 24 texels of 'bytes' is wrong: bytes[x=3, y=2].g is 0.69803923, expected 0.2 "
        "(tolerance: rtol 1e-05, atol 1e-05, and one step of rgba8unorm)"
    )
    pictures = result.maps[0].pictures
    expected, got, difference = (
        np.frombuffer(base64.b64decode(text), "u1").reshape(4, 6, 3)
        for text in (pictures.expected, pictures.got, pictures.difference)
    )
    assert (expected == 51).all()
    assert got[2, 3].tolist() == [51, 178, 51]
    assert np.argwhere(difference.any(axis=-1)).tolist() == [[2, 3]]


@pytest.mark.parametrize("name", ["lazy", "lazy_checked"])
def test_an_unwritten_texel_is_found_though_it_holds_the_right_value(rig, name, device):
    assert rig.faults(name, device) == [
        "unwritten: the kernel never wrote 3 of 24 texels of 'bytes'; "
        "the first is bytes[x=2, y=1].r"
    ]


def test_stray_writes_and_writes_to_an_input_are_found(rig):
    assert {fault.partition(":")[0] for fault in rig.faults("spill")} == {"out-of-bounds"}
    assert rig.faults("scribble") == [
        "input-modified: the kernel changed 4 texels of the input 'tally'; "
        "tally[x=1, y=0].r was 0, and is 9"
    ]


@pytest.mark.parametrize("words", BAD)
def test_bad_input_gets_a_located_error(rig, words):
    (fault,) = rig.faults(words)
    assert words in fault and fault.startswith("usage: ")


def test_explored_cases_vary_the_size_and_pass(rig):
    cases = list(Space(rig.subject("filtered")).draw(0, 8))
    assert len({(case["w"], case["h"]) for case in cases}) > 4
    assert [rig.faults("filtered", **case) for case in cases] == [[]] * 8
    assert not Space(rig.subject("png")).ranges


def test_a_dump_holds_images_as_python_sees_them(rig):
    arrays = execute(replace(rig.prepare("exact").trial, dump=True)).arrays
    assert {name: array.shape for name, array in arrays.items()} == dict.fromkeys(
        ["src", "bytes.got", "bytes.expected"], (4, 6, 4)
    )


@pytest.fixture(scope="module")
def run(rig):
    with slangkit.load(rig.folder / "k.slang") as registry:

        def run(kernel, images, constants=(), **more):
            constants = {"w": 6, "h": 4, "gain": 1, **dict(constants)}
            return registry.kernel(kernel).run(images, threads=(6, 4), constants=constants, **more)

        yield run


VALUES = np.random.default_rng(1).integers(0, 256, (3, 4, 6, 4)) / 255
PICTURE, TARGET = Image(VALUES[0], "rgba8unorm"), Image(Out((4, 6, 4)), "rgba32float")


def test_run_takes_images_and_samplers(run, device):
    samplers = {"smooth": Sampler("linear", "repeat")}
    outputs = run("shift", {"src": PICTURE, "dst": TARGET}, samplers=samplers, device=device)
    expected = VALUES[0]
    for axis in (0, 1):
        expected = 0.7 * expected + 0.3 * np.roll(expected, -1, axis)
    assert list(outputs) == ["dst"]
    assert outputs["dst"] == pytest.approx(expected, abs=0.01)


def test_run_tells_layers_from_slices_by_the_variable(run):
    faces = np.arange(24.0).reshape(6, 1, 1, 4)
    given = {"stack": VALUES[:2], "volume": VALUES, "sky": faces}
    images = {name: Image(values, "rgba32float") for name, values in given.items()}
    outputs = run("shapes", {**images, "dst": TARGET}, samplers={"smooth": Sampler()})
    assert outputs["dst"] == pytest.approx(VALUES[1] + VALUES[2] + faces[3])


def test_run_takes_levels_slots_and_integers(run):
    small = VALUES[1, :2, :3]
    given = run("level", {"src": replace(PICTURE, mips=[small]), "dst": TARGET})["dst"]
    assert given[::2, ::2] == pytest.approx(small)
    made = run("level", {"src": replace(PICTURE, mips="all"), "dst": TARGET})["dst"]
    assert made[0, 0] == pytest.approx(VALUES[0, :2, :2].mean((0, 1)), abs=0.002)
    images = {"a": Image(VALUES[1], "rgba8unorm"), "b": PICTURE, "dst": TARGET}
    assert run("pick", images, {"index": "slot(b)"})["dst"] == pytest.approx(VALUES[0])
    counts = np.arange(24, dtype="u1").reshape(4, 6, 1)
    images = {"counts": Image(counts, "r8uint"), "tally": Image(InOut(counts), "r32uint")}
    assert (run("count", images)["tally"] == counts + 1).all()


def test_run_drops_stray_writes_only_if_asked(run):
    assert (run("spill", {"dst": replace(TARGET, stray_writes="dropped")})["dst"] == 1).all()
    with pytest.raises(slangkit.Error, match="out-of-bounds"):
        run("spill", {"dst": TARGET})


@pytest.mark.parametrize(
    ("source", "sampler", "words"),
    [
        (VALUES[0], Sampler(), "'src' is an image, so it needs a format"),
        (Image(VALUES[0], "rgba8"), Sampler(), "unknown format 'rgba8'"),
        (Image(VALUES[0, ..., :3], "rgba8unorm"), Sampler(), r"has \[height, width, 4\]"),
        (Image(VALUES[0] * 255, "rgba8unorm"), Sampler(), "rgba8unorm holds 0 to 1"),
        (Image(VALUES[0] * np.nan, "rgba8unorm"), Sampler(), "is given nan"),
        (Image(VALUES, "rgba8unorm"), Sampler(), "the shader's image is 2d"),
        (replace(PICTURE, mips=[VALUES[0]]), Sampler(), r"level 1 gives shape \[4, 6, 4\]"),
        (PICTURE, Sampler("bilinear"), "unknown filter 'bilinear'"),
        (PICTURE, None, "needs one sampler for 'smooth'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_run_refuses_what_does_not_fit(run, source, sampler, words):
    with pytest.raises(slangkit.Error, match=words):
        run("shift", {"src": source, "dst": TARGET}, samplers=sampler and {"smooth": sampler})


PALETTE = {"PLTE": bytes([0, 0, 0, 255, 51, 0]), "tRNS": bytes([255, 102])}
GAMMA = {"gAMA": struct.pack(">I", 100000)}


@pytest.mark.parametrize(
    ("data", "format", "texel"),
    [
        (png(1, 1, 8, 6, [[255, 51, 0, 51]]), "rgba8unorm", [1, 0.2, 0, 0.2]),
        (png(1, 1, 8, 6, [[255, 51, 0, 0]], **GAMMA), "rgba32float", [1, 0.2, 0, 0]),
        (png(1, 1, 8, 6, [[255, 128, 5, 51]]), "rgba8unorm-srgb", [1, 0.2158605, 0.0015176, 0.2]),
        (png(1, 1, 8, 2, [[255, 51, 0]]), "rgba8unorm", [1, 0.2, 0, 1]),
        (png(1, 1, 8, 2, [[51, 51, 51]]), "r8unorm", [0.2]),
        (png(1, 1, 8, 3, [[1]], **PALETTE), "rgba8unorm", [1, 0.2, 0, 0.4]),
        (png(1, 1, 8, 0, [[51]]), "rgba8unorm", [0.2, 0.2, 0.2, 1]),
        (png(1, 1, 1, 0, [[128]]), "r8unorm", [1]),
        (png(1, 1, 8, 4, [[51, 102]]), "rgba8unorm", [0.2, 0.2, 0.2, 0.4]),
        (png(1, 1, 8, 4, [[51, 102]]), "rg8unorm", [0.2, 0.4]),
        (png(1, 1, 16, 0, [[1, 2]]), "r16uint", [258]),
        (
            png(1, 1, 16, 2, [[0, 1, 0, 2, 0, 3]]),
            "rgba16unorm",
            [1 / 65535, 2 / 65535, 3 / 65535, 1],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_png_gives_its_own_numbers(tmp_path, data, format, texel):
    (path := tmp_path / "é.PNG").write_bytes(data)
    picture = read_picture(Stored(str(path), None), "it", ImageLayout(FORMATS[format], (1, 1)))
    assert picture.values.reshape(-1) == pytest.approx(texel, abs=1e-7)


def test_colour_is_not_dropped_in_silence(tmp_path):
    (path := tmp_path / "a.png").write_bytes(png(1, 1, 8, 2, [[255, 51, 0]]))
    with pytest.raises(SlangkitError, match="is in colour, but 'it' has one channel"):
        read_picture(Stored(str(path), None), "it", ImageLayout(FORMATS["r8unorm"], (1, 1)))
