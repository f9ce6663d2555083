"""The kernels that call a tested function. They run in tests, and are never listed or shipped."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from slangkit.compiler import specializing
from slangkit.compiler.callers import caller_of
from slangkit.compiler.products import Compiled, Entry
from slangkit.compiler.signatures import Signature
from slangkit.compiler.unit import Unit
from slangkit.core.findings import Note, SlangkitError, UsageError, errors, usage_error
from slangkit.core.records import from_data
from slangkit.core.text import decode
from slangkit.manifest import paths
from slangkit.manifest.model import FunctionTest, Manifest, Values
from slangkit.registry.kernel import Kernel, make_kernel, stem_of
from slangkit.registry.project import Project
from slangkit.registry.recipes import Recipe, expand, id_part, spelled


class Caller(NamedTuple):
    kernel: Kernel
    signature: Signature


def callers_of(project: Project, manifest: Manifest, test: FunctionTest) -> list[Caller]:
    """One for each build of the source, and each choice of the function's generic arguments.

    Raises `UsageError` if the source does not compile, or lacks the function.
    """
    asked: dict[Unit, Recipe] = {}
    for recipe, chosen in itertools.product(_recipes(project, manifest, test), _choices(test)):
        unit = recipe.unit()
        known = dict(unit.defines) | {name: spelled(value) for name, value in chosen.items()}
        function = _with_values(_with_generics(test, unit, project), known)
        # The source's own entry points are not built, so their generic arguments have no use.
        unit = replace(unit, generics=(), function=function)
        asked.setdefault(unit, replace(recipe, parameters={**recipe.parameters, **chosen}))
    units: dict[Unit, tuple[Recipe, Entry]] = {}
    for unit, compiled in project.compile(dict.fromkeys(asked, ()), "compiling").items():
        found = _only_entry(unit, compiled, test)
        caller = caller_of(from_data(Signature, found.attributes))
        units[replace(unit, function="", caller=caller)] = asked[unit], found
    callers = []
    for unit, compiled in project.compile(dict.fromkeys(units, ()), "compiling").items():
        recipe, found = units[unit]
        entry = replace(_only_entry(unit, compiled, test), places=found.places)
        try:
            kernel = make_kernel(_named(recipe, test), unit, entry)
        except SlangkitError as error:
            raise UsageError(*error.findings) from None
        callers.append(Caller(kernel, from_data(Signature, found.attributes)))
    return sorted(callers, key=lambda caller: caller.kernel.id)


def _recipes(project: Project, manifest: Manifest, test: FunctionTest) -> list[Recipe]:
    """The source as its manifest builds it: with its settings, and its rows' permutations."""
    sources = list(paths.sources(test.source, project.disk))
    if len(sources) != 1 or Unit(sources[0]).is_wgsl:
        raise usage_error("`source` must name one Slang file", test.source.location)
    rows = tuple(row for row in manifest.rows if not row.entry)
    alone = replace(manifest, sources=(test.source,), exclude=(), rows=rows)
    recipes, _ = expand(alone, project.extra, project.disk)
    return [recipe for recipe in recipes if recipe.base.source == sources[0]]


def _choices(test: FunctionTest) -> Iterator[Values]:
    for chosen in itertools.product(*test.generics.values()):
        yield dict(zip(test.generics, chosen, strict=True))


def _with_generics(test: FunctionTest, unit: Unit, project: Project) -> str:
    """The function's name, with the names under `generics` in the order of their declaration."""
    path, bracket, types = test.function.partition("(")
    if not test.generics or "<" in path:
        declared = re.findall(r"\w+", test.function)
    else:
        text = decode(project.disk.read(unit.source) or b"")
        declared = specializing.generic_parameters(text, re.findall(r"\w+", path)[-1])
        path += f"<{', '.join(name for name in declared if name in test.generics)}>"
    for name in test.generics.keys() - set(declared):
        hint = f"if it is declared in another file, write its place: `{test.function}<{name}>`"
        raise usage_error(f"{test.function} has no generic parameter '{name}'", test.location, hint)
    return path + bracket + types


def _with_values(function: str, known: Mapping[str, str]) -> str:
    """A generic argument may be a macro's name, and reflection does not preprocess."""
    for _ in ("generic arguments", "macros"):
        function = re.sub(r"\w+", lambda word: known.get(word[0], word[0]), function)
    return function


def _only_entry(unit: Unit, compiled: Compiled, test: FunctionTest) -> Entry:
    if compiled.entries:
        return compiled.entries[0]
    note = Note(f"the test of {test.function}", test.location)
    found = (finding.relocated(unit.path_of) for finding in errors(compiled.findings))
    raise UsageError(*(replace(finding, notes=(*finding.notes, note)) for finding in found))


def _named(recipe: Recipe, test: FunctionTest) -> Recipe:
    """`colour.tonemap.function.f32`, where the variant gains any parameters."""
    name = id_part(re.sub(r"\W+", "-", test.function).strip("-"))
    variant = "".join(
        f"-{key}{id_part(spelled(value))}" for key, value in recipe.parameters.items()
    )
    attributes = {
        "domain": stem_of(recipe.base.source),
        "name": name,
        "variant": f"function{variant}",
    }
    # What a row says of the source's kernels, such as `requires`, is not said of its functions.
    kept = {key: text for key, text in recipe.row.attributes.items() if key == "dtype"}
    return replace(recipe, row=replace(recipe.row, attributes=kept | attributes))
