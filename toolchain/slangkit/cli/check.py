"""`slangkit check`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import click

from slangkit.cli import build, test
from slangkit.cli.cluster import ray_option
from slangkit.cli.lock import lock_option, missing
from slangkit.cli.options import Request, reads_sources
from slangkit.core.disk import shown
from slangkit.core.findings import Finding, usage_error
from slangkit.core.text import counted
from slangkit.registry import lock, query
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.verify.cases.subjects import survey
from slangkit.verify.gaps import must_be_tested

Failures = list[tuple[str, Finding]]


@click.command("check")
@reads_sources
@ray_option
@lock_option
@build.build_options
@test.test_options
def command(request: Request, lock_file: str | None, **given: Any) -> int:
    """The CI gate: hold the lock file if there is one, build, and test.

    \b
    Examples:
      slangkit check
      slangkit check --strict -d sim --junit results.xml --shard 1/4
      slangkit check --changed-since origin/main

    With --strict, a tolerance that zeros would meet fails too, and so does a stable kernel
    that skipped all its cases.
    """
    names = [field.name for field in dataclasses.fields(build.BuildSettings) if field.name in given]
    building = build.BuildSettings(**{name: given.pop(name) for name in names})
    testing, console = test.RunSettings(strict=building.strict, **given), request.console
    if testing.takes_stdout:
        console.yield_stdout()
    with request.open() as project:
        if changes := test.find_changes(project, testing):
            project.scan()  # most kernels' targets will not be wanted
        else:
            build.scan(request, project, building)
        # The lock file may be what has changed, so it is held against unchanged kernels too.
        drifted = _hold_lock(request, project, request.selection.of(project.kernels), lock_file)
        test.keep_changed(request, project, changes)
        kernels = request.select(project)
        untested = _demand_tests(request, project, kernels)
        is_due = kernels or project.problems_among(request.selection)
        has_functions = any(manifest.function_tests for manifest in project.manifests)
        is_spared = (bool(request.selection.unchanged) or has_functions) and not is_due
        built = (
            build.BuildOutcome([], [], []) if is_spared else build.run(request, project, building)
        )
        others = [*drifted, *untested, *built.failures]
        tested = test.run(request, project, testing, others, built.artifacts, is_gate=True)
    stages = {
        "lock file": not drifted,
        "coverage": not untested and tested.is_covered and tested.meets_minimum,
        "build": built.ok or is_spared,
        "tests": tested.passed,
    }
    if failed := [name for name, held in stages.items() if not held]:
        console.say(console.style("red", f"check failed: {', '.join(failed)}"))
        return 2 if tested.is_refused else 1
    console.say(console.style("green", "check passed"))
    return 0


def _hold_lock(
    request: Request, project: Project, kernels: Sequence[Kernel], name: str | None
) -> Failures:
    path = os.path.abspath(name or lock.NAME)
    if (data := request.disk.read(path)) is None:
        if name:
            raise usage_error(f"there is no lock file {name}", hint="`slangkit lock` writes one")
        return []
    locked = lock.read(path, data)
    found = list(
        lock.drift(locked, project.compiler_version, kernels, missing(request, project, locked))
    )
    request.console.report(finding for _, finding in found)
    request.console.say(f"{shown(path)}: {counted(len(found), 'change') if found else 'no drift'}")
    return found


def _demand_tests(request: Request, project: Project, kernels: Sequence[Kernel]) -> Failures:
    """A stable kernel has a test, or says why it has none. The others without one are counted."""
    subjects, refusals = survey(project)
    tested = {kernel for subject in subjects for kernel in subject.steps}
    # A test that is refused is reported itself.
    tested.update(k for refusal in refusals for k in query.matching(refusal.test.kernel, kernels))
    lacking = [kernel for kernel in kernels if kernel not in tested]
    bare = list(filter(must_be_tested, lacking))
    hint = "add a test, or give its row under `kernels` an `untested: REASON`"
    found = [
        (k.id, Finding("untested", f"the stable kernel {k.id} has no test", k.location, hint))
        for k in bare
        if not k.recipe.row.untested
    ]
    request.console.report(finding for _, finding in found)
    if excused := len(bare) - len(found):
        request.console.say(f"{counted(excused, 'stable kernel')} untested, with a reason")
    if lacking:
        verb = "has" if len(lacking) == 1 else "have"
        request.console.say(f"{len(lacking):,} of {counted(len(kernels), 'kernel')} {verb} no test")
    return found
