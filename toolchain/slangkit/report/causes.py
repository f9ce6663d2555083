"""Print many findings of one cause as one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from slangkit.core.findings import Finding, Location, Note
from slangkit.core.text import counted
from slangkit.report.console import Console

#: Fewer findings than this are each printed in full.
_MANY = 4
_PLACES_NAMED = 3


def report_by_cause(console: Console, findings: Iterable[Finding]) -> None:
    """Findings have one cause if all but their places are equal. CI still gets every place."""
    causes: dict[Finding, list[Finding]] = {}
    for finding in dict.fromkeys(findings):
        causes.setdefault(replace(finding, location=None, notes=()), []).append(finding)
    for alike in causes.values():
        if len(alike) < _MANY:
            console.report(alike)
            continue
        console.report([_merged(alike)])
        for finding in alike:
            if finding.location != alike[0].location:
                console.annotate(finding)


def _merged(alike: list[Finding]) -> Finding:
    first = alike[0]
    named = {_line_of(first.location), *(_line_of(note.location) for note in first.notes)}
    others = [
        place for place in dict.fromkeys(_line_of(f.location) for f in alike) if place not in named
    ]
    notes = [Note("here too", place) for place in others[:_PLACES_NAMED]]
    if len(others) > _PLACES_NAMED:
        notes.append(Note(f"and in {counted(len(others) - _PLACES_NAMED, 'more place')}"))
    return replace(first, notes=(*first.notes, *notes))


def _line_of(place: Location | None) -> Location | None:
    return place and Location(place.file, place.line)
