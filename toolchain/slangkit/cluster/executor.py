"""Pools whose jobs stay in this process, as any pool's do, while their tasks go to Ray's nodes."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import ray

from slangkit.cluster import parcels
from slangkit.cluster.luggage import Luggage
from slangkit.cluster.node import Tenant
from slangkit.cluster.seats import Seat, Seats
from slangkit.core.findings import Finding, Warn, usage_error
from slangkit.core.workers import Executor, Pool, Worker, WorkerLost, cores

T = TypeVar("T")

#: A task that has cost this many nodes is taken to be the cause.
_TRIES = 3
#: The user's choices that a worker reads. All else in its environment is its node's.
_PASSED_ON = ("SLANGKIT_DEBUG", "SLANGKIT_VULKAN_VALIDATION")


class Cluster(Executor):
    is_local = False

    def __init__(self, seats: Seats, cpus: int) -> None:
        self.seats, self._cpus = seats, cpus
        #: For the tasks that must run on this machine.
        self.here = Pool("compiler", min(cpus, cores()))
        self._numbers = itertools.count()

    def width(self, jobs: int | None) -> int:
        return jobs or self._cpus

    def _tenant(self, name: str, environment: Mapping[str, str] | None = None) -> Tenant:
        chosen = {variable: os.environ.get(variable, "") for variable in _PASSED_ON}
        return Tenant(next(self._numbers), name, {**chosen, **(environment or {})}, os.getcwd())

    def pool(self, name: str, size: int, environment: Mapping[str, str] | None = None) -> Pool:
        return _ClusterPool(self, [self._tenant(name, environment)], size)

    def pools_by_machine(self, name: str, environment: Mapping[str, str]) -> list[Pool]:
        node_ids = self.seats.reserve_gpus(self._tenant(name))
        return [_ClusterPool(self, [self._tenant(name, environment)], 1, [id]) for id in node_ids]

    def joined(self, pools: Sequence[Pool]) -> Pool:
        if len(pools) == 1:
            return pools[0]
        parts = [pool for pool in pools if isinstance(pool, _ClusterPool)]
        for part in parts:
            Pool.close(part)  # Its thread ends here, and its worker on the node stays open.
        tenants = [tenant for part in parts for tenant in part.tenants]
        node_ids = [node_id for part in parts for node_id in part.node_ids]
        return _ClusterPool(self, tenants, len(node_ids), node_ids)


class _ClusterPool(Pool):
    def __init__(
        self, cluster: Cluster, tenants: Sequence[Tenant], size: int, node_ids: Sequence[str] = ()
    ) -> None:
        """With `node_ids`, it uses those nodes' GPUs, and has one of `tenants` on each."""
        super().__init__(tenants[0].name, size)
        self.cluster, self.tenants, self.node_ids = cluster, tenants, node_ids
        self.luggage = Luggage()
        self._is_open = True

    def _with_worker(self, job: Callable[[Worker], T]) -> T:
        with contextlib.closing(_NodeWorker(self)) as worker:
            return job(worker)

    def take_seat(self) -> tuple[Seat, Tenant]:
        seats, first = self.cluster.seats, self.tenants[0]
        if not self.node_ids:
            return seats.take_cpu(first, lambda: self._is_open), first
        seat = seats.take_gpus(self.node_ids, first, lambda: self._is_open)
        return seat, self.tenants[self.node_ids.index(seat.node_id)]

    def require_open(self) -> None:
        if not self._is_open:
            raise WorkerLost(Finding("crash", f"the {self.tenants[0].name} was stopped"))

    def close(self) -> None:
        self._is_open = False
        for tenant in self.tenants:
            self.cluster.seats.evict(tenant)
        super().close()


class _NodeWorker(Worker):
    """One job's worker. It takes a seat at its first task, and another if that one's node dies."""

    def __init__(self, pool: _ClusterPool) -> None:
        super().__init__(pool.tenants[0].name)
        self._pool, self._seats = pool, pool.cluster.seats
        self._taken: tuple[Seat, Tenant] | None = None

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float) -> T:
        parcel = parcels.pack(function, arguments)
        for _ in range(_TRIES):
            self._pool.require_open()
            seat, tenant = self._taken = self._taken or self._pool.take_seat()
            try:
                value: T = self._send(seat, tenant, parcel, timeout)
            except ray.exceptions.RayTaskError as error:  # such as a node's full disk
                why = str(error).strip().rpartition("\n")[2]
                message = f"a node could not start the {self._name}: {why}"
                raise WorkerLost(Finding("crash", message)) from None
            except ray.exceptions.RayError:
                self._seats.report_death(seat)
                self._taken = None
            else:
                return value
        raise WorkerLost(Finding("crash", f"the {self._name} lost its node {_TRIES} times over"))

    def _send(self, seat: Seat, tenant: Tenant, parcel: parcels.Parcel, timeout: float) -> Any:
        """Run the task until it has had every file that it looks for and this machine has."""
        luggage, delivered = self._pool.luggage, seat.delivered.setdefault(tenant.number, set())
        while True:
            due = [path for path in luggage.paths(parcel.files) if path not in delivered]
            sent = seat.actor.call.remote(tenant, luggage.read(due), parcel, timeout)
            reply = parcels.read_reply(ray.get(sent))
            delivered.update(due)
            if delivered.issuperset(luggage.add(reply.sought)):
                break
            ray.get(seat.actor.restart.remote(tenant.number))
        if reply.error:
            raise reply.error
        return reply.value

    def call_here(self, function: Callable[..., T], *arguments: Any, timeout: float) -> T:
        return self._pool.cluster.here.submit(function, *arguments, timeout=timeout).result()

    def close(self) -> None:
        if self._taken:
            self._seats.release(self._taken[0])
            self._taken = None


@contextlib.contextmanager
def opened(jobs: int | None, warn: Warn) -> Iterator[Cluster]:
    """The cluster that this process is connected to. It holds at most `jobs` of its CPUs."""
    cpus = jobs or int(ray.cluster_resources().get("CPU", 0))
    if not cpus:
        hint = "if it grows on demand, say with -j how many to ask for"
        raise usage_error("the Ray cluster has no CPU", hint=hint)
    with contextlib.closing(Seats(cpus, warn)) as seats:
        seats.check_nodes()
        cluster = Cluster(seats, cpus)
        with cluster.here:
            yield cluster
