"""Answers a trace's question about a case that has just run on the simulator.

Only the unoptimised build has its variables' names and its calls, so that is the one to follow. A
first run finds the threads that store a cell, and a second keeps a journal of their workgroups.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from slangkit.core.findings import usage_error
from slangkit.devices.catalog import open_device
from slangkit.devices.protocol import Buffer
from slangkit.interface.packing import field_of
from slangkit.simulator.observations import ObservationRequest, Observations
from slangkit.simulator.traces import Cell, StepsRequest, TraceLine, WhyRequest
from slangkit.verify.cases import cells, inputs, records
from slangkit.verify.judging.compare import rounded
from slangkit.verify.judging.judge import element_name
from slangkit.verify.running.device_run import DeviceRun, job_for
from slangkit.verify.running.job import Job, Outcome, run
from slangkit.verify.running.second_look import with_calls
from slangkit.verify.running.textures import run_with_images, with_textures
from slangkit.verify.running.trial import Question

Trace = tuple[TraceLine, ...]
_SHIPPED = "an unoptimised build gives another value, so this is the shipped one, with fewer names"


def answer(
    question: Question, first: DeviceRun, expected: Mapping[str, NDArray[Any]]
) -> tuple[Trace, ...]:
    shipped = job_for(first.trial, first.fresh_buffers())
    named = replace(shipped, launches=tuple(map(with_calls, shipped.launches)))
    if question.thread is None:
        return _why(question, first, expected, shipped, named)
    asked = ObservationRequest(steps=StepsRequest(question.thread, question.most_lines))
    if traces := _observed(first, named, asked).traces:
        return traces
    sizes = [
        " x ".join(
            str(g * t)
            for g, t in zip(one.groups, one.program.interface.workgroup_size, strict=True)
        )
        for one in shipped.launches
        if not one.draw
    ]
    hint = (
        f"the case has {' and '.join(sizes)} threads"
        if sizes
        else "a draw's threads have no number"
    )
    raise usage_error(f"no thread {','.join(map(str, question.thread))} ran", hint=hint)


def _why(
    question: Question,
    first: DeviceRun,
    expected: Mapping[str, NDArray[Any]],
    shipped: Job,
    named: Job,
) -> tuple[Trace, ...]:
    found = cells.find(question.element, first.after or first.buffers)
    wanted = tuple(cells.cell_of(part, index, element_name(part, index)) for part, index in found)
    request = ObservationRequest(cells=wanted)
    outcome = run_with_images(
        replace(named, observe=request), partial(run, open_device(first.trial.device))
    )
    job, stores, caveat = named, outcome.observations.stores, []
    if first.after and not all(_agrees(first, outcome, *pair) for pair in found):
        job, stores = shipped, _observed(first, shipped, request).stores
        caveat = [TraceLine(None, _SHIPPED)]
    asked = WhyRequest(tuple(stores.items()), question.most_lines)
    traces = _observed(first, job, ObservationRequest(why=asked)).traces
    heads = (
        _headline(cell, *pair, first, expected) for cell, pair in zip(wanted, found, strict=True)
    )
    nothing = (TraceLine(None, "no thread stores it"),)
    return tuple(
        (head, *caveat, *(trace or nothing)) for head, trace in zip(heads, traces, strict=True)
    )


def _observed(first: DeviceRun, job: Job, request: ObservationRequest) -> Observations:
    device = open_device(first.trial.device)
    return run(device, with_textures(replace(job, observe=request))).observations


def _owner(part: Buffer) -> str:
    return part.records.name if isinstance(part, records.FieldBuffer) else part.name


def _agrees(first: DeviceRun, outcome: Outcome, part: Buffer, index: int) -> bool:
    if not outcome.buffers:
        return False
    again = replace(first.after[_owner(part)], data=outcome.buffers[_owner(part)])
    twin = next(one for one in records.split(again) if one.name == part.name)
    ours, theirs = (inputs.elements(one).reshape(-1)[index] for one in (part, twin))
    return bool(ours.tobytes() == theirs.tobytes())


def _headline(
    cell: Cell, part: Buffer, index: int, first: DeviceRun, expected: Mapping[str, NDArray[Any]]
) -> TraceLine:
    if not first.after:
        return TraceLine(None, f"{cell.name}, as far as the run came")
    text = f"{cell.name} is {inputs.elements(part).reshape(-1)[index]!s}"
    plan = next(plan for plan in first.trial.bound.buffers if plan.spec.name == _owner(part))
    if _owner(part) in expected and not plan.is_unordered:
        field = part.field.name if isinstance(part, records.FieldBuffer) else ""
        if index < (values := field_of(expected[_owner(part)], field).reshape(-1)).size:
            text += f", expected {rounded(values[index : index + 1], part.dtype)[0]!s}"
    return TraceLine(None, text)
