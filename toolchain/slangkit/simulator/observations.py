"""What a run can ask the simulator to record, and what comes back.

These are plain records. They cross from a worker to its sender, which never imports NumPy.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from slangkit.simulator.drawing.choices import DrawChoices
from slangkit.simulator.traces import Cell, StepsRequest, Stores, TraceLine, WhyRequest

#: A profile counts in warps of this many threads, as NVIDIA's GPUs have.
WARP = 32


@dataclass(frozen=True)
class ObservationRequest:
    """A device that is not simulated passes over it."""

    coverage: bool = False
    open_pixels: bool = False
    choices: DrawChoices = field(default_factory=DrawChoices)
    #: How far each buffer and image is touched, and how much work the run is.
    footprints: bool = False
    #: With `footprints`: the work after which a run ends as a `timeout`, on any machine alike.
    most_work: int | None = None
    #: Whether a faulty run is made again, to find the calls that led to each fault.
    exact_calls: bool = True
    #: What would let a right device give other results.
    portability: bool = False
    profile: bool = False
    #: Those whose stores are sought.
    cells: tuple[Cell, ...] = ()
    why: WhyRequest | None = None
    steps: StepsRequest | None = None


class Line(NamedTuple):
    #: Absolute.
    file: str
    number: int


class Way(NamedTuple):
    """One way out of a branch in the source."""

    line: Line
    column: int
    #: Tells apart the branches that Slang gives one column, as it does those of `a && b ? c : d`.
    ordinal: int
    #: Of a condition, 0 is true and 1 is false. Of a switch, the default follows the cases.
    choice: int


@dataclass(frozen=True)
class Coverage:
    """How many threads came to each line that has code, and took each way. Many are zero."""

    lines: Mapping[Line, int] = field(default_factory=dict)
    ways: Mapping[Way, int] = field(default_factory=dict)
    #: The digest of each module, with its lines, that these come from.
    modules: frozenset[str] = frozenset()

    def reached(self) -> frozenset[Line | Way]:
        lines = frozenset(line for line, count in self.lines.items() if count)
        return lines | {way for way, count in self.ways.items() if count}

    @staticmethod
    def merged(parts: Iterable[Coverage]) -> Coverage:
        lines: Counter[Line] = Counter()
        ways: Counter[Way] = Counter()
        modules: set[str] = set()
        for part in parts:
            modules |= part.modules
            lines.update(part.lines)
            ways.update(part.ways)
        return Coverage(dict(lines), dict(ways), frozenset(modules))


@dataclass(frozen=True)
class Footprint:
    """What a run touched of one buffer or image, or tried to touch beyond its end."""

    #: The byte after the last one, and how many different bytes were written.
    end: int = 0
    written: int = 0
    is_read: bool = False
    #: The width, height, depth, layers and levels that an image needs for it.
    texels: tuple[int, ...] = (0, 0, 0, 0, 0)


@dataclass(frozen=True)
class Costs:
    """Of a line. An instruction or a request counts once for each warp that makes it."""

    instructions: int = 0
    #: The threads that were active in them, summed.
    active_lanes: int = 0
    #: Accesses to buffers, their 32-byte sectors, and the fewest that could hold the same bytes.
    requests: int = 0
    sectors: int = 0
    ideal_sectors: int = 0
    shared_requests: int = 0
    bank_conflicts: int = 0


@dataclass(frozen=True)
class Observations:
    """Of a run that was cut short too, as far as it came."""

    #: What the kernels' `printf` wrote, which nobody needs to ask for.
    printed: str = ""
    coverage: Coverage | None = None
    #: For each image that was drawn into, a byte for each pixel, which is 1 if it is open.
    open_pixels: Mapping[str, bytes] = field(default_factory=dict)
    footprints: Mapping[str, Footprint] = field(default_factory=dict)
    #: About how many instructions were executed. One counts more if it had very many lanes.
    work: int = 0
    #: With `portability`: whether any arithmetic gave a NaN, which a device need not give or keep.
    makes_nan: bool = False
    #: And the memories in which several threads replace the same byte with atomics.
    contested: frozenset[str] = frozenset()
    profile: Mapping[Line, Costs] | None = None
    stores: Mapping[Cell, Stores] = field(default_factory=dict)
    #: One for each cell of `why`, or for each dispatch that has the thread of `steps`.
    traces: tuple[tuple[TraceLine, ...], ...] = ()
