"""Where checkers put their findings, and what all of them share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from slangkit.core.findings import Finding
from slangkit.simulator.events import IN_MODULE, Observer, Site
from slangkit.simulator.grid import Batch
from slangkit.simulator.values import Value


class Log:
    """Keeps the first finding of each key, and counts its repeats."""

    def __init__(self) -> None:
        self._first: dict[Hashable, Finding] = {}
        self._counts: Counter[Hashable] = Counter()

    def add(
        self, key: Hashable, count: int, describe: Callable[[], Finding], memory: str = ""
    ) -> None:
        if key not in self._first:
            self._first[key] = replace(describe(), memory=memory)
        self._counts[key] += count

    def findings(self) -> tuple[Finding, ...]:
        return tuple(
            replace(finding, message=f"{finding.message} (and {more:,} more like it)")
            if (more := self._counts[key] - 1)
            else finding
            for key, finding in self._first.items()
        )


def line_of(site: Site) -> Hashable:
    """Instructions of one source line, reached by the same calls, count as one."""
    places = (site.location, *(note.location for note in site.notes if note.message != IN_MODULE))
    return tuple(place and (place.file, place.line) for place in places)


class Checker(Observer):
    batch: Batch

    def __init__(self, log: Log) -> None:
        self.log = log

    def begin(self, batch: Batch) -> None:
        self.batch = batch

    def sample(self, lanes: Value, *values: Value) -> list[int]:
        """How many of `lanes` are set, the first one's thread, and what it holds of `values`."""
        lanes, *arrays = np.broadcast_arrays(lanes, self.batch.lanes, *values)
        first = lanes.argmax()
        lane, *held = (int(array.flat[first]) for array in arrays)
        return [int(np.count_nonzero(lanes)), self.batch.first_thread + lane, *held]
