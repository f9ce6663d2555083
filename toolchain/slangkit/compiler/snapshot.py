"""A kernel's sources as its build saw them, so that nothing later has to read the disk."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from slangkit.compiler.sources import Inputs, files_in
from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk


@dataclass(frozen=True)
class Snapshot:
    unit: Unit
    #: The entry point's name in the source. In a request, "" stands for the only one.
    entry: str = ""
    #: Everything that the compile asked for, and what it got.
    inputs: Inputs = field(default_factory=dict)
    #: The bytes of each file that it read, by the compiler's name for the file.
    contents: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def take(cls, unit: Unit, entry: str, inputs: Inputs, disk: Disk) -> Snapshot:
        contents = {name: disk.read(unit.path_of(name)) or b"" for name in files_in(inputs)}
        return cls(unit, entry, inputs, contents)
