"""What the user's Python prints, be it through `print`, C code or a subprocess.

A worker's standard output and error are one temporary file, its log, so the text is read back
from there. If the worker dies instead, its last words are still in the log for the report.
"""

from __future__ import annotations

import ctypes
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

#: Of a longer text, this many bytes are kept from each end.
_KEPT = 8 << 10
_LOG = 2


@contextmanager
def captured(texts: list[str]) -> Iterator[None]:
    """Add what is printed meanwhile to `texts`. Outside a worker, nothing is captured."""
    if not (os.path.sameopenfile(1, _LOG) and stat.S_ISREG(os.fstat(_LOG).st_mode)):
        yield
        return
    _flush()
    start = os.lseek(_LOG, 0, os.SEEK_END)
    try:
        yield
    finally:
        _flush()
        with suppress(OSError):
            if text := _take(start):
                texts.append(text)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(
            AttributeError, ValueError
        ):  # The user's code may have closed or replaced it.
            stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)


def _take(start: int) -> str:
    """The log from `start` on, which is then cut off so that the log does not grow."""
    size = os.lseek(_LOG, 0, os.SEEK_END) - start
    if size <= 0:
        return ""
    if size <= 2 * _KEPT:
        text = _read(start, size)
    else:
        gap = f"\n[{size - 2 * _KEPT:,} bytes are left out]\n"
        text = _read(start, _KEPT) + gap + _read(start + size - _KEPT, _KEPT)
    os.ftruncate(_LOG, os.lseek(_LOG, start, os.SEEK_SET))
    return text


def _read(start: int, size: int) -> str:
    os.lseek(_LOG, start, os.SEEK_SET)
    return os.read(_LOG, size).decode(errors="replace")
