"""What host bindings are made from: the output folder's kernels, with their code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from slangkit.interface.model import Interface
from slangkit.interface.released import stored_interface
from slangkit.interface.types import Array, Image, Sampler
from slangkit.manifest.model import IDENTITY


@dataclass(frozen=True)
class HostArtifact:
    code: bytes
    sha256: str
    interface: Interface


@dataclass(frozen=True)
class Best:
    """A stored result of tuning: this kernel won its family on that adapter, at that shape."""

    family: str
    device: str
    adapter: str
    case: Mapping[str, Any]


@dataclass(frozen=True)
class HostKernel:
    id: str
    name: str
    domain: str
    variant: str
    dtype: str
    status: str
    #: Users' own text, which may hold anything.
    attributes: Mapping[str, Any]
    parameters: Mapping[str, Any]
    #: By target.
    artifacts: Mapping[str, HostArtifact]
    best: tuple[Best, ...] = ()

    @classmethod
    def of(
        cls, record: Mapping[str, Any], read: Callable[[Mapping[str, Any]], bytes]
    ) -> HostKernel:
        """From a kernel's record in `registry.json`."""
        artifacts = {
            target: HostArtifact(read(data), data["sha256"], stored_interface(data))
            for target, data in sorted(record["artifacts"].items())
        }
        texts = {key: record[key] for key in ("id", *IDENTITY, "attributes", "parameters")}
        wins = record.get("wins", ())
        best = tuple(Best(w["family"], w["device"], w["adapter"], w["case"]) for w in wins)
        return cls(**texts, artifacts=artifacts, best=best)


def buffer_elements(interface: Interface) -> dict[str, Array]:
    """By name, each structured buffer or array of constant buffers, as an array of its element."""
    return {
        binding.name: Array(binding.type, 0, binding.stride)
        for binding in interface.bindings
        if binding.stride and binding.type and not isinstance(binding.type, (Image, Sampler))
    }
