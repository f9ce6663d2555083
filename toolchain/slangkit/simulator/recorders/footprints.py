"""Records how far each buffer and image is touched, and stops a run that does too much work.

A stray access counts too, so a caller that had to guess a size learns what it should have been.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slangkit.core.findings import Finding, SlangkitError
from slangkit.simulator.events import Access, Site, Update
from slangkit.simulator.images.memory import ImageMemory, TexelIndex
from slangkit.simulator.memory import Memory
from slangkit.simulator.observations import Footprint, Observations
from slangkit.simulator.program import Block, DecodedKernel, Registers, Step
from slangkit.simulator.recorders.recorder import Recorder
from slangkit.simulator.values import Value

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: A stray access beyond these is taken for a wild one, and not for a sign of a larger resource.
_FARTHEST_BYTE = 1 << 24
_FARTHEST_TEXEL = np.array([4096, 4096, 256, 64, 8])
#: An instruction on this many lanes takes about twice as long as on one.
_LANES_PER_STEP = 1024


class _Touched:
    def __init__(self, memory: Memory) -> None:
        self.end, self.is_read = 0, False
        self.texels = np.zeros(len(TexelIndex._fields), np.int64)
        self.written: Value = None
        self._memory = memory

    def note(self, access: Access) -> None:
        offsets = access.offsets if access.mask is None else access.pick(access.offsets)
        self.end = max(self.end, int(offsets.max()) + access.width)
        if isinstance(image := self._memory, ImageMemory):
            width, height, depth = image.shape.size
            axes = (image.shape.layers, depth, height, width)
            numbers = np.ravel(offsets // image.element_bytes)
            layer, z, y, x = np.unravel_index(numbers[numbers < np.prod(axes)], axes)
            self.reach(np.stack([x, y, z, layer, np.zeros_like(x)]))
            if numbers.max() >= np.prod(axes):
                self.texels = np.maximum(
                    self.texels, [*image.shape.size, axes[0], image.shape.mips]
                )

    def write(self, access: Access) -> None:
        if self.written is None:
            self.written = np.zeros(self._memory.row_bytes, bool)
        self.written.reshape(-1, access.width)[access.flat()[0]] = True

    def reach(self, texels: Value) -> None:
        """`texels` has a column for each, with the fields of a `TexelIndex`."""
        if texels.size:
            self.texels = np.maximum(self.texels, texels.max(axis=1) + 1)

    def footprint(self) -> Footprint:
        written = 0 if self.written is None else int(np.count_nonzero(self.written))
        return Footprint(self.end, written, self.is_read, tuple(self.texels.tolist()))


class FootprintRecorder(Recorder):
    def __init__(self, most_work: int | None) -> None:
        self._touched: dict[Memory, _Touched] = {}
        self._work, self._most_work = 0, most_work

    def steps(self, kernel: DecodedKernel, block: Block) -> list[Step]:
        cost = len(block.steps) + 1

        def count(machine: Machine, _: Registers) -> None:
            self._work += cost * (1 + machine.batch.lanes.size // _LANES_PER_STEP)
            if block.loop and self._most_work and self._work > self._most_work:
                message = f"the run was stopped in this loop, after {self._work:,} instructions"
                raise SlangkitError(Finding("timeout", message, block.loop.location))

        return [count, *block.steps]

    def report(self, so_far: Observations) -> Observations:
        found = {memory.name: touched.footprint() for memory, touched in self._touched.items()}
        return replace(so_far, footprints=found, work=self._work)

    def load(self, access: Access, value: Value) -> Value:
        if not access.memory.shared:
            touched = self._of(access.memory)
            touched.note(access)
            touched.is_read = True
        return value

    def store(self, access: Access, value: Value) -> None:
        if not access.memory.shared:
            touched = self._of(access.memory)
            touched.note(access)
            touched.write(access)

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        self.store(access, value)
        return self.load(access, value)

    def stray_offset(self, site: Site, memory: Memory, offsets: Value, lanes: Value) -> None:
        near = lanes & (offsets >= 0) & (offsets < _FARTHEST_BYTE)
        if not memory.shared and near.any():
            touched = self._of(memory)
            touched.end = max(touched.end, int(np.where(near, offsets, 0).max()) + 1)

    def stray_texel(self, site: Site, image: ImageMemory, texel: TexelIndex, lanes: Value) -> None:
        lanes, *axes = np.broadcast_arrays(lanes, *texel)
        texels = np.stack([axis[lanes] for axis in axes])
        texels = texels[:, ((texels >= 0) & (texels < _FARTHEST_TEXEL[:, None])).all(axis=0)]
        # A texel of a smaller level asks for that much more of the first.
        texels[:3] = ((texels[:3] + 1) << texels[4]) - 1
        self._of(image).reach(texels)

    def _of(self, memory: Memory) -> _Touched:
        if memory not in self._touched:
            self._touched[memory] = _Touched(memory)
        return self._touched[memory]
