"""An output folder: artifacts, `registry.json`, and the record of what slangkit wrote there.

Only a file in that record is ever deleted, and only while it still holds what was written.
Files are entered in a short list before they are written, so a killed build leaves no orphan. The
record takes that list in when it is next saved. It has one entry to a line, so that a build after
an edit can carry most of them over unparsed.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from slangkit.core.disk import TEMPORARY_PREFIX, Disk, digest, write_if_changed
from slangkit.core.findings import Location, usage_error
from slangkit.core.replay import Signature, signature
from slangkit.manifest.paths import OUTPUT_RECORD

VERSION = 1
_LOCK, _PENDING = ".slangkit-lock", ".slangkit-pending.json"
#: The record's two tables stand between empty lines.
_RECORD = '{"version": %d, "files": {\n\n%s\n\n}, "notes": {\n\n%s\n\n}}\n'


@dataclass(frozen=True)
class File:
    sha256: str
    #: Called only if the file has to be compared or written.
    contents: Callable[[], bytes]

    @classmethod
    def of(cls, data: bytes) -> File:
        return cls(digest(data), lambda: data)


@dataclass
class FolderChanges:
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


class OutputFolder:
    """Names count from the folder, with `/`. Change it only inside `locked`."""

    def __init__(self, path: str, files: Collection[str] = (), notes: Collection[str] = ()) -> None:
        """These `files` and `notes` are set aside: nothing here sees them, and they stay.

        Raises `ValueError` if the record does not have them on lines of their own.
        """
        self.path = path
        self._record_path = os.path.join(path, OUTPUT_RECORD)
        text = Disk().read(self._record_path)
        self._file_lines: list[str] = []
        self._note_lines: list[str] = []
        if files or notes:
            _, file_table, _, note_table, _ = (text or b"").decode().split("\n\n")
            file_table, self._file_lines = _set_aside(file_table, files)
            note_table, self._note_lines = _set_aside(note_table, notes)
            text = (_RECORD % (VERSION, file_table, note_table)).encode()
        record = read_json(self._record_path, VERSION, text)
        #: By name: the signature when last checked, then every digest that we may have left there.
        self._files: dict[str, list[Any]] = {
            name: entry for name, entry in sound(record, "files", list).items() if is_inside(name)
        }
        self._pending: dict[str, list[Any]] = {}
        #: Whatever the build wants to find again next time.
        self.notes: dict[str, Any] = sound(record, "notes", dict)

    def take_in_pending(self) -> None:
        """Add what may have been written since the record was saved."""
        self._pending = pending_in(self.path)
        for name, digests in self._pending.items():
            self._files[name] = [None, *self._files.get(name, [None])[1:], *digests]

    def signatures(self) -> dict[str, Signature]:
        """Of each file of ours as it was last checked, by its name."""
        known = {name: entry[0] for name, entry in self._files.items() if entry}
        return {name: tuple(s) if isinstance(s, list) else None for name, s in known.items()}

    def _is_untouched(self, name: str) -> bool:
        now = signature(f"{self.path}/{name}")
        return now is not None and self._files.get(name, [])[:1] == [list(now)]

    def has(self, name: str) -> bool:
        """Whether slangkit wrote a file of this name that is still there, changed or not."""
        return name in self._files and os.path.isfile(f"{self.path}/{name}")

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, and holds what slangkit wrote."""
        return name in self._files and Disk().digest(f"{self.path}/{name}") in self._files[name][1:]

    def _holds(self, name: str, sha256: str) -> bool:
        return self._files.get(name, [])[1:] == [sha256] and self._is_untouched(name)

    def update(self, files: Mapping[str, File], keep: set[str]) -> FolderChanges:
        """Write `files` in order, and remove our others that are not in `keep`."""
        due = {name: file for name, file in files.items() if not self._holds(name, file.sha256)}
        changes = FolderChanges()
        if due:
            _enter(self.path, due)
            if not self._file_lines:  # Entries are set aside only after a build that ended.
                self._sweep({os.path.dirname(name) for name in due})
        for name, file in due.items():
            path = os.path.join(self.path, name)
            if write_if_changed(path, file.contents()) or name in self._pending:
                changes.written.append(name)
            self._files[name] = [list(signature(path) or ()), file.sha256]
        for name in [name for name in self._files if name not in files and name not in keep]:
            if self._remove(name):
                changes.removed.append(name)
        self._save()
        return changes

    def _remove(self, name: str) -> bool:
        path, is_ours = os.path.join(self.path, name), self.is_ours(name)
        del self._files[name]
        if not is_ours:
            return False
        try:
            os.unlink(path)
        except OSError as error:
            message = f"cannot remove this outdated file: {error.strerror}"
            raise usage_error(message, Location(path), "check the folder's permissions") from None
        with contextlib.suppress(OSError):
            if "/" in name:
                os.rmdir(os.path.dirname(path))
        return True

    def _sweep(self, folders: set[str]) -> None:
        """Half-written files of a killed build. No other build holds the lock."""
        for folder in folders | {""}:
            with contextlib.suppress(OSError):
                for entry in os.scandir(os.path.join(self.path, folder)):
                    if entry.name.startswith(TEMPORARY_PREFIX):
                        os.unlink(entry.path)

    def _save(self) -> None:
        tables = _table(self._files, self._file_lines), _table(self.notes, self._note_lines)
        write_if_changed(self._record_path, (_RECORD % (VERSION, *tables)).encode())
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self.path, _PENDING))


def _table(entries: Mapping[str, Any], more_lines: list[str]) -> str:
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    return ",\n".join(more_lines + lines)


def _set_aside(table: str, keys: Collection[str]) -> tuple[str, list[str]]:
    """The table without these keys, and their lines. Neither a name nor an id has a colon."""
    lines = {line[: line.find(":")]: line for line in table.split(",\n")}
    aside = [lines.pop(json.dumps(key), "") for key in keys]
    if not all(aside):
        raise ValueError("the record lacks an entry")
    return ",\n".join(lines.values()), aside


def write_ahead(folder: str, files: Mapping[str, File]) -> None:
    """Write these files before the record is read, which takes long in a large folder.

    Call it inside `locked`, and then `update` with them.
    """
    disk = Disk()
    due = {name: f for name, f in files.items() if disk.digest(f"{folder}/{name}") != f.sha256}
    if due:
        _enter(folder, due)
    for name, file in due.items():
        write_if_changed(os.path.join(folder, name), file.contents())


def pending_in(folder: str) -> dict[str, list[Any]]:
    """By name, the digests of what may have been written since the record was saved."""
    listed = sound(read_json(os.path.join(folder, _PENDING), VERSION), "files", list)
    return {name: digests for name, digests in listed.items() if is_inside(name)}


def _enter(folder: str, files: Mapping[str, File]) -> None:
    pending = pending_in(folder)
    for name, file in files.items():
        pending.setdefault(name, []).append(file.sha256)
    text = json.dumps({"version": VERSION, "files": pending})
    write_if_changed(os.path.join(folder, _PENDING), text.encode())


def is_inside(name: str) -> bool:
    """Whether no part of the name is empty, starts with a dot, or could name a drive."""
    bounded = "/" + name.replace("\\", "/") + "/"
    return "//" not in bounded and "/." not in bounded and ":" not in bounded


def sound(data: Mapping[str, Any], key: str, kind: type) -> dict[str, Any]:
    """The table under `key`, less whatever damage has left in another form."""
    table = data.get(key)
    return {k: v for k, v in table.items() if isinstance(v, kind)} if type(table) is dict else {}


def read_json(path: str, version: int, text: bytes | None = None) -> dict[str, Any]:
    """One of our own files; empty if it is missing or damaged. A newer one is not ours to mend.

    `text` stands for its contents.
    """
    try:
        data = json.loads(text or Disk().read(path) or b"{}")
    except (ValueError, RecursionError):
        return {}
    found = data.get("version") if isinstance(data, dict) else None
    if isinstance(found, int) and found > version:
        message = f"a later slangkit wrote this file (version {found})"
        raise usage_error(message, Location(path), "upgrade slangkit, or choose another folder")
    return data if found == version else {}


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Builds into one folder take turns. The system frees the lock of one that is killed."""
    try:
        os.makedirs(path, exist_ok=True)
        descriptor = os.open(os.path.join(path, _LOCK), os.O_CREAT | os.O_RDWR, 0o666)
    except OSError as error:
        message = f"cannot use this as the output folder: {error.strerror}"
        raise usage_error(message, Location(path), "choose another with -o") from None
    try:
        _lock(descriptor)
        yield
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        while True:
            try:
                msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
                break
            except OSError as error:
                if error.errno != errno.EDEADLOCK:  # Windows gives up after ten seconds.
                    raise
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX)
