"""Which of the user's files travel to a node.

A Python file takes its folder along. Whatever else a task opens is known only once it has run, so
the node tells what it looked for. If the sender has more of that, the task runs again with it.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator

from slangkit.core.disk import Disk
from slangkit.core.findings import UsageError

#: Of a folder, this much travels unasked: Python first, and then the nearest files.
_MOST_BYTES, _MOST_FILES = 16 << 20, 2000
_LEFT_BEHIND = ("__pycache__", "node_modules")


class Luggage:
    """One pool's. Each file is read once, so every node gets the same bytes."""

    def __init__(self) -> None:
        self._disk, self._lock = Disk(), threading.Lock()
        self._folders: dict[str, list[str]] = {}
        #: What some node has looked for. The others get it before they ask.
        self._sought: dict[str, None] = {}

    def paths(self, named: Iterable[str]) -> list[str]:
        """All that goes with a task which names these files."""
        found = []
        with self._lock:
            for file in named:
                found.append(file)
                if file.lower().endswith(".py"):
                    found += self._contents_of(os.path.dirname(file))
            return list(dict.fromkeys([*found, *self._sought])) if found else []

    def add(self, sought: Iterable[str]) -> list[str]:
        """Take the files that a task opened and the folders that it listed. Gives their files."""
        files = []
        with self._lock:
            for path in sought:
                if os.path.isdir(path):
                    files += self._contents_of(path)
                elif os.path.isfile(path) and "__pycache__" not in path:
                    files.append(path)
            self._sought |= dict.fromkeys(files)
        return files

    def _contents_of(self, folder: str) -> list[str]:
        if folder not in self._folders:
            files = itertools.islice(_nearest_first(folder), _MOST_FILES)
            chosen, room = [], _MOST_BYTES
            for path, size in sorted(files, key=lambda file: not file[0].endswith(".py")):
                if size <= room:
                    chosen.append(path)
                    room -= size
            self._folders[folder] = chosen
        return self._folders[folder]

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """A file that is absent or unreadable is left out. A task that needs it then says so."""
        contents = {}
        for path in filter(os.path.isfile, paths):
            with contextlib.suppress(UsageError):
                contents[path] = self._disk.read(path) or b""
        return contents


def _nearest_first(top: str) -> Iterator[tuple[str, int]]:
    """Each file with its size. Hidden files and virtual environments are passed over."""
    disk, folders, seen = Disk(), deque([top]), set()
    while folders:
        folder = folders.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        for entry in disk.entries(folder):
            if entry.name.startswith(".") or entry.name in _LEFT_BEHIND:
                continue
            if os.path.isfile(entry.path):
                yield entry.path, entry.stat().st_size
            elif os.path.isdir(entry.path) and not os.path.exists(f"{entry.path}/pyvenv.cfg"):
                folders.append(entry.path)
