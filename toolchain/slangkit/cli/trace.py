"""`slangkit trace`."""

from __future__ import annotations

import re
from typing import Any

import click

from slangkit.cli.one_case import OneCase, case_options, kernel_argument
from slangkit.cli.options import Request, reads_sources
from slangkit.core.findings import usage_error
from slangkit.report import traces
from slangkit.simulator.observations import ObservationRequest
from slangkit.verify.running.trial import Question


def _thread(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,12}(, ?\d{1,12}){0,2}", text):
        raise click.BadParameter("write it as X, X,Y or X,Y,Z")
    return (*map(int, text.split(",")), 0, 0)[:3]


@click.command("trace")
@kernel_argument
@reads_sources
@click.option("--why", metavar="ELEMENT", help="Explain this element: 'y[5]', 'motes[7].age'.")
@click.option(
    "--thread", metavar="X,Y,Z", callback=_thread, help="List this SV_DispatchThreadID's steps."
)
@click.option(
    "--limit",
    type=click.IntRange(1, 10**6),
    default=100,
    metavar="LINES",
    help="About how much to print. Default: 100.",
)
@case_options
def command(
    request: Request, why: str | None, thread: tuple[int, int, int] | None, limit: int, **given: Any
) -> int:
    """Show how a kernel came by one element, or what one thread did, on the simulator.

    \b
    Examples:
      slangkit trace softmax --why 'y[5]'
      slangkit trace blur --why 'target[x=3, y=5].g' --case '{w: 8}'
      slangkit trace softmax --thread 33
    """
    if (why is None) == (thread is None):
        raise usage_error("a trace answers one question", hint="give either --why or --thread")
    one, console = OneCase(**given), request.console
    with request.open(skip=["nvrtc"]) as project:
        question = Question(why or "", thread, limit)
        result = one.run(
            request, project, one.choose(request, project), ObservationRequest(), question
        )
    found = result.observations.traces if result.observations else ()
    for trace in found:
        show = traces.as_tree if thread is None else traces.as_steps
        console.say("", *show(trace, console.style))
    return int(not found or result.has_error)
