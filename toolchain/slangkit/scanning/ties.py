"""The guesses that go into a finding's address or operand, as far as the kernel's code tells."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from slangkit.core.findings import Finding
from slangkit.registry.kernel import Kernel
from slangkit.scanning.code.facts import Facts, Operation, Use
from slangkit.scanning.code.flow import NONE, Sources, ValueSource
from slangkit.scanning.code.guards import POSITIONS
from slangkit.scanning.roles import is_about_layout


@dataclass(frozen=True)
class Ties:
    is_shared: bool
    #: The values of the case among them.
    names: frozenset[str]
    #: Whether the workgroup's position is among them.
    is_positional: bool
    #: Words for a guess among them that no search would get right by chance. Empty if none is.
    beyond_search: str


def ties_of(finding: Finding, kernel: Kernel, facts: Facts) -> Ties | None:
    """None where the finding is about no instruction's operands, as an unset value is not."""
    operations = _operations(finding, kernel, facts)
    if not operations:
        return None
    sources = NONE.union(*(operation.ties for operation in operations))
    is_shared = all(operation.is_shared for operation in operations)
    is_buffer_race = finding.kind == "race" and not is_shared
    # What only limits an index decides whether these two show, but cannot make them right.
    inner = sources
    if finding.kind in ("race", "misaligned"):
        inner = frozenset(source for source in sources if not source.is_bound)
    names = _names(inner, facts)
    if finding.kind == "out-of-bounds":
        names |= {name for (of, _), name in facts.extents.items() if of == finding.memory}
    beyond_search = ""
    if made_up := _made_up(sources if is_buffer_race else inner, facts):
        beyond_search = f"it depends on {made_up}, which the scan made up"
    elif is_buffer_race and (free := _unlimited(names, facts)):
        beyond_search = f"it depends on {_listed(free)}, whose range the code does not tell"
    is_positional = any(one.kind == "built-in" and one.name in POSITIONS for one in sources)
    return Ties(is_shared, frozenset(names), is_positional, beyond_search)


def _operations(finding: Finding, kernel: Kernel, facts: Facts) -> list[Operation]:
    """The instructions that the finding may be about."""
    if finding.kind not in ("out-of-bounds", "race", "misaligned", "undefined"):
        return []
    places = [finding.location]
    if finding.kind != "undefined":
        places += (note.location for note in finding.notes)
    lines = {(place.file, place.line) for place in places if place}
    here = [
        one
        for one in facts.operations
        if one.location and (kernel.unit.path_of(one.location.file), one.location.line) in lines
    ]
    if finding.kind == "undefined":
        return [one for one in here if not one.memory]
    return (
        [one for one in here if one.memory == finding.memory]
        or [one for one in facts.operations if one.memory == finding.memory]
        or [one for one in here if one.memory]
    )


def _made_up(sources: Sources, facts: Facts) -> str:
    if buffers := _of_kind(sources, "contents"):
        return contents_of(buffers)
    if arrays := _of_kind(sources, "array"):
        return f"the number of slots that are filled in {_listed(arrays)}"
    return _listed(n for n in _of_kind(sources, "constant") if facts.constants[n].is_float)


def _names(sources: Sources, facts: Facts) -> set[str]:
    extents = (facts.extents.get((s.name, int(s.part))) for s in sources if s.kind == "extent")
    return _of_kind(sources, "constant").union(filter(None, extents))


def _unlimited(names: Iterable[str], facts: Facts) -> list[str]:
    """The strides and offsets among them, and those that nothing is ever compared with."""

    def is_limited(use: Use) -> bool:
        return use.limits or use.divides or bool(use.equals)

    return [n for n in names if is_about_layout(n) or not is_limited(facts.uses.get(n, Use()))]


def _of_kind(sources: Iterable[ValueSource], kind: str) -> set[str]:
    return {source.name for source in sources if source.kind == kind}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in sorted(names))


def contents_of(buffers: Iterable[str]) -> str:
    return f"the contents of {_listed(buffers)}"
