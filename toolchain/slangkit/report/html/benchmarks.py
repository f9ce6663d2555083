"""Timings for the page's charts, fresh or from a saved file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from slangkit.core.disk import Disk
from slangkit.core.findings import Location, usage_error
from slangkit.report import timings
from slangkit.tuning import stored
from slangkit.tuning.bench import Measurement

_REMEDY = "write one with `slangkit bench --json FILE`"


@dataclass(frozen=True)
class Timed(Measurement):
    """A measurement, and what `bench --json` adds to it. A baseline has none of these."""

    share: float | None = None
    ceiling: str | None = None
    slower_by: float | None = None
    regressed: bool = False


def read_saved(path: str) -> list[Timed]:
    if (data := Disk().read(path)) is None:
        raise usage_error("there is no such file of measurements", Location(path), _REMEDY)
    records = [r for r in stored.read(path, data, "measurements", Timed, _REMEDY) if r.timing]
    try:
        for record in records:
            bar(record)
    except (ArithmeticError, AssertionError, AttributeError, TypeError, ValueError):
        raise usage_error("a figure in this file is no number", Location(path), _REMEDY) from None
    return records


def bar(record: Timed) -> dict[str, Any]:
    timing = record.timing
    assert timing and timing.seconds > 0 and 0 <= timing.spread < float("inf")
    flops, moved = record.rate(record.flops), record.rate(record.bytes)
    rates = [timings.arithmetic(flops), timings.bandwidth(moved), timings.duration(timing.seconds)]
    share = f"{round(100 * record.share)}% of {record.ceiling}" if record.share else ""
    return {
        "operation": f"{'.'.join(record.kernel.split('.')[:2])} on {record.device}",
        "adapter": str(record.adapter),
        "case": timings.case_text(record.case),
        "measure": "operations" if flops else "bytes" if moved else "runs",
        "speed": flops or moved or 1 / timing.seconds,
        "share": record.share,
        "spread": timing.spread,
        "figures": [text for text in (*rates, share, "cached?" * timing.cached) if text],
        "change": "" if record.slower_by is None else f"{record.slower_by:+.1%} time",
        "regressed": bool(record.regressed),
    }
