"""Accesses to memory in one form, whether they are loads, stores or atomics."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slangkit.simulator.events import Access, Site, Update
from slangkit.simulator.memory import Memory
from slangkit.simulator.recorders.recorder import Recorder
from slangkit.simulator.values import Value, plain, spread, unsigned, within


@dataclass(frozen=True)
class Touch:
    """Its arrays broadcast to (scalars, workgroups, threads)."""

    site: Site
    memory: Memory
    offsets: Value
    width: int
    lanes: Value
    #: What is read or written, as unsigned integers. Of an atomic, its operand.
    data: Value
    #: The atomic operation, if it is one.
    op: str = ""
    #: For a narrow element of the `storage` module: the bits of the word that are meant.
    bits: Value = None

    def covering(self, offset: int, size: int) -> Value:
        """Marks the scalars, in each lane, that hold any of those bytes."""
        hit = self.lanes & (self.offsets < offset + size) & (self.offsets + self.width > offset)
        if self.bits is None:
            return hit
        wanted = (1 << 8 * min(size, 4)) - 1 << 8 * (offset % 4) & 0xFFFFFFFF
        return hit & (self.bits & np.uint32(wanted) != 0)


def touch_of(access: Access, value: Value, op: str = "", bits: Value = None) -> Touch:
    lanes = within(access.mask, np.True_)
    data = unsigned(plain(value))
    return Touch(access.site, access.memory, access.offsets, access.width, lanes, data, op, bits)


class WriteRecorder(Recorder):
    """Is told of every write that changes memory."""

    _cleared: Value = None

    def written(self, touch: Touch) -> None:
        raise NotImplementedError

    def store(self, access: Access, value: Value) -> None:
        self.written(touch_of(access, value))

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        if update.narrow and update.op == "And":
            # It only makes room for the `Or` that follows, and the two are one store.
            self._cleared = ~plain(update.operand)
        elif update.narrow:
            self.written(touch_of(access, update.operand, bits=self._cleared))
        elif update.wrote.any():
            wrote = spread(access.place(update.wrote), access.shape)
            some = Access(
                access.batch, access.site, access.memory, access.offsets, access.width, wrote
            )
            self.written(touch_of(some, update.operand, update.op))
        return value
