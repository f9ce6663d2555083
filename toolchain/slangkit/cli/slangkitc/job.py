"""One input's compile, as the cache and the compiler's process both see it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk


class Job(NamedTuple):
    unit: Unit
    #: The source's bytes, read once, since standard input and pipes cannot be read twice.
    text: bytes
    #: `-M`, `-E`, `-S`, or "" for code.
    mode: str
    target: str
    #: Empty where the source decides.
    language: str
    stage: str
    entry: str
    spirv_version: str
    strips_names: bool
    reflects: bool

    def keyed(self, code_version: str) -> Unit:
        """A unit whose key covers all of the job, and is never one of `slangkit build`'s."""
        return replace(self.unit, flags=(*self.unit.flags, code_version, repr(self[2:])))


class DiskWithSource(Disk):
    """The disk, with the job's text in its source's place."""

    def __init__(self, path: str, text: bytes) -> None:
        super().__init__()
        self._source, self._text = path, text

    def read(self, path: str) -> bytes | None:
        return self._text if path == self._source else super().read(path)
