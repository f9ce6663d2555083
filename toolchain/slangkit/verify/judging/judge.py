"""The buffers that a device gave back, turned into findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import addresses, dtypes
from slangkit.core.findings import Finding, Location, Note
from slangkit.core.text import counted
from slangkit.devices.protocol import Buffer
from slangkit.simulator.traces import Cell, Stores
from slangkit.spirv.types import round_up
from slangkit.verify.cases.cells import cell_of
from slangkit.verify.cases.images import ImageBuffer
from slangkit.verify.cases.inputs import bits, elements, poison
from slangkit.verify.cases.records import FieldBuffer, split
from slangkit.verify.judging import compare, rounding, small_values
from slangkit.verify.judging.images import ImageOutput, texel_name
from slangkit.verify.judging.output import Circumstances, Output
from slangkit.verify.judging.pictures import pictures_of
from slangkit.verify.results import WrongMap

Array = NDArray[Any]

#: Arrays up to this size are shown whole.
_SHOWN = 16
_MAP_CELLS = 64


def element_name(buffer: Buffer, flat_index: int) -> str:
    if isinstance(buffer, ImageBuffer):
        return texel_name(buffer, flat_index)
    if isinstance(buffer, FieldBuffer):
        return buffer.element(flat_index)
    index = np.unravel_index(flat_index, buffer.shape or (1,))
    return f"{buffer.name}[{', '.join(map(str, index))}]"


def _tally(buffer: Buffer, marked: Array) -> tuple[int, int, str]:
    """How many are marked, of how many, and the word for one. An image counts whole texels."""
    if not isinstance(buffer, ImageBuffer):
        return int(marked.sum()), marked.size, "element"
    texels = marked.reshape(-1, buffer.shape[-1]).any(axis=1)
    return int(texels.sum()), texels.size, "texel"


def _text(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(_text(np.asarray(item)) for item in array)}]"
    return str(array[()])


def side_effects(buffer: Buffer, after: Array, place: Location) -> Iterator[Finding]:
    """Writes to an input, and writes past any buffer's end."""
    width = buffer.packing.stride if buffer.packing else dtypes.size(buffer.dtype)
    padded = round_up(buffer.size, 4)
    if buffer.role == "in":
        for before, later in zip(split(buffer), split(replace(buffer, data=after)), strict=True):
            yield from _changes(before, later, place)
    if (stray := np.flatnonzero(buffer.data[padded:] != after[padded : buffer.data.size])).size:
        indices = np.unique((stray + padded) // width)
        yield Finding(
            "out-of-bounds",
            f"the kernel wrote {counted(indices.size, 'element')} past the end of '{buffer.name}', "
            f"which has {buffer.size // width:,}; the first is element {indices[0]:,}",
            place,
            "threads round up to whole workgroups, so check each index; `-d sim` shows the line",
        )


def _changes(before: Buffer, after: Buffer, place: Location) -> Iterator[Finding]:
    was, now = elements(before).reshape(-1), elements(after).reshape(-1)
    if (changed := bits(was) != bits(now)).any():
        first, (count, _, unit) = int(np.argmax(changed)), _tally(before, changed)
        yield Finding(
            "input-modified",
            f"the kernel changed {counted(count, unit)} of the input "
            f"'{before.name}'; {element_name(before, first)} was {was[first]!s}, "
            f"and is {now[first]!s}",
            place,
            "if it is meant to, give the buffer `role: inout`",
        )


def wrong_length(buffer: Buffer, counter: int, expected: int, place: Location) -> Finding:
    message = (
        f"the counter of '{buffer.name}' ends at {counter:,}, "
        f"but the reference gives {counted(expected, 'element')}"
    )
    hint = "a reference gives only the elements that are counted, unless there is `order: fixed`"
    return Finding("mismatch", message, place, hint)


def judge_output(
    output: Output, circumstances: Circumstances
) -> tuple[list[Finding], WrongMap | None]:
    """Compare one output with what is expected of it."""
    place = circumstances.place
    wrong = output.wrong()
    unwritten = _unwritten(output, wrong, circumstances)
    findings = [unwritten_finding(output.buffer, unwritten, place)] if unwritten.any() else []
    mismatched = wrong & ~unwritten
    if circumstances.is_drawn and mismatched.any():
        mismatched[rounding.excused(output, mismatched, circumstances)] = False
    if mismatched.any():
        findings.append(_mismatch(output, mismatched, circumstances, output.rule))
    elif not findings and not (output.stated or output.default) and dtypes.is_float(output.dtype):
        mismatched[small_values.grossly_wrong(output, circumstances)] = True
        if mismatched.any():
            rule = f"{small_values.GROSS:.0%}, for values this small"
            finding = _mismatch(output, mismatched, circumstances, rule)
            hint = "if errors of this size do not matter, give the test a `tolerance` with an atol"
            findings.append(replace(finding, hint=hint))
    wrong_map = _wrong_map(output, mismatched | unwritten) if findings else None
    if not circumstances.is_drawn and _passes_zeros(output):
        findings.append(_loose_tolerance(output, place))
    # When the simulator is the reference, what the kernel leaves unwritten is expected as NaN.
    is_explained = circumstances.is_drawn or unwritten.all()
    if not is_explained and _expects_only_nan(output, circumstances):
        findings.append(_only_nan(output, place))
    return findings, wrong_map


def _unwritten(output: Output, wrong: Array, circumstances: Circumstances) -> Array:
    """Which elements the kernel left alone, where a value was expected of it."""
    if output.buffer.role != "out":
        return np.zeros_like(wrong)
    held: Array = bits(output.got) == poison(output.dtype)
    if not dtypes.is_float(output.dtype):
        held &= wrong
    elif (held & ~wrong).any():
        # The reference gives NaN there, which is also the way to say that a slot is padding.
        held &= wrong | ~output.slots.padding(held.size)
        if (held & ~wrong).any():
            held &= wrong | circumstances.unwritten(output.buffer.name)
    return held


def _mismatch(output: Output, wrong: Array, circumstances: Circumstances, rule: str) -> Finding:
    buffer, worst = output.buffer, output.worst(wrong)
    count, total, unit = _tally(buffer, wrong)
    element = element_name(buffer, worst)
    got, expected = output.got[worst], output.shown(slice(worst, worst + 1))[0]
    if field := output.slots.integer_at(worst):
        got, expected = (output.slots.as_integer(worst, value) for value in (got, expected))
        element += f" ({field})"
        rule = "exact, for an integer"
    if isinstance(buffer, FieldBuffer) and buffer.is_pointer:
        names = circumstances.addressed
        got, expected = (addresses.describe(int(value), names) for value in (got, expected))
    elif isinstance(buffer, FieldBuffer) and buffer.field.boolean:
        got, expected = (str(bool(value)).lower() for value in (got, expected))
    which = f"is wrong: {element}" if count == 1 else f"are wrong; the worst, {element},"
    message = (
        f"{count:,} of {counted(total, unit)} of '{buffer.name}' {which} "
        f"is {got!s}, expected {expected!s} (tolerance: {rule})"
    )
    notes = _small_arrays(output, circumstances.buffers)
    finding = Finding("mismatch", message, circumstances.place, notes=notes)
    cell = cell_of(buffer, worst, element_name(buffer, worst))
    stores = circumstances.stores_to(cell)
    return finding if stores is None else _at_last_store(finding, cell, stores)


def _at_last_store(finding: Finding, cell: Cell, stores: Stores) -> Finding:
    if not stores.latest:
        return replace(finding, notes=(Note(f"no thread stores {cell.name}"), *finding.notes))
    last = stores.latest[-1]
    words = f"{last.thread_name} {'updates' if last.is_atomic else 'stores'} {cell.name} here"
    if stores.count > 1:
        words += f", in the last of {stores.count:,} writes to it"
    notes = (Note(words), *last.calls, *finding.notes)
    hint = f"`slangkit trace KERNEL --why '{cell.name}'` shows the values that fed it"
    return replace(finding, location=last.location or finding.location, notes=notes, hint=hint)


def _passes_zeros(output: Output) -> bool:
    """Whether the user's tolerance would take zeros for values that are not all zero."""
    if output.stated is None or output.stated == compare.EXACT:
        return False
    zeros = replace(output, got=np.broadcast_to(np.zeros((), output.got.dtype), output.got.shape))
    parts = list(compare.chunks(output.got.size))
    if any(zeros.excess(part).any() for part in parts):
        return False
    return any(compare.rounded(output.expected[part], output.dtype).any() for part in parts)


def _loose_tolerance(output: Output, place: Location) -> Finding:
    return Finding(
        "untested",
        f"an output of all zeros would also meet the tolerance of '{output.buffer.name}' "
        f"({output.tolerance})",
        output.tolerance.location or place,
        "tighten it, or choose inputs that give larger values",
        severity="warning",
    )


def _expects_only_nan(output: Output, circumstances: Circumstances) -> bool:
    """Whether ordinary inputs gave nothing but NaN, as the sum of logs of a `normal` fill does."""
    size = output.expected.size
    if not size or not dtypes.is_float(output.dtype) or output.slots.has_integers:
        return False
    if not all(np.isnan(output.expected[part]).all() for part in compare.chunks(size)):
        return False
    return all(np.isfinite(array).all() for array in circumstances.float_inputs)


def _only_nan(output: Output, place: Location) -> Finding:
    return Finding(
        "usage",
        f"the reference gives NaN for all of '{output.buffer.name}', so no number was compared",
        place,
        "keep the inputs within the function's domain, with a fill such as {uniform: [0.1, 4]}",
        severity="warning",
    )


def unwritten_finding(buffer: Buffer, unwritten: Array, place: Location) -> Finding:
    count, total, unit = _tally(buffer, unwritten)
    return Finding(
        "unwritten",
        f"the kernel never wrote {count:,} of {counted(total, unit)} "
        f"of '{buffer.name}'; the first is {element_name(buffer, int(np.argmax(unwritten)))}",
        place,
        "check the dispatch's size; a buffer that is added to needs `role: inout` and a `fill`",
    )


def _small_arrays(output: Output, inputs: Mapping[str, Buffer]) -> tuple[Note, ...]:
    if output.got.size > _SHOWN:
        return ()
    shape = output.buffer.shape
    got, expected = output.got.reshape(shape), output.shown(slice(None)).reshape(shape)
    arrays = {n: elements(b) for n, b in inputs.items() if b.role in ("in", "inout") and b.shape}
    rows = [(f"{name} =", array) for name, array in arrays.items() if array.size <= _SHOWN]
    rows += [("expected", expected), ("got", got)]
    width = max(len(label) for label, _ in rows)
    return tuple(Note(f"{label:<{width}} {_text(array)}") for label, array in rows)


def _wrong_map(output: Output, wrong: Array) -> WrongMap:
    name, shape, pictures = output.buffer.name, output.buffer.shape, None
    if isinstance(output, ImageOutput):
        pictures = pictures_of(output, wrong)
        wrong, shape = np.asarray(wrong.reshape(shape).any(axis=-1)), shape[:-1]
    grid = wrong.reshape(-1, shape[-1] if shape else 1)
    steps = [-(-length // _MAP_CELLS) for length in grid.shape]
    bands = [grid[row : row + steps[0]] for row in range(0, grid.shape[0], steps[0])]
    columns = range(0, grid.shape[1], steps[1])
    cells = [[band[:, column : column + steps[1]] for column in columns] for band in bands]
    counts = np.array([[np.count_nonzero(cell) for cell in row] for row in cells])
    sizes = np.array([[cell.size for cell in row] for row in cells])
    shares = np.ceil(counts / sizes * 100) / 100
    return WrongMap(name, shape, (steps[0], steps[1]), tuple(map(tuple, shares.tolist())), pictures)
