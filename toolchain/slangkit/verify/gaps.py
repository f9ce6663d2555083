"""Kernels of which a run shows nothing: those with no test, and those whose cases all skip."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from slangkit.core.findings import Finding, Note, UsageError, errors
from slangkit.interface.features import FEATURES
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.results import Result
from slangkit.verify.running import fit
from slangkit.verify.running.runner import Runner


def must_be_tested(kernel: Kernel) -> bool:
    """For a shader of any other stage, it is enough that it builds."""
    return kernel.status == "stable" and kernel.stage == "compute"


def never_ran(
    runner: Runner, subjects: Sequence[Subject], results: Sequence[Result]
) -> Iterator[tuple[Kernel, Finding]]:
    """A warning for each stable kernel that skipped every case on the devices it is meant for."""
    by_test: dict[object, list[Result]] = {}
    for result in results:
        by_test.setdefault((result.kernel, result.test), []).append(result)
    users: dict[Kernel, list[Subject]] = {}
    for subject in subjects:
        for kernel in dict.fromkeys(subject.steps):
            users.setdefault(kernel, []).append(subject)
    for kernel, own in users.items():
        if kernel.status != "stable" or kernel.recipe.row.untested:
            continue
        meant = [
            (subject, device, [r for r in by_test.get(subject.key, ()) if r.device == device])
            for subject in own
            for device in runner.devices
            if _is_meant_for(runner, subject, device)
        ]
        seen = [result for _, _, its_results in meant for result in its_results]
        if not seen or any(result.ran for result in seen):
            continue
        if not any(_runs_in_another_shard(runner, *item) for item in meant):
            yield kernel, _all_skipped(kernel, seen)


def _is_meant_for(runner: Runner, subject: Subject, device: str) -> bool:
    """Whether the device is of the kind that the kernels require, and has their features."""
    info = runner.devices[device]
    for kernel, step in zip(subject.steps, subject.test.steps, strict=True):
        lacked = set(kernel.interface.features).intersection(FEATURES).difference(info.features)
        if lacked or fit.stage_misfit(kernel, step) or fit.kernel_misfit(kernel, device, info):
            return False
    return True


def _runs_in_another_shard(
    runner: Runner, subject: Subject, device: str, results: Sequence[Result]
) -> bool:
    """Whether a listed case that this run left out would have reached the device."""
    tried = [result.case for result in results]
    for case in subject.test.cases:
        if case not in tried:
            runner.build([subject])
            with contextlib.suppress(UsageError):
                trial = runner.prepare(subject, device, case).trial
                if trial and any(plan.size for plan in trial.bound.outputs):
                    return True
    return False


def _all_skipped(kernel: Kernel, skips: Sequence[Result]) -> Finding:
    devices = ", ".join(dict.fromkeys(result.device for result in skips))
    reasons = dict.fromkeys(f.message for result in skips for f in errors(result.findings))
    return Finding(
        "untested",
        f"every case of the stable kernel {kernel.id} was skipped on {devices}",
        kernel.location,
        "add a case that runs, or name its device in `requires`",
        tuple(map(Note, reasons)),
        severity="warning",
    )
