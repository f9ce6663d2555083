"""Compiled units in the cache, keyed on everything that can change them.

Which files a unit reads is known only after compiling it. So the settings and the source lead
to the lists of questions that earlier compiles asked of the disk, and the answers that those
questions have now lead to the entry. A new file that would shadow an import is thus a miss.
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from slangkit.compiler import installation
from slangkit.compiler.products import Compiled, deserialize, serialize
from slangkit.compiler.sources import Inputs, Tree, answer
from slangkit.compiler.unit import Unit
from slangkit.core.cache import Cache, key_of
from slangkit.core.disk import Disk
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.core.replay import Signature

_QUESTION_LISTS = 8

#: By folder and question.
_Answers = dict[tuple[str, str], str | None]


def own_files(*packages: str) -> Iterator[str]:
    folders = [os.path.join(PACKAGE_FOLDER, package) for package in packages]
    for folder in folders:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not entry.is_dir():
                yield entry.path
            elif entry.name != "__pycache__":
                folders.append(entry.path)


def own_code(disk: Disk, *packages: str) -> str:
    """A digest of slangkit's own source, which stands for the version of its lowering."""
    paths = tuple(own_files(*packages))
    for path in paths:
        disk.watch(path)
    return _digest_of(paths, tuple(disk.seen[path] for path in paths))


@lru_cache(maxsize=4)
def _digest_of(paths: tuple[str, ...], signatures: tuple[Signature, ...]) -> str:
    """A watch asks in every run, and the files are read again only if their signatures move."""
    return key_of(list(map(Disk().digest, paths)))


def is_worth_keeping(compiled: Compiled) -> bool:
    findings = [*compiled.findings, *(f for p in compiled.products() for f in p.findings)]
    return bool(compiled.inputs) and not any(f.kind in ("crash", "timeout") for f in findings)


def with_questions_of(compiled: Compiled, lists: bytes | None) -> bytes | None:
    """A unit's lists of questions with this compile's in front. None if they have it already."""
    questions, known = list(compiled.inputs), json.loads(lists or b"[]")
    if questions in known:
        return None
    return json.dumps([questions, *known][:_QUESTION_LISTS]).encode()


def drop_outdated_ptx(compiled: Compiled) -> None:
    """NVRTC is no part of the key, so PTX counts only if the NVRTC that is here now made it."""
    for entry in (entry for entry in compiled.entries if "ptx" in entry.products):
        from slangkit.compiler import nvrtc

        if nvrtc.label() not in entry.products["ptx"].checks:
            del entry.products["ptx"]


class Store:
    def __init__(self, cache: Cache, tree: Tree, disk: Disk) -> None:
        self._cache, self._tree, self._disk = cache, tree, disk
        slang = installation.find()
        for path in filter(None, slang):
            disk.watch(path)
        self._tools = {
            "compiler": slang.identity,
            "slangkit": own_code(disk, "compiler", "writers", "interface", "spirv", "core"),
        }
        self._preludes: dict[str, bytes] = {}
        self._answers: _Answers = {}
        #: An earlier compile may have read files that are no longer used. Those must not become
        #: the run's dependencies, so its questions are first put to a view of their own.
        self._aside = Disk()
        self._guesses: _Answers = {}
        self._lock = threading.Lock()

    def settings(self, unit: Unit) -> dict[str, Any]:
        """The named parts of a unit's key, other than the files that it reads."""
        return {
            **self._tools,
            "source": os.path.basename(unit.source),
            "include": [unit.name_of(folder) for folder in unit.include],
            "defines": unit.defines,
            "flags": unit.flags,
            "replace": unit.replace,
            "generics": unit.generics,
            "externs": unit.externs,
            "conformances": unit.conformances,
            "function": unit.function + unit.caller,
            "mark": unit.mark,
            "architecture": unit.architecture,
        }

    def _answer(self, unit: Unit, questions: Iterable[str], disk: Disk, known: _Answers) -> Inputs:
        """Units in one folder ask much the same, so each answer is worked out once."""
        folder = unit.folder
        for question in questions:
            if (folder, question) not in known:
                known[folder, question] = answer(question, unit, self._tree, disk)
        return {question: known[folder, question] for question in questions}

    def confirm(self, unit: Unit, compiled: Compiled) -> bool:
        """Make the run depend on what an entry read. True if its files give the same answers."""
        return self._answer(unit, compiled.inputs, self._disk, self._answers) == compiled.inputs

    def key(self, unit: Unit) -> str:
        """Where the unit's lists of questions are kept."""
        return key_of(self.settings(unit), self._disk.digest(unit.source))

    def entry_keys(self, unit: Unit, key: str, lists: bytes | None) -> Iterator[str]:
        """Where an entry would be for the files as they are now, by each list of questions."""
        # Only the source is one unit's alone, and the key has read that already.
        self._guesses[unit.folder, os.path.basename(unit.source)] = self._disk.digest(unit.source)
        for questions in json.loads(lists or b"[]"):
            yield key_of(key, self._answer(unit, questions, self._aside, self._guesses))

    def load(self, unit: Unit) -> Compiled | None:
        key = self.key(unit)
        for entry_key in self.entry_keys(unit, key, self._cache.get(key)):
            if data := self._cache.get(entry_key):
                compiled = deserialize(data)
                if not self.confirm(unit, compiled):
                    return None
                for product in compiled.products():
                    if product.prelude_key:
                        product.prelude = self._prelude(product.prelude_key)
                        if not product.prelude:
                            return None
                drop_outdated_ptx(compiled)
                return compiled
        return None

    def _prelude(self, key: str) -> bytes:
        if key not in self._preludes and (prelude := self._cache.get(key)):
            self._preludes[key] = prelude
        return self._preludes.get(key, b"")

    def save(self, unit: Unit, compiled: Compiled) -> None:
        """Keep it, unless a worker was lost on the way."""
        with self._lock:
            for product in compiled.products():
                if product.prelude_key and not self._prelude(product.prelude_key):
                    self._cache.put(product.prelude_key, product.prelude)
                    self._preludes[product.prelude_key] = product.prelude
                product.prelude = self._preludes.get(product.prelude_key, b"")
        if not is_worth_keeping(compiled):
            return
        key = self.key(unit)
        self._cache.put(key_of(key, compiled.inputs), serialize(compiled))
        if lists := with_questions_of(compiled, self._cache.get(key)):
            self._cache.put(key, lists)
