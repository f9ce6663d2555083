"""The files that a compile may see, and the record of every one that it asked for.

An import is looked for beside the importing file, then in the `include` folders, then by
name among all the project's sources, and last among the modules that slangkit ships.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping

from slangkit.compiler.unit import SHIPPED, Unit
from slangkit.core.disk import Disk
from slangkit.core.text import decode

#: The search path that stands for the project's sources, wherever they lie.
PROJECT = "slangkit-project"
_BY_NAME = "?"

#: The project's source files by their base name.
Tree = Mapping[str, tuple[str, ...]]
#: What a compile asked for and what it got: a file's digest, None for a file that was absent,
#: or the files that bear a name. The same answers give the same output.
Inputs = dict[str, str | None]


def tree_of(paths: Iterable[str]) -> Tree:
    tree: dict[str, tuple[str, ...]] = {}
    for path in sorted(set(paths)):
        name = os.path.basename(path)
        tree[name] = (*tree.get(name, ()), path)
    return tree


def answer(question: str, unit: Unit, tree: Tree, disk: Disk) -> str | None:
    """The value that `Inputs` would hold for `question` now."""
    if question.startswith(_BY_NAME):
        return "\n".join(_bearers(question[1:], unit, tree)) or None
    return disk.digest(unit.path_of(question))


def files_in(inputs: Inputs) -> tuple[str, ...]:
    """The files that were there to read."""
    return tuple(name for name, got in inputs.items() if got and not name.startswith(_BY_NAME))


def _bearers(name: str, unit: Unit, tree: Tree) -> list[str]:
    ending = os.sep + os.path.normpath(name)
    paths = tree.get(posixpath.basename(name), ())
    return [unit.name_of(path) for path in paths if path.endswith(ending)]


class Sources:
    """`library.Files` for one unit. `rewrite` is an overlay: users' files are never changed."""

    def __init__(
        self, unit: Unit, tree: Tree, disk: Disk, rewrite: Callable[[str], str] | None = None
    ) -> None:
        self.unit, self._tree, self._disk, self._rewrite = unit, tree, disk, rewrite
        self.main = os.path.basename(unit.source)
        self.inputs: Inputs = {}
        self.texts: dict[str, str] = {}
        #: Names that several of the project's files bear, and those files.
        self.ambiguous: dict[str, list[str]] = {}

    def with_overlay(self, rewrite: Callable[[str], str]) -> Sources:
        overlay = Sources(self.unit, self._tree, self._disk, rewrite)
        overlay.inputs = self.inputs
        return overlay

    def arguments(self) -> list[str]:
        """The source, search paths, macros and flags, as slangc takes them."""
        unit = self.unit
        folders = [*map(unit.name_of, unit.include), PROJECT, SHIPPED]
        layout = any(flag.startswith("-matrix-layout") for flag in unit.flags)
        return [
            *(f"-I{folder}" for folder in folders),
            *(f"-D{name}={value}" for name, value in unit.defines),
            *([] if layout else ["-matrix-layout-column-major"]),
            *([] if self.main.endswith((".slang", ".hlsl")) else ["-lang", "slang"]),
            "./" + self.main if self.main.startswith("-") else self.main,
        ]

    def join(self, folder: str, name: str) -> str:
        name = name.replace("\\", "/")
        if folder == PROJECT:
            self._ask(_BY_NAME + name)
            bearers = _bearers(name, self.unit, self._tree)
            if len(bearers) == 1:
                return bearers[0]
            if bearers:
                self.ambiguous[name] = bearers
        if folder == PROJECT or (folder == SHIPPED and name in self.ambiguous):
            return f"{PROJECT}/{name}"
        if posixpath.isabs(name):
            return self.unit.name_of(name)
        return posixpath.normpath(posixpath.join(folder, name))

    def read(self, name: str) -> bytes | None:
        name = posixpath.normpath(name)
        if name.startswith(PROJECT + "/") or self._ask(name) is None:
            return None
        data = self._disk.read(self.unit.path_of(name)) or b""
        if name.endswith(".slang-module"):
            return data
        if name not in self.texts:
            text = decode(data)
            for placeholder, value in self.unit.replace if name == self.main else ():
                text = text.replace(placeholder, value)
            self.texts[name] = self._rewrite(text) if self._rewrite else text
        return self.texts[name].encode(errors="replace")

    def _ask(self, question: str) -> str | None:
        if question not in self.inputs:
            self.inputs[question] = answer(question, self.unit, self._tree, self._disk)
        return self.inputs[question]
