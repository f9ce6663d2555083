"""`slangkit test`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import click

from slangkit.build.artifacts import Artifact
from slangkit.cli.cases import Cases
from slangkit.cli.cluster import ray_option
from slangkit.cli.coverage import CoverageSettings, coverage_options, report_coverage
from slangkit.cli.options import (
    Request,
    devices_option,
    html_option,
    reads_sources,
    together,
    write_report,
)
from slangkit.core.findings import Finding, Severity, usage_error
from slangkit.core.text import counted
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.report import results as reports
from slangkit.report.coverage import listings
from slangkit.report.findings import printable
from slangkit.report.html import Run, Timed, page, read_saved
from slangkit.simulator.observations import ObservationRequest
from slangkit.verify.cases.subjects import Subject, survey
from slangkit.verify.changes import Changes, unchanged_ids
from slangkit.verify.coverage import measure
from slangkit.verify.gaps import never_ran
from slangkit.verify.results import Result, describe_case
from slangkit.verify.running.dump import dump_case
from slangkit.verify.running.kept import KeptEvidence
from slangkit.verify.running.runner import Options, Runner


def _shard(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write it as I/N, with I from 1 to N")
    return int(match[1]), int(match[2])


json_option = click.option(
    "--json",
    "json_file",
    type=click.Path(),
    metavar="FILE",
    help="Write the results as JSON; - is stdout.",
)
junit_option = click.option(
    "--junit", type=click.Path(), metavar="FILE", help="Write the results as JUnit XML."
)
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=60.0,
    metavar="SECONDS",
    help="For one case. Default: 60.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="For the inputs. Default: 0."
)
subgroup_size_option = click.option(
    "--subgroup-size",
    type=click.Choice([str(2**n) for n in range(2, 8)]),
    help="The simulator's. Default: 32, and others in exploring.",
)
changed_since_option = click.option(
    "--changed-since",
    metavar="REVISION",
    help="Take only the kernels whose files or tests differ from this git revision.",
)

test_options = together(
    devices_option,
    json_option,
    junit_option,
    html_option,
    click.option(
        "--html-bench",
        multiple=True,
        type=click.Path(),
        metavar="FILE",
        help="Chart these results of `slangkit bench --json` in that page.",
    ),
    timeout_option,
    seed_option,
    subgroup_size_option,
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
    changed_since_option,
    coverage_options,
    click.option("-v", "--verbose", is_flag=True, help="Print a line for every case."),
)


@dataclass(frozen=True)
class RunSettings(CoverageSettings):
    devices: Sequence[str]
    json_file: str | None
    junit: str | None
    html: str | None
    html_bench: Sequence[str]
    timeout: float
    seed: int
    subgroup_size: str | None
    shard: tuple[int, int]
    verbose: bool
    explore: int
    case: str | None
    changed_since: str | None
    strict: bool
    dump: str | None = None

    def __post_init__(self) -> None:
        self.require_simulator(self.devices)
        if self.has_minimum and self.shard[1] > 1:
            hint = "give each shard a --coverage FILE, and merge those with `lcov --add-tracefile`"
            raise usage_error("one shard cannot tell whether a minimum coverage is met", hint=hint)

    def options(self, jobs: int | None) -> Options:
        size = int(self.subgroup_size or Options.subgroup_size)
        is_pinned = self.subgroup_size is not None
        observe = ObservationRequest(coverage=self.wants_coverage)
        return Options(self.seed, self.timeout, size, jobs, self.strict, is_pinned, observe)

    @property
    def takes_stdout(self) -> bool:
        return "-" in (self.json_file, self.junit, self.html, self.coverage)


@dataclass(frozen=True)
class Tested:
    #: Something ran, and all of it held.
    passed: bool = True
    #: A test is at fault itself, which makes its manifest a bad one.
    is_refused: bool = False
    #: No stable kernel skipped all its cases, or `--strict` was not given.
    is_covered: bool = True
    #: The simulator reached as much of the lines and branches as was demanded.
    meets_minimum: bool = True
    devices: Sequence[str] = ()


@click.command("test")
@reads_sources
@ray_option
@test_options
@click.option("--strict", is_flag=True, help="Fail on a warning that a test proves too little.")
@click.option(
    "--dump",
    type=click.Path(dir_okay=False),
    metavar="FILE.npz",
    help="Save the arrays of the first case that fails, or else of the first case.",
)
@click.option("--watch", is_flag=True, help="Run again the cases that each edit touches.")
def command(request: Request, watch: bool, **given: Any) -> int:
    """Run the manifests' tests against their references.

    \b
    Examples:
      slangkit test
      slangkit test manifests/gemm.yaml -d sim -d vulkan --dtype f16
      slangkit test --name top_k --explore 100
      slangkit test --name top_k -d sim --watch
      slangkit test --changed-since main --exclude status=deprecated
    """
    settings = RunSettings(**given)
    if settings.takes_stdout:
        request.console.yield_stdout()
    if watch:
        return _watch(request, settings)
    tested = _once(request, settings)
    return 2 if tested.is_refused else 0 if tested.passed and tested.meets_minimum else 1


def _watch(request: Request, settings: RunSettings) -> int:
    from slangkit.cli.watch import watch

    kept = KeptEvidence()

    def run_again(request: Request) -> None:
        nonlocal settings
        if settings.takes_stdout:
            request.console.yield_stdout()
        # A device that was missing the first time is not looked for again.
        found = _once(request, settings, kept).devices
        settings = replace(settings, devices=found or settings.devices)

    return watch(request, run_again)


def _once(request: Request, settings: RunSettings, kept: KeptEvidence | None = None) -> Tested:
    # A CUDA device compiles the code itself, so NVRTC's check would only be done twice.
    with request.open(skip=["nvrtc"]) as project:
        changes = find_changes(project, settings)
        keep_changed(request, project.scan(), changes)
        tested = run(request, project, settings, kept=kept)
    if kept and kept.spared:
        request.console.note(f"{counted(kept.spared, 'case')} had not changed, and did not run")
    return tested


def find_changes(project: Project, settings: RunSettings) -> Changes | None:
    """Asked before anything is compiled, so that a wrong revision costs no wait."""
    if settings.changed_since is None:
        return None
    return Changes(settings.changed_since, project.root)


def keep_changed(
    request: Request, project: Project, changes: Changes | None, verb: str = "test"
) -> None:
    """Narrow the request's selection. If that leaves nothing, `unchanged` tells why."""
    survey(project)  # It finds the kernels that call functions.
    selected = len(request.selection.of(project.tested_kernels))
    if changes is None or not (selected or project.problems_among(request.selection)):
        return
    request.selection = replace(request.selection, unchanged=unchanged_ids(project, changes))
    changed = len(request.selection.of(project.tested_kernels))
    since = printable(f"changed since {changes.revision}")
    if changed or project.problems_among(request.selection):
        request.console.say(f"{changed:,} of {counted(selected, 'kernel')} {since}")
    else:
        request.console.say(f"nothing to {verb}: no kernel has {since}")


def run(
    request: Request,
    project: Project,
    settings: RunSettings,
    others: Sequence[tuple[str, Finding]] = (),
    built: Sequence[Artifact] = (),
    is_gate: bool = False,
    kept: KeptEvidence | None = None,
) -> Tested:
    """Test a scanned project and write the reports. A gate also wants stable kernels to run."""
    console, saved = request.console, _saved_timings(settings)
    subjects, refusals = survey(project, request.selection)
    kernels = [*request.select(project), *request.selection.of(project.callers)]
    problems = project.problems_among(request.selection)
    console.report(finding for refusal in refusals for finding in refusal.findings)
    if kept:
        kept.start_run(project.disk, (subject.test for subject in subjects))
    with Runner(project, settings.options(request.jobs), kept) as runner:
        if subjects or problems or refusals:
            runner.open(settings.devices)
        results = [Result(p.id, d, {}, p.findings) for p in problems for d in runner.devices]
        results += [
            Result(refusal.test.kernel, device, {}, refusal.findings, refusal.test.location)
            for refusal in refusals
            for device in runner.devices
        ]
        printer = reports.ResultPrinter(console, settings.verbose, runner.mixed_devices)
        cases = Cases(request, runner, printer, settings.shard)
        results += cases.run(subjects, settings.case)
        results += cases.explore(subjects, settings.explore) if settings.explore else []
        idle = _idle_kernels(request, runner, subjects, results) if is_gate else []
        others = [*others, *idle] if settings.strict else others
        shown = Run(request.paths, kernels, [*runner.artifacts, *built], results, others, saved)
        shown, meets_minimum = _with_coverage(request, project, settings, shown)
        _write_reports(settings, shown)
        # A gate asks no test of graphics stages: it is enough that they build.
        only_builds = is_gate and not subjects and all(k.stage != "compute" for k in kernels)
        passed = (only_builds and not results) or _sum_up(request, cases, kernels, results)
        if settings.dump:
            _dump(request, runner, subjects, results, settings.dump)
    is_refused = bool(refusals) or any(result.refusals for result in results)
    is_covered = not (settings.strict and idle)
    return Tested(
        passed and not is_refused, is_refused, is_covered, meets_minimum, (*runner.devices,)
    )


def _with_coverage(
    request: Request, project: Project, settings: RunSettings, shown: Run
) -> tuple[Run, bool]:
    """Report the coverage, if that is wanted, and say whether it meets the minimums."""
    if not settings.wants_coverage:
        return shown, True
    measured = measure(project, shown.kernels, shown.results)
    shortfalls = report_coverage(request.console, settings, measured, settings.verbose)
    others = [*shown.others, *(("coverage", finding) for finding in shortfalls)]
    return replace(shown, others=others, listings=listings(measured.coverage)), not shortfalls


def _idle_kernels(
    request: Request, runner: Runner, subjects: Sequence[Subject], results: Sequence[Result]
) -> list[tuple[str, Finding]]:
    severity: Severity = "error" if runner.options.strict else "warning"
    found = [
        (kernel.id, replace(finding, severity=severity))
        for kernel, finding in never_ran(runner, subjects, results)
    ]
    request.console.report(finding for _, finding in found)
    return found


def _write_reports(settings: RunSettings, shown: Run) -> None:
    if settings.json_file:
        write_report(settings.json_file, reports.as_json(shown.results))
    if settings.junit:
        write_report(settings.junit, reports.as_junit(shown.results, shown.others))
    if settings.html:
        write_report(settings.html, page(shown))


def _sum_up(
    request: Request, cases: Cases, kernels: Sequence[Kernel], results: Sequence[Result]
) -> bool:
    """Print the last lines. True if something ran and all of it held."""
    console = request.console
    if results:
        console.say(*reports.other_forms(results))
        console.say(f"{reports.tally(results)} on {', '.join(cases.runner.devices)}")
    elif cases.is_spare:
        console.say("this shard has no case; the other shards take them all")
    elif request.selection.unchanged:
        if kernels:
            console.say("nothing to test: no kernel that has changed has a test")
        return True
    has_passes = any(result.verdict == "pass" for result in results)
    # An empty case passes only beside a fuller one, which may be in another shard.
    is_shared = cases.is_spare or (has_passes and cases.shard[1] > 1)
    ran = is_shared or any(result.ran for result in results)
    if kernels and not ran:
        why, hint = "no element was compared" if has_passes else "every case was skipped", ""
        if not results:
            why = f"no test names the {counted(len(kernels), 'kernel')} found"
            hint = "add `tests` to a manifest; `slangkit init` writes an example"
        console.report([Finding("usage", f"nothing ran: {why}", hint=hint)])
    return ran and not any(result.failed for result in results)


def _dump(
    request: Request,
    runner: Runner,
    subjects: Sequence[Subject],
    results: Sequence[Result],
    path: str,
) -> None:
    if result := dump_case(runner, subjects, results, path):
        case = f"{result.kernel} {describe_case(result.case)}".rstrip()
        request.console.say(printable(f"{path} holds {case} on {result.device} ({result.verdict})"))
    else:
        message = f"{path} was not written, because the case gave no arrays or none ran"
        request.console.report([Finding("usage", message, severity="warning")])


def _saved_timings(settings: RunSettings) -> list[Timed]:
    """Read before the tests run, so that a wrong name costs no wait."""
    if not settings.html_bench:
        return []
    if not settings.html:
        raise usage_error("--html-bench adds charts to a page", hint="name one with --html FILE")
    return [timed for path in settings.html_bench for timed in read_saved(os.path.abspath(path))]
