"""Which bits of one memory are unset, and where those that were stored there came from.

Most memory is only ever set whole, by accesses of one width. One flag for each such cell then
says it all, and the exact bits are made only once something needs them.
"""

from __future__ import annotations

import numpy as np

from slangkit.simulator.access import gather
from slangkit.simulator.events import Access
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import UNSIGNED, Value

_STARTS_UNSET = ("shared", "out", "scratch")


class Shadow:
    def __init__(self, memory: Memory, width: int) -> None:
        self._memory = memory
        #: Whether every bit is known to be set.
        self.clean = memory.role not in _STARTS_UNSET
        # A flag is true once its cell is set, so that pages are paid for as they are written.
        self._width = width
        self._flags: Value = np.zeros(0 if self.clean else memory.bytes.size // width, bool)
        self._bits: Value = None
        #: The size of the narrowest store of unset bits, or 0 if there was none.
        self.cell = 0
        #: For each cell of that size: the origin of the bits stored there, and who stored them.
        self.origins: Value = None
        self.writers: Value = None

    def units(self, width: int) -> Value:
        """The unset bits, laid out as `Memory.units[width]`."""
        if self._bits is None:
            if self.clean:
                self._bits = np.zeros(self._memory.bytes.size, np.uint8)
            else:
                self._bits = self._flags.astype(UNSIGNED[self._width])
                self._bits -= 1
            self._flags = None
        return self._bits.view(UNSIGNED[width])

    def unset_at(self, access: Access) -> Value:
        """The unset bits that each lane reads, or None if there are none."""
        if self._has_flags(access):
            is_set = gather(self._flags, access)
            if is_set.all() or (access.mask is not None and (is_set | ~access.mask).all()):
                return None
        bits = gather(self.units(access.width), access)
        if access.mask is not None and bits.any():
            bits = bits * access.mask
        return bits if bits.any() else None

    def set(self, access: Access) -> None:
        if self._has_flags(access):
            self._flags[access.flat()[0]] = True
        else:
            self.units(access.width)[access.flat()[0]] = 0

    def review(self) -> None:
        """Find out whether the memory has become `clean`, which makes its accesses free."""
        row, size = self._memory.row_bytes, self._memory.size
        if self._flags is None:
            self.clean = not self.units(1).reshape(-1, row)[:, :size].any()
        else:
            cells = -(-size // self._width)
            self.clean = bool(self._flags.reshape(-1, row // self._width)[:, :cells].all())

    def record(self, indices: Value, width: int, origins: Value, writers: Value) -> None:
        """Note where the unset bits came from that were just stored in `units(width)[indices]`."""
        self.clean = False
        if not self.cell:
            self.cell = width
            self.origins, self.writers = np.zeros((2, self._memory.bytes.size // width), np.int64)
        elif width < self.cell:
            ratio, self.cell = self.cell // width, width
            self.origins, self.writers = self.origins.repeat(ratio), self.writers.repeat(ratio)
        ratio = width // self.cell
        cells = indices[:, None] * ratio + np.arange(ratio)
        self.origins[cells], self.writers[cells] = origins[:, None], writers[:, None]

    def origin_at(self, access: Access, otherwise: Value) -> Value:
        """The origin of the stored unset bits that each lane reads, where there are any."""
        origin = otherwise
        if self.cell:
            step = min(self.cell, access.width)
            for start in range(0, access.width, step):
                at = access.indices() * access.width + start
                stored = self.origins.take(at // self.cell, mode="clip")
                unset = self.units(step).take(at // step, mode="clip") != 0
                origin = np.where(unset & (stored != 0), stored, origin)
        return origin

    def _has_flags(self, access: Access) -> bool:
        return self._flags is not None and access.width == self._width
