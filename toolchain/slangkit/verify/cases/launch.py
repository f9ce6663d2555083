"""One step of a case, with its buffers still by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from slangkit.devices.protocol import Program

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Launch:
    program: Program
    groups: tuple[int, int, int]
    #: The buffer for each used `buffer` binding, and the buffers by slot for each used `heap`.
    #: One buffer may stand in several places.
    bindings: Mapping[str, tuple[str, ...]]
    #: Every constant by block, then by field, in the field's dtype and shape.
    constants: Mapping[str, Mapping[str, NDArray[Any]]]
    #: Only the specialization constants that leave their defaults.
    specialize: Mapping[str, int | float] = field(default_factory=dict)
