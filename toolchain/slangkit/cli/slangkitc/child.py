"""The compiler's process, so that its crash or hang is one input's error.

It is a fork where the system has one, which saves starting and importing a second time.
Elsewhere it is a `core.workers.Worker`.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import select
import signal
import sys
import threading
from typing import IO, TYPE_CHECKING, NoReturn

from slangkit.cli.slangkitc.job import Job
from slangkit.compiler.products import Compiled
from slangkit.core.findings import Finding, SlangkitError

if TYPE_CHECKING:
    from slangkit.core.workers import Worker

_TASK = "slangkit.cli.slangkitc.task"


def _compile(job: Job) -> Compiled:
    compiled: Compiled = importlib.import_module(_TASK).compile_job(job)
    return compiled


class Child:
    """Started on first use, and again after it is lost."""

    def __init__(self) -> None:
        self._fork: _Fork | None = None
        self._worker: Worker | None = None

    def compile(self, job: Job, timeout: float) -> Compiled:
        try:
            if hasattr(os, "fork"):
                self._fork = self._fork or _Fork()
                return self._fork.compile(job, timeout)
            from slangkit.core.workers import Worker

            self._worker = self._worker or Worker("compiler")
            return self._worker.call(_compile, job, timeout=timeout)
        except SlangkitError as error:
            self.close()
            return Compiled(findings=error.findings)

    def close(self) -> None:
        if process := self._fork or self._worker:
            process.close()
        self._fork = self._worker = None


class _Fork:
    def __init__(self) -> None:
        (their_jobs, jobs), (replies, their_replies) = os.pipe(), os.pipe()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no child can be awaited
        self._pid = os.fork()
        if self._pid == 0:
            os.close(jobs)
            _serve(os.fdopen(their_jobs, "rb"), os.fdopen(their_replies, "wb"))
        os.close(their_jobs)
        os.close(their_replies)
        self._jobs, self._replies = os.fdopen(jobs, "wb"), os.fdopen(replies, "rb")

    def compile(self, job: Job, timeout: float) -> Compiled:
        try:
            _send(self._jobs, job)
            if not select.select([self._replies], [], [], min(timeout, 1e6))[0]:
                message = f"the compiler gave no answer in {timeout:g} s"
                raise SlangkitError(Finding("timeout", message, hint="--timeout= allows longer"))
            compiled: Compiled = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            code, self._pid = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1]), 0
            how = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited ({code})"
            raise SlangkitError(Finding("crash", f"the compiler {how}")) from None
        return compiled

    def close(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        for stream in (self._jobs, self._replies):
            with contextlib.suppress(OSError):
                stream.close()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve(jobs: IO[bytes], replies: IO[bytes]) -> NoReturn:
    """The child's whole life. It must never return into its parent's code."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1) if os.environ.get("SLANGKIT_DEBUG") else (0, 1, 2):
            os.dup2(nowhere, descriptor)
        while True:
            job = pickle.load(jobs)
            try:
                if _TASK not in sys.modules:
                    _load()
                compiled = _compile(job)
            except SlangkitError as error:
                compiled = Compiled(findings=error.findings)
            except Exception as error:
                sys.excepthook(*sys.exc_info())
                compiled = Compiled(findings=(Finding("crash", f"the compiler failed: {error!r}"),))
            _send(replies, compiled)
    finally:
        os._exit(1)


def _load() -> None:
    """Slang starts without holding Python's lock, so the remaining imports cost no time."""
    import ctypes

    from slangkit.compiler.library import library
    from slangkit.core import heap

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: die with the parent
    heap.use_huge_pages()
    imports = threading.Thread(target=importlib.import_module, args=(_TASK,))
    imports.start()
    library()
    imports.join()
