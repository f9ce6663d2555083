"""What a mend may ask about the compile that gave a module."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from slangkit.compiler.unit import with_flags

#: Gives the text that Slang is shown for a source's text. Users' files never change.
Rewrite = Callable[[str], str]


@dataclass(frozen=True)
class Provenance:
    #: Every source that Slang read, by its name. The unit's own comes first.
    texts: Mapping[str, str]
    #: False if Slang also read a precompiled module.
    has_every_source: bool
    flags: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    #: By id, the names of the specialization constants whose default may not be zero.
    computed_defaults: Mapping[int, str]
    #: By fragment entry point, the location that each `SV_Target` has and the one that it names.
    misplaced_targets: Mapping[str, Mapping[int, int]]
    #: Compiles the same entry points to SPIR-V again, unmended. Raises `SlangkitError`.
    recompile: Callable[[tuple[str, ...], Rewrite | None], bytes]

    def with_flags(self, *flags: str) -> Provenance:
        return replace(self, flags=with_flags(self.flags, *flags))

    def compile(self, rewrite: Rewrite | None = None) -> bytes:
        return self.recompile(self.flags, rewrite)
