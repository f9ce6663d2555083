"""The optional features that WGSL text calls for."""

from __future__ import annotations

import re
from collections.abc import Iterable

_FEATURES = {
    "f16": re.compile(r"f16|(vec\d|mat\dx\d)h"),
    "f64": re.compile(r"f64|[\d.].*lf"),
    "i64": re.compile(r"[iu]64|\d.*l[iu]"),
    "subgroups": re.compile(r"subgroups|subgroup[A-Z]\w+|quad(Swap|Broadcast)\w*"),
}
_ANY_FEATURE = re.compile("|".join(sign.pattern for sign in _FEATURES.values()))


def features_among(words: Iterable[str]) -> tuple[str, ...]:
    """What a device must have to compile code with these tokens."""
    telling = list(filter(_ANY_FEATURE.fullmatch, words))
    return tuple(name for name, sign in _FEATURES.items() if any(map(sign.fullmatch, telling)))
