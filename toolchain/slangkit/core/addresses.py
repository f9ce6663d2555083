"""Addresses that are the same on every device: a buffer's name and an element's index, in an int64.

Manifests, fills and references state and compare pointers in this form. Adding 1 steps to the
next element, whatever its size on the target, and 0 is null. They become a device's own addresses
only for the length of a run. Stored arrays may hold them, so the encoding must not change.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable

_MARK = 1 << 62
_INDEX_BITS, _NAME_BITS = 35, 27
#: How far before or after a buffer's start an address still belongs to that buffer.
REACH = 1 << (_INDEX_BITS - 1)


def address_of(buffer: str) -> int:
    """The address of the buffer's first element."""
    number = zlib.crc32(buffer.encode()) % (1 << _NAME_BITS)
    return _MARK + (number << _INDEX_BITS) + REACH


def locate(address: object, buffers: Iterable[str]) -> tuple[str, int] | None:
    """The buffer that it points into, and the element's index. None if it is no such address."""
    if isinstance(address, int) and address >= _MARK:
        for name in buffers:
            if abs(index := address - address_of(name)) < REACH:
                return name, index
    return None


def describe(address: int, buffers: Iterable[str]) -> str:
    """As a manifest would write it."""
    found = locate(address, buffers)
    if found is None:
        return "a pointer to no element of any buffer" if address else "null"
    name, index = found
    if index == 0:
        return f"address({name})"
    return f"address({name}) {'+' if index > 0 else '-'} {abs(index)}"
