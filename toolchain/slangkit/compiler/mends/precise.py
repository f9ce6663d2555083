"""`precise` and `-fp-mode precise`, of which Slang's SPIR-V keeps no trace.

Nothing in the module says which values were `precise`, so all of its floating-point arithmetic
gets `NoContraction`. That forbids more than was asked, and never less.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from slangkit.compiler.lexer import closing, lex, location_at, outermost
from slangkit.compiler.mends.editor import Editor
from slangkit.compiler.mends.provenance import Provenance
from slangkit.spirv.module import Module

_ARITHMETIC = {
    *("FNegate", "FAdd", "FSub", "FMul", "FDiv", "FRem", "FMod", "Dot", "OuterProduct"),
    *("VectorTimesScalar", "MatrixTimesScalar", "VectorTimesMatrix", "MatrixTimesVector"),
    "MatrixTimesMatrix",
}
_WORD = re.compile(r"\bprecise\b")
_SETTING = re.compile(r"(?:^|[=\s])precise(?:\s|$)")
_DEFINITION = re.compile(r"^[ \t]*#[ \t]*define(?:\\\n|.)*", re.MULTILINE)


def is_asked_for(code: bytes, provenance: Provenance) -> bool:
    """A `precise` in a function that the module does not hold asks for nothing."""
    if is_in_settings(provenance.flags, provenance.defines):
        return True
    scopes = [
        (file, lines) for file, text in provenance.texts.items() for lines in _scopes(file, text)
    ]
    if not scopes:
        return False
    places = {found.location for found in Module(code).instructions() if found.location}
    if not places or not {place.file for place in places} <= provenance.texts.keys():
        return True  # The lines are missing or renamed, so they rule nothing out.
    return any(
        lines is None or (place.file == file and place.line in lines)
        for file, lines in scopes
        for place in places
    )


def is_in_settings(flags: Iterable[str], defines: Iterable[tuple[str, str]]) -> bool:
    """Whether it is the floating-point mode, under any name of that flag, or a macro's value."""
    settings = (*flags, *(value for _, value in defines))
    return any(_SETTING.search(setting) for setting in settings)


def _scopes(file: str, text: str) -> Iterator[range | None]:
    """For each `precise`, the lines of the function around it, or None if it may serve any."""
    if "precise" not in text or not _WORD.search(text):
        return
    tokens = lex(text)
    bodies = []
    previous = -1
    for index in outermost(tokens):
        if tokens[index].text == "}" and previous >= 0 and tokens[previous].text == ")":
            bodies.append(range(previous + 1, closing(tokens, previous + 1) + 1))
        previous = index
    macros = [range(*found.span()) for found in _DEFINITION.finditer(text)]
    for index, token in enumerate(tokens):
        if token.text != "precise":
            continue
        body = next((body for body in bodies if index in body), None)
        if any(token.start in macro for macro in macros):
            yield None
        elif index + 1 == len(tokens) or not tokens[index + 1].text.isidentifier():
            continue  # It is a variable's name.
        elif body is None:
            yield None
        else:
            first, last = (location_at(file, text, tokens[i].start) for i in (body[0], body[-1]))
            yield range(first.line, last.line + 1)


def mend(code: bytes) -> bytes:
    editor, decorations = Editor(code), Module(code).decorations
    for statement in editor.statements:
        if statement.op in _ARITHMETIC and "NoContraction" not in decorations[statement.id]:
            editor.decorate(statement.id, "NoContraction")
    return editor.encode()
