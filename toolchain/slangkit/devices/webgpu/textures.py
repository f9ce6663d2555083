"""Images, texel buffers and samplers as wgpu has them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import wgpu

from slangkit.core.findings import unsupported
from slangkit.devices.images import describe, is_cube_shaped, without_data
from slangkit.devices.protocol import Sampling, Texture
from slangkit.devices.webgpu.buffers import WebGpuBuffer, create_buffer
from slangkit.devices.webgpu.depth import DepthWriter
from slangkit.interface.formats import Format
from slangkit.interface.types import Image

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

#: The features that open up more formats, and more uses of each.
FEATURES = (
    *("float32-filterable", "bgra8unorm-storage", "rg11b10ufloat-renderable"),
    *("texture-format16bit-norm", "texture-adapter-specific-format-features"),
)
_USAGES = ("TEXTURE_BINDING", "STORAGE_BINDING", "RENDER_ATTACHMENT")
_ADDRESS_MODES = {"clamp": "clamp-to-edge", "repeat": "repeat", "mirror": "mirror-repeat"}


@dataclass(eq=False)
class WebGpuImage:
    texture: Texture
    #: wgpu's texture; None for a texel buffer, which WGSL reads as the plain buffer `texels`.
    handle: Any = None
    texels: WebGpuBuffer | None = None
    views: dict[object, Any] = field(default_factory=dict)


def lacking(what: str) -> str:
    return f"it needs {what}, which webgpu lacks"


class TextureStore:
    def __init__(self, device: Any) -> None:
        self._device = device
        self.is_opengl = device.adapter.info["backend_type"].startswith("OpenGL")
        self._depth_writer = DepthWriter(device)
        self._usages: dict[tuple[str, str], list[str]] = {}
        self._samplers: dict[Sampling, Any] = {}
        #: How often an image has moved to a texture of another dimension, which ends its views.
        self.moves = 0

    def usages(self, format: str, dimension: str = "2d") -> list[str]:
        """wgpu has no call that tells them, but it checks a texture before its driver does."""
        if (format, dimension) not in self._usages:
            found = self._usages[format, dimension] = []
            for usage in _USAGES:
                try:
                    self._device.create_texture(
                        size=(1, 1, 1), dimension=dimension, format=format, usage=usage
                    ).destroy()
                except (wgpu.GPUError, KeyError):  # wgpu 0.31 has no number for some formats
                    continue
                found.append(usage)
        return self._usages[format, dimension]

    def require_usage(self, usage: str, format: str, what: str) -> None:
        if usage not in self.usages(format):
            raise unsupported(lacking(what))

    def can_filter(self, format: Format) -> bool:
        if format.is_depth or format.dtype != "f32":
            return False
        return format.bits[0] < 32 or "float32-filterable" in self._device.features

    def create(self, texture: Texture) -> WebGpuImage:
        image = WebGpuImage(without_data(texture))
        if texture.dimension == "buffer":
            words = np.pad(texture.data, (0, -len(texture.data) % 4))
            image.texels = create_buffer(self._device, texture.name, words)
            return image
        # WebGPU's 1d textures have no layers, levels or depth, so WGSL takes those as 2d.
        is_plain = texture.layers == texture.mips == 1 and not texture.format.is_depth
        dimension = "2d" if texture.dimension == "1d" and not is_plain else texture.dimension
        self._make(image, dimension, texture.data)
        return image

    def _make(self, image: WebGpuImage, dimension: str, data: Bytes) -> None:
        texture = image.texture
        for reason in self._shortfalls(texture, dimension):
            raise unsupported(reason)
        usages = self.usages(texture.format.name, dimension)
        image.views.clear()
        image.handle = self._device.create_texture(
            label=texture.name,
            size=_extent(texture, texture.size),
            mip_level_count=texture.mips,
            dimension=dimension,
            format=texture.format.name,
            usage="|".join([*usages, "COPY_SRC", "COPY_DST"]),
        )
        for level, (size, place) in enumerate(texture.levels()):
            if texture.format.name == "depth32float":
                self._depth_writer.write(image.handle, level, size[0], data[place])
            else:
                target, layout, extent = _copy(image, level, size)
                self._device.queue.write_texture(target, data[place], layout, extent)

    def _shortfalls(self, texture: Texture, dimension: str) -> Iterator[str]:
        what, limits = f"{describe(texture)} as '{texture.name}'", self._device.limits
        for unit, wanted, allowed in (
            (
                "texels along an axis",
                max(texture.size),
                limits[f"max-texture-dimension-{dimension}"],
            ),
            (
                "layers",
                texture.layers,
                1 if dimension == "3d" else limits["max-texture-array-layers"],
            ),
            ("levels", texture.mips, max(texture.size).bit_length()),
        ):
            if wanted > allowed:
                yield f"it needs {what}, and webgpu allows {allowed:,} {unit}"
        if not self.usages(texture.format.name, dimension):
            yield lacking(what)
        format = texture.format
        if self.is_opengl and (format.is_depth or format.encoding in ("shared-exponent", "snorm")):
            yield lacking(f"a way to read {format.name} back from OpenGL")

    def read(self, image: WebGpuImage) -> Bytes:
        texture, queue = image.texture, self._device.queue
        if image.texels:
            length = texture.size[0] * texture.format.texel_bytes
            return np.frombuffer(queue.read_buffer(image.texels.handle), np.uint8)[:length]
        levels = [
            np.frombuffer(queue.read_texture(*_copy(image, level, size)), np.uint8)
            for level, (size, _) in enumerate(texture.levels())
        ]
        return np.concatenate(levels)

    def view(self, image: WebGpuImage, seen_as: Image, has_all_levels: bool) -> Any:
        """The image as a variable of that type sees it."""
        texture = image.texture
        dimension = "2d" if seen_as.dimension == "cube" else seen_as.dimension
        if dimension != image.handle.dimension:
            if texture.mips > 1:
                raise unsupported(
                    f"WGSL's 1d textures have one level, and '{texture.name}' has more"
                )
            self._make(image, dimension, self.read(image))
            self.moves += 1
        kind = seen_as.dimension + ("-array" if seen_as.arrayed else "")
        if self.is_opengl and seen_as.dimension == "cube":
            raise unsupported(lacking("a cube that OpenGL filters across its edges"))
        if self.is_opengl and kind != _opengl_kind(texture):
            raise unsupported(lacking(f"a {kind} view of {describe(texture)}"))
        if (kind, has_all_levels) not in image.views:
            is_layered = seen_as.arrayed or seen_as.dimension == "cube"
            image.views[kind, has_all_levels] = image.handle.create_view(
                dimension=kind,
                mip_level_count=texture.mips if has_all_levels else 1,
                array_layer_count=texture.layers if is_layered else 1,
            )
        return image.views[kind, has_all_levels]

    def sampler(self, sampling: Sampling) -> Any:
        if sampling not in self._samplers:
            filters = {f"{use}_filter": sampling.filter for use in ("mag", "min", "mipmap")}
            modes = {f"address_mode_{axis}": _ADDRESS_MODES[sampling.address] for axis in "uvw"}
            self._samplers[sampling] = self._device.create_sampler(
                **filters, **modes, compare=sampling.compare
            )
        return self._samplers[sampling]


def _opengl_kind(texture: Texture) -> str:
    """On OpenGL a texture has one kind for good, which wgpu guesses from its shape."""
    if is_cube_shaped(texture):
        return "cube"
    return "2d-array" if texture.layers > 1 else texture.dimension.replace("1d", "2d")


def _extent(texture: Texture, size: tuple[int, int, int]) -> tuple[int, int, int]:
    width, height, depth = size
    return width, height, depth * texture.layers


def _copy(
    image: WebGpuImage, level: int, size: tuple[int, int, int]
) -> tuple[dict[str, Any], dict[str, int], tuple[int, int, int]]:
    """A level, how it lies in the host's memory, and its extent."""
    row_bytes = size[0] * image.texture.format.texel_bytes
    return (
        {"texture": image.handle, "mip_level": level, "origin": (0, 0, 0)},
        {"offset": 0, "bytes_per_row": row_bytes, "rows_per_image": size[1]},
        _extent(image.texture, size),
    )
