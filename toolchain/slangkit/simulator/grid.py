"""The threads of a dispatch, and the batches in which they run."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from slangkit.simulator.drawing.choices import DrawChoices
from slangkit.simulator.values import Mask, Value, spread


def _coordinates(index: Value, extent: tuple[int, ...]) -> tuple[Value, ...]:
    return index % extent[0], index // extent[0] % extent[1], index // (extent[0] * extent[1])


@dataclass(frozen=True)
class Grid:
    """A thread's number is its workgroup's number times `threads`, plus its index there."""

    groups: tuple[int, ...]
    workgroup_size: tuple[int, ...]
    subgroup_size: int
    #: False in a draw, whose threads cannot wait for each other.
    has_barriers: ClassVar[bool] = True

    @cached_property
    def threads(self) -> int:
        """In one workgroup."""
        return math.prod(self.workgroup_size)

    @cached_property
    def subgroups(self) -> int:
        """In one workgroup. The last may be short."""
        return -(-self.threads // self.subgroup_size)

    @property
    def group_count(self) -> int:
        return math.prod(self.groups)

    def batches(self, lanes: int) -> Iterator[Batch]:
        step = max(1, lanes // self.threads)
        for first in range(0, self.group_count, step):
            yield Batch(self, first, min(step, self.group_count - first))

    def name(self, thread: int) -> str:
        group, local = divmod(thread, self.threads)
        return f"thread {_place(local, self.workgroup_size)} of {self.group_name(group)}"

    def group_name(self, group: int) -> str:
        return f"workgroup {_place(group, self.groups)}"


def _place(index: int, extent: tuple[int, ...]) -> str:
    axes = 3 if extent[2] > 1 else 2 if extent[1] > 1 else 1
    return str(index) if axes == 1 else str(_coordinates(index, extent)[:axes])


class Batch:
    """Whole workgroups that run in lockstep. A lane is a thread's index within the batch."""

    def __init__(self, grid: Grid, first_group: int, groups: int) -> None:
        self.grid = grid
        self.first_group = first_group
        self.first_thread = first_group * grid.threads
        self.shape = (groups, grid.threads)
        self.lanes = np.arange(groups * grid.threads).reshape(self.shape)
        #: Each lane's workgroup within the batch, and its index within that workgroup.
        self.rows = np.arange(groups).reshape(-1, 1)
        self.columns = np.arange(grid.threads).reshape(1, -1)
        #: In a fragment shader: the lanes that run only so that their quads have derivatives.
        self.helpers: Mask = None
        self.choices = DrawChoices()
        self.is_last = first_group + groups == grid.group_count

    @cached_property
    def first_row(self) -> Batch:
        return Batch(self.grid, self.first_group, 1)

    def by_subgroup(self, value: Value) -> Value:
        """A value of shape (..., G, T) as (..., G, subgroups, subgroup size), padded with zeros."""
        grid = self.grid
        outer = value.shape[:-1] or (1,)
        padded = grid.subgroups * grid.subgroup_size
        if padded == grid.threads:
            full = spread(value, (*outer, padded))
        else:
            full = np.zeros((*outer, padded), value.dtype)
            full[..., : grid.threads] = value
        return full.reshape(*outer, grid.subgroups, grid.subgroup_size)

    def by_thread(self, value: Value) -> Value:
        """The inverse of `by_subgroup`. A last axis of one serves its whole subgroup."""
        grid, outer = self.grid, value.shape[:-2]
        full = spread(value, (*outer, grid.subgroups, grid.subgroup_size))
        return full.reshape(*outer, -1)[..., : grid.threads]

    def active(self, mask: Mask) -> Value:
        """A mask by subgroup."""
        return self.by_subgroup(np.True_ if mask is None else mask)

    def built_in(self, name: str) -> Value:
        grid, word = self.grid, np.uint32
        local = self.columns.astype(word)
        group = (self.rows + self.first_group).astype(word)
        lane = local % word(grid.subgroup_size)
        if name in _LANE_MASKS:
            bits = np.arange(128)
            chosen = _LANE_MASKS[name](bits, lane[..., None]) & (bits < grid.subgroup_size)
            words = np.packbits(chosen, axis=-1, bitorder="little").view(word)
            return tuple(words[..., i].copy() for i in range(4))
        local_id = tuple(map(_narrowed, _coordinates(local, grid.workgroup_size)))
        group_id = tuple(map(_narrowed, _coordinates(group, grid.groups)))
        if name == "GlobalInvocationId":
            axes = zip(group_id, grid.workgroup_size, local_id, strict=True)
            return tuple(g * word(size) + t for g, size, t in axes)
        return {
            "DeviceIndex": word(0),
            "NumWorkgroups": tuple(map(word, grid.groups)),
            "WorkgroupSize": tuple(map(word, grid.workgroup_size)),
            "WorkgroupId": group_id,
            "LocalInvocationId": local_id,
            "LocalInvocationIndex": _narrowed(local),
            "SubgroupSize": word(grid.subgroup_size),
            "NumSubgroups": word(grid.subgroups),
            "SubgroupId": _narrowed(local // word(grid.subgroup_size)),
            "SubgroupLocalInvocationId": _narrowed(lane),
        }[name]


_LANE_MASKS = {
    "SubgroupEqMask": np.equal,
    "SubgroupGeMask": np.greater_equal,
    "SubgroupGtMask": np.greater,
    "SubgroupLeMask": np.less_equal,
    "SubgroupLtMask": np.less,
}
#: What `Batch.built_in` can give.
BUILT_INS = {
    *("GlobalInvocationId", "LocalInvocationId", "LocalInvocationIndex", "DeviceIndex"),
    *("NumWorkgroups", "WorkgroupSize", "WorkgroupId"),
    *("NumSubgroups", "SubgroupSize", "SubgroupId", "SubgroupLocalInvocationId"),
    *_LANE_MASKS,
}


def _narrowed(value: Value) -> Value:
    first = value.flat[0]
    return first if (value == first).all() else value
