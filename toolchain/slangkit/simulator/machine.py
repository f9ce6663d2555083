"""Runs one batch: lanes move through the blocks in lockstep, under masks.

Of the blocks that lanes wait at, the first in structured order runs next. Lanes that part ways
therefore meet again at the construct's merge block, and each loop iteration starts together.

Steps write whole registers and ignore the mask. After a block, the machine restores the other
lanes of just those registers that a waiting lane still needs. A loop counter inside
`if (i < n)` thus stays one scalar.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

import numpy as np

from slangkit.core.findings import Finding, SlangkitError
from slangkit.simulator import gaps
from slangkit.simulator.events import BRANCH, Observer, Site
from slangkit.simulator.grid import Batch
from slangkit.simulator.images.memory import SamplerState
from slangkit.simulator.memory import Memory
from slangkit.simulator.program import Block, DecodedKernel
from slangkit.simulator.values import Mask, Unset, Value, blend, within

#: Atomic reads in a row that change nothing, after which lanes are taken to be spinning.
_PATIENCE = 300


class Stalled(Exception):
    """Lanes spin on memory that only a lane held back by lockstep could change."""


class Clock:
    """The time limit. Past it, the run goes on briefly, to see which loop it is stuck in."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._grace = min(0.05 * seconds, 0.25)
        self.deadline = time.monotonic() + seconds - self._grace

    def left(self) -> float:
        return self.deadline + self._grace - time.monotonic()


class Machine:
    def __init__(
        self,
        kernel: DecodedKernel,
        batch: Batch,
        spaces: Mapping[int, Memory | None],
        samplers: Mapping[int, SamplerState],
        observers: Sequence[Observer],
        clock: Clock,
    ) -> None:
        self.kernel, self.batch, self.spaces, self.observers = kernel, batch, spaces, observers
        self.samplers = samplers
        self.mask: Mask = None
        self._clock = clock
        self._waiting: dict[int, Mask] = {}
        self._idle = 0
        self._outermost: Block | None = None

    def run(self) -> None:
        blocks, waiting = self.kernel.blocks, self._waiting
        registers = self.kernel.registers.copy()
        for register, name in self.kernel.built_ins.items():
            registers[register] = self.batch.built_in(name)
        block, needed = blocks[0], 0
        while True:
            if target := self._execute(block, registers, needed):
                if target.index <= block.index and time.monotonic() > self._clock.deadline:
                    self._overrun(target)
                if not waiting or target.index < min(waiting):
                    block = target
                    continue
                self._wait(target, self.mask)
            if not waiting:
                return
            block = blocks[min(waiting)]
            mask = waiting.pop(block.index)
            self.mask = None if not waiting and (mask is None or mask.all()) else mask
            needed = 0
            for index in waiting:
                needed |= blocks[index].needs

    def _execute(self, block: Block, registers: list[Value], needed: int) -> Block | None:
        """Run a block, and give the one that all of its lanes go to next, if there is one."""
        kept = self._keep(block.clobbers & needed, registers) if needed else ()
        try:
            for step in block.steps:
                step(self, registers)
        except gaps.UNFORESEEN as error:
            source = self.kernel.sources[step]
            raise gaps.failed(source.instruction.op, source.site, error) from error
        try:
            for register, old in kept:
                registers[register] = blend(self.mask, registers[register], old)
            if block.selector is not None:
                return self._choose(block, registers[block.selector])
        except gaps.UNFORESEEN as error:
            raise gaps.failed("Branch", block.site, error) from error
        return block.targets[0] if block.targets else None

    def settled(self, site: Site, what: str, value: Value) -> Value:
        """The data of a value that is about to pick a branch or an address."""
        if type(value) is not Unset:
            return value
        for observer in self.observers:
            observer.decides(site, what, value, self.mask)
        return value.data

    def polled(self, changed: bool) -> None:
        """Note an atomic read. Raises `Stalled` if running workgroups apart might end a spin."""
        self._idle = 0 if changed or not self._waiting else self._idle + 1
        if self._idle > _PATIENCE and self.batch.shape[0] > 1:
            raise Stalled

    def _keep(self, bits: int, registers: list[Value]) -> list[tuple[int, Value]]:
        kept = []
        while bits:
            bit = bits.bit_length() - 1
            bits ^= 1 << bit
            register = self.kernel.carried[bit]
            kept.append((register, registers[register]))
        return kept

    def _choose(self, block: Block, selector: Value) -> Block | None:
        """Where all active lanes go. If they part, they are left waiting and this is None."""
        selector = self.settled(block.site, BRANCH, selector)
        if block.cases is None and not selector.ndim:
            return block.targets[0 if selector else 1]
        rest, ways = self.mask, []
        conditions = [selector] if block.cases is None else (selector == c for c in block.cases)
        for target, condition in zip(block.targets, conditions, strict=False):
            taken = within(rest, condition)
            if np.count_nonzero(taken):
                ways.append((target, taken))
                rest = within(rest, ~condition)
                if not np.count_nonzero(rest):
                    break
        else:
            ways.append((block.targets[-1], rest))
        if len(ways) == 1:
            return ways[0][0]
        for target, mask in ways:
            self._wait(target, mask)
        return None

    def _wait(self, block: Block, mask: Mask) -> None:
        there = self._waiting.get(block.index)
        self._waiting[block.index] = mask if there is None else there | mask

    def _overrun(self, header: Block) -> None:
        # Loops inside the endless one turn too; those around it do not.
        if self._outermost is None or header.index < self._outermost.index:
            self._outermost = header
        if self._clock.left() < 0:
            lane = 0 if self.mask is None else int(self.batch.lanes[self._active()][0])
            thread = self.batch.grid.name(self.batch.first_thread + lane)
            site = self._outermost.loop or self._outermost.site
            message = f"{thread} was still in this loop after {self._clock.seconds:g} s"
            hint = "check that the loop can end; if it is only long, raise --timeout"
            raise SlangkitError(Finding("timeout", message, site.location, hint, site.notes))

    def _active(self) -> Value:
        return np.broadcast_to(self.mask, self.batch.shape)
