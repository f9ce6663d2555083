"""Carry out a trial: make the inputs, ask the reference, run the device, judge."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from slangkit.core.findings import Finding, Note, SlangkitError, UsageError
from slangkit.core.workers import announce
from slangkit.devices.catalog import SIMULATOR
from slangkit.devices.protocol import Buffer
from slangkit.interface.packing import field_of
from slangkit.verify.cases import inputs, records
from slangkit.verify.cases.launch import Launch
from slangkit.verify.cases.plans import BufferPlan
from slangkit.verify.cases.reference import Expected, Reference
from slangkit.verify.cases.reserved import SEED, scale_of
from slangkit.verify.cases.user_code import Transcript, Unanswered, forget_if_edited
from slangkit.verify.judging import drawn, judge, precision, unordered
from slangkit.verify.judging.images import ImageOutput, as_image_output
from slangkit.verify.judging.output import Change, Circumstances, Output
from slangkit.verify.judging.slots import explain_strides, slots_of
from slangkit.verify.results import WrongMap
from slangkit.verify.running import memory
from slangkit.verify.running.device_run import DeviceRun, run_on_device, run_on_simulator
from slangkit.verify.running.forward import ForwardKernel
from slangkit.verify.running.leeway import Leeway
from slangkit.verify.running.tracing import answer
from slangkit.verify.running.trial import Evidence, Trial


def execute(trial: Trial) -> Evidence:
    """Whatever goes wrong costs this trial alone, and comes back as its findings."""
    started, transcript = time.monotonic(), Transcript()
    forget_if_edited(trial.files)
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
        findings=tuple(dict.fromkeys(explain_strides(evidence.findings, trial.bound))),
        printed=evidence.observations.printed + "".join(transcript.printed),
        seconds=time.monotonic() - started,
    )


def _execute(trial: Trial, transcript: Transcript) -> Evidence:
    memory.require_room(trial)
    deadline = time.monotonic() + trial.timeout
    run, expected = _run_and_ask(trial, transcript)
    evidence = _weigh(run, expected, transcript, Leeway(run, deadline))
    observations = run.observations
    if trial.question:
        announce("tracing")
        observations = replace(observations, traces=answer(trial.question, run, expected.arrays))
    return replace(evidence, observations=observations)


def _weigh(run: DeviceRun, expected: Expected, transcript: Transcript, leeway: Leeway) -> Evidence:
    trial = run.trial
    findings = [*run.findings, *expected.warnings]
    if not run.after:
        return Evidence(tuple(findings), form=run.form, hash=run.hash)
    reference = Reference(trial.test, trial.bound, run.buffers)
    outputs = [plan.spec.name for plan in trial.bound.outputs]
    unreferenced = [name for name in outputs if name not in expected.arrays]
    asks_simulator = trial.test.reference == SIMULATOR
    witness = run_on_simulator(run, trial) if asks_simulator and trial.device != SIMULATOR else run
    findings += witness.findings
    if not witness.after:
        return Evidence(tuple(findings))
    for name in unreferenced:
        findings += witness.unwritten_findings(name)
        if asks_simulator:
            expected.arrays[name] = witness.arrays[name]
    if asks_simulator:
        counters = [plan.counter for plan in trial.bound.outputs if plan.counter]
        expected.arrays |= {name: witness.arrays[name] for name in counters}
    announce("comparing the outputs")
    found, maps = _judge(run, expected, reference, leeway)
    findings += found
    compared = set(expected.arrays)
    if trial.test.check:
        announce("running the check")
        own = Transcript(printed=transcript.printed)
        findings += reference.check({name: run.arrays[name] for name in outputs}, own)
        transcript.asked |= own.asked
        compared |= own.asked.intersection(outputs)
        findings += _unjudged(trial, compared)
    return Evidence(
        tuple(findings),
        tuple(maps),
        run.form,
        run.hash,
        compared=sum(_count(plan) for plan in trial.bound.buffers if plan.spec.name in compared),
        asked=frozenset(transcript.asked),
        arrays=_dumped(run, expected, leeway) if trial.dump else {},
    )


def _unjudged(trial: Trial, compared: Collection[str]) -> list[Finding]:
    """The outputs that neither the reference gives nor the check asks for."""
    check = trial.test.check
    assert check
    return [
        Finding(
            "untested",
            f"nothing judges the output '{plan.spec.name}'",
            check.location,
            f"name it among the parameters of {check.name}(), or give it `role: scratch`",
            severity="warning" if compared else "error",
        )
        for plan in trial.bound.outputs
        if plan.spec.name not in compared and not plan.is_hidden
    ]


def _count(plan: BufferPlan) -> int:
    """All that it has room for, since an empty list is a result too."""
    return math.prod(plan.shape)


def _run_and_ask(trial: Trial, transcript: Transcript) -> tuple[DeviceRun, Expected]:
    """The reference goes first, which spares the device a case that has no answer.

    In a large case it goes last, so that its float64 arrays and the device's copies of the
    buffers are never in memory together.
    """
    announce("making the inputs")
    buffers = inputs.make_buffers(trial.bound, trial.seed, trial.hard, transcript)
    if trial.forward:
        forward = ForwardKernel(trial, buffers, transcript)
        backward = run_on_device(trial, forward.saved)
        stored = Reference(trial.test, trial.bound, forward.saved).expected(transcript)
        return backward, forward.with_gradients(stored, backward) if backward.after else stored
    run = None
    if memory.is_large(trial):
        run = run_on_device(trial, buffers)
        buffers = dict(run.buffers)
    announce("running the reference")
    expected = Reference(trial.test, trial.bound, buffers).expected(transcript)
    return run or run_on_device(trial, buffers), expected


def _circumstances(run: DeviceRun) -> Circumstances:
    trial = run.trial
    filled = (buffer for buffer in run.buffers.values() if buffer.role in ("in", "inout"))
    starts = [part for buffer in filled for part in records.split(buffer)]
    owners = {part.spec.name: plan.spec.name for plan in trial.bound.buffers for part in plan.parts}
    return Circumstances(
        trial.location,
        {part.name: part for part in starts},
        lambda part: run.unwritten(owners[part], part),
        is_drawn=SEED in trial.bound.values,
        is_scaled=scale_of(trial.bound.values, trial.test.location) != 1,
        is_hard=bool(trial.hard),
        addressed=tuple(run.buffers),
        stores_to=run.stores_to,
    )


def _judge(
    run: DeviceRun, expected: Expected, reference: Reference, leeway: Leeway
) -> tuple[list[Finding], list[WrongMap]]:
    trial, circumstances = run.trial, _circumstances(run)
    findings: list[Finding] = []
    maps, is_blank = [], trial.test.reference == SIMULATOR
    for plan in trial.bound.buffers:
        name = plan.spec.name
        if name not in expected.arrays:
            continue
        after, wanted = run.after[name], expected.arrays[name]
        if plan.is_list and len(wanted) != after.shape[0]:
            counted = int(run.arrays[plan.counter])
            findings.append(judge.wrong_length(after, counted, len(wanted), trial.location))
            continue
        ask = reference.ask_again if name in expected.from_floats else None
        sources = precision.reaching(name, run.imprecisions, trial.bound.launches)
        for output in _outputs(plan, after, wanted, trial.bound.launches, ask):
            default = precision.default_for(output.dtype, output.expected, sources)
            output = replace(output, default=default or expected.tolerances.get(name))
            output = as_image_output(output, expected.file_steps.get(name, 0.0), sources)
            if isinstance(output, ImageOutput) and trial.test.has_draws:
                found, wrong = drawn.judge_drawn(output, circumstances, leeway.widening(name))
                is_blank = is_blank and not drawn.drawn_pixels(output, circumstances).any()
            else:
                found, wrong = judge.judge_output(output, circumstances)
                is_blank = False
            if note := expected.notes.get(name):
                found = [_with_note(finding, note) for finding in found]
            findings += found
            if wrong:
                maps.append(wrong)
    if is_blank and trial.test.has_draws and not (findings or circumstances.is_drawn):
        findings.append(drawn.nothing_drawn(trial.test.location))
    return findings, maps


def _with_note(finding: Finding, note: Note) -> Finding:
    return replace(finding, notes=(*finding.notes, note)) if finding.kind == "mismatch" else finding


def _outputs(
    plan: BufferPlan,
    after: Buffer,
    wanted: NDArray[Any],
    launches: Sequence[Launch],
    ask: Callable[[str, str, Change], NDArray[Any]] | None,
) -> list[Output]:
    """One for a plain buffer, and one for each field of records."""
    outputs = []
    for part, own in zip(records.split(after), plan.parts, strict=True):
        field = part.field.name if isinstance(part, records.FieldBuffer) else ""
        got, expected = inputs.elements(part).reshape(-1), field_of(wanted, field).reshape(-1)
        if isinstance(part, records.FieldBuffer) and part.field.boolean:
            expected = (expected != 0).astype(got.dtype)
        slots = slots_of(part, launches, expected)
        again = partial(ask, after.name, field) if ask else None
        outputs.append(Output(part, got, expected, own.tolerance, slots, again))
    return unordered.aligned(outputs) if plan.is_unordered else outputs


def _dumped(run: DeviceRun, expected: Expected, leeway: Leeway) -> dict[str, NDArray[Any]]:
    arrays = {}
    for name in (spec.name for spec in run.trial.test.buffers):
        buffer = run.buffers[name]
        if buffer.role in ("in", "inout"):
            arrays[name] = inputs.elements(buffer)
        if buffer.role != "in":
            arrays[f"{name}.got"] = run.arrays[name]
        if name in expected.arrays:
            arrays[f"{name}.expected"] = expected.arrays[name]
        if name in leeway.images:
            arrays[f"{name}.open"] = leeway.open_pixels(name)
    return arrays
