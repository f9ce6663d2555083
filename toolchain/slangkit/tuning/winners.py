"""What tuning found, kept beside each manifest as NAME.tuned.json.

A winner whose parameters its manifest does not build is adopted: it becomes one more kernel of the
project, to be listed, built, tested and locked like the rest. One that the manifest no longer
allows is passed over.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from slangkit.core.disk import Disk, relative, write_if_changed
from slangkit.manifest.model import Value
from slangkit.registry.recipes import Recipe
from slangkit.tuning import stored
from slangkit.tuning.space import varied

if TYPE_CHECKING:
    from slangkit.registry.kernel import Kernel
    from slangkit.registry.project import Project

_KEY = "winners"
_REMEDY = "delete it, and run `slangkit tune` again"


@dataclass(frozen=True)
class Origin:
    """Finds a kernel's recipe before anything is compiled."""

    kernel: str
    #: From the manifest's folder.
    source: str
    entry: str
    dtype: str
    #: The row's own `variant`, as written.
    variant: str
    parameters: dict[str, Value]

    @classmethod
    def of(cls, kernel: Kernel) -> Origin:
        return cls._of(kernel.recipe, kernel.id, kernel.entry)

    @classmethod
    def _of(cls, recipe: Recipe, kernel_id: str, entry: str) -> Origin:
        folder = os.path.dirname(recipe.manifest.path)
        source = relative(recipe.base.source, folder)
        variant = recipe.row.attributes.get("variant", "")
        return cls(kernel_id, source, entry, recipe.dtype, variant, dict(recipe.parameters))

    def is_from(self, recipe: Recipe) -> bool:
        is_entry = recipe.row.entry in ("", self.entry) and self.entry not in recipe.leaves
        return is_entry and self == self._of(recipe, self.kernel, self.entry)


@dataclass(frozen=True)
class Winner:
    operation: str
    device: str
    adapter: str
    case: dict[str, Value]
    kernel: str
    seconds: float
    driver: str = ""
    #: For a kernel that the manifest does not build: the one that it was made from, and how.
    origin: Origin | None = None
    changes: dict[str, Value] = field(default_factory=dict)

    @property
    def contest(self) -> str:
        return json.dumps([self.operation, self.device, self.adapter, self.case], sort_keys=True)


def path_for(manifest: str) -> str:
    return os.path.splitext(manifest)[0] + ".tuned.json"


def _read(manifest: str, disk: Disk) -> list[Winner]:
    if not manifest or (data := disk.read(path := path_for(manifest))) is None:
        return []
    winners = stored.read(path, data, _KEY, Winner, _REMEDY)
    stored.check_numbers(path, _REMEDY, *(winner.seconds for winner in winners))
    return winners


def _adopted(project: Project, manifest: str, winner: Winner) -> Iterator[Recipe]:
    if (origin := winner.origin) is None:
        return
    for recipe in project.recipes:
        if recipe.manifest.path == manifest and origin.is_from(recipe):
            space = recipe.row.tune
            changed = varied(recipe, origin.kernel, origin.entry, winner.changes)
            if all(v in space.get(k, ()) for k, v in winner.changes.items()) and changed.allowed:
                yield changed


def adopt(project: Project) -> Project:
    """Add the winners' recipes to a project that is not yet scanned."""
    more = {
        winner.kernel: recipe
        for manifest in project.manifests
        for winner in _read(manifest.path, project.disk)
        for recipe in _adopted(project, manifest.path, winner)
    }
    project.recipes += more.values()
    return project


def of(project: Project) -> dict[str, list[Winner]]:
    """What each kernel of a scanned project has won, by its id."""
    known, found = {kernel.id for kernel in project.kernels}, dict[str, list[Winner]]()
    for manifest in project.manifests:
        for winner in _read(manifest.path, project.disk):
            if winner.kernel in known:
                found.setdefault(winner.kernel, []).append(winner)
    return found


def save(project: Project, home: str, winner: Winner) -> str:
    """Store it beside the manifest `home`, in place of any earlier winner of its contest."""
    for path in (manifest.path for manifest in project.manifests):
        before = _read(path, Disk())
        after = [other for other in before if other.contest != winner.contest]
        after += [winner] if path == home else []
        if after != before:
            text = stored.text_of(_KEY, sorted(after, key=lambda one: one.contest))
            write_if_changed(path_for(path), text.encode())
    return path_for(home)
