"""One case on the simulator, and what came of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from slangkit.core.findings import Finding, errors
from slangkit.core.workers import Worker
from slangkit.devices.catalog import SIMULATOR
from slangkit.manifest.model import Values
from slangkit.scanning.code.facts import Facts
from slangkit.simulator.observations import Coverage, ObservationRequest, Observations
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.results import Result
from slangkit.verify.running.runner import Runner, conclude, gather

#: The work after which a draw is given up as too large. It takes a second or two.
MOST_WORK = 150_000
#: The kinds of finding that a guess can bring about.
SUSPECTED = (
    *("out-of-bounds", "race", "uninitialized", "undefined", "misaligned"),
    *("divergent-barrier", "assertion", "timeout", "unwritten", "input-modified"),
)


class Suspect(NamedTuple):
    """What stays the same when a finding shows again in another draw."""

    kind: str
    file: str
    line: int
    memory: str

    @classmethod
    def of(cls, finding: Finding) -> Suspect:
        place = finding.location
        return cls(
            finding.kind, place.file if place else "", place.line if place else 0, finding.memory
        )


@dataclass(frozen=True, eq=False)
class ScanDraw:
    case: Values
    #: With what the judge found, and without what a validator says of the artifact.
    result: Result
    observations: Observations = field(default_factory=Observations)

    @property
    def suspects(self) -> Mapping[Suspect, Finding]:
        found = (one for one in reversed(errors(self.result.findings)) if one.kind in SUSPECTED)
        return dict(reversed({Suspect.of(finding): finding for finding in found}.items()))

    @property
    def is_clean(self) -> bool:
        return self.result.verdict == "pass"

    @property
    def is_cut_short(self) -> bool:
        """Whether it did not come to its end, and so says nothing about what it did not show."""
        kinds = {finding.kind for finding in errors(self.result.findings)}
        return "timeout" in kinds or not kinds.issubset(SUSPECTED)

    @property
    def coverage(self) -> Coverage:
        return self.observations.coverage or Coverage()


def why_unportable(draw: ScanDraw, facts: Facts) -> str:
    """Why a right device may give other results than this patient draw. Empty if it may not."""
    if draw.observations.makes_nan:
        return "this case computes a NaN on sim, where a device may give any number"
    for name in sorted(draw.observations.contested):
        if name not in facts.traffic or not facts.traffic[name].swaps_floats:
            return f"several threads replace one element of '{name}', in an order that is not fixed"
    return ""


@dataclass(frozen=True)
class Simulation:
    """The runner, and the one worker on which a kernel's draws run in turn."""

    runner: Runner
    worker: Worker

    def run(
        self, subject: Subject, case: Values, is_final: bool = False, is_patient: bool = False
    ) -> ScanDraw:
        """A final run finds the calls behind each fault.

        A patient one has only a time limit, and notes what another device may do otherwise.
        """
        prepared = self.runner.prepare(subject, SIMULATOR, case)
        if prepared.trial is None:
            return ScanDraw(case, prepared.result)
        request = ObservationRequest(
            coverage=True,
            footprints=True,
            most_work=None if is_patient else MOST_WORK,
            exact_calls=is_final,
            portability=is_patient,
        )
        evidence = gather(replace(prepared.trial, observe=request), self.worker)
        # The judge's warnings are about a tolerance, which is ours here.
        evidence = replace(evidence, findings=tuple(errors(evidence.findings)))
        result = conclude(replace(prepared.result, findings=()), evidence)
        return ScanDraw(case, result, evidence.observations)
