"""Carry out a trial: make the inputs, ask the reference, run the device, judge."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from slangkit.core.findings import Finding, SlangkitError, UsageError
from slangkit.core.workers import announce
from slangkit.devices.catalog import SIMULATOR
from slangkit.verify.cases import inputs
from slangkit.verify.cases.reference import Expected, Reference
from slangkit.verify.cases.reserved import SEED, scale_of
from slangkit.verify.cases.user_code import Transcript, Unanswered
from slangkit.verify.judging import judge, precision
from slangkit.verify.judging.images import as_image_output
from slangkit.verify.judging.output import Circumstances, Output
from slangkit.verify.judging.slots import slots_of
from slangkit.verify.results import WrongMap
from slangkit.verify.running import memory
from slangkit.verify.running.device_run import DeviceRun, run_on_device
from slangkit.verify.running.trial import Evidence, Trial


def execute(trial: Trial) -> Evidence:
    """Whatever goes wrong costs this trial alone, and comes back as its findings."""
    started, transcript = time.monotonic(), Transcript()
    try:
        evidence = _execute(trial, transcript)
    except MemoryError:
        evidence = Evidence(memory.refusal(trial, "the system would not give that much").findings)
    except SlangkitError as error:
        findings = (replace(f, location=f.location or trial.location) for f in error.findings)
        is_users = isinstance(error, (Unanswered, UsageError))
        evidence = Evidence(tuple(findings), answered=not is_users)
    return replace(
        evidence,
        findings=tuple(dict.fromkeys(evidence.findings)),
        printed="".join(transcript.printed),
        seconds=time.monotonic() - started,
    )


def _execute(trial: Trial, transcript: Transcript) -> Evidence:
    memory.require_room(trial)
    run, expected = _run_and_ask(trial, transcript)
    findings = [*run.findings, *expected.warnings]
    if not run.arrays:
        return Evidence(tuple(findings), form=run.form, hash=run.hash)
    reference = Reference(trial.test, trial.bound, run.buffers)
    outputs = [plan.spec.name for plan in trial.bound.outputs]
    unreferenced = [name for name in outputs if name not in expected.arrays]
    witness = _on_simulator(run) if trial.simulated else run
    findings += witness.findings
    if not witness.arrays:
        return Evidence(tuple(findings))
    for name in unreferenced:
        findings += witness.unwritten_findings(name)
        if trial.simulated:
            expected.arrays[name] = witness.arrays[name]
    announce("comparing the outputs")
    found, maps = _judge(run, expected, reference)
    findings += found
    compared = set(expected.arrays)
    if trial.test.check:
        announce("running the check")
        findings += reference.check({name: run.arrays[name] for name in outputs}, transcript)
        compared.update(outputs)
    return Evidence(
        tuple(findings),
        tuple(maps),
        run.form,
        run.hash,
        compared=sum(run.arrays[name].size for name in compared),
        asked=frozenset(transcript.asked),
        arrays=_dumped(run, expected) if trial.dump else {},
    )


def _run_and_ask(trial: Trial, transcript: Transcript) -> tuple[DeviceRun, Expected]:
    """The reference goes first, which spares the device a case that has no answer.

    In a large case it goes last, so that its float64 arrays and the device's copies of the
    buffers are never in memory together.
    """
    announce("making the inputs")
    buffers = inputs.make_buffers(trial.bound, trial.seed, trial.hard, transcript)
    run = None
    if memory.is_large(trial):
        run = run_on_device(trial, buffers)
        buffers = dict(run.buffers)
    announce("running the reference")
    expected = Reference(trial.test, trial.bound, buffers).expected(transcript)
    return run or run_on_device(trial, buffers), expected


def _on_simulator(run: DeviceRun) -> DeviceRun:
    trial = run.trial
    if trial.device == SIMULATOR:
        return run
    bound = replace(trial.bound, launches=trial.simulated)
    return run_on_device(replace(trial, device=SIMULATOR, bound=bound), run.fresh_buffers())


def _judge(
    run: DeviceRun, expected: Expected, reference: Reference
) -> tuple[list[Finding], list[WrongMap]]:
    trial = run.trial
    circumstances = Circumstances(
        trial.location,
        run.buffers,
        run.unwritten,
        is_drawn=SEED in trial.bound.values,
        is_scaled=scale_of(trial.bound.values, trial.test.location) != 1,
        is_hard=bool(trial.hard),
    )
    findings: list[Finding] = []
    maps = []
    sources = precision.imprecisions(run.buffers, trial.bound.launches)
    axes = max((source.axes for source in sources), default=0)
    for plan in trial.bound.buffers:
        name = plan.spec.name
        if name not in expected.arrays:
            continue
        buffer, wanted = run.buffers[name], expected.arrays[name].reshape(-1)
        slots = slots_of(buffer, trial.bound.launches, wanted)
        ask = partial(reference.ask_again, name) if name in expected.from_floats else None
        output = Output(buffer, run.arrays[name].reshape(-1), wanted, plan.tolerance, slots, ask)
        output = replace(output, default=precision.default_for(buffer.dtype, wanted, sources))
        output = as_image_output(output, expected.file_steps.get(name, 0.0), axes)
        found, wrong = judge.judge_output(output, circumstances)
        findings += found
        if wrong:
            maps.append(wrong)
    return findings, maps


def _dumped(run: DeviceRun, expected: Expected) -> dict[str, NDArray[Any]]:
    arrays = {}
    for name in (spec.name for spec in run.trial.test.buffers):
        buffer = run.buffers[name]
        if buffer.role in ("in", "inout"):
            arrays[name] = inputs.elements(buffer)
        if buffer.role != "in":
            arrays[f"{name}.got"] = run.arrays[name]
        if name in expected.arrays:
            arrays[f"{name}.expected"] = expected.arrays[name]
    return arrays
