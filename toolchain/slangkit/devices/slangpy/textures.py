"""Images, texel buffers and samplers as slangpy has them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import slangpy

from slangkit.core.findings import unsupported, usage_error
from slangkit.devices import images
from slangkit.devices.image_uses import ImageUse
from slangkit.devices.protocol import Sampling, Texture
from slangkit.devices.slangpy.queue import SlangpyQueue
from slangkit.interface.formats import Format
from slangkit.interface.model import Binding
from slangkit.spirv.types import round_up

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

BUFFER_USAGE = slangpy.BufferUsage.shader_resource | slangpy.BufferUsage.unordered_access
_IRREGULAR_FORMATS = {
    "rg11b10ufloat": "r11g11b10_float",
    "depth16unorm": "d16_unorm",
    "depth32float": "d32_float",
}
#: Direct3D asks for this much, and the other APIs for less.
_ROW_ALIGNMENT = 256
_ADDRESS_MODES = {"clamp": "clamp_to_edge", "repeat": "wrap", "mirror": "mirror_repeat"}


@dataclass(eq=False)
class SlangpyImage:
    """slangpy fixes whether a texture is an array or a cube, so it is made when it is bound."""

    texture: Texture
    #: slangpy's texture, or its buffer for a texel buffer.
    handle: Any = None
    #: Of that texture, by how many levels they show.
    views: dict[int, Any] = field(default_factory=dict)


class ImageMaker:
    def __init__(self, device: Any, queue: SlangpyQueue) -> None:
        self._device, self._queue = device, queue
        self._samplers: dict[Sampling, Any] = {}
        self._stand_ins: dict[str | None, Any] = {}

    def create(self, texture: Texture) -> SlangpyImage:
        for reason in self._shortfalls(texture):
            raise unsupported(reason)
        if texture.dimension != "buffer":
            return SlangpyImage(texture)
        format = _format(texture.format)
        made = self._device.create_buffer(format=format, usage=BUFFER_USAGE, data=texture.data)
        return SlangpyImage(texture, made)

    def _shortfalls(self, texture: Texture) -> Iterator[str]:
        what, limits = f"{images.describe(texture)} as '{texture.name}'", self._device.info.limits
        if not self._has(texture.format, "buffer" if texture.dimension == "buffer" else "texture"):
            yield _lacking(what)
        if texture.dimension == "buffer":
            return
        longest = getattr(limits, f"max_texture_dimension_{texture.dimension}")
        for unit, wanted, allowed in (
            ("texels along an axis", max(texture.size), longest),
            ("layers", texture.layers, limits.max_texture_layers),
            ("levels", texture.mips, max(texture.size).bit_length()),
        ):
            if wanted > allowed:
                yield f"it needs {what}, and slangpy allows {allowed:,} {unit}"

    def _has(self, format: Format, support: str) -> bool:
        return bool(
            self._device.get_format_support(_format(format)) & slangpy.FormatSupport[support]
        )

    def views(self, binding: Binding, given: Sequence[SlangpyImage], use: ImageUse) -> list[Any]:
        """What to bind in each slot."""
        if not given:
            raise usage_error(f"'{binding.name}' is given no image")
        for image in given:
            self._check(binding, image, use)
            self._shape_for(binding, image)
        return [self._view(binding, image) for image in given]

    def stand_in(self, binding: Binding) -> Any:
        """What to bind in place of a null descriptor. Nothing touches it, so any shape will do."""
        if binding.descriptor not in self._stand_ins:
            self._stand_ins[binding.descriptor] = self._make_stand_in(binding)
        return self._stand_ins[binding.descriptor]

    def _make_stand_in(self, binding: Binding) -> Any:
        format = slangpy.Format.r32_float
        if binding.image is None:
            return self.sampler(Sampling())
        if binding.image.dimension == "buffer":
            return self._device.create_buffer(4, format=format, usage=BUFFER_USAGE)
        usage = slangpy.TextureUsage.shader_resource | slangpy.TextureUsage.unordered_access
        texture = self._device.create_texture(format=format, width=1, height=1, usage=usage)
        return texture.create_view()

    def _check(self, binding: Binding, image: SlangpyImage, use: ImageUse) -> None:
        texture, format = image.texture, image.texture.format
        images.require_fit(binding, texture)
        images.require_declared_format(binding, texture)
        if binding.writable and not self._has(format, "shader_uav_store"):
            raise unsupported(_lacking(f"stores to {format.name} for '{binding.name}'"))
        if use.has_atomics and format.bits != (32,):
            raise unsupported(_lacking(f"atomics on {format.name} for '{binding.name}'"))
        if use.comparison_samplers and not format.is_depth:
            raise unsupported(_lacking(f"depth comparison with {format.name} for '{binding.name}'"))

    def _shape_for(self, binding: Binding, image: SlangpyImage) -> None:
        """Make the texture be of the variable's type, with all that it holds."""
        texture, declared = image.texture, binding.image
        assert declared
        if texture.dimension == "buffer":
            return
        kind = slangpy.TextureType[f"texture_{declared.dimension}{'_array' * declared.arrayed}"]
        if image.handle is not None and image.handle.type == kind:
            return
        data, usage = self.read(image), slangpy.TextureUsage.shader_resource
        if self._has(texture.format, "shader_uav_store"):
            usage |= slangpy.TextureUsage.unordered_access
        faces = images.CUBE_FACES if declared.dimension == "cube" else 1
        image.views.clear()
        image.handle = self._device.create_texture(
            kind,
            _format(texture.format),
            *texture.size,
            array_length=texture.layers // faces,
            mip_count=texture.mips,
            usage=usage,
        )
        encoder = self._queue.encoder()
        for level, (size, place) in enumerate(texture.levels()):
            rows = data[place].reshape(texture.layers, size[2] * size[1], -1)
            pitch = _row_pitch(texture, size)
            for layer, own in enumerate(np.pad(rows, ((0, 0), (0, 0), (0, pitch - rows.shape[2])))):
                source = self._device.create_buffer(usage=BUFFER_USAGE, data=own)
                encoder.copy_buffer_to_texture(
                    image.handle, layer, level, (0, 0, 0), source, 0, own.size, pitch, size
                )
        self._queue.submit()

    def _view(self, binding: Binding, image: SlangpyImage) -> Any:
        if image.texture.dimension == "buffer":
            return image.handle
        levels = 1 if binding.descriptor == "storage-image" else image.texture.mips
        if levels not in image.views:
            image.views[levels] = image.handle.create_view(mip_count=levels)
        return image.views[levels]

    def read(self, image: SlangpyImage) -> Bytes:
        texture = image.texture
        if image.handle is None:
            return texture.data.copy()
        if texture.dimension == "buffer":
            return np.frombuffer(image.handle.to_numpy().tobytes(), np.uint8)
        encoder, copies = self._queue.encoder(), []
        for level, (size, _) in enumerate(texture.levels()):
            pitch = _row_pitch(texture, size)
            for layer in range(texture.layers):
                target = self._device.create_buffer(pitch * size[1] * size[2], usage=BUFFER_USAGE)
                encoder.copy_texture_to_buffer(
                    target, 0, target.size, pitch, image.handle, layer, level, (0, 0, 0), size
                )
                copies.append((target, pitch, size[0] * texture.format.texel_bytes))
        self._queue.submit()
        rows = (one.to_numpy().reshape(-1, pitch)[:, :length] for one, pitch, length in copies)
        return np.concatenate([part.ravel() for part in rows])

    def sampler(self, sampling: Sampling) -> Any:
        if sampling not in self._samplers:
            filter = slangpy.TextureFilteringMode[sampling.filter.replace("nearest", "point")]
            address = slangpy.TextureAddressingMode[_ADDRESS_MODES[sampling.address]]
            self._samplers[sampling] = self._device.create_sampler(
                *(filter, filter, filter),
                slangpy.TextureReductionOp["comparison" if sampling.compare else "average"],
                *(address, address, address),
                comparison_func=slangpy.ComparisonFunc[
                    (sampling.compare or "never").replace("-", "_")
                ],
            )
        return self._samplers[sampling]


def _row_pitch(texture: Texture, size: tuple[int, int, int]) -> int:
    """Texels go through buffers as bytes, since slangpy's NumPy calls know only some formats."""
    return round_up(size[0] * texture.format.texel_bytes, _ROW_ALIGNMENT)


def _lacking(what: str) -> str:
    return f"it needs {what}, which slangpy lacks"


def _format(format: Format) -> Any:
    regular = re.sub(r"(?<=\d)(?=[a-z]{4})|-", "_", format.name)
    return slangpy.Format[_IRREGULAR_FORMATS.get(format.name, regular)]
