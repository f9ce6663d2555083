"""Bring an output folder up to date with a build.

A build answers for the kernels that it selected, on the targets that it built. It also answers
for earlier kernels that came from its own manifests and folders and no longer exist. The rest
of the folder, and of `registry.json`, it leaves as it found it. Host bindings that are in the
folder always follow it, since they embed its artifacts.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from slangkit.build import catalogue, emit, explain
from slangkit.build.artifacts import Artifact
from slangkit.build.catalogue import Record
from slangkit.build.outputs import File, OutputFolder, locked, read_json, sound
from slangkit.core.findings import Finding, Note, UsageError
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.registry.query import Selection

#: Gives tuning's winners by kernel id, for the host bindings.
Winners = Callable[[Project], Mapping[str, Sequence[Any]]]


@dataclass(frozen=True)
class Scope:
    """What the command asked for."""

    paths: Sequence[str] = ()
    selection: Selection = field(default_factory=Selection)
    targets: Sequence[str] = ()
    #: Host bindings to write, beside those that the folder has.
    languages: Sequence[str] = ()


@dataclass(frozen=True)
class Published:
    written: Sequence[str]
    removed: Sequence[str]
    #: Every file of ours in the folder, as an absolute path.
    files: Sequence[str]
    #: Why each kernel whose inputs moved since the folder's last build was due, by id.
    reasons: Mapping[str, str]
    #: Kernels that have files in the folder, and whose records a damaged `registry.json` lost.
    unlisted: Sequence[str]


def publish(
    project: Project,
    kernels: Sequence[Kernel],
    artifacts: Sequence[Artifact],
    folder: str,
    scope: Scope,
    winners: Winners,
) -> Published:
    files = _artifact_files(artifacts)
    own: dict[Kernel, list[Artifact]] = {kernel: [] for kernel in kernels}
    for artifact in artifacts:
        own[artifact.kernel].append(artifact)
    with locked(folder) as output:
        # A build that names no target replaces the whole record of each kernel that it makes.
        trim = partial(catalogue.without, superseded=() if scope.targets else {k.id for k in own})
        before = read_json(os.path.join(folder, catalogue.NAME), catalogue.VERSION, trim)
        earlier = catalogue.records_in(before)
        surviving = _surviving(project, {*earlier, *output.notes}, output, scope)
        records = {key: record for key, record in earlier.items() if key in surviving}
        output.notes = {key: note for key, note in output.notes.items() if key in surviving}
        for kernel, made in own.items():
            record = catalogue.kernel_record(kernel, made, project.root)
            keeps = partial(_still_wanted, kernel, scope)
            records[kernel.id] = catalogue.with_earlier(record, earlier.get(kernel.id, {}), keeps)
        reasons = _take_notes(project, own, records, output, scope)
        keep = {name for note in output.notes.values() for name in _files_in(note).values()}
        keep |= {a["path"] for record in records.values() for a in record["artifacts"].values()}
        wanted = [
            k for k, name in emit.FILES.items() if k in scope.languages or output.is_ours(name)
        ]
        if wanted:
            read = partial(_code, files, project, folder)
            texts = emit.emit(wanted, winners(project), [records[k] for k in sorted(records)], read)
            files |= {name: File.of(text) for name, text in texts.items()}
        compiler = project.compiler_version or before.get("compiler", "")
        files[catalogue.NAME] = File.of(catalogue.text(records.values(), compiler))
        changes = output.update(files, keep)
        paths = [f"{folder}/{name}" for name in output.names]
    unlisted = sorted(output.notes.keys() - records.keys())
    return Published(changes.written, changes.removed, paths, reasons, unlisted)


def _code(files: Mapping[str, File], project: Project, folder: str, name: str) -> bytes:
    return files[name].contents() if name in files else project.disk.read(f"{folder}/{name}") or b""


def _still_wanted(kernel: Kernel, scope: Scope, target: str) -> bool:
    """A target that the manifest has dropped goes in a build that names none."""
    return not kernel.why_not(target) and (bool(scope.targets) or target in kernel.targets)


def _artifact_files(artifacts: Sequence[Artifact]) -> dict[str, File]:
    files: dict[str, File] = {}
    owners: dict[str, Kernel] = {}
    for artifact in filter(lambda artifact: artifact.ok, artifacts):
        name = catalogue.file_name(artifact.kernel, artifact.target)
        if (other := owners.setdefault(name.casefold(), artifact.kernel)) is not artifact.kernel:
            raise UsageError(
                Finding(
                    "usage",
                    f"{artifact.kernel.id} and {other.id} would both be written to {name}",
                    artifact.kernel.location,
                    "put {variant}, {dtype} or {domain} in the manifest's `output`",
                    (Note("the other is here", other.location),),
                )
            )
        files[name] = File(artifact.product.sha256, partial(getattr, artifact.product, "code"))
    return files


def _surviving(project: Project, earlier: set[str], output: OutputFolder, scope: Scope) -> set[str]:
    """The earlier kernels that this build does not do away with."""
    if scope.selection:
        return earlier - {problem.id for problem in project.problems_among(scope.selection)}
    alive = {kernel.id for kernel in project.kernels}
    given = [os.path.join(os.path.abspath(path), "") for path in scope.paths]

    def is_anothers(key: str) -> bool:
        if not isinstance(origin := output.notes.get(key, {}).get("origin"), str):
            return False
        path = os.path.normpath(os.path.join(output.path, origin))
        return project.disk.watch(path) and not os.path.join(path, "").startswith(tuple(given))

    return {key for key in earlier if key in alive or is_anothers(key)}


def _files_in(note: Mapping[str, Any]) -> dict[str, str]:
    """A kernel's files by target. They are noted so that they outlive a lost `registry.json`."""
    return sound(note, "files", str)


def _take_notes(
    project: Project,
    own: Mapping[Kernel, Sequence[Artifact]],
    records: Mapping[str, Record],
    output: OutputFolder,
    scope: Scope,
) -> dict[str, str]:
    """Note each kernel's origin, inputs and files for the next build, and say how they moved."""
    origins: dict[str, str] = {}
    reasons = {}
    for kernel, made in own.items():
        origin = kernel.recipe.manifest.path or kernel.source
        if origin not in origins:
            origins[origin] = os.path.relpath(origin, output.path)
        note, record = output.notes.get(kernel.id, {}), records[kernel.id]
        before = sound(note, "parts", str)
        parts = explain.parts_of(project, kernel, made, before)
        if parts != before:
            reasons[kernel.id] = explain.difference(before or None, parts, kernel.unit)
        files = {
            target: name
            for target, name in _files_in(note).items()
            if target not in record["failures"] and _still_wanted(kernel, scope, target)
        }
        files |= {target: artifact["path"] for target, artifact in record["artifacts"].items()}
        output.notes[kernel.id] = {"origin": origins[origin], "parts": parts, "files": files}
    return reasons
