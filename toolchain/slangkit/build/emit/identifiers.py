"""Users' names as identifiers of a host language."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable


def plain(text: str) -> str:
    """ASCII letters, digits and underscores, with no digit first."""
    word = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", text)
    word = re.sub(r"\W", "_", word)
    return word if word[:1].isalpha() or word[:1] == "_" else f"x{word}"


def distinct(
    names: Iterable[str], spell: Callable[[str], str], given_out: Iterable[str] = ()
) -> dict[str, str]:
    """An identifier for each name, no two the same, and none of those already `given_out`.

    Names that would share one each get a checksum of their own, unless they are spelt as
    written. So a newcomer never takes over an identifier that a host already uses.
    """
    spelt = {name: spell(name) for name in names}
    bearers = Counter(spelt.values())
    reserved = set(given_out)
    taken = set(bearers) | reserved
    for name, word in spelt.items():
        if word in reserved or (bearers[word] > 1 and word != name):
            word += f"_{zlib.crc32(name.encode(errors='replace')):08x}"
            while word in taken:
                word += "x"
            taken.add(word)
            spelt[name] = word
    return spelt
