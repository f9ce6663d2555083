"""One number of a case's buffers and images: from the user's words for it, and to its bytes."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import suggest, usage_error
from slangkit.devices.protocol import Buffer
from slangkit.simulator.traces import Cell
from slangkit.verify.cases import records
from slangkit.verify.cases.images import ImageBuffer
from slangkit.verify.cases.records import FieldBuffer

_NAME = r"[^\W\d]\w*"
_INDEX = r"(?:(?:[xyz]|layer)=)?\d{1,18}"
_STEP = re.compile(rf"\.({_NAME})|\[({_INDEX}(?:,{_INDEX})*)\]")
_ELEMENT = re.compile(rf"({_NAME})((?:{_STEP.pattern})*)")
_MOST_CELLS = 16


def cell_of(part: Buffer, flat_index: int, name: str) -> Cell:
    """`part` is a plain buffer, an image, or a field of records."""
    if isinstance(part, ImageBuffer):
        texel, channel = divmod(flat_index, part.shape[-1])
        size = part.layout.format.texel_bytes
        return Cell(name, part.name, texel * size, size, channel)
    if isinstance(part, FieldBuffer):
        assert part.records.packing
        record, rest = divmod(flat_index, math.prod(part.field.shape))
        steps = zip(np.unravel_index(rest, part.field.shape), part.field.strides, strict=True)
        offset = part.field.offset + sum(int(index) * stride for index, stride in steps)
        offset += record * part.records.packing.stride
        return Cell(name, part.records.name, offset, dtypes.size(part.field.dtype))
    size = dtypes.size(part.dtype)
    return Cell(name, part.name, flat_index * size, size)


def find(text: str, buffers: Mapping[str, Buffer]) -> list[tuple[Buffer, int]]:
    """The parts and flat indices that words such as `motes[7].position` stand for."""
    match = _ELEMENT.fullmatch(re.sub(r"\s", "", text))
    if not match:
        hint = "write it as in y[5], y[2, 3], motes[7].age or target[x=3, y=5].g"
        raise usage_error(f"cannot read '{text}' as an element", hint=hint)
    if (buffer := buffers.get(match[1])) is None:
        raise usage_error(
            f"the test has no buffer or image '{match[1]}'",
            hint=suggest(match[1], filter(str.isidentifier, buffers)),
        )
    steps = _STEP.findall(match[2])
    names = [name for name, _ in steps if name]
    indices = [index for _, listed in steps if listed for index in listed.split(",")]
    parts, component = _parts(buffer, names)
    found = []
    for part in parts:
        place = _in_order(part, indices) + component
        found += [(part, index) for index in _flat_indices(text, part, place)]
    if len(found) > _MOST_CELLS:
        raise usage_error(f"'{text}' is more than {_MOST_CELLS} numbers", hint="name one of them")
    return found


def _parts(buffer: Buffer, names: list[str]) -> tuple[list[Buffer], list[int]]:
    """The fields that these names lead to. The last name may be a vector's component instead."""
    parts = records.split(buffer)

    def under(path: list[str]) -> list[Buffer]:
        start = ".".join([buffer.name, *path, ""])
        return [part for part in parts if f"{part.name}.".startswith(start)]

    if found := under(names):
        return found, []
    letters = next((letters for letters in ("xyzw", "rgba") if names[-1] in list(letters)), "")
    if letters and len(found := under(names[:-1])) == 1:
        return found, [letters.index(names[-1])]
    field = ".".join([buffer.name, *names])
    raise usage_error(f"there is no field '{field}'", hint=suggest(field, (p.name for p in parts)))


def _in_order(part: Buffer, indices: list[str]) -> list[int]:
    """An image's axes may go by name. Without names, they go as Python has them."""
    if not any("=" in index for index in indices):
        return [int(index) for index in indices]
    axes = []
    if isinstance(part, ImageBuffer):
        axes = ["layer"] * (part.layout.layers is not None) + [*"xyz"[: len(part.layout.size)]][
            ::-1
        ]
    given = dict(index.partition("=")[::2] for index in indices)
    if sorted(given) != sorted(axes) or len(given) != len(indices):
        has = f"has the axes {', '.join(reversed(axes))}" if axes else "has no named axes"
        raise usage_error(f"'{part.name}' {has}")
    return [int(given[axis]) for axis in axes]


def _flat_indices(text: str, part: Buffer, place: list[int]) -> range:
    shape = part.shape or (1,)
    if len(place) == 1 and not isinstance(part, (ImageBuffer, FieldBuffer)):
        # One index counts through all the axes, as it does in the kernel.
        shape = (math.prod(shape),)
    if len(place) > len(shape) or any(i >= length for i, length in zip(place, shape, strict=False)):
        raise usage_error(f"'{text}' is outside '{part.name}', whose shape is {list(part.shape)}")
    rest = shape[len(place) :]
    first = sum(index * math.prod(shape[axis + 1 :]) for axis, index in enumerate(place))
    return range(first, first + min(math.prod(rest), _MOST_CELLS + 1))
