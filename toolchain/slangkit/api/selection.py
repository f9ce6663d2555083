"""Choosing kernels by the keywords of `find` and `kernel`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from slangkit.core.findings import suggest, usage_error
from slangkit.registry.query import NamedKernel, Selection

Globs = str | float | Sequence[str | float]


def selection_of(globs: Mapping[str, Any]) -> Selection:
    def texts(given: Any) -> list[str]:
        return [str(one) for one in (given if isinstance(given, (list, tuple)) else [given])]

    wanted = dict(globs)
    # Anything but a dict selects by an attribute that happens to be named `exclude`.
    excluded = wanted.pop("exclude") if isinstance(globs.get("exclude"), Mapping) else {}
    return Selection(
        # An empty list allows nothing, where `Selection` would take it for no condition.
        {key: texts(given) or [""] for key, given in wanted.items()},
        {key: texts(given) for key, given in excluded.items()},
    )


def the_one(
    found: Sequence[NamedKernel], named: Sequence[NamedKernel], name: str, selection: Selection
) -> NamedKernel:
    """`found` are those of the `named` kernels that the selection includes."""
    if len(found) != 1:
        what = f"{len(found) or 'no'} kernels match '{name}'"
        ids = suggest("", (kernel.id for kernel in found or named))
        raise usage_error(f"{what} with {selection}" if selection else what, hint=ids)
    return found[0]
