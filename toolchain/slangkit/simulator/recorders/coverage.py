"""Counts the threads that go through each block, and that leave it by each way."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slangkit.simulator.observations import Coverage, Observations
from slangkit.simulator.program import Block, DecodedKernel, Registers, Step
from slangkit.simulator.recorders.recorder import Recorder
from slangkit.simulator.values import Mask, plain, within

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine


class _Tally:
    def __init__(self, block: Block) -> None:
        self.block, self.entered = block, 0
        #: By target. The last way is that of all the threads which took no other.
        self.taken = [0] * len(block.targets)


class CoverageRecorder(Recorder):
    def __init__(self) -> None:
        self._tallies: dict[DecodedKernel, list[_Tally]] = {}

    def steps(self, kernel: DecodedKernel, block: Block) -> list[Step]:
        tally = _Tally(block)
        self._tallies.setdefault(kernel, []).append(tally)

        def enter(machine: Machine, _: Registers) -> None:
            tally.entered += _count(machine, machine.mask)

        def leave(machine: Machine, r: Registers) -> None:
            left = _count(machine, machine.mask)
            if block.selector is not None:
                selector = plain(r[block.selector])
                conditions = (
                    [selector] if block.cases is None else [selector == c for c in block.cases]
                )
                for index, condition in enumerate(conditions):
                    count = _count(machine, within(machine.mask, condition))
                    tally.taken[index] += count
                    left -= count
            tally.taken[-1] += left

        return [enter, *block.steps, leave] if block.targets else [enter, *block.steps]

    def report(self, so_far: Observations) -> Observations:
        parts = (_coverage(kernel, tallies) for kernel, tallies in self._tallies.items())
        return replace(so_far, coverage=Coverage.merged(parts))


def _count(machine: Machine, mask: Mask) -> int:
    batch = machine.batch
    if batch.helpers is not None:
        mask = within(mask, ~batch.helpers)
    if mask is None:
        return int(batch.lanes.size)
    return int(np.count_nonzero(mask) * (batch.lanes.size // mask.size))


def _coverage(kernel: DecodedKernel, tallies: list[_Tally]) -> Coverage:
    entered: Counter[int] = Counter()
    taken: Counter[tuple[int, int]] = Counter()
    for tally in tallies:
        block = tally.block
        for stretch in block.stretches:
            entered[stretch] += tally.entered
        for index, count in enumerate(tally.taken):
            taken[block.label, index] += count
            for stretch in block.skipped[index]:
                entered[stretch] += count
    return kernel.source_map.coverage(entered, taken)
