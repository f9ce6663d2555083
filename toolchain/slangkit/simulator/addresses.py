"""Device addresses: the 64-bit numbers that stand for pointers outside a thread's registers.

In a register, a pointer to a buffer is a space and an offset, like any other (see `access`).
Arithmetic changes only the offset, so the pointer keeps its buffer however far it strays.

Each buffer whose address is taken lies in the middle of a region of its own, far larger than any
buffer. An address belongs to the buffer of its region. Region 0 holds only the null pointer.
"""

from __future__ import annotations

import numpy as np

from slangkit.simulator.values import Unset, Value, cast, plain, signed, unsigned
from slangkit.spirv.types import Type

STORAGE = "PhysicalStorageBuffer"
DTYPE = np.dtype(np.uint64)
#: A pointer's stray index, where no index was beyond its array.
NOT_STRAY = np.int64(0)
#: About 680 GB. It is no round number, so that a flipped bit does not lead to another buffer.
_REGION_BYTES = 0x9E_3779_B900
_REACH = _REGION_BYTES // 2
_BLOCK_BYTES = 128
#: The space of region 0. The other regions' spaces lie on both sides, far above any variable's.
NULL_SPACE = 1 << 62


def is_device_pointer(of: Type) -> bool:
    """Only such a pointer can be used before it is declared, which leaves its type opaque."""
    return of.storage == STORAGE or of.kind == "Opaque"


def is_region(space: int) -> bool:
    return space > NULL_SPACE // 2


def start_of(region: int) -> int:
    return region * _REGION_BYTES


def to_pointer(address: Value) -> Value:
    """Unset bits of an address become those of the pointer's space."""
    number = signed(cast(plain(address), DTYPE))
    region = (number + _REACH) // _REGION_BYTES
    offset = number - region * _REGION_BYTES
    if region.ndim and (region == region.flat[0]).all():
        # An access then needs no search for the buffers that the lanes point into.
        region = region.flat[0]
    space = region + NULL_SPACE
    if type(address) is Unset:
        space = Unset(space, cast(address.bits, DTYPE), address.origin)
    return space, offset, NOT_STRAY


def to_address(pointer: Value) -> Value:
    space, offset, _ = pointer
    address = unsigned((plain(space) - NULL_SPACE) * _REGION_BYTES + plain(offset))
    return Unset(address, space.bits, space.origin) if type(space) is Unset else address


def to_stored_address(pointer: Value) -> Value:
    """A pointer that has left its region stays at the edge, and so still belongs to its buffer."""
    space, offset, stray = pointer
    # The offset's low bits are kept, so that the pointer stays as well aligned as it was.
    blocks, rest = divmod(plain(offset), _BLOCK_BYTES)
    most = _REACH // _BLOCK_BYTES
    return to_address((space, np.clip(blocks, -most, most - 1) * _BLOCK_BYTES + rest, stray))
