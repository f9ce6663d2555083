"""What runs on a node: an actor that keeps ordinary workers, one for each pool that it serves.

Foreign code thus dies in a worker, as it does on one machine, and is told in the same words. If
the actor itself is lost, its node was, and the task may be tried on another.
"""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass

from slangkit.cluster import parcels
from slangkit.compiler import installation, nvrtc
from slangkit.compiler.store import own_code
from slangkit.core.disk import Disk
from slangkit.core.findings import SlangkitError
from slangkit.core.version import __version__
from slangkit.core.workers import Worker


def versions() -> dict[str, str]:
    """All that decides a task's bytes. Its name and result stay the same in every release."""
    found = {
        "slangkit": f"{__version__} (code {own_code(Disk(), '')[:12]})",
        "Slang": installation.find().identity,
        "NVRTC": nvrtc.version(),
    }
    return {tool: version for tool, version in found.items() if version}


@dataclass(frozen=True)
class Tenant:
    """A pool, as its workers on the nodes know it."""

    number: int
    name: str
    environment: Mapping[str, str]
    working_folder: str


class Host:
    """It is called from two threads, so that `end` can cut a task short."""

    def __init__(self) -> None:
        self._workers: dict[int, tuple[Worker, tempfile.TemporaryDirectory[str]]] = {}

    def describe(self) -> tuple[str, dict[str, str]]:
        """The id of its node, and what that has installed."""
        import ray

        return ray.get_runtime_context().get_node_id(), versions()

    def call(
        self, tenant: Tenant, files: Mapping[str, bytes], parcel: parcels.Parcel, limit: float
    ) -> bytes:
        """Add the files to the pool's mirror, and run the task. `read_reply` reads the result."""
        if tenant.number not in self._workers:
            folder = tempfile.TemporaryDirectory(prefix="slangkit-mirror-")
            self._workers[tenant.number] = Worker(tenant.name, tenant.environment), folder
        worker, folder = self._workers[tenant.number]
        mirror = os.path.realpath(folder.name)
        parcels.unload(files, mirror)
        try:
            arguments = parcel, mirror, tenant.working_folder
            return worker.call(parcels.carry_out, *arguments, timeout=limit)
        except SlangkitError as error:
            return pickle.dumps(parcels.Reply(error=error))

    def restart(self, number: int) -> None:
        """The user's Python may have kept what it made of a file that was not there yet."""
        self._workers[number][0].close()

    def end(self, number: int) -> None:
        if number in self._workers:
            worker, folder = self._workers.pop(number)
            worker.retire()
            worker.close()
            folder.cleanup()
