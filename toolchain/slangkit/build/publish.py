"""Bring an output folder up to date with a build.

A build answers for the kernels that it selected, on the targets that it built. It also answers
for earlier kernels that came from its own manifests and folders and no longer exist. The rest
of the folder, and of `registry.json`, it leaves as it found it. Host bindings that are in the
folder always follow it, since they embed its artifacts.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from slangkit.build import catalogue, emit, explain
from slangkit.build.artifacts import Artifact
from slangkit.build.catalogue import Record
from slangkit.build.outputs import (
    File,
    OutputFolder,
    locked,
    pending_in,
    read_json,
    sound,
    write_ahead,
)
from slangkit.build.settled import Settled, Unsettled
from slangkit.core.disk import Disk, digest, relative
from slangkit.core.findings import Finding, Location, Note, UsageError, usage_error
from slangkit.core.replay import Signature, signature
from slangkit.manifest.paths import OUTPUT_RECORD
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.registry.query import Selection

#: Gives tuning's winners by kernel id.
Winners = Callable[[Project], Mapping[str, Sequence[Any]]]


@dataclass(frozen=True)
class Scope:
    """What the command asked for."""

    paths: Sequence[str] = ()
    selection: Selection = field(default_factory=Selection)
    targets: Sequence[str] = ()
    #: Host bindings to write, beside those that the folder has.
    languages: Sequence[str] = ()


class Contents(NamedTuple):
    """What an output folder holds before a build."""

    output: OutputFolder
    #: `registry.json`, with `null` for the settled kernels.
    registry: bytes
    #: The settled kernels' lines of it, by id.
    kept: Mapping[str, catalogue.Line]


class Destination:
    """An output folder, and the sources whose files in it are to stay as they are.

    Reading the folder takes a time that grows with the project. After an edit it is known to be
    as the last build left it, so it can be read without the lock, while the edit compiles.
    """

    def __init__(self, folder: str, settled: Settled | None = None) -> None:
        self.folder, self.settled = folder, settled or Settled()
        self._contents: Contents | None = None

    def read_ahead(self) -> None:
        """What goes wrong here is met again in `open`, once nothing else is under way."""
        if self.settled and not self._contents:
            with contextlib.suppress(Unsettled, UsageError):
                self._contents = self._read()

    def open(self, files: Mapping[str, File]) -> Contents:
        """Call it once, inside `locked`. After an edit, it writes the new artifacts at once."""
        if self.settled:
            # This also shows that no other build has been here since `read_ahead`.
            self.settled.demand_room(files)
            if pending_in(self.folder):  # One has, and was killed.
                raise Unsettled
            write_ahead(self.folder, files)
        return self._contents or self._read()

    def _read(self) -> Contents:
        data = Disk().read(os.path.join(self.folder, catalogue.NAME)) or b"{}"
        ids, files = self.settled.ids, self.settled.files
        registry, kept = catalogue.split(data, ids)
        is_touched = any(signature(f"{self.folder}/{name}") != then for name, then in files.items())
        if is_touched or kept.keys() != ids:
            raise Unsettled
        try:
            return Contents(OutputFolder(self.folder, files, ids), registry, kept)
        except ValueError:
            raise Unsettled from None


@dataclass(frozen=True)
class Published:
    written: Sequence[str]
    removed: Sequence[str]
    #: Every file of ours in the folder as this build left it, by its name there.
    files: Mapping[str, Signature]
    #: The same for `registry.json` and the record of outputs, by their absolute paths.
    records: Mapping[str, Signature]
    has_bindings: bool
    #: Why each kernel whose inputs moved since the folder's last build was due, by id.
    reasons: Mapping[str, str]
    #: Kernels that have files in the folder, and whose records a damaged `registry.json` lost.
    unlisted: Sequence[str]


def publish(
    project: Project,
    kernels: Sequence[Kernel],
    artifacts: Sequence[Artifact],
    destination: Destination,
    scope: Scope,
    winners: Winners,
) -> Published:
    folder, files = destination.folder, _artifact_files(artifacts)
    own: dict[Kernel, list[Artifact]] = {kernel: [] for kernel in kernels}
    for artifact in artifacts:
        own[artifact.kernel].append(artifact)
    with locked(folder):
        output, registry, kept = destination.open(files)
        output.take_in_pending()
        before = _earlier_registry(folder, registry, kernels, scope)
        earlier = catalogue.records_in(before)
        # The settled kernels may have files of other targets, which only their own notes name.
        spared = output.signatures().keys() - _named_in(output, earlier) if kept else set()
        surviving = _surviving(project, {*earlier, *output.notes}, output, scope)
        records = {key: record for key, record in earlier.items() if key in surviving}
        output.notes = {key: note for key, note in output.notes.items() if key in surviving}
        for kernel, made in own.items():
            record = catalogue.kernel_record(kernel, made, project.root)
            keeps = partial(_still_wanted, kernel, scope)
            records[kernel.id] = catalogue.with_earlier(record, earlier.get(kernel.id, {}), keeps)
        won = winners(project)
        for kernel in (kernel for kernel in project.kernels if kernel.id in records):
            records[kernel.id] = catalogue.with_wins(records[kernel.id], won.get(kernel.id, ()))
        reasons = _take_notes(project, own, records, output, scope)
        wanted = [k for k, name in emit.FILES.items() if k in scope.languages or output.has(name)]
        if wanted:
            read = partial(_code, files, project, folder)
            texts = emit.emit(wanted, [records[k] for k in sorted(records)], read)
            files |= {name: File.of(text.encode()) for name, text in texts.items()}
        compiler = project.compiler_version or before.get("compiler", "")
        files[catalogue.NAME] = File.of(catalogue.document(records.values(), compiler, kept))
        changes = output.update(files, _named_in(output, records) | spared)
        own_records = (os.path.join(folder, name) for name in (catalogue.NAME, OUTPUT_RECORD))
        stamps = {path: signature(path) for path in own_records}
    unlisted = sorted(output.notes.keys() - records.keys())
    left = destination.settled.files | output.signatures()
    return Published(
        changes.written, changes.removed, left, stamps, bool(wanted), reasons, unlisted
    )


def _earlier_registry(
    folder: str, text: bytes, kernels: Sequence[Kernel], scope: Scope
) -> dict[str, Any]:
    """As much of the folder's `registry.json` as has to be parsed."""
    # A build that names no target replaces the whole record of each kernel that it makes.
    superseded = set() if scope.targets else {kernel.id for kernel in kernels}
    rest, _ = catalogue.split(text, superseded)
    return read_json(os.path.join(folder, catalogue.NAME), catalogue.VERSION, rest)


def _code(
    files: Mapping[str, File], project: Project, folder: str, artifact: Mapping[str, Any]
) -> bytes:
    """For the bindings. What this build did not make comes from the folder, and must be whole."""
    if made := files.get(artifact["path"]):
        return made.contents()
    code = project.disk.read(path := f"{folder}/{artifact['path']}")
    if code is None or digest(code) != artifact.get("sha256"):
        what = "is missing" if code is None else "has been changed"
        message = f"the host bindings embed this artifact, and it {what}"
        raise usage_error(message, Location(path), "build its kernel and its target too")
    return code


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


def _named_in(output: OutputFolder, records: Mapping[str, Record]) -> set[str]:
    """The files that the folder's notes or these records name."""
    noted = {name for note in output.notes.values() for name in _files_in(note).values()}
    return noted | {a["path"] for record in records.values() for a in record["artifacts"].values()}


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
            origins[origin] = relative(origin, output.path)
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
