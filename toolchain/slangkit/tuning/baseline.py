"""Earlier timings, and whether a new one is slower by more than the noise of the two."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass

from slangkit.core.disk import Disk, write_if_changed
from slangkit.core.findings import Location, usage_error
from slangkit.tuning import stored
from slangkit.tuning.bench import Measurement
from slangkit.tuning.timing import Timing

_KEY = "measurements"
_REMEDY = "write one with `slangkit bench --save FILE`"


@dataclass(frozen=True)
class Change:
    #: The new time over the old, less one.
    slower_by: float
    allowed: float

    @property
    def regressed(self) -> bool:
        return self.slower_by > self.allowed


def compare(old: Timing, new: Timing, tolerance: float) -> Change:
    """Medians may differ by `tolerance`, or by the sum of their spreads if that is more."""
    return Change(new.seconds / old.seconds - 1, max(tolerance, old.spread + new.spread))


def _key(record: Measurement) -> str:
    return json.dumps([record.kernel, record.device, record.adapter, record.case], sort_keys=True)


class Baseline:
    """Timings by kernel, device, adapter and case. One adapter's never judge another's."""

    def __init__(self, path: str, must_exist: bool = True) -> None:
        self.path = path
        data = Disk().read(path)
        if data is None and must_exist:
            raise usage_error("there is no such baseline", Location(path), _REMEDY)
        records = stored.read(path, data, _KEY, Measurement, _REMEDY) if data is not None else []
        for timing in (record.timing for record in records if record.timing):
            stored.check_numbers(path, _REMEDY, timing.seconds or None, timing.spread)
        self._records = {_key(record): record for record in records}

    def change(self, new: Measurement, tolerance: float) -> Change | None:
        old = self._records.get(_key(new))
        return (
            compare(old.timing, new.timing, tolerance)
            if old and old.timing and new.timing
            else None
        )

    def save(self, records: Iterable[Measurement]) -> None:
        """What was not timed this time is kept."""
        self._records |= {_key(record): record for record in records if record.timing}
        ordered = (self._records[key] for key in sorted(self._records))
        write_if_changed(self.path, stored.text_of(_KEY, ordered).encode())
