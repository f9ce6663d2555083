"""Runs dispatches over memory, batch by batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from slangkit.core.findings import Finding, SlangkitError
from slangkit.simulator.addresses import NULL_SPACE
from slangkit.simulator.events import Observer
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.images.memory import ImageMemory, SamplerState
from slangkit.simulator.machine import Clock, Machine
from slangkit.simulator.memory import Memory, SharedMemory
from slangkit.simulator.program import DecodedKernel


@dataclass(frozen=True)
class BoundKernel:
    kernel: DecodedKernel
    groups: tuple[int, ...]
    #: What is bound, slot by slot, at each descriptor set and binding. None is the push constants.
    bound: Mapping[tuple[int, int] | None, Sequence[Memory | None]]
    samplers: Mapping[tuple[int, int] | None, Sequence[SamplerState]] = field(default_factory=dict)
    #: What pointers can reach, by the region that holds its addresses.
    regions: Mapping[int, Memory] = field(default_factory=dict)


def run(dispatch: BoundKernel, observers: Sequence[Observer], clock: Clock, apart: bool) -> None:
    """Raises a `timeout` finding, or `Stalled` if it should be tried with workgroups `apart`."""
    kernel = dispatch.kernel
    grid = Grid(dispatch.groups, kernel.workgroup_size, kernel.subgroup_size)
    run_grid(dispatch, grid, observers, clock, apart)


def run_grid(
    dispatch: BoundKernel, grid: Grid, observers: Sequence[Observer], clock: Clock, apart: bool
) -> None:
    """As `run`, over threads that the caller has laid out."""
    kernel, samplers = dispatch.kernel, _samplers(dispatch)
    for observer in observers:
        observer.learn(kernel.causes)
        observer.launch(grid)
    for batch in grid.batches(1 if apart else kernel.batch_lanes):
        if clock.left() < 0:
            done = f"{batch.first_group} of {grid.group_count} workgroups"
            message = f"the simulator ran only {done} in {clock.seconds:g} s"
            raise SlangkitError(Finding("timeout", message, hint="raise --timeout"))
        for observer in observers:
            observer.begin(batch)
        with np.errstate(all="ignore"):
            Machine(kernel, batch, _spaces(dispatch, batch), samplers, observers, clock).run()
        for observer in observers:
            observer.end(batch)


def _samplers(dispatch: BoundKernel) -> dict[int, SamplerState]:
    samplers: dict[int, SamplerState] = {}
    for number, variable in enumerate(dispatch.kernel.variables):
        samplers.update(enumerate(dispatch.samplers.get(variable.place, ()), number << 32))
    return samplers


def _spaces(dispatch: BoundKernel, batch: Batch) -> dict[int, Memory | None]:
    """None stands for a slot that holds nothing of use to its variable."""
    spaces: dict[int, Memory | None] = {NULL_SPACE + n: one for n, one in dispatch.regions.items()}
    for number, variable in enumerate(dispatch.kernel.variables):
        if variable.storage == "Workgroup":
            spaces[number << 32] = SharedMemory(variable.name, variable.layout, batch.shape[0])
            continue
        takes_images = variable.storage == "UniformConstant"
        for space, memory in enumerate(dispatch.bound.get(variable.place, ()), number << 32):
            spaces[space] = memory if takes_images or not isinstance(memory, ImageMemory) else None
    return spaces
