"""Draws from the manifest to the verdict. Right shaders pass everywhere, and wrong ones fail."""

import dataclasses
import json

import numpy as np
import pytest

from slangkit.core.findings import UsageError
from slangkit.manifest.read import read_manifest
from slangkit.verify.running.execute import execute
from support import results_of, slangkit, write
from verify.trial_rig import TrialRig

SHADERS = """
struct Vertex { float3 position; float3 colour; };
struct Varyings { float4 position : SV_Position; float3 colour; };
struct Knobs { float2 shift; float gain; uint hidden; };
[[vk::push_constant]] Knobs knobs;
StructuredBuffer<float4> palette;

[shader("vertex")] Varyings place(Vertex vertex, uint id : SV_VertexID) {
    float2 xy = id / 3 + 1 == knobs.hidden ? float2(0) : vertex.position.xy + knobs.shift;
    return {float4(xy, vertex.position.z, 1), vertex.colour};
}
[shader("fragment")] float4 shade(Varyings v) : SV_Target { return {v.colour * knobs.gain, 1}; }

[shader("vertex")] Varyings copies(Vertex vertex, float2x3 model) {
    return {float4(mul(model, float3(vertex.position.xy, 1)), vertex.position.z, 1), vertex.colour};
}
struct Targets { float4 colour : SV_Target0; uint front : SV_Target1; float lost : SV_Target2; };
[shader("fragment")] Targets both(Varyings v, bool front : SV_IsFrontFace) {
    return {float4(v.colour, 1), front ? 1 : 2, 5};
}
[shader("fragment")] float4 look_up(Varyings v) : SV_Target {
    return palette[uint(v.position.x)];
}

struct Given { float2x3 m; row_major float2x2 rows[2]; float pair[2]; nointerpolation int count; };
[shader("fragment")] float4 alone(Given g) : SV_Target {
    return float4(g.m[0][2], g.rows[1][1][0], g.pair[1], g.count);
}
[shader("fragment")] float4 slopes(noperspective float2 uv) : SV_Target {
    return float4(uv, ddx_fine(uv.x), ddy_fine(uv.y));
}

struct Two { float4 position : SV_Position; float3 normal; float3 colour; };
[shader("vertex")] Two two(float3 position) { return {float4(position, 1), position, 1}; }
[shader("fragment")] float4 needs_two(Two v) : SV_Target { return float4(v.normal + v.colour, 1); }
[shader("fragment")] float4 needs_int(int colour) : SV_Target { return colour; }

Sampler2D mask;
[shader("fragment")] float4 cut_out(float2 uv) : SV_Target {
    if (mask.Sample(uv).r < knobs.gain / 2) discard;
    return 1;
}

[shader("fragment")] float4 loose(Varyings v) : SV_Target {
    float curved = v.position.x * v.position.y * knobs.gain;
    return float4(ddx(curved), ddy(curved), mask.Sample(v.colour.xy * 4 * knobs.gain).rg);
}

[shader("fragment")] float4 copy(Varyings v) : SV_Target {
    return mask.SampleLevel(v.colour.xy + (knobs.gain - 1) / 64, 0);
}

[shader("fragment")] float4 seam(Varyings v) : SV_Target {
    return v.position.x == v.position.y ? knobs.gain : 1;
}
[shader("vertex")] Varyings deep(float3 position) {
    return {float4(position.xy, knobs.gain / 2, 1), position};
}
[shader("fragment")] float4 gamma(Varyings v) : SV_Target {
    return pow(mask.Sample(0.7 + v.colour.xy / 10).r, 2.2) + knobs.gain;
}

[shader("fragment")] float4 facets(Varyings v) : SV_Target {
    return float4(ddx(v.colour.xy), ddy(v.colour.xy)) * knobs.gain;
}

RWStructuredBuffer<float> corners;
[shader("compute")] [numthreads(9, 1, 1)] void make_corners(uint i : SV_DispatchThreadID) {
    float made[9] = {-1, -1, 0.5, 3, -1, 0.5, -1, 3, 0.5};
    corners[i] = made[i];
}
"""

REFERENCES = """
import numpy as np

def picture(triangles, colours, w, h, clear=0.0):
    '''The nearest triangle at each centre, in float64. An edge belongs to no triangle.'''
    y, x = np.indices((h, w)) + 0.5
    centres = np.stack([2 * x / w - 1, 1 - 2 * y / h, np.ones((h, w))], -1)
    image, depth = np.zeros((h, w, 4)) + clear, np.ones((h, w, 1))
    for corners, colour in zip(triangles.reshape(-1, 3, 3), colours.reshape(-1, 3, 3)):
        places = np.c_[corners[:, :2], np.ones(3)]
        if abs(np.linalg.det(places)) > 1e-12:
            weights = centres @ np.linalg.inv(places)
            z = weights @ corners[:, 2:]
            seen = (weights > 1e-9).all(-1) & (z < depth)[..., 0]
            image[seen], depth[seen] = np.c_[weights[seen] @ colour, np.ones(seen.sum())], z[seen]
    return image, depth

def shade(position, colour, w, h):
    return picture(position, colour, w, h)[0]

def scene(position, colour, model, order, w, h):
    flat = np.c_[position[order, :2], np.ones(len(order))]
    moved = [np.c_[flat @ one.T, position[order, 2]] for one in model]
    image, depth = picture(np.array(moved), np.array([colour[order]] * 2), w, h, [0, 0, 0.25, 0])
    return {"image": image, "z": depth, "front": np.where(image[..., 3:] == 1, 1, 7)}

def alone(m, rows, pair, count):
    return np.stack([m[..., 0, 2], rows[..., 1, 1, 0], pair[..., 1], count], -1)

def slopes(uv):
    across = np.repeat(uv[:, 1::2, 0] - uv[:, ::2, 0], 2, axis=1)
    return np.dstack([uv, across, np.repeat(uv[1::2, :, 1] - uv[::2, :, 1], 2, axis=0)])

def cut_out(uv, mask):
    along = np.clip(uv[..., :1] * 2 - 0.5, 0, 1)
    return np.repeat(mask[0, 0, 0] * (1 - along) + mask[0, 1, 0] * along >= 0.5, 4, axis=-1)

def loose(w, h):
    y, x = np.indices((h, w)) + 0.5
    return np.dstack([y, x, np.full((h, w, 2), [0.5, 0])])

def copy(mask):
    return mask

def white(w, h):
    return np.ones((h, w, 4))

def halfway(w, h):
    return {"image": white(w, h), "z": np.full((h, w, 1), 0.5)}

def facets(position, colour, w, h):
    corners, values = position.reshape(-1, 3, 3).copy(), colour.reshape(-1, 3, 3)[..., :2]
    corners[..., 2] = 1
    slopes = np.linalg.solve(corners, values)[:, :2] * [[2 / w], [-2 / h]]
    numbers = np.repeat(np.arange(len(position)) // 3, 3)
    image = picture(position + [1e-6, 0, 0], numbers, w, h)[0]
    return slopes.reshape(-1, 4)[np.rint(image[..., 0]).astype(int)] * image[..., 3:]

def halves(w, h):
    y, x = np.indices((h, w, 4))[:2]
    return np.where(x + y < w - 1, white(w, h), [0, 0, 0, 1])
"""

#: A wide triangle whose long edge passes through centres, and one far thinner than a pixel.
WIDE = "-0.75, -0.75, 0.5, 0.75, -0.75, 0.5, -0.75, 0.75, 0.5"
THIN = "0.1, 0.8414, 0.5, 0.9, 0.8414, 0.5, 0.9, 0.8461, 0.5"
CASE = "cases: [{w: 32, h: 32, n: 6, dx: 0, gain: 1, hidden: 0}]"
KNOBS = "constants: {shift: [2 * dx / w, 0]}"
IMAGE = "image: {size: [w, h], format: rgba32float}"
POSITION = f"position: {{shape: [n, 3], fill: {{values: [{WIDE}, {THIN}]}}}}"
COLOUR = "colour: {shape: [n, 3], fill: {uniform: [0.2, 1]}}"

#: Two triangles that fill the view, and share the edge through the centres where x is y.
QUAD = (
    "position: {shape: [6, 3], fill: {values: "
    "[-1, 1, 0, 1, 1, 0, 1, -1, 0, -1, 1, 0, -1, -1, 0, 1, -1, 0]}}"
)


def plain(
    kernel="shade",
    draw="vertex: place, targets: [image]",
    buffers=f"{POSITION}, {COLOUR}",
    images=IMAGE,
    more="reference: r.py:shade",
):
    parts = f"draw: {{{draw}}}, buffers: {{{buffers}}}, images: {{{images}}}"
    return f"kernel: {kernel}, {CASE}, {KNOBS}, {parts}, {more}"


RIGHT = {
    "plain": plain(),
    "bytes": plain(images=IMAGE.replace("32float", "8unorm")),
    "on_sim": plain(more="reference: sim"),
    "picture": plain(images=IMAGE.replace("32float", "8unorm"), more="reference: golden.png"),
    "random": plain(
        draw="vertex: place, targets: [image], depth: z",
        buffers=f"position: {{shape: [n, 3, 3], fill: {{uniform: [0, 1]}}}}, "
        f"{COLOUR.replace('n, 3', 'n, 3, 3')}",
        images=f"{IMAGE}, z: {{size: [w, h], format: depth32float}}",
    ),
    "scene": """
        kernel: both, cases: [{w: 29, h: 18}], bindings: {vertex.position: position},
        draw: {vertex: copies, indices: order, per_instance: [model], targets: [image, front, null],
               depth: z},
        buffers: {
          position: {shape: [4, 3],
                     fill: {values: [-1, -1, 0.1, 1, -1, 0.9, 1, 0.9, 0.8, -1, 1, 0.3]}},
          colour: {shape: [4, 3]},
          order: {shape: [6], dtype: u16, fill: {values: [0, 1, 2, 0, 2, 3]}},
          model: {shape: [2, 2, 3],
                  fill: {values: [0.5, 0.1, -0.2, 0, 0.6, 0.1, -0.4, 0.1, 0.3, 0, -0.7, -0.2]}}},
        images: {
          image: {size: [w, h], format: rgba16float, clear: [0, 0, 0.25, 0]},
          front: {size: [w, h], format: r32uint, clear: 7},
          z: {size: [w, h], format: depth32float, role: out}},
        reference: r.py:scene""",
    "alone": f"""
        kernel: alone, cases: [{{w: 7, h: 5}}], draw: {{targets: [image]}}, images: {{{IMAGE}}},
        buffers: {{m: {{shape: [h, w, 2, 3]}}, pair: {{shape: [h, w, 2]}},
                   rows: {{shape: [h, w, 2, 2, 2]}}, count: {{shape: [h, w], dtype: i32}}}},
        reference: r.py:alone, tolerance: {{ulp: 2}}""",
    "slopes": f"""
        kernel: slopes, cases: [{{w: 6, h: 4}}], draw: {{targets: [image]}}, images: {{{IMAGE}}},
        buffers: {{uv: {{shape: [h, w, 2]}}}}, reference: r.py:slopes""",
    "cut_out": f"""
        kernel: cut_out, {CASE}, {KNOBS}, draw: {{targets: [image]}},
        buffers: {{uv: {{shape: [h, w, 2], fill: {{uniform: [0.25, 0.75]}}}}}},
        images: {{{IMAGE}, mask: {{size: [2, 1], format: r8unorm, fill: {{values: [0.2, 0.9]}}}}}},
        samplers: {{mask: {{filter: linear}}}}, reference: r.py:cut_out""",
    # Its reference takes fine derivatives, and its gradient is that of level 1.
    "loose": plain(
        "loose",
        buffers="position: {shape: [3, 3], fill: {values: [-1, -1, 0, 3, -1, 0, -1, 3, 0]}}, "
        "colour: {shape: [3, 2], fill: {values: [0, 0, 8, 0, 0, 8]}}",
        images=f"{IMAGE}, mask: {{size: [4, 4], format: r32float, fill: {{constant: 0}}, "
        "mips: [{constant: 0.5}, {constant: 1}]}",
        more="samplers: {mask: {filter: linear}}, reference: r.py:loose",
    ),
    "seam": plain("seam", buffers=f"{QUAD}, {COLOUR}", more="reference: r.py:white"),
    "two_colours": plain(
        buffers="position: {shape: [6, 3], fill: {values: [-1, -1, 0, 1, 1, 0, -1, 1, 0, "
        "-1, -1, 0, 1, -1, 0, 1, 1, 0]}}, colour: {shape: [6, 3], fill: {values: "
        f"{[1] * 9 + [0] * 9}}}}}",
        more="reference: r.py:halves",
    ),
    # Its corners lie between 256ths of a pixel, and its seam passes through centres.
    "facets": plain(
        "facets",
        buffers="position: {shape: [6, 3], fill: {values: [-0.3, -0.3, 0, 0.4, 0.4, 0, -0.3, 0.4, "
        f"0, -0.3, -0.3, 0, 0.4, -0.3, 0, 0.4, 0.4, 0]}}}}, {COLOUR}",
        more="reference: r.py:facets",
    ),
    "in_the_dark": plain(
        "gamma",
        "vertex: deep, targets: [image], depth: z",
        QUAD,
        f"{IMAGE}, z: {{size: [w, h], format: depth32float, role: out}}, "
        "mask: {size: [4, 4], format: r16float, fill: {values: [1" + ", 0" * 15 + "]}}",
        "samplers: {mask: {filter: linear}}, reference: r.py:halfway",
    ),
    "after_compute": f"""
        kernel: shade, {CASE}, {KNOBS}, images: {{{IMAGE}}}, bindings: {{position: corners}},
        steps: [{{kernel: make_corners, groups: 1}}, {{draw: {{vertex: place, targets: [image]}}}}],
        buffers: {{corners: {{shape: [3, 3], role: scratch}},
                   colour: {{shape: [3, 3], fill: {{constant: 1}}}}}},
        reference: r.py:white""",
}

ORDER = "order: {shape: [3], dtype: u32, fill: {values: [0, 1, 6]}}"
#: By what the one error says.
REFUSED = {
    "takes the f32x3 'colour' at location 1, but the vertex shader gives nothing": plain(
        "needs_two"
    ),
    "takes the i32 'colour' at location 0, but the vertex shader gives the f32x3": plain(
        "needs_int"
    ),
    "needs a fragment shader, but 'place' is a vertex shader": plain("place"),
    "needs a vertex shader, but 'both' is a fragment": plain(draw="vertex: both, targets: image"),
    "no kernel matches 'plaice'": plain(draw="vertex: plaice, targets: image"),
    "needs one buffer for its vertex input 'colour'": plain(buffers=POSITION),
    "no input or buffer variable 'color'": plain(buffers=f"{POSITION}, color: {{shape: [6, 3]}}"),
    "takes floats, but 'colour' holds u32": plain(
        buffers=f"{POSITION}, colour: {{shape: [6, 3], dtype: u32}}"
    ),
    "'colour' has the shape [18]": plain(buffers=f"{POSITION}, colour: {{shape: [18]}}"),
    "has 6 vertices, but 'colour' has values for 5": plain(
        buffers=f"{POSITION}, colour: {{shape: [5, 3]}}"
    ),
    "has 9 instances, but 'colour' has values for 6": plain(
        draw="vertex: place, targets: image, instances: 9, per_instance: colour"
    ),
    "the limit is 268,435,456": plain(draw="vertex: place, targets: image, instances: 2**40"),
    "index 2 of 'order' is 6, but 'position' has 6": plain(
        draw="vertex: place, targets: image, indices: order",
        buffers=f"{POSITION}, {COLOUR}, {ORDER}",
    ),
    "the range [0.2, 0.9] of 'order' holds no whole number": plain(
        draw="vertex: place, targets: image, indices: order",
        buffers=f"{POSITION}, {COLOUR}, {ORDER.replace('values: [0, 1, 6', 'uniform: [0.2, 0.9')}",
    ),
    "which are u16 or u32": plain(draw="vertex: place, targets: image, indices: colour"),
    "no output at location 1": plain(draw="vertex: place, targets: [null, image]"),
    "but rgba8uint holds unsigned integers": plain(images=IMAGE.replace("32float", "8uint")),
    "gives f32 to 'image', but rgba32float has 4": plain(
        "both", "vertex: place, targets: [null, null, image]"
    ),
    "cannot be among the `targets`": plain(images=IMAGE.replace("rgba", "depth")),
    "must be a 2D image": plain(images=IMAGE.replace("h]", "h, 2]")),
    "'z' has the size [4, 4]": plain(
        draw="vertex: place, targets: image, depth: z",
        images=f"{IMAGE}, z: {{size: [4, 4], format: depth32float}}",
    ),
    "`clear` has 2 values": plain(images=IMAGE.replace("}", ", clear: [1, 1]}")),
    "is given 255, but rgba8unorm holds 0 to 1": plain(
        images=IMAGE.replace("32float}", "8unorm, clear: 255}")
    ),
    "but must give each pixel its f32x3": plain(draw="targets: image", buffers=COLOUR),
}

OTHERS = {
    "copy": plain(
        "copy",
        buffers="position: {shape: [3, 3], fill: {values: [-1, 1, 0, 3, 1, 0, -1, -3, 0]}}, "
        "colour: {shape: [3, 2], fill: {values: [0, 0, 2, 0, 0, 2]}}",
        images=f"{IMAGE}, mask: {{size: [w, h], format: rgba8unorm}}",
        more="samplers: {mask: {}}, reference: r.py:copy",
    ),
    "stray": plain("look_up", buffers=f"{POSITION}, {COLOUR}, palette: {{shape: [8, 4]}}"),
    "crossed": plain(draw="vertex: two, targets: image", buffers=POSITION, more="reference: sim"),
    "one_pixel": plain(
        buffers="position: {shape: [3, 3], fill: {values: [-1, -1, 0, 1, -1, 0, -1, 1, 0]}}, "
        + COLOUR.replace("n, 3", "3, 3"),
        more="reference: r.py:white",
    ),
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    files = {"shaders.slang": SHADERS, "r.py": REFERENCES}
    made = TrialRig(tmp_path_factory.mktemp("drawing"), files, RIGHT | REFUSED | OTHERS)
    save_png(made.folder / "golden.png", arrays_of(made, "bytes")["image.expected"])
    yield made
    made.close()


@pytest.fixture(params=["sim", "vulkan", "webgpu"])
def device(request, need):
    need(request.param)
    if request.param == "webgpu":
        need("vulkan")  # On OpenGL, wgpu cannot draw into rgba32float.
    return request.param


def arrays_of(rig, name, device="sim"):
    return execute(dataclasses.replace(rig.prepare(name, device).trial, dump=True)).arrays


def save_png(path, values):
    import OpenImageIO as oiio

    assert oiio.ImageBuf(np.rint(values * 255).astype(np.uint8)).write(str(path))


@pytest.mark.parametrize("name", RIGHT)
def test_right_shaders_pass(rig, name, device):
    result = rig.run(name, device)
    assert (result.verdict, result.findings) == ("pass", ())
    assert result.compared


def test_a_seam_between_two_triangles_hides_nothing(rig, device):
    (found,) = rig.faults("seam", device, gain=0.98)
    assert found.startswith("mismatch: 32 of 1,024 texels")


def test_a_filter_excuses_no_wrong_depth_and_no_wrong_black(rig, device):
    assert "of 'z' are wrong" in rig.faults("in_the_dark", device, gain=1.002)[-1]
    assert "of 'image' are wrong" in rig.faults("in_the_dark", device, gain=1.1)[0]


def test_only_the_centres_on_an_edge_are_open(rig, device):
    arrays = arrays_of(rig, "plain", device)
    assert np.argwhere(arrays["image.open"][4:]).tolist() == [[n, n + 4] for n in range(24)]
    assert arrays["image.open"][:4].sum() <= 3
    assert (arrays["image.expected"][2, :, 3] == 1).sum() == 6, "the thin triangle's pixels"


@pytest.mark.parametrize("name", ["plain", "bytes", "picture"])
@pytest.mark.parametrize(
    "fault", [{"gain": 0.98}, {"dx": 1}, {"dx": 0.05}, {"hidden": 2}], ids=json.dumps
)
def test_wrong_colours_shifted_triangles_and_a_missing_thin_one_fail(rig, name, fault, device):
    (found,) = rig.faults(name, device, **fault)
    assert found.startswith("mismatch: ")


def test_a_filters_error_may_tip_a_discard_and_a_wrong_threshold_may_not(rig, device):
    # The simulator's own filter has no such error.
    assert bool(rig.faults("cut_out", device, gain=1.01)) == (device == "sim")
    assert rig.faults("cut_out", device, gain=1.06)[0].startswith("mismatch: ")


def test_derivatives_and_levels_may_differ_only_as_vulkan_allows(rig, device):
    assert rig.faults("loose", device, gain=1.2)[0].startswith("mismatch: ")


def test_rounded_corners_excuse_no_wrong_derivative(rig, device):
    assert rig.faults("facets", device, gain=1.01)[0].startswith("mismatch: ")


def test_a_shift_that_covers_the_same_pixels_shows_in_the_varyings(rig):
    assert rig.faults("plain", dx=-0.002) == []
    assert rig.faults("plain", dx=-0.05)[0].startswith("mismatch: ")


@pytest.mark.parametrize("count", [1, 7, 40])
def test_random_triangles_pass_however_thin(rig, count, device):
    for seed in range(3):
        assert rig.faults("random", device, n=count, w=37, _seed=seed, _hard="ties") == []


def test_open_pixels_do_not_carry_a_case(rig):
    (found,) = rig.faults("one_pixel", w=1, h=1)
    assert found.startswith("untested: 'image' differs from the reference, and 1 of 1 drawn pixel")


def test_a_lookup_that_is_half_a_texel_off_is_not_excused(rig, device):
    assert rig.faults("copy", device) == []
    assert rig.faults("copy", device, gain=-0.002)[0].startswith("untested: ")


def test_a_draw_that_changes_nothing_is_no_evidence(rig):
    (finding,) = rig.run("on_sim", dx=100).findings
    assert (finding.kind, finding.severity) == ("untested", "warning")


def test_the_simulators_checks_stand_at_the_shaders_line(rig):
    finding = rig.run("stray").findings[0]
    assert (finding.kind, finding.location.line) == ("out-of-bounds", 21)


def test_varyings_whose_names_are_crossed_get_a_warning(rig):
    (warning,) = rig.subject("crossed").warnings
    assert "'colour' at location 0 gets the vertex output 'normal'" in warning.message


@pytest.mark.parametrize("message", REFUSED)
def test_a_test_that_does_not_fit_its_shaders_is_refused_at_a_line(rig, message):
    (found,) = rig.faults(message)
    assert message in found


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (plain(draw="vertex: place"), "no image to draw into"),
        (plain(draw="vertex: place, target: image"), "unknown key 'target'"),
        (plain(draw="vertex: place, targets: [imag]"), "there is no image 'imag'"),
        (plain(draw="vertex: place, targets: [image, image]"), "twice"),
        (plain(draw="targets: image, instances: 2"), "`instances` needs a vertex shader"),
        (plain(draw="targets: image, depth_compare: less"), "needs an image"),
        (plain(draw="vertex: place, targets: image, indices: i"), "there is no buffer 'i'"),
        (plain(draw="vertex: place, targets: image, cull: both"), "unknown value 'both'"),
        (plain(more="threads: 4"), "a draw takes no `threads`"),
        (plain(images=IMAGE.replace("}", ", role: in}")), "so it is no input"),
        (plain(images=IMAGE.replace("}", ", fill: normal}")), "starts at its `clear` value"),
        (plain(images=IMAGE.replace("}", ", role: inout, clear: 1}")), "starts from its `fill`"),
        (plain(images=f"{IMAGE}, b: {{size: 1, format: r8unorm, clear: 1}}"), "nothing draws"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_the_reader_refuses_a_bad_draw(test, message):
    with pytest.raises(UsageError) as refused:
        read_manifest("m.yaml", f"version: 1\ntests:\n  - {{{test}}}".encode())
    (finding,) = refused.value.findings
    assert message in finding.message and finding.location.line == 3


def test_the_graphics_project_passes_and_exploring_finds_a_planted_fault(tmp_path):
    assert slangkit("init", "--graphics", cwd=tmp_path).returncode == 0
    done = slangkit("check", "--strict", "-d", "sim", "--explore", 5, "-j", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "no test" not in done.stdout
    assert len(results_of(tmp_path, "-d", "sim", "-j", 1, "--name", "place")[1]) == 2

    source = (tmp_path / "shaders/lit.slang").read_text()
    faulty = source.replace("float4(colour, 1)", "float4(colour, input.position.x < 70)")
    assert faulty != source
    write(tmp_path, {"shaders/lit.slang": faulty})
    done, results = results_of(tmp_path, "-d", "sim", "--explore", 12, "-j", 1, "--dump", "d.npz")
    failed = [result for result in results if result["verdict"] == "fail"]
    assert failed and all(result["case"]["w"] > 70 for result in failed)
    dumped = np.load(tmp_path / "d.npz")
    assert (dumped["image.got"] != dumped["image.expected"]).any()
