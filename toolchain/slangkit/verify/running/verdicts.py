"""What a result means for its test: idle values, empty cases, `xfail` and `--strict`.

The judge says what happened in one case. These rules need the manifest too, and every report,
the pytest plugin included, gets its results through them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from slangkit.core.findings import Finding, UsageError, errors
from slangkit.manifest.model import KnownFailure, Values
from slangkit.verify.cases.binding import broken_condition, values_for, with_let
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.cases.unused import unused_value
from slangkit.verify.results import Result
from slangkit.verify.running.trial import Evidence


def settle(result: Result, subject: Subject, evidence: Evidence | None, strict: bool) -> Result:
    """`evidence` is None for a case that never reached a worker."""
    if evidence is not None:
        result = _adding(result, *subject.warnings, *_unused_values(subject, result.case, evidence))
    is_empty = result.verdict == "pass" and result.compared == 0
    if is_empty and not any(_has_elements(subject, case) for case in subject.test.cases):
        message = "no element was compared, because the outputs are empty in every case that runs"
        return _adding(result, Finding("unsupported", message, subject.test.location))
    known = subject.test.xfail
    # A broken reference says nothing about the kernel, so it is no known failure.
    is_telling = not is_empty and (evidence is None or evidence.answered)
    if known and known.covers(result.device) and is_telling:
        result = _expecting(known, result)
    return _without_leniency(result) if strict else result


def _adding(result: Result, *findings: Finding) -> Result:
    return replace(result, findings=(*result.findings, *findings))


def _unused_values(subject: Subject, case: Values, evidence: Evidence) -> Iterator[Finding]:
    if evidence.asked is None:  # a function that might take them was never reached
        return
    test, used = subject.test, subject.read | evidence.asked
    for name in (*case, *test.let):
        if name not in used:
            yield unused_value(name, test.places.get(name, test.location), used.difference(case))


def _has_elements(subject: Subject, case: Values) -> bool:
    """Whether the case runs, and has an output that is not empty."""
    outputs = [spec for spec in subject.test.buffers if spec.role in ("out", "inout")]
    try:
        case = with_let(subject.test, subject.kernel, case)
        if any(broken_condition(kernel, case) for kernel in subject.steps):
            return False
        values = values_for(subject.kernel, case)
        return any(math.prod(axis.count(values) for axis in spec.shape) for spec in outputs)
    except UsageError:  # that case reports it
        return False


def _expecting(known: KnownFailure, result: Result) -> Result:
    if result.verdict == "pass":
        message = f"this case passes, but is marked as a known failure: {known.reason}"
        hint = "remove `xfail`, narrow its `devices`, or give the failing cases a test of their own"
        return _adding(result, Finding("unexpected-pass", message, known.location, hint))
    if not result.failed or result.refusals:
        return result
    kinds = {finding.kind for finding in errors(result.findings)} - {"unsupported"}
    if known.kinds and (others := sorted(kinds.difference(known.kinds))):
        message = f"`xfail` expects {' or '.join(known.kinds)}, and not {' or '.join(others)}"
        return _adding(result, Finding("usage", message, known.location, severity="warning"))
    return replace(result, xfail=known.reason)


def _without_leniency(result: Result) -> Result:
    """`--strict` refuses a pass that proves too little. Any other warning stays one."""
    findings = tuple(
        replace(finding, severity="error") if finding.kind == "untested" else finding
        for finding in result.findings
    )
    return result if findings == result.findings else replace(result, findings=findings, xfail="")
