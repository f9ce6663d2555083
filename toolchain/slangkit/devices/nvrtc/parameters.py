"""A dispatch's buffers and constants, laid out as a kernel's CUDA reads them.

A buffer is a pointer and a length: in elements if it is structured, else in bytes. A heap of fixed
size is an array of those; one with no bound is a pointer to such an array, and a count. A
`uniform` block is a pointer to its fields, and so is each slot of an array of constant buffers.
An image is a texture or surface object. Nothing here touches a GPU.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import unsupported
from slangkit.devices import images
from slangkit.devices.protocol import Dispatch, Sampling, key_of_block
from slangkit.interface.model import Binding, ConstantBlock, Interface

_PAIR, _ADDRESS = struct.Struct("<QQ"), struct.Struct("<Q")


class DeviceMemory(NamedTuple):
    address: int
    size: int


class ParameterBytes(NamedTuple):
    #: The contents of `SLANG_globalParams`.
    constant: bytes
    #: The kernel's arguments, by position. Each may be shorter than its type.
    arguments: dict[int, bytes]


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
    """Where each parameter of one kernel goes. It is made once, and filled for each launch."""

    def __init__(self, interface: Interface, specialize: Mapping[str, int | float]) -> None:
        #: By a block's name, an argument's position, or None for the constant.
        self._areas: dict[str | int | None, bytearray] = defaultdict(bytearray)
        self._constant = self._areas[None]
        self._blocks = [
            (key_of_block(block), *self._room(block.argument, block.offset, block.size))
            if block.kind == "inline"
            else (key_of_block(block), *self._room(block.name, 0, block.size))
            for block in interface.constants
        ]
        #: They are written after the blocks, since they may lie in a gap within one.
        self._specialized = []
        for constant in interface.specialization:
            value = specialize.get(constant.name, constant.default or 0)
            data = np.array(value).astype(dtypes.to_numpy(constant.dtype)).tobytes()
            self._specialized.append((data, *self._room(None, constant.offset, len(data))))
        self._bindings = [
            (
                binding,
                *self._room(binding.block or binding.argument, binding.offset, _size(binding)),
            )
            for binding in interface.bindings
            if binding.kind != "sampler"
        ]
        pointed = [block for block in interface.constants if block.kind != "inline"]
        self._pointed = [
            (self._areas[block.name], *self._room(_home(block, pointed), block.offset, 8))
            for block in sorted(pointed, key=lambda block: -block.name.count("."))
        ]
        self._arguments = [item for item in self._areas.items() if isinstance(item[0], int)]

    def _room(self, name: str | int | None, offset: int | None, size: int) -> tuple[bytearray, int]:
        area, start = self._areas[name], offset or 0
        area.extend(bytes(max(0, start + size - len(area))))
        return area, start

    def fill(
        self,
        bindings: Mapping[str, Sequence[DeviceMemory]],
        constants: Mapping[str, bytes],
        upload: Callable[[bytes], DeviceMemory],
    ) -> ParameterBytes:
        """`upload` puts what is reached through a pointer into device memory."""
        for key, area, start in self._blocks:
            area[start : start + len(constants[key])] = constants[key]
        for data, area, start in self._specialized:
            area[start : start + len(data)] = data
        for binding, area, start in self._bindings:
            slots = bindings.get(binding.name, ())
            if binding.kind == "buffer" and slots and type(slots[0]) is DeviceMemory:
                address, size = slots[0]
                _PAIR.pack_into(area, start, address, size // (binding.stride or 1))
            elif slots := images.without_gaps(slots):
                data = _resource(binding, slots, upload)
                area[start : start + len(data)] = data
            elif binding.used and binding.kind == "other":
                raise unsupported(
                    f"'{binding.name}' is no buffer or image, and only those are bound"
                )
        for contents, area, start in self._pointed:
            _ADDRESS.pack_into(area, start, upload(bytes(contents)).address)
        arguments = {int(position or 0): bytes(data) for position, data in self._arguments}
        return ParameterBytes(bytes(self._constant), arguments)


def _home(block: ConstantBlock, blocks: list[ConstantBlock]) -> str | int | None:
    """Where a block's pointer lies: in the innermost block around it, if there is one."""
    around = [other.name for other in blocks if block.name.startswith(other.name + ".")]
    return max(around, key=len) if around else block.argument


def _is_one_word(binding: Binding) -> bool:
    return binding.descriptor == "uniform-buffer" or binding.image is not None


def _size(binding: Binding) -> int:
    if binding.count == 0:
        return _PAIR.size
    return (binding.count or 1) * (_ADDRESS.size if _is_one_word(binding) else _PAIR.size)


def _resource(
    binding: Binding, slots: Sequence[DeviceMemory], upload: Callable[[bytes], DeviceMemory]
) -> bytes:
    if not binding.image and not all(type(one) is DeviceMemory for one in slots):
        images.require_kind(binding, is_image=True)
    if _is_one_word(binding):
        items = [one.address.to_bytes(8, "little") for one in slots]
    else:
        items = [_PAIR.pack(one.address, one.size // (binding.stride or 1)) for one in slots]
    if binding.count == 0:
        return _PAIR.pack(upload(b"".join(items)).address, len(slots))
    return b"".join(items[: binding.count or 1])
