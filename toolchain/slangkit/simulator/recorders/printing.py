"""Keeps the first lines that kernels print, each with its place and its thread."""

from __future__ import annotations

import os

import numpy as np

from slangkit.simulator.events import Observer, Site
from slangkit.simulator.grid import Batch
from slangkit.simulator.messages import Message
from slangkit.simulator.values import Value

MOST_MESSAGES = 200


class Printer(Observer):
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._count = 0

    def begin(self, batch: Batch) -> None:
        self._batch = batch

    def prints(self, site: Site, message: Message, lanes: Value) -> None:
        batch, place = self._batch, site.location
        where = f"{os.path.basename(place.file)}:{place.line}: " if place else ""
        printing = np.flatnonzero(lanes)
        self._count += len(printing)
        for lane in printing[: MOST_MESSAGES - len(self._lines)].tolist():
            thread = batch.grid.name(batch.first_thread + lane)
            self._lines.append(f"{where}{thread}: {message.text(lane)}\n")

    def text(self) -> str:
        more = self._count - len(self._lines)
        rest = f"[printf was called {self._count:,} times; {more:,} are left out]\n" if more else ""
        return "".join(self._lines) + rest
