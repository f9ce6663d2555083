"""A guessed test, as the data that a manifest holds.

The manifest's own reader turns it into a `Test`, whether the scan runs it or a user does later.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from slangkit.core import dtypes
from slangkit.core.findings import Location
from slangkit.interface.model import Binding
from slangkit.interface.types import Field, Sampler, Scalar
from slangkit.manifest.document import Node
from slangkit.manifest.model import RECORD, Test, Values
from slangkit.manifest.read_tests import read_test
from slangkit.scanning.code.facts import Use
from slangkit.scanning.code.names import Constant, Resource
from slangkit.scanning.code.resources import is_array, is_short
from slangkit.scanning.guesses import CONTENTS, Guesses
from slangkit.verify.cases.element_types import name_of
from slangkit.verify.cases.naming import spellings

Data = dict[str, Any]
#: A buffer's axes, or an image's width, height, depth, layers and levels.
Shape = Sequence[str | int]

IMAGE_AXES = {"1d": 1, "buffer": 1, "2d": 2, "cube": 2, "3d": 3}
#: The buffer that a kernel with no output gets, since a test must have one.
_STAND_IN = "nothing"
#: Without a reference to say how much rounding is due, devices only have to agree this well.
_TOLERANCE, _IMAGE_TOLERANCE = {"rtol": 0.001, "atol": 0.001}, {"rtol": 0.01, "atol": 0.01}
#: A right device may round a 16-bit float to its neighbour.
_HALF_TOLERANCE = {"rtol": 0.01, "atol": 0.01}
_PLAIN_FORMATS = {"f": "rgba32float", "u": "rgba32uint", "i": "rgba32sint"}


@dataclass(frozen=True)
class DraftLayout:
    """How large each buffer and image is, and which of them the kernel writes."""

    shapes: Mapping[str, Shape]
    roles: Mapping[str, str]
    #: The dtypes of the buffers whose words each hold two floats. Their shapes count words.
    halves: Mapping[str, str] = field(default_factory=dict)


def has_outputs(data: Data) -> bool:
    return _STAND_IN not in data.get("buffers", {})


def as_test(data: Data, place: Location) -> Test:
    return read_test(_node(data, place))


def _node(data: Any, place: Location) -> Node:
    if isinstance(data, dict):
        return Node({key: _node(value, place) for key, value in data.items()}, place)
    if isinstance(data, (list, tuple)):
        return Node([_node(value, place) for value in data], place)
    return Node(data, place, typed=str(data))


class Drafter:
    def __init__(self, guesses: Guesses) -> None:
        self._guesses, self._facts, self._kernel = guesses, guesses.facts, guesses.kernel
        self._resources = list(self._facts.resources.values())
        self._slots = _number_slots(self._resources)

    def dtype_of(self, buffer: Resource) -> str:
        if packing := buffer.packing:
            is_plain = isinstance(packing.type, Scalar) and not packing.type.boolean
            is_tight = packing.stride == dtypes.size(packing.fields[0].dtype) if is_plain else False
            return packing.fields[0].dtype if is_tight and not _is_blocks(buffer) else RECORD
        seen = [one for one in self._facts.traffic[buffer.name].dtypes if one in dtypes.NAMES]
        floats = sorted(filter(dtypes.is_float, seen), key=lambda dtype: dtype != "f32")
        use = self._facts.uses.get((buffer.name, ""), Use())
        # Where words are read both ways, small integers are harmless as floats.
        has_counts = (use.limits or use.addresses) and not use.is_rounded and "u32" in seen
        if floats and (self._facts.traffic[buffer.name].is_written or not has_counts):
            return floats[0]
        return min(seen, key=lambda dtype: (abs(dtypes.size(dtype) - 4), dtype), default="u32")

    def element_bytes(self, buffer: Resource) -> int:
        return buffer.packing.stride if buffer.packing else dtypes.size(self.dtype_of(buffer))

    def test(self, cases: Sequence[Values], layout: DraftLayout) -> Data:
        """The cases must agree in their `_contents`."""
        style = str(cases[0].get(CONTENTS, ""))
        data: Data = {
            "kernel": self._kernel.id,
            "cases": [{k: v for k, v in case.items() if k != CONTENTS} for case in cases],
            "buffers": {r.name: self._buffer(r, layout, style) for r in self._of_kind("buffer")},
            "images": {r.name: self._image(r, layout, style) for r in self._of_kind("image")},
            "samplers": self._samplers(),
            "bindings": self._bindings(),
            "constants": self._constants(),
            "specialize": self._specialize(),
            "groups": [
                int(a.groups) if a.groups.isdigit() else a.groups for a in self._guesses.axes
            ],
            "reference": "sim",
            "tolerance": self._tolerance(
                _IMAGE_TOLERANCE if self._of_kind("image") else _TOLERANCE
            ),
        }
        if set(layout.roles.values()) <= {"in"}:
            data["buffers"][_STAND_IN] = {"shape": [1], "role": "inout"}
        return {key: value for key, value in data.items() if value not in ({}, [{}])}

    def _tolerance(self, usual: Data) -> Data:
        """A filter's error grows with the outputs. The default tolerance follows that."""
        is_filtered = any(one["filter"] == "linear" for one in self._samplers().values())
        return {} if is_filtered else dict(usual)

    def _of_kind(self, kind: str) -> list[Resource]:
        return [resource for resource in self._resources if resource.kind == kind]

    def _buffer(self, buffer: Resource, layout: DraftLayout, style: str) -> Data:
        dtype, role = self.dtype_of(buffer), layout.roles[buffer.name]
        data: Data = {"shape": list(layout.shapes[buffer.name])}
        if buffer.name in layout.halves:
            dtype = layout.halves[buffer.name]
            data["shape"].append(2)
            if role != "in" and (tolerance := self._tolerance(_HALF_TOLERANCE)):
                data["tolerance"] = tolerance
        if dtype != self._kernel.dtype:
            data["dtype"] = dtype
        if dtype == RECORD and buffer.packing and (buffer.slot is not None or not buffer.binding):
            data["type"] = name_of(buffer.packing)
        if role != "in":
            data["role"] = role
        if role != "out" and (fill := self._fill(buffer, dtype, style)):
            data["fill"] = fill
        return data | self._slot(buffer)

    def _fill(self, buffer: Resource, dtype: str, style: str) -> Data | None:
        if self._facts.traffic[buffer.name].is_counter and dtype[0] in "iu":
            return {"constant": 0}
        if dtype != RECORD or buffer.packing is None:
            return _numbers(dtype, self._facts.uses.get((buffer.name, ""), Use()), style)
        fills = {f.name: self._field_fill(buffer, f, style) for f in buffer.packing.fields}
        return fills.get("") or {name: fill for name, fill in fills.items() if fill}

    def _field_fill(self, buffer: Resource, field: Field, style: str) -> Data | None:
        for other in self._resources:
            if other.stored_in == (buffer.name, field.name):
                return {"constant": f"address({other.name})"}
        if field.boolean or (buffer.packing and field.name in buffer.packing.pointers):
            return None
        return _numbers(field.dtype, self._facts.uses.get((buffer.name, field.name), Use()), style)

    def _image(self, resource: Resource, layout: DraftLayout, style: str) -> Data:
        image, role = resource.image, layout.roles[resource.name]
        assert image and resource.binding
        *size, layers, mips = layout.shapes[resource.name]
        is_storage = (resource.binding.descriptor or "").startswith("storage")
        format = image.format if is_storage else None
        if image.depth:
            format = "depth32float"
        elif dtypes.is_float(image.dtype) and not is_storage:
            format = "rgba8unorm"
        format = format or _PLAIN_FORMATS[image.dtype[0]]
        data: Data = {"size": size[: IMAGE_AXES.get(image.dimension, 2)], "format": format}
        if image.dimension == "cube":
            data |= {"size": [size[0], size[0]], "layers": 6 * (2 if image.arrayed else 1)}
        elif image.arrayed:
            data["layers"] = layers
        if mips != 1:
            data["mips"] = mips
        if role != "in":
            data["role"] = role
        use = self._facts.uses.get((resource.name, ""), Use())
        if style == "zero" or self._facts.traffic[resource.name].is_counter:
            data["fill"] = {"constant": 0}
        elif format.endswith("int"):
            data["fill"] = {"integers": [0, 3 if use.addresses or use.limits else 100]}
        elif format.endswith("float"):
            data["fill"] = {"uniform": [0, 1]}
        return data | self._slot(resource)

    def _samplers(self) -> Data:
        images = self._of_kind("image")
        has_integers = any(r.image and not dtypes.is_float(r.image.dtype) for r in images)
        found: Data = {}
        for resource in self._resources:
            binding, image = resource.binding, resource.image
            if binding and binding.descriptor in ("sampler", "combined-image-sampler"):
                compares = image.depth if image else binding.type == Sampler(comparison=True)
                found[resource.name] = {"filter": "nearest" if has_integers else "linear"}
                found[resource.name] |= {"compare": "less"} if compares else {}
                found[resource.name] |= {} if image else self._slot(resource)
        return found

    def _slot(self, resource: Resource) -> Data:
        """Only a slot that the code fixes, or that several share, has to be stated."""
        if resource.slot is None or (resource.binding and is_short(resource.binding)):
            return {}
        is_fixed = any(isinstance(other.slot, int) for other in self._resources)
        is_mixed = len({other.kind for other in self._resources if other.slot is not None}) > 1
        return {"slot": self._slots[resource.slot]} if is_fixed or is_mixed else {}

    def _bindings(self) -> Data:
        found: Data = {}
        used = [b for b in self._kernel.interface.bindings if b.used and not b.implicit]
        has_lists = any(is_short(binding) and binding.kind == "heap" for binding in used)
        for binding in used:
            held = [r for r in self._resources if r.binding and _is_view(binding, r)]
            if not is_array(binding):
                if held and held[0].name not in spellings(binding.name):
                    found[binding.name] = held[0].name
            elif held and (is_short(binding) or (has_lists and binding.kind == "heap")):
                count = binding.count or max(self._slots.values()) + 1
                by_slot = {self._slots[r.slot] % count: r.name for r in held if r.slot is not None}
                found[binding.name] = [by_slot.get(slot, held[0].name) for slot in range(count)]
        return found

    def _constants(self) -> Data:
        fields: dict[str, list[Any]] = {}
        for constant in self._facts.constants.values():
            if not constant.is_specialization:
                fields.setdefault(constant.key, []).extend(self._entries(constant))
        found = {
            key: entries[0] if len(entries) == 1 else entries for key, entries in fields.items()
        }
        for entries in (value for value in found.values() if isinstance(value, list)):
            while len(entries) > 1 and entries[-1] == 0:
                entries.pop()
        return {key: value for key, value in found.items() if not self._goes_unsaid(key, value)}

    def _goes_unsaid(self, key: str, value: Any) -> bool:
        """Whether the manifest's rules give the field that value anyway."""
        stem, _, ending = key.rpartition("_")
        is_slot = ending in ("idx", "index") and value == f"slot({stem})"
        return value == key or is_slot or (key.startswith("_") and value == 0)

    def _entries(self, constant: Constant) -> list[Any]:
        count = math.prod(constant.shape) if constant.component is None else 1
        if constant.name in self._guesses.by_name:
            if constant.is_float and constant.shape[-2:] in ((3, 3), (4, 4), (3, 4), (4, 3)):
                rows, columns = constant.shape[-2:]
                identity = [
                    constant.name if r == c else 0 for r in range(rows) for c in range(columns)
                ]
                return identity * (count // len(identity))
            return [constant.name] * count
        for resource in self._resources:
            if resource.address == constant.name:
                return [f"address({resource.name})"] * count
            if resource.slot == constant.name and resource.binding:
                if is_short(resource.binding):
                    return [self._slots[constant.name] % (resource.binding.count or 1)] * count
                return [f"slot({resource.name})"] * count
        # A vector that is indexed at run time seems to be read only at its first component.
        first = next(c for c in self._facts.constants.values() if c.key == constant.key)
        return [first.name if first.name in self._guesses.by_name else 0]

    def _specialize(self) -> Data:
        given = (c for c in self._facts.constants.values() if c.name in self._guesses.by_name)
        return {c.key: c.name for c in given if c.is_specialization and c.key != c.name}


def _is_blocks(buffer: Resource) -> bool:
    return buffer.binding is not None and buffer.binding.kind == "other"


def _is_view(binding: Binding, resource: Resource) -> bool:
    own = resource.binding
    assert own
    return (own.set, own.binding, own.kind) == (binding.set, binding.binding, binding.kind)


def _number_slots(resources: Sequence[Resource]) -> dict[str | int, int]:
    """The slots that the code fixes keep their numbers, and each constant takes a free one."""
    numbers: dict[str | int, int] = {r.slot: r.slot for r in resources if isinstance(r.slot, int)}
    for slot in (resource.slot for resource in resources if isinstance(resource.slot, str)):
        numbers.setdefault(slot, min(set(range(len(numbers) + 1)).difference(numbers.values())))
    return numbers


def _numbers(dtype: str, use: Use, style: str) -> Data | None:
    """The fill for numbers that are used in this way. None for the manifest's default."""
    if style == "zero":
        return {"constant": int(use.divides)}
    if use.addresses or use.limits or use.divides or use.shifts:
        least = int(use.divides or style == "positive" or (use.limits and not use.addresses))
        if dtypes.is_float(dtype) and style != "small":
            return {"uniform": [least / 2, 2 if style == "wide" else 1]}
        return {"integers": [least, least + (8 if style == "wide" else 3)]}
    if style == "small":
        return {"integers": [0, 3]}
    if dtypes.is_float(dtype):
        if style == "positive" or (use.is_rounded and not style):
            return {"uniform": [0.125, 1]}
        return {"uniform": [0 if use.is_rounded else -8, 8]} if style == "wide" else None
    if style == "wide":
        return {"integers": [0, 1 << 8 * min(dtypes.size(dtype), 4) - (dtype[0] == "i")]}
    named = [int(number) for number in (*use.equals, *use.thresholds) if 0 <= number < 64]
    return {"integers": [0, max(named) + 2]} if named else None
