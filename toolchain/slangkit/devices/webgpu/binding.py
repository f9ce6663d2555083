"""A step's resources as WebGPU bindings, by the rules in docs/portability.md."""

from __future__ import annotations

import struct
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from slangkit.core.findings import unsupported, usage_error
from slangkit.devices import images
from slangkit.devices.protocol import Sampling, StageArguments
from slangkit.devices.stages import Occupant, clash, shared_constants
from slangkit.devices.webgpu.buffers import STORAGE_USAGE, WebGpuBuffer
from slangkit.devices.webgpu.textures import TextureStore, WebGpuImage
from slangkit.interface.model import Arena, Binding, ConstantBlock, Interface
from slangkit.interface.types import Sampler
from slangkit.spirv.types import round_up

# The layout asks for 16 bytes. This many also keeps each buffer on cache lines of its own.
_ARENA_ALIGNMENT = 256
_ROW = struct.Struct("<4I")

#: A group and a binding.
Slot = tuple[int, int]
WebGpuAllocation = WebGpuBuffer | WebGpuImage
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
    """What one dispatch or draw binds, and the copies around it."""

    #: What a bind group's entry takes as its `resource`.
    resources: dict[Slot, Any] = field(default_factory=dict)
    #: The images and samplers among them, on which the layout depends.
    images: dict[Slot, WebGpuImage] = field(default_factory=dict)
    samplings: dict[Slot, Sampling] = field(default_factory=dict)
    before: list[Copy] = field(default_factory=list)
    after: list[Copy] = field(default_factory=list)
    #: The size of the buffers that were made for these bindings alone.
    own_bytes: int = 0
    #: Whether one of those holds the step's constants, so that no other step can use them.
    has_constants: bool = False


class _Claim(NamedTuple):
    occupant: Occupant
    binding: Binding
    held: WebGpuAllocation | Sampling


def bind(
    device: Any,
    store: TextureStore,
    interfaces: Sequence[Interface],
    arguments: Sequence[StageArguments[WebGpuAllocation]],
    given_later: Mapping[Slot, Any],
) -> Entries:
    """`given_later` has the resources for the constants that each step puts in place itself."""
    entries, buffers = Entries(dict(given_later)), {}
    for slot, (_, binding, held) in _claims(interfaces, arguments).items():
        if isinstance(held, Sampling):
            _check_sampler(binding, held)
            entries.samplings[slot], entries.resources[slot] = held, store.sampler(held)
        elif isinstance(held, WebGpuImage) and held.texels is None:
            _check_image(binding, held)
            assert binding.image
            has_all_levels = binding.descriptor != "storage-image"
            entries.images[slot] = held
            entries.resources[slot] = store.view(held, binding.image, has_all_levels)
        else:
            buffers[slot] = (binding, _buffer(binding, held))
    _bind_constants(device, entries, interfaces, arguments)
    written = [buffer for binding, buffer in buffers.values() if binding.writable]
    for interface, own in zip(interfaces, arguments, strict=True):
        packed = [b for b in interface.bindings if b.used and b.arena_row is not None]
        given = {b.name: [one and _buffer(b, one) for one in own.bindings[b.name]] for b in packed}
        _refuse_aliases([*written, *_written(packed, given)])
        if interface.arena:
            _arena(device, entries, interface.arena, packed, given)
    for slot, (binding, buffer) in buffers.items():
        # wgpu pads a buffer that can hold vertices, and `arrayLength` would count the padding.
        entries.resources[slot] = {"buffer": buffer, "size": buffer.size}
        if not binding.writable and buffer in written:
            # One step may not both read and write a buffer through two bindings.
            copy = _scratch(device, entries, buffer.size)
            entries.resources[slot] = {"buffer": copy}
            entries.before.append(Copy(buffer, 0, copy, 0, buffer.size))
    return entries


def _claims(
    interfaces: Sequence[Interface], arguments: Sequence[StageArguments[WebGpuAllocation]]
) -> dict[Slot, _Claim]:
    """What lies outside the arenas. An array has a binding for each element."""
    claims: dict[Slot, _Claim] = {}
    for stage, (interface, own) in enumerate(zip(interfaces, arguments, strict=True)):
        for binding in interface.bindings:
            if not binding.used or binding.arena_row is not None:
                continue
            for index, held in enumerate(_elements(binding, own)):
                claim = _Claim(Occupant(stage, binding), binding, held)
                slot = (binding.set or 0, (binding.binding or 0) + index)
                earlier = claims.setdefault(slot, claim)
                if earlier.held != held:
                    raise clash(earlier.occupant, claim.occupant, "are given different resources")
                if binding.writable:
                    claims[slot] = claim
    return claims


def _elements(
    binding: Binding, own: StageArguments[WebGpuAllocation]
) -> list[WebGpuAllocation | Sampling]:
    """WebGPU leaves no binding empty, so one that is given nothing repeats another."""
    count = binding.count or 1
    given: Sequence[WebGpuAllocation | Sampling | None] = own.bindings.get(binding.name, ())
    if binding.kind == "sampler":
        given = images.samplers_of(binding, own.samplers)
    if len(given) > count:
        raise usage_error(f"'{binding.name}' has {count} slots, and is given {len(given)}")
    filler = next(filter(None, reversed(given)), None)
    if filler is None:
        raise usage_error(f"'{binding.name}' is given nothing")
    return [one or filler for one in given] + [filler] * (count - len(given))


def _buffer(binding: Binding, held: WebGpuAllocation) -> Any:
    if isinstance(held, WebGpuImage):
        _check_image(binding, held)
        assert held.texels
        return held.texels.handle
    images.require_kind(binding, is_image=False)
    return held.handle


def _check_sampler(binding: Binding, sampling: Sampling) -> None:
    compares = binding.type == Sampler(comparison=True)
    if compares != (sampling.compare is not None):
        raise images.wrong_sampler(binding.name, compares)


def _check_image(binding: Binding, image: WebGpuImage) -> None:
    images.require_kind(binding, is_image=True)
    declared, texture = binding.image, image.texture
    assert declared
    if texture.dimension == "1d" and declared.dimension == "2d":
        texture = replace(texture, dimension="2d")
    images.require_fit(binding, texture)
    if declared.format not in (None, texture.format.name):
        raise unsupported(
            f"the WGSL has '{binding.name}' as {declared.format}, "
            f"and '{texture.name}' is {texture.format.name}",
            hint='WGSL must name a format, so give the variable one with [format("...")]',
        )
    if declared.depth and not texture.format.is_depth:
        raise unsupported(
            f"the WGSL has '{binding.name}' as a depth texture, "
            f"and '{texture.name}' is {texture.format.name}",
            hint="give it the format depth32float or depth16unorm",
        )


def _bind_constants(
    device: Any,
    entries: Entries,
    interfaces: Sequence[Interface],
    arguments: Sequence[StageArguments[WebGpuAllocation]],
) -> None:
    blocks: dict[Slot, list[tuple[ConstantBlock, bytes]]] = defaultdict(list)
    for interface, own in zip(interfaces, arguments, strict=True):
        for block in interface.constants:
            blocks[block.set or 0, block.binding or 0].append((block, own.constants[block.name]))
    for slot, sharing in blocks.items():
        if slot not in entries.resources:
            _uniform(device, entries, slot, shared_constants(sharing))
            entries.has_constants = True


def _written(packed: Sequence[Binding], given: Given) -> set[Any]:
    written = (given[binding.name] for binding in packed if binding.writable)
    return {buffer for slots in written for buffer in slots if buffer}


def _refuse_aliases(written: list[Any]) -> None:
    for buffer, count in Counter(written).items():
        if count > 1:
            raise unsupported(
                f"WebGPU cannot bind '{buffer.label}' to two writable bindings at once",
                hint="declare one of them read-only, or reach both through a heap",
            )


def _uniform(device: Any, entries: Entries, slot: Slot, data: bytes | bytearray) -> None:
    entries.own_bytes += len(data)
    entries.resources[slot] = {"buffer": device.create_buffer_with_data(data=data, usage="UNIFORM")}


def _scratch(device: Any, entries: Entries, size: int) -> Any:
    entries.own_bytes += size
    return device.create_buffer(size=size, usage=STORAGE_USAGE)


def _arena(
    device: Any, entries: Entries, arena: Arena, packed: list[Binding], given: Given
) -> None:
    table, offsets, size = bytearray(arena.rows * _ROW.size), dict[Any, int](), 0
    for binding in packed:
        buffers, room = given[binding.name], binding.arena_slots or 1
        if len(buffers) > room:
            raise unsupported(f"the heap '{binding.name}' has {room} slots, not {len(buffers)}")
        for row, buffer in enumerate(buffers, binding.arena_row or 0):
            if buffer is None:
                continue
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
    entries.resources[arena.set, arena.binding] = {"buffer": whole}
    _uniform(device, entries, (arena.set, arena.table_binding), table)
