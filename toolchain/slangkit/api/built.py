"""A folder that `slangkit build` wrote, as the public API shows it. Nothing here starts Slang."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from slangkit.api.records import public_errors
from slangkit.api.selection import Globs, selection_of, the_one
from slangkit.core.findings import suggest, usage_error
from slangkit.core.targets import DEVICE_TARGETS
from slangkit.registry import query
from slangkit.runtime import shipped


def load_built(folder: str | os.PathLike[str]) -> Built:
    """Read `registry.json` in that folder. Artifacts are read when a device loads them."""
    with public_errors():
        path = os.path.abspath(folder)
        return Built([BuiltKernel(path, record) for record in shipped.read_folder(path)])


class BuiltKernel:
    """A kernel of a built folder, for `Device.load`."""

    def __init__(self, folder: str, record: dict[str, Any]) -> None:
        self._folder, self._record = folder, record
        self.id: str = record["id"]
        self.name: str = record["name"]
        self.domain: str = record["domain"]
        self.variant: str = record["variant"]
        self.dtype: str = record["dtype"]
        self.status: str = record["status"]
        self.stage: str = record.get("stage", "compute")
        #: Those that the folder holds.
        self.targets: tuple[str, ...] = tuple(record["artifacts"])
        self.attributes: Mapping[str, Any] = copy.deepcopy(record.get("attributes", {}))
        self.parameters: Mapping[str, Any] = copy.deepcopy(record.get("parameters", {}))

    def __repr__(self) -> str:
        return f"<BuiltKernel {self.id}>"

    def _shipped(self, device: str) -> shipped.Shipped:
        return shipped.from_folder(self._folder, self._record, DEVICE_TARGETS[device])


class Built:
    """The kernels that `load_built` found, in the order of their ids."""

    def __init__(self, kernels: list[BuiltKernel]) -> None:
        self._kernels = kernels

    def __iter__(self) -> Iterator[BuiltKernel]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def find(self, /, **globs: Globs | Mapping[str, Globs]) -> list[BuiltKernel]:
        """As `Registry.find`."""
        selection = selection_of(globs)
        return [kernel for kernel in self._kernels if selection.includes(kernel._record)]

    def kernel(self, name: str, /, **globs: Globs | Mapping[str, Globs]) -> BuiltKernel:
        """As `Registry.kernel`."""
        with public_errors():
            named, selection = query.require(name, self._kernels), selection_of(globs)
            found = [kernel for kernel in named if selection.includes(kernel._record)]
            return the_one(found, named, name, selection)

    def best(
        self,
        family: str,
        shape: Mapping[str, int] | None = None,
        *,
        device: str | None = None,
        adapter: str | None = None,
    ) -> BuiltKernel | None:
        """Tuning's winner at the tuned shape nearest to this one. None if there is no winner."""
        wins = {kernel.id: kernel._record.get("wins", ()) for kernel in self._kernels}
        wanted = {"family": family, "device": device, "adapter": adapter}
        with public_errors():
            if device not in (None, *DEVICE_TARGETS):
                hint = suggest(str(device), DEVICE_TARGETS)
                raise usage_error(f"unknown device '{device}'", hint=hint)
            for name, size in (shape or {}).items():
                if not isinstance(size, Real):
                    raise usage_error(f"the shape's '{name}' needs a number, but is {size!r}")
            winner = shipped.nearest_win(wins, wanted, shape or {})
        return next((kernel for kernel in self._kernels if kernel.id == winner), None)
