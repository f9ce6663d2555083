"""Draws on the simulator follow Vulkan's rules, and say which pixels those leave open."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowering.harness import texture
from simulator import canvas
from simulator.canvas import blank, draw, fragment, triangles
from slangkit.devices.protocol import Sampling
from slangkit.simulator.drawing.stages import StageGrid

FIRST = fragment("return v.first;")
COUNTING = fragment(
    "InterlockedAdd(counts[p], 1); return 1;", '[format("r32ui")] RWTexture2D<uint> counts;'
)
EVERYWHERE = [(-1, -1), (3, -1), (-1, 3)]


def from_pixels(points, size):
    return np.asarray(points) / size * (2, -2) + (-1, 1)


def level(depth):
    return [(*corner, depth) for corner in EVERYWHERE]


def test_a_centre_on_an_edge_goes_to_the_top_and_the_left():
    square = from_pixels([(1.5, 1.5), (5.5, 1.5), (1.5, 5.5), (5.5, 5.5)], 8)
    picture = draw(FIRST, {**triangles(square[[0, 1, 2, 2, 1, 3]]), "target": blank((8, 8))})
    expected = np.zeros((8, 8))
    expected[1:5, 1:5] = [[1, 1, 1, 1], [1, 1, 1, 2], [1, 1, 2, 2], [1, 2, 2, 2]]
    assert_array_equal(picture.arrays["target"][..., 0], expected)
    on_edges = np.zeros((8, 8), bool)
    on_edges[1:6, 1:6] = np.eye(5)[::-1]
    on_edges[1:6, [1, 5]] = on_edges[[1, 5], 1:6] = True
    assert_array_equal(picture.open["target"], on_edges)


@pytest.mark.parametrize("seed", range(4))
def test_a_mesh_covers_each_pixel_once_however_it_is_clipped(seed):
    """Its vertices lie on centres, and its rim far beyond the guard band."""
    rng = np.random.default_rng(seed)
    lines = np.array([-3000, 3, 8, 13, 3000])
    points = np.stack(np.meshgrid(lines, lines), -1) + rng.integers(-1, 2, (5, 5, 2)) + 0.5
    w = rng.choice([0.5, 1, 4], (25, 1))
    corners = np.c_[from_pixels(points.reshape(-1, 2), 16), np.full(25, 0.5), np.ones(25)] * w
    cells = np.arange(25).reshape(5, 5)[:4, :4].reshape(-1, 1)
    resources = {**triangles(corners), "target": blank((16, 16))}
    resources["indices"] = (cells + np.array([0, 1, 5, 5, 1, 6])).ravel().astype("u2")
    resources["counts"] = blank((16, 16), "r32uint", channels=1)
    assert (draw(COUNTING, resources, indices="indices", count=96).arrays["counts"] == 1).all()


def test_the_three_kinds_of_interpolation():
    shader = fragment("return float4(v.smooth.x, v.screen.x, v.first.x, v.position.z);")
    corners = np.array([(-1, -1, 0, 1), (3, -1, 1, 1), (-1, 3, 0, 1)]) * [[1], [4], [1]]
    resources = {**triangles(corners, [[2] * 4, [3] * 4, [2] * 4]), "target": blank((4, 1))}
    way = (np.arange(4) + 0.5) / 8
    expected = [2 + way / 4 / (way / 4 + 1 - way), 2 + way, [2] * 4, way]
    assert_allclose(draw(shader, resources).arrays["target"][0].T, expected, rtol=1e-6)


def test_the_near_and_the_far_plane_clip():
    corners = [(-1, -1, -0.5), (3, -1, 3.5), (-1, 3, -0.5)]
    picture = draw(FIRST, {**triangles(corners), "target": blank((8, 5))})
    assert_array_equal(picture.arrays["target"][..., 0], [[0, 0, 1, 1, 1, 1, 0, 0]] * 5)
    assert not picture.open["target"].any()


@pytest.mark.parametrize(("cull", "left"), [("none", 2), ("back", 1), ("front", 2)])
def test_counter_clockwise_is_the_front(cull, left):
    shader = fragment("return float4(v.first.x, front, 0, 0);", "", ", bool front : SV_IsFrontFace")
    resources = {**triangles(EVERYWHERE + EVERYWHERE[::-1]), "target": blank((3, 3))}
    assert (draw(shader, resources, cull=cull).arrays["target"][..., :2] == (left, left == 1)).all()


@pytest.mark.parametrize("format", ["depth16unorm", "depth32float"])
@pytest.mark.parametrize(
    ("compare", "winner"), [("less", 2), ("less-equal", 4), ("greater", 3), ("always", 5)]
)
def test_the_depth_test_takes_fragments_in_order(format, compare, winner, monkeypatch):
    depths = [0.5, 0.25, 0.75, 0.25, 0.5]
    resources = {**triangles([level(depth) for depth in depths]), "target": blank((5, 3))}
    resources["depth"] = blank((5, 3), format, 0.6, 1)
    whole = StageGrid.batches
    for lanes in (1 << 14, 20):
        monkeypatch.setattr(StageGrid, "batches", lambda grid, _, lanes=lanes: whole(grid, lanes))
        picture = draw(FIRST, resources, depth="depth", depth_compare=compare)
        assert (picture.arrays["target"] == winner).all()
        assert_allclose(picture.arrays["depth"], depths[winner - 1], atol=1e-5)
        assert not picture.open["target"].any()


def test_depths_that_cross_at_a_centre_are_open_unless_they_are_hidden():
    sloping = [(-1, -1, 0.25), (3, -1, 0.75), (-1, 3, 0.25)]
    corners = [level(0.25 + 3.5 / 32), sloping]
    images = {"target": blank((8, 2)), "depth": blank((8, 2), "depth32float", 1, 1)}
    picture = draw(FIRST, {**triangles(corners), **images}, depth="depth")
    assert_array_equal(picture.open["target"], [np.arange(8) == 3] * 2)
    hidden = draw(FIRST, {**triangles([*corners, level(0.1)]), **images}, depth="depth")
    assert not hidden.open["target"].any()


def test_open_pixels_last_until_a_later_draw_covers_them():
    halves = [(-1, -1), (1, -1), (1, 1), (-1, -1), (0, -1), (0, 9), (-1, -1), (0, 9), (-1, 9)]
    resources = {**triangles(halves), "target": blank((4, 4)), "order": np.arange(3, 9, dtype="u4")}
    steps = [
        canvas.step(canvas.VERTEX, FIRST, resources, count=3),
        canvas.step(canvas.VERTEX, FIRST, resources, count=6, indices="order"),
    ]
    assert np.argwhere(canvas.run(resources, *steps).open["target"]).tolist() == [[0, 3], [1, 2]]


@pytest.mark.parametrize(("attribute", "runs"), [("", 2), ("[earlydepthstencil]", 1)])
def test_a_hidden_fragment_runs_unless_the_test_is_early(attribute, runs):
    shader = COUNTING.replace('[shader("fragment")]', f'[shader("fragment")] {attribute}')
    resources = {**triangles([level(0.2), level(0.4)]), "target": blank((3, 3))}
    resources["depth"] = blank((3, 3), "depth32float", 1, 1)
    resources["counts"] = blank((3, 3), "r32uint", channels=1)
    assert (draw(shader, resources, depth="depth").arrays["counts"] == runs).all()


def test_a_demoted_fragment_leaves_nothing_but_still_helps():
    body = """
        if (p.x % 2 == 1) discard;
        seen[p.y * 3 + p.x] = 1;
        return float4(ddx(v.position.x * 3), ddy_fine(v.position.x * v.position.y), 0, 0);
    """
    resources = {**triangles(EVERYWHERE), "target": blank((3, 3), value=9)}
    resources |= {"seen": np.zeros(9, "u4"), "depth": blank((3, 3), "depth32float", 1, 1)}
    shader = fragment(body, "RWStructuredBuffer<uint> seen;")
    flags = ("-capability", "SPV_EXT_demote_to_helper_invocation")
    after = draw(shader, resources, depth="depth", flags=flags).arrays
    assert_array_equal(after["target"][..., :2], [[(3, 0.5), (9, 9), (3, 2.5)]] * 3)
    assert_array_equal(after["seen"], [1, 0, 1] * 3)
    assert_array_equal(after["depth"][..., 0], [[0.5, 1, 0.5]] * 3)


@pytest.mark.parametrize(("size", "expected"), [(16, 0), (8, 1), (3, np.log2(16 / 3))])
def test_a_sample_takes_its_level_from_the_quad(size, expected):
    body = "return float4(image.Sample(state, v.smooth.xy), image.SampleBias(state, v.smooth.xy, 1)"
    body += ", image.CalculateLevelOfDetail(state, v.smooth.xy), 0);"
    shader = fragment(body, "Texture2D<float> image; SamplerState state;")
    first, *rest = (np.full((16 >> n, 16 >> n, 1), n) for n in range(5))
    resources = triangles(EVERYWHERE, [(0, 0, 0, 0), (2, 0, 0, 0), (0, 2, 0, 0)])
    resources |= {"image": texture(first, "r32float", mips=rest), "target": blank((size, size))}
    got = draw(shader, resources, samplers={"state": Sampling("linear")}).arrays["target"]
    assert_allclose(got - [expected, expected + 1, expected, 0], 0, atol=1e-5)


@pytest.mark.parametrize("corners", [[(5, 5), (6, 5), (5, 6)], [(0, 0)] * 3, [(np.nan, 0)] * 3])
@pytest.mark.parametrize("count", [0, 2, 3])
def test_a_draw_may_cover_nothing(corners, count):
    picture = draw(FIRST, {**triangles(corners), "target": blank((4, 4), value=7)}, count=count)
    assert (picture.arrays["target"] == 7).all()
