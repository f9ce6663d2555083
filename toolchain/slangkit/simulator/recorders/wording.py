"""What a trace calls the variables, elements and values that it finds in a journal.

A composite's scalars are numbered in order, through all its levels, from 0.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slangkit.core import dtypes
from slangkit.interface import texels
from slangkit.simulator.builder import Builder, LocalPointer
from slangkit.simulator.images.memory import ImageMemory
from slangkit.simulator.instructions.atomics import LOAD_PART
from slangkit.simulator.memory import BufferMemory, Memory
from slangkit.simulator.recorders.journal import Journal, JournalEntry
from slangkit.simulator.recorders.touches import Touch
from slangkit.simulator.values import Value, plain, signed, unset_bits, unsigned, view
from slangkit.spirv.types import Type

_MOST_PARTS = 8
#: A narrow element is cut from its word within this many instructions of the load.
_CUT_WITHIN = 32


def part_of(builder: Builder, of: Type, index: int) -> tuple[int, Type]:
    """The number of a part's first scalar, and the part's type."""
    if of.element:
        return index * builder.size(of.element), of.element
    return sum(builder.size(member.type) for member in of.members[:index]), of.members[index].type


def path_to(builder: Builder, of: Type, scalar: int) -> list[int]:
    """The indices that lead to a scalar."""
    path = []
    while of.kind != "Pointer" and (of.element or of.members):
        if of.element:
            index = scalar // builder.size(of.element)
        else:
            starts = [part_of(builder, of, index)[0] for index in range(len(of.members))]
            index = max(index for index, start in enumerate(starts) if start <= scalar)
        start, of = part_of(builder, of, index)
        scalar -= start
        path.append(index)
    return path


def follow(builder: Builder, of: Type, path: list[int]) -> tuple[int, Type, str]:
    """Where a path leads: the first scalar there, its type, and words such as `.lights[2].x`."""
    first, words = 0, ""
    for index in path:
        if of.members:
            words += f".{of.members[index].name}"
        else:
            words += f".{'xyzw'[index]}" if of.kind == "Vector" and index < 4 else f"[{index}]"
        start, of = part_of(builder, of, index)
        first += start
    return first, of, words


def path_of(journal: Journal, place: LocalPointer, lane: int, time: int) -> list[int]:
    """The indices with which a lane reaches into one of its own variables."""
    return [int(plain(journal.value(register, lane, time))) for register, _ in place.path]


def value_text(value: Value, of: Type) -> str:
    """Of what one lane holds."""
    if of.kind == "Pointer":
        return "a pointer"
    if type(value) is tuple:
        types = [member.type for member in of.members] or [of.element or of] * len(value)
        shown = [value_text(*pair) for pair in zip(value[:_MOST_PARTS], types, strict=False)]
        return f"({', '.join(shown)}{', ...' * (len(value) > _MOST_PARTS)})"
    if unset_bits(value):
        return "undefined"
    data = plain(value)
    return (
        str(bool(data)).lower()
        if data.dtype.kind == "b"
        else str(signed(data) if of.dtype[:1] == "i" else data)
    )


@dataclass(frozen=True)
class Element:
    """A number in memory, or a texel, as one lane read or wrote it."""

    memory: Memory
    offset: int
    size: int
    text: str

    @property
    def name(self) -> str:
        return self.memory.element(self.offset)


def elements_in(
    memory: Memory, offset: int, value: Value, of: Type, bits: int | None
) -> list[Element]:
    """A scalar as the buffer's own elements: a word may be a float, or two narrow numbers."""
    width = plain(value).dtype.itemsize
    size = memory.element_bytes
    if not isinstance(memory, BufferMemory) or memory.packing or size > width:
        return [Element(memory, offset, width, value_text(value, of))]
    data, unset = int(unsigned(plain(value))), int(unset_bits(value))
    found, ones = [], (1 << 8 * size) - 1
    for start in range(0, width, size):
        if bits is None or bits >> 8 * start & ones:
            number = np.dtype(f"u{size}").type(data >> 8 * start & ones)
            is_set = not unset >> 8 * start & ones
            text = str(view(number, dtypes.to_numpy(memory.dtype))) if is_set else "undefined"
            found.append(Element(memory, offset + start, size, text))
    return found


def scalars_of(journal: Journal, touch: Touch, lane: int) -> list[tuple[int, Value]]:
    """The offset and the data of each scalar that a lane touches."""
    shape = np.broadcast_shapes(touch.offsets.shape, touch.data.shape, (1, 1, journal.grid.threads))
    offsets, data, lanes = (
        np.broadcast_to(array, shape)[..., 0, lane].ravel()
        for array in (touch.offsets, touch.data, touch.lanes)
    )
    return list(zip(offsets[lanes].tolist(), data[lanes], strict=True))


def texels_of(journal: Journal, touch: Touch, lane: int) -> list[Element]:
    image, scalars = touch.memory, scalars_of(journal, touch, lane)
    if not isinstance(image, ImageMemory):
        return []
    found, units = [], image.element_bytes // touch.width
    for first in range(0, len(scalars), units):
        stored = np.array([data for _, data in scalars[first : first + units]])
        channels = texels.decode(image.format, stored.view(np.uint8)).ravel()
        text = f"({', '.join(map(str, channels))})"
        found.append(Element(image, scalars[first][0], image.element_bytes, text))
    return found


def narrow_bits(journal: Journal, entry: JournalEntry, lane: int) -> int | None:
    """The bits of a word that the `storage` module writes, or keeps of what it has read."""
    for touch in entry.writes:
        return None if touch.bits is None else int(journal.pick(touch.bits, lane))
    for later in journal.entries[entry.time + 1 : entry.time + _CUT_WITHIN]:
        instruction, ids = later.source.instruction, later.source.ids
        if instruction.op == LOAD_PART and ids[instruction.args[0]] == entry.register:
            held = (journal.value(ids[one], lane, later.time) for one in instruction.args[1:])
            mask, *shift = (int(plain(value)) for value in held)
            return mask << sum(shift) % 32
    return None
