"""A second cache that machines share, at any URL that fsspec opens.

Its entries are the local cache's: bytes behind a checksum. All traffic goes through a worker, so
that a server which hangs can be given up. The first trouble is told once and never fails a build.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from slangkit.core.cache import entry_name, sealed, unsealed
from slangkit.core.findings import Finding, SlangkitError, Warn, usage_error
from slangkit.core.workers import Worker

T = TypeVar("T")

URL_VARIABLE = "SLANGKIT_REMOTE_CACHE"
WRITE_VARIABLE = "SLANGKIT_REMOTE_CACHE_WRITE"
TIMEOUT_VARIABLE = "SLANGKIT_REMOTE_CACHE_TIMEOUT"
#: Entries that must be read or written within one time limit, and those in flight at once.
_BATCH, _AT_ONCE = 128, 32
_TIME_LIMIT, _IMPORT_TIME_LIMIT = 10.0, 60.0
#: Every writer leaves this file, by which a wrong URL is told from a cache that has no hit.
_SIGN = "slangkit-cache.txt"
#: Unless the user says otherwise, botocore asks no metadata address for keys, and s3fs alone
#: repeats a request that failed.
_DEFAULTS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_MAX_ATTEMPTS": "1"}


class RemoteCache:
    """No process starts, and nothing is sent, until an entry is asked for or given."""

    def __init__(self, url: str, is_writable: bool, time_limit: float, warn: Warn) -> None:
        self.url, self.is_writable = url, is_writable
        self._time_limit, self._warn = time_limit, warn
        unset = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
        self._worker = Worker("server", unset)
        #: None until the server has been asked.
        self._is_there: bool | None = None
        self._is_given_up = False
        self._has_warned = False

    @classmethod
    def from_environment(cls, warn: Warn) -> RemoteCache | None:
        if not (url := os.environ.get(URL_VARIABLE)):
            return None
        writes = os.environ.get(WRITE_VARIABLE) or "0"
        if writes not in ("0", "1"):
            raise usage_error(f"{WRITE_VARIABLE} is '{writes}'", hint="set it to 1 or 0")
        return cls(url, writes == "1", _time_limit(), warn)

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Those of the entries that are there and whole."""
        wanted, found = list(dict.fromkeys(keys)), {}
        if not wanted or not self._open():
            return {}
        for start in range(0, len(wanted), _BATCH):
            batch = wanted[start : start + _BATCH]
            files = self._ask("read", _read, list(map(entry_name, batch)))
            for key, file in zip(batch, files or (), strict=False):
                if file is None:
                    continue
                if (data := unsealed(key, file)) is None:
                    self.report_damage()
                else:
                    found[key] = data
        return found

    def put(self, entries: Mapping[str, bytes]) -> bool:
        """True if they all arrived."""
        files = [(entry_name(key), sealed(key, data)) for key, data in entries.items()]
        if files and not self._open():
            files.insert(0, (_SIGN, b"This is a slangkit cache. Any entry may be deleted.\n"))
        for start in range(0, len(files), _BATCH):
            if not self._ask("written", _write, files[start : start + _BATCH]):
                self.is_writable = False
                return False
            self._is_there = True
        return True

    def report_damage(self) -> None:
        hint = "they are compiled again; a build that may write to it replaces them"
        self._warn_once("the remote cache has damaged entries", hint)

    def _open(self) -> bool:
        """Whether there is a cache to read."""
        if self._is_there is None:
            self._ask("opened", _load_library, time_limit=_IMPORT_TIME_LIMIT)
            signs = self._ask("read", _read, [_SIGN])
            self._is_there = bool(signs and signs[0])
            if not self._is_there and not self.is_writable:
                hint = f"check the URL and your keys, or fill it by a build with {WRITE_VARIABLE}=1"
                self._warn_once(f"there is no cache to read at {URL_VARIABLE}", hint)
        return self._is_there

    def _ask(
        self, done: str, task: Callable[..., T], *arguments: Any, time_limit: float | None = None
    ) -> T | None:
        """None if it failed, and then for every later request of this run too."""
        if self._is_given_up:
            return None
        try:
            limit = time_limit or self._time_limit
            value: T = self._worker.call(_guarded, task, self.url, *arguments, timeout=limit)
        except SlangkitError as error:
            why = error.findings[0]
            hint = f"raise {TIMEOUT_VARIABLE} to wait longer" if why.kind == "timeout" else why.hint
            self._is_given_up = True
            self._warn_once(f"the remote cache could not be {done}: {why.message}", hint)
            return None
        return value

    def _warn_once(self, message: str, hint: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._warn(Finding("usage", message, hint=hint, severity="warning"))

    def close(self) -> None:
        self._worker.close()


def _time_limit() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE)
    try:
        seconds = float(text or _TIME_LIMIT)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1e6:
        raise usage_error(f"{TIMEOUT_VARIABLE} is '{text}'", hint="give seconds, such as 30")
    return seconds


def _guarded(task: Callable[..., T], url: str, *arguments: Any) -> T:
    """The worker's task. Each of fsspec's backends has exceptions of its own."""
    try:
        return task(url, *arguments)
    except ImportError as error:
        hint = "install the extra `slangkit[remote-cache]`, or fsspec's package for this URL"
        raise usage_error(str(error), hint=hint) from None
    except Exception as error:
        why = str(error).strip().partition("\n")[0] or type(error).__name__
        raise usage_error(why, hint=f"check {URL_VARIABLE} and your keys") from None


@cache
def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    s3 = fsspec.config.conf.setdefault("s3", {})
    # s3fs would ask for each entry's size first, in case it should be read in parts.
    s3.setdefault("max_concurrency", 1)
    s3.setdefault("config_kwargs", {"max_pool_connections": _AT_ONCE})
    system, root = fsspec.url_to_fs(url)
    return system, root.rstrip("/")


def _load_library(url: str) -> None:
    """The imports take a second or more, which is not to be held against the server."""
    import fsspec

    fsspec.get_filesystem_class(fsspec.core.split_protocol(url.split("::")[0])[0])


def _read(url: str, names: list[str]) -> list[bytes | None]:
    system, root = _file_system(url)

    def read(name: str) -> bytes | None:
        try:
            return bytes(system.cat_file(f"{root}/{name}"))
        # To a reader who may not list the bucket, S3 calls an absent entry forbidden.
        except (FileNotFoundError, PermissionError):
            return None

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return list(threads.map(read, names))


def _write(url: str, files: list[tuple[str, bytes]]) -> bool:
    system, root = _file_system(url)

    def write(name: str, data: bytes) -> None:
        try:
            system.pipe_file(f"{root}/{name}", data)
        except FileNotFoundError:
            if system.async_impl:  # An object store has no folders, so its bucket is missing.
                raise
            system.makedirs(f"{root}/{name}".rpartition("/")[0], exist_ok=True)
            system.pipe_file(f"{root}/{name}", data)

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        list(threads.map(write, *zip(*files, strict=True)))
    return True
