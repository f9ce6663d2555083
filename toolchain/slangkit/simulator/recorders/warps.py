"""What an access costs on an NVIDIA GPU, from the addresses of each warp's 32 lanes.

The arrays here have a row for each warp, in which a lane that takes no part has the offset -1.
Each access is of 1 to 16 bytes, and lies at a multiple of its size.
"""

from __future__ import annotations

import numpy as np

from slangkit.simulator.observations import WARP
from slangkit.simulator.values import Value

SECTOR_BYTES = 32
#: Shared memory has 32 banks of one word. In one pass it serves a word from each.
_WORD, _PASS_BYTES = 4, 128


def by_warp(offsets: Value, lanes: Value, threads: int) -> Value:
    """From lane values, with as many workgroups as differ."""
    shape = np.broadcast_shapes(offsets.shape, lanes.shape, (1, threads))
    padded = np.full((*shape[:-1], -(-threads // WARP) * WARP), -1, np.int64)
    padded[..., :threads] = np.where(lanes, offsets, -1)
    return padded.reshape(*shape[:-2], -1, WARP)


def _distinct(numbers: Value) -> tuple[Value, Value]:
    """Each row in order, and marks on the first of each number in it."""
    ordered = np.sort(numbers, axis=-1)
    is_first = ordered >= 0
    is_first[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    return ordered, is_first


def sectors(offsets: Value, size: int) -> tuple[int, int]:
    """How many sectors the warps ask for, and the fewest that could hold the same bytes."""
    asked = np.count_nonzero(_distinct(offsets // SECTOR_BYTES)[1])
    useful = _distinct(offsets)[1].sum(axis=-1) * size
    return int(asked), int((-(-useful // SECTOR_BYTES)).sum())


def bank_conflicts(offsets: Value, size: int, is_load: bool) -> int:
    """The passes that the warps take, beyond those that accesses of this size always take.

    Accesses of 8 bytes are served by half warps, and those of 16 by quarters. Where a warp's
    lanes load in pairs, each pair needs one lane's worth, and twice as many are served at once.
    """
    unit = max(size, _WORD)
    units, lanes = offsets // unit, _PASS_BYTES // unit
    if lanes == WARP or not is_load:
        return _conflicts(units, lanes, lanes)
    paired = _are_paired(units, 1) | _are_paired(units, 2)
    return _conflicts(units[paired], 2 * lanes, lanes) + _conflicts(units[~paired], lanes, lanes)


def _are_paired(units: Value, distance: int) -> Value:
    partners = units[:, np.arange(WARP) ^ distance]
    return ((units == partners) | (units < 0) | (partners < 0)).all(axis=1)


def _conflicts(units: Value, lanes: int, banks: int) -> int:
    """Lanes that want the same unit share it. Others in the same bank wait their turn."""
    ordered, is_first = _distinct(units.reshape(-1, lanes))
    places = np.arange(len(ordered))[:, None] * banks + ordered % banks
    wanted = np.bincount(places[is_first], minlength=len(ordered) * banks)
    passes = wanted.reshape(-1, banks).max(axis=1, initial=1)
    return int((passes - 1).sum())
