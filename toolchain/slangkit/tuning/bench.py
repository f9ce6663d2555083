"""Which cases are timed, and the record of each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from slangkit.core.findings import Finding, errors, suggest, usage_error
from slangkit.devices.catalog import TRAITS
from slangkit.manifest.model import Value, Values
from slangkit.tuning.timing import Pace, Timing, measure
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.running.runner import Runner


@dataclass(frozen=True)
class Measurement:
    kernel: str
    device: str
    adapter: str
    driver: str
    case: dict[str, Value]
    #: None if `findings` stopped it.
    timing: Timing | None = None
    #: The work in one run, by the manifest.
    bytes: float | None = None
    flops: float | None = None
    #: The hash of the shipped artifact.
    hash: str = ""
    findings: tuple[Finding, ...] = ()

    @property
    def failed(self) -> bool:
        return any(finding.kind != "unsupported" for finding in errors(self.findings))

    def rate(self, work: float | None) -> float | None:
        return work / self.timing.seconds if work and self.timing else None


def open_devices(runner: Runner, names: Sequence[str]) -> None:
    """Those devices, or every one that is there and is timed by default."""
    timed = [name for name, traits in TRAITS.items() if not traits.is_simulated]
    if not set(names) <= set(timed):
        raise usage_error("the simulator cannot be timed", hint=suggest("", timed))
    defaults = [name for name in timed if TRAITS[name].is_timed_by_default]
    runner.open(names or defaults, required=bool(names))
    if not runner.devices:
        raise usage_error("there is no device to time on", hint=runner.missing[defaults[0]].hint)


def timed_cases(subjects: Sequence[Subject], changes: Values) -> list[tuple[Subject, Values]]:
    """Each `bench` case; for a kernel that has none, the last case of its first test."""
    found = [(s, case) for s in subjects if s.test.bench for case in s.test.bench.cases]
    covered = {subject.kernel for subject, _ in found}
    for subject in subjects:
        if subject.kernel not in covered:
            covered.add(subject.kernel)
            found.append((subject, subject.test.cases[-1]))
    known = {name for _, case in found for name in case}
    for name in changes.keys() - known if found else ():
        raise usage_error(f"no timed case has a value '{name}'", hint=suggest(name, known))
    changed = [(s, {name: changes.get(name, v) for name, v in case.items()}) for s, case in found]
    return list({(s, tuple(case.items())): (s, case) for s, case in changed}.values())


def bench(runner: Runner, subject: Subject, device: str, case: Values, pace: Pace) -> Measurement:
    """Time one case of a built subject. Nothing else may run on the device meanwhile."""
    prepared = runner.prepare(subject, device, case)
    result, trial = prepared.result, prepared.trial
    record = Measurement(result.kernel, device, result.adapter, result.driver, dict(case))
    if trial is None or errors(result.findings):
        return replace(record, findings=result.findings)
    found = runner.pools[device].run(partial(measure, trial, pace)).result()
    if not isinstance(found, Timing):
        return replace(record, findings=found)
    stated = subject.test.bench
    moved, flops = (
        expression.count(trial.bound.values) if expression else None
        for expression in (stated and stated.bytes, stated and stated.flops)
    )
    return replace(record, timing=found, bytes=moved, flops=flops, hash=result.hash)
