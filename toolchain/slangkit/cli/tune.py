"""`slangkit tune`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from slangkit.cli.bench import seconds_option, timing_options
from slangkit.cli.cluster import ray_option
from slangkit.cli.options import Request, reads_sources
from slangkit.core.disk import shown
from slangkit.core.findings import Finding
from slangkit.core.text import counted
from slangkit.manifest.model import Values
from slangkit.report import timings
from slangkit.report.findings import printable
from slangkit.report.style import Style, table
from slangkit.tuning import winners
from slangkit.tuning.bench import open_devices
from slangkit.tuning.candidates import Candidate, Judge
from slangkit.tuning.search import Search, contests
from slangkit.tuning.timing import Pace
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.running.runner import Options, Runner

_SHOWN = 5


@dataclass(frozen=True)
class TuneSettings:
    devices: Sequence[str]
    changes: Values
    pace: Pace
    timeout: float
    budget: float
    fresh: bool
    verbose: bool


@click.command("tune")
@reads_sources
@ray_option
@timing_options
@seconds_option("--budget", 300, "When to stop trying candidates, over all operations.")
@click.option("--fresh", is_flag=True, help="Forget what earlier runs measured.")
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every candidate.")
def command(request: Request, seconds: float, warm_up: float, **given: Any) -> int:
    """Find each operation's fastest right kernel, and store it beside its manifest.

    A run goes on from where the last one stopped.

    \b
    Examples:
      slangkit tune --name gemm --dtype f16 -d nvrtc --budget 120
      slangkit tune --name transpose --case rows=1000 --case columns=3000
      slangkit list --best
    """
    settings = TuneSettings(pace=Pace(seconds, warm_up), **given)
    with request.open(skip=["nvrtc"]) as project:
        kernels = request.select(project.scan())
        is_sound = not project.problems_among(request.selection)
        found = contests(find_subjects(project, request.selection), settings.changes)
        earlier = [winner for won in winners.of(project).values() for winner in won]
        with Runner(project, Options(timeout=settings.timeout, jobs=request.jobs)) as runner:
            if found:
                open_devices(runner, settings.devices)
            searches = [
                Search(one, Judge(view, device, one.case, settings.pace, settings.fresh), earlier)
                for device in runner.devices
                for view in runner.on_each_adapter(device)
                for one in found
            ]
            held = _run(request, [search for search in searches if search.candidates], settings)
    if kernels and not held:
        hint = "" if found else "add a test with `bench` cases to a manifest"
        message = "nothing ran: no selected kernel has a case that these devices can time"
        request.console.report([Finding("usage", message, hint=hint)])
    return 0 if is_sound and held and all(held) else 1


def _run(request: Request, searches: Sequence[Search], settings: TuneSettings) -> list[bool]:
    """For each search in which something ran: whether it has a winner, and no kernel failed."""
    console, end, held = request.console, time.monotonic() + settings.budget, []
    for number, search in enumerate(searches):
        left, now = len(searches) - number, time.monotonic()
        if number and now >= end:
            console.say(f"the budget ran out before {counted(left, 'search', 'searches')}")
            break
        winner = search.run(now + (end - now) / left, console.progress)
        console.say(*_view(search, winner, settings.verbose, console.style))
        broken = [
            c.verdict for c in search.tried if not c.changes and c.verdict and c.verdict.failed
        ]
        console.report(finding for verdict in broken for finding in verdict.findings)
        if winner:
            home = winner.base.kernel.recipe.manifest.path or winner.base.test.location.file
            path = winners.save(search.judge.runner.project, home, search.record(winner))
            console.say(f"stored {winner.subject().kernel.id} in {shown(path)}")
        console.say("")
        held += [not broken] if winner or broken else []
    return held


def _view(search: Search, winner: Candidate | None, verbose: bool, style: Style) -> Iterator[str]:
    tried, judge = search.tried, search.judge
    case = timings.case_text(judge.case)
    place = judge.device
    if not judge.runner.project.executor.is_local:
        place += f" ({judge.runner.devices[judge.device].adapter})"
    yield style("bold", printable(f"{search.contest.operation} on {place}: {case}"))
    ordered = sorted(tried, key=lambda one: one is not winner)
    rows = [
        _row(one, winner)
        for place, one in enumerate(ordered)
        if verbose or not one.changes or (place < _SHOWN and one.verdict and one.verdict.timing)
    ]
    yield from table(("candidate", "median", "spread", ""), rows, style)
    dropped = Counter(c.verdict.findings[0].kind for c in tried if c.verdict and c.verdict.findings)
    notes = [f"{len(tried):,} of {counted(len(search.candidates), 'candidate')} tried"]
    notes += [f"{judge.recalled:,} by earlier runs"] if judge.recalled else []
    notes += (f"{count:,} dropped for {kind}" for kind, count in sorted(dropped.items()))
    yield ", ".join(notes)


def _row(one: Candidate, winner: Candidate | None) -> tuple[str, ...]:
    assert one.verdict
    if (timing := one.verdict.timing) is None:
        why = one.verdict.findings[0]
        return printable(one.label), "", "", printable(f"{why.kind}: {why.message}")
    remark = (
        f"{one.seconds / winner.seconds - 1:+.1%}" if winner and one is not winner else "winner"
    )
    return printable(one.label), timings.duration(timing.seconds), f"{timing.spread:.1%}", remark
