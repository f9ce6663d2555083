"""`slangkit build`."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import click

from slangkit.build import catalogue, depfile, emit
from slangkit.build.artifacts import Artifact, build, foreseen_targets
from slangkit.build.layouts import layout_warnings
from slangkit.build.publish import Published, Scope, publish
from slangkit.cli.options import Request, reads_sources, targets_option, together
from slangkit.core.disk import Disk, shown, write_if_changed
from slangkit.core.findings import Finding, Location, Note, SlangkitError, errors
from slangkit.core.replay import signature
from slangkit.core.text import counted
from slangkit.manifest.paths import OUTPUT_RECORD
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.report import builds
from slangkit.report.causes import report_by_cause
from slangkit.tuning import winners

_WATCH_INTERVAL = 0.1

build_options = together(
    targets_option,
    click.option(
        "-o",
        "--output",
        type=click.Path(),
        metavar="DIR",
        default="build",
        help="Where to write. Default: build.",
    ),
    click.option("--strict", is_flag=True, help="Fail an artifact that no validator could check."),
    click.option(
        "--emit",
        multiple=True,
        type=click.Choice(list(emit.FILES)),
        help="Write host bindings too.",
    ),
)


@dataclass(frozen=True)
class Settings:
    targets: Sequence[str]
    output: str
    strict: bool
    emit: Sequence[str]
    explain: bool = False
    depfile: str | None = None


@dataclass(frozen=True)
class Built:
    kernels: Sequence[Kernel]
    artifacts: Sequence[Artifact]
    #: What went wrong, by kernel.
    failures: Sequence[tuple[str, Finding]]
    published: Published | None = None
    #: What the same build would say if it were run again now.
    repeat: str = ""

    @property
    def ok(self) -> bool:
        return bool(self.artifacts) and not self.failures


@click.command("build")
@reads_sources
@build_options
@click.option("--explain", is_flag=True, help="Say why each kernel was due.")
@click.option(
    "--depfile", type=click.Path(), metavar="FILE", help="Write a Make rule for registry.json."
)
@click.option("--watch", is_flag=True, help="Build again whenever an input changes.")
def command(request: Request, watch: bool, **given: object) -> int:
    """Compile and validate kernels, and write them with registry.json.

    \b
    Examples:
      slangkit build
      slangkit build shaders/ -t spirv -t wgsl -o out --emit typescript
      slangkit build --name 'gemm*' --watch
    """
    settings = Settings(**given)  # type: ignore[arg-type]
    if watch:
        _watch(request, settings)
    built = _once(request, settings)
    if built.ok and built.published and not settings.explain:
        extra = [os.path.join(os.path.abspath(settings.output), OUTPUT_RECORD), settings.depfile]
        request.remember([*built.published.files, *filter(None, extra)], built.repeat)
    return 0 if built.ok else 1


def _once(request: Request, settings: Settings) -> Built:
    with request.open() as project:
        return run(request, scan(request, project, settings), settings)


def scan(request: Request, project: Project, settings: Settings) -> Project:
    """With a selection, most units' targets are not wanted, so none is built on the way."""
    foreseen = partial(foreseen_targets, targets=settings.targets)
    return project.scan(None if request.selection else foreseen)


def run(request: Request, project: Project, settings: Settings) -> Built:
    """Build a scanned project, and say how it went."""
    console, problems = request.console, project.problems_among(request.selection)
    kernels = request.select(project)
    artifacts = build(project, kernels, settings.targets, settings.strict)
    sources = dict.fromkeys(kernel.source for kernel in kernels)
    report_by_cause(console, (f for source in sources for f in project.warnings.get(source, ())))
    report_by_cause(console, (finding for artifact in artifacts for finding in artifact.findings))
    console.report(layout_warnings(artifacts))
    failures = [(problem.id, problem.findings[0]) for problem in problems]
    failures += [
        (f"{a.kernel.id} {a.target}", errors(a.findings)[0]) for a in artifacts if not a.ok
    ]
    folder = os.path.abspath(settings.output)
    if kernels and not artifacts:
        reasons = dict.fromkeys(k.why_not(t) for k in kernels for t in settings.targets)
        message = "no selected kernel is built for that target"
        console.report([Finding("usage", message, notes=tuple(map(Note, reasons)))])
    # With nothing built, the folder may still hold outputs of kernels that are gone or broken.
    may_remove = problems or not request.selection
    if not artifacts and not (may_remove and os.path.exists(os.path.join(folder, OUTPUT_RECORD))):
        return Built(kernels, artifacts, failures)
    scope = Scope(request.paths, request.selection, settings.targets, settings.emit)
    published = publish(project, kernels, artifacts, folder, scope, winners.of)
    if lost := published.unlisted:
        message = f"this file was damaged, and now lacks {counted(len(lost), 'other kernel')}"
        place, hint = Location(os.path.join(folder, catalogue.NAME)), "build them again"
        console.report([Finding("usage", message, place, hint, severity="warning")])
    if settings.depfile:
        inputs = depfile.dependencies(project.disk.seen, folder, published.files, settings.depfile)
        rule = depfile.rule(os.path.join(settings.output, catalogue.NAME), inputs, inputs)
        write_if_changed(settings.depfile, os.fsencode(rule))
    if settings.explain:
        console.say(*_explanation(project, kernels, published))
    lines = [*_about_ids(project, kernels), *builds.summary(artifacts, problems, console.style)]
    head = f"{counted(len(kernels), 'kernel')} in {shown(folder)}: "
    changes = (
        f"{counted(len(published.written), 'file')} written, {len(published.removed):,} removed"
    )
    console.say(
        *lines, head + (changes if published.written or published.removed else "up to date")
    )
    return Built(
        kernels, artifacts, failures, published, "\n".join([*lines, head + "up to date\n"])
    )


def _about_ids(project: Project, kernels: Sequence[Kernel]) -> list[str]:
    named = [kernel for kernel in kernels if kernel in project.named_by_path]
    if not named:
        return []
    return [
        f"Ids that would collide have their paths as domains: {named[0].id}"
        + (f" and {len(named) - 1:,} more." if len(named) > 1 else "."),
        "A new file can rename a kernel in this way; `domain: '{path}'` in a manifest pins them.",
    ]


def _explanation(project: Project, kernels: Sequence[Kernel], published: Published) -> list[str]:
    lines = []
    for kernel in kernels:
        compiled = kernel.unit in project.compiler.compiled
        if reason := published.reasons.get(kernel.id, "it was not in the cache" * compiled):
            lines.append(f"{kernel.id}: {'compiled' if compiled else 'from the cache'}: {reason}")
    return lines + [f"{name}: removed" for name in published.removed]


def _watch(request: Request, settings: Settings) -> None:
    """Build for ever. Only Ctrl-C ends it."""
    while True:
        request = replace(request, console=type(request.console)(), disk=Disk())
        try:
            _once(request, settings)
        except SlangkitError as error:
            request.console.report(error.findings)
        request.console.note("watching for changes; Ctrl-C stops")
        while all(signature(path) == then for path, then in request.disk.seen.items()):
            time.sleep(_WATCH_INTERVAL)
