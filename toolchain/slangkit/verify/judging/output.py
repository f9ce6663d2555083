"""What the judge is given: one output beside its expected values, and the case around it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Location
from slangkit.devices.protocol import Buffer
from slangkit.manifest.model import Tolerance
from slangkit.simulator.traces import Cell, Stores
from slangkit.verify.cases.inputs import elements
from slangkit.verify.judging import compare
from slangkit.verify.judging.slots import Slots

Array = NDArray[Any]
#: Alters one input of floats, which it gets as a float64 array of its own.
Change = Callable[[Array], Array]


@dataclass(frozen=True)
class Output:
    buffer: Buffer
    #: Both are flat.
    got: Array
    expected: Array
    #: The manifest's tolerance, if it states one.
    stated: Tolerance | None
    slots: Slots
    #: What the reference expects, flat, once its inputs of floats are changed.
    #: None if the expected values do not come from a function of such inputs.
    ask: Callable[[Change], Array] | None = None
    #: The default tolerance, where inexact images make it wider than its dtype's.
    default: Tolerance | None = None

    @property
    def dtype(self) -> str:
        return self.buffer.dtype

    @property
    def tolerance(self) -> Tolerance:
        return self.stated or self.default or compare.default_for(self.dtype)

    @property
    def rule(self) -> str:
        """The tolerance, in words."""
        return str(self.tolerance)

    def excess(self, part: slice | Array, slack: Array | None = None) -> Array:
        """How wrong the elements in a slice, or at some indices, are. 0 is right."""
        got, expected = self.got[part], self.expected[part]
        excess = compare.excess(got, expected, self.dtype, self.tolerance, slack)
        if not self.slots.has_integers:
            return excess
        indices = np.arange(part.start, part.stop) if isinstance(part, slice) else part
        differs = self.slots.integers_differ(indices, got, compare.rounded(expected, self.dtype))
        return np.where(self.slots.are_integers(indices), np.where(differs, np.inf, 0), excess)

    def wrong(self) -> Array:
        wrong = np.empty(self.got.size, bool)
        for part in compare.chunks(wrong.size):
            wrong[part] = self.excess(part) > 0
        return wrong

    def worst(self, among: Array) -> int:
        """The index of the marked element that is furthest beyond its tolerance, or else out."""
        worst, furthest = 0, (-1.0, -1.0)
        for part in compare.chunks(among.size):
            if (indices := np.flatnonzero(among[part]) + part.start).size:
                excess, errors = self.excess(indices), np.abs(self.errors(indices))
                first = np.argmax(excess if excess.any() else errors)
                distance = (excess[first], 0.0 if excess[first] else errors[first])
                if distance > furthest:
                    worst, furthest = int(indices[first]), distance
        return worst

    def errors(self, part: slice | Array) -> Array:
        with np.errstate(all="ignore"):
            return self.got[part].astype(np.float64) - self.expected[part].astype(np.float64)

    def shown(self, part: slice) -> Array:
        """Expected values for a message. A fraction that is expected of an integer stays one."""
        expected = self.expected[part]
        if dtypes.is_float(self.dtype) or expected.dtype.kind in "biu":
            return compare.rounded(expected, self.dtype)
        return expected


@dataclass(frozen=True)
class Circumstances:
    #: Where findings about the outputs point.
    place: Location
    #: The case's inputs as they started, with records split into their fields.
    buffers: Mapping[str, Buffer]
    #: Marks the elements of an `out` buffer that the kernel does not write. It costs a second run.
    unwritten: Callable[[str], Array]
    #: The case has a `_seed`, as those that exploring draws have.
    is_drawn: bool = False
    #: The case has a `_scale`, or has `_hard` inputs.
    is_scaled: bool = False
    is_hard: bool = False
    #: The names of the buffers that pointers may reach.
    addressed: tuple[str, ...] = ()
    #: Gives None where it cannot be told. It costs a second run.
    stores_to: Callable[[Cell], Stores | None] = lambda _: None

    @property
    def float_inputs(self) -> list[Array]:
        return [
            elements(buffer)
            for buffer in self.buffers.values()
            if buffer.role in ("in", "inout") and dtypes.is_float(buffer.dtype)
        ]
