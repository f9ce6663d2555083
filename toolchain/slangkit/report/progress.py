"""Progress on stderr: a bar on a terminal, and a plain line now and then in a pipe.

A thread shows it by the clock. A step that takes long is therefore never silent, and work that is
soon over never pays for the bar's library.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

#: In a pipe, a line of progress comes this often, in seconds.
PIPE_INTERVAL = 10.0
_BAR_DELAY, _TICK = 0.5, 0.1


class ProgressDisplay:
    def __init__(self) -> None:
        self._state = ("", 0, 0)
        #: Setting it ends the thread. None while there is no thread.
        self._ended: threading.Event | None = None
        self._lock = threading.RLock()
        self._bar: Any = None
        self._last_line = time.monotonic()

    def update(self, what: str, done: int, total: int) -> None:
        self._state = what, done, total
        if self._ended is None:
            self._ended = threading.Event()
            threading.Thread(target=self._keep_showing, args=(self._ended,), daemon=True).start()

    def end(self) -> None:
        with self.aside():
            if self._ended:
                self._ended.set()
            self._ended = None

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Keep the bar off the screen while other text is written."""
        with self._lock:
            if self._bar:
                self._bar.stop()
                self._bar = None
            yield

    def _keep_showing(self, ended: threading.Event) -> None:
        ended.wait(_BAR_DELAY)
        with contextlib.suppress(OSError, ValueError):  # the command's own write reports it
            while not ended.wait(_TICK):
                with self._lock:
                    if not ended.is_set():
                        self._show(*self._state)

    def _show(self, what: str, done: int, total: int) -> None:
        if sys.stderr.isatty():
            self._bar = self._bar or _start_bar(what, done, total)
            self._bar.update(self._bar.task_ids[0], description=what, completed=done, total=total)
        elif time.monotonic() - self._last_line >= PIPE_INTERVAL:
            self._last_line = time.monotonic()
            print(f"{what}: {done} of {total}", file=sys.stderr, flush=True)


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
