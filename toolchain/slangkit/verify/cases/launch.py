"""One step of a case, with its buffers and images still by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from slangkit.devices.protocol import Comparison, Cull, Program, Sampling, VertexInput

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Launch:
    program: Program
    groups: tuple[int, int, int]
    #: The buffer or image for each used binding, and one for each slot of an array or a heap.
    #: One may stand in several places.
    bindings: Mapping[str, tuple[str, ...]]
    #: Every constant by block, then by field, in the field's dtype and shape.
    constants: Mapping[str, Mapping[str, NDArray[Any]]]
    #: Only the specialization constants that leave their defaults.
    specialize: Mapping[str, int | float] = field(default_factory=dict)
    #: By name, slot by slot. A combined image and sampler stands both here and in `bindings`.
    samplers: Mapping[str, tuple[Sampling, ...]] = field(default_factory=dict)
    #: If given, `program` is a fragment shader, `groups` is (1, 1, 1), and the step is a draw.
    draw: Drawing | None = None
    #: The buffers that pointers may reach, by the names in their addresses (`core/addresses.py`).
    addressed: Mapping[str, str] = field(default_factory=dict)

    @property
    def stages(self) -> tuple[Launch, ...]:
        """Itself, after a draw's vertex shader."""
        return (self.draw.vertex, self) if self.draw else (self,)

    @property
    def written(self) -> set[str]:
        """The buffers and images that it can write."""
        names = set(filter(None, (*self.draw.targets, self.draw.depth) if self.draw else ()))
        for stage in self.stages:
            writable = (b.name for b in stage.program.interface.bindings if b.writable)
            names.update(name for variable in writable for name in stage.bindings.get(variable, ()))
        return names

    def renamed(self, names: Mapping[str, str]) -> Launch:
        """The same launch on other buffers and images."""
        bindings = {key: tuple(names[name] for name in of) for key, of in self.bindings.items()}
        if (draw := self.draw) is not None:
            draw = replace(
                draw,
                vertex=draw.vertex.renamed(names),
                inputs={at: (names[name], layout) for at, (name, layout) in draw.inputs.items()},
                targets=tuple(name and names[name] for name in draw.targets),
                indices=draw.indices and names[draw.indices],
                depth=draw.depth and names[draw.depth],
            )
        addressed = {known_as: names[name] for known_as, name in self.addressed.items()}
        return replace(self, bindings=bindings, draw=draw, addressed=addressed)


@dataclass(frozen=True)
class Drawing:
    """The rest of a draw, as the device's `DrawState` and `Draw` describe it."""

    #: The vertex program with its own bindings, constants and samplers.
    vertex: Launch
    #: By location: a buffer's name, and how it is read.
    inputs: Mapping[int, tuple[str, VertexInput]]
    #: Images by location; None where the fragment shader's output is not kept.
    targets: tuple[str | None, ...]
    #: How many vertices to draw; with `indices`, how many of those.
    count: int
    instances: int = 1
    indices: str | None = None
    depth: str | None = None
    depth_compare: Comparison = "less"
    cull: Cull = "none"
