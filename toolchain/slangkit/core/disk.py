"""One consistent view of the files that a run reads, and writes that are all or nothing."""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Iterable

from slangkit.core.findings import Location, usage_error
from slangkit.core.replay import Signature, signature


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def relative(path: str, folder: str) -> str:
    """A path as it is stored: from `folder`, with `/`. One on another drive stays absolute."""
    try:
        path = os.path.relpath(path, folder)
    except ValueError:
        path = os.path.abspath(path)
    return path.replace(os.sep, "/")


def shown(path: str) -> str:
    """A path as a user would type it here. It has `/` on any system, so that reports agree."""
    with contextlib.suppress(ValueError, OSError):
        from_here = os.path.relpath(path)
        if not from_here.startswith("..") or len(from_here) <= len(path):
            path = from_here
    return path.replace(os.sep, "/")


class Disk:
    """Reads each path once, and remembers all that it looked at, absent paths too.

    `seen` is therefore everything that the run's result depends on. Each signature is taken
    before the read, so an edit in between shows as a change.
    """

    def __init__(self) -> None:
        self.started_ns = time.time_ns()
        self.seen: dict[str, Signature] = {}
        self.listed: dict[str, list[os.DirEntry[str]]] = {}
        self._contents: dict[str, bytes | None] = {}
        self._digests: dict[str, str | None] = {}

    def watch(self, path: str) -> bool:
        """Depend on a path without reading it. True if it exists."""
        if path not in self.seen:
            self.seen.setdefault(path, signature(path))
        return self.seen[path] is not None

    def is_folder(self, path: str) -> bool:
        return self.watch(path) and os.path.isdir(path)

    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""
        if path not in self._contents:
            # Of two threads that read at once, both get what the first one stored.
            self._contents.setdefault(path, _read(path) if self.watch(path) else None)
        return self._contents[path]

    def has_read(self, path: str) -> bool:
        return path in self._contents

    def forget(self, paths: Iterable[str]) -> None:
        """No longer depend on these paths, which have not been read."""
        for path in paths:
            self.seen.pop(path, None)
            self.listed.pop(path, None)

    def assume(self, path: str, data: bytes, seen: Signature) -> None:
        """Take these bytes for a path's contents: standard input cannot be read twice."""
        self.seen[path], self._contents[path] = seen, data

    def digest(self, path: str) -> str | None:
        if path not in self._digests:
            data = self.read(path)
            self._digests[path] = None if data is None else digest(data)
        return self._digests[path]

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        """A folder's contents by name; nothing if it is no folder."""
        if folder not in self.listed:
            self.watch(folder)
            self.listed[folder] = _list(folder)
        return self.listed[folder]


def _list(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None
    except OSError as error:
        if os.path.isdir(path):  # Windows calls this a denied permission.
            return None
        raise usage_error(f"cannot read this file: {error.strerror}", Location(path)) from None


TEMPORARY_PREFIX = ".slangkit-tmp-"
_PIECE = 1 << 16


def replace_file(path: str, data: bytes) -> None:
    """Publish by rename, so that no reader and no crash sees half a file. Raises `OSError`."""
    name = f"{TEMPORARY_PREFIX}{os.getpid()}-{threading.get_ident()}"
    temporary = os.path.join(os.path.dirname(path), name)
    try:
        with open(temporary, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _holds(path: str, data: bytes) -> bool:
    """In pieces, so that a large file needs no memory and is read only to its first difference."""
    with open(path, "rb") as file:
        starts = range(0, len(data), _PIECE)
        return all(file.read(_PIECE) == data[start : start + _PIECE] for start in starts)


def write_if_changed(path: str, data: bytes) -> bool:
    """Write a user's output, making its folders. An unchanged one keeps its timestamp."""
    try:
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            with open(path, "wb") as stream:  # a pipe or a device, which a rename would destroy
                stream.write(data)
            return True
        if os.path.isfile(path) and os.path.getsize(path) == len(data) and _holds(path, data):
            return False
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        replace_file(os.path.realpath(path), data)
    except OSError as error:
        raise usage_error(
            f"cannot write this file: {error.strerror}",
            Location(os.path.abspath(path)),
            "check the folder's permissions and free space, then run again",
        ) from None
    return True
