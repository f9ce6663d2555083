"""The standard streams of both commands, and their last words when the system refuses something.

This is on the path of a repeated command, so it imports next to nothing.
"""

from __future__ import annotations

import errno
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Output(io.FileIO):
    """A redirected stream that names itself in its error, and drops what is written after that."""

    _has_failed = False

    def write(self, data: Any, /) -> int:
        if self._has_failed:
            return len(data)
        try:
            return super().write(data)
        except OSError as error:
            self._has_failed = True
            if self.fileno() == 2:  # There is nowhere left to say so, and the work can go on.
                return len(data)
            reason = "it is closed" if error.errno == errno.EBADF else error.strerror
            # Windows reports a pipe that has lost its reader as an invalid argument.
            is_broken_pipe = os.name == "nt" and error.errno == errno.EINVAL
            number = errno.EPIPE if is_broken_pipe else error.errno
            raise OSError(number, f"cannot write to standard output: {reason}") from None


def prepare() -> None:
    """Make redirected output UTF-8 with Unix line ends, so that it is the same on any system."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            # The next file to be opened would take a closed stream's place. This stand-in is
            # read-only, so that a write to it still fails.
            os.dup2(os.open(os.devnull, os.O_RDONLY), descriptor)
        elif name == "stdin" or stream is not getattr(sys, f"__{name}__"):
            continue
        if name == "stdin":
            sys.stdin = open(descriptor, encoding="utf-8", closefd=False)  # noqa: SIM115
        elif stream is not None and stream.isatty():
            stream.reconfigure(errors="backslashreplace")
        else:
            binary = io.BufferedWriter(_Output(descriptor, "w", closefd=False))
            text = io.TextIOWrapper(binary, "utf-8", "backslashreplace", "\n", line_buffering=True)
            setattr(sys, name, text)


def complaint(error: OSError) -> str:
    """One line for an error of the system that no part of slangkit had words for."""
    reason = error.strerror or str(error)
    if reason.startswith("No usable temporary directory"):
        return (
            "no temporary file can be written: free some space, or set TMPDIR to a folder with room"
        )
    line = f"{error.filename}: {reason}" if error.filename else reason
    if error.errno in _NO_ROOM and "standard output" not in reason:
        line += ": free some space there, or in the temporary folder (TMPDIR)"
    return line
