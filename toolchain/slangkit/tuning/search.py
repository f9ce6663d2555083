"""The search for an operation's fastest right kernel, on one device at one case.

The manifest's kernels go first. Then come the untried parameters that lie nearest to the best so
far, a faster variant's before a slower one's, until the time is up or none is left.
"""

from __future__ import annotations

import statistics
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from slangkit.manifest.model import Values
from slangkit.registry.kernel import TUNED_FROM
from slangkit.registry.project import Progress, no_progress
from slangkit.tuning.bench import timed_cases
from slangkit.tuning.candidates import Candidate, Judge, Verdict
from slangkit.tuning.space import changes_of, distance, operation_of
from slangkit.tuning.timing import Timing
from slangkit.tuning.winners import Origin, Winner
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.running import fit

_FINALISTS, _FINAL_ROUNDS = 3, 3
#: A new kernel must beat the manifest's by this share, and by the spreads, to be worth building.
_LEAST_GAIN = 0.01
#: How slow a variant is taken to be while none of its candidates has run.
_UNKNOWN_SLOWNESS = 2.0


@dataclass(frozen=True)
class Contest:
    operation: str
    case: Values
    #: Each competing kernel's timed test, and all of its tests.
    entrants: dict[Subject, list[Subject]]


def contests(subjects: Sequence[Subject], changes: Values) -> list[Contest]:
    """Earlier winners do not enter, since the search finds them again."""
    own = [subject for subject in subjects if TUNED_FROM not in subject.kernel.attributes]
    found: dict[object, Contest] = {}
    for subject, case in timed_cases(own, changes):
        operation = operation_of(subject.kernel)
        key = (operation, frozenset(case.items()))
        tests = [other for other in own if other.kernel is subject.kernel]
        found.setdefault(key, Contest(operation, case, {})).entrants[subject] = tests
    return list(found.values())


class Search:
    def __init__(self, contest: Contest, judge: Judge, earlier: Sequence[Winner] = ()) -> None:
        """`earlier` winners' parameters are tried with the manifest's, whatever the budget."""
        self.contest, self.judge = contest, judge
        info = judge.runner.devices[judge.device]
        self.candidates = [
            Candidate(subject, tests, changes, None if changes else subject.kernel)
            for subject, tests in contest.entrants.items()
            if not fit.kernel_misfit(subject.kernel, judge.device, info)
            for changes in ({}, *changes_of(subject.kernel))
        ]
        known = [(winner.origin.kernel, winner.changes) for winner in earlier if winner.origin]
        self._first = [
            one
            for one in self.candidates
            if not one.changes or (one.base.kernel.id, one.changes) in known
        ]

    @property
    def tried(self) -> list[Candidate]:
        """Fastest first."""
        return sorted((c for c in self.candidates if c.verdict), key=lambda c: c.seconds)

    def run(self, deadline: float, progress: Progress = no_progress) -> Candidate | None:
        """The winner, which has passed its tests and matched the reference at the timed case."""
        batch = self._first
        while batch:
            self.judge.build(batch)
            for one in batch:
                if one.verdict is None and (batch is self._first or time.monotonic() < deadline):
                    one.verdict = self.judge.examine(one)
                    what = f"tuning {self.contest.operation}"
                    progress(what, len(self.tried), len(self.candidates))
            batch = self._nearest() if time.monotonic() < deadline else []
        while ranked := [one for one in self.tried if one.verdict and one.verdict.timing]:
            if leader := self._final(ranked):
                if not (verdict := self.judge.confirm(leader)).findings:
                    return leader
                leader.verdict = verdict
        return None

    def _nearest(self) -> list[Candidate]:
        timed = [one for one in self.tried if one.verdict and one.verdict.timing]
        leaders = {one.base: one for one in reversed(timed)}

        def promise(one: Candidate) -> tuple[float, int]:
            leader = leaders.get(one.base)
            slowness = leader.seconds / timed[0].seconds if leader else _UNKNOWN_SLOWNESS
            steps = distance(one.changes, leader.changes if leader else {})
            # The checksum shuffles equals, in the same way on every run.
            return steps * slowness, zlib.crc32(one.label.encode())

        untried = (one for one in self.candidates if one.verdict is None)
        runner = self.judge.runner
        return sorted(untried, key=promise)[: runner.project.executor.width(runner.options.jobs)]

    def _final(self, ranked: list[Candidate]) -> Candidate | None:
        """The least of many noisy times is a lucky one, so the best are timed again, in turns."""
        given = next((one for one in ranked if not one.changes), None)
        finalists = list(dict.fromkeys([*ranked[:_FINALISTS], given or ranked[0]]))
        rounds: dict[Candidate, list[Verdict]] = {one: [] for one in finalists}
        names = sorted(one.label for one in finalists)
        for number in range(_FINAL_ROUNDS if len(finalists) > 1 else 0):
            for one in finalists:
                rounds[one].append(self.judge.time_again(one, [number, *names]))
        for one, verdicts in rounds.items():
            if verdicts:
                one.verdict = next((v for v in verdicts if not v.timing), None) or _pooled(verdicts)
        best = min(finalists, key=lambda one: one.seconds)
        if not (timing := best.verdict and best.verdict.timing):
            return None
        if given and (usual := given.verdict and given.verdict.timing):
            margin = max(_LEAST_GAIN, (timing.spread + usual.spread) / 2)
            if best.changes and usual.seconds <= timing.seconds * (1 + margin):
                return given
        return best

    def record(self, winner: Candidate) -> Winner:
        judge, kernel = self.judge, winner.subject().kernel
        info = judge.runner.devices[judge.device]
        return Winner(
            self.contest.operation,
            judge.device,
            info.adapter,
            dict(judge.case),
            kernel.id,
            winner.seconds,
            info.driver,
            Origin.of(winner.base.kernel) if winner.changes else None,
            dict(winner.changes),
        )


def _pooled(verdicts: list[Verdict]) -> Verdict:
    timings: list[Timing] = [verdict.timing for verdict in verdicts if verdict.timing]
    seconds = statistics.median(timing.seconds for timing in timings)
    spread = statistics.median(timing.spread for timing in timings)
    return Verdict(replace(timings[0], seconds=seconds, spread=spread))
