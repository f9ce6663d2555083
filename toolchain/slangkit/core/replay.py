"""Answer a repeated command from its last run, when nothing that it read or wrote has moved.

This is the first thing that a command line tries, so it imports next to nothing. Files are
compared as git compares them: by size, inode, and the times of the last write and the last
change, which no program can set back. Windows has no such time, so there contents are compared
too. A file changed in the very tick in which it was read could hide a second change, so such a
run is not recorded. Any doubt falls through to the content-addressed cache.
"""

from __future__ import annotations

import marshal
import os
import sys
import zlib

from slangkit.core.package import PACKAGE_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

Signature = tuple[int, int, int, int] | None

_VERSION = 2
_VARIABLES = ("SLANGKIT_", "VK_", "WGPU_", "CONDA_PREFIX", "CUDA_", "NODE_", "PATH", "PYTHONPATH")
_DISPLAY_VARIABLES = ("GITHUB_ACTIONS", "NO_COLOR", "FORCE_COLOR", "TERM", "COLUMNS")
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000
#: On Windows `st_ctime` is the time of creation, and copying or unpacking sets the other time.
_TIMES_CAN_BE_SET_BACK = os.name == "nt"


def _checksum(path: str) -> int:
    """Of a file's bytes or a folder's names. It is 0 for a device, and for what cannot be read."""
    from hashlib import sha256

    try:
        if os.path.isdir(path):
            data = os.fsencode("/".join(sorted(os.listdir(path))))
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                data = file.read()
        else:
            return 0
    except OSError:
        return 0
    return int.from_bytes(sha256(data).digest()[:8], "little")


def signature(path: str) -> Signature:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if _TIMES_CAN_BE_SET_BACK:
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, _checksum(path)
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def tick_ns(stamp: tuple[int, int, int, int]) -> int:
    """How far apart two changes may lie and still leave a file with the same times."""
    return _FINE_TICK_NS if stamp[1] % 10**9 else _COARSE_TICK_NS


def cache_folder() -> str:
    if chosen := os.environ.get("SLANGKIT_CACHE_DIR"):
        return os.path.abspath(chosen)
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return os.path.join(base or os.path.expanduser("~/.cache"), "slangkit")


class Replay:
    """The record of one command line, in this folder and this environment."""

    def __init__(self, arguments: Sequence[str]) -> None:
        names = sorted(n for n in os.environ if n.startswith(_VARIABLES + _DISPLAY_VARIABLES))
        settings = [(name, os.environ[name]) for name in names]
        terminal = os.get_terminal_size(1).columns if os.isatty(1) else None
        context = (_VERSION, sys.executable, PACKAGE_FOLDER, os.getcwd(), terminal, os.isatty(2))
        self._key = ascii((context, list(arguments), settings))
        self._path = os.path.join(cache_folder(), "replay", f"{zlib.crc32(self._key.encode()):08x}")
        self._files: dict[str, Signature] = {}

    def recall(self) -> tuple[Any, ...] | None:
        """The answer that was recorded, if the last run still holds."""
        try:
            with open(self._path, "rb") as file:
                checksum, body = file.read(4), file.read()
            if checksum != zlib.crc32(body).to_bytes(4, "little"):
                return None
            key, files, *answer = marshal.loads(body)
        except (OSError, ValueError, EOFError, TypeError):
            return None
        if key != self._key:
            return None
        self._files = files
        if any(signature(path) != then for path, then in files.items()):
            return None
        return tuple(answer)

    def saw_edit(self, ending: str) -> bool:
        """After `recall`: whether a file of this kind that the last run read has moved."""
        return any(p.endswith(ending) and signature(p) != then for p, then in self._files.items())

    def record(
        self,
        started_ns: int,
        read: Mapping[str, Signature],
        written: Mapping[str, Signature],
        *answer: Any,
    ) -> None:
        """`answer` is plain data: for `slangkit`, its stdout, its stderr and its exit code."""
        from slangkit.core.disk import replace_file

        if any(then[1] + tick_ns(then) > started_ns for then in filter(None, read.values())):
            return
        # Installing or removing a package (a validator, say) changes one of these folders.
        packages = [folder for folder in sys.path if folder.endswith("-packages")]
        files = {**{folder: signature(folder) for folder in packages}, **read, **written}
        # The key holds the working folder, and the system follows a short path sooner.
        here = os.path.join(os.getcwd(), "")
        files = {path.removeprefix(here) or here: then for path, then in files.items()}
        body = marshal.dumps((self._key, files, *answer))
        try:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            replace_file(self._path, zlib.crc32(body).to_bytes(4, "little") + body)
        except OSError:
            pass
