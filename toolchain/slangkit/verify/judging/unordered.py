"""Outputs whose elements may come in any order, as appended ones do.

Each expected element is moved to where its like was found, and the judge then compares as usual.
Sorting both sides pairs most of them. Rounding can sort near ties differently, so what is left
over is paired by search.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.verify.judging import compare
from slangkit.verify.judging.output import Change, Output

Array = NDArray[Any]

#: A search looks at this many of the unpaired elements, either way from its place in the order.
_WINDOW = 256
#: With this many elements that have no partner, the output is wrong and the search can end.
_MOST_UNPAIRED = 256


def aligned(fields: Sequence[Output]) -> list[Output]:
    """The fields of one buffer, with the expected elements reordered along the first axis."""
    count = fields[0].buffer.shape[0] if fields and fields[0].buffer.shape else 0
    if count < 2 or not all(field.got.size for field in fields):
        return list(fields)
    got_order, wanted_order = _sorted(fields, count)
    partners = np.empty(count, int)
    partners[got_order] = wanted_order
    loose = got_order[_distance(fields, count, got_order, wanted_order) > 0]
    partners[loose] = _search(fields, count, loose, partners[loose])
    return [_reordered(field, partners) for field in fields]


def _sorted(fields: Sequence[Output], count: int) -> tuple[Array, Array]:
    """Both orders. Columns that tell the most elements apart, rounding aside, count first."""
    columns = []
    for field in fields:
        expected = compare.rounded(field.expected, field.dtype).reshape(count, -1)
        for got, wanted in zip(field.got.reshape(count, -1).T, expected.T, strict=True):
            coarse = wanted
            if dtypes.is_float(field.dtype):
                got, wanted = got.astype(np.float64), wanted.astype(np.float64)
                grain = max(field.tolerance.atol, compare.default_for(field.dtype).atol)
                with np.errstate(all="ignore"):
                    coarse = np.rint(wanted / (16 * grain))
            columns.append((np.unique(coarse).size, got, wanted))
    columns.sort(key=lambda column: column[0])
    return np.lexsort([c[1] for c in columns]), np.lexsort([c[2] for c in columns])


def _distance(fields: Sequence[Output], count: int, got: Array, wanted: Array) -> Array:
    """For pairs of rows: how many of their numbers are out of tolerance."""
    distance = np.zeros(wanted.size)
    for field in fields:
        rows, expected = (
            field.got.reshape(count, -1)[got],
            field.expected.reshape(count, -1)[wanted],
        )
        distance += (compare.excess(rows, expected, field.dtype, field.tolerance) > 0).sum(axis=1)
    return distance


def _gap(fields: Sequence[Output], count: int, row: int, wanted: Array) -> Array:
    """How far one row is from each of the expected ones, whatever the tolerance."""
    gap = np.zeros(wanted.size)
    with np.errstate(all="ignore"):
        for field in fields:
            got = field.got.reshape(count, -1)[row].astype(np.float64)
            expected = field.expected.reshape(count, -1)[wanted].astype(np.float64)
            gap += np.nan_to_num(np.abs(got - expected)).sum(axis=1)
    return gap


def _search(fields: Sequence[Output], count: int, rows: Array, candidates: Array) -> Array:
    """A candidate for each row. Both come sorted. A row with no like gets the nearest one."""
    chosen, is_free = np.full(rows.size, -1), np.ones(rows.size, bool)

    def nearest(place: int) -> tuple[int, bool] | None:
        start = max(0, place - _WINDOW)
        near = np.flatnonzero(is_free[start : place + _WINDOW]) + start
        if not near.size:
            return None
        wanted = candidates[near]
        distance = _distance(fields, count, np.full(near.size, rows[place]), wanted)
        best = np.lexsort([_gap(fields, count, rows[place], wanted), distance])[0]
        return int(near[best]), bool(distance[best] == 0)

    unpaired: list[int] = []
    for place in range(rows.size):
        found = nearest(place)
        if found and found[1]:
            chosen[place], is_free[found[0]] = found[0], False
        else:
            unpaired.append(place)
        if len(unpaired) >= _MOST_UNPAIRED:
            break
    for place in unpaired:
        if found := nearest(place):
            chosen[place], is_free[found[0]] = found[0], False
    chosen[chosen < 0] = np.flatnonzero(is_free)
    paired: Array = candidates[chosen]
    return paired


def _reordered(field: Output, partners: Array) -> Output:
    def moved(flat: Array) -> Array:
        rows: Array = flat.reshape(partners.size, -1)[partners]
        return rows.reshape(-1)

    def ask(change: Change) -> Array:
        assert field.ask
        again = field.ask(change)
        # Other inputs may make the reference keep other elements, which tells nothing of these.
        return moved(again if again.size == field.expected.size else field.expected)

    return replace(field, expected=moved(field.expected), ask=ask if field.ask else None)
