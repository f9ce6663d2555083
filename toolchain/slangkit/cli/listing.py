"""`slangkit list`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from slangkit.cli.options import Request, reads_sources, targets_option
from slangkit.cli.quick_listing import KEYS, Listed, kept_registry
from slangkit.core.records import to_data
from slangkit.core.targets import TARGETS
from slangkit.report import kernels, timings
from slangkit.report.causes import report_by_cause

Records = list[dict[str, Any]]


@click.command("list")
@reads_sources
@click.option(
    "--format", "form", type=click.Choice(kernels.FORMATS), default="table", help="Default: table."
)
@click.option(
    "--portability", is_flag=True, help="Build, and show each kernel by target, with reasons."
)
@click.option("--best", is_flag=True, help="Show the winners that `slangkit tune` has stored.")
@targets_option
def command(
    request: Request, form: str, portability: bool, best: bool, targets: Sequence[str]
) -> int:
    """List the kernels in sources, manifests or folders.

    \b
    Examples:
      slangkit list shaders/
      slangkit list --domain ml --dtype '*16' --format json
      slangkit list --portability -t wgsl -t metal
    """
    console = request.console
    find, view = _records, kernels.listing
    if portability and best:
        raise click.UsageError("--portability and --best cannot be given together")
    if portability:
        find, view = _portability, kernels.portability_table
    elif best:
        find, view = _best, timings.winners_table
    records, ok = find(request, targets)
    if form != "table":
        console.data(kernels.document(records, form))
    elif records:
        console.say(*view(records, console.style))
    return 0 if ok else 1


def _records(request: Request, targets: Sequence[str]) -> tuple[Records, bool]:
    """The whole registry is kept, so that any query is answered without opening the project."""
    settings = repr(request.extra) if request.extra.include or request.extra.defines else ""
    replay = kept_registry(click.get_current_context().params["paths"], settings)
    if known := replay.recall():
        every, problems, broken = [json.loads(line) for _, _, line in known[0]], [], []
    else:
        from slangkit.registry.clashes import macro_warnings

        with request.open() as project:
            every = [kernels.kernel_data(kernel) for kernel in project.scan().kernels]
            warnings = macro_warnings(project, project.kernels, request.extra.defines)
        request.console.report(warnings)
        broken = [problem.known for problem in project.problems]
        problems = project.problems_among(request.selection)
        report_by_cause(request.console, (f for problem in problems for f in problem.findings))
        if not project.problems and not warnings:
            request.record(replay, [_listed(record) for record in every])
    chosen = [record for record in every if request.selection.includes(record)]
    if not chosen and not problems:
        request.report_nothing(every, is_query=True)
    else:
        request.report_filters(every, broken)
    wanted = [record for record in chosen if not targets or set(targets) & set(record["targets"])]
    if chosen and not wanted:
        request.console.note(f"no selected kernel is built for {' or '.join(targets)}")
    return wanted, bool(every) and not problems


def _listed(record: dict[str, Any]) -> Listed:
    return {key: record[key] for key in KEYS}, kernels.cells_of(record), json.dumps(record)


def _best(request: Request, targets: Sequence[str]) -> tuple[Records, bool]:
    from slangkit.tuning import winners

    with request.open() as project:
        chosen, won = request.select(project.scan()), winners.of(project)
    records = [
        {**kernels.kernel_data(kernel), "best": to_data(won[kernel.id])}
        for kernel in chosen
        if kernel.id in won and (not targets or set(targets) & set(kernel.targets))
    ]
    if chosen and not records:
        request.console.note("no selected kernel is a winner; `slangkit tune` finds them")
    return records, bool(project.kernels) and not project.problems_among(request.selection)


def _portability(request: Request, targets: Sequence[str]) -> tuple[Records, bool]:
    from slangkit.build.artifacts import build, foreseen_targets
    from slangkit.report.builds import portability

    with request.open() as project:
        foreseen = None if request.selection else partial(foreseen_targets, targets=targets)
        chosen = request.select(project.scan(foreseen))
        columns = targets or [t for t in TARGETS if any(t in kernel.targets for kernel in chosen)]
        states = portability(chosen, build(project, chosen, targets), columns)
    pairs = zip(chosen, states, strict=True)
    records = [{**kernels.kernel_data(kernel), "portability": state} for kernel, state in pairs]
    return records, bool(project.kernels) and not project.problems_among(request.selection)
