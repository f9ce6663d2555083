"""Bring an output folder up to date with a build.

A build answers for the kernels that it selected, on the targets that it built. It also answers
for earlier kernels that came from its own manifests and folders and no longer exist. The rest
of the folder, and of `registry.json`, it leaves as it found it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from slangkit.build import catalogue, explain
from slangkit.build.artifacts import Artifact
from slangkit.build.catalogue import Record
from slangkit.build.outputs import File, OutputFolder, locked, read_json
from slangkit.core.findings import Finding, Note, UsageError
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.registry.query import Selection

#: Makes further files (host bindings), by name, from every kernel's record and a reader of code.
Emitter = Callable[[Sequence[Record], Callable[[str], bytes]], Mapping[str, str]]


@dataclass(frozen=True)
class Scope:
    """What the command asked for."""

    paths: Sequence[str] = ()
    selection: Selection = field(default_factory=Selection)
    targets: Sequence[str] = ()


@dataclass(frozen=True)
class Published:
    written: Sequence[str]
    removed: Sequence[str]
    #: Every file of ours in the folder, as an absolute path.
    files: Sequence[str]
    #: Why each kernel whose inputs moved since the folder's last build was due, by id.
    reasons: Mapping[str, str]


def publish(
    project: Project,
    kernels: Sequence[Kernel],
    artifacts: Sequence[Artifact],
    folder: str,
    scope: Scope,
    emit: Emitter | None = None,
) -> Published:
    files = _artifact_files(artifacts)
    own: dict[Kernel, list[Artifact]] = {kernel: [] for kernel in kernels}
    for artifact in artifacts:
        own[artifact.kernel].append(artifact)
    with locked(folder) as output:
        before = read_json(os.path.join(folder, catalogue.NAME), catalogue.VERSION)
        earlier = {record["id"]: record for record in before.get("kernels", ())}
        records = _surviving(project, earlier, output, scope)
        for kernel, made in own.items():
            record = catalogue.kernel_record(kernel, made, project.root)
            keeps = partial(_still_wanted, kernel, scope)
            records[kernel.id] = catalogue.with_earlier(record, earlier.get(kernel.id, {}), keeps)
        reasons = _take_notes(project, own, records, output)
        keep = {a["path"] for record in records.values() for a in record["artifacts"].values()}
        if emit:
            read = partial(_code, files, project, folder)
            ordered = [records[key] for key in sorted(records)]
            files |= {name: File.of(text) for name, text in emit(ordered, read).items()}
        elif scope.selection or scope.targets:
            keep |= {name for name in output.names if "/" not in name}
        compiler = project.compiler_version or before.get("compiler", "")
        files[catalogue.NAME] = File.of(catalogue.text(records.values(), compiler))
        changes = output.update(files, keep)
        paths = [f"{folder}/{name}" for name in output.names]
    return Published(changes.written, changes.removed, paths, reasons)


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


def _surviving(
    project: Project, earlier: Mapping[str, Record], output: OutputFolder, scope: Scope
) -> dict[str, Record]:
    """The earlier records that this build does not do away with."""
    if scope.selection:
        broken = {problem.id for problem in project.problems_among(scope.selection)}
        return {key: record for key, record in earlier.items() if key not in broken}
    alive = {kernel.id for kernel in project.kernels}
    given = [os.path.join(os.path.abspath(path), "") for path in scope.paths]

    def is_gone(key: str) -> bool:
        origin = output.notes.get(key, {}).get("origin")
        if key in alive or origin is None:
            return False
        path = os.path.normpath(os.path.join(output.path, origin))
        return not project.disk.watch(path) or os.path.join(path, "").startswith(tuple(given))

    return {key: record for key, record in earlier.items() if not is_gone(key)}


def _take_notes(
    project: Project,
    own: Mapping[Kernel, Sequence[Artifact]],
    records: Mapping[str, Record],
    output: OutputFolder,
) -> dict[str, str]:
    """Note each kernel's origin and inputs for the next build, and say how they moved."""
    notes: dict[str, Any] = {key: note for key, note in output.notes.items() if key in records}
    origins: dict[str, str] = {}
    reasons = {}
    for kernel, made in own.items():
        origin = kernel.recipe.manifest.path or kernel.source
        if origin not in origins:
            origins[origin] = os.path.relpath(origin, output.path)
        before = notes.get(kernel.id, {}).get("parts")
        parts = explain.parts_of(project, kernel, made, before or {})
        if parts != before:
            reasons[kernel.id] = explain.difference(before, parts, kernel.unit)
        notes[kernel.id] = {"origin": origins[origin], "parts": parts}
    output.notes = notes
    return reasons
