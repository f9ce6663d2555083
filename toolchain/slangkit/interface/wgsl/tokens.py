"""WGSL's tokens, and a cursor over them whose errors carry the user's line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slangkit.core.findings import Location, SlangkitError, compile_error

_TOKEN = re.compile(
    r"""(?P<space>[\s\ufeff\u200e\u200f]+|//[^\n]*)
      | (?P<comment>/\*)
      | (?P<number>0[xX][0-9a-fA-F.]+(?:[pP][+-]?[0-9]+)?\w*|\.?[0-9][0-9.]*(?:[eE][+-]?[0-9]+)?\w*)
      | (?P<name>[^\W\d]\w*)
      | (?P<symbol>.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class WgslToken(NamedTuple):
    #: "name", "number", "symbol" (always one character) or "end".
    kind: str
    text: str
    location: Location


def tokenize(text: str, file: str) -> Iterator[WgslToken]:
    position, line, line_start = 0, 1, 0
    while match := _TOKEN.match(text, position):
        kind, end = match.lastgroup or "", match.end()
        location = Location(file, line, position - line_start + 1)
        if kind == "comment":
            end = _comment_end(text, position, location)
        elif kind != "space":
            yield WgslToken(kind, match.group(), location)
        if breaks := text.count("\n", position, end):
            line, line_start = line + breaks, text.rindex("\n", position, end) + 1
        position = end
    yield WgslToken("end", "", Location(file, line, position - line_start + 1))


def _comment_end(text: str, start: int, location: Location) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark.group() == "/*" else -1
        if not depth:
            return mark.end()
    raise compile_error("this comment never ends", location, "in WGSL, /* */ comments nest")


class Cursor:
    def __init__(self, tokens: Sequence[WgslToken]) -> None:
        """The last token marks the end, and is never passed."""
        self._tokens, self._at = tokens, 0

    @property
    def at_end(self) -> bool:
        return self._at == len(self._tokens) - 1

    def peek(self, ahead: int = 0) -> WgslToken:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)]

    def take(self) -> WgslToken:
        if self.at_end:
            raise self.error("more")
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, text: str) -> bool:
        found = not self.at_end and self.peek().text == text
        self._at += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.error(f"'{text}'")

    def name(self) -> WgslToken:
        if self.peek().kind != "name":
            raise self.error("a name")
        return self.take()

    def error(self, wanted: str) -> SlangkitError:
        token = self.peek()
        found = f"'{token.text}'" if token.text else "the end of the file"
        return compile_error(f"expected {wanted}, found {found}", token.location)

    def until(self, stops: str, angles: bool = False) -> list[WgslToken]:
        """The tokens before the first of `stops` that is in no brackets, and then that one.

        The cursor stays before it. With `angles`, `<>` count as brackets outside all others.
        """
        start, open_brackets = self._at, list[str]()
        while open_brackets or self.peek().kind != "symbol" or self.peek().text not in stops:
            text = self.peek().text
            if open_brackets and text == open_brackets[-1]:
                open_brackets.pop()
            elif text in _CLOSERS:
                open_brackets.append(_CLOSERS[text])
            elif text == "<" and angles and set(open_brackets) <= {">"}:
                open_brackets.append(">")
            elif self.at_end or text in _CLOSERS.values():
                raise self.error(f"'{(open_brackets or [stops[0]])[-1]}'")
            self._at += 1
        return list(self._tokens[start : self._at + 1])

    def items(self, closer: str, angles: bool = False) -> list[list[WgslToken]]:
        """The comma-separated items up to `closer`, which is passed."""
        found = []
        while not self.accept(closer):
            found.append(self.until(closer + ",", angles))
            self.accept(",")
        return found
