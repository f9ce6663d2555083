"""Look for a failing case, and shrink it.

Hypothesis does not serve here: a trial takes a worker and up to seconds, so trials run in
batches, and what is shrunk must end as one line of a manifest.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from slangkit.core.findings import UsageError, errors
from slangkit.core.workers import Worker
from slangkit.manifest.model import Value, Values
from slangkit.verify.cases.draws import Space
from slangkit.verify.cases.reserved import HARD, SEED
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.results import Result
from slangkit.verify.running.runner import Prepared, Runner, conclude, gather

_BATCH = 8
#: How many trials shrinking may take. A crash restarts a worker, and a timeout is waited out.
_SHRINK_TRIALS = {"timeout": 0, "crash": 24}
_USUAL_SHRINK_TRIALS = 400
#: A fault that needs a hard value in some place may need a few seeds to show at a new size.
_SEEDS = 6


@dataclass
class Exploration:
    """The draws that ran. It ends at the first failure, which is then the last result."""

    results: list[Result] = field(default_factory=list)
    discarded: int = 0


@dataclass(frozen=True)
class _Tried:
    result: Result
    #: The kinds of what went wrong in the run itself; a validator's findings do not count.
    faults: frozenset[str] = frozenset()


def explore(
    runner: Runner, subject: Subject, device: str, draws: Sequence[Values | None]
) -> Exploration:
    """`subject` must have been built by `runner`."""
    found = Exploration(discarded=sum(case is None for case in draws))
    cases = [case for case in draws if case is not None]
    for number, tried in enumerate(_try_all(runner, subject, device, cases), 1):
        if tried is None:
            found.discarded += 1
        elif not tried.faults:
            findings = tried.result.findings if tried.result.verdict == "skip" else ()
            found.results.append(
                replace(tried.result, findings=findings, explored={"draw": number})
            )
        else:
            small = _shrink(runner, Space(subject), device, tried)
            explored: dict[str, str | int] = {"draw": number, "drawn": as_yaml(tried.result.case)}
            found.results.append(
                replace(small, explored=explored | {"keep": f"- {as_yaml(small.case)}"})
            )
            break
    return found


def as_yaml(case: Values) -> str:
    return "{" + ", ".join(f"{name}: {_yaml_value(value)}" for name, value in case.items()) + "}"


def _yaml_value(value: Value) -> str:
    if not isinstance(value, str):
        return json.dumps(value).replace("Infinity", ".inf").replace("NaN", ".nan")
    is_word = value.replace("+", "").isidentifier() and value.lower() not in (
        "true",
        "false",
        "null",
    )
    return value if is_word else json.dumps(value)


def _try_all(
    runner: Runner, subject: Subject, device: str, cases: Iterable[Values]
) -> Iterator[_Tried | None]:
    """Each case's outcome in order, a batch ahead; None for one that has no right answer."""
    remaining = iter(cases)
    while batch := list(itertools.islice(remaining, _BATCH)):
        prepared = [_prepare(runner, subject, device, case) for case in batch]
        futures = [runner.pools[device].run(partial(_try, one)) for one in prepared]
        try:
            yield from (future.result() for future in futures)
        finally:
            for future in futures:
                future.cancel()


def _prepare(runner: Runner, subject: Subject, device: str, case: Values) -> Prepared | None:
    try:
        return runner.prepare(subject, device, case)
    except UsageError:  # the listed cases bound, so it is this draw that does not fit
        return None


def _try(prepared: Prepared | None, worker: Worker) -> _Tried | None:
    if prepared is None:
        return None
    if prepared.trial is None:
        return _Tried(prepared.result)
    try:
        evidence = gather(prepared.trial, worker)
    except UsageError:
        return None
    faults = frozenset(finding.kind for finding in errors(evidence.findings)) - {"unsupported"}
    tried = _Tried(conclude(prepared.result, evidence), faults)
    return tried if evidence.answered else None


def _shrink(runner: Runner, space: Space, device: str, first: _Tried) -> Result:
    """Take the first simpler case that fails in the same way, until there is none."""
    best = first.result
    budget = min(_SHRINK_TRIALS.get(kind, _USUAL_SHRINK_TRIALS) for kind in first.faults)
    seen = {as_yaml(best.case)}
    while True:
        fresh = [case for case in _simpler(space, best.case) if as_yaml(case) not in seen]
        for case, tried in zip(
            fresh, _try_all(runner, space.subject, device, fresh[:budget]), strict=False
        ):
            seen.add(as_yaml(case))
            budget -= 1
            if tried and tried.faults & first.faults:
                best = tried.result
                break
        else:
            return best


def _simpler(space: Space, case: Values) -> Iterator[Values]:
    """Boldest first: no hard inputs, every size small, then one size at a time."""
    kinds = str(case.get(HARD, "")).split("+") if HARD in case else []
    plain = {name: value for name, value in case.items() if name != HARD}
    if kinds:
        yield plain
        yield from (
            {**case, HARD: "+".join(k for k in kinds if k != one)}
            for one in kinds
            if len(kinds) > 1
        )
    elif case.get(SEED):
        yield {**case, SEED: 0}
    sizes = {name: int(case[name]) for name in space.ranges if name in case}
    floor = {name: space.ranges[name][0] for name in sizes}
    changes = [{n: max(floor[n], min(size, cap)) for n, size in sizes.items()} for cap in (1, 2, 4)]
    for name, size in sorted(sizes.items(), key=lambda item: -item[1]):
        awkward = [n for n in space.awkward(name) if n < size]
        steps = {*awkward[:3], *awkward[-3:], size // 4, size // 2, size - 1}
        changes += [{name: n} for n in sorted(steps) if floor[name] <= n < size]
    for change in changes:
        if (smaller := {**case, **change}) != case and space.allows(smaller):
            yield smaller
            yield from ({**smaller, SEED: seed} for seed in range(_SEEDS if kinds else 0))
