"""A dispatch's buffers as WebGPU bindings, by the rules in docs/portability.md."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from slangkit.core.findings import unsupported
from slangkit.interface.model import Arena, Binding, Interface
from slangkit.spirv.types import round_up

STORAGE_USAGE = "STORAGE|COPY_SRC|COPY_DST"
# The layout asks for 16 bytes. This many also keeps each buffer on cache lines of its own.
_ARENA_ALIGNMENT = 256
_ROW = struct.Struct("<4I")

#: A group and a binding.
Slot = tuple[int, int]
#: wgpu's buffers, by the name of the variable that they are bound to.
Given = Mapping[str, Sequence[Any]]


class Copy(NamedTuple):
    """The arguments of `copy_buffer_to_buffer`."""

    source: Any
    source_offset: int
    target: Any
    target_offset: int
    size: int


@dataclass
class Entries:
    """What one dispatch binds, and the copies around it."""

    buffers: dict[Slot, Any] = field(default_factory=dict)
    before: list[Copy] = field(default_factory=list)
    after: list[Copy] = field(default_factory=list)
    #: What was made for this dispatch alone.
    owned: list[Any] = field(default_factory=list)


def layout_of(interface: Interface) -> dict[Slot, str]:
    """The type of each binding that the pipeline has."""
    for other in (b for b in interface.bindings if b.used and b.kind not in ("buffer", "heap")):
        raise unsupported(f"'{other.name}' is not a buffer, and tests bind only buffers")
    if any(block.kind != "uniform" for block in interface.constants):
        raise unsupported("WebGPU has no push constants", hint="use var<uniform>")
    types = {(block.set or 0, block.binding or 0): "uniform" for block in interface.constants}
    types |= {slot: _storage_type(b.writable) for slot, b in _plain(interface).items()}
    if arena := interface.arena:
        types[arena.set, arena.binding] = _storage_type(any(b.writable for b in _packed(interface)))
        types[arena.set, arena.table_binding] = "uniform"
    return types


def _storage_type(is_writable: bool) -> str:
    return "storage" if is_writable else "read-only-storage"


def _plain(interface: Interface) -> dict[Slot, Binding]:
    """Views of one binding count once."""
    bound = (b for b in interface.bindings if b.used and b.arena_row is None)
    return {(binding.set or 0, binding.binding or 0): binding for binding in bound}


def _packed(interface: Interface) -> list[Binding]:
    return [b for b in interface.bindings if b.used and b.arena_row is not None]


def bind(
    device: Any, interface: Interface, given: Given, constants: Mapping[str, bytes]
) -> Entries:
    entries, plain, packed = Entries(), _plain(interface), _packed(interface)
    written = [given[binding.name][0] for binding in plain.values() if binding.writable]
    _refuse_aliases([*written, *_written(packed, given)])
    for block in interface.constants:
        _uniform(device, entries, (block.set or 0, block.binding or 0), constants[block.name])
    for slot, binding in plain.items():
        buffer = entries.buffers[slot] = given[binding.name][0]
        if not binding.writable and buffer in written:
            # One dispatch may not both read and write a buffer through two bindings.
            entries.buffers[slot] = _scratch(device, entries, buffer.size)
            entries.before.append(Copy(buffer, 0, entries.buffers[slot], 0, buffer.size))
    if interface.arena:
        _arena(device, entries, interface.arena, packed, given)
    return entries


def _written(packed: Sequence[Binding], given: Given) -> set[Any]:
    return {buffer for binding in packed if binding.writable for buffer in given[binding.name]}


def _refuse_aliases(written: list[Any]) -> None:
    for buffer, count in Counter(written).items():
        if count > 1:
            raise unsupported(
                f"WebGPU cannot bind '{buffer.label}' to two writable bindings at once",
                hint="declare one of them read-only, or reach both through a heap",
            )


def _uniform(device: Any, entries: Entries, slot: Slot, data: bytes | bytearray) -> None:
    entries.owned.append(device.create_buffer_with_data(data=data, usage="UNIFORM"))
    entries.buffers[slot] = entries.owned[-1]


def _scratch(device: Any, entries: Entries, size: int) -> Any:
    entries.owned.append(device.create_buffer(size=size, usage=STORAGE_USAGE))
    return entries.owned[-1]


def _arena(
    device: Any, entries: Entries, arena: Arena, packed: list[Binding], given: Given
) -> None:
    table, offsets, size = bytearray(arena.rows * _ROW.size), dict[Any, int](), 0
    for binding in packed:
        buffers, room = given[binding.name], binding.arena_slots or 1
        if len(buffers) > room:
            raise unsupported(f"the heap '{binding.name}' has {room} slots, not {len(buffers)}")
        for row, buffer in enumerate(buffers, binding.arena_row or 0):
            if buffer not in offsets:
                offsets[buffer], size = size, round_up(size + buffer.size, _ARENA_ALIGNMENT)
            _ROW.pack_into(table, row * _ROW.size, offsets[buffer] % 2**32, buffer.size, 0, 0)
    limit = min(device.limits["max-storage-buffer-binding-size"], 2**32 - 1)
    if size > limit:
        raise unsupported(
            f"the heap's buffers take {size} bytes together, and maxStorageBufferBindingSize "
            f"is {limit}",
            hint="use a smaller case, or plain bindings",
        )
    whole = _scratch(device, entries, max(size, _ARENA_ALIGNMENT))
    written = _written(packed, given)
    for buffer, offset in offsets.items():
        entries.before.append(Copy(buffer, 0, whole, offset, buffer.size))
        if buffer in written:
            entries.after.append(Copy(whole, offset, buffer, 0, buffer.size))
    entries.buffers[arena.set, arena.binding] = whole
    _uniform(device, entries, (arena.set, arena.table_binding), table)
