"""Seats: actors that each hold one CPU of the cluster, or all the GPUs of one node.

A seat serves one job at a time, whichever pool that is of. So a run never waits for resources
that it holds itself, and nothing else runs on a GPU while a case is timed there.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from slangkit.cluster import node
from slangkit.core.findings import Finding, UsageError, Warn, usage_error
from slangkit.core.workers import WorkerLost

#: Seconds of waiting for Ray to grant what a job needs: before that is said, and before it fails.
_LONG_WAIT, _PATIENCE = 30.0, 600.0
_SAME_TOOLS = "install the same slangkit, with the same extras, on every node"


@dataclass(eq=False)
class Seat:
    actor: Any
    #: Known once Ray has placed it.
    node_id: str = ""
    is_ready: bool = False
    is_lost: bool = False
    #: The pool that has it now.
    tenant: node.Tenant | None = None
    #: By each pool's number: the user's files that its worker there has been sent.
    delivered: dict[int, set[str]] = field(default_factory=dict)


class Seats:
    """All of one run's. A seat is asked of Ray only when a job finds none free."""

    def __init__(self, most_cpus: int, warn: Warn) -> None:
        self._most_cpus, self._warn = most_cpus, warn
        self._versions = node.versions()
        self._host: Any = ray.remote(node.Host)
        self._changed = threading.Condition()
        self._on_cpus: list[Seat] = []
        self._on_gpus: dict[str, Seat] = {}
        self._admissions: list[threading.Thread] = []
        self._waiting_for_cpus = 0
        self._refusal: UsageError | None = None
        self._said: set[str] = set()
        self._is_closed = False
        self._names: dict[str, str] = {}

    def nodes(self) -> dict[str, Mapping[str, float]]:
        """The resources of each living node that takes work, by its id."""
        found = {}
        for one in sorted(ray.nodes(), key=lambda one: one["NodeID"]):
            self._names[one["NodeID"]] = f"{one['NodeManagerAddress']} ({one['NodeID'][:8]})"
            if one["Alive"] and {"CPU", "GPU"} & one["Resources"].keys():
                found[one["NodeID"]] = one["Resources"]
        return found

    def check_nodes(self) -> None:
        """Refuse a cluster whose nodes would not give this machine's bytes."""
        ask: Any = ray.remote(num_cpus=0)(_installed())
        asked = {id: ask.options(scheduling_strategy=_on(id)).remote() for id in self.nodes()}
        for node_id, answer in asked.items():
            try:
                self._compare(node_id, ray.get(answer, timeout=_PATIENCE))
            except ray.exceptions.RayError:
                continue  # The node has just died. Each seat is checked again as it starts.

    def _compare(self, node_id: str, theirs: Mapping[str, str]) -> None:
        for tool, ours in self._versions.items():
            if theirs.get(tool) != ours:
                has = f"{tool} {theirs[tool]}" if tool in theirs else f"no {tool}"
                message = f"the node {self._name(node_id)} has {has}, and this machine has {ours}"
                raise usage_error(message, hint=_SAME_TOOLS)

    def _name(self, node_id: str) -> str:
        if node_id not in self._names:
            self.nodes()
        return self._names[node_id]

    def take_cpu(self, tenant: node.Tenant, is_wanted: Callable[[], bool]) -> Seat:
        with self._changed:
            self._waiting_for_cpus += 1
            try:
                return self._take(self._cpu_seats, tenant, is_wanted, "a CPU")
            finally:
                self._waiting_for_cpus -= 1

    def _cpu_seats(self) -> list[Seat]:
        self._on_cpus = seats = [seat for seat in self._on_cpus if not seat.is_lost]
        is_short = sum(seat.tenant is None for seat in seats) < self._waiting_for_cpus
        if is_short and len(seats) < self._most_cpus:
            seats.append(self._start(num_cpus=1, scheduling_strategy="SPREAD"))
        return seats

    def reserve_gpus(self, tenant: node.Tenant) -> list[str]:
        """Give each node a seat that holds its GPUs, if it has any. Gives those nodes' ids.

        Every run takes a CPU first and then the nodes in one order, so no two wait for each other.
        """
        self.release(self.take_cpu(tenant, lambda: True))
        for node_id, resources in self.nodes().items():
            if node_id not in self._on_gpus:
                gpus = resources.get("GPU", 0)
                seat = self._start(num_cpus=0, num_gpus=gpus, scheduling_strategy=_on(node_id))
                self._on_gpus[node_id] = seat
                if gpus:
                    self._await(seat, tenant, node_id)
        return [node_id for node_id, seat in self._on_gpus.items() if not seat.is_lost]

    def _await(self, seat: Seat, tenant: node.Tenant, node_id: str) -> None:
        try:
            self.release(self.take_gpus([node_id], tenant, lambda: True))
        except WorkerLost as lost:
            self.lose(seat)
            self._say(f"the node {self._name(node_id)} is left out: {lost.findings[0].message}")

    def take_gpus(
        self, node_ids: Collection[str], tenant: node.Tenant, is_wanted: Callable[[], bool]
    ) -> Seat:
        """The first that is free, so that timings in turn stay on one machine."""

        def seats() -> list[Seat]:
            return [seat for id in node_ids if not (seat := self._on_gpus[id]).is_lost]

        with self._changed:
            return self._take(seats, tenant, is_wanted, "a node's GPUs")

    def _take(
        self,
        seats: Callable[[], list[Seat]],
        tenant: node.Tenant,
        is_wanted: Callable[[], bool],
        what: str,
    ) -> Seat:
        since = time.monotonic()
        while True:
            if self._refusal:
                raise self._refusal
            if not is_wanted():
                raise _lost(f"the {tenant.name} was stopped")
            if not (living := seats()):
                raise _lost(f"every node that could run the {tenant.name} has died")
            ready = [seat for seat in living if seat.is_ready]
            if free := next((seat for seat in ready if seat.tenant is None), None):
                free.tenant = tenant
                return free
            if ready:
                since = time.monotonic()
            elif time.monotonic() - since > _PATIENCE:
                self._give_up(living, what)
            elif time.monotonic() - since > _LONG_WAIT:
                self._say(f"waiting for Ray to grant {what}", "`ray status` shows what is in use")
            self._changed.wait(1.0)

    def _give_up(self, seats: list[Seat], what: str) -> NoReturn:
        message = f"Ray did not grant {what} in {_PATIENCE:g} s"
        if seats is self._on_cpus:
            self._refusal = usage_error(message, hint="`ray status` shows what is in use")
            raise self._refusal
        raise _lost(message)

    def release(self, seat: Seat) -> None:
        with self._changed:
            seat.tenant = None
            self._changed.notify_all()

    def lose(self, seat: Seat) -> None:
        with self._changed:
            seat.is_lost = True
            self._changed.notify_all()
        ray.kill(seat.actor)

    def report_death(self, seat: Seat) -> None:
        """Its neighbours are tried too, so that one dead node costs a task one try."""
        self.lose(seat)
        others = [one for one in self._all() if one.node_id == seat.node_id and not one.is_lost]
        for other, answer in [(one, one.actor.__ray_ready__.remote()) for one in others]:
            try:
                ray.get(answer)
            except ray.exceptions.RayError:
                self.lose(other)
        self._say(f"the node {self._name(seat.node_id)} was lost, and its tasks are tried again")

    def _say(self, message: str, hint: str = "") -> None:
        with self._changed:
            if message not in self._said and not self._is_closed:
                self._said.add(message)
                self._warn(Finding("usage", message, hint=hint, severity="warning"))

    def _start(self, **needs: Any) -> Seat:
        seat = Seat(self._host.options(max_concurrency=2, **needs).remote())
        self._admissions.append(threading.Thread(target=self._admit, args=[seat], daemon=True))
        self._admissions[-1].start()
        return seat

    def _admit(self, seat: Seat) -> None:
        """Wait until Ray has placed the seat, perhaps on a node that has joined since the start."""
        try:
            seat.node_id, theirs = ray.get(seat.actor.describe.remote())
            self._compare(seat.node_id, theirs)
            seat.is_ready = True
        except UsageError as refusal:
            self._refusal = refusal
        except ray.exceptions.RayTaskError as error:
            why = str(error).strip().rpartition("\n")[2]
            self._refusal = usage_error(f"a node cannot run this slangkit: {why}", hint=_SAME_TOOLS)
        except ray.exceptions.RayError:
            seat.is_lost = True
        with self._changed:
            self._changed.notify_all()

    def evict(self, tenant: node.Tenant) -> None:
        """End a pool's workers, and remove the files that they were sent."""
        with self._changed:
            self._changed.notify_all()
            seats = [s for s in self._all() if tenant.number in s.delivered and not s.is_lost]
        if ends := [seat.actor.end.remote(tenant.number) for seat in seats]:
            ray.wait(ends, num_returns=len(ends), timeout=_LONG_WAIT)

    def _all(self) -> list[Seat]:
        return [*self._on_cpus, *self._on_gpus.values()]

    def close(self) -> None:
        self._is_closed = True
        for seat in self._all():
            ray.kill(seat.actor)
        for admission in self._admissions:
            admission.join(_LONG_WAIT)


def _installed() -> Callable[[], dict[str, str]]:
    """Ray sends a nested function whole, so this one runs where slangkit is old or absent too."""

    def installed() -> dict[str, str]:
        try:
            from slangkit.core.version import __version__
        except ImportError:
            return {}
        try:
            from slangkit.cluster.node import versions

            return versions()
        except Exception as error:
            return {"slangkit": f"{__version__}, which cannot serve a cluster ({error})"}

    return installed


def _on(node_id: str) -> Any:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def _lost(message: str) -> WorkerLost:
    return WorkerLost(Finding("crash", message))
