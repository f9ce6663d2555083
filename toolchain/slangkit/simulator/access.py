"""Reads and writes through pointers into memory, kept in bounds and shown to the observers.

A pointer is a tuple of three int64 lane values: its space (see `program.Variable` and
`addresses`), its byte offset, and its stray index. That last is 0, or, where an index was beyond an
array, the array's length times 2**32 plus the index. Forming such a pointer is allowed; using it
is not. A pointer with unset bits has them in its space.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator import addresses
from slangkit.simulator.addresses import NOT_STRAY as NOT_STRAY
from slangkit.simulator.events import Access, Alignment, Site
from slangkit.simulator.values import (
    Mask,
    Unset,
    Value,
    blend,
    distinct,
    plain,
    unset_bits,
    unsigned,
    view,
    within,
)

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

LOW = 0xFFFFFFFF


def accesses(
    machine: Machine, site: Site, pointer: Value, width: int, mask: Mask
) -> Iterator[Access]:
    """One access for each memory that the lanes point into, less the lanes out of bounds."""
    space, offsets, stray = pointer
    if machine.batch.helpers is not None and site.verb.endswith("writes"):
        mask = within(mask, ~machine.batch.helpers)
        if not mask.any():
            return
    if type(space) is Unset:
        machine.settled(site, "an address", space)
        if (unset := within(mask, space.bits != 0)).any():
            mask = within(mask, ~unset)
            if not mask.any():
                return
        space, offsets, stray = map(plain, pointer)
    numbers = distinct(space, mask)
    if addresses.is_region(numbers[0]) and not all(n in machine.spaces for n in numbers):
        mask = _without_wild(machine, site, space, offsets, mask)
        numbers = [number for number in numbers if number in machine.spaces]
    for number in numbers:
        lanes = mask if len(numbers) == 1 else within(mask, space == number)
        memory = machine.spaces.get(number)
        if memory is None:
            stray_slot(machine, site, number, lanes)
            continue
        if memory.borrowed and site.verb.endswith("writes"):
            memory.own()
        if stray is not NOT_STRAY and (bad := within(lanes, stray != 0)).any():
            for observer in machine.observers:
                observer.stray_index(site, memory.name, stray & LOW, stray >> 32, bad)
            lanes = within(lanes, stray == 0)
        last = memory.limit - width
        if _any_outside(offsets, last):
            outside = (offsets < 0) | (offsets > last)
            if (bad := within(lanes, outside)).any():
                for observer in machine.observers:
                    observer.stray_offset(site, memory, offsets, bad)
                lanes = within(lanes, ~outside)
        if lanes is mask or lanes.any():
            yield Access(machine.batch, site, memory, offsets, width, lanes)


def _any_outside(offsets: Value, last: int) -> bool:
    if not offsets.ndim:
        return not 0 <= int(offsets) <= last
    # Without its sign, a negative offset is huge, so one pass finds both kinds.
    return int(unsigned(offsets).max()) > last


def _without_wild(machine: Machine, site: Site, space: Value, offsets: Value, mask: Mask) -> Mask:
    """Report the lanes whose addresses belong to no buffer, and give the others."""
    is_known = np.isin(space, list(machine.spaces))[()]
    address = addresses.to_address((space, offsets, NOT_STRAY))
    for is_null in (True, False):
        lanes = within(mask, ~is_known & ((space == addresses.NULL_SPACE) == is_null))
        for observer in machine.observers if lanes.any() else ():
            observer.wild_address(site, address, is_null, lanes)
    return within(mask, is_known)


def stray_slot(machine: Machine, site: Site, space: int, mask: Mask) -> None:
    if space < 0:
        # The pointer was never set, which has a finding of its own.
        return
    name = machine.kernel.variables[space >> 32].name
    slots = np.int64(sum(other >> 32 == space >> 32 for other in machine.spaces))
    for observer in machine.observers:
        observer.stray_index(site, name, np.int64(space & LOW), slots, within(mask, np.True_))


def check_alignment(
    machine: Machine, site: Site, space: Value, what: str, value: Value, rule: Alignment
) -> None:
    """Tell the observers of the lanes in which `value` breaks the rule."""
    alignment = rule.bytes
    data = plain(value)
    is_power_of_two = alignment & (alignment - 1) == 0
    excess = data & (alignment - 1) if is_power_of_two else data % alignment
    if not np.count_nonzero(excess):
        return
    # An unset address has a finding of its own.
    lanes = within(
        machine.mask, (excess != 0) & (unset_bits(value) == 0) & (unset_bits(space) == 0)
    )
    space = plain(space)
    for number in distinct(space, lanes) if lanes.any() else ():
        if memory := machine.spaces.get(number):
            for observer in machine.observers:
                observer.misaligned(site, memory, what, data, rule, lanes & (space == number))


def gather(units: Value, access: Access) -> Value:
    """What each lane finds in an array that is laid out as the access's memory."""
    offsets, groups = access.offsets, access.shape[-2]
    if access.memory.shared and groups > 1 and offsets.ndim < 3 and offsets.shape[:1] != (groups,):
        # Every workgroup reads the same places of its own row.
        columns = offsets.ravel() // access.width
        return units.reshape(groups, -1).take(columns, axis=1, mode="clip")
    indices = access.indices()
    return units.take(indices, mode="clip") if indices.ndim else units[indices]


def read(machine: Machine, site: Site, pointer: Value, dtype: np.dtype[Any], mask: Mask) -> Value:
    result = None
    for access in accesses(machine, site, pointer, dtype.itemsize, mask):
        value = gather(access.memory.units[access.width], access)
        value = value != 0 if dtype.kind == "b" else view(value, dtype)
        if access.memory.role != "constant":
            for observer in machine.observers:
                value = observer.load(access, value)
        if access.mask is mask:
            return value
        result = blend(access.mask, value, dtype.type(0) if result is None else result)
    return np.zeros(plain(pointer[1]).shape, dtype)[()] if result is None else result


def write(machine: Machine, site: Site, pointer: Value, value: Value, mask: Mask) -> None:
    data = unsigned(plain(value))
    for access in accesses(machine, site, pointer, data.dtype.itemsize, mask):
        for observer in machine.observers:
            observer.store(access, value)
        access.memory.units[access.width][access.flat()[0]] = access.pick(data)
