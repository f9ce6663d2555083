"""Addresses as a test states them (`core/addresses.py`), turned into a device's own and back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.addresses import REACH, address_of
from slangkit.core.findings import usage_error
from slangkit.devices.protocol import Buffer, Device
from slangkit.interface.types import dotted
from slangkit.verify.cases.launch import Launch

Array = NDArray[Any]


@dataclass(frozen=True)
class _Region:
    """One buffer's elements: where they start in either form, how far apart, and how many."""

    stated: int
    actual: int
    stride: int
    count: int


class StoredPointers:
    """The addresses among one launch's buffers, while those are allocated."""

    def __init__(
        self,
        device: Device[Any, Any],
        launch: Launch,
        buffers: Mapping[str, Buffer],
        allocations: Mapping[str, Any],
    ) -> None:
        self._device, self._allocations = device, allocations
        self._buffers = {name: buffers[name] for name in launch.addressed.values()}
        self._regions = []
        for known_as, name in launch.addressed.items():
            buffer = buffers[name]
            stride = buffer.packing.stride if buffer.packing else dtypes.size(buffer.dtype)
            actual = device.address(allocations[name])
            region = _Region(address_of(known_as), actual, stride, buffer.size // stride)
            self._regions.append(region)
        #: By buffer: the fields that held addresses when the run began.
        self._stored: dict[str, set[str]] = {name: set() for name in self._buffers}

    def placed(self, launch: Launch) -> Launch:
        """The launch with the device's addresses in its constants."""
        constants = {
            block: {name: self._constant(values) for name, values in fields.items()}
            for block, fields in launch.constants.items()
        }
        draw = launch.draw and replace(launch.draw, vertex=self.placed(launch.draw.vertex))
        return replace(launch, constants=constants, draw=draw)

    def _constant(self, values: Array) -> Array:
        if values.dtype not in (np.uint64, np.int64):
            return values
        return self._actual(values.view(np.int64), is_pointer=True).view(values.dtype)

    def write_stored(self) -> None:
        """Put the device's addresses into the buffers that start with any."""
        for name, buffer in self._buffers.items():
            if buffer.role not in ("in", "inout") or not any(_wide_fields(buffer, buffer.data)):
                continue
            data = buffer.data[: buffer.size].copy()
            for field, view, is_pointer in _wide_fields(buffer, data):
                actual = self._actual(view, is_pointer)
                if is_pointer and (wild := view[(actual == view) & (view != 0)]).size:
                    raise usage_error(
                        f"the pointers '{field}' hold {wild[0]}, which is no buffer's address",
                        hint="write address(BUFFER), slangkit.address('BUFFER'), or 0 for null",
                    )
                if (actual != view).any():
                    self._stored[name].add(field)
                    view[...] = actual
            if self._stored[name]:
                self._device.write(self._allocations[name], 0, data)

    def restore(self, after: dict[str, Array]) -> None:
        """Give stated addresses to every pointer, and to the integers that started as addresses."""
        for name, buffer in self._buffers.items():
            if not self._stored[name] and not (buffer.packing and buffer.packing.pointers):
                continue
            after[name] = np.array(after[name])
            sides = zip(
                *(_wide_fields(buffer, of) for of in (buffer.data, after[name])), strict=True
            )
            for (field, before, is_pointer), (_, view, _) in sides:
                if is_pointer or field in self._stored[name]:
                    # A pointer that is left alone may lie outside its buffer.
                    is_same = view == self._actual(before, is_pointer)
                    view[...] = np.where(is_same, before, self._stated(view))

    def _actual(self, stated: Array, is_pointer: bool) -> Array:
        actual = stated.copy()
        with np.errstate(over="ignore"):
            for region in self._regions:
                # An integer far from every element is likelier to be data than an address.
                reach = REACH if is_pointer else 2 * region.count + 2
                index = stated - region.stated
                is_near = (index > -reach) & (index < reach)
                np.copyto(actual, index * region.stride + region.actual, where=is_near)
        return actual

    def _stated(self, actual: Array) -> Array:
        """A pointer to no element's start, and not to a buffer's end either, stays as it is."""
        stated = actual.copy()
        with np.errstate(over="ignore"):
            # One buffer may start where another ends, and then the start is what is meant.
            for ends in (True, False):
                for region in self._regions:
                    index, rest = np.divmod(actual - region.actual, region.stride)
                    within = (
                        index == region.count if ends else (index >= 0) & (index < region.count)
                    )
                    np.copyto(stated, index + region.stated, where=within & (rest == 0))
        return stated


def _wide_fields(buffer: Buffer, data: Array) -> Iterator[tuple[str, Array, bool]]:
    """Each field that can hold an address: its name, a view of `data`, and if it is a pointer."""
    packing = buffer.packing
    if packing is None:
        if buffer.dtype in ("u64", "i64"):
            yield buffer.name, data[: buffer.size].view(np.int64), False
        return
    for field in packing.fields:
        if field.dtype in ("u64", "i64"):
            view = packing.view(data, buffer.shape, field).view(np.int64)
            yield dotted(buffer.name, field.name), view, field.name in packing.pointers
