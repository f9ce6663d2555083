"""The questions that a trace answers, and its answers. Like `observations`, they are plain."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from slangkit.core.findings import Location, Note


@dataclass(frozen=True)
class Cell:
    """The bytes of one number in a buffer, or of the texel that holds one."""

    #: What the user calls it, such as `motes[7].age`.
    name: str
    buffer: str
    offset: int
    size: int
    channel: int = 0


class Thread(NamedTuple):
    #: Counts the grids of a run from 0. A dispatch is one, and a draw is several.
    grid: int
    #: As `Grid` numbers them.
    number: int


@dataclass(frozen=True)
class TracedStore:
    thread: Thread
    thread_name: str
    location: Location | None
    calls: tuple[Note, ...]
    is_atomic: bool
    #: For a render target: the location of the fragment shader's output that is stored.
    output: int | None = None


@dataclass(frozen=True)
class Stores:
    """All the stores to one cell."""

    count: int = 0
    #: The last few, in order.
    latest: tuple[TracedStore, ...] = ()


@dataclass(frozen=True)
class WhyRequest:
    """What fed the stores that an earlier run of the same job has found."""

    stores: tuple[tuple[Cell, Stores], ...]
    most_lines: int


@dataclass(frozen=True)
class StepsRequest:
    #: The thread's `SV_DispatchThreadID`.
    thread: tuple[int, int, int]
    most_lines: int


@dataclass(frozen=True)
class TraceLine:
    location: Location | None
    text: str
    #: A value is followed by those that fed it, one level deeper.
    depth: int = 0
