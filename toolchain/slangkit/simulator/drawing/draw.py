"""One draw, from its vertices to its targets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from slangkit.core.findings import usage_error
from slangkit.simulator import runner
from slangkit.simulator.drawing import clipping
from slangkit.simulator.drawing.choices import DrawChoices
from slangkit.simulator.drawing.fragments import FragmentStage, Framebuffer
from slangkit.simulator.drawing.ports import ports_of
from slangkit.simulator.drawing.raster import Raster
from slangkit.simulator.drawing.vertices import Geometry, VertexStage
from slangkit.simulator.events import Observer
from slangkit.simulator.machine import Clock


@dataclass(frozen=True)
class DrawCall:
    #: Each shader with what is bound to it. Their `groups` do not count.
    vertex: runner.BoundKernel
    fragment: runner.BoundKernel
    geometry: Geometry
    framebuffer: Framebuffer
    choices: DrawChoices = field(default_factory=DrawChoices)


def run(call: DrawCall, observers: Sequence[Observer], clock: Clock, apart: bool) -> None:
    """Raises what `runner.run` does."""
    ports, framebuffer = ports_of(call.vertex.kernel), call.framebuffer
    if not any(port.key[0] == "Position" for port in ports.outputs):
        hint = "give one of its outputs the semantic SV_Position"
        raise usage_error("the vertex shader gives no position", ports.start.location, hint)
    with np.errstate(all="ignore"):
        vertices = VertexStage(call.vertex, call.geometry, observers, clock).run(apart)
        if len(vertices.triangles):
            pieces = clipping.clip(vertices)
            raster = Raster(pieces, *framebuffer.size(), framebuffer.cull, call.choices)
            stage = FragmentStage(call.fragment, vertices, raster, framebuffer, clock)
            stage.run(observers, apart, call.choices)
