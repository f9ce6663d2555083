"""Finds the threads that store to some cells, and the lines at which they do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slangkit.simulator.drawing.stages import StageGrid
from slangkit.simulator.events import IN_MODULE
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.observations import Observations
from slangkit.simulator.recorders.touches import Touch, WriteRecorder
from slangkit.simulator.traces import Cell, Stores, Thread, TracedStore

MOST_STORES = 4


class StoreRecorder(WriteRecorder):
    def __init__(self, cells: Sequence[Cell]) -> None:
        self._stores = dict.fromkeys(cells, Stores())
        self._grids: list[Grid] = []

    def launch(self, grid: Grid) -> None:
        self._grids.append(grid)

    def begin(self, batch: Batch) -> None:
        self._batch = batch

    def written(self, touch: Touch) -> None:
        for cell, stores in self._stores.items():
            if cell.buffer != touch.memory.name or touch.memory.shared:
                continue
            hit = touch.covering(cell.offset, cell.size)
            if hit.any():
                by_lane = hit.any(axis=0) if hit.ndim > 2 else hit
                lanes = np.flatnonzero(np.broadcast_to(by_lane, self._batch.shape))
                made = [self._store(touch, lane) for lane in lanes[-MOST_STORES:].tolist()]
                latest = (*stores.latest, *made)[-MOST_STORES:]
                self._stores[cell] = Stores(stores.count + len(lanes), latest)

    def _store(self, touch: Touch, lane: int) -> TracedStore:
        grid, number, site = self._batch.grid, self._batch.first_thread + lane, touch.site
        name, thread, output = grid.name(number), Thread(len(self._grids) - 1, number), None
        if isinstance(grid, StageGrid) and (shaded := grid.fragments):
            order = next(order for order, one in enumerate(self._grids) if one is shaded.grid)
            thread, output = Thread(order, int(shaded.threads[number])), shaded.location
        calls = tuple(note for note in site.notes if note.message != IN_MODULE)
        return TracedStore(thread, name, site.location, calls, bool(touch.op), output)

    def report(self, so_far: Observations) -> Observations:
        return replace(so_far, stores=dict(self._stores))
