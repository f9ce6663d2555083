"""The module-scope declarations of a WGSL file.

Types and expressions are kept as tokens, and read only if an interface needs them: judging the
file is the validators' job.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

from slangkit.core.findings import compile_error
from slangkit.interface.wgsl.tokens import Cursor, WgslToken

#: Some tokens, then the one that ended them.
Phrase = list[WgslToken]
_DIRECTIVES = ("enable", "requires", "diagnostic", "const_assert")
_DECLARERS = ("let", "var", "const")


@dataclass
class Declaration:
    #: The keyword, or "member".
    kind: str
    name: WgslToken
    attributes: dict[str, list[Phrase]]
    type: Phrase | None = None
    value: Phrase | None = None
    #: A variable's address space and access.
    space: tuple[str, ...] = ()
    members: list[Declaration] = field(default_factory=list)
    #: What a function returns, as a member with no name.
    result: Declaration | None = None
    #: The outer names that a function uses, and those that it gives to `arrayLength`.
    mentions: set[str] = field(default_factory=set)
    measures: set[str] = field(default_factory=set)


def parse(tokens: list[WgslToken]) -> dict[str, Declaration]:
    _refuse_placeholders(tokens)
    cursor, found = Cursor(tokens), dict[str, Declaration]()
    while not cursor.at_end:
        if cursor.peek().text in _DIRECTIVES:
            cursor.until(";")
        if not cursor.accept(";"):
            declaration = _declaration(cursor)
            name = declaration.name
            if found.setdefault(name.text, declaration) is not declaration:
                raise compile_error(f"'{name.text}' is declared twice", name.location)
    return found


def _refuse_placeholders(tokens: list[WgslToken]) -> None:
    for first, name, last in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if first.text == last.text == "@" and name.text.isupper():
            raise compile_error(
                f"nothing stands for the placeholder @{name.text}@",
                first.location,
                f'give the kernel `replace: {{"@{name.text}@": ...}}` in its manifest',
            )


def _attributes(cursor: Cursor) -> dict[str, list[Phrase]]:
    found = {}
    while cursor.accept("@"):
        name = cursor.name().text
        found[name] = cursor.items(")") if cursor.accept("(") else []
    return found


def _declaration(cursor: Cursor) -> Declaration:
    attributes = _attributes(cursor)
    kind = cursor.peek().text
    if kind not in ("var", "const", "override", "alias", "struct", "fn"):
        raise cursor.error("a declaration")
    cursor.take()
    space = cursor.items(">") if kind == "var" and cursor.accept("<") else []
    made = Declaration(kind, cursor.name(), attributes, space=tuple(s[0].text for s in space))
    if kind == "struct":
        cursor.expect("{")
        made.members = _members(cursor, "}")
    elif kind == "fn":
        cursor.expect("(")
        made.members = _members(cursor, ")")
        if cursor.accept("-") and cursor.accept(">"):
            marks = _attributes(cursor)
            made.result = Declaration("member", made.name, marks, cursor.until("{"))
        cursor.until("{")
        cursor.take()
        _read_body(made, cursor.until("}"))
        cursor.take()
    else:
        made.type = cursor.until(";=", angles=True) if cursor.accept(":") else None
        made.value = cursor.until(";") if cursor.accept("=") else None
        cursor.expect(";")
    return made


def _members(cursor: Cursor, closer: str) -> list[Declaration]:
    members = []
    while not cursor.accept(closer):
        attributes, name = _attributes(cursor), cursor.name()
        cursor.expect(":")
        members.append(Declaration("member", name, attributes, cursor.until(closer + ",;", True)))
        if cursor.peek().text != closer:
            cursor.expect(",")
    return members


def _read_body(function: Declaration, tokens: list[WgslToken]) -> None:
    """Note the names that no parameter or local declaration hides."""
    scopes = [{parameter.name.text for parameter in function.members}]
    # A local is not in scope in its own initializer, and one in a `for` belongs to the loop.
    pending: list[str] = []
    in_header, is_declaring, is_measuring, previous = False, False, False, ""
    for token, following in pairwise(tokens):
        text = token.text
        if text == "for" or (text == "{" and not in_header):
            scopes.append(set())
        if text in ("for", "{"):
            in_header = text == "for"
        elif text == "}" and len(scopes) > 1:
            scopes.pop()
        elif text == ";":
            scopes[-1].update(pending)
            pending = []
        elif text in _DECLARERS:
            is_declaring = True
        elif token.kind != "name" or previous in (".", "@"):
            pass
        elif is_declaring:
            is_declaring = following.text == ">"  # var<function>
            pending += [] if is_declaring else [text]
        else:
            is_local = any(text in scope for scope in scopes)
            function.mentions.update([] if is_local else [text])
            if is_measuring:
                function.measures.add("" if is_local else text)
            is_measuring = text == "arrayLength"
        previous = text
