"""`uninitialized` and `undefined`: unset bits reach a result, an address or a branch.

Making such bits is no fault, since kernels load whole words and tiles, or divide in every lane,
and drop what they do not need. So the read or instruction only marks its value (`values.Unset`),
and the mark follows the bits through registers and memory. A finding stands where they were
made, with the use as a note. Its kind is that of their `Cause`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from slangkit.core.findings import Finding, Note
from slangkit.simulator.causes import COMPUTED, DETAIL, Cause, cause_number
from slangkit.simulator.checkers.log import Checker, Log, line_of
from slangkit.simulator.checkers.shadow import Shadow
from slangkit.simulator.events import BRANCH, Access, Barrier, Site, Update
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.memory import BufferMemory, Memory
from slangkit.simulator.values import (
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

#: A writer is a store's number, shifted left by this much, plus its thread.
_THREAD_BITS = 44


class Uninitialized(Checker):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._shadows: dict[Memory, Shadow] = {}
        self._causes: dict[int, Cause] = {}
        #: The causes that are reads of unset memory, by the memory's name and the instruction.
        self._reads: dict[str, dict[Site, Cause]] = {}
        self._padding_reads: dict[tuple[Site, str], Cause] = {}
        #: The number of each instruction that stored unset bits, in the dispatch where it did.
        self._stores: dict[tuple[Site, Grid], int] = {}

    def learn(self, causes: Sequence[Cause]) -> None:
        self._causes.update((cause.number, cause) for cause in causes)

    def end(self, batch: Batch) -> None:
        self._shadows = {m: shadow for m, shadow in self._shadows.items() if not m.shared}

    def uploaded(self, memory: Memory, place: slice) -> None:
        shadow = self._shadows.setdefault(memory, Shadow(memory, 4))
        if not shadow.clean:
            shadow.units(1)[place] = 0

    def barrier(self, site: Site, barrier: Barrier, mask: Mask) -> None:
        for memory, shadow in self._shadows.items():
            if memory.shared and not shadow.clean:
                shadow.review()

    def load(self, access: Access, value: Value) -> Value:
        shadow = self._shadow(access)
        if not shadow.clean and (bits := shadow.unset_at(access)) is not None:
            if value.dtype.kind == "b":
                bits = unsigned(bits != 0)
            value = Unset(spread(value, bits.shape), bits, self._origin(access, shadow))
        is_padded = type(access.memory) is BufferMemory and access.memory.size % 4
        if is_padded and (access.width < 4 or access.site.narrow):
            return self._with_padding_unset(access, value)
        return value

    def _with_padding_unset(self, access: Access, value: Value) -> Value:
        """A narrow element in a buffer's padding may be read, but holds nothing to be used."""
        memory, data = access.memory, plain(value)
        past = within(access.mask, access.offsets + access.width > memory.size)
        if not past.any():
            return value
        # Of a whole word, only the bytes past the end are padding.
        kept = 8 * (memory.size % 4) if access.width == 4 else 0
        word = unsigned(data).dtype.type
        padding = past * word((1 << 8 * access.width) - (1 << kept))
        if (key := (access.site, memory.name)) not in self._padding_reads:
            self._padding_reads[key] = _padding_read(access.site, memory)
            self.learn([self._padding_reads[key]])
        unset = unset_bits(value)
        origin = either(unset != 0, origin_of(value), self._padding_reads[key].origin())
        data, bits = np.broadcast_arrays(data, unset | padding)
        return Unset(data, bits, origin)

    def store(self, access: Access, value: Value) -> None:
        shadow = self._shadow(access)
        if type(value) is Unset and (bits := access.pick(value.bits)).any():
            self._write(access, slice(None), bits, access.pick(value.origin))
        elif not shadow.clean:
            shadow.set(access)

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        shadow, operand = self._shadow(access), update.operand
        retried = access.site.lenient
        if update.op == "CompareExchange" and not retried and type(update.comparator) is Unset:
            self.decides(access.site, "whether to swap", update.comparator, access.mask)
        if shadow.clean and type(operand) is not Unset:
            return value
        units, indices = shadow.units(access.width), access.flat()[0]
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
        if what == BRANCH and self._padding_reads:
            # A kernel that works on whole words also tests the padding's elements, to no harm.
            harmless = [cause.number for cause in self._padding_reads.values()]
            lanes = lanes & ~np.isin(cause_number(value.origin), harmless)
        if lanes.any():
            count, thread, origin = self.sample(lanes, value.origin)
            use = f"{self.batch.grid.name(thread)} lets it decide {what}"
            self._report(origin, count, site, use)

    def finish(self) -> None:
        for memory, shadow in self._shadows.items():
            if memory.role in ("out", "inout") and shadow.cell:
                self._check_result(memory, shadow)

    def _check_result(self, memory: Memory, shadow: Shadow) -> None:
        unset = shadow.units(1)
        unset[memory.size :] = 0
        cells = np.flatnonzero((shadow.units(shadow.cell) != 0) & (shadow.origins != 0))
        first_bytes = (unset.reshape(-1, shadow.cell)[cells] != 0).argmax(axis=1)
        offsets = cells * shadow.cell + first_bytes
        origins, writers, stores = shadow.origins[cells], shadow.writers[cells], list(self._stores)
        # A cause with no line of its own is reported at each store that it reaches.
        ways = cause_number(origins) << 32 | writers >> _THREAD_BITS
        for way in np.unique(ways):
            chosen = np.flatnonzero(ways == way)
            first = chosen[0]
            store, thread = divmod(int(writers[first]), 1 << _THREAD_BITS)
            site, grid = stores[store]
            element = memory.element(int(offsets[first]))
            count = len(np.unique(offsets[chosen] // memory.element_bytes))
            use = f"{grid.name(thread)} lets it reach the result {element}"
            self._report(int(origins[first]), count, site, use)

    def _shadow(self, access: Access) -> Shadow:
        if access.memory not in self._shadows:
            self._shadows[access.memory] = Shadow(access.memory, access.width)
        return self._shadows[access.memory]

    def _origin(self, access: Access, shadow: Shadow) -> Value:
        """Of what an access reads: the access itself, unless the bits were stored there."""
        reads = self._reads.setdefault(access.memory.name, {})
        if access.site not in reads:
            reads[access.site] = _unset_read(access.site, access.memory)
            self.learn([reads[access.site]])
        return shadow.origin_at(access, reads[access.site].origin(access.offsets))

    def _write(self, access: Access, chosen: Value, bits: Value, origin: Value) -> None:
        """Store the unset bits of the `chosen` among the access's lanes."""
        memory, shadow, width = access.memory, self._shadow(access), access.width
        indices, lanes, bits, origin = (a[chosen] for a in (*access.flat(), bits, origin))
        units = shadow.units(width)
        was = units[indices]
        units[indices] = bits
        # Unset bits that return unchanged to where they were read are still merely unwritten.
        ours = [cause.number for cause in self._reads.get(memory.name, {}).values()]
        home = (origin & DETAIL == indices * width % memory.row_bytes) & (bits & ~was == 0)
        moving = np.flatnonzero((bits != 0) & ~(home & np.isin(origin >> 32, ours)))
        if len(moving):
            store = self._stores.setdefault((access.site, self.batch.grid), len(self._stores))
            writers = lanes[moving] + (self.batch.first_thread + (store << _THREAD_BITS))
            shadow.record(indices[moving], width, origin[moving], writers)

    def _report(self, origin: int, count: int, used_at: Site, use: str) -> None:
        cause = self._causes[int(cause_number(origin))]
        site = cause.site if cause.site.location else used_at
        notes = site.notes
        if line_of(used_at) != line_of(site):
            notes = (*notes, Note("it is used here", used_at.location), *used_at.notes)
        message = f"{cause.describe(origin & DETAIL)}, and {use}"
        finding = Finding(cause.kind, message, site.location, cause.hint, notes)
        self.log.add((cause.kind, line_of(site), cause.name), count, lambda: finding, cause.name)


def _padding_read(site: Site, memory: Memory) -> Cause:
    what = f"an element is read past the end of '{memory.name}', which has {memory.extent()}"
    hint = "guard the access, or correct the index"
    return Cause("out-of-bounds", site, lambda _: what, hint, memory.name)


def _unset_read(site: Site, memory: Memory) -> Cause:
    if memory.shared:
        hint = "shared memory starts undefined: set every element that is used, then a barrier"
    else:
        hint = "write the element first, or give its buffer or image the role 'inout' and a fill"

    def describe(offset: int) -> str:
        return f"{memory.element(offset)} is read before anything sets it"

    return Cause("uninitialized", site, describe, hint, memory.name)
