"""Rewrites of Slang source for compilers and runtimes that cannot take it as written.

Each works on tokens, in memory, and keeps every line where it was, so diagnostics still
point at the user's own text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from slangkit.compiler.lexer import Token, closing, lex, outermost

Edit = tuple[int, int, str]

_PUSH = {"push_constant", "vk::push_constant", "vk_push_constant"}
_PLACES = {"vk::binding", "vk_binding", "gl::binding"}
_SPECIALIZATION = {"vk::constant_id", "vk_constant_id", "constant_id", "SpecializationConstant"}
_SPECIALIZATION |= {"vk::specialization_constant", "vk_specialization_constant"}
_MODIFIERS = {"uniform", "const", "public", "internal", "private", "extern", "export"}
_STRUCTURED = {"StructuredBuffer", "RWStructuredBuffer"}
_BLOCK_TYPES = {"cbuffer", "ConstantBuffer", "ParameterBlock"}
_COMBINED_SAMPLER = re.compile(r"[iu]?[Ss]ampler(?:[123]D|Cube)\w*")


@dataclass(frozen=True)
class Overlay:
    """Push constants always become a constant buffer; the rest is on request."""

    #: Drop explicit bindings, for a runtime that binds by name and lays things out itself.
    unbind: bool = False
    #: Lengths for unbounded arrays, by variable.
    lengths: Mapping[str, int] = field(default_factory=dict)
    #: Specialization constants to freeze, with an expression for each ("" keeps the default).
    frozen: Mapping[str, str] = field(default_factory=dict)
    #: New names for global functions.
    renames: Mapping[str, str] = field(default_factory=dict)
    #: Spell out the layout of structured buffers, for a runtime whose default is another.
    std430: bool = False
    #: Make plain functions of the entry points of other stages.
    compute_only: bool = False
    #: Combined samplers to declare as descriptor handles, which take no descriptor of their own.
    handles: tuple[str, ...] = ()

    def __call__(self, text: str) -> str:
        tokens = lex(text)
        pieces, position = [], 0
        edits = [*self._edits(tokens, text), *(_std430(tokens) if self.std430 else ())]
        declared = combined_samplers(tokens) if self.handles else ()
        for start, end in {(start, end) for name, start, end in declared if name in self.handles}:
            edits += [(start, start, "DescriptorHandle<"), (end, end, " >")]
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            if start >= position:
                pieces += [text[position:start], new, "\n" * text.count("\n", start, end)]
                position = end
        return "".join([*pieces, text[position:]])

    def _edits(self, tokens: Sequence[Token], text: str) -> Iterator[Edit]:
        resume = 0
        for index in outermost(tokens):
            token, ahead = tokens[index], [t.text for t in tokens[index + 1 : index + 3]]
            if index < resume:
                continue
            if token.text in self.lengths and ahead == ["[", "]"]:
                yield tokens[index + 1].end, tokens[index + 1].end, str(self.lengths[token.text])
            elif token.text in self.renames and ahead[:1] == ["("]:
                yield token.start, token.end, self.renames[token.text]
            elif self.unbind and token.text == ":" and ahead == ["register", "("]:
                yield token.start, tokens[closing(tokens, index + 2)].end, ""
            elif _opens_attributes(tokens, index):
                resume = _after_attributes(tokens, index)
                end = tokens[resume - 1].end
                if not _ends_macro(tokens, resume, text):
                    yield from self._declaration(tokens, index, resume)
                elif _attribute_names(tokens[index:resume]) & _PUSH:
                    yield token.start, end, ""  # what it is put before becomes a plain uniform

    def _declaration(self, tokens: Sequence[Token], first: int, body: int) -> Iterator[Edit]:
        """Edits for a declaration whose attributes are `tokens[first:body]`."""
        names = _attribute_names(tokens[first:body])
        blank = (tokens[first].start, tokens[body - 1].end)
        end = next((i for i in range(body, len(tokens)) if tokens[i].text in ";{"), len(tokens) - 1)
        words = [token.text for token in tokens[body:end]]
        kind = next((i for i, word in enumerate(words) if word not in _MODIFIERS), 0)
        if names & _PUSH and len(words) - kind >= 2:
            yield *blank, ""
            if tokens[end].text == "{" and words[kind] not in _BLOCK_TYPES | {"struct"}:
                return
            if words[kind] == "struct":  # `struct T { ... } name;`
                after = tokens[closing(tokens, end)].end
                yield after, after, f"; ConstantBuffer<{words[kind + 1]}> "
            elif words[kind] not in _BLOCK_TYPES:
                yield tokens[body + kind].start, tokens[body + kind].start, "ConstantBuffer<"
                yield tokens[end - 2].end, tokens[end - 2].end, ">"
        elif names & _SPECIALIZATION and "=" in words:
            equals = body + words.index("=")
            value = self.frozen.get(tokens[equals - 1].text)
            if value is not None:
                yield *blank, "static " if "const" in words else "static const "
            if value:
                yield tokens[equals].end, tokens[end].start, f" {value}"
        elif (self.unbind and names & _PLACES) or (
            self.compute_only and _is_other_stage(tokens[first:body])
        ):
            yield *blank, ""


def combined_samplers(tokens: Sequence[Token]) -> Iterator[tuple[str, int, int]]:
    """Each name that is declared as a combined sampler, and where its type starts and ends."""
    for index, token in enumerate(tokens[:-1]):
        if _COMBINED_SAMPLER.fullmatch(token.text):
            last = closing(tokens, index + 1) if tokens[index + 1].text == "<" else index
            for at in range(last + 1, len(tokens), 2):
                yield tokens[at].text, token.start, tokens[last].end
                # In `Sampler2D a, b;` the names share their type.
                if [one.text for one in tokens[at + 1 : at + 2]] != [","]:
                    break


def _is_other_stage(attributes: Sequence[Token]) -> bool:
    words = [token.text for token in attributes]
    stages = (words[i + 2] for i in range(len(words) - 2) if words[i : i + 2] == ["shader", "("])
    return any(stage.startswith('"') and stage != '"compute"' for stage in stages)


def _std430(tokens: Sequence[Token]) -> Iterator[Edit]:
    for index, token in enumerate(tokens[:-1]):
        if token.text in _STRUCTURED and tokens[index + 1].text == "<":
            last = closing(tokens, index + 1)
            if not tokens[last - 1].text.endswith("DataLayout"):
                yield tokens[last].start, tokens[last].start, ", Std430DataLayout"


def _ends_macro(tokens: Sequence[Token], index: int, text: str) -> bool:
    """Whether the token before `index` is the last of a `#define`."""
    end = tokens[index - 1].end
    line = text[text.rfind("\n", 0, end) + 1 : end]
    is_last = index == len(tokens) or "\n" in text[end : tokens[index].start]
    return is_last and line.replace("#", " # ").split()[:2] == ["#", "define"]


def _opens_attributes(tokens: Sequence[Token], index: int) -> bool:
    ahead = [token.text for token in tokens[index : index + 2]]
    return ahead == ["layout", "("] or (ahead[0] == "[" and ahead[1:] != ["]"])


def _after_attributes(tokens: Sequence[Token], index: int) -> int:
    while index < len(tokens) and _opens_attributes(tokens, index):
        index = closing(tokens, index + (tokens[index].text == "layout")) + 1
    return index


def _attribute_names(tokens: Sequence[Token]) -> set[str]:
    return set(" ".join(token.text for token in tokens).replace(" :: ", "::").split())
