"""Times and rates for people, in three figures and a fitting unit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from slangkit.report.findings import printable
from slangkit.report.style import Style, table


def _scaled(value: float, units: Sequence[str]) -> str:
    for unit in units:
        if value < 999.5 or unit == units[-1]:
            break
        value /= 1000
    return f"{value:,.{max(0, 3 - len(str(round(value))))}f} {unit}"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e6, ("us", "ms", "s"))


def bandwidth(rate: float | None) -> str:
    return _scaled(rate / 1e9, ("GB/s",)) if rate else ""


def arithmetic(rate: float | None) -> str:
    return _scaled(rate / 1e6, ("MFLOP/s", "GFLOP/s", "TFLOP/s")) if rate else ""


def case_text(case: Mapping[str, Any]) -> str:
    return printable(" ".join(f"{name}={value}" for name, value in case.items()))


def winners_table(records: Sequence[Mapping[str, Any]], style: Style) -> Iterator[str]:
    """A line for each contest that one of these kernels' records has won."""
    rows = [
        (
            printable(str(won["operation"])),
            printable(f"{won['device']} ({won['adapter']})"),
            case_text(won["case"]),
            record["id"],
            duration(won["seconds"]),
        )
        for record in records
        for won in record["best"]
    ]
    return table(("operation", "device", "case", "best", "time"), sorted(rows), style)
