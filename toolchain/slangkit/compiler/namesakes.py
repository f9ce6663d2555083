"""Two modules of one name, of which Slang would give the first to every importer.

Each importer gets the one that its own search finds, under a name that no other module has.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from slangkit.compiler.lexer import lex, location_at
from slangkit.compiler.sources import Sources
from slangkit.core.findings import Finding, Location, Note

#: It also matches in comments, and only spares most sources the lexer.
_MAY_IMPORT = re.compile(r'import\s+"?([^\s;"]+)')


class _Statement(NamedTuple):
    """An `import` or a `module`, with the span of the name that follows it."""

    file: str
    name: str
    start: int
    end: int


def tell_apart(sources: Sources) -> bool:
    """Give the imports of one such name their own. False if there is none."""
    for name in _imported_in_several_folders(sources):
        meant: dict[str, list[_Statement]] = {}
        for file, text in sources.texts.items():
            for statement in _statements(file, text, ("import", "__import"), name):
                sought = _file_name(text[statement.start : statement.end])
                if found := sources.find(file, sought, sources.folders()):
                    meant.setdefault(found, []).append(statement)
        # The module that Slang has read keeps its name, and a copy of it needs none of its own.
        kept = next((file for file in sources.texts if file in meant), next(iter(meant), ""))
        for other, statements in meant.items():
            if sources.inputs[other] != sources.inputs[kept]:
                _warn(sources, statements[0], kept, other)
                _rename(sources, other, statements)
                return True
    return False


def _imported_in_several_folders(sources: Sources) -> list[str]:
    folders: dict[str, set[str]] = {}
    for file, text in sources.texts.items():
        for name in _MAY_IMPORT.findall(text):
            folders.setdefault(name, set()).add(posixpath.dirname(file))
    return [name for name, found in folders.items() if len(found) > 1]


def _statements(
    file: str, text: str, words: tuple[str, ...], name: str = ""
) -> Iterator[_Statement]:
    """Those that start with one of the words, and that give `name` if that is not empty."""
    tokens = lex(text) if name in text else []
    for keyword, first in pairwise(tokens):
        if keyword.text in words and (end := text.find(";", first.start)) > 0:
            spelt = text[first.start : end].rstrip()
            if re.fullmatch(r'[\w.]+|"[^"]+"', spelt) and name in ("", spelt.strip('"')):
                yield _Statement(file, spelt.strip('"'), first.start, first.start + len(spelt))


def _file_name(spelt: str) -> str:
    path = spelt.strip('"') if spelt.startswith('"') else spelt.replace(".", "/")
    return path.removesuffix(".slang") + ".slang"


def _rename(sources: Sources, module: str, imports: list[_Statement]) -> None:
    stem = re.sub(r"[\W_]", "", posixpath.splitext(posixpath.basename(module))[0])
    alias = f"namesake{len(sources.aliases) + 1}{stem}"
    sources.aliases[f"{alias}.slang"] = module
    sources.read(module)
    # A module's own name is part of its symbols' names, which must differ too.
    own = list(_statements(module, sources.texts[module], ("module",)))[:1]
    for statement in sorted([*imports, *own], key=lambda one: one.start, reverse=True):
        text = sources.texts[statement.file]
        text = text[: statement.start] + alias + text[statement.end :]
        sources.texts[statement.file] = sources.edited[statement.file] = text


def _warn(sources: Sources, statement: _Statement, kept: str, other: str) -> None:
    finding = Finding(
        "compile",
        f"two modules are named '{statement.name}', and each importer gets its own",
        location_at(statement.file, sources.texts[statement.file], statement.start),
        "rename one, as other Slang tools give every importer the first",
        (Note("this import means this", Location(other)), Note("the first is", Location(kept))),
        "warning",
    )
    sources.warnings.append(finding)
