"""`out-of-bounds` and `misaligned`: accesses at an address that they may not have.

A buffer is padded to whole words, and a word that overlaps its end may be read and written. An
element in that padding may not be stored, whether by a narrow store or by an atomic on its word.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from slangkit.core.findings import Finding
from slangkit.simulator.checkers.log import Checker, Log, line_of
from slangkit.simulator.events import Access, Alignment, Site, Update
from slangkit.simulator.images.memory import ImageMemory, TexelIndex
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import Value, plain, unsigned, within

_GUARD = "guard the access, or correct the index"
_WRAPPED = "an index this large is usually a negative one that wrapped around"
#: A byte address that went negative is divided by the element's size, so it ends up this large.
_HUGE = 1 << 31


def _aimed_bits(access: Access, update: Update) -> Value:
    """The bits of its word that each lane's atomic sets out to change."""
    operand = access.pick(unsigned(plain(update.operand)))
    if update.op == "And":
        return ~operand
    if update.op in ("Or", "Xor", "IAdd", "ISub"):
        return operand
    if update.op == "CompareExchange":
        return operand ^ unsigned(update.before)
    return np.full_like(operand, 0xFFFFFFFF)


class Bounds(Checker):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        #: The latest narrow stores to buffers that have padding: at most the rest of one word.
        self._narrow: deque[Access] = deque(maxlen=3)

    def store(self, access: Access, value: Value) -> None:
        memory = access.memory
        if memory.size == memory.limit or access.width >= 4:
            return
        lanes = within(access.mask, access.offsets >= memory.size)
        if lanes.any() and (lanes := lanes & ~self._fills_word(access)).any():
            self.stray_offset(access.site, memory, access.offsets, lanes)
        self._narrow.append(access)

    def _fills_word(self, access: Access) -> Value:
        """The lanes in which a narrow store is part of a vector that began with its word.

        That vector is one access here, or several in a row where Slang has taken it apart.
        """
        start, site = access.offsets & ~3, access.site
        if access.offsets.ndim > 2:
            return (access.offsets == access.memory.limit - 4).any(axis=0)
        found = np.False_
        for earlier in reversed(self._narrow):
            other = earlier.site
            same_place = (other.location, other.notes) == (site.location, site.notes)
            together = earlier.batch is access.batch and earlier.mask is access.mask
            if other is site or not (same_place and together and earlier.memory is access.memory):
                break
            found = found | (earlier.offsets == start)
        return found

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        memory = access.memory
        if memory.size == memory.limit or access.width != 4:
            return value
        if update.narrow and update.op == "Or":
            # The And that came first has answered for this store.
            return value
        in_last_word = access.pick(access.offsets) == memory.limit - 4
        if in_last_word.any():
            aimed = _aimed_bits(access, update)
            elements = (1 << 8 * (memory.size % 4)) - 1
            stray = in_last_word & update.wrote & (aimed != 0) & (aimed & elements == 0)
            if stray.any():
                first_byte = access.place(np.bitwise_count((aimed & -aimed) - 1) // 8)
                offsets = access.offsets + first_byte
                self.stray_offset(access.site, memory, offsets, access.place(stray))
        return value

    def misaligned(
        self, site: Site, memory: Memory, what: str, value: Value, rule: Alignment, lanes: Value
    ) -> None:
        count, thread, number = self.sample(lanes, value)
        message = (
            f"{self.batch.grid.name(thread)} accesses '{memory.name}' with a {what} of {number},"
            f" which is not a multiple of {rule.bytes}"
        )
        finding = Finding("misaligned", message, site.location, rule.hint, site.notes)
        self.log.add(
            ("misaligned", line_of(site), memory.name), count, lambda: finding, memory.name
        )

    def stray_offset(self, site: Site, memory: Memory, offsets: Value, lanes: Value) -> None:
        count, thread, offset = self.sample(lanes, offsets)
        what = f"{memory.element(offset)}, but '{memory.name}' has {memory.extent()}"
        self._report(site, memory.name, count, thread, what, _WRAPPED if offset >= _HUGE else "")

    def wild_address(self, site: Site, address: Value, is_null: bool, lanes: Value) -> None:
        count, thread, number = self.sample(lanes, address)
        if is_null:
            distance = number - (number >> 63 << 64)
            what = "through a null pointer" + (f", at byte {distance}" if distance else "")
            hint = "test the pointer first, or give it a buffer's address"
        else:
            what = f"at the address {number:#x}, which belongs to no buffer"
            hint = "make the pointer from a buffer's address, and keep all of its 64 bits"
        self._report(site, "null" if is_null else "no buffer", count, thread, what, hint)

    def stray_texel(self, site: Site, image: ImageMemory, texel: TexelIndex, lanes: Value) -> None:
        count, thread, *place = self.sample(lanes, *texel)
        first = TexelIndex(*place)
        what = (
            f"{image.texel_name(first)}, but '{image.name}' has {image.level_extent(first.level)}"
        )
        self._report(site, image.name, count, thread, what, "")

    def stray_index(self, site: Site, name: str, index: Value, count: Value, lanes: Value) -> None:
        repeats, thread, number, length = self.sample(lanes, index, count)
        number -= (_HUGE <= number < 1 << 32) << 32
        valid = f"only 0 to {length - 1} exist" if length else "nothing is bound"
        if 0 <= number < length:
            valid = "nothing of its kind is bound"
        what = f"{name if ' ' in name else repr(name)} at index {number}, where {valid}"
        self._report(site, name, repeats, thread, what, "")

    def _report(self, site: Site, name: str, count: int, thread: int, what: str, hint: str) -> None:
        message = f"{self.batch.grid.name(thread)} {site.verb} {what}"
        finding = Finding("out-of-bounds", message, site.location, hint or _GUARD, site.notes)
        self.log.add(
            ("out-of-bounds", line_of(site), name, site.verb), count, lambda: finding, name
        )
