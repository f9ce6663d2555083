"""What came of one case of one kernel on one device."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from slangkit.core.findings import Finding, Location, errors
from slangkit.core.records import OMIT_DEFAULT
from slangkit.manifest.model import Values
from slangkit.simulator.observations import Observations

Verdict = Literal["pass", "skip", "fail", "error"]
#: The `form` of a result for which the shipped bytes ran as they are.
SHIPPED = "shipped"
_ERROR_KINDS = {"compile", "timeout", "crash", "usage"}


@dataclass(frozen=True)
class Pictures:
    """A wrong image, made small. Each picture is base64 of red, green and blue bytes, by rows."""

    width: int
    #: The image's format and size, and what the colours stand for.
    about: str
    expected: str
    got: str
    difference: str


@dataclass(frozen=True)
class WrongMap:
    """Where an output is wrong: its last axis across, the others down, in at most 64 x 64 cells."""

    buffer: str
    shape: tuple[int, ...]
    #: The rows and columns of elements that one cell covers.
    cell: tuple[int, int]
    #: The share of wrong elements in each cell.
    cells: tuple[tuple[float, ...], ...]
    #: Only for an image, and only for the HTML report.
    pictures: Pictures | None = field(default=None, metadata=OMIT_DEFAULT)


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
    #: What the kernel and the user's Python printed.
    printed: str = ""
    #: How many elements were compared with a reference, or shown to a `check`. None if not counted.
    compared: int | None = None
    #: For a known failure, the reason that its test's `xfail` gives.
    xfail: str = ""
    #: What the simulator recorded. It has reports of its own, and is not part of the JSON.
    observations: Observations | None = field(default=None, compare=False, repr=False)

    @property
    def verdict(self) -> Verdict:
        """A wrong result outranks a validator's finding beside it. A known failure is a skip."""
        if self.xfail:
            return "skip"
        kinds = {finding.kind for finding in errors(self.findings)}
        if kinds - _ERROR_KINDS - {"unsupported"}:
            return "fail"
        return "error" if kinds & _ERROR_KINDS else "skip" if kinds else "pass"

    @property
    def failed(self) -> bool:
        return self.verdict in ("fail", "error")

    @property
    def has_error(self) -> bool:
        """Whether it did not build or finish, which a wrong result hides from the verdict."""
        return any(finding.kind in _ERROR_KINDS for finding in errors(self.findings))

    @property
    def ran(self) -> bool:
        """Whether it says anything about the kernel. A skip does not, nor does an empty case."""
        return self.failed or bool(self.xfail) or (self.verdict == "pass" and self.compared != 0)

    @property
    def refusals(self) -> list[Finding]:
        """The faults of the test itself, which make the manifest a bad one."""
        return [finding for finding in errors(self.findings) if finding.kind == "usage"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def reason(self) -> str:
        """Why it did not pass, in one line."""
        if self.xfail:
            return f"known failure: {self.xfail}"
        return next((finding.message for finding in errors(self.findings)), "")


def describe_case(case: Values) -> str:
    return " ".join(f"{name}={value}" for name, value in case.items())
