"""`slangkit list`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import click

from slangkit.build.artifacts import build, foreseen_targets
from slangkit.cli.options import Request, reads_sources, targets_option
from slangkit.core.targets import TARGETS
from slangkit.report import builds, kernels


@click.command("list")
@reads_sources
@click.option(
    "--format", "form", type=click.Choice(kernels.FORMATS), default="table", help="Default: table."
)
@click.option(
    "--portability", is_flag=True, help="Build, and show each kernel by target, with reasons."
)
@targets_option
def command(request: Request, form: str, portability: bool, targets: Sequence[str]) -> int:
    """List the kernels in sources, manifests or folders.

    \b
    Examples:
      slangkit list shaders/
      slangkit list --domain ml --dtype '*16' --format json
      slangkit list --portability -t wgsl -t metal
    """
    console = request.console
    with request.open() as project:
        project.scan(partial(foreseen_targets, targets=targets) if portability else None)
        chosen = request.select(project)
        states = []
        if portability:
            columns = targets or [t for t in TARGETS if any(t in k.targets for k in chosen)]
            states = builds.portability(chosen, build(project, chosen, targets), columns)
        elif targets:
            chosen = [k for k in chosen if any(target in k.targets for target in targets)]
    if form != "table":
        records = [kernels.kernel_data(kernel) for kernel in chosen]
        for record, state in zip(records, states, strict=False):
            record["portability"] = state
        console.say(kernels.document(records, form))
    elif states:
        console.say(*builds.portability_table(chosen, states, console.style))
    elif chosen:
        console.say(*kernels.listing(chosen, console.style))
    if project.problems_among(request.selection) or not project.kernels:
        return 1
    request.remember()
    return 0
