"""The files that a compile may see, and the record of every one that it asked for.

An import is looked for beside the importing file, then in the `include` folders, then by
name among all the project's sources, where the nearest wins, and last among the modules that
slangkit and slangpy ship.
"""

from __future__ import annotations

import copy
import os
import posixpath
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from slangkit.compiler.unit import SHIPPED, SLANGPY, Unit
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding
from slangkit.core.text import decode

if TYPE_CHECKING:
    from slangkit.compiler.snapshot import Snapshot

#: The search path that stands for the project's sources, wherever they lie.
PROJECT = "slangkit-project"
PRECOMPILED = ".slang-module"
# The questions that are not about a file's contents: which of the project's files bear a name,
# where a `..` leads that follows a link, whether two names are of one file, and which module a
# file declares.
_BY_NAME, _PAST_LINK, _SAME_FILE, _MODULE_OF = "?", "?>", "?=", "?:"

#: What a compile asked for and what it got: a file's digest, None for a file that was absent,
#: or another question's answer. The same answers give the same output.
Inputs = dict[str, str | None]


class Tree:
    """A project's source files, to be found by name.

    Every request carries it, so it pickles as one string: a thousand paths cost one copy.
    """

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._paths = "".join(f"{path}\0" for path in sorted(set(paths)))
        self._found: dict[str, list[str]] = {}

    def __getstate__(self) -> dict[str, object]:
        return {"_paths": self._paths, "_found": {}}

    def bearers(self, name: str) -> list[str]:
        """The paths that end with this name, which may have folders in it."""
        if name not in self._found:
            ending = os.sep + os.path.normpath(name)
            *befores, _ = self._paths.split(ending + "\0")
            self._found[name] = [before.rpartition("\0")[2] + ending for before in befores]
        return self._found[name]


def answer(question: str, unit: Unit, tree: Tree, disk: Disk) -> str | None:
    """The value that `Inputs` would hold for `question` now."""
    if not question.startswith(_BY_NAME):
        return disk.digest(unit.path_of(question))
    first, _, second = question[2:].partition("\n")
    if question.startswith(_PAST_LINK):
        path = _as_written(question, unit)
        # It is watched in any case, since a folder on its way may yet become a link.
        exists, real = disk.watch(path), os.path.realpath(path)
        is_elsewhere = real != os.path.realpath(os.path.normpath(path))
        return unit.name_of(real) if is_elsewhere and exists else None
    if question.startswith(_SAME_FILE):
        one, other = (os.path.realpath(unit.path_of(name)) for name in (first, second))
        return "yes" if one == other else None
    if question.startswith(_MODULE_OF):
        from slangkit.compiler.marks import declared_module

        return declared_module(decode(disk.read(unit.path_of(first)) or b""))
    return "\n".join(map(unit.name_of, tree.bearers(question[1:]))) or None


def _as_written(question: str, unit: Unit) -> str:
    folder, _, name = question.removeprefix(_PAST_LINK).partition("\n")
    return os.path.join(unit.path_of(folder), name)


def paths_with_steps_up(inputs: Inputs, unit: Unit) -> list[str]:
    """The paths that were asked for with a `..` in them, as they were written."""
    return [_as_written(asked, unit) for asked in inputs if asked.startswith(_PAST_LINK)]


def files_in(inputs: Inputs) -> tuple[str, ...]:
    """The files that were there to read."""
    return tuple(name for name, got in inputs.items() if got and not name.startswith(_BY_NAME))


def files_asked_for(inputs: Inputs) -> list[str]:
    """The files that were read, and those that were looked for and absent."""
    return [name for name in inputs if not name.startswith(_BY_NAME)]


def depends_on_namesakes(inputs: Inputs) -> bool:
    """Whether an import was chosen by the text of files that were then not all read."""
    return any(name.startswith(_MODULE_OF) for name in inputs)


def files_named(inputs: Inputs, file: str) -> list[str]:
    """The project's files that a search by name found together with this one."""
    found = (got.split("\n") for asked, got in inputs.items() if got and asked.startswith(_BY_NAME))
    return [name for names in found if file in names for name in names]


class Sources:
    """`library.Files` for one unit: from a snapshot, and from the disk only if given a `tree`."""

    def __init__(self, snapshot: Snapshot, tree: Tree | None = None) -> None:
        self.unit, self._snapshot, self._tree = snapshot.unit, snapshot, tree
        self._disk = Disk()
        self._rewrite: Callable[[str], str] | None = None
        self.main = os.path.basename(self.unit.source)
        self.inputs: Inputs = {}
        self.texts: dict[str, str] = {}
        #: Files that slangkit makes from the others, and that are therefore no inputs.
        self.generated: dict[str, str] = {}
        #: The file whose import is being looked for, and the name that it is looked for by.
        self._importer, self._sought = self.main, ""
        #: Names that several equally near files bear, and those files.
        self.ambiguous: dict[str, list[str]] = {}
        # `imports.request` settles what follows, and every overlay shares it.
        self.needs: set[str] = set()
        #: Each precompiled module that a search met, with its importer and the name sought.
        self.met: dict[str, tuple[str, str]] = {}
        #: Whether Slang may have each of those. Until that is settled, it may not.
        self.admitted: dict[str, bool] = {}
        #: Texts whose imports have other names, and the file that each such name stands for.
        self.edited: dict[str, str] = {}
        self.aliases: dict[str, str] = {}
        self.warnings: list[Finding] = []
        self._identities: dict[str, str] = {}

    def forget(self) -> None:
        """Drop the record of what was asked. A file that is read again is as it was first seen."""
        for record in (self.inputs, self.texts, self.ambiguous, self.met, self._identities):
            record.clear()

    def with_overlay(self, rewrite: Callable[[str], str]) -> Sources:
        """The same files, with each text passed through `rewrite`. Users' files never change."""
        overlay = copy.copy(self)
        overlay.texts, overlay._rewrite = {}, rewrite
        return overlay

    def folders(self) -> list[str]:
        """Where an import is looked for, if it is not beside its importer."""
        return [*map(self.unit.name_of, self.unit.include), PROJECT, SHIPPED]

    def arguments(self, language: str = "") -> list[str]:
        """The source, search paths, macros and flags, as slangc takes them."""
        unit = self.unit
        layout = any(flag.startswith("-matrix-layout") for flag in unit.flags)
        if not language and not self.main.endswith((".slang", ".hlsl")):
            language = "slang"
        return [
            *(f"-I{folder}" for folder in self.folders()),
            *(f"-D{name}={value}" for name, value in unit.defines),
            *([] if layout else ["-matrix-layout-column-major"]),
            *(["-lang", language] if language else []),
            "./" + self.main if self.main.startswith("-") else self.main,
        ]

    def beside(self, importer: str, name: str) -> str:
        self._importer, self._sought = importer, name
        return self.join(posixpath.dirname(importer), name)

    def join(self, folder: str, name: str) -> str:
        name = name.replace("\\", "/")
        if name in self.aliases:
            return self.aliases[name]
        if folder == PROJECT:
            found = self._ask(_BY_NAME + name)
            bearers = self._nearest(found.split("\n")) if found else []
            if len(bearers) > 1:
                bearers = [one for one in bearers if not self._is_another_module(one)] or bearers
            if len(bearers) == 1:
                return bearers[0]
            if bearers:
                self.ambiguous[name] = bearers
        if folder == PROJECT or (folder == SHIPPED and name in self.ambiguous):
            return f"{PROJECT}/{name}"
        if posixpath.isabs(name) or os.path.isabs(name):
            return self.unit.name_of(name)
        if (folder, name) == (SHIPPED, "slangpy.slang"):
            return f"{SLANGPY}/{name}"
        if "../" in name and (past_link := self._ask(f"{_PAST_LINK}{folder}\n{name}")):
            return past_link
        return posixpath.normpath(posixpath.join(folder, name))

    def identity(self, name: str) -> str:
        """A header that links give two names is one file to `#pragma once`."""
        name = posixpath.normpath(name)
        if name not in self._identities:
            digest = self.inputs.get(name)
            alike = [one for one in self._identities if digest and self.inputs.get(one) == digest]
            same = (one for one in alike if self._ask(f"{_SAME_FILE}{one}\n{name}"))
            self._identities[name] = next(same, name)
        return self._identities[name]

    def _nearest(self, names: list[str]) -> list[str]:
        """Those that take the fewest steps up from the importer, and then the fewest down."""
        start = self.unit.path_of(self._importer).split(os.sep)[:-1]

        def distance(name: str) -> tuple[int, int]:
            end = self.unit.path_of(name).split(os.sep)[:-1]
            shared = 0
            while shared < min(len(start), len(end)) and start[shared] == end[shared]:
                shared += 1
            return len(start) - shared, len(end) - shared

        # A header may include another of its own name, and then does not mean itself.
        others = [name for name in names if name != posixpath.normpath(self._importer)] or names
        least = min(map(distance, others))
        return [name for name in others if distance(name) == least]

    def _is_another_module(self, name: str) -> bool:
        """Whether it declares a module that its file's name does not stand for."""
        declared = self._ask(_MODULE_OF + name)
        stem = posixpath.splitext(posixpath.basename(name))[0]
        return declared is not None and declared.replace("-", "_") != stem.replace("-", "_")

    def read(self, name: str) -> bytes | None:
        name = posixpath.normpath(name)
        if name in self.generated:
            return self.generated[name].encode(errors="replace")
        if not self.has(name):
            return None
        if name.endswith(PRECOMPILED):
            if os.path.isabs(name):  # Only Slang's own modules are named so.
                return self.contents(name)
            self.met.setdefault(name, (self._importer, self._sought))
            return self.contents(name) if self.admitted.get(name) else None
        if name not in self.texts:
            text = self.edited.get(name) or self.unit.text_of(name, self.contents(name))
            self.texts[name] = self._rewrite(text) if self._rewrite else text
        return self.texts[name].encode(errors="replace")

    def has(self, name: str) -> bool:
        return not name.startswith(PROJECT + "/") and self._ask(name) is not None

    def contents(self, name: str) -> bytes:
        data = self._snapshot.contents.get(name)
        if data is None:
            data = self._disk.read(self.unit.path_of(name)) or b""
        return data

    def find(self, importer: str, name: str, folders: list[str]) -> str | None:
        """The source that `name` means beside `importer` or in one of `folders`, as Slang seeks."""
        for spelling in dict.fromkeys([name, name.replace("_", "-")]):
            if self.has(found := self.beside(importer, spelling)):
                return found
            for folder in folders:
                if self.has(found := self.join(folder, spelling)):
                    return found
        return None

    def _ask(self, question: str) -> str | None:
        if question in self._snapshot.inputs or self._tree is None:
            self.inputs[question] = self._snapshot.inputs.get(question)
        elif question not in self.inputs:
            self.inputs[question] = answer(question, self.unit, self._tree, self._disk)
        return self.inputs[question]
