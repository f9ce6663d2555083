"""`slangkit scan`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import click

from slangkit.cli.cases import read_case, replay_command
from slangkit.cli.cluster import ray_option
from slangkit.cli.coverage import CoverageSettings, coverage_options, report_coverage
from slangkit.cli.options import Request, html_option, reads_sources, write_report
from slangkit.cli.test import (
    changed_since_option,
    json_option,
    junit_option,
    keep_changed,
    seed_option,
    subgroup_size_option,
)
from slangkit.core.findings import Finding, errors
from slangkit.core.targets import DEVICES
from slangkit.core.text import counted
from slangkit.devices.catalog import SIMULATOR
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.report import results as reports
from slangkit.report.coverage import listings
from slangkit.report.findings import printable
from slangkit.report.html import Run, page
from slangkit.report.scans import ScanPrinter, tally
from slangkit.scanning import writing
from slangkit.scanning.scan import Scanned, scan
from slangkit.simulator.observations import Observations
from slangkit.verify.cases.subjects import survey
from slangkit.verify.changes import Changes
from slangkit.verify.coverage import measure
from slangkit.verify.results import Result
from slangkit.verify.running.runner import Options, Runner

_TIMEOUT = 20.0


@dataclass(frozen=True)
class ScanSettings(CoverageSettings):
    devices: Sequence[str]
    json_file: str | None
    junit: str | None
    html: str | None
    write_tests: str | None
    timeout: float
    seed: int
    subgroup_size: str | None
    case: str | None
    changed_since: str | None
    verbose: bool

    def options(self, jobs: int | None) -> Options:
        size = int(self.subgroup_size or Options.subgroup_size)
        is_pinned = self.subgroup_size is not None
        return Options(self.seed, self.timeout, size, jobs, subgroup_pinned=is_pinned)


@click.command("scan")
@reads_sources
@ray_option
@click.option(
    "-d",
    "--device",
    "devices",
    multiple=True,
    type=click.Choice(DEVICES, case_sensitive=False),
    help="Run the clean cases there too, and compare with sim.",
)
@json_option
@junit_option
@html_option
@click.option(
    "--write-tests",
    type=click.Path(),
    metavar="DIR",
    help="Draft a manifest there, with a test for each kernel that has none.",
)
@coverage_options
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=_TIMEOUT,
    metavar="SECONDS",
    help=f"For one draw. Default: {_TIMEOUT:g}.",
)
@seed_option
@subgroup_size_option
@click.option("--case", metavar="ROW", help="Report only this case: '{rows: 3, k: 2}'.")
@changed_since_option
@click.option("-v", "--verbose", is_flag=True, help="Print every kept draw, and every warning.")
def command(request: Request, **given: Any) -> int:
    """Look for faults in compute kernels, with no test needed.

    \b
    Examples:
      slangkit scan shaders
      slangkit scan shaders -d vulkan -d webgpu --coverage scan.lcov
      slangkit scan shaders --name softmax --write-tests manifests
    """
    settings, console = ScanSettings(**given), request.console
    if "-" in (settings.json_file, settings.junit, settings.html, settings.coverage):
        console.yield_stdout()
    if settings.write_tests:
        writing.demand_room(settings.write_tests)
    with request.open(skip=["nvrtc"]) as project:
        since = settings.changed_since
        changes = None if since is None else Changes(since, project.root)
        keep_changed(request, project.scan(), changes, "scan")
        selected = request.select(project)
        kernels = [kernel for kernel in selected if kernel.stage == "compute"]
        scans, refused = _scan(request, project, kernels, settings)
        results = [*refused, *(result for scanned in scans for result in scanned.results)]
        meets_minimum = _report(request, project, settings, scans, results)
        if settings.write_tests:
            _write_tests(request, project, settings.write_tests, scans)
    has_run = any(result.verdict != "skip" or result.xfail for result in results)
    if selected and not has_run:
        why = "every kernel was skipped" if kernels else "there is no compute kernel"
        console.report([Finding("usage", f"nothing was scanned: {why}")])
    if any(result.refusals for result in results):
        return 2
    has_passed = has_run or (bool(request.selection.unchanged) and not kernels)
    return 0 if has_passed and meets_minimum and not any(r.failed for r in results) else 1


def _scan(
    request: Request, project: Project, kernels: Sequence[Kernel], settings: ScanSettings
) -> tuple[list[Scanned], list[Result]]:
    """What came of each kernel, and a result for each source or test that could not be used."""
    console = request.console
    case = None if settings.case is None else read_case(settings.case)
    subjects, refusals = survey(project, request.selection)
    console.report(finding for refusal in refusals for finding in refusal.findings)
    problems = project.problems_among(request.selection)
    refused = [Result(problem.id, SIMULATOR, {}, problem.findings) for problem in problems]
    refused += [Result(r.test.kernel, SIMULATOR, {}, r.findings, r.test.location) for r in refusals]
    scans: list[Scanned] = []
    if not kernels:
        return scans, refused
    with Runner(project, settings.options(request.jobs)) as runner:
        runner.open([SIMULATOR, *settings.devices])
        printer = ScanPrinter(console, settings.verbose, runner.mixed_devices)
        own = [subject for subject in subjects if subject.kernel in kernels]
        for scanned in scan(runner, kernels, own, case, bool(settings.write_tests)):
            results = [_with_replay(request, runner, result) for result in scanned.results]
            scans.append(replace(scanned, results=results))
            printer.add(results)
            console.progress("scanning", kernels.index(scanned.kernel) + 1, len(kernels))
        printer.finish()
        console.say("", tally(scans, list(runner.devices)))
    if problems:
        console.say(
            f"{counted(len(problems), 'source')} did not compile; --exclude NAME leaves one out"
        )
    return scans, refused


def _with_replay(request: Request, runner: Runner, result: Result) -> Result:
    is_found = result.verdict == "fail" or "guess" in result.explored
    if not is_found and all(finding.kind != "timeout" for finding in errors(result.findings)):
        return result
    command = replay_command("scan", request, runner.options, Options(timeout=_TIMEOUT), result)
    return replace(result, explored={**result.explored, "replay": command})


def _report(
    request: Request,
    project: Project,
    settings: ScanSettings,
    scans: Sequence[Scanned],
    results: Sequence[Result],
) -> bool:
    """Write the reports. False if the coverage is below a minimum."""
    kernels = list(dict.fromkeys(scanned.kernel for scanned in scans))
    shown = Run(request.paths, kernels, [], results, [], [])
    request.console.say(*reports.other_forms(results))
    if settings.wants_coverage:
        reached = (
            Result(one.kernel.id, SIMULATOR, {}, observations=Observations(coverage=one.coverage))
            for one in scans
        )
        measured = measure(project, kernels, reached)
        shortfalls = report_coverage(request.console, settings, measured, settings.verbose)
        others = [("coverage", finding) for finding in shortfalls]
        shown = replace(shown, others=others, listings=listings(measured.coverage))
    if settings.json_file:
        write_report(settings.json_file, reports.as_json(results))
    if settings.junit:
        write_report(settings.junit, reports.as_junit(results, shown.others))
    if settings.html:
        write_report(settings.html, page(shown))
    return not shown.others


def _write_tests(request: Request, project: Project, folder: str, scans: Sequence[Scanned]) -> None:
    count = writing.write_tests(folder, project, request.paths, scans)
    if not count:
        request.console.say("no test was drafted: no kernel without a test had a clean draw")
        return
    manifest = os.path.join(folder, writing.MANIFEST)
    paths = [manifest] if writing.stands_alone(project) else [*request.paths, manifest]
    command = " ".join(["slangkit test", *paths])
    request.console.say(printable(f"drafted {counted(count, 'test')}; run them with `{command}`"))
