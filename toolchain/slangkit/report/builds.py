"""What a build made and what it could not, by cause and by kernel."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from slangkit.build.artifacts import Artifact
from slangkit.build.settled import Made
from slangkit.core.findings import errors
from slangkit.core.text import counted
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Problem
from slangkit.report.findings import printable, where
from slangkit.report.style import Style

_NAMED = 5


def summary(
    artifacts: Sequence[Artifact],
    problems: Sequence[Problem],
    style: Style,
    settled: Sequence[Made] = (),
) -> Iterator[str]:
    """`settled` are the artifacts that the build found in place, and did not look at."""
    failures = [(a.target, a.kernel.id, errors(a.findings)[0]) for a in artifacts if not a.ok]
    failures += [("source", problem.id, problem.findings[0]) for problem in problems]
    causes: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for target, kernel, finding in failures:
        cause = re.sub(r"'[^']*'", "'...'", finding.message.partition("\n")[0])
        causes.setdefault((target, cause), []).append((kernel, finding.message.partition("\n")[0]))
    if causes:
        yield style("bold", "Failures by cause")
    for (target, cause), struck in sorted(causes.items(), key=lambda item: -len(item[1])):
        messages = {message for _, message in struck}
        text = messages.pop() if len(messages) == 1 else cause
        yield printable(f"{len(struck):>5}  {target}: {text}")
        more = f", and {len(struck) - _NAMED} more" if len(struck) > _NAMED else ""
        yield style("dim", printable("       " + ", ".join(k for k, _ in struck[:_NAMED]) + more))
    yield from _tallies(artifacts, settled, style)
    if problems:
        yield style("red", f"{counted(len(problems), 'source')} gave no kernel")


def _tallies(artifacts: Sequence[Artifact], settled: Sequence[Made], style: Style) -> Iterator[str]:
    rows = [(a.kernel.id, a.target, a.validator, a.ok) for a in artifacts]
    rows += [(key, target, validator, True) for key, target, validator, _, _ in settled]
    rows.sort(key=lambda row: row[0])
    for target in dict.fromkeys(row[1] for row in rows):
        own = [row for row in rows if row[1] == target]
        checks = Counter((validator or "").partition(" ")[0] for _, _, validator, ok in own if ok)
        built = sum(checks.values())
        said = [
            (f"{count:,} " if len(checks) > 1 else "")
            + (f"valid for {name}" if name else "unchecked")
            for name, count in checks.items()
        ]
        line = f"{target:<6} {built:,} built" + (f" ({', '.join(said)})" if said else "")
        yield line + (style("red", f", {len(own) - built:,} failed") if len(own) > built else "")


def portability(
    kernels: Sequence[Kernel], artifacts: Sequence[Artifact], targets: Sequence[str]
) -> list[dict[str, Any]]:
    """For each kernel, by target: its `state`, the `reason`, and what it `needs` of a device."""
    built = {(artifact.kernel, artifact.target): artifact for artifact in artifacts}
    return [{t: _state(kernel, t, built.get((kernel, t))) for t in targets} for kernel in kernels]


def _state(kernel: Kernel, target: str, artifact: Artifact | None) -> dict[str, Any]:
    if artifact is None:
        reason = kernel.why_not(target) or f"its manifest's `targets` leave out {target}"
        return {"state": "excluded", "reason": reason, "needs": []}
    if not artifact.ok:
        first = errors(artifact.findings)[0]
        place = f"{where(first.location)}: " if first.location else ""
        return {"state": "failed", "reason": place + first.message.partition("\n")[0], "needs": []}
    interface = artifact.interface
    needs = [*interface.features, *(f"{name} {n}" for name, n in interface.limits.items())]
    return {"state": "valid" if artifact.validator else "unchecked", "reason": "", "needs": needs}
