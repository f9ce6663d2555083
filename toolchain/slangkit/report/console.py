"""Where a command's words go: results to stdout, progress and diagnostics to stderr."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable
from typing import Any

from slangkit.core.findings import Finding
from slangkit.report import github
from slangkit.report.findings import render
from slangkit.report.style import style_for

#: In a pipe, a line of progress comes this often, in seconds.
_PIPE_INTERVAL = 10.0


class Console:
    def __init__(self) -> None:
        self.style, self.error_style = style_for(sys.stdout), style_for(sys.stderr)
        #: All that was said, for a later run to repeat.
        self.stdout: list[str] = []
        self.stderr: list[str] = []
        self._results = sys.stdout
        self._annotate = os.environ.get("GITHUB_ACTIONS") == "true"
        self._reported: set[Finding] = set()
        self._bar: Any = None
        self._last_progress = time.monotonic()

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
        self.end_progress()
        kept.append("".join(f"{line}\n" for line in lines))
        stream.write(kept[-1])
        stream.flush()

    def progress(self, what: str, done: int, total: int) -> None:
        if done >= total:
            self.end_progress()
        elif sys.stderr.isatty():
            self._bar = self._bar or _start_bar(what, done, total)
            self._bar.update(self._bar.task_ids[0], description=what, completed=done, total=total)
        elif time.monotonic() - self._last_progress > _PIPE_INTERVAL:
            self._last_progress = time.monotonic()
            print(f"{what}: {done} of {total}", file=sys.stderr, flush=True)

    def end_progress(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _start_bar(what: str, done: int, total: int) -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(what, completed=done, total=total)
    bar.start()
    return bar
