"""A project: the manifests and sources that a command was given, and the kernels in them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from slangkit.compiler.lexer import words
from slangkit.compiler.marks import marked_functions
from slangkit.compiler.products import Compiled
from slangkit.compiler.service import Compiler
from slangkit.compiler.sources import Tree, files_in
from slangkit.compiler.unit import Unit
from slangkit.compiler.validators import Validators
from slangkit.core.disk import Disk
from slangkit.core.findings import (
    Finding,
    Location,
    Note,
    SlangkitError,
    Warn,
    errors,
    suggest,
    usage_error,
    warn_in_python,
)
from slangkit.core.stages import stage_in_name
from slangkit.core.text import decode
from slangkit.core.workers import Executor
from slangkit.manifest import paths
from slangkit.manifest.model import Manifest, Settings
from slangkit.registry import ids
from slangkit.registry.kernel import DEFAULTS, Kernel, make_kernel, stem_of
from slangkit.registry.query import Selection
from slangkit.registry.recipes import Recipe, expand

#: Called with what is being done, how many are done, and how many there are.
Progress = Callable[[str, int, int], None]


def no_progress(what: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Problem:
    """A source or an entry point that gave no kernel."""

    recipe: Recipe
    findings: tuple[Finding, ...]
    #: What is known of its attributes all the same.
    known: Mapping[str, str]

    @property
    def id(self) -> str:
        parts = {"name": stem_of(self.recipe.base.source), **DEFAULTS, **self.known}
        return ".".join(parts[key] for key in ("domain", "name", "variant", "dtype"))


class Project:
    """Use it as a context manager, and `scan` it before reading `kernels`."""

    def __init__(
        self,
        given: Sequence[str],
        extra: Settings | None = None,
        validators: Validators | None = None,
        jobs: int | None = None,
        progress: Progress = no_progress,
        disk: Disk | None = None,
        executor: Executor | None = None,
        warn: Warn = warn_in_python,
        left_out: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        #: The sources that are not to be compiled, each with the paths that it asks for.
        self.left_out = left_out or {}
        self.executor = executor or Executor()
        self.disk, self.progress = disk or Disk(), progress
        self.manifests = paths.load(given, self.disk)
        #: The command line's settings, which lie over every manifest's.
        self.extra = extra or Settings()
        self.recipes: list[Recipe] = []
        sources: list[str] = []
        for manifest in self.manifests:
            recipes, found = expand(manifest, self.extra, self.disk, self.left_out)
            self.recipes += recipes
            sources += found
        paths.demand_readable(sources, self.disk)
        self.sources = set(sources)
        self.compiler = Compiler(
            Tree(sources), self.disk, validators, jobs, executor=self.executor, warn=warn
        )
        folders = {os.path.dirname(p) for p in (*sources, *(m.path for m in self.manifests)) if p}
        #: The deepest folder that holds it all. Stored paths count from here.
        self.root = ids.common_folder(folders)
        self.kernels: list[Kernel] = []
        #: The kernels that call tested functions, once the tests have been surveyed.
        self.callers: list[Kernel] = []
        #: The kernels whose domain is their path, because their default ids were the same.
        self.named_by_path: set[Kernel] = set()
        self._given_root = ids.root_of(given or paths.default_paths(self.disk))
        self.problems: list[Problem] = []
        self.compiler_version = ""
        #: The compiler's warnings, by source.
        self.warnings: dict[str, list[Finding]] = {}
        self._members: dict[str, set[str]] = {}

    def compile(self, wanted: Mapping[Unit, tuple[str, ...]], what: str) -> dict[Unit, Compiled]:
        found = {}
        self.progress(what, 0, len(wanted))
        for unit, compiled in self.compiler.compile(wanted):
            found[unit] = compiled
            self.compiler_version = compiled.compiler or self.compiler_version
            self.progress(what, len(found), len(wanted))
        return found

    def scan(self, foreseen: Callable[[Recipe], Iterable[str]] | None = None) -> Project:
        """Find the kernels. Targets that are `foreseen` are built on the way, for less."""
        units, compiled = self._compile_recipes(self.recipes, foreseen)
        recipes = list(self.recipes)
        for index, unit in enumerate(units):
            if mark := self._mark_for(recipes[index], compiled[unit]):
                recipes[index] = replace(
                    recipes[index], base=replace(recipes[index].base, mark=mark)
                )
        if any(recipe.base.mark for recipe in recipes):
            units, compiled = self._compile_recipes(recipes, foreseen)
        found: list[Kernel] = []
        for recipe, unit in zip(recipes, units, strict=True):
            found += self.kernels_of(recipe, unit, compiled[unit])
        renamed = ids.told_apart(found, self._given_root)
        self.named_by_path = set(renamed.values())
        found = [renamed.get(kernel, kernel) for kernel in found]
        for kernel in found:
            self._members.setdefault(kernel.recipe.manifest.path, set()).add(kernel.id)
        groups = ids.by_id(found)
        self.kernels = sorted((group[0] for group in groups if len(group) == 1), key=lambda k: k.id)
        self.problems += (_duplicate(k, group) for group in groups if len(group) > 1 for k in group)
        distinct = {(problem.id, problem.findings): problem for problem in self.problems}
        self.problems = [p for p in distinct.values() if not self._loses_nothing(p, compiled)]
        return self

    def _compile_recipes(
        self, recipes: Sequence[Recipe], foreseen: Callable[[Recipe], Iterable[str]] | None
    ) -> tuple[list[Unit], dict[Unit, Compiled]]:
        units = [recipe.unit() for recipe in recipes]
        wanted: dict[Unit, tuple[str, ...]] = {}
        for recipe, unit in zip(recipes, units, strict=True):
            targets = foreseen(recipe) if foreseen else ()
            wanted[unit] = tuple(dict.fromkeys([*wanted.get(unit, ()), *targets]))
        return units, self.compile(wanted, "compiling")

    def _mark_for(self, recipe: Recipe, compiled: Compiled) -> tuple[str, str] | None:
        """A row's `entry`, or a `main` whose stage is given, needs no attribute in the source."""
        row = recipe.row
        if compiled.entries and (not row.entry or row.entry in (e.name for e in compiled.entries)):
            return None
        if recipe.base.is_wgsl or errors(compiled.findings):
            return None
        stage = row.stage or stage_in_name(os.path.basename(recipe.base.source))
        if row.entry:
            return row.entry, stage or "compute"
        return ("main", stage) if stage and "main" not in recipe.leaves else None

    def _loses_nothing(self, problem: Problem, compiled: Mapping[Unit, Compiled]) -> bool:
        """Whether other compiles see to all that the source holds, and so show its real faults.

        That is so for a header or a module's part that another source includes, and for a
        source whose every entry point has a row with settings of its own.
        """
        recipe, source = problem.recipe, problem.recipe.base.source
        text = decode(self.disk.read(source) or b"")
        if recipe.leaves:
            others = (other for unit, other in compiled.items() if unit.source == source)
            entries = {entry.name for other in others for entry in other.entries}
            if recipe.leaves >= entries.union(marked_functions(text)):
                return True
        used = set(words(text))
        has_entries = "implementing" not in used and bool(used & {"shader", "numthreads"})
        if has_entries or source in (kernel.source for kernel in self.kernels):
            return False
        return any(source in asked for asked in self.left_out.values()) or any(
            source in map(unit.path_of, files_in(other.inputs))
            for unit, other in compiled.items()
            if unit.source != source
        )

    def kernels_of(self, recipe: Recipe, unit: Unit, compiled: Compiled) -> list[Kernel]:
        """One recipe's kernels. What fails is added to `problems`."""
        findings = [finding.relocated(unit.path_of) for finding in compiled.findings]
        names = [entry.name for entry in compiled.entries]
        only, failures = recipe.row.entry, errors(findings)
        # The errors may be those of one entry point, and the others then still give kernels.
        if failures and only not in names:
            self.problems.append(Problem(recipe, tuple(failures), recipe.attributes()))
            if only or not names:
                return []
        if warnings := [finding for finding in findings if finding.severity == "warning"]:
            self.warnings.setdefault(unit.source, []).extend(warnings)
        if only and only not in names:
            message = f"{os.path.basename(unit.source)} has no entry point '{only}'"
            raise usage_error(message, recipe.row.location, suggest(only, names))
        kernels = []
        for entry in compiled.entries:
            if entry.name not in recipe.leaves and only in ("", entry.name):
                try:
                    kernels.append(make_kernel(recipe, unit, entry))
                except SlangkitError as error:
                    failures = [replace(finding, kind="compile") for finding in error.findings]
                    self.problems.append(Problem(recipe, tuple(failures), recipe.attributes()))
        return kernels

    @property
    def tested_kernels(self) -> list[Kernel]:
        """All that a test run may select."""
        return [*self.kernels, *self.callers]

    def kernels_in(self, manifest: Manifest) -> list[Kernel]:
        """What a manifest's tests may name: its own kernels, or all if it lists no source."""
        if not manifest.sources and not manifest.rows:
            return self.kernels
        own = self._members.get(manifest.path, ())
        return [kernel for kernel in self.kernels if kernel.id in own]

    def problems_among(self, selection: Selection) -> list[Problem]:
        return [p for p in self.problems if selection.may_include(p.known, p.id)]

    def close(self) -> None:
        self.compiler.close()

    def __enter__(self) -> Project:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _duplicate(kernel: Kernel, namesakes: Sequence[Kernel]) -> Problem:
    def place(of: Kernel) -> Location:
        shares_source = sum(other.location == of.location for other in namesakes) > 1
        return (shares_source and of.recipe.row.location) or of.location

    finding = Finding(
        "compile",
        f"{len(namesakes)} kernels have the id '{kernel.id}'",
        place(kernel),
        "give each its own name, domain, variant or dtype; a manifest can say `domain: '{path}'`",
        tuple(Note("this one has it too", place(k)) for k in namesakes[:6] if k is not kernel),
    )
    known = {key: getattr(kernel, key) for key in ("name", "domain", "variant", "dtype", "status")}
    return Problem(kernel.recipe, (finding,), known)
