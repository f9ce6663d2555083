"""A call of `Kernel.run`, turned into a test with no reference. So both bind and check alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.api.records import InOut, Out
from slangkit.core import dtypes
from slangkit.core.findings import Location, SlangkitError, errors, suggest, usage_error
from slangkit.core.workers import Worker
from slangkit.devices import catalog
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import BufferSpec, Role, Step, Test
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases import inputs
from slangkit.verify.cases.binding import check_names
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.running import memory
from slangkit.verify.running.device_run import run_on_device
from slangkit.verify.running.runner import Runner, time_limit
from slangkit.verify.running.trial import Trial

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Call:
    subject: Subject
    #: The contents of the buffers that have any.
    arrays: Arrays


def describe(
    kernel: Kernel,
    buffers: Mapping[str, Any],
    threads: int | Sequence[int] | None,
    groups: int | Sequence[int] | None,
    constants: Mapping[str, Any] | None,
    specialize: Mapping[str, float] | None,
) -> Call:
    place = kernel.location
    size = _expressions(groups if threads is None else threads, "the dispatch", place)
    if (threads is not None and groups is not None) or not 1 <= len(size) <= 3:
        raise usage_error("give exactly one of `threads` and `groups`, with one to three axes")
    fields = {name: _expressions(of, name, place) for name, of in (constants or {}).items()}
    # What `requires` asks about need not be a field. A case's value fills its field if it is.
    asked = {name for condition in kernel.needs.conditions for name in condition.names}
    case = {n: fields.pop(n)[0].evaluate({}) for n in asked if len(fields.get(n, ())) == 1}
    chosen = {n: one for n, of in (specialize or {}).items() for one in _expressions(of, n, place)}
    step = Step(place, size, threads is not None, constants=fields, specialize=chosen)
    specs, arrays = [], {}
    for name, given in buffers.items():
        role: Role = (
            "out" if isinstance(given, Out) else "inout" if isinstance(given, InOut) else "in"
        )
        if isinstance(given, Out):
            like, dtype = given.shape, kernel.dtype if given.dtype is None else given.dtype
        else:
            arrays[name] = np.asarray(given.array if isinstance(given, InOut) else given)
            like, dtype = arrays[name].shape, arrays[name].dtype
        shape = _expressions(like, f"the shape of '{name}'", place)
        specs.append(BufferSpec(name, place, shape, _dtype(dtype, name, kernel), role))
    test = Test(kernel.id, place, (case,), tuple(specs), (step,))
    check_names(test, [[kernel]])
    return Call(Subject(test, kernel, (kernel,)), arrays)


def _expressions(given: Any, what: str, place: Location) -> tuple[Expression, ...]:
    items = [] if given is None else np.asarray(given, object).reshape(-1).tolist()
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    if not all(isinstance(item, (int, float, str)) for item in items):
        raise usage_error(f"{what} must be numbers, but is {given!r}")
    return tuple(Expression.parse(item, place) for item in items)


def _dtype(given: Any, buffer: str, kernel: Kernel) -> str:
    """NumPy's default is float64, which a kernel for float32 would quietly misread."""
    try:
        name = dtypes.canonical(given if isinstance(given, str) else np.dtype(given).name)
    except TypeError:
        name = None
    if name is None:
        raise usage_error(
            f"'{buffer}' has the dtype {given}, which no kernel takes",
            hint=suggest("", dtypes.NAMES),
        )
    elements = (b.element for b in kernel.interface.bindings if b.name == buffer and b.element)
    held = {field.dtype for element in elements for field in element}
    if len(held) == 1 and name not in held and dtypes.size(name) == 8:
        wanted = dtypes.to_numpy(declared := held.pop()).name
        if dtypes.size(declared) < 8:
            message = f"'{buffer}' is {name}, but the kernel declares it as {declared}"
            raise usage_error(message, kernel.location, f"convert it with .astype('{wanted}')")
    return name


def run(runner: Runner, call: Call, device: str, timeout: float) -> Arrays:
    if not 0 < timeout <= 1e6:
        raise usage_error(f"a timeout of {timeout} s is not between 0 and a million")
    runner.build([call.subject])
    prepared = runner.prepare(call.subject, device, call.subject.test.cases[0])
    if prepared.trial is None or prepared.result.findings:
        raise SlangkitError(*prepared.result.findings)
    trial = replace(prepared.trial, timeout=timeout)

    def job(worker: Worker) -> Arrays:
        catalog.probe(device, worker)  # a worker that replaces a lost one opens it untimed
        return worker.call(_dispatch, trial, call.arrays, timeout=time_limit(trial))

    return runner.pools[device].run(job).result()


def _dispatch(trial: Trial, arrays: Arrays) -> Arrays:
    """The worker's task."""
    memory.require_room(trial)
    finished = run_on_device(trial, inputs.make_buffers(trial.bound, trial.seed, given=arrays))
    findings = errors(finished.findings)
    outputs = [plan.spec.name for plan in trial.bound.outputs if finished.after]
    for name in outputs:
        findings += finished.unwritten_findings(name)
    if findings:
        raise SlangkitError(*findings)
    return {name: np.array(finished.arrays[name]) for name in outputs}
