"""Draw on the simulator in this process, from sources and arrays."""

import dataclasses
import textwrap

import numpy as np

from lowering import harness
from simulator import rig
from slangkit.core import dtypes
from slangkit.devices.protocol import Texture, VertexInput
from slangkit.devices.sim import Simulator
from slangkit.simulator.observations import ObservationRequest
from slangkit.verify.cases.launch import Drawing
from slangkit.verify.running import job as jobs

VARYINGS = """
struct Varyings {
    float4 position : SV_Position;
    float4 smooth : SMOOTH;
    noperspective float4 screen : SCREEN;
    nointerpolation float4 first : FIRST;
};
"""
#: Every varying is the attribute `colour`.
VERTEX = f"""{VARYINGS}
[shader("vertex")]
Varyings main(float4 position : POSITION, float4 colour : COLOUR) {{
    return {{position, colour, colour, colour}};
}}
"""


def fragment(body, declarations="", parameters="", result="float4", semantic=": SV_Target"):
    """A source whose body has the varyings as `v`, and its pixel as `p`."""
    return (
        f"{VARYINGS}{textwrap.dedent(declarations)}\n"
        f'[shader("fragment")] {result} main(Varyings v{parameters}) {semantic} {{\n'
        f"int2 p = int2(v.position.xy);\n{textwrap.dedent(body)}\n}}\n"
    )


def blank(size, format="rgba32float", value=0, channels=4):
    width, height = size
    return harness.texture(np.full((height, width, channels), value), format)


def triangles(corners, colours=None):
    """The two attributes of `VERTEX`. A corner may leave out z and w, which are then 0.5 and 1."""
    corners = np.asarray(corners, "f4")
    corners = corners.reshape(-1, corners.shape[-1])
    position = np.tile(np.array([0, 0, 0.5, 1], "f4"), (len(corners), 1))
    position[:, : corners.shape[1]] = corners
    if colours is None:
        colours = np.arange(len(corners))[:, None] // 3 + np.ones(4)
    return {"position": position, "colour": np.asarray(colours, "f4")}


@dataclasses.dataclass
class Picture:
    findings: tuple
    #: Each buffer and image after the draws, and each image's open pixels.
    arrays: dict
    open: dict


def step(vertex, shader, resources, inputs=("position", "colour"), per_instance=(), **arguments):
    """It takes the fields of `Drawing`, and the arguments of `harness.launch`."""
    layouts = {}
    for location, name in enumerate(inputs):
        dtype = dtypes.canonical(resources[name].dtype.name)
        layouts[location] = name, VertexInput(dtype, resources[name][0].size, name in per_instance)
    state = {"targets": ("target",), "count": len(resources.get("position", ()))}
    for field in dataclasses.fields(Drawing):
        if field.name in arguments:
            state[field.name] = arguments.pop(field.name)
    programs = rig.program(vertex), rig.program(shader, arguments.pop("flags", ()))
    first, second = (harness.launch(built, resources, **arguments) for built in programs)
    return dataclasses.replace(second, draw=Drawing(first, layouts, **state))


def run(resources, *steps, roles=None):
    arrays, observe = {}, ObservationRequest(open_pixels=True)
    job = harness.job_of(resources, *steps)
    for name, role in (roles or {}).items():
        job.buffers[name] = dataclasses.replace(job.buffers[name], role=role)
    outcome = jobs.run(Simulator(), dataclasses.replace(job, observe=observe))
    for name, data in outcome.buffers.items():
        given = resources[name]
        if isinstance(given, Texture):
            arrays[name] = harness.level_zero(given, data)
        else:
            arrays[name] = data[: given.nbytes].view(given.dtype).reshape(given.shape)
    open_pixels = {
        name: np.frombuffer(marks, bool).reshape(arrays[name].shape[:2])
        for name, marks in outcome.observations.open_pixels.items()
    }
    return Picture(outcome.findings, arrays, open_pixels)


def draw(shader, resources, vertex=VERTEX, **arguments):
    """One draw, which must be clean."""
    picture = run(resources, step(vertex, shader, resources, **arguments))
    assert picture.findings == (), picture.findings
    return picture
