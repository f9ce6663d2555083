"""What all recorders share."""

from __future__ import annotations

from slangkit.simulator.events import Observer
from slangkit.simulator.observations import Observations
from slangkit.simulator.program import Block, DecodedKernel, Step


class Recorder(Observer):
    def steps(self, kernel: DecodedKernel, block: Block) -> list[Step]:
        """The block's steps, with any of the recorder's own among them."""
        return block.steps

    def report(self, so_far: Observations) -> Observations:
        """Add what it has recorded."""
        raise NotImplementedError
