"""`slangkit check`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import click

from slangkit.cli import build, test
from slangkit.cli.lock import lock_option, missing
from slangkit.cli.options import Request, reads_sources
from slangkit.core.disk import shown
from slangkit.core.findings import Finding, usage_error
from slangkit.core.text import counted
from slangkit.registry import lock
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.verify.cases.subjects import find_subjects

Failures = list[tuple[str, Finding]]


@click.command("check")
@reads_sources
@lock_option
@build.build_options
@test.test_options
def command(request: Request, lock_file: str | None, **given: Any) -> int:
    """The CI gate: hold the lock file if there is one, build, and test.

    \b
    Examples:
      slangkit check
      slangkit check --strict -d sim --junit results.xml --shard 1/4
    """
    names = [field.name for field in dataclasses.fields(build.Settings) if field.name in given]
    building = build.Settings(**{name: given.pop(name) for name in names})
    testing, console = test.Settings(**given), request.console
    if testing.takes_stdout:
        console.yield_stdout()
    with request.open() as project:
        kernels = request.select(build.scan(request, project, building))
        drifted = _hold_lock(request, project, kernels, lock_file)
        untested = _demand_tests(request, project, kernels)
        built = build.run(request, project, building)
        others = [*drifted, *untested, *built.failures]
        passed = test.run(request, project, testing, others, built.artifacts)
    stages = {
        "lock file": not drifted,
        "coverage": not untested,
        "build": built.ok,
        "tests": passed,
    }
    if failed := [name for name, held in stages.items() if not held]:
        console.say(console.style("red", f"check failed: {', '.join(failed)}"))
        return 1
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
    """A stable kernel has a test, or says why it has none. Only compute kernels can have one."""
    tested = {kernel for subject in find_subjects(project) for kernel in subject.steps}
    bare = [k for k in kernels if k.status == "stable" and k.stage == "compute" and k not in tested]
    hint = "add a test, or give its row under `kernels` an `untested: REASON`"
    found = [
        (k.id, Finding("untested", f"the stable kernel {k.id} has no test", k.location, hint))
        for k in bare
        if not k.recipe.row.untested
    ]
    request.console.report(finding for _, finding in found)
    if excused := len(bare) - len(found):
        request.console.say(f"{counted(excused, 'stable kernel')} untested, with a reason")
    return found
