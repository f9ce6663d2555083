"""One run of a trial's kernels, and all that can be said of it with no expected values.

Tests and `Kernel.run` both go through here.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Finding, errors
from slangkit.core.workers import announce
from slangkit.devices.catalog import open_device
from slangkit.devices.protocol import Buffer
from slangkit.verify.cases import inputs
from slangkit.verify.cases.reserved import subgroup_size_of
from slangkit.verify.judging import judge
from slangkit.verify.judging.slots import slots_of
from slangkit.verify.running.job import Job, Outcome
from slangkit.verify.running.second_look import run_with_exact_calls
from slangkit.verify.running.textures import run_with_images
from slangkit.verify.running.trial import Trial

Array = NDArray[Any]

#: Flipping this bit of the poison leaves it a quiet NaN, in every dtype.
_OTHER_POISON = 0b10


@dataclass(frozen=True)
class DeviceRun:
    trial: Trial
    #: The inputs as they started, and the other buffers as the kernels left them.
    buffers: Mapping[str, Buffer]
    #: Every buffer's elements afterwards. Empty if the run could not finish.
    arrays: Mapping[str, Array]
    #: What the device saw, and writes to inputs and to guard bands.
    findings: tuple[Finding, ...]
    form: str
    hash: str

    def fresh_buffers(self, flipped_bits: int = 0) -> dict[str, Buffer]:
        """The buffers as they started, for another run."""
        fresh = dict(self.buffers)
        for name, buffer in self.buffers.items():
            if buffer.role in ("out", "scratch"):
                fresh[name] = replace(buffer, data=np.array(buffer.data))
                contents = inputs.bits(inputs.elements(fresh[name]))
                contents[...] = inputs.poison(buffer.dtype) ^ flipped_bits
        return fresh

    def unwritten(self, name: str) -> Array:
        """Marks the elements of an `out` buffer that the kernels do not write.

        A kernel may pass on a NaN that has the poison's very bits. So this runs it again with
        other poison, which changes only the elements that are left alone.
        """
        buffer = self.buffers[name]
        poison = inputs.poison(buffer.dtype)
        held: Array = inputs.bits(self.arrays[name].reshape(-1)) == poison
        if after := _dispatch(self.trial, self.fresh_buffers(_OTHER_POISON)).buffers:
            left = inputs.elements(buffer, after[name]).reshape(-1)
            held &= inputs.bits(left) != poison
        return held

    def unwritten_findings(self, name: str) -> list[Finding]:
        """For an output that has no expected values to show that poison is wrong there."""
        buffer = self.buffers[name]
        if buffer.role != "out":
            return []
        held = inputs.bits(self.arrays[name].reshape(-1)) == inputs.poison(buffer.dtype)
        if held.any():
            held &= ~slots_of(buffer, self.trial.bound.launches).padding(held.size)
        # A narrow integer equals the poison by chance so often that it is not worth a second run.
        is_telling = dtypes.is_float(buffer.dtype) or dtypes.size(buffer.dtype) >= 4 or held.all()
        if not (is_telling and held.any()):
            return []
        held &= self.unwritten(name)
        return [judge.unwritten_finding(buffer, held, self.trial.location)] if held.any() else []


def run_on_device(trial: Trial, buffers: Mapping[str, Buffer]) -> DeviceRun:
    outcome = _dispatch(trial, buffers)
    findings = list(outcome.findings)
    # The simulator has already given a stray write its line.
    known = {finding.kind for finding in errors(findings)}
    kept, arrays = dict(buffers), {}
    for name, after in outcome.buffers.items():
        buffer = buffers[name]
        effects = judge.side_effects(buffer, after, trial.location)
        findings += (finding for finding in effects if finding.kind not in known)
        # Keep one copy of each buffer, and two only of an `inout`.
        if buffer.role in ("out", "scratch"):
            kept[name] = replace(buffer, data=after)
        arrays[name] = inputs.elements(buffer, None if buffer.role == "in" else after)
    return DeviceRun(trial, kept, arrays, tuple(findings), outcome.form, outcome.hash)


def _dispatch(trial: Trial, buffers: Mapping[str, Buffer]) -> Outcome:
    announce(f"running the kernel on {trial.device}")
    subgroup_size = subgroup_size_of(trial.bound.values, trial.subgroup_size, trial.test.location)
    job = Job(buffers, trial.bound.launches, trial.timeout, subgroup_size)
    return run_with_images(job, partial(run_with_exact_calls, open_device(trial.device)))
