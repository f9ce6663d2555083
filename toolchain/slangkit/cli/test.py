"""`slangkit test`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from slangkit.build.artifacts import Artifact
from slangkit.cli.cases import Cases
from slangkit.cli.options import (
    Request,
    devices_option,
    html_option,
    reads_sources,
    together,
    write_report,
)
from slangkit.core.findings import Finding, usage_error
from slangkit.core.text import counted
from slangkit.registry.project import Project
from slangkit.report import results as reports
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.results import Result
from slangkit.verify.running.runner import Options, Runner

if TYPE_CHECKING:
    from slangkit.report.html import Timed


def _shard(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write it as I/N, with I from 1 to N")
    return int(match[1]), int(match[2])


test_options = together(
    devices_option,
    click.option(
        "--json",
        "json_file",
        type=click.Path(),
        metavar="FILE",
        help="Write the results as JSON; - is stdout.",
    ),
    click.option(
        "--junit", type=click.Path(), metavar="FILE", help="Write the results as JUnit XML."
    ),
    html_option,
    click.option(
        "--html-bench",
        multiple=True,
        type=click.Path(),
        metavar="FILE",
        help="Chart these results of `slangkit bench --json` in that page.",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, 1e6, min_open=True),
        default=60.0,
        metavar="SECONDS",
        help="For one case. Default: 60.",
    ),
    click.option(
        "--seed", type=click.IntRange(0), default=0, metavar="N", help="For the inputs. Default: 0."
    ),
    click.option(
        "--subgroup-size",
        type=click.Choice([str(2**n) for n in range(2, 8)]),
        default="32",
        help="The simulator's. Default: 32.",
    ),
    click.option(
        "--shard",
        default="1/1",
        metavar="I/N",
        callback=_shard,
        help="Run the Ith of N parts of the cases.",
    ),
    click.option(
        "--explore",
        type=click.IntRange(0, 10**6),
        default=0,
        metavar="N",
        help="Draw N more cases for each test, and shrink one that fails.",
    ),
    click.option(
        "--case", metavar="ROW", help="Run this case, not the listed ones: '{rows: 3, k: 2}'."
    ),
    click.option("-v", "--verbose", is_flag=True, help="Print a line for every case."),
)


@dataclass(frozen=True)
class Settings:
    devices: Sequence[str]
    json_file: str | None
    junit: str | None
    html: str | None
    html_bench: Sequence[str]
    timeout: float
    seed: int
    subgroup_size: str
    shard: tuple[int, int]
    verbose: bool
    explore: int
    case: str | None

    @property
    def takes_stdout(self) -> bool:
        return "-" in (self.json_file, self.junit, self.html)


@click.command("test")
@reads_sources
@test_options
def command(request: Request, **given: Any) -> int:
    """Run the manifests' tests against their references.

    \b
    Examples:
      slangkit test
      slangkit test manifests/gemm.yaml -d sim -d vulkan --dtype f16
      slangkit test --name top_k --explore 100
    """
    settings = Settings(**given)
    if settings.takes_stdout:
        request.console.yield_stdout()
    # A CUDA device compiles the code itself, so NVRTC's check would only be done twice.
    with request.open(skip=["nvrtc"]) as project:
        return 0 if run(request, project.scan(), settings) else 1


def run(
    request: Request,
    project: Project,
    settings: Settings,
    others: Sequence[tuple[str, Finding]] = (),
    built: Sequence[Artifact] = (),
) -> bool:
    """Test a scanned project and write the reports. True if something ran and all of it held."""
    console, saved = request.console, _saved_timings(settings)
    kernels, problems = request.select(project), project.problems_among(request.selection)
    subjects = find_subjects(project, request.selection)
    options = Options(settings.seed, settings.timeout, int(settings.subgroup_size), request.jobs)
    with Runner(project, options) as runner:
        if subjects or problems:
            runner.open(settings.devices)
        results = [Result(p.id, d, {}, p.findings) for p in problems for d in runner.devices]
        printer = reports.ResultPrinter(console, settings.verbose)
        cases = Cases(request, runner, printer, settings.shard)
        results += cases.run(subjects, settings.case)
        results += cases.explore(subjects, settings.explore) if settings.explore else []
    if settings.json_file:
        write_report(settings.json_file, reports.as_json(results))
    if settings.junit:
        write_report(settings.junit, reports.as_junit(results, others))
    if settings.html:
        from slangkit.report import html

        artifacts = [*runner.artifacts, *built]
        shown = html.Run(request.paths, kernels, artifacts, results, others, saved)
        write_report(settings.html, html.page(shown))
    if results:
        console.say(f"{reports.tally(results)} on {', '.join(runner.devices)}")
    elif cases.is_spare:
        console.say("this shard has no case; the other shards take them all")
    ran = cases.is_spare or any(result.verdict != "skip" for result in results)
    if kernels and not ran:
        why = (
            "every case was skipped"
            if results
            else f"no test names the {counted(len(kernels), 'kernel')} found"
        )
        hint = "" if results else "add `tests` to a manifest; `slangkit init` writes an example"
        console.report([Finding("usage", f"nothing ran: {why}", hint=hint)])
    return ran and not any(result.failed for result in results)


def _saved_timings(settings: Settings) -> list[Timed]:
    """Read before the tests run, so that a wrong name costs no wait."""
    if not settings.html_bench:
        return []
    if not settings.html:
        raise usage_error("--html-bench adds charts to a page", hint="name one with --html FILE")
    from slangkit.report.html import read_saved

    return [timed for path in settings.html_bench for timed in read_saved(os.path.abspath(path))]
