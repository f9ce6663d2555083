"""Macros that a row's permutations set, and that a source or the command line sets too.

The compiler takes either without an error, and the kernel is then not what its id says.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from slangkit.compiler import lexer
from slangkit.compiler.lexer import Token, lex, location_at
from slangkit.compiler.sources import files_in
from slangkit.core.findings import Finding, Location, Note
from slangkit.core.text import decode
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project

#: After any other word, a name that ends its clause is being declared.
_BEFORE_A_USE = frozenset(
    {"return", "case", "else", "as", "is", "extension", "sizeof"}
    | {"in", "out", "inout", "const", "uniform"}
)
_DIRECTIVE = re.compile(r"(?:\\\n|[^\n])*")


def macro_warnings(
    project: Project, kernels: Iterable[Kernel], defines: Mapping[str, str]
) -> list[Finding]:
    """`defines` are the command line's."""
    permuted = {kernel.unit: kernel.recipe for kernel in kernels if kernel.recipe.macros}
    compiled = project.compile(dict.fromkeys(permuted, ()), "compiling")
    warnings: dict[object, Finding] = {}
    searched = set()
    for unit, recipe in permuted.items():
        macros, row = recipe.macros, recipe.row.location
        for name in defines:
            if name in macros and defines[name] != macros[name]:
                message = f"-D {name} has no effect on this row, which sets {name} itself"
                hint = f"change the row, or pick among its builds with --attribute {name}=VALUE"
                warnings[name, row] = Finding("usage", message, row, hint, severity="warning")
        for file in dict.fromkeys(
            [unit.source, *map(unit.path_of, files_in(compiled[unit].inputs))]
        ):
            if (file, *macros) not in searched:
                searched.add((file, *macros))
                text = decode(project.disk.read(file) or b"")
                for token in _declarations(text, macros):
                    place = location_at(file, text, token.start)
                    key = "parameters" if token.text in recipe.parameters else "dtypes"
                    warnings.setdefault(place, _declared_twice(token.text, place, key, row))
    return list(warnings.values())


def _declared_twice(name: str, place: Location, key: str, row: Location | None) -> Finding:
    return Finding(
        "usage",
        f"this source declares its own {name}, but `{key}` makes {name} a macro",
        place,
        f"rename it, or put it under `#ifndef {name}` if it is a default",
        (Note(f"the row with `{key}`", row),),
        severity="warning",
    )


def _declarations(text: str, macros: Collection[str]) -> Iterator[Token]:
    """Where one of `macros` is declared or defined, outside conditions that ask about any."""
    names = "|".join(map(re.escape, macros))
    if not re.search(rf"define\s+({names})\b|\w\s+({names})\s*[=;:,)\[{{]", text):
        return
    tokens = lex(text)
    guards: list[bool] = []
    directive_end = 0
    for index, token in enumerate(tokens):
        if token.start < directive_end:
            continue
        if token.text == "#" and (line := _DIRECTIVE.match(text, token.start)):
            directive_end = line.end()
            words = lexer.words(line[0])[1:] or [""]
            if words[0] in ("if", "ifdef", "ifndef"):
                guards.append(any(word in macros for word in words))
            elif words[0] == "endif":
                del guards[-1:]
            elif words[0] == "define" and words[1:] and words[1] in macros and not any(guards):
                yield tokens[index + 2]
        elif token.text in macros and not any(guards):
            # A directive's last word says nothing about the line below it.
            has_word_before = index > 0 and tokens[index - 1].start >= directive_end
            rest = text[token.end : token.end + 80].lstrip()
            if has_word_before and _is_declared(tokens[index - 1].text, rest):
                yield token


def _is_declared(word_before: str, rest: str) -> bool:
    if not word_before.isidentifier() or word_before in _BEFORE_A_USE:
        return False
    return rest.startswith(tuple("=;:,)[{")) and not rest.startswith(("==", "::"))
