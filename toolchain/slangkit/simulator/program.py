"""A decoded kernel: blocks of closures over a list of registers, with every call inlined."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from slangkit.simulator.causes import Cause
from slangkit.simulator.events import Site
from slangkit.simulator.memory import Layout
from slangkit.simulator.source_map import SourceMap
from slangkit.simulator.values import Value
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.builder import Builder
    from slangkit.simulator.drawing.ports import Ports
    from slangkit.simulator.machine import Machine

Registers = list[Value]
Step = Callable[["Machine", Registers], None]


class Source(NamedTuple):
    """The instruction that a step carries out."""

    instruction: Instruction
    site: Site
    #: The register of each id, in the call that it lies in.
    ids: Mapping[int, int]
    #: For a step that only copies: each register that it sets, and the one that it reads.
    moves: tuple[tuple[int, int], ...] = ()


@dataclass(eq=False)
class Block:
    steps: list[Step] = field(default_factory=list)
    #: None: the thread is done. One: a jump. Otherwise `selector` chooses: if `cases` is None the
    #: first target when true, else the target of the matching case, or the last by default.
    targets: list[Block] = field(default_factory=list)
    selector: int | None = None
    cases: tuple[Value, ...] | None = None
    site: Site = field(default_factory=lambda: Site(None))
    #: Where its loop is in the source, if it is a loop's header.
    loop: Site | None = None
    #: Registers read before the block writes them, and registers that it writes.
    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)
    #: Its place in the schedule: of all blocks that lanes wait at, the lowest runs next.
    index: int = -1
    #: Sets of registers, as bits of `DecodedKernel.carried`: those that lanes waiting here still
    #: need, and those that the block overwrites.
    needs: int = 0
    clobbers: int = 0
    #: As `source_map` names them: the stretches of the module that it holds, and by target, those
    #: with no steps that a jump there passes over.
    stretches: list[int] = field(default_factory=list)
    skipped: list[list[int]] = field(default_factory=list)
    #: The label of the module's block whose branch ends it.
    label: int = 0


@dataclass(frozen=True)
class Variable:
    """A variable in memory. A pointer's space is its number times 2**32, plus a heap slot."""

    name: str
    storage: str
    layout: Layout
    #: Descriptor set and binding.
    place: tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class DecodedKernel:
    blocks: list[Block]
    #: What the registers hold at the start.
    registers: Registers
    #: The registers that pass from block to block.
    carried: list[int]
    built_ins: dict[int, str]
    variables: list[Variable]
    workgroup_size: tuple[int, ...]
    subgroup_size: int
    #: How many lanes a batch should have, so that memory stays bounded.
    batch_lanes: int
    #: The ways in which it can make an undefined value.
    causes: list[Cause]
    sources: dict[Step, Source]
    source_map: SourceMap
    #: It knows each id's type, and each pointer's layout.
    builder: Builder
    #: The inputs and outputs of a vertex or a fragment shader.
    ports: Ports | None = None

    def instructions_of(self, block: Block) -> Iterator[tuple[Step, Source | None]]:
        """Each step, with its instruction if it is the last step of one."""
        sources = [self.sources.get(step) for step in block.steps]
        for step, source, following in zip(
            block.steps, sources, [*sources[1:], None], strict=False
        ):
            goes_on = source and following and source.instruction is following.instruction
            yield step, None if goes_on else source
