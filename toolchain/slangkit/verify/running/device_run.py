"""One run of a trial's kernels, and all that can be said of it with no expected values.

Tests and `Kernel.run` both go through here.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Finding, errors
from slangkit.core.workers import announce
from slangkit.devices.catalog import SIMULATOR, TRAITS, open_device
from slangkit.devices.protocol import Buffer
from slangkit.manifest.model import PythonFunction
from slangkit.simulator.observations import ObservationRequest, Observations
from slangkit.simulator.traces import Cell, Stores
from slangkit.verify.cases import inputs, records
from slangkit.verify.cases.reserved import subgroup_size_of
from slangkit.verify.judging import judge, precision
from slangkit.verify.judging.slots import slots_of
from slangkit.verify.running.job import Job, Outcome, run
from slangkit.verify.running.second_look import run_with_exact_calls
from slangkit.verify.running.textures import run_with_images, with_textures
from slangkit.verify.running.trial import Trial

Array = NDArray[Any]

#: Flipping this bit of the poison leaves it a quiet NaN, in every dtype.
_OTHER_POISON = 0b10
#: A store is sought only while the time limit leaves room for this many more runs.
_RUNS_TO_SPARE = 3


@dataclass(frozen=True)
class DeviceRun:
    trial: Trial
    #: The inputs as they started, and the other buffers as the kernels left them.
    buffers: Mapping[str, Buffer]
    #: Every buffer afterwards, a list cut to its counter. Empty if the run could not finish.
    after: Mapping[str, Buffer]
    #: What the device saw, and writes to inputs and to guard bands.
    findings: tuple[Finding, ...]
    form: str
    hash: str
    observations: Observations
    #: When it began and ended, by `time.monotonic`.
    started: float
    ended: float

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """The elements of the buffers in `after` that a kernel may write."""
        return {name: inputs.elements(b) for name, b in self.after.items() if b.role != "in"}

    @cached_property
    def imprecisions(self) -> list[precision.Imprecision]:
        """Of the images that the kernels read. A stored reference may come from any device."""
        trial = self.trial
        is_computed = isinstance(trial.test.reference, PythonFunction) and not any(
            plan.spec.reference for plan in trial.bound.outputs
        )
        filters_exactly = is_computed and TRAITS[trial.device].is_simulated
        return precision.imprecisions(self.buffers, trial.bound.launches, filters_exactly)

    def fresh_buffers(self, flipped_bits: int = 0) -> dict[str, Buffer]:
        """The buffers as they started, for another run."""
        fresh = dict(self.buffers)
        for name, buffer in self.buffers.items():
            if buffer.role in ("out", "scratch"):
                fresh[name] = replace(buffer, data=np.array(buffer.data))
                inputs.poison_again(fresh[name], flipped_bits)
        return fresh

    def unwritten(self, name: str, part: str) -> Array:
        """Marks the elements of an `out` buffer, or of a field of one, that are not written.

        A kernel may pass on a NaN that has the poison's very bits. So this runs it again with
        other poison, which changes only the elements that are left alone.
        """
        buffer = self.after[name]

        def is_poison(data: Array) -> Array:
            parts = records.split(replace(buffer, data=data))
            return _is_poison(next(one for one in parts if one.name == part))

        held = is_poison(buffer.data)
        if again := _dispatch(self.trial, self.fresh_buffers(_OTHER_POISON)).buffers:
            held &= ~is_poison(again[name])
        return held

    def stores_to(self, cell: Cell) -> Stores | None:
        """From another run. None if the device cannot tell, or if there is no time for that."""
        trial, seconds = self.trial, self.ended - self.started
        left = self.started + trial.timeout - time.monotonic()
        if not TRAITS[trial.device].is_simulated or left < _RUNS_TO_SPARE * seconds:
            return None
        job = replace(
            job_for(trial, self.fresh_buffers()), observe=ObservationRequest(cells=(cell,))
        )
        outcome = run(open_device(trial.device), with_textures(replace(job, timeout=left)))
        return outcome.observations.stores[cell] if outcome.buffers else None

    def unwritten_findings(self, name: str) -> list[Finding]:
        """For an output that has no expected values to show that poison is wrong there."""
        if self.after[name].role != "out":
            return []
        findings = []
        for part in records.split(self.after[name]):
            held = _is_poison(part)
            if held.any():
                held &= ~slots_of(part, self.trial.bound.launches).padding(held.size)
            # A narrow integer equals the poison by chance so often that it is worth no second run.
            is_bool = isinstance(part, records.FieldBuffer) and part.field.boolean
            is_telling = dtypes.is_float(part.dtype) or dtypes.size(part.dtype) >= 4 or is_bool
            if held.any() and (is_telling or held.all()):
                held &= self.unwritten(name, part.name)
                if held.any():
                    findings.append(judge.unwritten_finding(part, held, self.trial.location))
        return findings


def _is_poison(buffer: Buffer) -> Array:
    held: Array = inputs.bits(inputs.elements(buffer).reshape(-1)) == inputs.poison(buffer.dtype)
    return held


def run_on_device(trial: Trial, buffers: Mapping[str, Buffer]) -> DeviceRun:
    started = time.monotonic()
    outcome = _dispatch(trial, buffers)
    findings = list(outcome.findings)
    # The simulator has already given a stray write its line.
    known = {finding.kind for finding in errors(findings)}
    kept, left = dict(buffers), {}
    for name, after in outcome.buffers.items():
        buffer = buffers[name]
        effects = judge.side_effects(buffer, after, trial.location)
        findings += (finding for finding in effects if finding.kind not in known)
        # Keep one copy of each buffer, and two only of an `inout`.
        if buffer.role in ("out", "scratch"):
            kept[name] = replace(buffer, data=after)
        left[name] = buffer if buffer.role == "in" else replace(buffer, data=after)
    for plan in trial.bound.buffers:
        if left and plan.is_list and plan.spec.role != "in":
            count = int(inputs.elements(left[plan.counter]))
            left[plan.spec.name] = records.first(left[plan.spec.name], count)
    about = outcome.form, outcome.hash, outcome.observations, started, time.monotonic()
    return DeviceRun(trial, kept, left, tuple(findings), *about)


def job_for(trial: Trial, buffers: Mapping[str, Buffer]) -> Job:
    subgroup_size = subgroup_size_of(trial.bound.values, trial.subgroup_size, trial.test.location)
    return Job(buffers, trial.bound.launches, trial.timeout, subgroup_size, observe=trial.observe)


def run_on_simulator(earlier: DeviceRun, trial: Trial) -> DeviceRun:
    """The trial's SPIR-V, on the inputs that an earlier run had."""
    assert trial.simulated
    buffers = inputs.make_buffers(trial.simulated, trial.seed, alike=earlier.fresh_buffers())
    return run_on_device(replace(trial, device=SIMULATOR, bound=trial.simulated), buffers)


def _dispatch(trial: Trial, buffers: Mapping[str, Buffer]) -> Outcome:
    announce(f"running the kernel on {trial.device}")
    job = job_for(trial, buffers)
    return run_with_images(job, partial(run_with_exact_calls, open_device(trial.device)))
