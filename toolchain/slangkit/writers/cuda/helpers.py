"""The definitions in `helpers.cuh` that a kernel needs, and no others."""

from __future__ import annotations

import os
import re
from functools import cache

_WORD = re.compile(r"\w+")
_COMMENT = re.compile(r"//.*")
_HEADING = re.compile(r"^//: (.*)\n", re.MULTILINE)


@cache
def _definitions() -> list[tuple[frozenset[str], str, frozenset[str]]]:
    """In order: the names that each gives, its text, and the words in it."""
    with open(os.path.join(os.path.dirname(__file__), "helpers.cuh"), encoding="utf-8") as file:
        _, *pieces = _HEADING.split(file.read())
    return [
        (frozenset(names.split()), body.strip(), frozenset(_WORD.findall(_COMMENT.sub("", body))))
        for names, body in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def needed_by(code: str) -> str:
    words, kept = set(_WORD.findall(code)), []
    # Each definition uses only those before it.
    for names, text, used in reversed(_definitions()):
        if names & words:
            kept.append(text)
            words |= used
    return "\n".join(reversed(kept))
