"""A launch's buffers as WebGPU bindings, by the rules in docs/portability.md."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from slangkit.core.findings import unsupported
from slangkit.devices.protocol import Launch
from slangkit.interface.model import Arena, Binding
from slangkit.interface.packing import pack
from slangkit.spirv.types import round_up

STORAGE_USAGE = "STORAGE|COPY_SRC|COPY_DST"
# The layout asks for 16 bytes. This many also keeps each buffer on cache lines of its own.
_ARENA_ALIGNMENT = 256
_ROW = struct.Struct("<4I")


class Copy(NamedTuple):
    """The arguments of `copy_buffer_to_buffer`."""

    source: Any
    source_offset: int
    target: Any
    target_offset: int
    size: int


@dataclass
class Bound:
    #: The buffer and its binding type, by group and binding.
    entries: dict[tuple[int, int], tuple[Any, str]] = field(default_factory=dict)
    before: list[Copy] = field(default_factory=list)
    after: list[Copy] = field(default_factory=list)
    #: What was made for this launch alone.
    owned: list[Any] = field(default_factory=list)


def bind(device: Any, launch: Launch, buffers: Mapping[str, Any]) -> Bound:
    interface, bound = launch.program.interface, Bound()
    used = [binding for binding in interface.bindings if binding.used]
    for other in (binding for binding in used if binding.kind not in ("buffer", "heap")):
        raise unsupported(f"'{other.name}' is not a buffer, and tests bind only buffers")
    for block in interface.constants:
        if block.kind != "uniform":
            raise unsupported("WebGPU has no push constants", hint="use var<uniform>")
        place = (block.set or 0, block.binding or 0)
        _uniform(device, bound, place, pack(block, launch.constants[block.name]))
    packed = [binding for binding in used if binding.arena_row is not None]
    # Views of one binding count once.
    plain = {(b.set or 0, b.binding or 0): b for b in used if b.arena_row is None}
    written = [launch.bindings[b.name][0] for b in plain.values() if b.writable]
    _refuse_aliases(
        written + list({n for b in packed if b.writable for n in launch.bindings[b.name]})
    )
    for place, binding in plain.items():
        name = launch.bindings[binding.name][0]
        buffer = buffers[name]
        if not binding.writable and name in written:
            # One dispatch may not both read and write a buffer through two bindings.
            buffer = _scratch(device, bound, buffer.size)
            bound.before.append(Copy(buffers[name], 0, buffer, 0, buffer.size))
        bound.entries[place] = buffer, "storage" if binding.writable else "read-only-storage"
    if interface.arena:
        _arena(device, bound, interface.arena, packed, launch, buffers)
    return bound


def _refuse_aliases(written: list[str]) -> None:
    for name, count in Counter(written).items():
        if count > 1:
            raise unsupported(
                f"WebGPU cannot bind '{name}' to two writable bindings at once",
                hint="declare one of them read-only, or reach both through a heap",
            )


def _uniform(device: Any, bound: Bound, place: tuple[int, int], data: bytes | bytearray) -> None:
    bound.owned.append(device.create_buffer_with_data(data=data, usage="UNIFORM"))
    bound.entries[place] = bound.owned[-1], "uniform"


def _scratch(device: Any, bound: Bound, size: int) -> Any:
    bound.owned.append(device.create_buffer(size=size, usage=STORAGE_USAGE))
    return bound.owned[-1]


def _arena(
    device: Any,
    bound: Bound,
    arena: Arena,
    packed: list[Binding],
    launch: Launch,
    buffers: Mapping[str, Any],
) -> None:
    table, offsets, size = bytearray(arena.rows * _ROW.size), dict[str, int](), 0
    for binding in packed:
        names, room = launch.bindings[binding.name], binding.arena_slots or 1
        if len(names) > room:
            raise unsupported(f"the heap '{binding.name}' has {room} slots, not {len(names)}")
        for row, name in enumerate(names, binding.arena_row or 0):
            if name not in offsets:
                offsets[name], size = size, round_up(size + buffers[name].size, _ARENA_ALIGNMENT)
            _ROW.pack_into(table, row * _ROW.size, offsets[name] % 2**32, buffers[name].size, 0, 0)
    limit = min(device.limits["max-storage-buffer-binding-size"], 2**32 - 1)
    if size > limit:
        raise unsupported(
            f"the heap's buffers take {size} bytes together, and maxStorageBufferBindingSize "
            f"is {limit}",
            hint="use a smaller case, or plain bindings",
        )
    whole = _scratch(device, bound, max(size, _ARENA_ALIGNMENT))
    written = {name for b in packed if b.writable for name in launch.bindings[b.name]}
    for name, offset in offsets.items():
        bound.before.append(Copy(buffers[name], 0, whole, offset, buffers[name].size))
        if name in written:
            bound.after.append(Copy(whole, offset, buffers[name], 0, buffers[name].size))
    is_writable = any(binding.writable for binding in packed)
    bound.entries[arena.set, arena.binding] = (
        whole,
        "storage" if is_writable else "read-only-storage",
    )
    _uniform(device, bound, (arena.set, arena.table_binding), table)
