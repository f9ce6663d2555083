"""Exact call sites for the simulator's findings, from a build that keeps its calls.

Inlining drops the caller's line, and the shipped code does not always show that it happened. So a
faulty case is run again, unoptimised and with full debug information. The shipped code still
decides the verdict: a second build whose findings differ in kind is ignored.
"""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from slangkit.compiler.request import CompileRequest, compile_here
from slangkit.compiler.unit import with_flags
from slangkit.core.findings import SlangkitError
from slangkit.devices.protocol import Device, Program
from slangkit.simulator.observations import ObservationRequest
from slangkit.verify.cases.launch import Launch
from slangkit.verify.running.job import Job, Outcome, run

#: A run that took more than this share of its time limit is not made twice.
_AFFORDABLE = 0.3
#: The kinds that the simulator's checkers report, and no other device does.
_CHECKED = (
    "out-of-bounds",
    "misaligned",
    "race",
    "uninitialized",
    "undefined",
    "divergent-barrier",
    "assertion",
)


def run_with_exact_calls(device: Device[Any, Any], job: Job) -> Outcome:
    started = time.monotonic()
    outcome = run(device, job)
    spent = time.monotonic() - started
    is_faulty = any(finding.kind in _CHECKED for finding in outcome.findings)
    if not job.observe.exact_calls:
        return outcome
    if not (is_faulty and outcome.buffers and spent < _AFFORDABLE * job.timeout):
        return outcome
    try:
        launches = tuple(map(with_calls, job.launches))
        again = replace(job, launches=launches, observe=ObservationRequest())
        exact = run(device, replace(again, timeout=job.timeout - spent)).findings
    except SlangkitError:
        return outcome
    if {finding.kind for finding in exact} != {finding.kind for finding in outcome.findings}:
        return outcome
    return replace(outcome, findings=exact)


def with_calls(launch: Launch) -> Launch:
    draw = launch.draw and replace(launch.draw, vertex=with_calls(launch.draw.vertex))
    return replace(launch, program=_unoptimised(launch.program), draw=draw)


def _unoptimised(program: Program) -> Program:
    """The kernel compiled again from its snapshot, with no look at the disk."""
    unit = program.source.unit
    unit = replace(unit, flags=with_flags(unit.flags, "-O0", "-g2"))
    request = CompileRequest(
        replace(program.source, unit=unit), ("spirv",), program.interface.stage
    )
    for entry in compile_here(request).entries:
        if (product := entry.products["spirv"]).sha256:
            return replace(program, code=product.code, code_with_lines=product.lines)
    return program
