"""`uninitialized`: bits that nothing set reach a result, an address or a branch.

Reading such bits is no fault, since kernels load whole words and tiles and drop what they do not
need. So the read only marks its value (`values.Unset`), and the mark follows the bits through
registers and memory. A finding stands at the read, with the use as a note.

An origin is the number of the read times 2**32 plus its byte offset, perhaps with `COMPUTED`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slangkit.core.findings import Finding, Note
from slangkit.simulator.access import LOW, gather
from slangkit.simulator.checkers.log import Checker, Log, line_of
from slangkit.simulator.events import Access, Barrier, Site, Update
from slangkit.simulator.grid import Batch
from slangkit.simulator.memory import Memory
from slangkit.simulator.propagation import COMPUTED
from slangkit.simulator.values import (
    UNSIGNED,
    Mask,
    Unset,
    Value,
    either,
    marked,
    origin_of,
    plain,
    spread,
    unset_bits,
    unsigned,
    within,
)

_STARTS_UNSET = ("shared", "out", "scratch")


@dataclass(frozen=True)
class _Touch:
    """An instruction, and the memory that it touched."""

    site: Site
    name: str
    element: Callable[[int], str]
    shared: bool


class _Shadow:
    def __init__(self, memory: Memory) -> None:
        self.clean = memory.role not in _STARTS_UNSET
        self.bits = np.zeros(memory.bytes.size, np.uint8)
        if not self.clean:
            self.bits.fill(0xFF)
        self.units = {width: self.bits.view(dtype) for width, dtype in UNSIGNED.items()}
        #: Whether any unset bits were stored here, as opposed to never written.
        self.tainted = False

    @cached_property
    def sources(self) -> Value:
        """For each byte whose unset bits were stored: their origin, the store and its thread."""
        self.tainted = True
        return np.zeros((3, self.bits.size), np.int64)


class Uninitialized(Checker):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._shadows: dict[Memory, _Shadow] = {}
        self._numbers: dict[tuple[Site, str], int] = {}
        self._touches: dict[int, tuple[_Touch, Batch]] = {}

    def end(self, batch: Batch) -> None:
        self._shadows = {m: shadow for m, shadow in self._shadows.items() if not m.shared}

    def barrier(self, site: Site, barrier: Barrier, mask: Mask) -> None:
        for memory, shadow in self._shadows.items():
            if memory.shared and not shadow.clean:
                shadow.clean = not shadow.bits.reshape(-1, memory.row_bytes)[:, : memory.size].any()

    def load(self, access: Access, value: Value) -> Value:
        shadow = self._shadow(access.memory)
        if shadow.clean:
            return value
        bits = gather(shadow.units[access.width], access)
        if access.mask is not None and bits.any():
            bits = bits * access.mask
        if not bits.any():
            return value
        if value.dtype.kind == "b":
            bits = unsigned(bits != 0)
        return Unset(spread(value, bits.shape), bits, self._origin(access, shadow))

    def store(self, access: Access, value: Value) -> None:
        shadow = self._shadow(access.memory)
        if type(value) is Unset:
            self._write(access, slice(None), access.pick(value.bits), access.pick(value.origin))
        elif not shadow.clean:
            shadow.units[access.width][access.flat()[0]] = 0

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        shadow, operand = self._shadow(access.memory), update.operand
        retried = access.site.lenient
        if shadow.clean and type(operand) is not Unset:
            return value
        units, indices = shadow.units[access.width], access.flat()[0]
        old, new = units[indices], access.pick(unset_bits(operand))
        if not old.any() and not new.any():
            return marked(
                value, old.dtype.type(0), np.int64(0), retried and type(update.comparator) is Unset
            )
        here, origin = self._origin(access, shadow), access.pick(origin_of(operand))
        data, op, wrote = access.pick(unsigned(plain(operand))), update.op, update.wrote
        if op in ("And", "Or"):
            # Each lane settles its own bits, though several may share the word.
            np.bitwise_and.at(units, indices, (data if op == "And" else ~data) | new)
            wrote, new = new != 0, units[indices] | new
        elif op == "CompareExchange":
            # Bits that a swap puts back as it found them stay as set as they were.
            changed = data ^ unsigned(update.before)
            new = np.where(origin & COMPUTED, new, new & (old | changed))
        elif op not in ("Store", "Exchange"):
            origin = either(old != 0, access.pick(here), origin) | COMPUTED
            new = -((old | new) != 0).astype(old.dtype)
            wrote = wrote & (new != 0)
        self._write(access, wrote, new, origin)
        return marked(value, access.place(old), here, retried)

    def decides(self, site: Site, what: str, value: Unset, mask: Mask) -> None:
        lanes = within(mask, value.bits != 0)
        if lanes.any():
            count, thread, origin = self.sample(lanes, value.origin)
            use = f"{self.batch.grid.name(thread)} lets it decide {what}"
            self._report(origin, count, site, use)

    def finish(self) -> None:
        for memory, shadow in self._shadows.items():
            if memory.role not in ("out", "inout") or not shadow.tainted:
                continue
            origins, stores, threads = shadow.sources[:, : memory.size]
            spoilt = np.flatnonzero((shadow.bits[: memory.size] != 0) & (origins != 0))
            reads = (origins[spoilt] & ~COMPUTED) >> 32
            for read in np.unique(reads):
                offsets = spoilt[reads == read]
                first = int(offsets[0])
                store, batch = self._touches[stores[first]]
                thread = batch.grid.name(int(threads[first]))
                use = f"{thread} lets it reach the result {memory.element(first)}"
                count = len(np.unique(offsets // memory.element_bytes))
                self._report(int(origins[first]), count, store.site, use)

    def _shadow(self, memory: Memory) -> _Shadow:
        if memory not in self._shadows:
            self._shadows[memory] = _Shadow(memory)
        return self._shadows[memory]

    def _number(self, access: Access) -> int:
        memory, key = access.memory, (access.site, access.memory.name)
        if key not in self._numbers:
            self._numbers[key] = number = len(self._numbers) + 1
            touch = _Touch(access.site, memory.name, memory.element, memory.shared)
            self._touches[number] = touch, access.batch
        return self._numbers[key]

    def _origin(self, access: Access, shadow: _Shadow) -> Value:
        """Of what an access reads: the access itself, unless the bits came from an earlier one."""
        origin = access.offsets & LOW | self._number(access) << 32
        if shadow.tainted:
            starts = access.indices() * access.width
            for byte in range(access.width):
                stored = shadow.sources[0].take(starts + byte, mode="clip")
                unset = shadow.bits.take(starts + byte, mode="clip") != 0
                origin = np.where(unset & (stored != 0), stored, origin)
        return origin

    def _write(self, access: Access, chosen: Value, bits: Value, origin: Value) -> None:
        """Store the unset bits of the `chosen` among the access's lanes."""
        memory, shadow, width = access.memory, self._shadow(access.memory), access.width
        indices, lanes, bits, origin = (a[chosen] for a in (*access.flat(), bits, origin))
        was = shadow.units[width][indices]
        shadow.units[width][indices] = bits
        # Unset bits that return unchanged to where they were read are still merely unwritten.
        ours = [number for (_, name), number in self._numbers.items() if name == memory.name]
        home = (origin & LOW == indices * width % memory.row_bytes) & (bits & ~was == 0)
        moving = np.flatnonzero((bits != 0) & ~(home & np.isin(origin >> 32, ours)))
        if len(moving):
            shadow.clean = False
            places = indices[moving, None] * width + np.arange(width)
            shadow.sources[0, places] = origin[moving, None]
            shadow.sources[1, places] = self._number(access)
            shadow.sources[2, places] = lanes[moving, None] + self.batch.first_thread

    def _report(self, origin: int, count: int, used_at: Site, use: str) -> None:
        read = self._touches[(origin & ~int(COMPUTED)) >> 32][0]
        message = f"{read.element(origin & LOW)} is read before anything sets it, and {use}"
        if read.shared:
            hint = "shared memory starts undefined: set every element that is used, then a barrier"
        else:
            hint = "write the element first, or give the buffer the role 'inout' and a fill"
        notes = read.site.notes
        if line_of(used_at) != line_of(read.site):
            notes = (*notes, Note("it is used here", used_at.location), *used_at.notes)
        finding = Finding("uninitialized", message, read.site.location, hint, notes)
        self.log.add(("uninitialized", line_of(read.site), read.name), count, lambda: finding)
