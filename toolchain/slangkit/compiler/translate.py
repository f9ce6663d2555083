"""The compiler workers' tasks: one Slang request each, and the work that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple

from slangkit.compiler import backends, diagnostics
from slangkit.compiler.lexer import locate
from slangkit.compiler.library import Request, library
from slangkit.compiler.products import Compiled, Entry, Product
from slangkit.compiler.reflection import Reflected, reflect
from slangkit.compiler.sources import Sources, Tree
from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding, Location, errors
from slangkit.core.records import to_data

#: The Slang target that each of ours is made from, where that is another.
_MADE_FROM = {"wgsl": "spirv", "ptx": "cuda"}
_tree: Tree = {}


def set_tree(tree: Tree) -> None:
    """The project's sources are sent once to each worker, not with every task."""
    global _tree
    _tree = tree


def describe(unit: Unit) -> Compiled:
    """The unit's entry points, with no code generated and no target's abilities checked."""
    sources = Sources(unit, _tree, Disk())
    if unit.is_wgsl:
        return backends.wgsl_source(sources)
    arguments = [*sources.arguments(), "-target", "spirv", *unit.flags]
    with library().request([*arguments, "-no-codegen", "-ignore-capabilities"], sources) as request:
        compiled = _outcome(request, sources)
        if request.ok:
            compiled.entries = [_entry(found, sources) for found in reflect(request.layout(0))]
    return compiled


def translate(
    unit: Unit, targets: Sequence[str], only: Entry | None = None, spirv: Product | None = None
) -> Compiled:
    """Build every target from one request, since parsing is most of a small kernel's cost.

    Without `only`, the unit must have one entry point; if not, this gives none. Other targets
    learn from the SPIR-V what reflection lacks: pass `spirv` if it was built before.
    """
    sources = Sources(unit, _tree, Disk())
    made = list(dict.fromkeys(_MADE_FROM.get(target, target) for target in targets))
    arguments = [*sources.arguments(), *backends.arguments(made, unit, only)]
    with library().request(arguments, sources) as request:
        compiled = _outcome(request, sources)
        if not request.ok or errors(compiled.findings):
            return compiled
        found = [reflect(request.layout(i), target == "cuda") for i, target in enumerate(made)]
        if len(found[0]) != 1:
            return compiled
        raw = {t: (request.code(i), found[i][0].interface) for i, t in enumerate(made)}
    entry = _entry(found[0][0], sources)
    entry.products = backends.finish(raw, targets, entry, sources, spirv)
    compiled.entries = [entry]
    return compiled


def _outcome(request: Request, sources: Sources) -> Compiled:
    findings = diagnostics.parse(request.diagnostics, sources.ambiguous)
    if not request.ok and not errors(findings):
        reason = request.diagnostics.strip() or "Slang failed and gave no reason"
        findings.append(Finding("compile", reason, Location(sources.main)))
    return Compiled(sources.inputs, [], tuple(findings), library().version)


def _entry(found: Reflected, sources: Sources) -> Entry:
    name = found.interface.entry
    location, marks = locate(sources.texts, name, list(found.attributes))
    places = {key: list(astuple(place)) for key, place in {"": location, **marks}.items()}
    return Entry(name, found.interface.stage, found.attributes, places, to_data(found.interface))
