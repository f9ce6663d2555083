"""Runs the forward kernel of a test with `gradient_of` on the simulator, in double precision."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Note, SlangkitError, errors, unsupported
from slangkit.core.workers import announce
from slangkit.devices.catalog import SIMULATOR, open_device
from slangkit.devices.protocol import Buffer
from slangkit.manifest.model import Tolerance
from slangkit.simulator.exact import ExactFloats
from slangkit.verify.cases import inputs
from slangkit.verify.cases.images import ImageBuffer
from slangkit.verify.cases.reference import Expected
from slangkit.verify.cases.user_code import Transcript, unanswered
from slangkit.verify.judging import compare
from slangkit.verify.judging.slopes import Rough, Slopes
from slangkit.verify.running import job
from slangkit.verify.running.device_run import DeviceRun, job_for, run_on_device
from slangkit.verify.running.textures import run_with_images
from slangkit.verify.running.trial import Trial

Array = NDArray[Any]

#: For a gradient that is smaller than this, the default `atol` shrinks with it.
_SMALL_SLOPE = 0.01


class ForwardKernel:
    """It starts from the backward test's buffers that have the names of its own inputs."""

    def __init__(self, trial: Trial, buffers: Mapping[str, Buffer], transcript: Transcript) -> None:
        assert trial.test.gradient_of and trial.forward
        self._gradient, self._backward, self._trial = trial.test.gradient_of, trial, trial.forward
        holders = {*self._gradient.inputs.values(), *self._gradient.outputs.values()}
        shared = {
            n: b for n, b in buffers.items() if b.role in ("in", "inout") and n not in holders
        }
        roles = {spec.name: spec.role for spec in self._trial.test.buffers}
        given = {
            name: inputs.widened(inputs.elements(buffer))
            for name, buffer in shared.items()
            if roles.get(name) in ("in", "inout")
        }
        bound = self._trial.bound
        self._buffers = inputs.make_buffers(bound, trial.seed, trial.hard, transcript, given)
        results = self._checked_run().arrays
        saved = {name: results[name] for name in shared if roles.get(name) in ("out", "scratch")}
        kept = {name: buffer for name, buffer in buffers.items() if name not in saved}
        #: The backward test's buffers, with the forward kernel's results in those of their names.
        self.saved = inputs.make_buffers(trial.bound, trial.seed, given=saved, alike=kept)
        self._floats = ExactFloats()

    def _checked_run(self) -> DeviceRun:
        """A faulty forward kernel is no measure of a backward one."""
        run = run_on_device(self._trial, self._buffers)
        findings = errors(run.findings)
        for name in self._gradient.outputs if run.after else ():
            findings += run.unwritten_findings(name)
        if findings:
            note = Note("in the forward kernel of this test", self._gradient.location)
            raise SlangkitError(*(replace(f, notes=(*f.notes, note)) for f in findings))
        for name in self._gradient.outputs:
            if np.isnan(run.arrays[name].astype(np.float64)).any():
                message = f"the forward kernel gives NaN in '{name}', which has no gradient"
                hint = "give its inputs a `fill` that it is defined on"
                raise unanswered(message, self._gradient.location, hint)
        return run

    def with_gradients(self, expected: Expected, run: DeviceRun) -> Expected:
        """Adds what the backward kernel should have left in each buffer that gets a gradient."""
        gradient = self._gradient
        weights = np.concatenate([_flat(self.saved[name]) for name in gradient.outputs.values()])
        held = (b.dtype for b in self.saved.values() if dtypes.is_float(b.dtype))
        step = max(float(dtypes.float_info(dtype).eps) for dtype in held)
        for name, holder in gradient.inputs.items():
            announce(f"measuring the forward kernel's slopes along '{name}'")
            got = _flat(run.after[holder])
            start = np.zeros_like(got)
            if self.saved[holder].role == "inout" and holder not in gradient.outputs.values():
                start = _flat(self.saved[holder])
            slopes = self._slopes(name, weights)
            try:
                with np.errstate(all="ignore"):
                    wanted = start + slopes.expected(got - start, step) if len(got) else got
            except Rough:
                raise self._too_rough(name) from None
            expected.arrays[holder] = wanted.reshape(run.after[holder].shape)
            if 0 < slopes.typical < _SMALL_SLOPE:
                dtype = run.after[holder].dtype
                expected.tolerances[holder] = _tolerance_for(dtype, slopes.typical)
            origin = f"expected are the forward kernel's slopes along '{name}'"
            if len(slopes.measured) < len(got):
                origin += f"; only {len(slopes.measured)} were measured, so more may be wrong"
            expected.notes[holder] = Note(origin, gradient.location)
        return expected

    def _slopes(self, name: str, weights: Array) -> Slopes:
        return Slopes(
            lambda values: self._outputs({name: values}),
            _flat(self._buffers[name]),
            weights,
            self._backward.seed,
        )

    def _too_rough(self, name: str) -> SlangkitError:
        return unsupported(
            f"the forward kernel's outputs do not follow a small step in '{name}', "
            "so differences cannot judge its gradient",
            self._gradient.location,
            "it may jump there, or pack floats by integer arithmetic; test an f32 build of it too",
        )

    def _outputs(self, changed: Mapping[str, Array]) -> Array:
        """All the outputs that have gradients, end to end, once these inputs are changed."""
        self._floats.forget()
        buffers = dict(self._buffers)
        for name, buffer in self._buffers.items():
            # Every float input is entered, so that none is taken for another number's stand-in.
            is_plain = dtypes.is_float(buffer.dtype) and not isinstance(buffer, ImageBuffer)
            if is_plain and buffer.role in ("in", "inout"):
                buffers[name] = replace(buffer, data=buffer.data.copy())
                elements = inputs.elements(buffers[name]).reshape(-1)
                elements[:] = self._floats.narrow(changed.get(name, _flat(buffer)), elements.dtype)
        device = open_device(SIMULATOR)
        exact = replace(job_for(self._trial, buffers), exact_floats=self._floats)
        outcome = run_with_images(exact, lambda whole: job.run(device, whole))
        if not outcome.buffers:
            raise SlangkitError(*outcome.findings)
        after = (inputs.elements(buffers[n], outcome.buffers[n]) for n in self._gradient.outputs)
        return np.concatenate([self._floats.widen(array.reshape(-1)) for array in after])


def _tolerance_for(dtype: str, slope: float) -> Tolerance:
    """A device may flush a denormal, so the `atol` stays above those."""
    usual, least = compare.default_for(dtype), float(dtypes.float_info(dtype).smallest_normal)
    return replace(usual, atol=max(usual.atol * slope / _SMALL_SLOPE, least))


def _flat(buffer: Buffer) -> Array:
    return inputs.elements(buffer).reshape(-1).astype(np.float64)
