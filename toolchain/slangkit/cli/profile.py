"""`slangkit profile`."""

from __future__ import annotations

from typing import Any

import click

from slangkit.cli.one_case import OneCase, case_options, kernel_argument
from slangkit.cli.options import Request, html_option, reads_sources, write_report
from slangkit.core.findings import usage_error
from slangkit.report import profiles
from slangkit.report.html import Run, page
from slangkit.simulator.observations import ObservationRequest


@click.command("profile")
@kernel_argument
@reads_sources
@case_options
@click.option(
    "--json",
    "json_file",
    type=click.Path(),
    metavar="FILE",
    help="Write the counts as JSON; - is stdout.",
)
@html_option
def command(request: Request, json_file: str | None, html: str | None, **given: Any) -> int:
    """Count each line's instructions, memory sectors, bank conflicts and idle lanes.

    \b
    Examples:
      slangkit profile transpose --case '{rows: 256, cols: 256}'
      slangkit profile gemm --dtype f16 --html profile.html

    The simulator counts them as an NVIDIA GPU would. It needs no GPU.
    """
    one, console = OneCase(**given), request.console
    if "-" in (json_file, html):
        console.yield_stdout()
    with request.open(skip=["nvrtc"]) as project:
        subject, case = one.choose(request, project)
        if any(kernel.stage != "compute" for kernel in subject.steps):
            message = "a draw cannot be profiled, since each GPU forms its warps in its own way"
            raise usage_error(message, subject.test.location)
        result = one.run(request, project, (subject, case), ObservationRequest(profile=True))
    profile = result.observations.profile if result.observations else None
    if profile is None:
        return 1
    console.say("", *profiles.as_table(profile, console.style))
    if json_file:
        write_report(json_file, profiles.as_json(result, profile))
    if html:
        shown = Run(
            request.paths, [subject.kernel], results=[result], listings=profiles.listings(profile)
        )
        write_report(html, page(shown))
    return int(result.has_error)
