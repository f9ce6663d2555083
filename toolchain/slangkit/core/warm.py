"""Workers that outlive one project, for a command that opens several in turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from slangkit.core.workers import Executor, Pool, T, Worker

if TYPE_CHECKING:
    from concurrent.futures import Future


class WarmExecutor(Executor):
    """Lends out the same pool whenever a name is asked for. They all end when it is closed."""

    def __init__(self) -> None:
        self._pools: dict[str, Pool] = {}
        #: By the name of its pool, a worker that was started ahead of its first task.
        self.spares: dict[str, Worker] = {}

    def pool(self, name: str, size: int, environment: Mapping[str, str] | None = None) -> Pool:
        if name not in self._pools:
            self._pools[name] = Pool(name, size, environment, self.spares.pop(name, None))
        return _Loan(self._pools[name])

    def pools_by_machine(self, name: str, environment: Mapping[str, str]) -> list[Pool]:
        return [self.pool(name, 1, environment)]

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()
        for worker in self.spares.values():
            worker.close()


class _Loan(Pool):
    """Closing it drops the jobs that it has queued, and leaves the workers running."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._cancels: list[Callable[[], bool]] = []

    def run(self, job: Callable[[Worker], T]) -> Future[T]:
        future = self._pool.run(job)
        self._cancels.append(future.cancel)
        return future

    def close(self) -> None:
        for cancel in self._cancels:
            cancel()
