"""Slang source as tokens, for overlays and for finding a declaration's line.

It never decides what a kernel is; reflection does. Any text lexes, and the tokens' spans
cover all of it but comments and white space.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from slangkit.core.findings import Location

_TOKEN = re.compile(
    r"""
    (?: //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z) | \s
      | (?P<token>
          R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"
        | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n]){1,8}'
        | \w+ | :: | .
    )) \s*""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class Token(NamedTuple):
    text: str
    start: int
    end: int


def lex(text: str) -> list[Token]:
    return [Token(m[1], m.start(), m.end(1)) for m in _TOKEN.finditer(text) if m[1]]


def words(text: str) -> list[str]:
    """The tokens' texts alone, which are much quicker to get."""
    return [word for word, _ in _TOKEN.findall(text) if word]


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The index of the bracket that closes the one at `opening`, or else of the last token."""
    opener, depth = tokens[opening].text, 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index].text == opener) - (tokens[index].text == _CLOSERS[opener])
        if depth == 0:
            return index
    return len(tokens) - 1


def outermost(tokens: Sequence[Token]) -> Iterator[int]:
    """The indices of tokens outside every function and struct body. Namespaces are entered."""
    index = 0
    while index < len(tokens):
        in_namespace = index >= 2 and tokens[index - 2].text == "namespace"
        if tokens[index].text == "{" and not in_namespace:
            index = closing(tokens, index)
        yield index
        index += 1


def location_at(file: str, text: str, position: int) -> Location:
    return Location(
        file, text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    )


def locate(
    texts: Mapping[str, str], name: str, attributes: Sequence[str] = ()
) -> tuple[Location, dict[str, Location]]:
    """Where the global `name` is declared, and where it is given each of `attributes`."""
    for file, text in texts.items():
        tokens = lex(text) if name in text else []
        before: dict[str, int] = {}
        for index in outermost(tokens):
            word, start, _ = tokens[index]
            previous = tokens[index - 1].text if index else ""
            if word == name and (previous.isidentifier() or previous in (">", "]", "*")):
                marks = {key: location_at(file, text, place) for key, place in before.items()}
                return location_at(file, text, start), marks
            if word in (";", "}"):
                before = {}
            elif word in attributes and previous in ("[", ","):
                before[word] = start
    return Location(next(iter(texts), "")), {}
