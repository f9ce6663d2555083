"""The evidence of earlier runs of `test --watch`, so that only what an edit touched runs again.

A trial holds all that a worker is told: the code, the sources, the test and the case. With the
signatures of the user's Python and stored arrays it is therefore its own key.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from slangkit.core.disk import Disk, digest
from slangkit.core.replay import Signature
from slangkit.manifest.model import Test
from slangkit.verify.changes import PythonImports, files_of
from slangkit.verify.running.trial import Evidence, Trial


class KeptEvidence:
    def __init__(self) -> None:
        self._earlier: dict[str, Evidence] = {}
        self._latest: dict[str, Evidence] = {}
        self._disk = Disk()
        self._imports = PythonImports(self._disk)
        self._reused: list[str] = []

    @property
    def spared(self) -> int:
        """How many of this run's trials did not have to run."""
        return len(self._reused)

    def start_run(self, disk: Disk, tests: Iterable[Test]) -> None:
        """`disk` comes to depend on the files of these tests, even of one that cannot run."""
        self._earlier, self._latest = self._latest or self._earlier, {}
        self._disk, self._imports, self._reused = disk, PythonImports(disk), []
        for test in tests:
            self._signatures(test)

    def evidence(self, trial: Trial, adapter: str, gather: Callable[[Trial], Evidence]) -> Evidence:
        """What `gather` gave for this very trial in the last run, or else gives now."""
        files = self._signatures(trial.test)
        files |= self._signatures(trial.forward.test) if trial.forward else {}
        trial = replace(trial, files=dict(sorted(files.items())))
        key = _key_of((trial, adapter))
        if evidence := self._earlier.get(key):
            self._reused.append(key)
        else:
            evidence = gather(trial)
        if not any(finding.kind in ("crash", "timeout") for finding in evidence.findings):
            self._latest[key] = evidence
        return evidence

    def _signatures(self, test: Test) -> dict[str, Signature]:
        """The manifest is left out, because the trial holds what it says."""
        paths = set(files_of(test, self._imports)) - {test.location.file}
        for path in paths:
            self._disk.watch(path)
        return {path: self._disk.seen[path] for path in paths}


class _ByValue(pickle.Pickler):
    """Equal values give equal bytes, whichever objects they share and whatever they have cached."""

    def reducer_override(self, value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            parts = [getattr(value, field.name) for field in fields(value)]
            return tuple, ([type(value).__name__, *parts],)
        return NotImplemented


def _key_of(value: object) -> str:
    data = io.BytesIO()
    pickler = _ByValue(data, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # It then keeps no table of the objects that it has met.
    pickler.dump(value)
    return digest(data.getvalue())
