"""An output folder: artifacts, `registry.json`, and the record of what slangkit wrote there.

Only a file in that record is ever deleted, and only while it still holds what was written.
Files are entered in the record before they are written, so a killed build leaves no orphan.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from slangkit.core.disk import TEMPORARY_PREFIX, Disk, digest, write_if_changed
from slangkit.core.findings import Location, usage_error
from slangkit.core.replay import signature
from slangkit.manifest.paths import OUTPUT_RECORD

VERSION = 1
_LOCK = ".slangkit-lock"


@dataclass(frozen=True)
class File:
    sha256: str
    #: Called only if the file has to be compared or written.
    contents: Callable[[], bytes]

    @classmethod
    def of(cls, text: str) -> File:
        data = text.encode()
        return cls(digest(data), lambda: data)


@dataclass
class Changes:
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


class OutputFolder:
    """Names count from the folder, with `/`. Use it inside `locked`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._record_path = os.path.join(path, OUTPUT_RECORD)
        record = read_json(self._record_path, VERSION)
        #: By name: the signature when last checked, then every digest that we may have left there.
        self._files: dict[str, list[Any]] = {
            name: entry for name, entry in sound(record, "files", list).items() if is_inside(name)
        }
        #: Whatever the build wants to find again next time.
        self.notes: dict[str, Any] = sound(record, "notes", dict)

    @property
    def names(self) -> list[str]:
        return list(self._files)

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, and holds what slangkit wrote."""
        return name in self._files and Disk().digest(f"{self.path}/{name}") in self._files[name][1:]

    def _holds(self, name: str, sha256: str) -> bool:
        now = signature(f"{self.path}/{name}")
        return now is not None and self._files.get(name) == [list(now), sha256]

    def update(self, files: Mapping[str, File], keep: set[str]) -> Changes:
        """Write `files` in order, and remove our others that are not in `keep`."""
        due = {name: file for name, file in files.items() if not self._holds(name, file.sha256)}
        changes = Changes()
        if due:
            for name, file in due.items():
                self._files[name] = [None, *self._files.get(name, [None])[1:], file.sha256]
            self._save()
            self._sweep({os.path.dirname(name) for name in due})
        for name, file in due.items():
            path = os.path.join(self.path, name)
            if write_if_changed(path, file.contents()):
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
        record = {"version": VERSION, "files": self._files, "notes": self.notes}
        write_if_changed(self._record_path, json.dumps(record).encode())


def is_inside(name: str) -> bool:
    parts = name.replace("\\", "/").split("/")
    return all(part and not part.startswith(".") and ":" not in part for part in parts)


def sound(data: Mapping[str, Any], key: str, kind: type) -> dict[str, Any]:
    """The table under `key`, less whatever damage has left in another form."""
    table = data.get(key)
    return {k: v for k, v in table.items() if isinstance(v, kind)} if type(table) is dict else {}


def read_json(path: str, version: int, trim: Callable[[bytes], bytes] = bytes) -> dict[str, Any]:
    """One of our own files; empty if it is missing or damaged. A newer one is not ours to mend."""
    try:
        data = json.loads(trim(Disk().read(path) or b"{}"))
    except (ValueError, RecursionError):
        return {}
    found = data.get("version") if isinstance(data, dict) else None
    if isinstance(found, int) and found > version:
        message = f"a later slangkit wrote this file (version {found})"
        raise usage_error(message, Location(path), "upgrade slangkit, or choose another folder")
    return data if found == version else {}


@contextlib.contextmanager
def locked(path: str) -> Iterator[OutputFolder]:
    """Builds into one folder take turns. The system frees the lock of one that is killed."""
    try:
        os.makedirs(path, exist_ok=True)
        descriptor = os.open(os.path.join(path, _LOCK), os.O_CREAT | os.O_RDWR, 0o666)
    except OSError as error:
        message = f"cannot use this as the output folder: {error.strerror}"
        raise usage_error(message, Location(path), "choose another with -o") from None
    try:
        _lock(descriptor)
        yield OutputFolder(path)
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
