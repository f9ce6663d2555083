"""Scan kernels: search each on the simulator, weigh what shows, then compare other devices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from slangkit.build.artifacts import Artifact
from slangkit.core.findings import (
    Finding,
    Note,
    SlangkitError,
    UsageError,
    errors,
    suggest,
    usage_error,
)
from slangkit.core.workers import Worker
from slangkit.devices.catalog import SIMULATOR
from slangkit.manifest.model import Test, Values
from slangkit.registry.kernel import Kernel
from slangkit.scanning.code.facts import Facts, read_facts
from slangkit.scanning.domains import DomainOfTest, Guessed
from slangkit.scanning.drafts import Data
from slangkit.scanning.draws import ScanDraw, Simulation, Suspect, why_unportable
from slangkit.scanning.guesses import CONTENTS, STYLES
from slangkit.scanning.overruns import overruns
from slangkit.scanning.search import DrawSearch
from slangkit.scanning.shapes import draft
from slangkit.scanning.weighing import Ruling, Scales
from slangkit.simulator.observations import Coverage
from slangkit.verify.cases.built import built_values
from slangkit.verify.cases.reserved import RESERVED
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.results import Result
from slangkit.verify.running import fit
from slangkit.verify.running.runner import Runner
from slangkit.verify.running.verdicts import settle

_READING_SECONDS = 300.0


@dataclass(frozen=True)
class Scanned:
    """What came of one kernel, or of one of its tests."""

    kernel: Kernel
    #: Those with a `guess` or a failure are shrunk. The rest are the clean draws that were kept.
    results: Sequence[Result]
    draws: int = 0
    coverage: Coverage = field(default_factory=Coverage)
    #: The clean cases, as a test whose reference is the simulator.
    clean: Subject | None = None
    #: That test as a manifest holds it, for a kernel that had none.
    drafted: Data | None = None
    #: Why another device may rightly give other results.
    may_differ: str = ""
    #: The cases of its own test that have such a reason of their own, each with it.
    unportable: Sequence[tuple[Values, str]] = ()


def scan(
    runner: Runner,
    kernels: Sequence[Kernel],
    subjects: Sequence[Subject],
    given: Values | None = None,
    wants_tests: bool = False,
) -> Iterator[Scanned]:
    """In the order of `kernels`. With a `given` case, only that one is reported."""
    wants_tests |= len(runner.devices) > 1
    tested = {kernel: [one for one in subjects if one.kernel is kernel] for kernel in kernels}
    runner.build([*subjects, *(_bare(kernel) for kernel in kernels if not tested[kernel])])
    built = {one.kernel: one for one in runner.artifacts if one.target == "spirv"}
    untested: Sequence[Subject | None] = [None]
    futures = [
        runner.pools[SIMULATOR].run(
            _KernelScan(runner, kernel, built.get(kernel), subject, given, wants_tests)
        )
        for kernel in kernels
        for subject in tested[kernel] or untested
    ]
    for future in futures:
        yield _compared(runner, future.result())


def _bare(kernel: Kernel) -> Subject:
    """Enough of a subject to have its kernel built."""
    return Subject(Test(kernel.id, kernel.location, (), (), ()), kernel, (kernel,))


@dataclass(frozen=True)
class _KernelScan:
    runner: Runner
    kernel: Kernel
    artifact: Artifact | None
    subject: Subject | None
    given: Values | None
    wants_tests: bool

    def __call__(self, worker: Worker) -> Scanned:
        kernel, artifact, info = self.kernel, self.artifact, self.runner.devices[SIMULATOR]
        if artifact is None:
            return self._ended(*filter(None, [fit.kernel_misfit(kernel, SIMULATOR, info)]))
        if not artifact.exists:
            return self._ended(*artifact.findings)
        code, taken = artifact.product.lines or artifact.product.code, list(built_values(kernel))
        try:
            facts = worker.call(
                read_facts, code, artifact.interface, taken, timeout=_READING_SECONDS
            )
            scanned = self._search(facts, Simulation(self.runner, worker))
        except UsageError as error:
            if self.subject or self.given is not None:
                return self._ended(*error.findings)
            message = f"the scan could not make up a test: {error.findings[0].message}"
            return self._ended(Finding("unsupported", message, kernel.location))
        except SlangkitError as error:
            return self._ended(*(replace(one, location=kernel.location) for one in error.findings))
        if objections := errors(artifact.findings):
            return replace(scanned, results=[*self._ended(*objections).results, *scanned.results])
        return scanned

    def _ended(self, *findings: Finding) -> Scanned:
        return Scanned(self.kernel, [Result(self.kernel.id, SIMULATOR, {}, findings)])

    def _search(self, facts: Facts, simulation: Simulation) -> Scanned:
        domain: Guessed | DomainOfTest
        if self.subject:
            domain = DomainOfTest(self.subject, simulation)
        else:
            domain = Guessed(self.kernel, facts, simulation)
        search = DrawSearch(domain, f"{self.runner.options.seed} {self.kernel.name}")
        only = self._only(search)
        search.explore()
        if not search.kept:
            return self._never_ran(search)
        scales = Scales(search, self.kernel, facts, self.runner.options.subgroup_size)
        if isinstance(domain, Guessed):
            scales.add(overruns(search, domain))
        results = _findings(search, scales, only)
        clean = [d for d in ([only] if only else search.kept) if d.is_clean]
        crashed = [d for d in search.draws if d.result.verdict == "error" and not d.suspects]
        results = [draw.result for draw in (*clean, *crashed[:1])] + results
        if not results:
            message = "no draw came to its end within the work that a scan gives it"
            results = [*self._ended(Finding("unsupported", message, self.kernel.location)).results]
        if self.subject:
            results = [self._settled(result) for result in results]
        scanned = Scanned(self.kernel, results, len(search.draws), search.coverage)
        if not self.wants_tests:
            return scanned
        scanned = replace(scanned, may_differ=_may_differ(self.kernel, facts))
        if isinstance(domain, DomainOfTest):
            cases = [draw.case for draw in clean if domain.is_stated(draw.case)]
            reasons = (why_unportable(domain.run(case, is_patient=True), facts) for case in cases)
            unportable = [pair for pair in zip(cases, reasons, strict=True) if pair[1]]
            return replace(scanned, clean=domain.subject.with_cases(cases), unportable=unportable)
        if drafted := draft(search, domain, only):
            may_differ = scanned.may_differ or drafted.may_differ
            return replace(
                scanned, clean=drafted.subject, drafted=drafted.data, may_differ=may_differ
            )
        return scanned

    def _only(self, search: DrawSearch) -> ScanDraw | None:
        """The given case. What it leaves out comes from the first that the scan would try."""
        if self.given is None:
            return None
        domain = search.domain
        first = next(domain.planned())
        known = {*first, *RESERVED}
        if isinstance(domain, Guessed):
            known |= {CONTENTS, *domain.lengths()}
        for name in sorted(self.given.keys() - known):
            raise usage_error(f"{self.kernel.id} has no value '{name}'", hint=suggest(name, known))
        if (style := self.given.get(CONTENTS, STYLES[0])) not in STYLES:
            raise usage_error(f"unknown {CONTENTS} '{style}'", hint=suggest(str(style), STYLES))
        for name, value in self.given.items():
            if type(first.get(name)) is int and not isinstance(value, int):
                raise usage_error(f"'{name}' must be a whole number, but is '{value}'")
        case = {**{k: v for k, v in first.items() if k not in RESERVED}, **self.given}
        if domain.allowed(case) != case:
            raise usage_error(
                f"{self.kernel.id} cannot be scanned with this case",
                hint="it must meet the kernel's `requires`, and launch 1 to 65,536 threads",
            )
        return search.attempt(case)

    def _never_ran(self, search: DrawSearch) -> Scanned:
        if search.draws:
            return Scanned(self.kernel, [search.draws[0].result])
        message = "the scan found no case that meets its `requires` and launches a thread"
        return self._ended(Finding("unsupported", message, self.kernel.location))

    def _settled(self, result: Result) -> Result:
        """A test's `xfail` excuses what it names. A pass may only lack the reference."""
        assert self.subject
        return settle(result, self.subject, None, False) if result.failed else result


def _findings(search: DrawSearch, scales: Scales, only: ScanDraw | None) -> list[Result]:
    """A result for each shrunk case, with all that it shows of one severity."""
    rulings, results = scales.rulings(), []
    for is_fault in (True, False):
        left = [suspect for suspect, ruling in rulings.items() if ruling.is_fault == is_fault]
        left = [suspect for suspect in left if only is None or suspect in only.suspects]
        while left:
            draw = only or scales.example(left[0])
            if only is None and left[0].kind != "timeout":
                draw = search.shrink(left[0], draw)
            shown = [suspect for suspect in left if suspect in draw.suspects]
            left = [suspect for suspect in left if suspect not in shown]
            if is_fault:
                results.append(_failure(search, draw, {s: rulings[s] for s in shown}))
            else:
                guesses = {s: rulings[s].guess or scales.contrast(s, draw) for s in shown}
                results.append(_precondition(draw, guesses))
    return results


def _failure(search: DrawSearch, draw: ScanDraw, rulings: Mapping[Suspect, Ruling]) -> Result:
    findings = [draw.suspects[suspect] for suspect in rulings]
    if all(finding.kind != "timeout" for finding in findings):
        # The run that finds the calls may put a finding on another line.
        exact = errors(search.domain.run(draw.case, is_final=True).result.findings)
        others = draw.suspects.keys() - rulings.keys()
        about = {(suspect.kind, suspect.memory) for suspect in rulings}
        if not any((suspect.kind, suspect.memory) in about for suspect in others):
            findings = [one for one in exact if (one.kind, one.memory) in about] or findings
    reasons = {suspect.memory: ruling.guess for suspect, ruling in rulings.items() if ruling.guess}
    findings = [
        replace(one, notes=(*one.notes, Note(reasons[one.memory])))
        if one.memory in reasons
        else one
        for one in findings
    ]
    return replace(draw.result, findings=tuple(findings))


def _precondition(draw: ScanDraw, guesses: Mapping[Suspect, str]) -> Result:
    findings = []
    for suspect, guess in guesses.items():
        finding = draw.suspects[suspect]
        hint = "if callers never do this, say so with `requires`, or give the kernel a test"
        notes = (*finding.notes, Note(guess))
        findings.append(replace(finding, severity="warning", notes=notes, hint=hint))
    guessed: dict[str, str | int] = {"guess": "; ".join(dict.fromkeys(guesses.values()))}
    return replace(draw.result, findings=tuple(findings), explored=guessed)


def _may_differ(kernel: Kernel, facts: Facts) -> str:
    if "subgroups" in kernel.interface.features:
        return "the kernel uses subgroups, whose size may differ between the devices"
    if facts.takes_tickets:
        return "the kernel uses what its atomics return, which depends on the order of its threads"
    return ""


def _compared(runner: Runner, scanned: Scanned) -> Scanned:
    """With the results of its clean cases on the other devices."""
    subject = scanned.clean
    devices = [device for device in runner.devices if device != SIMULATOR]
    if subject is None or not devices:
        return scanned
    work = [(subject, device, case) for device in devices for case in subject.test.cases]
    results = [_excused(result, scanned) for result in runner.run(work)]
    return replace(scanned, results=[*scanned.results, *results])


def _excused(result: Result, scanned: Scanned) -> Result:
    findings = errors(result.findings)
    result = replace(result, findings=tuple(findings))
    if scanned.drafted:
        result = replace(result, test=None)
    own = (reason for case, reason in scanned.unportable if case == result.case)
    reason = next(own, scanned.may_differ)
    if not reason or {finding.kind for finding in findings} != {"mismatch"}:
        return result
    note = Note(reason)
    warnings = (replace(one, severity="warning", notes=(*one.notes, note)) for one in findings)
    return replace(result, findings=tuple(warnings), explored={"guess": reason})
