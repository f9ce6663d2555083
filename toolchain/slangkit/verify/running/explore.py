"""Look for a failing case, and shrink it.

Hypothesis does not serve here: a trial takes a worker and up to seconds, so trials run in
batches, and what is shrunk must end as one line of a manifest.
"""

from __future__ import annotations

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from slangkit.core.findings import Finding, Note, UsageError, errors
from slangkit.core.text import counted
from slangkit.core.workers import Worker
from slangkit.devices.catalog import TRAITS
from slangkit.manifest.model import Value, Values
from slangkit.verify.cases.draws import SCALES, Space
from slangkit.verify.cases.reserved import HARD, SCALE, SEED, SUBGROUP
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.results import Result
from slangkit.verify.running.runner import Prepared, Runner, conclude, gather

_BATCH = 8
#: How many trials shrinking may take. A crash restarts a worker, and a timeout is waited out.
_SHRINK_TRIALS = {"timeout": 0, "crash": 24}
_USUAL_SHRINK_TRIALS = 400
#: A fault that needs a hard value in some place may need a few seeds to show at a new size.
_SEEDS = 6
#: Exploring fails unless more than this share of its draws compared anything.
_LEAST_USED = 0.1
#: Fewer draws than this may all be discarded by chance.
_FEWEST_TO_TELL = 5


@dataclass
class Exploration:
    """The draws that ran. It ends at the first failure, which is then the last result.

    If nearly all were discarded, a last result that is no draw fails and says why.
    """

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
    found = Exploration()
    cases = [_for_device(runner, device, case) for case in draws if case is not None]
    unfound = Finding("usage", "no case within `ranges` meets `where` and the kernel's `requires`")
    reasons = [unfound] * (len(draws) - len(cases))
    found.discarded = len(reasons)
    for number, tried in enumerate(_try_all(runner, subject, device, cases), 1):
        if isinstance(tried, Finding):
            found.discarded += 1
            reasons.append(tried)
        elif tried.faults:
            small = _shrink(runner, Space(subject), device, tried)
            explored: dict[str, str | int] = {"draw": number, "drawn": as_yaml(tried.result.case)}
            found.results.append(
                replace(small, explored=explored | {"keep": f"- {as_yaml(small.case)}"})
            )
            return found
        else:
            findings = tried.result.findings if tried.result.verdict == "skip" else ()
            found.results.append(
                replace(tried.result, findings=findings, explored={"draw": number})
            )
            if findings:
                reasons.append(findings[-1])
            elif tried.result.compared == 0:
                reasons.append(Finding("usage", "the outputs had no element to compare"))
    is_fruitless = len(draws) - len(reasons) <= _LEAST_USED * len(draws)
    if len(draws) >= _FEWEST_TO_TELL and is_fruitless and _runs_there(runner, subject, device):
        found.results.append(_fruitless(subject, device, len(draws), reasons))
    return found


def _runs_there(runner: Runner, subject: Subject, device: str) -> bool:
    """Whether the device runs any listed case. If it runs none, the draws are not to blame.

    A device may find that it lacks something only when it loads the code, so the cases are run.
    """
    tried = _try_all(runner, subject, device, subject.test.cases)
    return any(isinstance(one, Finding) or one.result.verdict != "skip" for one in tried)


def _for_device(runner: Runner, device: str, case: Values) -> Values:
    """Only the simulator takes a drawn subgroup size, and only if the user has chosen none."""
    if TRAITS[device].is_simulated and not runner.options.subgroup_pinned:
        return case
    return _without(case, SUBGROUP)


def _without(case: Values, dropped: str) -> Values:
    return {name: value for name, value in case.items() if name != dropped}


def _fruitless(subject: Subject, device: str, draws: int, reasons: Sequence[Finding]) -> Result:
    """The failure of an exploration that tried next to nothing, with its commonest reasons."""
    # Messages that differ only in their numbers give the same reason.
    keys = [(re.sub(r"\d+", "", reason.message), reason.location) for reason in reasons]
    notes = []
    for key, count in Counter(keys).most_common(3):
        example = reasons[keys.index(key)]
        notes.append(
            Note(f"{counted(count, 'draw')}, such as: {example.message}", example.location)
        )
    finding = Finding(
        "untested",
        f"exploring had to discard {len(reasons):,} of {counted(draws, 'draw')}",
        subject.test.location,
        "let the reference take any size, or bound the draws with `ranges` and `where`",
        tuple(notes),
    )
    return Result(subject.kernel.id, device, {}, (finding,), subject.test.location)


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
) -> Iterator[_Tried | Finding]:
    """Each case's outcome in order, a batch ahead; or else why it has no right answer."""
    remaining = iter(cases)
    while batch := list(itertools.islice(remaining, _BATCH)):
        prepared = [_prepare(runner, subject, device, case) for case in batch]
        futures = [runner.pools[device].run(partial(_try, one)) for one in prepared]
        try:
            yield from (future.result() for future in futures)
        finally:
            for future in futures:
                future.cancel()


def _prepare(runner: Runner, subject: Subject, device: str, case: Values) -> Prepared | Finding:
    try:
        return runner.prepare(subject, device, case)
    except UsageError as error:  # the listed cases bound, so it is this draw that does not fit
        return error.findings[0]


def _try(prepared: Prepared | Finding, worker: Worker) -> _Tried | Finding:
    if isinstance(prepared, Finding):
        return prepared
    if prepared.trial is None:
        return _Tried(prepared.result)
    evidence = gather(prepared.trial, worker)
    if not evidence.answered:
        return evidence.findings[0]
    faults = frozenset(finding.kind for finding in errors(evidence.findings)) - {"unsupported"}
    return _Tried(conclude(prepared.result, evidence), faults)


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
            if isinstance(tried, _Tried) and tried.faults & first.faults:
                best = tried.result
                break
        else:
            return best


def _simpler(space: Space, case: Values) -> Iterator[Values]:
    """Boldest first: nothing unusual, every size small, then one size at a time."""
    if SUBGROUP in case:
        yield _without(case, SUBGROUP)
    if SCALE in case:
        yield _without(case, SCALE)
        yield from ({**case, SCALE: scale} for scale in SCALES if scale < float(case[SCALE]))
    kinds = str(case.get(HARD, "")).split("+") if HARD in case else []
    if kinds:
        yield _without(case, HARD)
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
            if kinds or SCALE in case:
                yield from ({**smaller, SEED: seed} for seed in range(_SEEDS))
