"""Every fault of a draw is found at its line, and every twin is clean."""

import re

import numpy as np
import pytest

from lowering.harness import texture
from simulator import canvas
from simulator.canvas import VARYINGS, VERTEX, blank, fragment, triangles
from simulator.test_faults import KINDS, marked
from slangkit.devices.protocol import Sampling

#: Odd, so that helper invocations run beyond the image.
SIZE = (5, 3)
#: Two triangles that meet on a diagonal, where each has helpers on the other's pixels.
SQUARE = [(-1, -1), (1, -1), (1, 1), (-1, -1), (1, 1), (-1, 1)]
DECLARATIONS = """
Texture2D<float4> image;
SamplerState state;
RWStructuredBuffer<float> pixels;
RWStructuredBuffer<float> scratch;
"""
PLAIN = fragment("return v.smooth;")


def vertex(body):
    return (
        f'{VARYINGS}{DECLARATIONS}\n[shader("vertex")]\n'
        "Varyings main(float4 position : POSITION, float4 colour : COLOUR, uint id : SV_VertexID)"
        f" {{\nVaryings v = {{position, colour, colour, colour}};\n{body}\nreturn v;\n}}\n"
    )


def shaded(body):
    return VERTEX, fragment(body, DECLARATIONS)


#: A vertex and a fragment shader in the notation of `faults`, and how the finding starts.
FAULTS = {
    "a stray texel": (
        *shaded("return image[p + int2(«1¦0», 0)]; // out-of-bounds"),
        "the fragment at y=0, x=4 of triangle 0 reads image[level=0, y=0, x=5]",
    ),
    "a stray element": (
        vertex("v.smooth = pixels[id * «3¦2»]; // out-of-bounds"),
        PLAIN,
        "vertex 5 reads pixels[15], but 'pixels' has 15 elements",
    ),
    "fragments that write one element": (
        *shaded("pixels[p.y * «0¦5» + p.x] «=¦+=» v.position.y; // race\nreturn 1;"),
        "the fragment at y=",
    ),
    "vertices that write one element": (
        vertex("pixels[«0¦id»] = id; // race"),
        PLAIN,
        "vertex 0 writes pixels[0], and vertex 5 writes another value to it",
    ),
    "an unset value in a target": (
        *shaded("return p.x == «2¦5» ? scratch[0] : 1; // uninitialized"),
        "scratch[0] is read before anything sets it, and the fragment at y=0, x=2 of triangle 1"
        " lets it reach the result target[y=0, x=2]",
    ),
    "an unset varying": (
        vertex("if (id == 4) v.«smooth¦screen».y = scratch[0]; // uninitialized"),
        PLAIN,
        "scratch[0] is read before anything sets it, and the fragment at y=0, x=0 of triangle 1",
    ),
    "an unset position": (
        vertex("if (id == 4) v.«position¦screen».y = scratch[0]; // uninitialized"),
        PLAIN,
        "scratch[0] is read before anything sets it, and vertex 4 lets it decide where a triangle",
    ),
    "a derivative in a branch": (
        *shaded("if (p.x / «1¦2» == 0)\nreturn ddx(v.smooth); // undefined\nreturn 1;"),
        "a derivative is taken where part of the quad has gone another way",
    ),
    "a derivative after a discard": (
        *shaded("if (p.x == «0¦9») discard;\nreturn ddx(v.smooth); // undefined"),
        "a derivative is taken where",
    ),
    "a sample in a branch": (
        *shaded(
            "if (p.x > 0) return 1;\n"
            "return image.Sample«(state, uv¦Level(state, uv, 0»); // undefined".replace(
                "uv", "v.position.xy"
            )
        ),
        "a derivative is taken where",
    ),
}


def resources():
    colours = np.ones((*SIZE[::-1], 4))
    return {
        **triangles(SQUARE),
        "target": blank(SIZE),
        "image": texture(colours, "rgba8unorm", mips=[colours[:1, :2]]),
        "pixels": np.zeros(15, "f4"),
        "scratch": np.zeros(1, "f4"),
    }


def findings(first, second, given=None, **arguments):
    given = given or resources()
    step = canvas.step(first, second, given, samplers={"state": Sampling()}, **arguments)
    return canvas.run(given, step, roles={"scratch": "scratch"}).findings


def twins(name, faulty):
    return [re.sub("«(.*?)¦(.*?)»", r"\1" if faulty else r"\2", one) for one in FAULTS[name][:2]]


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_found_at_its_line(name):
    sources = twins(name, faulty=True)
    (found,) = findings(*sources)
    ((source, kind),) = ((one, kind) for one in sources for kind in KINDS if marked(one, kind))
    assert (found.kind, [found.location.line]) == (kind, marked(source, kind))
    assert found.location.file == canvas.rig.program(source).source.unit.source
    assert found.message.startswith(FAULTS[name][2])
    assert "barrier" not in found.hint.lower()


@pytest.mark.parametrize("name", FAULTS)
def test_the_twin_is_clean(name):
    assert findings(*twins(name, faulty=False)) == ()


def test_an_unset_colour_that_is_painted_over_does_not_matter():
    shader = fragment("return v.first.x <= 2 ? scratch[0] : 1;", DECLARATIONS)
    assert findings(VERTEX, shader, resources() | triangles(SQUARE * 2)) == ()


def test_an_output_that_is_never_set():
    first = VERTEX.replace("return {position, colour, colour, colour};", "Varyings v;")
    first = first.replace("Varyings v;", "Varyings v; v.position = position; return v;")
    (found,) = findings(first, PLAIN)
    assert found.kind == "undefined"
    assert "lets it reach the result target[y=0, x=0]" in found.message


def test_an_input_that_the_vertex_shader_lacks():
    (found,) = findings(VERTEX, fragment("return extra;", "", ", float4 extra : EXTRA"))
    assert found.message.startswith(
        "the vertex shader has no output of the place and type of the input 'extra'"
    )


def test_a_target_with_more_channels_than_the_output():
    (found,) = findings(VERTEX, fragment("return v.smooth.xyz;", result="float3"))
    assert found.message.startswith("the texel is given no alpha, which the image's format has")


def test_a_target_of_another_kind_of_number():
    (found,) = findings(VERTEX, PLAIN, resources() | {"target": blank(SIZE, "rgba8uint")})
    assert found.message == "the shader writes floats to 'target', whose format is rgba8uint"


@pytest.mark.parametrize(
    ("count", "message"),
    [(3, "vertex 6 reads position[24]"), (6, "the draw reads indices[3], but 'indices' has 3")],
)
def test_indices_are_checked(count, message):
    given = resources() | {"indices": np.array([0, 1, 6 if count == 3 else 2], "u2")}
    found = findings(VERTEX, PLAIN, given, indices="indices", count=count)
    assert {one.kind for one in found} == {"out-of-bounds"}
    assert found[0].message.startswith(message)
