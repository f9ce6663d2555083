"""Candidates, and how each is built, validated and timed on one device.

Every verdict goes into the cache under the hash of all that it depends on. That is the journal:
a search that is run again reads its way back to where it stopped.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from slangkit.core.cache import Cache, key_of
from slangkit.core.findings import Finding, UsageError, errors
from slangkit.core.records import from_data, to_data
from slangkit.core.targets import DEVICE_TARGETS
from slangkit.manifest.model import Values
from slangkit.registry.kernel import Kernel
from slangkit.tuning.bench import bench
from slangkit.tuning.space import varied
from slangkit.tuning.timing import Pace, Timing
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.running.runner import Runner


@dataclass(frozen=True)
class Verdict:
    timing: Timing | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def failed(self) -> bool:
        return any(finding.kind != "unsupported" for finding in self.findings)


@dataclass(eq=False)
class Candidate:
    #: The manifest's kernel that it is made from, under the test that times it.
    base: Subject
    #: Every test of that kernel.
    tests: Sequence[Subject]
    changes: Values = field(default_factory=dict)
    kernel: Kernel | None = None
    verdict: Verdict | None = None

    @property
    def label(self) -> str:
        changes = " ".join(f"{name}={value}" for name, value in self.changes.items())
        return f"{self.base.kernel.id} {changes}".rstrip()

    @property
    def seconds(self) -> float:
        return self.verdict.timing.seconds if self.verdict and self.verdict.timing else float("inf")

    def subject(self, test: Subject | None = None) -> Subject:
        assert self.kernel
        return (test or self.base).with_kernel(self.kernel)


class Judge:
    """Tries candidates on one device, at one case."""

    def __init__(self, runner: Runner, device: str, case: Values, pace: Pace, fresh: bool) -> None:
        self.runner, self.device, self.case = runner, device, case
        self._pace, self._fresh, self._journal = pace, fresh, Cache()
        #: How many verdicts came from the journal.
        self.recalled = 0

    def build(self, candidates: Sequence[Candidate]) -> None:
        """In parallel. One that does not compile has its verdict."""
        project = self.runner.project
        recipes = {
            one: varied(base.recipe, base.id, base.entry, one.changes)
            for one in candidates
            if one.kernel is None and (base := one.base.kernel)
        }
        wanted = {recipe.unit(): (DEVICE_TARGETS[self.device],) for recipe in recipes.values()}
        compiled = project.compile(dict(wanted), "compiling")
        for one, recipe in recipes.items():
            if made := project.kernels_of(recipe, recipe.unit(), compiled[recipe.unit()]):
                one.kernel = made[0]
            else:
                one.verdict = Verdict(findings=project.problems.pop().findings)
        self.runner.build(c.subject(test) for c in candidates if c.kernel for test in c.tests)

    def examine(self, one: Candidate) -> Verdict:
        """Its tests' cases first. Only what passes them is timed."""
        prepared = self.runner.prepare(one.subject(), self.device, self.case)
        if refusals := errors(prepared.result.findings):
            return Verdict(findings=tuple(refusals))
        return self._journalled("examine", one, lambda: self._examine(one))

    def _examine(self, one: Candidate) -> Verdict:
        passed = False
        for test in one.tests:
            for case in test.test.cases:
                verdict = self._validate(one.subject(test), case)
                if verdict.failed:
                    return verdict
                passed |= not verdict.findings
        if not passed and (verdict := self.confirm(one)).findings:
            return verdict
        return self._time(one)

    def confirm(self, one: Candidate) -> Verdict:
        """Compare it with the reference at the timed case itself, which may take long."""
        return self._journalled("confirm", one, lambda: self._validate(one.subject(), self.case))

    def time_again(self, one: Candidate, occasion: object) -> Verdict:
        return self._journalled(occasion, one, lambda: self._time(one))

    def _validate(self, subject: Subject, case: Values) -> Verdict:
        result = self.runner.submit(self.runner.prepare(subject, self.device, case)).result()
        if result.refusals:
            raise UsageError(*result.refusals)
        return Verdict(findings=tuple(errors(result.findings)))

    def _time(self, one: Candidate) -> Verdict:
        measured = bench(self.runner, one.subject(), self.device, self.case, self._pace)
        return Verdict(measured.timing, tuple(errors(measured.findings)))

    def _journalled(
        self, occasion: object, one: Candidate, decide: Callable[[], Verdict]
    ) -> Verdict:
        result = self.runner.prepare(one.subject(), self.device, self.case).result
        disk, options = self.runner.project.disk, self.runner.options
        key = key_of(
            ("tune", occasion, self.device, result.adapter, result.driver),
            (
                result.kernel,
                result.hash,
                self.case,
                options.seed,
                options.timeout,
                repr(self._pace),
            ),
            [disk.digest(path) for test in one.tests for path in test.test.files],
        )
        if not self._fresh and (data := self._journal.get(key)) is not None:
            self.recalled += occasion == "examine"
            return from_data(Verdict, json.loads(data))
        verdict = decide()
        self._journal.put(key, json.dumps(to_data(verdict)).encode())
        return verdict
