"""`slangkit bench`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from slangkit.cli.options import (
    Decorator,
    Request,
    html_option,
    reads_sources,
    together,
    write_report,
)
from slangkit.core.disk import shown
from slangkit.core.findings import Finding, Location, errors
from slangkit.core.records import to_data
from slangkit.core.targets import DEVICES
from slangkit.core.text import counted
from slangkit.manifest.model import Value, Values
from slangkit.registry.kernel import Kernel
from slangkit.report import timings
from slangkit.report.findings import finding_data, printable
from slangkit.report.style import Style, table
from slangkit.tuning import stored
from slangkit.tuning.baseline import Baseline, Change
from slangkit.tuning.bench import Measurement, bench, open_devices, timed_cases
from slangkit.tuning.ceilings import Ceilings, measure_ceilings
from slangkit.tuning.timing import Pace
from slangkit.verify.cases.subjects import Subject, find_subjects
from slangkit.verify.running.runner import Options, Runner

#: A case that seems to have regressed is timed this many more times, and its best time stands.
_SECOND_CHANCES = 2


def _values(context: click.Context, option: click.Parameter, items: Sequence[str]) -> Values:
    values: dict[str, Value] = {}
    for item in " ".join(items).replace(",", " ").split():
        name, _, text = item.partition("=")
        if not name.isidentifier() or not text:
            raise click.BadParameter(f"write '{item}' as NAME=VALUE")
        try:
            values[name] = float(text) if "." in text else int(text)
        except ValueError:
            values[name] = text
    return values


def seconds_option(name: str, default: float, words: str) -> Decorator:
    kind = click.FloatRange(0, 1e6, min_open=True)
    text = f"{words} Default: {default:g}."
    return click.option(name, type=kind, default=default, metavar="SECONDS", help=text)


timing_options = together(
    click.option(
        "-d",
        "--device",
        "devices",
        multiple=True,
        type=click.Choice(DEVICES, case_sensitive=False),
        help="A device. Default: every one that is available, except sim and slangpy.",
    ),
    click.option(
        "--case",
        "changes",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_values,
        help="Change this value in the timed cases.",
    ),
    seconds_option("--seconds", Pace.seconds, "How long to sample one case."),
    seconds_option("--warm-up", Pace.warm_up, "How long to run it first."),
    seconds_option("--timeout", 60, "For one case."),
)


@dataclass(frozen=True)
class BenchSettings:
    devices: Sequence[str]
    changes: Values
    pace: Pace
    timeout: float
    save: str | None
    baseline: str | None
    tolerance: float
    json_file: str | None
    html: str | None


@dataclass(frozen=True)
class BenchLine:
    measured: Measurement
    share: tuple[float, str] | None
    change: Change | None


@click.command("bench")
@reads_sources
@timing_options
@click.option("--save", type=click.Path(), metavar="FILE", help="Add the times to a baseline.")
@click.option("--baseline", type=click.Path(), metavar="FILE", help="Fail if slower than this one.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    default=5.0,
    metavar="PERCENT",
    help="The slowdown that passes even without noise. Default: 5.",
)
@click.option(
    "--json", "json_file", type=click.Path(), metavar="FILE", help="Write JSON; - is stdout."
)
@html_option
def command(request: Request, seconds: float, warm_up: float, **given: Any) -> int:
    """Time the manifests' `bench` cases on the device's own clock.

    \b
    Examples:
      slangkit bench --name gemm -d nvrtc
      slangkit bench --name top_k --case rows=256 --case k=8
      slangkit bench --save baseline.json; slangkit bench --baseline baseline.json
    """
    settings, console = BenchSettings(pace=Pace(seconds, warm_up), **given), request.console
    if "-" in (settings.json_file, settings.html):
        console.yield_stdout()
    baseline = Baseline(os.path.abspath(settings.baseline)) if settings.baseline else None
    saved = Baseline(os.path.abspath(settings.save), must_exist=False) if settings.save else None
    lines: list[BenchLine] = []
    ceilings: dict[str, Ceilings] = {}
    with request.open(skip=["nvrtc"]) as project:
        kernels = request.select(project.scan())
        work = timed_cases(find_subjects(project, request.selection), settings.changes)
        with Runner(project, Options(timeout=settings.timeout, jobs=request.jobs)) as runner:
            if work:
                open_devices(runner, settings.devices)
            runner.build({subject: None for subject, _ in work})
            for device in runner.devices:
                ceilings[device], found = _on_device(
                    request, runner, device, work, settings, baseline
                )
                lines += found
    if settings.json_file:
        write_report(settings.json_file, _as_json(lines, ceilings))
    if settings.html:
        write_report(settings.html, _as_page(request, kernels, lines))
    held = _sum_up(request, lines, baseline, bool(kernels))
    if saved and held:
        saved.save(line.measured for line in lines)
        console.say(f"saved in {shown(saved.path)}")
    return 0 if held and not project.problems_among(request.selection) else 1


def _on_device(
    request: Request,
    runner: Runner,
    device: str,
    work: Sequence[tuple[Subject, Values]],
    settings: BenchSettings,
    baseline: Baseline | None,
) -> tuple[Ceilings, list[BenchLine]]:
    console = request.console
    done: list[tuple[Measurement, str, Change | None]] = []
    for subject, case in work:
        console.progress(f"timing on {device}", len(done), len(work))
        measured = bench(runner, subject, device, case, settings.pace)
        change = baseline.change(measured, settings.tolerance / 100) if baseline else None
        for _ in range(_SECOND_CHANCES):
            if baseline and change and change.regressed:
                again = bench(runner, subject, device, case, settings.pace)
                other = baseline.change(again, settings.tolerance / 100)
                if other and other.slower_by < change.slower_by:
                    measured, change = again, other
        done.append((measured, subject.kernel.dtype, change))
        console.report(errors(measured.findings) if measured.failed else ())
    ceilings = Ceilings(None, {})
    if any(measured.bytes or measured.flops for measured, _, _ in done):
        dtypes = {dtype for measured, dtype, _ in done if measured.flops}
        ceilings = measure_ceilings(runner, device, dtypes, settings.pace)
    lines = [BenchLine(m, ceilings.share(m, dtype), change) for m, dtype, change in done]
    console.say(*_view(lines, ceilings, console.style), "")
    return ceilings, lines


def _view(lines: Sequence[BenchLine], ceilings: Ceilings, style: Style) -> Iterator[str]:
    first = lines[0].measured
    tops = [f"copy {timings.bandwidth(ceilings.bandwidth)}"] if ceilings.bandwidth else []
    tops += (f"{d} peak {timings.arithmetic(rate)}" for d, rate in ceilings.arithmetic.items())
    yield style("bold", printable(f"{first.device}: {first.adapter}, {first.driver}"))
    yield from [", ".join(tops)] if tops else []
    header = ("kernel", "case", "median", "spread", "memory", "arithmetic", "share", "change")
    rows = [_row(line, style) for line in lines if line.measured.timing]
    used = [i for i in range(len(header)) if any(row[i] for row in rows)]
    if rows:
        yield from table([header[i] for i in used], [[row[i] for i in used] for row in rows], style)
    if any(line.measured.timing and line.measured.timing.cached for line in lines):
        yield "* its buffers may have stayed in a cache"
    stopped: dict[tuple[str, str], list[str]] = {}
    for measured in (line.measured for line in lines if not line.measured.timing):
        word = style("red", "failed") if measured.failed else style("yellow", "skipped")
        why = errors(measured.findings)[0].message
        stopped.setdefault((word, why), []).append(measured.kernel)
    for (word, why), names in stopped.items():
        others = f" and {counted(len(names) - 1, 'other')}" if names[1:] else ""
        yield f"{word} {names[0]}{others}: {printable(why)}"


def _row(line: BenchLine, style: Style) -> tuple[str, ...]:
    measured, timing, change = line.measured, line.measured.timing, line.change
    assert timing
    verdict = f"{change.slower_by:+.1%}" if change else ""
    if change and change.regressed:
        verdict = style("red", f"{verdict}, beyond {change.allowed:.1%}")
    return (
        measured.kernel,
        timings.case_text(measured.case),
        timings.duration(timing.seconds) + "*" * timing.cached,
        f"{timing.spread:.1%}",
        timings.bandwidth(measured.rate(measured.bytes)),
        timings.arithmetic(measured.rate(measured.flops)),
        f"{line.share[0]:.0%} of {line.share[1]}" if line.share else "",
        verdict,
    )


def _sum_up(
    request: Request, lines: Sequence[BenchLine], baseline: Baseline | None, chose: bool
) -> bool:
    """True if something was timed, and compared if that was asked for, and all of it held."""
    timed = sum(line.measured.timing is not None for line in lines)
    failed = sum(line.measured.failed for line in lines)
    changes = [line.change for line in lines if line.change]
    slower = sum(change.regressed for change in changes)
    summary = f"{timed:,} timed, {failed:,} failed, {len(lines) - timed - failed:,} skipped"
    if baseline:
        summary += f"; {slower:,} of {len(changes):,} slower than the baseline"
    if lines:
        request.console.say(summary)
    elif chose:
        hint = "add a test with `bench` cases to a manifest"
        request.console.report(
            [Finding("usage", "nothing ran: there is no case to time", hint=hint)]
        )
    if baseline and timed and not changes:
        message = "this baseline has none of these kernels and cases on this adapter"
        hint = "add them with --save"
        request.console.report([Finding("usage", message, Location(baseline.path), hint)])
    return bool(timed and not failed and not slower and (changes or not baseline))


def _as_json(lines: Sequence[BenchLine], ceilings: dict[str, Ceilings]) -> str:
    """It can be read back as a baseline."""
    records = [
        {
            **to_data(line.measured),
            "findings": [finding_data(finding) for finding in line.measured.findings],
            "bytes_per_second": line.measured.rate(line.measured.bytes),
            "flops_per_second": line.measured.rate(line.measured.flops),
            "share": line.share and line.share[0],
            "ceiling": line.share and line.share[1],
            "slower_by": line.change and line.change.slower_by,
            "regressed": bool(line.change and line.change.regressed),
        }
        for line in lines
    ]
    document = {"version": stored.VERSION, "ceilings": to_data(ceilings), "measurements": records}
    return json.dumps(document, indent=1)


def _as_page(request: Request, kernels: Sequence[Kernel], lines: Sequence[BenchLine]) -> str:
    from slangkit.report import html

    timed = [
        html.Timed(
            **vars(line.measured),
            share=line.share[0] if line.share else None,
            ceiling=line.share[1] if line.share else None,
            slower_by=line.change.slower_by if line.change else None,
            regressed=bool(line.change and line.change.regressed),
        )
        for line in lines
    ]
    return html.page(html.Run(request.paths, kernels, timings=timed))
