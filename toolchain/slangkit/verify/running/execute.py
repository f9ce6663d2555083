"""Carry out a trial: make the inputs, ask the reference, run the device, judge."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Finding, SlangkitError, UsageError, errors, suggest
from slangkit.core.workers import announce
from slangkit.devices.catalog import SIMULATOR, open_device
from slangkit.devices.protocol import Buffer
from slangkit.manifest.model import Function
from slangkit.verify.cases import inputs, user_code
from slangkit.verify.cases.binding import BufferPlan
from slangkit.verify.cases.launch import Launch
from slangkit.verify.cases.reserved import SEED
from slangkit.verify.judging import compare, judge, rounding
from slangkit.verify.results import WrongMap
from slangkit.verify.running.job import Job, Outcome
from slangkit.verify.running.second_look import run_with_exact_calls
from slangkit.verify.running.trial import Evidence, Trial

Arrays = dict[str, NDArray[Any]]


def execute(trial: Trial) -> Evidence:
    started = time.monotonic()
    try:
        evidence = _execute(trial)
    except UsageError:
        raise
    except SlangkitError as error:
        findings = (replace(f, location=f.location or trial.location) for f in error.findings)
        evidence = Evidence(tuple(findings), answered=not isinstance(error, user_code.Unanswered))
    return replace(evidence, seconds=time.monotonic() - started)


def run_on(
    device: str, trial: Trial, buffers: Mapping[str, Buffer], launches: tuple[Launch, ...]
) -> Outcome:
    announce(f"running the kernel on {device}")
    job = Job(buffers, launches, trial.timeout, trial.subgroup_size)
    return run_with_exact_calls(open_device(device), job)


def _execute(trial: Trial) -> Evidence:
    announce("making the inputs")
    buffers = inputs.make_buffers(trial.bound, trial.seed, trial.hard)
    outputs = trial.bound.outputs
    announce("running the reference")
    expected = _expected(trial, inputs.offered(buffers, trial.bound.values))
    outcome = run_on(trial.device, trial, buffers, trial.bound.launches)
    findings = list(outcome.findings)
    if trial.simulated and outcome.buffers:
        simulated = outcome
        if trial.device != SIMULATOR:
            simulated = run_on(SIMULATOR, trial, buffers, trial.simulated)
        findings += simulated.findings
        if not simulated.buffers:
            return Evidence(tuple(dict.fromkeys(findings)))
        for name in (plan.spec.name for plan in outputs if plan.spec.name not in expected):
            expected[name] = inputs.elements(buffers[name], simulated.buffers[name])
            findings += left_unwritten(buffers[name], expected[name], trial)
    announce("comparing the outputs")
    maps = []
    # The simulator has already given a stray write its line.
    known = {finding.kind for finding in errors(findings)}
    for name, after in outcome.buffers.items():
        effects = judge.side_effects(buffers[name], after, trial.location)
        findings += (finding for finding in effects if finding.kind not in known)
    for plan in outputs if outcome.buffers else ():
        found, wrong = _judge(trial, plan, buffers, outcome, expected[plan.spec.name])
        findings += found
        maps += [wrong] if wrong else []
    return Evidence(tuple(dict.fromkeys(findings)), tuple(maps), outcome.form, outcome.hash)


def _judge(
    trial: Trial, plan: BufferPlan, buffers: Mapping[str, Buffer], outcome: Outcome, expected: Any
) -> tuple[list[Finding], WrongMap | None]:
    name, test = plan.spec.name, trial.test
    tolerance = compare.tolerance_for(plan.dtype, plan.spec.tolerance, test.tolerance)
    sides = (buffers[name], outcome.buffers[name], expected, tolerance, buffers, trial.location)
    findings, wrong = judge.judge_output(*sides)
    is_drawn = SEED in trial.bound.values and isinstance(test.reference, Function)
    if not (wrong and is_drawn) or tolerance == compare.EXACT or plan.spec.reference:
        return findings, wrong

    def ask(arguments: rounding.Arguments) -> NDArray[Any]:
        return _expected(trial, arguments)[name]

    arguments = inputs.offered(buffers, trial.bound.values)
    return judge.judge_output(*sides, rounding.slack(ask, arguments, buffers, expected, plan.dtype))


def left_unwritten(buffer: Buffer, simulated: NDArray[Any], trial: Trial) -> list[Finding]:
    """Poison agrees with poison, but is no result. A narrow integer may equal it by chance."""
    held = inputs.bits(simulated.reshape(-1)) == inputs.poison(buffer.dtype)
    is_telling = dtypes.is_float(buffer.dtype) or dtypes.size(buffer.dtype) >= 4 or held.all()
    if buffer.role == "out" and is_telling and held.any():
        return [judge.unwritten_finding(buffer, held, trial.location)]
    return []


def _expected(trial: Trial, arguments: rounding.Arguments) -> Arrays:
    outputs = trial.bound.outputs
    expected: Arrays = {}
    for plan in outputs:
        if stored := plan.spec.reference:
            array = user_code.load(stored)
            expected[plan.spec.name] = inputs.shaped(array, plan, "the stored array", stored)
    rest = {plan.spec.name: plan for plan in outputs if plan.spec.name not in expected}
    if not rest or not isinstance(function := trial.test.reference, Function):
        return expected
    answer = user_code.call(function, arguments)
    what = f"{function.name}()"
    if not isinstance(answer, Mapping):
        if len(rest) > 1:
            message = f"{what} gives one value, but the outputs are {', '.join(rest)}"
            raise user_code.unanswered(message, function.location, "return a dict by output name")
        answer = dict.fromkeys(rest, answer)
    for name, plan in rest.items():
        if name not in answer:
            hint = suggest(name, map(str, answer)).replace("choose from", "it gives")
            raise user_code.unanswered(
                f"{what} gives nothing for '{name}'", function.location, hint
            )
        expected[name] = inputs.shaped(answer[name], plan, what, function)
    return expected
