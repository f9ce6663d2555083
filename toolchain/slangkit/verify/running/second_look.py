"""Exact call sites for the simulator's findings, from a build that keeps its calls.

Inlining drops the caller's line. The shipped code still decides the verdict: a second build whose
findings differ in kind is ignored.
"""

from __future__ import annotations

import re
import time
from dataclasses import replace
from typing import Any

from slangkit.core.findings import Finding, SlangkitError
from slangkit.devices.protocol import Device, Program
from slangkit.simulator.events import IN_MODULE, INLINED
from slangkit.verify.running.job import Job, Outcome, run

#: A run that took more than this share of its time limit is not made twice.
_AFFORDABLE = 0.3


def run_with_exact_calls(device: Device[Any, Any], job: Job) -> Outcome:
    started = time.monotonic()
    outcome = run(device, job)
    spent = time.monotonic() - started
    is_vague = any(map(_is_vague, outcome.findings))
    if not (is_vague and outcome.buffers and spent < _AFFORDABLE * job.timeout):
        return outcome
    try:
        launches = tuple(replace(one, program=_unoptimised(one.program)) for one in job.launches)
        exact = run(device, replace(job, launches=launches, timeout=job.timeout - spent)).findings
    except SlangkitError:
        return outcome
    if {finding.kind for finding in exact} != {finding.kind for finding in outcome.findings}:
        return outcome
    return replace(outcome, findings=exact)


def _is_vague(finding: Finding) -> bool:
    return not finding.location or any(
        note.message in (INLINED, IN_MODULE) for note in finding.notes
    )


def _unoptimised(program: Program) -> Program:
    from slangkit.compiler.products import Entry
    from slangkit.compiler.translate import translate

    unit = program.source.unit
    flags = (*(flag for flag in unit.flags if not re.fullmatch(r"-[Og]\d?", flag)), "-O0")
    only = Entry(program.source.entry, "compute", {}, {"": [unit.source]}, None)
    for entry in translate(replace(unit, flags=flags), ["spirv"], only).entries:
        if (product := entry.products["spirv"]).sha256:
            return replace(program, code=product.code, code_with_lines=product.lines)
    return program
