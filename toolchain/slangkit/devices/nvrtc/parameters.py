"""A dispatch's buffers and constants, laid out as a kernel's CUDA reads them.

A buffer is a pointer and a length: in elements if it is structured, else in bytes. A heap of fixed
size is an array of those; one with no bound is a pointer to such an array, and a count. A
`uniform` block is a pointer to its fields, and so is each slot of an array of constant buffers.
An image is a texture or surface object. What `by_value` makes an argument is laid out in the
same way. Nothing here touches a GPU.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import unsupported
from slangkit.devices import images
from slangkit.devices.nvrtc.by_value import NEAR_SLOTS
from slangkit.devices.protocol import Dispatch, Sampling, key_of_block
from slangkit.interface.model import Binding, ConstantBlock, Interface

_PAIR, _ADDRESS = struct.Struct("<QQ"), struct.Struct("<Q")


class DeviceMemory(NamedTuple):
    address: int
    size: int


def with_objects(
    dispatch: Dispatch[Any, Any], view: Callable[[Any, Binding, Sampling], int]
) -> dict[str, Sequence[DeviceMemory]]:
    """The bindings, where each image's address is the object that `view` makes of it."""
    interface, bound = dispatch.pipeline.program.interface, dict(dispatch.bindings)
    for binding in interface.bindings:
        slots = images.without_gaps(bound.get(binding.name, ()))
        for one in slots:
            images.require_kind(binding, not isinstance(one, DeviceMemory))
        if not binding.image or not slots:
            continue
        for one in slots:
            images.require_fit(binding, one.texture)
            if images.declares_other_format(binding, one.texture):
                raise unsupported(
                    f"the CUDA takes '{binding.name}' as {binding.image.format}, and the format "
                    f"{one.texture.format.name} is one which nvrtc lacks there",
                    hint='name the image\'s format in the source, with [format("...")]',
                )
        states = _samplings(binding, interface, dispatch.samplers, len(slots))
        objects = (view(one, binding, state) for one, state in zip(slots, states, strict=True))
        bound[binding.name] = [DeviceMemory(made, 0) for made in objects]
    return bound


def _samplings(
    binding: Binding, interface: Interface, given: Mapping[str, Sequence[Sampling]], slots: int
) -> Sequence[Sampling]:
    """The state of each slot's texture object, which serves for every sampler that it meets."""
    assert binding.image
    if binding.descriptor == "combined-image-sampler":
        states = list(images.samplers_of(binding, given))
        by_slot = (states + states[-1:] * slots)[:slots]
    else:
        # For CUDA from Slang's backend the pairs are not known, so all samplers must agree.
        known = {name for one in interface.bindings if one.image for name in one.image.samplers}
        samplers = [one for one in interface.bindings if one.used and one.kind == "sampler"]
        paired = [one for one in samplers if one.name in binding.image.samplers or not known]
        states = [state for one in paired for state in images.samplers_of(one, given)]
        by_slot = (states[:1] or [Sampling()]) * slots
        if len(set(states)) > 1 and not binding.writable:
            raise unsupported(f"'{binding.name}' is sampled in two ways, which nvrtc lacks")
    if any(state.compare for state in states):
        raise unsupported(f"'{binding.name}' has a comparison sampler, which nvrtc lacks")
    return by_slot


class ParameterLayout:
    """One kernel's parameters, and where each goes. It is made once, and filled for each launch."""

    def __init__(
        self,
        interface: Interface,
        specialize: Mapping[str, int | float],
        added: Mapping[str | None, int],
    ) -> None:
        """`added` has the arguments that `by_value` added to the kernel."""
        self._added = added
        #: By a block's name, an argument's position, or None for the constant.
        self._areas: dict[str | int | None, bytearray] = defaultdict(bytearray)
        self._blocks = []
        for block in interface.constants:
            if block.kind == "inline":
                area, start = self._room(block.argument, block.offset, block.size)
            else:
                area, start = self._room(block.name, 0, block.size)
            self._blocks.append((key_of_block(block), area, slice(start, start + block.size)))
        #: They are written after the blocks, since they may lie in a gap within one.
        self._specialized = []
        for constant in interface.specialization:
            value = specialize.get(constant.name, constant.default or 0)
            data = np.array(value).astype(dtypes.to_numpy(constant.dtype)).tobytes()
            self._specialized.append((data, *self._room(None, constant.offset, len(data))))
        self._bindings = [
            (binding, binding.name, _pair_stride(binding), *self._room_for(binding))
            for binding in interface.bindings
            if binding.kind != "sampler"
        ]
        pointed = [block for block in interface.constants if block.kind != "inline"]
        self._pointed = [
            (self._areas[block.name], *self._room(_home(block, pointed), block.offset, 8))
            for block in sorted(pointed, key=lambda block: -block.name.count("."))
            if block.name not in added
        ]
        #: The contents of `SLANG_globalParams`, where that is a constant of the module.
        self.constant = self._areas[None]
        heaps = [one.name for one in interface.bindings if one.count == 0 and one.used]
        self._near_heaps = [name for name in heaps if name in added]
        self._always_uploads = bool(self.constant or self._pointed or heaps != self._near_heaps)

    def argument(self, position: int, size: int) -> bytearray:
        """The memory that `fill` writes an argument of that size to."""
        area = self._areas[position]
        area.extend(bytes(max(0, size - len(area))))
        return area

    def _room(self, name: str | int | None, offset: int | None, size: int) -> tuple[bytearray, int]:
        if not isinstance(name, int):
            name = self._added.get(name, name)
        area, start = self._areas[name], offset or 0
        area.extend(bytes(max(0, start + size - len(area))))
        return area, start

    def _room_for(self, binding: Binding) -> tuple[bytearray, int]:
        if binding.name in self._added:
            return self._room(binding.name, 0, NEAR_SLOTS * _slot_size(binding) + _PAIR.size)
        size = _PAIR.size if binding.count == 0 else (binding.count or 1) * _slot_size(binding)
        return self._room(binding.block or binding.argument, binding.offset, size)

    def needs_memory(self, bindings: Mapping[str, Sequence[Any]]) -> bool:
        """Whether a launch with these reads any parameter from the device's memory."""
        heaps = (bindings.get(name, ()) for name in self._near_heaps)
        return self._always_uploads or any(len(slots) > NEAR_SLOTS for slots in heaps)

    def fill(
        self,
        bindings: Mapping[str, Sequence[DeviceMemory]],
        constants: Mapping[str, bytes],
        upload: Callable[[bytes], DeviceMemory],
    ) -> None:
        """`upload` puts what is reached through a pointer into device memory."""
        for key, area, place in self._blocks:
            area[place] = constants[key]
        for data, area, start in self._specialized:
            area[start : start + len(data)] = data
        for binding, name, stride, area, start in self._bindings:
            slots = bindings.get(name)
            if slots and binding.kind == "buffer" and type(one := slots[0]) is DeviceMemory:
                _PAIR.pack_into(area, start, one.address, one.size // (stride or 1))
            elif slots:
                data = _resource(binding, slots, stride, upload, name in self._added)
                area[start : start + len(data)] = data
            elif binding.used and binding.kind == "other":
                raise unsupported(
                    f"'{binding.name}' is no buffer or image, and only those are bound"
                )
        for contents, area, start in self._pointed:
            _ADDRESS.pack_into(area, start, upload(bytes(contents)).address)


def _home(block: ConstantBlock, blocks: list[ConstantBlock]) -> str | int | None:
    """Where a block's pointer lies: in the innermost block around it, if there is one."""
    around = [other.name for other in blocks if block.name.startswith(other.name + ".")]
    return max(around, key=len) if around else block.argument


def _pair_stride(binding: Binding) -> int | None:
    """What a slot's length counts. None where a slot is one word, and has no length."""
    if binding.descriptor == "uniform-buffer" or binding.image is not None:
        return None
    return binding.stride or 1


def _slot_size(binding: Binding) -> int:
    return _PAIR.size if _pair_stride(binding) else _ADDRESS.size


@lru_cache(4096)
def _packed(slots: tuple[DeviceMemory | None, ...], stride: int | None) -> bytes | None:
    """Pairs, or bare addresses if there is no stride. None if an image is among them."""
    filled = images.without_gaps(slots)
    if any(type(one) is not DeviceMemory for one in filled):
        return None
    if stride is None:
        return b"".join(_ADDRESS.pack(address) for address, _ in filled)
    return b"".join(_PAIR.pack(address, size // stride) for address, size in filled)


def _resource(
    binding: Binding,
    slots: Sequence[DeviceMemory],
    stride: int | None,
    upload: Callable[[bytes], DeviceMemory],
    is_near: bool,
) -> bytes:
    size, items = _PAIR.size if stride else _ADDRESS.size, _packed(tuple(slots), stride)
    if items is None:
        images.require_kind(binding, is_image=True)
    if not items:
        return b""
    if binding.count != 0:
        return items[: size * (binding.count or 1)]
    if not is_near:
        return _PAIR.pack(upload(items).address, len(slots))
    address = upload(items).address if len(slots) > NEAR_SLOTS else 0
    near = items[: NEAR_SLOTS * size].ljust(NEAR_SLOTS * size, b"\0")
    return near + _PAIR.pack(address, len(slots))
