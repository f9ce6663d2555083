"""A finding as lines for a person, and as JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from slangkit.core.disk import shown
from slangkit.core.findings import Finding, Location
from slangkit.core.replay import Signature, signature
from slangkit.core.text import decode
from slangkit.report.style import PLAIN, Style

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_WIDEST = 160


def printable(text: str) -> str:
    """Users' text may not steer a terminal, nor break an XML file."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def source_lines(path: str) -> list[str]:
    return _lines(path, signature(path))


@lru_cache(64)
def _lines(path: str, version: Signature) -> list[str]:
    """`version` keeps a long-lived process from quoting a file as it was before an edit."""
    try:
        with open(path, "rb") as file:
            return decode(file.read()).split("\n")
    except (OSError, ValueError):
        return []


def source_text(location: Location | None) -> str:
    """The line at `location`; empty if there is none."""
    if location is None or not 0 < location.line <= len(lines := source_lines(location.file)):
        return ""
    return lines[location.line - 1].strip()[:_WIDEST]


def where(location: Location) -> str:
    return shown(location.file) + (f":{location.line}" if location.line else "")


def label(finding: Finding) -> str:
    """Most kinds are their own word for "error"."""
    if finding.severity == "warning":
        return "warning"
    return "error" if finding.kind in ("compile", "usage") else finding.kind


def render(finding: Finding, style: Style = PLAIN, quote: bool = True) -> Iterator[str]:
    colour = "yellow" if finding.severity == "warning" or finding.kind == "unsupported" else "red"
    head = style("bold", printable(where(finding.location)) + ": ") if finding.location else ""
    yield f"{head}{style(colour, label(finding))}: {printable(finding.message)}"
    yield from _quoted(finding.location if quote else None, "", style)
    for note in finding.notes:
        place = f"{where(note.location)}: " if note.location else ""
        yield printable(f"  {place}{note.message}")
        is_quoted = (
            finding.location and note.location and where(note.location) == where(finding.location)
        )
        yield from _quoted(None if is_quoted else note.location, "  ", style)
    if finding.hint:
        yield f"  {style('cyan', 'hint')}: {printable(finding.hint)}"


def _quoted(location: Location | None, indent: str, style: Style) -> Iterator[str]:
    if location and (text := source_text(location)):
        yield f"{indent}{style('dim', f'{location.line:>6} |')} {printable(text)}"


def finding_data(finding: Finding) -> dict[str, Any]:
    notes = [{"message": note.message, **_place_data(note.location)} for note in finding.notes]
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "message": finding.message,
        **_place_data(finding.location),
        "hint": finding.hint,
        "notes": notes,
    }


def _place_data(location: Location | None) -> dict[str, Any]:
    return {
        "file": shown(location.file) if location else None,
        "line": (location.line or None) if location else None,
        "text": source_text(location),
    }
