"""Traces for a terminal. The first line of each says what it is about."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from slangkit.report.findings import printable, source_text, where
from slangkit.report.style import Style, table
from slangkit.simulator.traces import TraceLine

_WIDEST_SOURCE = 48


def _place(line: TraceLine) -> str:
    return printable(where(line.location)) if line.location else ""


def as_tree(trace: Sequence[TraceLine], style: Style) -> Iterator[str]:
    head, *lines = trace
    yield style("bold", printable(head.text))
    width = max(len(_place(line)) for line in lines)
    for line in lines:
        place = style("dim", _place(line).ljust(width))
        yield f"{place}  {'  ' * line.depth}{printable(line.text)}"


def as_steps(trace: Sequence[TraceLine], style: Style) -> Iterator[str]:
    head, *lines = trace
    yield style("bold", printable(head.text))
    rows = [(_place(line), _source(line), printable(line.text)) for line in lines]
    yield from table(("line", "source", "what it did"), rows, style)


def _source(line: TraceLine) -> str:
    text = printable(source_text(line.location))
    return text if len(text) <= _WIDEST_SOURCE else text[: _WIDEST_SOURCE - 3] + "..."
