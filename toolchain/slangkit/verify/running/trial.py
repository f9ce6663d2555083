"""One case on one device: all that a worker is told, and all that it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from slangkit.core.findings import Finding, Location
from slangkit.core.replay import Signature
from slangkit.manifest.model import Test
from slangkit.simulator.observations import ObservationRequest, Observations
from slangkit.verify.cases.binding import Bound
from slangkit.verify.results import WrongMap


@dataclass(frozen=True)
class Question:
    """What a trace is to show: why an element has its value, or else a thread's steps."""

    element: str
    thread: tuple[int, int, int] | None
    most_lines: int


@dataclass(frozen=True)
class Trial:
    test: Test
    bound: Bound
    device: str
    #: Where findings about the outputs point: the kernel's entry point.
    location: Location
    seed: int = 0
    hard: tuple[str, ...] = ()
    timeout: float = 60.0
    subgroup_size: int = 32
    #: The same case on SPIR-V, where the simulator is the reference or tells a draw's leeway.
    simulated: Bound | None = None
    #: With `gradient_of`: the forward kernel's case, on the simulator.
    forward: Trial | None = None
    #: Whether the evidence is to hold the case's arrays.
    dump: bool = False
    question: Question | None = None
    observe: ObservationRequest = field(default_factory=ObservationRequest)
    #: With `--watch`: the state of the user's Python and stored arrays, by path.
    files: dict[str, Signature] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    findings: tuple[Finding, ...] = ()
    maps: tuple[WrongMap, ...] = ()
    form: str = ""
    hash: str = ""
    seconds: float = 0.0
    #: False if the user's fill or reference raised, or gave something that does not fit.
    answered: bool = True
    #: How many output elements were compared with a reference, or shown to a `check`.
    compared: int | None = None
    #: What the user's fills, reference and `check` printed.
    printed: str = ""
    #: The names in those functions' signatures. None if not all of the functions were reached.
    asked: frozenset[str] | None = None
    #: With `Trial.dump`: each input `x` as it started, and `y.got` and `y.expected` for outputs.
    arrays: dict[str, Any] = field(default_factory=dict)
    observations: Observations = field(default_factory=Observations)
