"""The resources that Slang's GLSL and HLSL declare, and their places.

Neither text spells out its offsets. GLSL is laid out as the SPIR-V is, and HLSL as reflection says.
"""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

from slangkit.interface.join import ReflectedVariable, join
from slangkit.interface.model import Descriptor, Interface

_LENGTHS = r"(?P<lengths>(?:\[[^\]]*\])*)"
_HLSL = re.compile(
    rf"^(?:globallycoherent )?(?P<type>\w+)\b.*?(?P<name>\w+){_LENGTHS} *: *"
    r"register\((?P<letter>[btus])(?P<binding>\d+)(?:, *space(?P<set>\d+))?\)",
    re.MULTILINE,
)
_GLSL = re.compile(
    r"^layout\([^)]*?(?:binding = (?P<binding>\d+)(?:, set = (?P<set>\d+))?|push_constant)[^;{]*?"
    r"\b(?P<storage>uniform|buffer) +(?P<type>\w+)\s*(?P<members>\{[^}]*\})?\s*"
    rf"(?P<name>\w*){_LENGTHS};",
    re.MULTILINE,
)
#: By how the type's name starts, less the `i` or `u` of its texels. The first that fits counts.
_GLSL_TYPES: dict[str, Descriptor] = {
    "textureBuffer": "uniform-texel-buffer",
    "samplerBuffer": "uniform-texel-buffer",
    "imageBuffer": "storage-texel-buffer",
    "texture": "sampled-image",
    "image": "storage-image",
    "subpassInput": "input-attachment",
    "accelerationStructure": "acceleration-structure",
    "sampler": "combined-image-sampler",
}


def read_glsl(text: str, declared: Interface, spirv: Interface | None) -> Interface:
    if spirv:
        declared = _with_layouts_of(spirv, declared)
    variables = []
    for match in _GLSL.finditer(text):
        if match["binding"] is None:
            variables.append(ReflectedVariable(_name(match), "push"))
        else:
            variables.append(_variable(match, _glsl_descriptor(match)))
    return _joined(declared, variables)


def _with_layouts_of(spirv: Interface, declared: Interface) -> Interface:
    """Reflection misses what the source spells out, such as `[[vk::offset]]`, on both targets."""
    buffers = {b.name: b for b in spirv.bindings if b.stride}
    blocks = {block.name: block for block in spirv.constants}
    return replace(
        declared,
        bindings=tuple(
            replace(b, type=known.type, stride=known.stride)
            if (known := buffers.get(b.name))
            else b
            for b in declared.bindings
        ),
        constants=tuple(blocks.get(block.name, block) for block in declared.constants),
    )


def read_hlsl(text: str, declared: Interface) -> Interface:
    return _joined(declared, [_variable(m, _hlsl_descriptor(m)) for m in _HLSL.finditer(text)])


def _joined(declared: Interface, variables: list[ReflectedVariable]) -> Interface:
    """Host bindings have a struct for each block of these targets, so one that is unused stays."""
    found = join(declared, variables)
    blocks = {block.name: block for block in (*declared.constants, *found.constants)}
    return replace(found, constants=tuple(blocks.values()))


def _name(match: re.Match[str]) -> str:
    return re.sub(r"_\d+$", "", match["name"])


def _variable(match: re.Match[str], descriptor: Descriptor | None) -> ReflectedVariable:
    lengths = re.findall(r"\[\D*(\d*)\W*?\]", match["lengths"])
    count = math.prod(int(length or 0) for length in lengths) if lengths else None
    facts: dict[str, Any] = {}
    if descriptor in ("storage-buffer", "storage-image", "storage-texel-buffer"):
        facts["writable"] = "readonly" not in match[0] and "register(t" not in match[0]
    place = int(match["set"] or 0), int(match["binding"])
    return ReflectedVariable(_name(match), descriptor, *place, count, **facts)


def _glsl_descriptor(match: re.Match[str]) -> Descriptor | None:
    if match["members"]:
        return "uniform-buffer" if match["storage"] == "uniform" else "storage-buffer"
    if match["type"] in ("sampler", "samplerShadow"):
        return "sampler"
    word = re.sub(r"^(?:[iu]|[iuf]\d\d)(?=texture|sampler|image|subpass)", "", match["type"])
    return next((found for start, found in _GLSL_TYPES.items() if word.startswith(start)), None)


def _hlsl_descriptor(match: re.Match[str]) -> Descriptor | None:
    letter, word = match["letter"], match["type"]
    if letter in "bs":
        return "uniform-buffer" if letter == "b" else "sampler"
    if word.endswith(("StructuredBuffer", "ByteAddressBuffer", "TextureBuffer", "tbuffer")):
        return "storage-buffer"
    if word.endswith("Buffer"):
        return "storage-texel-buffer" if letter == "u" else "uniform-texel-buffer"
    if "Texture" in word:
        return "storage-image" if letter == "u" else "sampled-image"
    return "acceleration-structure" if word == "RaytracingAccelerationStructure" else None
