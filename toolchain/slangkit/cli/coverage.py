"""`--coverage` and its minimums, for every command that runs cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import click

from slangkit.cli.options import together, write_report
from slangkit.core.findings import Finding, usage_error
from slangkit.devices.catalog import SIMULATOR
from slangkit.report import coverage as reports
from slangkit.report.console import Console
from slangkit.verify.coverage import RunCoverage

coverage_options = together(
    click.option(
        "--coverage",
        type=click.Path(dir_okay=False),
        metavar="FILE",
        help="Write the lines and branches that sim reached, as LCOV.",
    ),
    click.option(
        "--min-coverage",
        type=click.FloatRange(0, 100),
        metavar="PERCENT",
        help="Fail if sim reaches less of the lines.",
    ),
    click.option(
        "--min-branch-coverage",
        type=click.FloatRange(0, 100),
        metavar="PERCENT",
        help="Fail if sim takes less of the branches.",
    ),
)


@dataclass(frozen=True, kw_only=True)
class CoverageSettings:
    """A command's own settings inherit these."""

    coverage: str | None = None
    min_coverage: float | None = None
    min_branch_coverage: float | None = None

    @property
    def has_minimum(self) -> bool:
        return self.min_coverage is not None or self.min_branch_coverage is not None

    @property
    def wants_coverage(self) -> bool:
        return self.coverage is not None or self.has_minimum

    def require_simulator(self, devices: Sequence[str]) -> None:
        if self.wants_coverage and devices and SIMULATOR not in devices:
            raise usage_error("only the simulator measures coverage", hint=f"add -d {SIMULATOR}")


def report_coverage(
    console: Console, settings: CoverageSettings, run: RunCoverage, verbose: bool
) -> list[Finding]:
    """Write the file and the summary. Gives a finding for each minimum that is not met."""
    if settings.coverage:
        write_report(settings.coverage, reports.as_lcov(run.coverage))
    console.say(*reports.summary(run, console.style, verbose))
    shortfalls = []
    for what, counts, least in (
        ("lines", run.coverage.lines.values(), settings.min_coverage),
        ("branches", run.coverage.ways.values(), settings.min_branch_coverage),
    ):
        share = reports.Share.of(counts)
        if least is not None and 100 * share.reached < least * share.total:
            message = f"the simulator reached {share} of the {what}, and the minimum is {least:g}%"
            shortfalls.append(Finding("untested", message, hint="--html FILE shows what is missed"))
    console.report(shortfalls)
    return shortfalls
