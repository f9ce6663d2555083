"""A guess at the files that a compile will ask for, to send along to a worker that has no disk.

`settle` makes any guess right in the end, at the cost of one more compile for each level of
imports that the guess lacks. Sources in one folder tend to import the same modules.
"""

from __future__ import annotations

import os

from slangkit.compiler.sources import Inputs, Tree, answer
from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk

#: A guess draws on this many of a folder's latest compiles.
_REMEMBERED = 8


class Forecast:
    def __init__(self, tree: Tree, disk: Disk) -> None:
        self._tree, self._disk = tree, disk
        self._latest: dict[str, list[Inputs]] = {}

    def inputs(self, unit: Unit) -> Inputs:
        guessed: Inputs = {}
        for earlier in self._latest.get(unit.folder, ()):
            guessed |= earlier
        source = os.path.basename(unit.source)
        guessed[source] = answer(source, unit, self._tree, self._disk)
        return guessed

    def learn(self, unit: Unit, inputs: Inputs) -> None:
        source = os.path.basename(unit.source)
        shared = {question: got for question, got in inputs.items() if question != source}
        latest = self._latest.get(unit.folder, [])
        if shared not in latest:
            self._latest[unit.folder] = [*latest, shared][-_REMEMBERED:]
