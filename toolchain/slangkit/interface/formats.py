"""The formats of texels, by WebGPU's names, with Vulkan's name and the bits of each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Encoding = Literal["unorm", "snorm", "uint", "sint", "float", "srgb", "ufloat", "shared-exponent"]


@dataclass(frozen=True)
class Format:
    name: str
    #: Vulkan's name, less `VK_FORMAT_`.
    vulkan: str
    encoding: Encoding
    #: The width of each channel, red first.
    bits: tuple[int, ...]
    #: In memory, blue and red change places.
    is_bgra: bool = False
    is_depth: bool = False

    @property
    def channels(self) -> int:
        return len(self.bits)

    @property
    def texel_bytes(self) -> int:
        return -(-sum(self.bits) // 8)

    @property
    def is_packed(self) -> bool:
        """Its channels share one 32-bit word, red in the lowest bits."""
        return self.bits[0] % 8 != 0

    @property
    def dtype(self) -> str:
        """What a shader reads from it."""
        return {"uint": "u32", "sint": "i32"}.get(self.encoding, "f32")


_ENCODINGS: dict[int, tuple[Encoding, ...]] = {
    8: ("unorm", "snorm", "uint", "sint"),
    16: ("unorm", "snorm", "uint", "sint", "float"),
    32: ("uint", "sint", "float"),
}


def _regular(channels: str, bits: int, encoding: Encoding) -> Format:
    widths = "".join(f"{channel}{bits}" for channel in channels.upper())
    ending = "SFLOAT" if encoding == "float" else encoding.upper()
    name = f"{channels}{bits}{encoding}"
    return Format(name, f"{widths}_{ending}", encoding, (bits,) * len(channels))


_IRREGULAR = (
    Format("rgba8unorm-srgb", "R8G8B8A8_SRGB", "srgb", (8, 8, 8, 8)),
    Format("bgra8unorm", "B8G8R8A8_UNORM", "unorm", (8, 8, 8, 8), is_bgra=True),
    Format("bgra8unorm-srgb", "B8G8R8A8_SRGB", "srgb", (8, 8, 8, 8), is_bgra=True),
    Format("rgb10a2unorm", "A2B10G10R10_UNORM_PACK32", "unorm", (10, 10, 10, 2)),
    Format("rgb10a2uint", "A2B10G10R10_UINT_PACK32", "uint", (10, 10, 10, 2)),
    Format("rg11b10ufloat", "B10G11R11_UFLOAT_PACK32", "ufloat", (11, 11, 10)),
    Format("rgb9e5ufloat", "E5B9G9R9_UFLOAT_PACK32", "shared-exponent", (9, 9, 9)),
    Format("depth16unorm", "D16_UNORM", "unorm", (16,), is_depth=True),
    Format("depth32float", "D32_SFLOAT", "float", (32,), is_depth=True),
)
_REGULAR = (
    _regular(channels, bits, encoding)
    for channels in ("r", "rg", "rgba")
    for bits, encodings in _ENCODINGS.items()
    for encoding in encodings
)
FORMATS = {one.name: one for one in (*_REGULAR, *_IRREGULAR)}
