"""A call of `Kernel.run`, turned into a test with no reference. So both bind and check alike."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from slangkit.api.images import describe_image, describe_sampler
from slangkit.api.records import Image, In, InOut, Out, Sampler
from slangkit.core import addresses, dtypes
from slangkit.core.findings import Finding, Location, SlangkitError, errors, suggest, usage_error
from slangkit.core.workers import Worker
from slangkit.devices import catalog
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import ADDRESS, RECORD, BufferSpec, Fill, Order, Role, Step, Test
from slangkit.registry.kernel import Kernel
from slangkit.report.findings import printable
from slangkit.runtime.constants import numbers_in
from slangkit.verify.cases import inputs
from slangkit.verify.cases.binding import check_names
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.cases.user_code import Unanswered
from slangkit.verify.judging.slots import explain_strides
from slangkit.verify.running import memory
from slangkit.verify.running.device_run import run_on_device
from slangkit.verify.running.runner import Runner, time_limit
from slangkit.verify.running.trial import Trial

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Call:
    subject: Subject
    #: The contents of the buffers that have any. An image's are a list of its levels.
    arrays: dict[str, Any]


@dataclass(frozen=True)
class _Answer:
    #: The kernel's `printf` text, which is shown even if the run fails.
    printed: str
    findings: tuple[Finding, ...]
    arrays: Arrays


def describe(
    kernel: Kernel,
    buffers: Mapping[str, Any],
    threads: int | Sequence[int] | None,
    groups: int | Sequence[int] | None,
    constants: Mapping[str, Any] | None,
    specialize: Mapping[str, float] | None,
    bindings: Mapping[str, str | Sequence[str]] | None = None,
    samplers: Mapping[str, Sampler] | None = None,
) -> Call:
    place = kernel.location
    size = _expressions(groups if threads is None else threads, "the dispatch", place)
    if (threads is not None and groups is not None) or not 1 <= len(size) <= 3:
        raise usage_error("give exactly one of `threads` and `groups`, with one to three axes")
    fields = {
        name: _expressions(of, name, place, buffers) for name, of in (constants or {}).items()
    }
    # What `requires` asks about need not be a field. A case's value fills its field if it is.
    asked = {name for condition in kernel.needs.conditions for name in condition.names}
    case = {n: fields.pop(n)[0].evaluate({}) for n in asked if len(fields.get(n, ())) == 1}
    chosen = {n: one for n, of in (specialize or {}).items() for one in _expressions(of, n, place)}
    step = Step(place, size, threads is not None, constants=fields, specialize=chosen)
    step = replace(step, bindings=_bindings(bindings or {}, [*buffers, *(samplers or {})]))
    specs: list[BufferSpec] = []
    arrays: dict[str, Any] = {}
    for name, given in buffers.items():
        if isinstance(given, Image):
            spec, levels = describe_image(name, given, kernel, step.bindings)
            specs.append(spec)
            if levels:
                arrays[name] = levels
            continue
        given = given if isinstance(given, (In, Out, InOut)) else In(given)
        if not isinstance(given, Out):
            arrays[name] = np.asarray(given.array)
        specs.append(_spec(name, given, arrays.get(name), kernel))
    test = Test(kernel.id, place, (case,), tuple(specs), (step,))
    states = (describe_sampler(name, one, place) for name, one in (samplers or {}).items())
    test = replace(test, samplers=tuple(states))
    check_names(test, [[kernel]])
    return Call(Subject(test, kernel, (kernel,)), arrays)


def _spec(
    name: str, given: In | Out | InOut, array: NDArray[Any] | None, kernel: Kernel
) -> BufferSpec:
    place = kernel.location
    if any(b.image and b.name == name for b in kernel.interface.bindings):
        hint = 'give it as slangkit.Image(contents, "rgba32float"), or with another format'
        raise usage_error(f"'{name}' is an image, so it needs a format", place, hint)
    role: Role = "out" if isinstance(given, Out) else "inout" if isinstance(given, InOut) else "in"
    like: Any
    dtype: Any
    if isinstance(given, Out):
        like, dtype = given.shape, kernel.dtype if given.dtype is None else given.dtype
    elif given.dtype in (None, RECORD, ADDRESS):
        assert array is not None
        like, dtype = array.shape, given.dtype or array.dtype
        # The further axes of a plain array are those of a vector or a matrix.
        if given.dtype == RECORD and array.dtype.names is None:
            like = like[:1]
    else:
        message = f"'{name}' has the dtype of its array, or else '{RECORD}' or '{ADDRESS}'"
        raise usage_error(message, place, "convert the array with .astype()")
    shape = _expressions(like, f"the shape of '{name}'", place)
    spec = BufferSpec(name, place, shape, _dtype(dtype, name, kernel), role, type=given.type)
    if given.type and spec.dtype != RECORD:
        raise usage_error(f"'{name}' has a `type`, so its dtype must be '{RECORD}'", place)
    if not isinstance(given, In):
        if given.order not in (None, *get_args(Order)):
            message = f"unknown order '{given.order}' for '{name}'"
            raise usage_error(message, place, suggest("", get_args(Order)))
        spec = replace(spec, order=given.order)
    if not isinstance(given, Out):
        counter = _expressions(given.counter, f"the counter of '{name}'", place)
        # As with a file, nothing is known of the contents until they are read.
        spec = replace(spec, fill=Fill("file"), counter=counter[0] if counter else None)
    return spec


def _bindings(
    given: Mapping[str, str | Sequence[str]], buffers: Collection[str]
) -> dict[str, tuple[str, ...]]:
    bindings = {name: (of,) if isinstance(of, str) else tuple(of) for name, of in given.items()}
    for name in (name for names in bindings.values() for name in names if name not in buffers):
        raise usage_error(f"there is no buffer '{name}'", hint=suggest(str(name), buffers))
    return bindings


def _expressions(
    given: Any, what: str, place: Location, buffers: Collection[str] = ()
) -> tuple[Expression, ...]:
    items = [] if given is None else numbers_in(given)
    if not all(isinstance(item, (int, float, str)) for item in items):
        raise usage_error(f"{what} must be numbers, but is {given!r}")
    items = [addresses.describe(i, buffers) if addresses.locate(i, buffers) else i for i in items]
    return tuple(Expression.parse(item, place) for item in items)


def _dtype(given: Any, buffer: str, kernel: Kernel) -> str:
    """NumPy's default is float64, which a kernel for float32 would quietly misread."""
    if isinstance(given, str) and given in (RECORD, ADDRESS):
        return given
    try:
        if not isinstance(given, str) and np.dtype(given).names:
            return RECORD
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

    def job(worker: Worker) -> _Answer:
        catalog.probe(device, worker)  # a worker that replaces a lost one opens it untimed
        return worker.call(_dispatch, trial, call.arrays, timeout=time_limit(trial))

    answer = runner.pools[device].run(job).result()
    if answer.printed:
        print(printable(answer.printed).rstrip("\n"))
    if answer.findings:
        raise SlangkitError(*answer.findings)
    return answer.arrays


def _dispatch(trial: Trial, arrays: Mapping[str, Any]) -> _Answer:
    """The worker's task."""
    memory.require_room(trial)
    try:
        buffers = inputs.make_buffers(trial.bound, trial.seed, given=arrays)
    except Unanswered as error:
        raise SlangkitError(*(replace(f, kind="usage") for f in error.findings)) from None
    finished = run_on_device(trial, buffers)
    findings, printed = errors(finished.findings), finished.observations.printed
    outputs = [plan.spec.name for plan in trial.bound.outputs if finished.after]
    for name in outputs:
        findings += finished.unwritten_findings(name)
    if findings:
        return _Answer(printed, tuple(explain_strides(findings, trial.bound)), {})
    outputs += (plan.counter for plan in trial.bound.buffers if plan.counter)
    return _Answer(printed, (), {name: np.array(finished.arrays[name]) for name in outputs})
