"""What the readers of every target share about images."""

from __future__ import annotations

import re

from slangkit.interface.model import Descriptor
from slangkit.interface.types import Image

_PACKED = {
    "r11fg11fb10f": "rg11b10ufloat",
    "rgb10a2": "rgb10a2unorm",
    "rgb10a2ui": "rgb10a2uint",
}
_REGULAR = re.compile(r"([rgba]+\d+)(|snorm|f|i|ui)")
_ENCODINGS = {"": "unorm", "snorm": "snorm", "f": "float", "i": "sint", "ui": "uint"}


def format_name(spelling: str) -> str | None:
    """WebGPU's name for a format as SPIR-V or GLSL spells it; None for `Unknown`."""
    word = spelling.lower().replace("_", "")
    if regular := _REGULAR.fullmatch(word):
        return regular[1] + _ENCODINGS[regular[2]]
    return _PACKED.get(word)


def descriptor_of(image: Image, is_storage: bool, has_sampler: bool = False) -> Descriptor:
    if image.dimension == "subpass":
        return "input-attachment"
    if image.dimension == "buffer":
        return "storage-texel-buffer" if is_storage else "uniform-texel-buffer"
    if is_storage:
        return "storage-image"
    return "combined-image-sampler" if has_sampler else "sampled-image"
