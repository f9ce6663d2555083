"""The vertex stage: reads the indices and the attributes, and shades each vertex once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from slangkit.core.findings import usage_error
from slangkit.simulator import access, runner
from slangkit.simulator.drawing import stages
from slangkit.simulator.drawing.ports import Key, Port, ports_of
from slangkit.simulator.drawing.stages import ONLY_SPACE, StageBatch
from slangkit.simulator.events import Observer, Site
from slangkit.simulator.grid import Grid
from slangkit.simulator.machine import Clock, Machine
from slangkit.simulator.memory import Memory
from slangkit.simulator.propagation import guarded
from slangkit.simulator.values import Value, cast, moved, plain, spread

#: The outputs that decide which pixels a triangle covers.
_PLACING = ("Position", "ClipDistance", "CullDistance")


@dataclass(frozen=True)
class Stream:
    """A tightly packed buffer of indices, or of one attribute."""

    memory: Memory
    dtype: np.dtype[Any]
    components: int = 1
    per_instance: bool = False


@dataclass(frozen=True)
class Geometry:
    """What is drawn."""

    #: By location.
    attributes: Mapping[int, Stream]
    indices: Stream | None
    count: int
    instances: int


@dataclass(frozen=True)
class ShadedVertices:
    #: Each output, with an entry for each vertex that was shaded.
    outputs: Mapping[Key, Value]
    #: For each triangle, in the order of drawing: the entries of its three vertices.
    triangles: Value
    triangles_per_instance: int

    def triangle_name(self, triangle: int) -> str:
        instance, number = divmod(triangle, self.triangles_per_instance)
        is_instanced = len(self.triangles) > self.triangles_per_instance
        return f"triangle {number} of instance {instance}" if is_instanced else f"triangle {number}"


def _read(machine: Machine, site: Site, stream: Stream, element: Value) -> Value:
    """One number of a stream for each lane, through a machine that holds only its memory."""
    offsets = element * stream.dtype.itemsize
    stray = offsets >= stream.memory.size
    if stray.any():
        for observer in machine.observers:
            observer.stray_offset(site, stream.memory, offsets, stray)
    pointer = ONLY_SPACE, offsets, access.NOT_STRAY
    return access.read(machine, site, pointer, stream.dtype, ~stray if stray.any() else None)


class VertexStage:
    def __init__(
        self,
        shader: runner.BoundKernel,
        geometry: Geometry,
        observers: Sequence[Observer],
        clock: Clock,
    ) -> None:
        self._shader, self._geometry = shader, geometry
        self._observers, self._clock = observers, clock
        self._ports = ports_of(shader.kernel)
        self._site = self._ports.start
        self._parts: list[dict[Key, Value]] = []
        #: Each index that is used, and where each corner of each triangle finds its own among them.
        self._used, self._corners = np.unique(self._indices(), return_inverse=True)

    def run(self, apart: bool) -> ShadedVertices:
        used, instances = len(self._used), self._geometry.instances
        grid = stages.single_threads(used * instances, self._name, partial(_VertexBatch, self))
        runner.run_grid(self._shader, grid, self._observers, self._clock, apart)
        keys = [port.key for port in self._ports.outputs] if self._parts else []
        outputs = {key: self._joined([part[key] for part in self._parts]) for key in keys}
        triangles = self._corners + used * np.arange(instances)[:, None]
        return ShadedVertices(outputs, triangles.reshape(-1, 3), len(self._corners) // 3)

    def _indices(self) -> Value:
        """Those of whole triangles. One or two more at the end draw nothing."""
        stream, count = self._geometry.indices, self._geometry.count // 3 * 3
        indices = np.arange(count)
        if stream is None:
            return indices
        grid = stages.single_threads(count, lambda _: "the draw")
        kernel, observers = self._shader.kernel, self._observers
        for machine in stages.without_shader(grid, kernel, stream.memory, observers, self._clock):
            here = indices[stages.span(machine.batch)]
            read = _read(machine, self._site, stream, here[:, None])
            here[:] = machine.settled(self._site, "which vertex is drawn", read).ravel()
        return indices

    def identify(self, threads: Value) -> tuple[Value, Value]:
        """The instance and the index of each of the stage's threads."""
        instance, position = np.divmod(threads, len(self._used))
        return instance, self._used[position]

    def _name(self, thread: int) -> str:
        instance, index = self.identify(thread)
        is_instanced = self._geometry.instances > 1
        return f"vertex {index} of instance {instance}" if is_instanced else f"vertex {index}"

    def attribute(self, machine: Machine, port: Port, instance: Value, index: Value) -> Value:
        location, component = port.key
        stream = self._geometry.attributes.get(int(location))
        if stream is None:
            message = f"the draw has no buffer for the vertex input '{port.name}'"
            raise usage_error(message, self._site.location)
        if (stream.dtype.kind == "f") != (port.dtype.kind == "f"):
            kind = "floats" if port.dtype.kind == "f" else "integers"
            message = f"the vertex input '{port.name}' takes {kind}, but its buffer holds none"
            raise usage_error(message, self._site.location)
        if port.dtype.itemsize == 8:
            component //= 2
        if component >= stream.components:
            return port.dtype.type(component == 3)
        spaces = {int(ONLY_SPACE): stream.memory}
        reader = Machine(machine.kernel, machine.batch, spaces, {}, self._observers, self._clock)
        element = (instance if stream.per_instance else index) * stream.components + component
        value = _read(reader, self._site, stream, element)
        return guarded(lambda data: cast(data, port.dtype))(value)

    def collect(self, machine: Machine, outputs: Mapping[Key, Value]) -> None:
        kept = {}
        for key, value in outputs.items():
            if key[0] in _PLACING:
                value = machine.settled(self._ports.end, "where a triangle lies", value)
            kept[key] = stages.flat(value, machine.batch)
        self._parts.append(kept)

    @staticmethod
    def _joined(parts: list[Value]) -> Value:
        shapes = [plain(part).shape for part in parts]
        return moved(lambda *arrays: np.concatenate(list(map(spread, arrays, shapes))), *parts)


class _VertexBatch(StageBatch):
    def __init__(self, stage: VertexStage, grid: Grid, first_group: int, groups: int) -> None:
        super().__init__(grid, first_group, groups)
        self._stage = stage
        self._instance, self._index = stage.identify(self.rows + first_group)

    def input(self, machine: Machine, port: Port) -> Value:
        name = port.key[0]
        if isinstance(name, int):
            return self._stage.attribute(machine, port, self._instance, self._index)
        counters = {"VertexIndex": self._index, "InstanceIndex": self._instance}
        # The first vertex, the first instance, the draw and the view are all number 0.
        return cast(counters.get(name, np.int64(0)), port.dtype)

    def finish(self, machine: Machine, outputs: Mapping[Key, Value]) -> None:
        self._stage.collect(machine, outputs)
