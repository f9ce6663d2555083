"""The attributes that mark a function as an entry point, as far as tokens tell."""

from __future__ import annotations

import re
from collections.abc import Sequence

from slangkit.compiler.lexer import Token, closing, lex, outermost

#: It finds the stages that a text names, in its comments too.
STAGE_MARK = re.compile(r'\[\s*shader\s*\(\s*"(\w+)"')
_MODULE = re.compile(r'module\s+"?([\w./-]+)"?\s*;')
#: What ends the declaration, attribute or macro before a function's own words.
_BOUNDARIES = (";", "{", "}", "]", ")")


def marked_functions(text: str) -> list[str]:
    """The names that follow `[shader]` or `[numthreads]`. Slang decides which are entry points."""
    tokens = lex(text)
    names, is_marked, skipped_to = [], False, 0
    for index in outermost(tokens):
        if index < skipped_to:
            continue
        if tokens[index].text == "[":
            skipped_to = closing(tokens, index)
            is_marked |= any(t.text in ("shader", "numthreads") for t in tokens[index:skipped_to])
        elif is_marked and tokens[index].text == "(":
            names.append(tokens[index - 1].text)
            is_marked = False
    return [name for name in dict.fromkeys(names) if name.isidentifier()]


def marked(text: str, function: str, stage: str) -> str:
    """The text with `[shader]` before each definition of the function. Lines keep their numbers."""
    tokens = lex(text) if function in text else []
    starts = [
        _start_of(text, tokens, index)
        for index in outermost(tokens)
        if tokens[index].text == function and _is_definition(text, tokens, index)
    ]
    for start in reversed(starts):
        text = f'{text[:start]}[shader("{stage}")] {text[start:]}'
    return text


def _is_definition(text: str, tokens: Sequence[Token], name: int) -> bool:
    following = [token.text for token in tokens[name + 1 :]]
    if name == 0 or following[:1] not in (["("], ["<"]) or _in_directive(text, tokens[name]):
        return False
    has_type = tokens[name - 1].text.isidentifier() or tokens[name - 1].text == ">"
    return has_type and next((word for word in following if word in (";", "{")), "") == "{"


def _start_of(text: str, tokens: Sequence[Token], name: int) -> int:
    first = name
    while first and tokens[first - 1].text not in _BOUNDARIES:
        if _in_directive(text, tokens[first - 1]):
            break
        first -= 1
    return tokens[first].start


def _in_directive(text: str, token: Token) -> bool:
    start = text.rfind("\n", 0, token.start)
    while start > 0 and text[start - 1] == "\\":
        start = text.rfind("\n", 0, start)
    return text[start + 1 : token.end].lstrip().startswith("#")


def declared_module(text: str) -> str | None:
    """The last part of the name in the text's `module` statement, if it has one."""
    for keyword in (token for token in lex(text) if token.text == "module"):
        if statement := _MODULE.match(text, keyword.start):
            return re.split(r"[./]", statement[1].removesuffix(".slang"))[-1]
    return None
