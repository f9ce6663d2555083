"""The optional features that WGSL text calls for.

The standard's features must each be enabled by a directive, but for a storage texture's
format. naga's 64-bit numbers and its subgroups have no directive either, and show only in the names
and literals that use them. A name that the file declares itself is no sign of anything.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from slangkit.interface.wgsl.tokens import WgslToken

#: WebGPU's name for each feature of ours that is called otherwise there.
WEBGPU_NAMES = {"f16": "shader-f16", "f64": "shader-f64", "i64": "shader-int64"}
_NUMBERS = {
    "f16": re.compile(r"f16|(vec[234]|mat[234]x[234])h"),
    "f64": re.compile(r"f64|\.?\d\S*lf"),
    "i64": re.compile(r"[iu]64|\d\w*l[iu]"),
}
_ANY_NUMBER = re.compile("|".join(sign.pattern for sign in _NUMBERS.values()))
_SUBGROUP_FUNCTION = re.compile(
    r"subgroup((Inclusive|Exclusive)?(Add|Mul)|All|And|Any|Ballot|Barrier|Broadcast(First)?|Elect"
    r"|Max|Min|Or|Xor|Shuffle(Down|Up|Xor)?)|quad(Broadcast|Swap(X|Y|Diagonal))"
)
_SUBGROUP_VALUES = ("subgroup_size", "subgroup_invocation_id", "subgroup_id", "num_subgroups")
#: The storage texture formats of WebGPU's core, and those of them that can be `read_write` there.
_CORE_FORMAT = re.compile(r"rgba8\w+|rgba16(uint|sint|float)|(r|rg|rgba)32\w+")
CORE_READ_WRITE = ("r32float", "r32uint", "r32sint")
#: All that can be `read_write`, given `texture-formats-tier2`.
READ_WRITE = frozenset(
    channels + encoding
    for channels in ("r", "rgba")
    for encoding in "8unorm 8uint 8sint 16uint 16sint 16float 32uint 32sint 32float".split()  # noqa: SIM905
)
_DECLARERS = ("fn", "struct", "alias", "let", "var", "const", "override")


def number_features(words: Iterable[str]) -> tuple[str, ...]:
    """The features that these predeclared names and literals need for their types."""
    telling = list(filter(_ANY_NUMBER.fullmatch, words))
    return tuple(name for name, sign in _NUMBERS.items() if any(map(sign.fullmatch, telling)))


def features_among(tokens: Sequence[WgslToken]) -> tuple[str, ...]:
    """What a device must have to compile a file of these tokens."""
    texts = ["", "", *(token.text for token in tokens), ""]
    enabled, words, declared = set[str](), set[str](), set[str]()
    is_enabling = False
    for earlier, previous, text, following in zip(
        texts, texts[1:], texts[2:], texts[3:], strict=False
    ):
        if text in ("enable", ";"):
            is_enabling = text == "enable"
        elif is_enabling and text.isidentifier():
            enabled.add(text.replace("_", "-"))
        elif (earlier, previous) == ("builtin", "(") and text in _SUBGROUP_VALUES:
            enabled.add("subgroups")
        elif previous in _DECLARERS:
            declared.add(text)
        elif previous != "." and following != ":":
            words.add(text)
    words -= declared
    enabled.update(number_features(words))
    if any(map(_SUBGROUP_FUNCTION.fullmatch, words)):
        enabled.add("subgroups")
    for at, text in enumerate(texts):
        if text.startswith("texture_storage_") and texts[at + 1 : at + 4 : 2] == ["<", ","]:
            enabled.update(texture_features(texts[at + 2], texts[at + 4]))
    return tuple(sorted(enabled))


def texture_features(texel_format: str, access: str) -> list[str]:
    features = []
    if texel_format == "bgra8unorm":
        features.append("bgra8unorm-storage")
    elif not _CORE_FORMAT.fullmatch(texel_format):
        features.append("texture-formats-tier1")
    if access == "read_write" and texel_format not in CORE_READ_WRITE:
        features.append("texture-formats-tier2")
    return features
