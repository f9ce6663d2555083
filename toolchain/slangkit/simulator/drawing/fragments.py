"""The fragment stage: interpolates the inputs, shades quads, and tests and keeps the results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast as typed

import numpy as np

from slangkit.core.findings import usage_error
from slangkit.simulator import runner
from slangkit.simulator.causes import Cause
from slangkit.simulator.drawing import stages
from slangkit.simulator.drawing.choices import DrawChoices
from slangkit.simulator.drawing.ports import Key, Port, ports_of
from slangkit.simulator.drawing.raster import DEPTH_ROUNDING, Raster
from slangkit.simulator.drawing.stages import ONLY_SPACE, StageBatch, StageGrid, WithoutHelpers
from slangkit.simulator.drawing.targets import DepthTest, Fate, Target
from slangkit.simulator.drawing.vertices import ShadedVertices
from slangkit.simulator.events import Observer
from slangkit.simulator.grid import Grid
from slangkit.simulator.images import conversion, storing
from slangkit.simulator.images.memory import ImageMemory, TexelIndex
from slangkit.simulator.machine import Clock, Machine
from slangkit.simulator.propagation import guarded
from slangkit.simulator.values import Value, cast, plain, spread, undefined, within


@dataclass(frozen=True)
class Framebuffer:
    """What is drawn into. All of its images have one size."""

    #: By location; None where the output is not kept.
    targets: Sequence[ImageMemory | None]
    depth: ImageMemory | None
    depth_compare: str
    cull: str

    def size(self) -> tuple[int, int]:
        images = [image for image in (*self.targets, self.depth) if image]
        sizes = {image.shape.size[:2] for image in images}
        if len(sizes) != 1:
            raise usage_error("a draw needs at least one target, and all of one size")
        return sizes.pop()


class FragmentStage:
    def __init__(
        self,
        shader: runner.BoundKernel,
        vertices: ShadedVertices,
        raster: Raster,
        framebuffer: Framebuffer,
        clock: Clock,
    ) -> None:
        self._shader, self._clock = shader, clock
        self.vertices, self.raster, self.quads = vertices, raster, raster.quads(clock)
        self.width = framebuffer.size()[0]
        self.ports = ports_of(shader.kernel)
        self.targets = {at: Target(image) for at, image in enumerate(framebuffer.targets) if image}
        depth = framebuffer.depth
        self.depth_test = DepthTest(depth, framebuffer.depth_compare) if depth else None
        self.depth_target = Target(depth) if depth else None
        self.store_causes = storing.StoreCauses.at(self.ports.end)
        #: For each input that the vertex shader does not feed, the cause of its undefined value.
        self.unfed = {
            port.key: self._unfed(port) for port in self.ports.inputs if self._lacks(port)
        }
        for port in self.ports.outputs:
            self._check_type(port)

    def _lacks(self, port: Port) -> bool:
        if isinstance(port.key[0], str) and not port.key[0].endswith("Distance"):
            return False
        given = self.vertices.outputs.get(port.key)
        return given is None or plain(given).dtype != port.dtype

    def _unfed(self, port: Port) -> Cause:
        message = (
            f"the vertex shader has no output of the place and type of the input '{port.name}'"
        )
        hint = "let both stages use one struct, since they are matched by location and not by name"
        return Cause("undefined", self.ports.start, lambda _: message, hint, port.name)

    def _check_type(self, port: Port) -> None:
        location = port.key[0]
        if isinstance(location, int) and (target := self.targets.get(location)):
            name, format = target.image.name, target.image.format
            if (port.dtype.kind == "f") != (format.dtype == "f32"):
                kind = "floats" if port.dtype.kind == "f" else "integers"
                message = f"the shader writes {kind} to '{name}', whose format is {format.name}"
                raise usage_error(message, self.ports.end.location)

    def run(self, observers: Sequence[Observer], apart: bool, choices: DrawChoices) -> None:
        for observer in observers:
            observer.learn([*self.store_causes.all(), *self.unfed.values()])
        groups, make_batch = (len(self.quads.piece), 1, 1), partial(_FragmentBatch, self, choices)
        grid = StageGrid(groups, (4, 1, 1), stages.SUBGROUP_SIZE, self._name, make_batch)
        sighted = [typed(Observer, WithoutHelpers(observer)) for observer in observers]
        runner.run_grid(self._shader, grid, sighted, self._clock, apart)
        for location, target in (*self.targets.items(), (None, self.depth_target)):
            if target:
                self._write(target, grid, location, observers)

    def _name(self, thread: int) -> str:
        quad, corner = divmod(thread, 4)
        x, y = self.quads.left[quad] + corner % 2, self.quads.top[quad] + corner // 2
        triangle = int(self.raster.pieces.triangle[self.quads.piece[quad]])
        return f"the fragment at y={y}, x={x} of {self.vertices.triangle_name(triangle)}"

    def _write(
        self, target: Target, shaded: Grid, location: int | None, observers: Sequence[Observer]
    ) -> None:
        drawn = np.flatnonzero(target.writers >= 0)
        writers, image, kernel = target.writers, target.image, self._shader.kernel
        grid = stages.single_threads(len(drawn), lambda at: self._name(int(writers[drawn[at]])))
        grid = replace(grid, fragments=stages.Fragments(shaded, location, writers[drawn]))
        for machine in stages.without_shader(grid, kernel, image, observers, self._clock):
            pixels = drawn[stages.span(machine.batch), None]
            texel = TexelIndex(pixels % self.width, pixels // self.width)
            channels = target.channels_at(pixels)
            conversion.write(machine, self.ports.end, ONLY_SPACE, image, texel, channels, None)


class _FragmentBatch(StageBatch):
    def __init__(
        self, stage: FragmentStage, choices: DrawChoices, grid: Grid, first_group: int, groups: int
    ) -> None:
        super().__init__(grid, first_group, groups)
        self._stage, self.choices = stage, choices
        self._quads = quads = stage.quads.select(stages.span(self))
        self._x, self._y = quads.pixels()
        self._pixels = self._y * stage.width + self._x
        self._at = stage.raster.interpolate(quads)
        self._triangle = stage.raster.pieces.triangle[quads.piece, None]
        #: The entries of the triangle's vertices, by vertex and quad.
        self._corners = np.moveaxis(stage.vertices.triangles[self._triangle], -1, 0)
        covered, doubtful = quads.covered, quads.doubtful
        self._fate = Fate(covered, covered & ~doubtful, covered | doubtful)
        if stage.ports.tests_early:
            self._fate = self._test_depth(self._fate, self._at.depth, self._at.depth_slack)
        self.helpers = ~self._fate.here

    def input(self, machine: Machine, port: Port) -> Value:
        name, position = port.key
        if cause := self._stage.unfed.get(port.key):
            return undefined(port.dtype, cause.origin())
        if isinstance(name, str) and not name.endswith("Distance"):
            return cast(self.built_in(name)[position], port.dtype)
        given = self._stage.vertices.outputs[port.key]
        if port.interpolation == "flat" or port.dtype.kind != "f":
            return stages.picked(given, self._corners[0])
        weights = self._linear if port.interpolation == "linear" else self._at.perspective

        def mix(*corners: Value) -> Value:
            # In this form a value that all three vertices share comes out exactly.
            first, second, third = (cast(corner, np.float64) for corner in corners)
            mixed = first + weights[..., 1] * (second - first) + weights[..., 2] * (third - first)
            return cast(mixed, port.dtype)

        return guarded(mix)(*(stages.picked(given, corner) for corner in self._corners))

    @cached_property
    def _linear(self) -> Value:
        """The vertices' weights with no correction for perspective."""
        w = self._stage.vertices.outputs["Position", 3][self._corners]
        return self._at.perspective * np.moveaxis(w, 0, -1) * self._at.inverse_w[..., None]

    def built_in(self, name: str) -> Value:
        """Those of fragments are tuples, even of one component."""
        stage, zero = self._stage, np.int64(0)
        if name.startswith("BaryCoord"):
            weights = self._linear if "NoPersp" in name else self._at.perspective
            return tuple(np.moveaxis(weights, -1, 0))
        given = {
            "FragCoord": (self._x + 0.5, self._y + 0.5, self._at.depth, self._at.inverse_w),
            "FrontFacing": (stage.raster.is_front[self._quads.piece, None],),
            "PrimitiveId": (self._triangle % stage.vertices.triangles_per_instance,),
            "HelperInvocation": (self.helpers,),
            "SampleMask": (~self.helpers,),
            "SamplePosition": (np.float64(0.5),) * 2,
            **dict.fromkeys(("SampleId", "Layer", "ViewportIndex", "ViewIndex"), (zero,)),
        }
        return given.get(name) or super().built_in(name)

    def finish(self, machine: Machine, outputs: Mapping[Key, Value]) -> None:
        stage, site = self._stage, self._stage.ports.end
        is_demoted = self.helpers & self._fate.here
        alive = within(machine.mask, ~is_demoted)
        if ("SampleMask", 0) in outputs:
            samples = machine.settled(site, "whether it is kept", outputs["SampleMask", 0])
            alive = alive & (samples & 1 != 0)
        fate = self._fate.where(alive)
        if not stage.ports.tests_early:
            fate = self._test_depth(fate, *self._depth(machine, outputs))
        for location, target in stage.targets.items():
            colour = tuple(outputs.get((location, channel)) for channel in range(4))
            format, causes = target.image.format, stage.store_causes
            channels = storing.channels_of(colour, format, causes, fate.here)
            target.take(self._pixels, self.first_thread, channels, fate)

    def _depth(self, machine: Machine, outputs: Mapping[Key, Value]) -> tuple[Value, Value]:
        """Each fragment's depth, and how far another device's may be from it."""
        if ("FragDepth", 0) not in outputs or not self._stage.depth_test:
            return self._at.depth, self._at.depth_slack
        depth = machine.settled(self._stage.ports.end, "the depth test", outputs["FragDepth", 0])
        slack = self._at.depth_slack + DEPTH_ROUNDING
        return spread(depth, self.shape), np.where(self._quads.covered, slack, 1)

    def _test_depth(self, fate: Fate, depth: Value, slack: Value) -> Fate:
        test, target = self._stage.depth_test, self._stage.depth_target
        if test and target:
            fate = test.apply(self._pixels, depth, slack, fate)
            target.take(self._pixels, self.first_thread, test.stored(depth)[None], fate)
        return fate
