"""The buffers that a device gave back, turned into findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Finding, Location, Note
from slangkit.core.text import counted
from slangkit.devices.protocol import Buffer
from slangkit.manifest.model import Tolerance
from slangkit.spirv.types import round_up
from slangkit.verify.cases.inputs import bits, elements, poison
from slangkit.verify.judging import compare
from slangkit.verify.results import WrongMap

Array = NDArray[Any]

#: Arrays up to this size are shown whole.
_SHOWN = 16
_MAP_CELLS = 64


def _element(buffer: Buffer, flat_index: int) -> str:
    index = np.unravel_index(flat_index, buffer.shape or (1,))
    return f"{buffer.name}[{', '.join(map(str, index))}]"


def _text(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(_text(np.asarray(item)) for item in array)}]"
    return str(array[()])


def side_effects(buffer: Buffer, after: Array, place: Location) -> Iterator[Finding]:
    """Writes to an input, and writes past any buffer's end."""
    width, padded = dtypes.size(buffer.dtype), round_up(buffer.size, 4)
    if buffer.role == "in":
        was, now = elements(buffer).reshape(-1), elements(buffer, after).reshape(-1)
        if (changed := np.flatnonzero(bits(was) != bits(now))).size:
            first = changed[0]
            yield Finding(
                "input-modified",
                f"the kernel changed {counted(changed.size, 'element')} of the input "
                f"'{buffer.name}'; {_element(buffer, first)} was {was[first]!s}, "
                f"and is {now[first]!s}",
                place,
                "if it is meant to, give the buffer `role: inout`",
            )
    if (stray := np.flatnonzero(buffer.data[padded:] != after[padded : buffer.data.size])).size:
        indices = np.unique((stray + padded) // width)
        yield Finding(
            "out-of-bounds",
            f"the kernel wrote {counted(indices.size, 'element')} past the end of '{buffer.name}', "
            f"which has {buffer.size // width:,}; the first is element {indices[0]:,}",
            place,
            "threads round up to whole workgroups, so check each index; `-d sim` shows the line",
        )


def judge_output(
    buffer: Buffer,
    after: Array,
    expected: Array,
    tolerance: Tolerance,
    inputs: Mapping[str, Buffer],
    place: Location,
    slack: Array | None = None,
) -> tuple[list[Finding], WrongMap | None]:
    got = elements(buffer, after)
    excess = compare.excess(got, expected, buffer.dtype, tolerance, slack).reshape(-1)
    wrong = excess > 0
    if not wrong.any():
        return [], None
    unwritten = wrong & (bits(got.reshape(-1)) == poison(buffer.dtype)) & (buffer.role == "out")
    findings = [unwritten_finding(buffer, unwritten, place)] if unwritten.any() else []
    if (mismatched := wrong & ~unwritten).any():
        worst = int(np.argmax(np.where(mismatched, excess, 0)))
        is_float = dtypes.is_float(buffer.dtype)
        shown = (
            compare.rounded(expected, buffer.dtype)
            if is_float or expected.dtype.kind in "biu"
            else expected
        )
        count = int(mismatched.sum())
        message = (
            f"{count:,} of {counted(got.size, 'element')} of '{buffer.name}' "
            f"{'is wrong:' if count == 1 else 'are wrong; the worst,'} {_element(buffer, worst)}"
            f"{'' if count == 1 else ','} is {got.flat[worst]!s}, expected {shown.flat[worst]!s} "
            f"(tolerance: {tolerance})"
        )
        findings.append(
            Finding("mismatch", message, place, notes=_small_arrays(got, shown, inputs))
        )
    return findings, _wrong_map(buffer, wrong)


def unwritten_finding(buffer: Buffer, unwritten: Array, place: Location) -> Finding:
    return Finding(
        "unwritten",
        f"the kernel never wrote {int(unwritten.sum()):,} of {counted(unwritten.size, 'element')} "
        f"of '{buffer.name}'; the first is {_element(buffer, int(np.argmax(unwritten)))}",
        place,
        "check the dispatch's size; a buffer that is added to needs `role: inout` and a `fill`",
    )


def _small_arrays(got: Array, expected: Array, inputs: Mapping[str, Buffer]) -> tuple[Note, ...]:
    if got.size > _SHOWN:
        return ()
    arrays = {n: elements(b) for n, b in inputs.items() if b.role in ("in", "inout") and b.shape}
    rows = [(f"{name} =", array) for name, array in arrays.items() if array.size <= _SHOWN]
    rows += [("expected", expected), ("got", got)]
    width = max(len(label) for label, _ in rows)
    return tuple(Note(f"{label:<{width}} {_text(array)}") for label, array in rows)


def _wrong_map(buffer: Buffer, wrong: Array) -> WrongMap:
    grid = wrong.reshape(-1, buffer.shape[-1] if buffer.shape else 1)
    steps = [-(-length // _MAP_CELLS) for length in grid.shape]
    counts, totals = grid.astype(np.float32), np.ones(grid.shape, np.float32)
    for axis, step in enumerate(steps):
        starts = np.arange(0, grid.shape[axis], step)
        counts, totals = (np.add.reduceat(part, starts, axis) for part in (counts, totals))
    shares = np.ceil(counts.astype(np.float64) / totals * 100) / 100
    return WrongMap(
        buffer.name, buffer.shape, (steps[0], steps[1]), tuple(map(tuple, shares.tolist()))
    )
