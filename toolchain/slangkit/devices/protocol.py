"""What every device is given and gives back. Devices fill buffers; they never judge them.

A device lives in a worker process. It says that it lacks something by raising
`findings.unsupported`, and that it refuses the code by raising `findings.compile_error`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from slangkit.compiler.unit import Unit
from slangkit.core.findings import Finding
from slangkit.interface.model import Interface

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Program:
    """One kernel, built for the device's target."""

    #: The shipped artifact. SPIR-V still has its source lines, named as `unit` names files.
    code: bytes
    interface: Interface
    #: The source and its entry point, for a device that compiles for itself.
    unit: Unit
    entry: str
    #: The files that the compiler read, named as `unit` names them.
    files: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Buffer:
    name: str
    dtype: str
    shape: tuple[int, ...]
    role: Literal["in", "out", "inout", "scratch"]
    #: The elements, padded to four bytes, then a guard band. Bind all of it.
    data: Bytes
    #: How many of those bytes are elements.
    size: int


@dataclass(frozen=True)
class Launch:
    """One dispatch."""

    program: Program
    groups: tuple[int, int, int]
    #: The buffer for each used `buffer` binding, and the buffers by slot for each used `heap`.
    #: One buffer may stand in several places.
    bindings: Mapping[str, tuple[str, ...]]
    #: Every constant by block, then by field, in the field's dtype and shape.
    constants: Mapping[str, Mapping[str, NDArray[Any]]]
    #: Only the specialization constants that leave their defaults.
    specialize: Mapping[str, int | float] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """Dispatches in order over shared buffers. Each sees all that the one before wrote."""

    buffers: Mapping[str, Buffer]
    launches: tuple[Launch, ...]
    #: Seconds after which a device that can stop itself should, and say where it was.
    timeout: float = 60.0
    subgroup_size: int = 32


@dataclass(frozen=True)
class Outcome:
    #: Every buffer's `data` after the last dispatch. Empty if the run could not finish.
    buffers: Mapping[str, Bytes]
    #: What the device saw on the way, with absolute file names.
    findings: tuple[Finding, ...] = ()
    #: Empty if the shipped artifact ran as it is; else the form that ran, and that form's hash.
    form: str = ""
    hash: str = ""


@dataclass(frozen=True)
class Limits:
    groups: tuple[int, ...]
    workgroup_size: tuple[int, ...]
    workgroup_threads: int
    shared_bytes: int
    buffer_bytes: int


@dataclass(frozen=True)
class DeviceInfo:
    adapter: str
    driver: str
    features: tuple[str, ...]
    limits: Limits
    #: A CUDA device's compute capability, as 90 for sm_90.
    compute_capability: int | None = None


class Device(Protocol):
    """Constructing one opens it; a missing one raises `unsupported` with how to get it."""

    info: DeviceInfo

    def run(self, job: Job) -> Outcome: ...
