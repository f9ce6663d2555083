"""Generated scenes look the same on the simulator and on real devices, but for the open pixels.

SLANGKIT_FUZZ=FIRST:END picks other seeds.
"""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowering.harness import Device, texture
from simulator import canvas
from simulator.canvas import VARYINGS, VERTEX, blank, fragment, triangles
from slangkit.devices.protocol import Sampling

SEEDS = range(*map(int, os.environ.get("SLANGKIT_FUZZ", "0:6").split(":")))
SIZE = (61, 47)
INPUTS = ("position", "colour")

INSTANCED = f"""{VARYINGS}
[shader("vertex")]
Varyings main(float4 position : POSITION, float4 colour : COLOUR, float2 shift : SHIFT,
              uint vertex : SV_VertexID, uint instance : SV_InstanceID) {{
    position.xy += shift * position.w;
    return {{position, colour, colour, float4(vertex, instance, 0, 0)}};
}}
"""
#: It reads no `noperspective` varying, which lavapipe gets wrong in a triangle that it has clipped.
TWO_TARGETS = fragment(
    """
    if ((p.x + p.y + int(v.first.x)) % 7 == 0) discard;
    return {v.smooth, uint4(v.first.x, v.first.y, front, 1)};
    """,
    "struct Targets { float4 colour : SV_Target0; uint4 ids : SV_Target1; };",
    ", bool front : SV_IsFrontFace",
    "Targets",
    "",
)


@pytest.fixture(scope="module", params=["vulkan", "webgpu"])
def real(request, need):
    need(request.param)
    return Device(request.param)


def on_both(real, vertex, shader, resources, **arguments):
    """The device's arrays, the simulator's, and the pixels that are not open."""
    arguments = {"inputs": INPUTS, "targets": ["target"], **arguments}
    arguments.setdefault("count", len(resources["position"]))
    picture = canvas.draw(shader, resources, vertex, **arguments)
    fixed = ~picture.open["target"]
    assert fixed.mean() > 0.8
    return real.draw(vertex, shader, resources, **arguments), picture.arrays, fixed


def scene(rng, count):
    """Some vertices lie beyond each plane of the view, and a few behind the eye."""
    corners = np.c_[rng.uniform(-1.4, 1.4, (count, 2)), rng.uniform(-0.2, 1.2, count)]
    corners = np.c_[corners, np.ones(count)] * rng.uniform(0.5, 3, (count, 1))
    corners[:2, 2:] = -1, -0.5
    return triangles(corners, rng.random((count, 4)))


def assert_interpolated_alike(got, expected):
    """Rounding a thin triangle's corners moves its values far, so a few may differ by more."""
    error = abs(got - expected)
    assert np.quantile(error, 0.9) < 1e-3
    assert error.max() < 0.05


@pytest.mark.parametrize("seed", SEEDS)
def test_scenes_agree(real, seed):
    rng = np.random.default_rng(seed)
    compare = ["less", "greater", "always"][seed % 3]
    resources = scene(rng, 30) | {
        "shift": rng.uniform(-0.3, 0.3, (2, 2)).astype("f4"),
        "indices": rng.integers(0, 30, 48).astype(["u2", "u4"][seed % 2]),
        "target": blank(SIZE, value=0.5),
        "ids": blank(SIZE, "rgba8uint"),
        "depth": blank(SIZE, rng.choice(["depth16unorm", "depth32float"]), compare == "less", 1),
    }
    state = {"inputs": (*INPUTS, "shift"), "per_instance": ["shift"], "instances": 2}
    state |= {"indices": "indices", "count": 48, "targets": ["target", "ids"]}
    state |= {"depth": "depth", "depth_compare": compare}
    state["cull"] = str(rng.choice(["none", "front", "back"]))
    got, expected, fixed = on_both(real, INSTANCED, TWO_TARGETS, resources, **state)
    assert expected["ids"][..., 3].mean() > 0.3
    assert_array_equal(got["ids"][fixed], expected["ids"][fixed])
    assert_interpolated_alike(got["target"][fixed], expected["target"][fixed])
    assert_interpolated_alike(got["depth"][fixed], expected["depth"][fixed])


def test_the_depth_that_a_shader_gives_is_tested(real):
    shader = fragment(
        "depth = (p.x * int(v.first.x) % 8 + v.first.x / 16) / 9; return v.first;",
        parameters=", out float depth : SV_Depth",
    )
    resources = triangles(scene(np.random.default_rng(0), 30)["position"])
    resources |= {"target": blank(SIZE), "depth": blank(SIZE, "depth32float", 1, 1)}
    got, expected, fixed = on_both(real, VERTEX, shader, resources, depth="depth")
    assert_array_equal(got["target"][fixed], expected["target"][fixed])
    assert_allclose(got["depth"][fixed], expected["depth"][fixed], atol=1e-6)


def test_derivatives_and_samples_agree(real):
    rng = np.random.default_rng(0)
    shader = fragment(
        "let at = v.screen.xy; return float4(ddx(at.x), ddy(at.y), image.Sample(state, at).xy);",
        "Texture2D<float4> image; SamplerState state;",
    )
    resources = triangles([(-1, -0.9), (0.9, -1), (0.2, 1)], rng.uniform(-1, 2, (3, 4)))
    resources |= {"image": texture(rng.random((4, 4, 4)), "rgba8unorm"), "target": blank(SIZE)}
    samplers = {"state": Sampling("linear", "repeat")}
    got, expected, fixed = on_both(real, VERTEX, shader, resources, samplers=samplers)
    got, expected = got["target"][fixed], expected["target"][fixed]
    assert_allclose(got[:, :2], expected[:, :2], atol=1e-4)
    assert_allclose(got[:, 2:], expected[:, 2:], atol=4 / 256)


def test_clip_and_cull_distances_agree(need):
    need("vulkan")
    vertex = f"""{VARYINGS}
        [shader("vertex")]
        Varyings main(float4 position : POSITION, float4 colour : COLOUR,
                      out float clip[2] : SV_ClipDistance, out float cull[1] : SV_CullDistance) {{
            clip = {{colour.x - 0.3, colour.y - 0.3}};
            cull[0] = colour.z - 0.7;
            return {{position, colour, colour, colour}};
        }}
    """
    resources = scene(np.random.default_rng(1), 60) | {"target": blank(SIZE)}
    got, expected, fixed = on_both(Device("vulkan"), vertex, fragment("return v.first;"), resources)
    assert 0.2 < expected["target"].any(axis=-1).mean() < 0.99
    assert_array_equal(got["target"][fixed], expected["target"][fixed])
