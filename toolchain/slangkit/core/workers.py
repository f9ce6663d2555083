"""Long-lived worker processes, so that a crash or a hang in foreign code costs one task.

A task is a module-level function and its arguments. Whatever a worker should keep between
tasks (a compiler session, a device) it keeps with `functools.cache`.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import IO, TYPE_CHECKING, Any, Literal, TypeVar

from slangkit.core.findings import Finding, SlangkitError
from slangkit.core.processes import Process

# A worker starts by importing this module, so what only its parent needs is imported late.
if TYPE_CHECKING:
    import subprocess
    from concurrent.futures import Future

T = TypeVar("T")

_replies: IO[bytes] | None = None


class WorkerLost(SlangkitError):
    """The worker crashed or ran out of time."""


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def announce(stage: str) -> None:
    """From inside a task: name what it does next, and start its time limit afresh."""
    if _replies is not None:
        _send(_replies, ("stage", stage))


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def serve() -> None:
    """A worker's main loop. Its standard output goes to its log, clear of the replies."""
    global _replies
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: die with the parent
    requests, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    while True:
        try:
            function, arguments = pickle.load(requests)
        except EOFError:
            os._exit(0)
        if arguments is None:  # from `Worker.begin`; the next task meets the same error
            with contextlib.suppress(Exception):
                function()
            continue
        try:
            reply = ("value", function(*arguments))
        except SlangkitError as error:
            reply = ("error", error)
        _send(_replies, reply)


class Worker:
    """One process, started on first use and again after it is lost. One task at a time."""

    def __init__(self, name: str, environment: Mapping[str, str] | None = None) -> None:
        self._name = name
        self._environment = {**os.environ, **(environment or {})}
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes] | None = None
        self._retired = False

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float) -> T:
        """Run a task. Raises its `SlangkitError`, or `WorkerLost`."""
        if self._retired:
            raise WorkerLost(Finding("crash", f"the {self._name} was stopped"))
        if self._process is None or self._process.poll() is not None:
            self._start()
        process = self._process
        assert process and process.stdin and process.stdout
        expired, stage = threading.Event(), ""

        def expire() -> None:
            expired.set()
            process.kill()

        try:
            _send(process.stdin, (function, arguments))
            while True:
                timer = threading.Timer(timeout, expire)
                timer.daemon = True
                timer.start()
                try:
                    tag, payload = pickle.load(process.stdout)
                finally:
                    timer.cancel()
                if tag != "stage":
                    break
                stage = f" while {payload}"
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise self._lost(process, stage, timeout if expired.is_set() else None) from None
        if tag == "error":
            raise payload
        value: T = payload
        return value

    def begin(self, process: Process, function: Callable[[], None]) -> None:
        """Take over a new process, and have it get ready with `function`. This does not wait."""
        self._process, self._log = process.popen, process.log
        assert self._process.stdin
        with contextlib.suppress(OSError):
            _send(self._process.stdin, (function, None))

    def call_here(self, function: Callable[..., T], *arguments: Any, timeout: float) -> T:
        """Run a task on this machine, even if the worker is one of a cluster's."""
        return self.call(function, *arguments, timeout=timeout)

    def _start(self) -> None:
        self.close()
        process = Process(self._environment)
        self._process, self._log = process.popen, process.log

    def _lost(
        self, process: subprocess.Popen[bytes], stage: str, limit: float | None
    ) -> WorkerLost:
        import subprocess

        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        kind: Literal["timeout", "crash"] = "crash" if limit is None else "timeout"
        if limit is not None:
            message = f"the {self._name} gave no answer in {limit:g} s{stage}"
            hint = "look for a loop that never ends, or raise --timeout"
        else:
            message = f"the {self._name} {_how_it_ended(process.returncode)}{stage}"
            hint = self._last_words()
        self.close()
        return WorkerLost(Finding(kind, message, hint=hint))

    def _last_words(self) -> str:
        if self._log is None or self._log.closed:
            return ""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 4000))
        text = self._log.read().decode(errors="replace").strip()
        if os.environ.get("SLANGKIT_DEBUG"):
            return text
        return f"its last output: {text.splitlines()[-1].strip()}" if text else ""

    def retire(self) -> None:
        """End the process for good, from any thread. A task in flight is lost."""
        self._retired = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()
            for stream in (process.stdin, process.stdout, self._log):
                with contextlib.suppress(OSError):
                    if stream:
                        stream.close()


def _how_it_ended(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was ended by {signal.Signals(-code).name}"
    return f"exited with code {code}"


class Pool:
    """Up to `size` workers, each driven by a thread of its own."""

    def __init__(
        self,
        name: str,
        size: int,
        environment: Mapping[str, str] | None = None,
        started: Worker | None = None,
    ) -> None:
        """A worker that is `started` already becomes the first."""
        from concurrent.futures import ThreadPoolExecutor

        self._new_worker = partial(Worker, name, environment)
        self._threads = ThreadPoolExecutor(size)
        self._local = threading.local()
        self._workers = [started] if started else []
        self._unclaimed = list(self._workers)

    def run(self, job: Callable[[Worker], T]) -> Future[T]:
        """Call `job`, on a thread of this process, with a worker that is its own meanwhile."""
        return self._threads.submit(self._with_worker, job)

    def submit(self, function: Callable[..., T], *arguments: Any, timeout: float) -> Future[T]:
        return self.run(lambda worker: worker.call(function, *arguments, timeout=timeout))

    def _with_worker(self, job: Callable[[Worker], T]) -> T:
        if not hasattr(self._local, "worker"):
            try:
                self._local.worker = self._unclaimed.pop()
            except IndexError:
                self._local.worker = self._new_worker()
                self._workers.append(self._local.worker)
        return job(self._local.worker)

    def close(self) -> None:
        """Drop what is queued, and end every worker."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.retire()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Executor:
    """Where pools get their workers. This one starts them here; a `Cluster` does it on nodes."""

    #: Whether the workers see this machine's files.
    is_local = True

    def width(self, jobs: int | None) -> int:
        """How many tasks may compute at once, where `jobs` is the user's wish."""
        return jobs or cores()

    def pool(self, name: str, size: int, environment: Mapping[str, str] | None = None) -> Pool:
        """Workers that need only a core each."""
        return Pool(name, size, environment)

    def pools_by_machine(self, name: str, environment: Mapping[str, str]) -> list[Pool]:
        """For each machine, a pool of one worker that may use its GPUs."""
        return [Pool(name, 1, environment)]

    def joined(self, pools: Sequence[Pool]) -> Pool:
        """One pool in the place of several that `pools_by_machine` gave."""
        (pool,) = pools
        return pool
