"""`slangkit build`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import click

from slangkit.build import catalogue, depfile, emit
from slangkit.build.artifacts import Artifact, build, foreseen_targets
from slangkit.build.layouts import layout_warnings
from slangkit.build.publish import Destination, Published, Scope, publish
from slangkit.build.settled import Settled, Unsettled
from slangkit.cli import entry
from slangkit.cli.cluster import ray_option
from slangkit.cli.options import Request, reads_sources, targets_option, together
from slangkit.compiler.store import is_worth_keeping
from slangkit.core.disk import Disk, shown, write_if_changed
from slangkit.core.findings import Finding, Location, Note, errors
from slangkit.core.replay import Replay, signature
from slangkit.core.text import counted
from slangkit.core.warm import WarmExecutor
from slangkit.manifest.paths import OUTPUT_RECORD
from slangkit.registry.clashes import macro_warnings
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.report import builds
from slangkit.report.causes import report_by_cause
from slangkit.tuning import winners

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
class BuildSettings:
    targets: Sequence[str]
    output: str
    strict: bool
    emit: Sequence[str]
    explain: bool = False
    depfile: str | None = None


@dataclass(frozen=True)
class BuildOutcome:
    kernels: Sequence[Kernel]
    artifacts: Sequence[Artifact]
    #: What went wrong, by kernel.
    failures: Sequence[tuple[str, Finding]]
    #: About layouts. Every other finding belongs to a unit or to an artifact.
    warnings: Sequence[Finding] = ()
    #: No crash, timeout or missing validator had a part in the outcome.
    will_repeat: bool = False
    #: The folder holds more artifacts, of sources that were left out.
    has_settled: bool = False
    published: Published | None = None
    #: What the same build would say if it were run again now.
    repeat: str = ""

    @property
    def ok(self) -> bool:
        return (bool(self.artifacts) or self.has_settled) and not self.failures


@click.command("build")
@reads_sources
@ray_option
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
    settings = BuildSettings(**given)  # type: ignore[arg-type]
    if watch:
        from slangkit.cli import watch as watching

        return watching.watch(request, partial(_once, settings=settings))
    with closing(entry.head_start or WarmExecutor()) as local:
        request.executor = request.executor or local
        built = _once(request, settings, reads_ahead=True)
    code = 0 if built.ok else 1
    if built.published and (built.ok or built.will_repeat) and not settings.explain:
        rule = {settings.depfile: signature(settings.depfile)} if settings.depfile else {}
        folder = os.path.abspath(settings.output)
        files = {f"{folder}/{name}": stamp for name, stamp in built.published.files.items()}
        written = {**files, **built.published.records, **rule}
        request.remember(written, built.repeat, code)
    return code


def _once(request: Request, settings: BuildSettings, reads_ahead: bool = False) -> BuildOutcome:
    """Build what is not settled, and note for the next build what is.

    To read the output folder ahead ends the build sooner, but may hold up its artifacts.
    """
    asked = (settings.targets, settings.output, settings.strict, request.skipped, request.extra)
    replay = Replay(["settled", *request.paths, repr(asked)])
    # The words about a selection, and host bindings, draw on every kernel.
    is_whole = bool(request.selection or settings.emit)
    known = None if is_whole else replay.recall()
    settled = Settled.recall(known[0], request.disk) if known else Settled()
    while True:
        destination = Destination(os.path.abspath(settings.output), settled)
        with request.open(left_out=settled.left_out) as project:
            project.compiler.meanwhile = destination.read_ahead if reads_ahead else None
            try:
                built = run(request, scan(request, project, settings), settings, destination)
                break
            except Unsettled:
                settled = Settled()
    if (published := built.published) and not (is_whole or published.has_bindings):
        warnings = [*built.warnings, *macro_warnings(project, built.kernels, request.extra.defines)]
        ledger = settled.ledger(
            project, built.artifacts, warnings, published.files, published.records
        )
        request.record(replay, ledger, written=published.records, disk=Disk())
    return built


def scan(request: Request, project: Project, settings: BuildSettings) -> Project:
    """With a selection, most units' targets are not wanted, so none is built on the way."""
    foreseen = partial(foreseen_targets, targets=settings.targets)
    return project.scan(None if request.selection else foreseen)


def run(
    request: Request,
    project: Project,
    settings: BuildSettings,
    destination: Destination | None = None,
) -> BuildOutcome:
    """Build a scanned project, less the sources that are settled, and say how it went."""
    destination = destination or Destination(os.path.abspath(settings.output))
    folder, settled = destination.folder, destination.settled
    settled.demand_apart(project)
    built = _make(request, project, settings)
    kernels, artifacts = built.kernels, built.artifacts
    console, problems = request.console, project.problems_among(request.selection)
    # With nothing built, the folder may still hold outputs of kernels that are gone or broken.
    may_remove = problems or not request.selection
    if not artifacts and not (may_remove and os.path.exists(os.path.join(folder, OUTPUT_RECORD))):
        return built
    scope = Scope(request.paths, request.selection, settings.targets, settings.emit)
    published = publish(project, kernels, artifacts, destination, scope, winners.of)
    if lost := published.unlisted:
        message = f"this file was damaged, and now lacks {counted(len(lost), 'other kernel')}"
        place, hint = Location(os.path.join(folder, catalogue.NAME)), "build them again"
        console.report([Finding("usage", message, place, hint, severity="warning")])
    if settings.depfile:
        outputs = [f"{folder}/{name}" for name in published.files]
        inputs = depfile.dependencies(project.disk.seen, folder, outputs, settings.depfile)
        rule = depfile.rule(os.path.join(settings.output, catalogue.NAME), inputs, inputs)
        write_if_changed(settings.depfile, os.fsencode(rule))
    if settings.explain:
        console.say(*_explanation(project, kernels, published))
    summary = builds.summary(artifacts, problems, console.style, settled.artifacts)
    lines = [*_about_ids(project, kernels), *summary]
    head = f"{counted(len(kernels) + len(settled.ids), 'kernel')} in {shown(folder)}: "
    changes = (
        f"{counted(len(published.written), 'file')} written, {len(published.removed):,} removed"
    )
    console.say(
        *lines, head + (changes if published.written or published.removed else "up to date")
    )
    repeat = "\n".join([*lines, head + "up to date\n"])
    return replace(built, published=published, repeat=repeat, has_settled=bool(settled))


def _make(request: Request, project: Project, settings: BuildSettings) -> BuildOutcome:
    """Make the selected kernels' artifacts, and report all that is wrong with them."""
    console, problems = request.console, project.problems_among(request.selection)
    kernels = request.select(project)
    artifacts = build(project, kernels, settings.targets, settings.strict)
    sources = dict.fromkeys(kernel.source for kernel in kernels)
    report_by_cause(console, (f for source in sources for f in project.warnings.get(source, ())))
    report_by_cause(console, (finding for artifact in artifacts for finding in artifact.findings))
    warnings = layout_warnings(artifacts)
    console.report(warnings)
    failures = [(problem.id, problem.findings[0]) for problem in problems]
    failures += [
        (f"{a.kernel.id} {a.target}", errors(a.findings)[0]) for a in artifacts if not a.ok
    ]
    if kernels and not artifacts and not project.left_out:
        reasons = dict.fromkeys(k.why_not(t) for k in kernels for t in settings.targets)
        message = "no selected kernel is built for that target"
        console.report([Finding("usage", message, notes=tuple(map(Note, reasons)))])
    is_stored = all(map(is_worth_keeping, project.compiler.known.values()))
    unjudged = (a for a in artifacts if not a.ok and not a.validator)
    lacks_tool = any(a.exists or (a.target == "ptx" and not a.product.checks) for a in unjudged)
    return BuildOutcome(kernels, artifacts, failures, warnings, is_stored and not lacks_tool)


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
