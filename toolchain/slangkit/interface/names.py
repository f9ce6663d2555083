"""Names that are unique within an Interface."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count


class Names:
    """The first to claim a name gets it. Its namesakes become `name_2`, `name_3` and so on."""

    def __init__(self, spoken_for: Iterable[str] = ()) -> None:
        """No namesake gets a name in `spoken_for`, so its owner can claim it later."""
        self._spoken_for = set(spoken_for)
        self._claimed: set[str] = set()

    def claim(self, name: str) -> str:
        if name in self._claimed:
            numbered = (f"{name}_{number}" for number in count(2))
            name = next(n for n in numbered if n not in self._claimed and n not in self._spoken_for)
        self._claimed.add(name)
        return name
