"""`slangkit lock`."""

from __future__ import annotations

import os

import click

from slangkit.cli.options import Request, reads_sources
from slangkit.core.disk import Disk, shown, write_if_changed
from slangkit.core.text import counted
from slangkit.manifest.paths import default_paths
from slangkit.registry import lock
from slangkit.registry.project import Project

lock_option = click.option(
    "--lock",
    "lock_file",
    type=click.Path(),
    metavar="FILE",
    help=f"The lock file. Default: {lock.NAME}.",
)


@click.command("lock")
@reads_sources
@lock_option
def command(request: Request, lock_file: str | None) -> int:
    """Record the compiler's version and each kernel's interface, for `check` to hold.

    \b
    Examples:
      slangkit lock
      slangkit lock --name top_k    accept one kernel's change, and leave the rest
    """
    path = os.path.abspath(lock_file or lock.NAME)
    with request.open() as project:
        kernels = request.select(project.scan())
    if not kernels or project.problems_among(request.selection):
        request.console.note(f"{shown(path)} is left as it was")
        return 1
    kept: dict[str, lock.Facts] = {}
    if not _covers_all(request) and (data := request.disk.read(path)):
        before = lock.read(path, data)
        gone = missing(request, project, before)
        kept = {key: facts for key, facts in before.kernels.items() if key not in gone}
    facts = kept | {kernel.id: lock.facts_of(kernel, os.path.dirname(path)) for kernel in kernels}
    text = lock.text_of(lock.Lock(project.compiler_version, facts))
    outcome = "written" if write_if_changed(path, text.encode()) else "up to date"
    request.console.say(f"{counted(len(facts), 'kernel')} in {shown(path)}: {outcome}")
    return 0


def _is_whole(request: Request) -> bool:
    """Whether the command's paths hold the default ones."""
    default = os.path.join(os.path.abspath(default_paths(Disk())[0]), "")
    return any(default.startswith(os.path.join(os.path.abspath(p), "")) for p in request.paths)


def _covers_all(request: Request) -> bool:
    return _is_whole(request) and not request.selection


def missing(request: Request, project: Project, locked: lock.Lock) -> list[str]:
    """Locked kernels that are gone. A run on some paths answers for the sources that it read."""
    is_whole, sources = _is_whole(request), {recipe.base.source for recipe in project.recipes}
    broken = {problem.recipe.base.source for problem in project.problems}
    gone = []
    for key, facts in locked.kernels.items():
        source = os.path.normpath(
            os.path.join(os.path.dirname(locked.path), facts.get("source", ""))
        )
        parts = dict(zip(("domain", "name", "variant", "dtype"), key.split("."), strict=False))
        is_selected = request.selection.includes(
            {**parts, "id": key, "status": facts.get("status")}
        )
        is_ours = is_whole or source in sources or not os.path.exists(source)
        gone += [key] if is_selected and is_ours and source not in broken else []
    present = {kernel.id for kernel in project.kernels}
    return [key for key in gone if key not in present]
