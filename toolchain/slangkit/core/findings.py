"""Diagnostics as data. Every report renders these records; none parses another's text."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from slangkit.core.records import OMIT_DEFAULT

Kind = Literal[
    "mismatch",
    "unwritten",
    "input-modified",
    "out-of-bounds",
    "race",
    "uninitialized",
    "undefined",
    "misaligned",
    "divergent-barrier",
    "assertion",
    "compile",
    "unsupported",
    "timeout",
    "crash",
    "usage",
    "drift",
    "untested",
    "unexpected-pass",
]
Severity = Literal["error", "warning"]


@dataclass(frozen=True, order=True)
class Location:
    """A place in a user's file. Lines and columns count from 1; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0


@dataclass(frozen=True)
class Note:
    """A second place that a finding involves, such as the other side of a race."""

    message: str
    location: Location | None = None


@dataclass(frozen=True)
class Finding:
    """What is wrong (`message`), where, and what to do about it (`hint`)."""

    kind: Kind
    message: str
    location: Location | None = None
    hint: str = ""
    notes: tuple[Note, ...] = ()
    severity: Severity = "error"
    #: The buffer, image or variable that a faulty access was to. Its message names it too.
    memory: str = field(default="", compare=False, repr=False, metadata=OMIT_DEFAULT)

    def relocated(self, rename: Callable[[str], str]) -> Finding:
        """The same finding with every file name passed through `rename`."""

        def move(location: Location | None) -> Location | None:
            return location and replace(location, file=rename(location.file))

        notes = tuple(Note(note.message, move(note.location)) for note in self.notes)
        return replace(self, location=move(self.location), notes=notes)


#: Takes a warning that is about the run, and about no kernel.
Warn = Callable[[Finding], None]


def warn_in_python(finding: Finding) -> None:
    warnings.warn(str(SlangkitError(finding)), RuntimeWarning, stacklevel=2)


class SlangkitError(Exception):
    """A failure that the user can mend. It is shown as its findings, with no traceback."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(
            (f"{f.location.file}:{f.location.line}: " if f.location else "")
            + f.message
            + (f" ({f.hint})" if f.hint else "")
            for f in self.findings
        )


class UsageError(SlangkitError):
    """Bad arguments or a bad manifest: exit code 2."""


def usage_error(message: str, location: Location | None = None, hint: str = "") -> UsageError:
    return UsageError(Finding("usage", message, location, hint))


def unsupported(message: str, location: Location | None = None, hint: str = "") -> SlangkitError:
    """A device or target lacks something that the kernel needs."""
    return SlangkitError(Finding("unsupported", message, location, hint))


def compile_error(message: str, location: Location | None = None, hint: str = "") -> SlangkitError:
    return SlangkitError(Finding("compile", message, location, hint))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint for a `word` that is not among `choices`."""
    from difflib import get_close_matches

    names = sorted(set(choices))
    by_lower = {name.lower(): name for name in names}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f"did you mean '{by_lower[close[0]]}'?"
    if not names:
        return ""
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
