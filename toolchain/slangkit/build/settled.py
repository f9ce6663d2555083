"""The sources that a build can leave out, so that its time goes by the edit and not by the project.

A source is settled if the last build of the same command made all its artifacts without a word,
and no file that it asked for has moved. The build then makes no recipe of it and reads none of its
records; it keeps its files and its lines of `registry.json`. Every other source takes the usual
way, through the cache. Whatever could reach across sources (a manifest, a new or deleted file, a
tool, an id or a file name that two share, a touched output) makes it a build of them all.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from slangkit.build import catalogue
from slangkit.build.artifacts import Artifact
from slangkit.compiler.sources import depends_on_namesakes, files_asked_for, paths_with_steps_up
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding, errors
from slangkit.core.replay import Signature, signature
from slangkit.manifest.stamps import Stamps
from slangkit.registry.kernel import DEFAULTS
from slangkit.registry.project import Project

#: An artifact's kernel id, target, validator, file name, and that file's signature.
Made = tuple[str, str, str | None, str, Signature]
#: The ids of a source's kernels, and their artifacts.
Share = tuple[list[str], list[Made]]
#: The `Stamps` of a build, the paths that each source asked for, the settled sources' shares, and
#: the signatures of the output folder's own records. It is plain data, for `Replay` to keep.
Ledger = tuple[
    tuple[dict[str, Signature], dict[str, list[str] | None]],
    dict[str, list[str]],
    dict[str, Share],
    dict[str, Signature],
]


class Unsettled(Exception):
    """The sources that were left out turned out to matter. Build again with them all."""


@dataclass(frozen=True)
class Settled:
    """With no arguments, it leaves out nothing."""

    shares: Mapping[str, Share] = field(default_factory=dict)
    #: The paths that each source of the last build asked for.
    asked: Mapping[str, list[str]] = field(default_factory=dict)
    records: Mapping[str, Signature] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.shares)

    @classmethod
    def recall(cls, ledger: Ledger, disk: Disk) -> Settled:
        """What is still settled. `disk` is left depending on all that those sources depend on."""
        stamps, asked, shares, records = ledger
        before = set(disk.seen)
        moved = Stamps(*stamps).moved(disk)
        of_sources = set().union(*asked.values())
        kept = {s: share for s, share in shares.items() if moved.isdisjoint(asked[s])}
        if not moved <= of_sources or not any(made for _, made in kept.values()):
            disk.forget(disk.seen.keys() - before)
            return cls()
        disk.forget(of_sources.difference(before, *(asked[source] for source in kept)))
        return cls(kept, asked, records)

    @property
    def left_out(self) -> dict[str, list[str]]:
        return {source: self.asked[source] for source in self.shares}

    @cached_property
    def ids(self) -> set[str]:
        return {key for ids, _ in self.shares.values() for key in ids}

    @cached_property
    def artifacts(self) -> list[Made]:
        return [one for _, made in self.shares.values() for one in made]

    @cached_property
    def files(self) -> dict[str, Signature]:
        """The artifacts' signatures, by their names in the output folder."""
        return {name: stamp for _, _, _, name, stamp in self.artifacts}

    def demand_apart(self, project: Project) -> None:
        """Raises `Unsettled` if the rest of a scanned project bears on these sources."""
        if not self:
            return
        claimed = _doubtful_ids(project) | {kernel.id.casefold() for kernel in project.kernels}
        if project.sources != self.asked.keys() or claimed & set(map(str.casefold, self.ids)):
            raise Unsettled

    def demand_room(self, names: Iterable[str]) -> None:
        """Raises `Unsettled` unless the folder is as it was left, and these names are free."""
        taken = set(map(str.casefold, self.files))
        is_as_left = all(signature(path) == then for path, then in self.records.items())
        if not is_as_left or not taken.isdisjoint(map(str.casefold, names)):
            raise Unsettled

    def ledger(
        self,
        project: Project,
        artifacts: Sequence[Artifact],
        warnings: Sequence[Finding],
        files: Mapping[str, Signature],
        records: Mapping[str, Signature],
    ) -> Ledger:
        """For the next build. `warnings` are those that neither a unit nor an artifact holds."""
        asked = {source: [source] for source in project.sources} | self.left_out
        paths: dict[tuple[str, str], str] = {}
        for unit, compiled in project.compiler.known.items():
            folder = unit.folder
            for name in files_asked_for(compiled.inputs):
                if (folder, name) not in paths:
                    paths[folder, name] = unit.path_of(name)
                asked[unit.source].append(paths[folder, name])
            asked[unit.source] += paths_with_steps_up(compiled.inputs, unit)
        shares: dict[str, Share] = {s: ([], []) for s in project.sources if s not in self.shares}
        for kernel in project.kernels:
            shares[kernel.source][0].append(kernel.id)
        for one in (artifact for artifact in artifacts if artifact.ok):
            name = catalogue.file_name(one.kernel, one.target)
            made = (one.kernel.id, one.target, one.validator, name, files[name])
            shares[one.kernel.source][1].append(made)
        shares |= self.shares
        for source in {*_troubled(project, artifacts), *_warned_of(warnings, asked)}:
            shares.pop(source, None)
        signatures, outlines = Stamps.of(project.disk)
        return (signatures, outlines), asked, shares, dict(records)


def _doubtful_ids(project: Project) -> set[str]:
    """The ids that are shared, were shared until their kernels were renamed, or gave no kernel."""
    found = {problem.id for problem in project.problems}
    for kernel in project.named_by_path:
        found |= {kernel.id, replace(kernel, domain=DEFAULTS["domain"]).id}
    return set(map(str.casefold, found))


def _troubled(project: Project, artifacts: Sequence[Artifact]) -> Iterator[str]:
    """The sources of which a build has something to say, or whose outcome rests on others."""
    yield from project.warnings
    yield from (problem.recipe.base.source for problem in project.problems)
    yield from (one.kernel.source for one in artifacts if one.findings or not one.ok)
    doubtful = _doubtful_ids(project)
    yield from (kernel.source for kernel in project.kernels if kernel.id.casefold() in doubtful)
    for unit, compiled in project.compiler.known.items():
        if errors(compiled.findings) or depends_on_namesakes(compiled.inputs):
            yield unit.source


def _warned_of(warnings: Sequence[Finding], asked: Mapping[str, list[str]]) -> set[str]:
    """The sources that read a file with a warning. A warning elsewhere may be anyone's."""
    files = {os.path.normpath(one.location.file) if one.location else "" for one in warnings}
    if not files:
        return set()
    if not files <= set().union(*asked.values()):
        return set(asked)
    return {source for source, paths in asked.items() if not files.isdisjoint(paths)}
