"""A dispatch's buffers and constants, laid out as the CUDA source that Slang emits reads them.

A buffer is a pointer and a length: in elements if it is structured, else in bytes. A heap of fixed
size is an array of those; one with no bound is a pointer to such an array, and a count. A
`uniform` block is a pointer to its fields, and so is each slot of an array of constant buffers.
Nothing here touches a GPU.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import unsupported
from slangkit.devices.images import without_gaps
from slangkit.devices.protocol import key_of_block
from slangkit.interface.model import Binding, ConstantBlock, Interface

_PAIR = struct.Struct("<QQ")


class DeviceMemory(NamedTuple):
    address: int
    size: int


class Parameters(NamedTuple):
    #: The contents of `SLANG_globalParams`.
    constant: bytes
    #: The kernel's arguments, by position. Each may be shorter than its type.
    arguments: dict[int, bytes]


def lay_out(
    interface: Interface,
    bindings: Mapping[str, Sequence[DeviceMemory]],
    constants: Mapping[str, bytes],
    specialize: Mapping[str, int | float],
    upload: Callable[[bytes], DeviceMemory],
) -> Parameters:
    """`upload` puts what is reached through a pointer into device memory."""
    # By a block's name, an argument's position, or None for the constant.
    areas: dict[str | int | None, bytearray] = defaultdict(bytearray)

    def put(area: str | int | None, offset: int | None, data: bytes) -> None:
        start = offset or 0
        areas[area].extend(bytes(max(0, start + len(data) - len(areas[area]))))
        areas[area][start : start + len(data)] = data

    for block in interface.constants:
        data = constants[key_of_block(block)]
        if block.kind == "inline":
            put(block.argument, block.offset, data)
        else:
            put(block.name, 0, data)
    for constant in interface.specialization:
        value = specialize.get(constant.name, constant.default or 0)
        put(
            None, constant.offset, np.array(value).astype(dtypes.to_numpy(constant.dtype)).tobytes()
        )
    for binding in interface.bindings:
        if slots := without_gaps(bindings.get(binding.name, ())):
            data = _resource(binding, slots, upload)
            put(binding.block or binding.argument, binding.offset, data)
        elif binding.used and binding.kind not in ("buffer", "heap"):
            raise unsupported(f"'{binding.name}' is a {binding.kind}, and only buffers are bound")

    pointed = [block for block in interface.constants if block.kind != "inline"]
    for block in sorted(pointed, key=lambda block: -block.name.count(".")):
        address = upload(bytes(areas[block.name])).address
        put(_home(block, pointed), block.offset, address.to_bytes(8, "little"))
    arguments = {key: bytes(data) for key, data in areas.items() if isinstance(key, int)}
    return Parameters(bytes(areas[None]), arguments)


def _home(block: ConstantBlock, blocks: list[ConstantBlock]) -> str | int | None:
    """Where a block's pointer lies: in the innermost block around it, if there is one."""
    around = [other.name for other in blocks if block.name.startswith(other.name + ".")]
    return max(around, key=len) if around else block.argument


def _resource(
    binding: Binding, slots: Sequence[DeviceMemory], upload: Callable[[bytes], DeviceMemory]
) -> bytes:
    if binding.descriptor == "uniform-buffer":
        items = [one.address.to_bytes(8, "little") for one in slots]
    else:
        items = [_PAIR.pack(one.address, one.size // (binding.stride or 1)) for one in slots]
    if binding.count == 0:
        return _PAIR.pack(upload(b"".join(items)).address, len(slots))
    return b"".join(items[: binding.count or 1])
