"""A source file with figures beside its lines, as coverage and profiles show it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["", "good", "doubtful", "bad"]


@dataclass(frozen=True)
class Annotation:
    cells: tuple[str, ...]
    tone: Tone = ""


@dataclass(frozen=True)
class Listing:
    file: str
    summary: str
    columns: tuple[str, ...]
    #: By line number. A line that has no code has none.
    annotations: Mapping[int, Annotation]


@dataclass(frozen=True)
class Listings:
    """A section of the HTML report."""

    title: str
    about: str
    files: Sequence[Listing]
