"""Tables of stamps for a large buffer, of which only the pages in use are kept unpacked.

A stamp is twice the size of a typical element, and a cell can need several. But a dispatch mostly
moves through a buffer once and in a regular pattern, so the pages that it leaves behind pack into
a few bytes each. A page that is touched again is unpacked; nothing is forgotten.
"""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from slangkit.simulator.memory import Memory
from slangkit.simulator.values import Value

#: A page stands for this many bytes of the buffer.
_PAGE_BYTES = 1 << 14
#: Old pages are packed each time that this many more have come into use. A buffer of no more
#: pages than this is kept whole.
_SWEEP = 64
#: A page that has had to be unpacked this often stays unpacked.
_PATIENCE = 4


class Pages:
    """Gives each cell a slot, which indexes every table. A slot holds good until `sweep`."""

    def __init__(self, memory: Memory, cell: int) -> None:
        self.cell = cell
        self._tables: dict[Hashable, Value] = {}
        pages = -(-memory.bytes.size // _PAGE_BYTES)
        self._whole = memory.shared or pages <= _SWEEP
        self._slots = memory.bytes.size // cell if self._whole else 0
        #: A frame is a page's worth of slots. These give each page's frame, and the reverse.
        self._frames = np.full(pages, -1)
        self._owners: dict[int, int] = {}
        self._free: list[int] = []
        #: The pages that came into use before the last sweep, and those that came since.
        self._old: list[int] = []
        self._young: list[int] = []
        self._packed: dict[int, dict[Hashable, tuple[int, bytes]]] = {}
        self._unpackings: Counter[int] = Counter()

    def table(self, name: Hashable) -> Value:
        """A stamp for each slot, 0 at first. `slots` may replace the array."""
        if name not in self._tables:
            self._tables[name] = np.zeros(self._slots, np.int64)
        return self._tables[name]

    def refine(self, cell: int) -> None:
        """Split every cell into smaller ones."""
        ratio, self.cell = self.cell // cell, cell
        self._slots *= ratio
        self._tables = {name: table.repeat(ratio) for name, table in self._tables.items()}

    def slots(self, cells: Value) -> Value:
        if self._whole:
            return cells
        shift = self._page_cells().bit_length() - 1
        pages = cells >> shift
        frames = self._frames[pages]
        if (absent := frames < 0).any():
            for page in np.flatnonzero(np.bincount(pages[absent])).tolist():
                self._bring_in(page)
            frames = self._frames[pages]
        return cells + ((frames - pages) << shift)

    def offset(self, slot: int) -> int:
        """The first byte of the cell that has a slot."""
        if self._whole:
            return slot * self.cell
        frame, rest = divmod(slot, self._page_cells())
        return self._owners[frame] * _PAGE_BYTES + rest * self.cell

    def sweep(self) -> None:
        if len(self._young) < _SWEEP:
            return
        for page in self._old:
            if self._unpackings[page] < _PATIENCE:
                self._put_away(page)
        self._old, self._young = self._young, []

    def _page_cells(self) -> int:
        return _PAGE_BYTES // self.cell

    def _span(self, frame: int) -> slice:
        return slice(frame * self._page_cells(), (frame + 1) * self._page_cells())

    def _bring_in(self, page: int) -> None:
        if not self._free:
            self._grow()
        frame = self._free.pop()
        self._frames[page], self._owners[frame] = frame, page
        self._young.append(page)
        if page in self._packed:
            self._unpackings[page] += 1
            for name, (first, steps) in self._packed.pop(page).items():
                stamps = first + np.frombuffer(zlib.decompress(steps), np.int64).cumsum()
                # The cells may have been split since the page was packed.
                ratio = self._page_cells() // len(stamps)
                self._tables[name][self._span(frame)] = stamps.repeat(ratio)

    def _put_away(self, page: int) -> None:
        frame = int(self._frames[page])
        packed = self._packed[page] = {}
        for name, table in self._tables.items():
            stamps = table[self._span(frame)]
            if stamps.any():
                steps = np.zeros_like(stamps)
                np.subtract(stamps[1:], stamps[:-1], out=steps[1:])
                packed[name] = int(stamps[0]), _compressed(steps.tobytes())
                stamps[:] = 0
        self._frames[page] = -1
        self._free.append(frame)

    def _grow(self) -> None:
        had = self._slots // self._page_cells()
        frames = min(max(2 * had, 3 * _SWEEP), len(self._frames))
        self._free = list(reversed(range(had, frames)))
        self._slots = frames * self._page_cells()
        for name, table in self._tables.items():
            self._tables[name] = np.zeros(self._slots, np.int64)
            self._tables[name][: len(table)] = table


@lru_cache(maxsize=16)
def _compressed(steps: bytes) -> bytes:
    """In a regular pattern, page after page has the same steps from one stamp to the next."""
    return zlib.compress(steps, 1)
