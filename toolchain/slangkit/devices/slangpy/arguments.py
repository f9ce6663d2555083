"""A dispatch's resources and constants, written by name into a slangpy pipeline.

slangpy lays constants out in its own way, so they go in field by field. Each variable is
looked up once, and a dispatch writes only what differs from the last one.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import slangpy
from numpy.typing import NDArray

from slangkit.compiler.overlay import Overlay
from slangkit.core import dtypes
from slangkit.core.findings import SlangkitError
from slangkit.devices import images
from slangkit.devices.protocol import key_of_block
from slangkit.devices.slangpy.faults import refusal
from slangkit.devices.slangpy.textures import SlangpyImage
from slangkit.interface.model import Binding, ConstantBlock, Field, Interface

_LOOSE_BLOCKS = ("globalParams", "entryPointParams")
_PAIR = struct.Struct("<QQ")


class _Cursor(NamedTuple):
    """A cursor does not tell its type, so the type's layout walks beside it."""

    cursor: Any
    layout: Any

    def member(self, name: str) -> _Cursor:
        cursor, layout = self
        if layout.kind.name in ("constant_buffer", "parameter_block"):
            cursor, layout = cursor.dereference(), layout.element_type_layout
        if not name:
            return _Cursor(cursor, layout)
        return _Cursor(cursor[name], next(f.type_layout for f in layout.fields if f.name == name))


@dataclass
class _Slot:
    cursor: Any
    held: Any = None


class _Leaf(NamedTuple):
    """A scalar, a vector or a matrix among the constants."""

    cursor: Any
    #: For each of its bytes, where that lies in the block as the Interface lays it out.
    positions: NDArray[np.intp]


class _Block:
    """Moves a block's bytes to where slangpy has them."""

    def __init__(self, leaves: Sequence[_Leaf], size: int) -> None:
        self._held = bytearray(size)
        self._bytes = np.frombuffer(self._held, np.uint8)
        #: Most leaves lie in one piece, and a view of `_held` then always has their bytes.
        self._whole: list[tuple[Any, NDArray[np.uint8]]] = []
        self._scattered: list[_Leaf] = []
        for leaf in leaves:
            start, count = leaf.positions[0], len(leaf.positions)
            if np.array_equal(leaf.positions, np.arange(start, start + count)):
                self._whole.append((leaf.cursor, self._bytes[start : start + count]))
            else:
                self._scattered.append(leaf)
        self._write()

    def hold(self, data: bytes) -> None:
        if data != self._held:
            self._held[: len(data)] = data
            self._write()

    def _write(self) -> None:
        for cursor, view in self._whole:
            cursor.set_data(view)
        for cursor, positions in self._scattered:
            cursor.set_data(self._bytes[positions])


class Arguments:
    """slangpy copies `root` when it records a dispatch, so the next one may change it."""

    def __init__(
        self, root: Any, layout: Any, interface: Interface, overlay: Overlay, is_cuda: bool
    ) -> None:
        self.root, self._overlay, self._is_cuda = root, overlay, is_cuda
        root = slangpy.ShaderCursor(root)
        self._names = [p.name for p in (*layout.parameters, *layout.entry_points[0].parameters)]
        own = {p.name: (root.find_entry_point(0), p) for p in layout.entry_points[0].parameters}
        self._variables = own | {p.name: (root, p) for p in layout.parameters}
        self._bindings = {binding.name: binding for binding in interface.bindings}
        self._slots: dict[str, list[_Slot]] = {}
        self._blocks = {
            key_of_block(b): _Block(self._leaves_of(b), b.size) for b in interface.constants
        }
        #: What `root` holds, by variable.
        self._resources: dict[str, Sequence[Any]] = {}
        self._pair = np.zeros(_PAIR.size, np.uint8)

    def _find(self, first: str, *rest: str) -> _Cursor:
        if self._names.count(first) != 1:
            raise refusal(f"slangpy binds by name, and has no single variable named '{first}'")
        owner, variable = self._variables[first]
        place = _Cursor(owner[first], variable.type_layout)
        for name in rest:
            place = place.member(name)
        return place

    def _can_find(self, *path: str) -> bool:
        """A stand-in is no reason to refuse a kernel, such as one with an array of structs."""
        try:
            self._find(*path)
        except (SlangkitError, StopIteration, IndexError, RuntimeError):
            return False
        return True

    def _slots_of(self, binding: Binding) -> list[Any]:
        """A cursor for each."""
        path = binding.name.split(".")
        if not binding.used and not self._can_find(*path):
            return []
        cursor, layout = self._find(*path)
        # Slang's code follows a layout that is spelt out, but its reflection does not.
        if binding.stride and not self._is_cuda and not self._overlay.std430:
            _check_stride(binding, layout.unwrap_array().element_type_layout.stride)
        if binding.count is None:
            return [cursor]
        count = binding.count or self._overlay.lengths[binding.name]
        return [cursor[slot] for slot in range(count)]

    def _leaves_of(self, block: ConstantBlock) -> list[_Leaf]:
        outer = [] if block.name in _LOOSE_BLOCKS else block.name.split(".")
        leaves: list[_Leaf] = []
        for field in block.fields:
            first, *rest = field.name.split(".")
            leaves += _leaves_in(self._find(*outer, first), rest, _positions(field), field)
        return leaves

    def holds(self, resource: Any) -> bool:
        return any(one.held is resource for slots in self._slots.values() for one in slots)

    def write(self, resources: Mapping[str, Sequence[Any]], constants: Mapping[str, bytes]) -> None:
        """`resources` has slangpy's buffers, views and samplers, by variable and slot."""
        for name, given in resources.items():
            if given != self._resources.get(name) and name in self._bindings:
                self._bind(self._bindings[name], given)
        for key, block in self._blocks.items():
            block.hold(constants[key])

    def _bind(self, binding: Binding, given: Sequence[Any]) -> None:
        filled = images.without_gaps(given) if None in given else given
        if not filled:
            return
        if SlangpyImage in map(type, filled):
            images.require_kind(binding, is_image=True)
        if (slots := self._slots.get(binding.name)) is None:
            slots = self._slots[binding.name] = list(map(_Slot, self._slots_of(binding)))
        self._resources[binding.name] = ()
        for number, slot in enumerate(slots):
            resource = filled[number] if number < len(filled) else filled[-1]
            if resource is slot.held:
                continue
            slot.cursor.write(resource)
            slot.held = resource
            if self._is_cuda and binding.stride:
                # slangpy gives a structured buffer its size in bytes where CUDA wants its count.
                count = resource.size // binding.stride
                _PAIR.pack_into(self._pair.data, 0, resource.device_address, count)
                slot.cursor.set_data(self._pair)
        self._resources[binding.name] = given[:]


def _positions(field: Field) -> NDArray[np.intp]:
    """In the field's shape, with one more axis for the bytes of each number."""
    shape, strides = (*field.shape, dtypes.size(field.dtype)), (*field.strides, 1)
    return field.offset + np.tensordot(strides, np.indices(shape), 1)


def _check_stride(binding: Binding, stride: int) -> None:
    """A run on another layout would say nothing about the SPIR-V that is shipped."""
    if stride != binding.stride:
        raise refusal(
            f"slangpy gives an element of '{binding.name}' {stride} bytes, "
            f"and the shipped SPIR-V {binding.stride}"
        )


def _leaves_in(
    place: _Cursor, path: list[str], positions: NDArray[np.intp], field: Field
) -> Iterator[_Leaf]:
    cursor, layout = place
    if layout.kind.name == "array":
        for index, own in enumerate(positions):
            element = _Cursor(cursor[index], layout.element_type_layout)
            yield from _leaves_in(element, path, own, field)
    elif path:
        yield from _leaves_in(place.member(path[0]), path[1:], positions, field)
    else:
        if layout.kind.name == "matrix":
            is_column_major = field.strides[-2] < field.strides[-1]
            lines = positions.swapaxes(0, 1) if is_column_major else positions
            count, length, size = lines.shape
            padding = layout.stride // count // size - length
            positions = np.pad(lines, ((0, 0), (0, padding), (0, 0)))
        yield _Leaf(cursor, positions.reshape(-1)[: layout.size])
