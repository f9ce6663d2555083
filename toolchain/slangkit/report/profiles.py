"""A profile for a terminal, as JSON, and as annotated source."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple

from slangkit.core.disk import shown
from slangkit.core.findings import Location
from slangkit.core.records import to_data
from slangkit.report.findings import printable, source_text, where
from slangkit.report.listing import Annotation, Listing, Listings, Tone
from slangkit.report.results import result_data
from slangkit.report.style import Style, table
from slangkit.simulator.observations import WARP, Costs, Line
from slangkit.verify.results import Result

VERSION = 1
_COLUMNS = ("instructions", "idle lanes", "sectors", "coalesced", "bank conflicts")
_WIDEST_SOURCE = 60

Profile = Mapping[Line, Costs]


def total_of(costs: Iterable[Costs]) -> Costs:
    return Costs(*map(sum, zip(*map(astuple, costs), strict=True)))


def _cells(costs: Costs) -> tuple[str, ...]:
    lanes = WARP * costs.instructions
    return (
        f"{costs.instructions:,}",
        f"{1 - costs.active_lanes / lanes:.0%}" if lanes else "",
        f"{costs.sectors:,}" if costs.requests else "",
        f"{costs.ideal_sectors / costs.sectors:.0%}" if costs.sectors else "",
        f"{costs.bank_conflicts:,}" if costs.shared_requests else "",
    )


def _tone(costs: Costs) -> Tone:
    """Bad where memory does twice the work that it must."""
    waste = max(
        costs.sectors / max(costs.ideal_sectors, 1) - 1,
        costs.bank_conflicts / max(costs.shared_requests, 1),
    )
    is_idle = 2 * costs.active_lanes < WARP * costs.instructions
    return "bad" if waste >= 1 else "doubtful" if waste >= 0.25 or is_idle else ""


def as_table(profile: Profile, style: Style) -> Iterator[str]:
    lines = sorted(profile.items())
    rows = [
        (
            printable(where(Location(*line))) if line.file else "no line",
            *_cells(costs),
            printable(source_text(Location(*line)))[:_WIDEST_SOURCE],
        )
        for line, costs in lines
    ]
    rows.append(("total", *_cells(total_of(profile.values())), ""))
    widths = [max(map(len, column)) for column in zip(("", *_COLUMNS, ""), *rows, strict=True)]
    aligned = [(row[0], *map(str.rjust, row[1:-1], widths[1:-1]), row[-1]) for row in rows]
    head, *body, total = table(("line", *_COLUMNS, "source"), aligned, style)
    yield head
    for text, (_, costs) in zip(body, lines, strict=True):
        yield style({"bad": "red", "doubtful": "yellow"}.get(_tone(costs), ""), text)
    yield style("bold", total)


def as_json(result: Result, profile: Profile) -> str:
    lines = [
        {
            "file": shown(line.file) if line.file else None,
            "line": line.number or None,
            **to_data(costs),
        }
        for line, costs in sorted(profile.items())
    ]
    total = to_data(total_of(profile.values()))
    document = {"version": VERSION, "result": result_data(result), "total": total, "lines": lines}
    return json.dumps(document, indent=1)


def _summary(costs: Costs) -> str:
    return ", ".join(
        f"{name} {cell}" for name, cell in zip(_COLUMNS, _cells(costs), strict=True) if cell
    )


def listings(profile: Profile) -> Listings:
    files = []
    for file, lines in itertools.groupby(sorted(profile), lambda line: line.file):
        own = {line.number: profile[line] for line in lines}
        annotations = {number: Annotation(_cells(c), _tone(c)) for number, c in own.items()}
        files.append((total_of(own.values()), file, annotations))
    files.sort(key=lambda file: -file[0].instructions)
    about = (
        f"In all: {_summary(total_of(profile.values()))}. Instructions count once for a warp of"
        f" {WARP} threads. On a red line, memory does at least twice the work that it must."
    )
    listed = [Listing(file, _summary(total), _COLUMNS, own) for total, file, own in files if file]
    return Listings("Profile", about, listed)
