"""A dispatch's resources and constants, written by name into a slangpy pipeline.

slangpy lays constants out in its own way, so they go in field by field.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slangkit.compiler.overlay import Overlay
from slangkit.core import dtypes
from slangkit.core.findings import SlangkitError
from slangkit.devices.protocol import Dispatch, key_of_block
from slangkit.devices.slangpy.faults import refusal
from slangkit.interface.model import Binding, Field

_LOOSE_BLOCKS = ("globalParams", "entryPointParams")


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


class Arguments:
    def __init__(self, root: Any, layout: Any, is_cuda: bool) -> None:
        self._is_cuda = is_cuda
        self._names = [p.name for p in (*layout.parameters, *layout.entry_points[0].parameters)]
        own = {p.name: (root.find_entry_point(0), p) for p in layout.entry_points[0].parameters}
        self._variables = own | {p.name: (root, p) for p in layout.parameters}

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

    def _bind(self, cursor: Any, resource: Any, binding: Binding) -> None:
        cursor.write(resource)
        if self._is_cuda and binding.stride:
            # slangpy gives a structured buffer its size in bytes where CUDA wants its count.
            pair = np.array([resource.device_address, resource.size // binding.stride], np.uint64)
            cursor.set_data(pair.view(np.uint8))

    def write(
        self, dispatch: Dispatch[Any, Any], resources: Mapping[str, Sequence[Any]], overlay: Overlay
    ) -> None:
        """`resources` has slangpy's buffers, views and samplers, by variable and slot."""
        interface = dispatch.pipeline.program.interface
        for binding in interface.bindings:
            if not (given := resources.get(binding.name)):
                continue
            path = binding.name.split(".")
            if not binding.used and not self._can_find(*path):
                continue
            cursor, layout = self._find(*path)
            # Slang's code follows a layout that is spelt out, but its reflection does not.
            if binding.stride and not self._is_cuda and not overlay.std430:
                _check_stride(binding, layout.unwrap_array().element_type_layout.stride)
            if binding.count is None:
                self._bind(cursor, given[0], binding)
                continue
            for slot in range(binding.count or overlay.lengths[binding.name]):
                self._bind(cursor[slot], given[min(slot, len(given) - 1)], binding)
        for block in interface.constants:
            outer = [] if block.name in _LOOSE_BLOCKS else block.name.split(".")
            for field in block.fields:
                first, *rest = field.name.split(".")
                value = _unpacked(field, dispatch.constants[key_of_block(block)])
                _write(self._find(*outer, first), rest, value, field)


def _unpacked(field: Field, data: bytes) -> NDArray[Any]:
    dtype = dtypes.to_numpy(field.dtype)
    return np.ndarray(field.shape, dtype, data, field.offset, field.strides or None)


def _check_stride(binding: Binding, stride: int) -> None:
    """A run on another layout would say nothing about the SPIR-V that is shipped."""
    if stride != binding.stride:
        raise refusal(
            f"slangpy gives an element of '{binding.name}' {stride} bytes, "
            f"and the shipped SPIR-V {binding.stride}"
        )


def _write(place: _Cursor, path: list[str], value: NDArray[Any], field: Field) -> None:
    cursor, layout = place
    if layout.kind.name == "array":
        for index, element in enumerate(value):
            _write(_Cursor(cursor[index], layout.element_type_layout), path, element, field)
    elif path:
        _write(place.member(path[0]), path[1:], value, field)
    else:
        if layout.kind.name == "matrix":
            lines = value.T if field.strides[-2] < field.strides[-1] else value
            padding = layout.stride // len(lines) // value.itemsize - lines.shape[1]
            value = np.pad(lines, ((0, 0), (0, padding)))
        cursor.set_data(np.frombuffer(value.tobytes()[: layout.size], np.uint8).copy())
