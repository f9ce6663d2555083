"""Where a command's words go: results to stdout, progress and diagnostics to stderr."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

from slangkit.core.findings import Finding
from slangkit.report import github
from slangkit.report.findings import render
from slangkit.report.progress import ProgressDisplay
from slangkit.report.style import style_for


class Console:
    def __init__(self) -> None:
        self.style, self.error_style = style_for(sys.stdout), style_for(sys.stderr)
        #: All that was said, for a later run to repeat.
        self.stdout: list[str] = []
        self.stderr: list[str] = []
        self._results = sys.stdout
        self._annotate = os.environ.get("GITHUB_ACTIONS") == "true"
        self._reported: set[Finding] = set()
        self._progress = ProgressDisplay()

    def yield_stdout(self) -> None:
        """A report goes to stdout, so the results for people join the diagnostics."""
        self._results, self.style = sys.stderr, self.error_style

    def say(self, *lines: str) -> None:
        self._write(self._results, self.stdout, self._inert(lines))

    def data(self, text: str) -> None:
        """A document for a program to read, exactly as it is."""
        self._write(self._results, self.stdout, [text])

    def note(self, *lines: str) -> None:
        self._write(sys.stderr, self.stderr, self._inert(lines))

    def _inert(self, lines: Iterable[str]) -> Iterable[str]:
        return map(github.inert, lines) if self._annotate else lines

    def report(self, findings: Iterable[Finding]) -> None:
        """Print diagnostics, each once."""
        for finding in findings:
            if finding not in self._reported:
                self.note(*render(finding, self.error_style))
                self.annotate(finding)

    def annotate(self, finding: Finding, title: str = "") -> None:
        if self._annotate and finding not in self._reported:
            self._write(sys.stderr, self.stderr, [github.annotation(finding, title)])
        self._reported.add(finding)

    def _write(self, stream: Any, kept: list[str], lines: Iterable[str]) -> None:
        kept.append("".join(f"{line}\n" for line in lines))
        with self._progress.aside():
            stream.write(kept[-1])
            stream.flush()

    def progress(self, what: str, done: int, total: int) -> None:
        """It is shown until it is complete, even while one step takes long."""
        if done >= total:
            self.end_progress()
        else:
            self._progress.update(what, done, total)

    def end_progress(self) -> None:
        self._progress.end()
