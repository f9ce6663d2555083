"""Expressions for the extents that a kernel touched, and the test that is drafted from them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slangkit.manifest.model import Value, Values
from slangkit.scanning.code.guards import product
from slangkit.scanning.code.names import Resource
from slangkit.scanning.domains import LENGTH, Guessed
from slangkit.scanning.drafts import Data, DraftLayout, Shape
from slangkit.scanning.draws import ScanDraw, why_unportable
from slangkit.scanning.guesses import CONTENTS, PLAIN_DRAWS
from slangkit.scanning.search import DrawSearch
from slangkit.simulator.observations import Footprint, Line
from slangkit.verify.cases.reserved import RESERVED
from slangkit.verify.cases.subjects import Subject

_MOST_FACTORS = 6
_PACKS = (2, 4, 8, 16, 32, 64, 128, 256)
_SMALL_SIZES = (4, 3, 2)
_MOST_CASES = 8
#: A list of factors, whose product is the extent.
Factors = list[str | int]


@dataclass(frozen=True)
class DraftedShapes:
    data: Data
    subject: Subject
    #: Why a right device may give other results. Empty if it may not.
    may_differ: str


def fit(extents: Sequence[int], sizes: Mapping[str, Sequence[int]]) -> Factors | None:
    """Factors that give each draw's extent from its sizes. It takes two draws to tell."""
    if len(extents) < 2:
        return None
    if len(set(extents)) == 1:
        return [extents[0]]
    if (exact := _monomial(extents, sizes)) is not None:
        return exact
    if len(extents) < PLAIN_DRAWS:
        return None
    for name, values in sizes.items():
        gaps = {extent - value for extent, value in zip(extents, values, strict=True)}
        if len(gaps) == 1:
            return [f"{name} {'+' if min(gaps) > 0 else '-'} {abs(min(gaps))}"]
    for name, values in sizes.items():
        derived = {f"ceil_div({name}, {pack})": [-(-v // pack) for v in values] for pack in _PACKS}
        derived |= {f"{name} {sign}1": [v + int(f"{sign}1") for v in values] for sign in ("+", "-")}
        for formula, results in derived.items():
            others = {other: sizes[other] for other in sizes if other != name}
            if _divides(results, extents) and len(set(results)) > 1:
                rest = _monomial([e // r for e, r in zip(extents, results, strict=True)], others)
                if rest is not None:
                    return [
                        *(one for one in rest if one != 1),
                        formula.replace("+1", "+ 1").replace("-1", "- 1"),
                    ]
    return None


def _divides(values: Sequence[int], extents: Sequence[int]) -> bool:
    return all(
        value > 0 and extent % value == 0 for value, extent in zip(values, extents, strict=True)
    )


def _monomial(
    extents: Sequence[int], sizes: Mapping[str, Sequence[int]], depth: int = 0
) -> Factors | None:
    if len(set(extents)) == 1:
        return [extents[0]] if extents[0] != 1 or not depth else []
    names = list(sizes)
    for index, name in enumerate(names if depth < _MOST_FACTORS else ()):
        if len(set(sizes[name])) > 1 and _divides(sizes[name], extents):
            rest = [extent // size for extent, size in zip(extents, sizes[name], strict=True)]
            later = {other: sizes[other] for other in names[index:]}
            if (found := _monomial(rest, later, depth + 1)) is not None:
                return [name, *found]
    return None


def footprint_of(draw: ScanDraw, resource: Resource) -> Footprint:
    return draw.observations.footprints.get(resource.name, Footprint())


def sizes_in(
    domain: Guessed, draws: Sequence[ScanDraw], resource: Resource
) -> dict[str, list[int]]:
    """The values that its extent may be made of, with those that go into its indices first."""
    tied = {source.name for source in domain.facts.traffic[resource.name].ties}
    names = [
        *domain.floors(),
        *(n for n, guess in domain.by_name.items() if guess.role == "stride"),
    ]
    names.sort(key=lambda name: name not in tied and name not in domain.spans)
    return {name: [int(draw.case[name]) for draw in draws] for name in names}


def draft(search: DrawSearch, domain: Guessed, only: ScanDraw | None) -> DraftedShapes | None:
    """A test that passes, with buffers no larger than its cases touch. None if no draw is clean."""
    siblings = [only] if only else _siblings(search, domain)
    drafted = _draft_from(siblings, search, domain, only)
    if not drafted or not drafted.may_differ or only:
        return drafted
    # Roots, powers and logarithms mostly give numbers once the contents are positive.
    alternatives: list[list[Values]] = [[{**draw.case, CONTENTS: "positive"} for draw in siblings]]
    # Threads mostly stop sharing an element once the guessed sizes are small and alike.
    alternatives += ([search.capped(siblings[0].case, most)] for most in _SMALL_SIZES)
    for cases in alternatives:
        clean = [draw for draw in map(search.attempt, cases) if draw and draw.is_clean]
        other = _draft_from(clean, search, domain, only)
        if other and not other.may_differ:
            return other
    return drafted


def _draft_from(
    siblings: Sequence[ScanDraw], search: DrawSearch, domain: Guessed, only: ScanDraw | None
) -> DraftedShapes | None:
    if not siblings or not siblings[0].is_clean:
        return None
    resources = [r for r in domain.facts.resources.values() if r.kind != "sampler"]
    shapes, roles = {}, {}
    cases: list[dict[str, Value]] = [dict(draw.case) for draw in siblings]
    for resource in resources:
        shapes[resource.name] = _shape(domain, resource, siblings, cases)
        roles[resource.name] = _role(domain, resource, siblings)
    layout = DraftLayout(shapes, roles, _halves(domain, siblings))
    if not only and all(case.keys() == siblings[0].case.keys() for case in cases):
        others = (draw for draw in search.kept if draw.is_clean and draw not in siblings)
        alike = (draw for draw in others if draw.case.keys() == cases[0].keys())
        alike = (draw for draw in alike if draw.case.get(CONTENTS) == cases[0].get(CONTENTS))
        alike = (draw for draw in alike if _halves(domain, [draw]) == layout.halves)
        cases += [dict(draw.case) for draw in alike if _fills(domain, draw, layout)]
    subject = domain.subject(cases[:_MOST_CASES], layout)
    runs = (domain.simulation.run(subject, case, is_patient=True) for case in subject.test.cases)
    passing = [
        (case, why_unportable(draw, domain.facts))
        for case, draw in zip(cases, runs, strict=False)
        if draw.is_clean
    ]
    if not passing:
        return None
    portable = [case for case, reason in passing if not reason]
    kept = portable or [case for case, _ in passing]
    may_differ = "" if portable else passing[0][1]
    return DraftedShapes(
        domain.drafter.test(kept, layout), domain.subject(kept, layout), may_differ
    )


def _halves(domain: Guessed, draws: Sequence[ScanDraw]) -> dict[str, str]:
    """The buffers of words in which all the lines that these draws reach mean 16-bit floats."""
    reached = {line for draw in draws for line in draw.coverage.reached()}
    found = {}
    for name, resource in domain.facts.resources.items():
        meant = {
            dtype
            for place, dtype in domain.facts.traffic[name].meanings
            if place is None or Line(domain.kernel.unit.path_of(place.file), place.line) in reached
        }
        is_narrow = resource.kind == "buffer" and meant in ({"bf16"}, {"f16"})
        if is_narrow and not resource.packing and domain.drafter.element_bytes(resource) == 4:
            found[name] = meant.pop()
    return found


def _siblings(search: DrawSearch, domain: Guessed) -> list[ScanDraw]:
    """Clean draws that differ only in their sizes. The plain ones serve if they are clean."""
    plain = (search.attempt(domain.plain(n)) for n in range(PLAIN_DRAWS * search.is_at_full_size))
    if clean := list(dict.fromkeys(draw for draw in plain if draw and draw.is_clean)):
        return clean
    unusual = {*RESERVED, *domain.lengths()}
    clean = [d for d in search.draws if d.is_clean and unusual.isdisjoint(d.case)]
    if not clean:
        return []
    best = max(clean, key=lambda draw: len(draw.coverage.reached()))

    def rest(draw: ScanDraw) -> Values:
        return {name: value for name, value in draw.case.items() if name not in domain.floors()}

    return list(dict.fromkeys([best, *(d for d in clean if rest(d) == rest(best))]))[:PLAIN_DRAWS]


def _extents(domain: Guessed, resource: Resource, draw: ScanDraw) -> list[int]:
    footprint = footprint_of(draw, resource)
    touched = footprint.texels if resource.image else [domain.elements(resource, footprint)]
    return [max(extent, 1) for extent in touched]


def _shape(
    domain: Guessed,
    resource: Resource,
    draws: Sequence[ScanDraw],
    cases: Sequence[dict[str, Value]],
) -> Shape:
    """An extent that no expression gives is added to the `cases`, as a value of its own."""
    sizes, fixed = sizes_in(domain, draws, resource), domain.fixed_shape(resource)
    by_axis = zip(*(_extents(domain, resource, draw) for draw in draws), strict=True)
    axes: list[Factors] = []
    for axis, extents in enumerate(by_axis):
        factors = [fixed[axis]] if axis in fixed else fit(extents, sizes)
        if factors is None and (len(draws) == 1 or resource.image):
            factors = [max(extents)]
        if factors is None:
            factors = [domain.facts.namer.fresh(resource.name + LENGTH)]
            for case, extent in zip(cases, extents, strict=True):
                case[str(factors[0])] = extent
        axes.append(factors)
    if resource.image:
        return [
            factors[0] if len(factors) == 1 else product(*map(str, factors)) for factors in axes
        ]
    is_counted = resource.binding and any(
        binding.name == f"{resource.binding.name}.counter"
        for binding in domain.kernel.interface.bindings
    )
    return [product(*map(str, axes[0]))] if is_counted else axes[0]


def _role(domain: Guessed, resource: Resource, draws: Sequence[ScanDraw]) -> str:
    footprints = [footprint_of(draw, resource) for draw in draws]
    if not any(footprint.written for footprint in footprints):
        return "inout" if domain.facts.traffic[resource.name].is_written else "in"
    if resource.image:
        return "inout"
    width = domain.drafter.element_bytes(resource)
    is_whole = all(f.written == domain.elements(resource, f) * width > 0 for f in footprints)
    is_measured = bool(domain.fixed_shape(resource))
    return (
        "out"
        if is_whole and not is_measured and not any(f.is_read for f in footprints)
        else "inout"
    )


def _fills(domain: Guessed, draw: ScanDraw, layout: DraftLayout) -> bool:
    """Whether the draw writes as much of each output as the layout gives it."""
    for name in (name for name, role in layout.roles.items() if role != "in"):
        resource = domain.facts.resources[name]
        given = (domain.count(str(axis), draw.case) for axis in layout.shapes[name])
        if not resource.image and [math.prod(given)] != _extents(domain, resource, draw):
            return False
    return True
