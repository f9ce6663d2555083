"""The compiler's process, so that its crash or hang is one input's error.

On Linux it is a fork, which saves starting and importing a second time. Elsewhere it is a
`core.workers.Worker`: Windows has no fork, and the system libraries of macOS do not survive one.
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

from slangkit.compiler.products import Compiled
from slangkit.compiler.request import CompileRequest, compile_here
from slangkit.core.findings import Finding, SlangkitError

if TYPE_CHECKING:
    from slangkit.core.workers import Worker

#: Windows has no `fork`, and on macOS it is unsafe without `exec`.
_CAN_FORK = sys.platform == "linux" and hasattr(os, "fork")
_DRIVER = "slangkit.compiler.driver"


class Child:
    """Started on first use, and again after it is lost."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._fork: _Fork | None = None
        self._worker: Worker | None = None

    def compile(self, request: CompileRequest) -> Compiled:
        try:
            if _CAN_FORK:
                self._fork = self._fork or _Fork()
                return self._fork.compile(request, self._timeout)
            from slangkit.core.workers import Worker

            self._worker = self._worker or Worker("compiler")
            return self._worker.call(compile_here, request, timeout=self._timeout)
        except SlangkitError as error:
            self.close()
            return Compiled(findings=error.findings)

    def close(self) -> None:
        if process := self._fork or self._worker:
            process.close()
        self._fork = self._worker = None


class _Fork:
    def __init__(self) -> None:
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no child can be awaited
        self._pid = os.fork()
        if self._pid == 0:
            os.close(requests)
            _serve(os.fdopen(their_requests, "rb"), os.fdopen(their_replies, "wb"))
        os.close(their_requests)
        os.close(their_replies)
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")

    def compile(self, request: CompileRequest, timeout: float) -> Compiled:
        try:
            _send(self._requests, request)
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
        for stream in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                stream.close()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve(requests: IO[bytes], replies: IO[bytes]) -> NoReturn:
    """The child's whole life. It must never return into its parent's code."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1) if os.environ.get("SLANGKIT_DEBUG") else (0, 1, 2):
            os.dup2(nowhere, descriptor)
        while True:
            request = pickle.load(requests)
            try:
                if _DRIVER not in sys.modules:
                    _load()
                compiled = compile_here(request)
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

    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: die with the parent
    heap.use_huge_pages()
    imports = threading.Thread(target=importlib.import_module, args=(_DRIVER,))
    imports.start()
    try:
        library()
    finally:
        imports.join()
