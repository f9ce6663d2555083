"""The state in which a run found its files, and which of them have moved since.

A file goes by its signature. A folder that was listed goes by its outline, so an editor that
saves by rename, or keeps a swap file, does not move it.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import NamedTuple

from slangkit.core.disk import Disk
from slangkit.core.replay import Signature, tick_ns
from slangkit.manifest.paths import outline

#: No file has this signature, so one that is stamped with it counts as moved.
_IN_DOUBT = (0, 0, 0, 0)


class Stamps(NamedTuple):
    signatures: dict[str, Signature]
    outlines: dict[str, list[str] | None]

    @classmethod
    def of(cls, disk: Disk, may_wait: bool = False) -> Stamps:
        """A file that was read in the tick of its last change may hide a second change.

        It is therefore read again once that tick is over. If the tick is not over and
        `may_wait` is false, it counts as moved.
        """
        signatures = dict(disk.seen)
        outlines = {folder: _outline_of(folder, disk) for folder in list(disk.listed)}
        recent = {
            path: stamp[1] + tick_ns(stamp)
            for path, stamp in signatures.items()
            if stamp and stamp[1] + tick_ns(stamp) > disk.started_ns and disk.has_read(path)
        }
        if may_wait and recent:
            # A file server's clock may run ahead of ours, so the wait is one tick at most.
            longest = max(tick_ns(signatures[path] or _IN_DOUBT) for path in recent)
            time.sleep(min(max(max(recent.values()) - time.time_ns(), 0), longest) / 1e9)
        again = Disk()
        for path, end in recent.items():
            if (end > again.started_ns and not may_wait) or again.read(path) != disk.read(path):
                signatures[path] = _IN_DOUBT
        return cls(signatures, outlines)

    def among(self, files: Iterable[str]) -> Stamps:
        """Those of these files alone, which are quick to look at."""
        known = (path for path in files if path in self.signatures and path not in self.outlines)
        return Stamps({path: self.signatures[path] for path in known}, {})

    def moved(self, disk: Disk) -> set[str]:
        """The paths that `disk` finds changed. It has then looked at them all."""
        found = {path for path, then in self.outlines.items() if _outline_of(path, disk) != then}
        for path, then in self.signatures.items():
            disk.watch(path)
            if disk.seen[path] != then and path not in self.outlines:
                found.add(path)
        return found


def _outline_of(folder: str, disk: Disk) -> list[str] | None:
    return outline(disk.entries(folder)) if disk.watch(folder) else None
