"""A folder of entries by key, safe to share between processes and machines.

Entries are published by rename and carry a checksum. One that is damaged, or cannot be
written, is a miss and never an error.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import time
from typing import NamedTuple

from slangkit.core.disk import TEMPORARY_PREFIX, replace_file
from slangkit.core.replay import cache_folder

_FORMAT = "v1"
_DAY = 86400
_OUR_NAMES = re.compile(rf"[0-9a-f]{{64}}|[0-9a-f]{{8}}|{re.escape(TEMPORARY_PREFIX)}.*")


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class CacheFile(NamedTuple):
    used: float
    size: int
    path: str


class Cache:
    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder or cache_folder()
        self._yesterday = time.time() - _DAY

    def _path(self, key: str) -> str:
        return f"{self.folder}/{entry_name(key)}"

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            with open(path, "rb", buffering=0) as file:
                data, used = file.read(), os.fstat(file.fileno()).st_mtime
        except OSError:
            return None
        if used < self._yesterday:  # `prune` goes by this time
            with contextlib.suppress(OSError):
                os.utime(path)
        return unsealed(key, data)

    def put(self, key: str, data: bytes) -> None:
        path = self._path(key)
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            replace_file(path, sealed(key, data))

    def entries(self) -> list[CacheFile]:
        """What the cache wrote, least recently used first. Other files in it are left alone."""
        found = []
        for part in (_FORMAT, "replay"):
            for folder, _, names in os.walk(os.path.join(self.folder, part)):
                for name in filter(_OUR_NAMES.fullmatch, names):
                    with contextlib.suppress(OSError):
                        status = os.stat(path := os.path.join(folder, name))
                        found.append(CacheFile(status.st_mtime, status.st_size, path))
        return sorted(found)

    def prune(self, max_bytes: float, max_days: float) -> list[CacheFile]:
        """Remove entries unused for `max_days`, then the oldest until the rest fit."""
        entries = self.entries()
        total, oldest = sum(entry.size for entry in entries), time.time() - max_days * _DAY
        removed = []
        for entry in entries:
            if total > max_bytes or entry.used < oldest:
                with contextlib.suppress(OSError):
                    os.unlink(entry.path)
                    total -= entry.size
                    removed.append(entry)
        return removed


def entry_name(key: str) -> str:
    return f"{_FORMAT}/{key[:2]}/{key}"


def sealed(key: str, data: bytes) -> bytes:
    """An entry's file. Its checksum covers the key too, so it is good under no other name."""
    return _checksum(key, data) + data


def unsealed(key: str, file: bytes) -> bytes | None:
    """The entry in a file, or None if the file is damaged."""
    data = file[32:]
    return data if file[:32] == _checksum(key, data) else None


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
