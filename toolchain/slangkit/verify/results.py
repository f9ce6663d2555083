"""What came of one case of one kernel on one device."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from slangkit.core.findings import Finding, Location, errors
from slangkit.manifest.model import Values

Verdict = Literal["pass", "skip", "fail", "error"]
_ERROR_KINDS = {"compile", "timeout", "crash"}


@dataclass(frozen=True)
class WrongMap:
    """Where an output is wrong: its last axis across, the others down, in at most 64 x 64 cells."""

    buffer: str
    shape: tuple[int, ...]
    #: The rows and columns of elements that one cell covers.
    cell: tuple[int, int]
    #: The share of wrong elements in each cell.
    cells: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Result:
    kernel: str
    device: str
    case: Values
    findings: tuple[Finding, ...] = ()
    #: The test's place in its manifest.
    test: Location | None = None
    seed: int = 0
    adapter: str = ""
    driver: str = ""
    #: The hash of what ran, and what that was: "shipped", or how the device changed it.
    hash: str = ""
    form: str = ""
    seconds: float = 0.0
    maps: tuple[WrongMap, ...] = ()
    #: For a case that exploring drew: which draw, and how to keep and replay it.
    explored: dict[str, str | int] = field(default_factory=dict)
    #: What the user's Python printed.
    printed: str = ""
    #: How many elements were compared with a reference, or shown to a `check`. None if not counted.
    compared: int | None = None

    @property
    def verdict(self) -> Verdict:
        """A wrong result outranks a validator's finding beside it."""
        kinds = {finding.kind for finding in errors(self.findings)}
        if kinds - _ERROR_KINDS - {"unsupported"}:
            return "fail"
        return "error" if kinds & _ERROR_KINDS else "skip" if kinds else "pass"

    @property
    def failed(self) -> bool:
        return self.verdict in ("fail", "error")


def describe_case(case: Values) -> str:
    return " ".join(f"{name}={value}" for name, value in case.items())
