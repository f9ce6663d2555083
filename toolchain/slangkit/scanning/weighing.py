"""Tell a kernel's fault from a guess that broke one of its unstated preconditions.

The code says what the faulty address or operand is made from. If no guess goes into it, no
precondition can excuse it. If one does, other draws are the evidence: the finding is a fault only
if no draw comes through the same lines without it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from slangkit.core.findings import Finding
from slangkit.manifest.model import Values
from slangkit.registry.kernel import Kernel
from slangkit.scanning.code.facts import Facts, Operation, Use
from slangkit.scanning.code.flow import NONE, Source, Sources
from slangkit.scanning.code.guards import POSITIONS
from slangkit.scanning.domains import LENGTH
from slangkit.scanning.draws import MOST_WORK, Draw, Suspect
from slangkit.scanning.guesses import CONTENTS
from slangkit.scanning.overruns import Overrun
from slangkit.scanning.roles import is_about_layout
from slangkit.scanning.search import Search
from slangkit.simulator.observations import Line, Way
from slangkit.verify.cases.reserved import SEED, SUBGROUP
from slangkit.verify.results import describe_case

_CURING_WORK = 3 * MOST_WORK
_LANES = 32


@dataclass(frozen=True)
class Ruling:
    is_fault: bool
    #: For a precondition: the guess that is to blame. If empty, a clean draw nearby tells.
    guess: str = ""
    #: A fault only because nothing cured it. It may then follow from a broken precondition.
    is_inferred: bool = False


_FAULT = Ruling(True)


class Scales:
    def __init__(self, search: Search, kernel: Kernel, facts: Facts, subgroup_size: int) -> None:
        self._search, self._domain = search, search.domain
        self._kernel, self._facts = kernel, facts
        self._subgroup_size = subgroup_size
        self._limit = search.work + _CURING_WORK
        self._known: dict[Suspect, Ruling] = {}

    def add(self, overruns: Iterable[Overrun]) -> None:
        """Run each with its buffer cut short. What that alone brings is ruled on already."""
        for overrun in list(overruns):
            draw = self._search.attempt(overrun.case)
            for suspect in draw.suspects if draw else ():
                is_new = all(
                    overrun.buffer + LENGTH in d.case for d in self._search.showing(suspect)
                )
                if is_new and (suspect.kind, suspect.memory) == ("out-of-bounds", overrun.buffer):
                    length = overrun.case[overrun.buffer + LENGTH]
                    taken = f"the scan takes '{overrun.buffer}' to have {length} elements"
                    guess = f"{taken}, and {overrun.why}"
                    self._known[suspect] = Ruling(overrun.is_fault, guess)

    def example(self, suspect: Suspect) -> Draw:
        """The draw to shrink: one that shows as little else as may be."""
        showing = self._search.showing(suspect)
        if suspect.kind == "timeout":
            return showing[-1]
        return min(showing, key=lambda draw: (SUBGROUP in draw.case, len(draw.suspects)))

    def rulings(self) -> dict[Suspect, Ruling]:
        """For all that the draws so far have shown."""
        draws, self._limit = self._search.draws, self._search.work + _CURING_WORK
        suspects = dict.fromkeys(suspect for draw in draws for suspect in draw.suspects)
        ruled = ((suspect, self._rule(suspect)) for suspect in suspects)
        rulings = {suspect: ruling for suspect, ruling in ruled if ruling}
        excused = {suspect for suspect, ruling in rulings.items() if not ruling.is_fault}
        for suspect, ruling in rulings.items():
            showing = self._search.showing(suspect)
            if ruling.is_inferred and all(excused.intersection(d.suspects) for d in showing):
                rulings[suspect] = Ruling(
                    False, "it shows only beside another finding of this list"
                )
        return rulings

    def _rule(self, suspect: Suspect) -> Ruling | None:
        """None for what is no finding at all."""
        if suspect in self._known:
            return self._known[suspect]
        showing = self._search.showing(suspect)
        if suspect.kind == "timeout":
            return self._rule_on_loop(suspect, showing)
        if any(self._domain.is_stated(draw.case) for draw in showing):
            return _FAULT
        if suspect.kind == "assertion":
            return Ruling(False, "the case does not meet what the kernel asserts")
        showing = [draw for draw in showing if all(s.kind != "assertion" for s in draw.suspects)]
        if not showing:
            return None
        usual = [draw for draw in showing if SUBGROUP not in draw.case]
        if not usual:
            size = self._subgroup_size
            return Ruling(
                False,
                f"it does not show with subgroups of {size}, which the kernel seems to assume",
            )
        if suspect.kind == "divergent-barrier":
            return _FAULT
        return self._rule_by_ties(suspect, usual[0])

    def _rule_by_ties(self, suspect: Suspect, draw: Draw) -> Ruling:
        operations = self._operations(suspect, draw.suspects[suspect])
        ties = NONE.union(*(operation.ties for operation in operations))
        is_shared = bool(operations) and all(operation.is_shared for operation in operations)
        is_race = suspect.kind == "race"
        # What only limits an index decides whether these show, but cannot make them right.
        is_by_address = is_race or suspect.kind == "misaligned"
        telling = _unbounded(ties) if is_by_address and (is_shared or not is_race) else ties
        if made_up := self._made_up(telling):
            return Ruling(False, f"it depends on {made_up}, which the scan made up")
        names = self._names(_unbounded(ties) if is_by_address else ties)
        if is_race and not is_shared and (free := self._unlimited(names)):
            return Ruling(False, f"it depends on {free}, and the code tells nothing of its range")
        is_positional = any(s.kind == "built-in" and s.name in POSITIONS for s in ties)
        groups = set(self._domain.free_groups)
        if (is_shared and is_race) or not (is_race or is_positional or not operations):
            groups = set()
        if is_race and not is_shared and self._needs_another_mode(suspect):
            # A second pass in the same kernel may be meant for a single workgroup.
            names = names | set(self._domain.spans)
        if operations and not names and suspect.kind != "undefined":
            changed = (self._search.attempt(case) for case in self._domain.cures(draw.case, groups))
            is_cured = bool(groups) and self._has_witness(suspect, draw, changed)
            return Ruling(False) if is_cured else _FAULT
        if not operations:
            names = {*draw.case, CONTENTS}
        if self._has_witness(suspect, draw, self._candidates(draw, names | groups)):
            return Ruling(False)
        if self._search.work > self._limit:
            return Ruling(False, "the kernel is too much work to try other guesses on")
        return Ruling(True, is_inferred=True)

    def _needs_another_mode(self, suspect: Suspect) -> bool:
        usual = self._domain.usual().items()
        return not any(usual <= draw.case.items() for draw in self._search.showing(suspect))

    def _rule_on_loop(self, suspect: Suspect, showing: list[Draw]) -> Ruling | None:
        """A long run is no finding. One that does not end at the least sizes is."""
        least = self._domain.allowed(self._search.capped(showing[0].case, 1))
        draw = self._search.attempt(least) if least is not None else None
        if draw is None or suspect not in draw.suspects or least is None:
            return None
        uses = self._facts.uses
        data = sorted(
            {
                key[0]
                for key, use in uses.items()
                if isinstance(key, tuple) and (use.limits or use.equals)
            }
        )
        if data:
            return Ruling(
                False, f"the loop may depend on {_contents(data)}, which the scan made up"
            )
        if any(
            not other.is_cut_short for other in self._search.draws if _reaches(other, [suspect])
        ):
            return Ruling(False)
        patient = self._search.attempt(least, is_patient=True)
        return _FAULT if patient and suspect in patient.suspects else None

    def _operations(self, suspect: Suspect, finding: Finding) -> list[Operation]:
        """The instructions that the finding may be about. None if the code does not say."""
        if suspect.kind not in ("out-of-bounds", "race", "misaligned", "undefined"):
            return []
        places = [finding.location, *(note.location for note in finding.notes)]
        lines = {
            (place.file, place.line)
            for place in places[: 1 if suspect.kind == "undefined" else None]
            if place
        }
        path_of = self._kernel.unit.path_of
        here = [
            operation
            for operation in self._facts.operations
            if operation.location
            and (path_of(operation.location.file), operation.location.line) in lines
        ]
        if suspect.kind == "undefined":
            return [operation for operation in here if not operation.memory]
        alike = [one for one in self._facts.operations if one.memory == suspect.memory]
        return (
            [one for one in here if one.memory == suspect.memory]
            or alike
            or [one for one in here if one.memory]
        )

    def _made_up(self, ties: Sources) -> str:
        """The data among them, which no search would get right by chance."""
        if buffers := sorted({source.name for source in ties if source.kind == "contents"}):
            return _contents(buffers)
        if arrays := sorted(source.name for source in ties if source.kind == "array"):
            return f"the number of slots that are filled in '{arrays[0]}'"
        constants = (self._facts.constants[s.name] for s in ties if s.kind == "constant")
        return ", ".join(sorted({f"'{one.name}'" for one in constants if one.is_float}))

    def _names(self, ties: Sources) -> set[str]:
        extents = (
            self._facts.extents.get((s.name, int(s.part))) for s in ties if s.kind == "extent"
        )
        return {source.name for source in ties if source.kind == "constant"}.union(
            filter(None, extents)
        )

    def _unlimited(self, names: Iterable[str]) -> str:
        """The strides and offsets among them, and those that nothing is ever compared with."""
        uses = {name: self._facts.uses.get(name, Use()) for name in sorted(names)}
        bound = {name for name, use in uses.items() if use.limits or use.divides or use.equals}
        free = (name for name in uses if name not in bound or is_about_layout(name))
        return ", ".join(f"'{name}'" for name in free)

    def _candidates(self, draw: Draw, names: set[str]) -> Iterator[Draw | None]:
        yield from self._search.draws
        for case in self._domain.cures(draw.case, names):
            if self._search.work > self._limit:
                return
            yield self._search.attempt(case)

    def _has_witness(self, suspect: Suspect, shown: Draw, draws: Iterable[Draw | None]) -> bool:
        for draw in filter(None, draws):
            if self._is_witness(suspect, shown, draw) and not self._is_trivial(
                suspect, shown, draw
            ):
                # A kernel that guards its threads has said that it takes a part-filled workgroup.
                ragged = self._search.attempt(self._ragged(draw.case))
                if ragged is None or self._is_witness(suspect, shown, ragged):
                    return True
        return False

    def _is_witness(self, suspect: Suspect, shown: Draw, draw: Draw) -> bool:
        """Whether it goes through the finding's lines, and does not show it."""
        finding = shown.suspects[suspect]
        places = [finding.location, *(note.location for note in finding.notes)]
        lines = [Suspect("", place.file, place.line, "") for place in places if place]
        is_free = suspect not in draw.suspects and not draw.is_cut_short
        return is_free and draw.case.get(SUBGROUP) is None and _reaches(draw, lines)

    def _is_trivial(self, suspect: Suspect, shown: Draw, draw: Draw) -> bool:
        """Whether it is too small for the finding to show, whatever the code."""
        domain = self._domain
        for name in domain.floors():
            size = int(draw.case.get(name, 2))
            if size >= int(shown.case.get(name, 0)):
                continue
            if name in domain.free_groups:
                is_counted = domain.free_groups[name] in self._facts.counted_axes
                if is_counted and suspect.kind == "race":
                    return size == 1 or not _ways(suspect, shown) <= _ways(suspect, draw)
                continue
            span = domain.spans.get(name, 1)
            least = min(span, 2) + 1
            if suspect.kind in ("uninitialized", "undefined"):
                least = max(least, min(span, 2 * _LANES) - 1)
            if size < least:
                return True
        return False

    def _ragged(self, case: Values) -> Values:
        spans = {name: span for name, span in self._domain.spans.items() if span > 1}
        sizes = {name: int(case[name]) for name in spans}
        is_even = {name: size % min(spans[name], _LANES) == 0 for name, size in sizes.items()}
        return {**case, **{name: size - 1 for name, size in sizes.items() if is_even[name]}}

    def contrast(self, suspect: Suspect, shown: Draw) -> str:
        """How the nearest draw without the finding differs from this one."""

        def changes(draw: Draw) -> list[str]:
            names = dict.fromkeys([*shown.case, *draw.case])
            return [n for n in names if n != SEED and shown.case.get(n) != draw.case.get(n)]

        def distance(draw: Draw) -> tuple[int, float]:
            pairs = ((shown.case.get(name), draw.case.get(name)) for name in changes(draw))
            gaps = (abs(a - b) for a, b in pairs if isinstance(a, int) and isinstance(b, int))
            return len(changes(draw)), sum(gaps)

        witnesses = [d for d in self._search.draws if self._is_witness(suspect, shown, d)]
        nearest = min(witnesses, key=distance, default=None)
        if nearest is None or not changes(nearest):
            return "it does not show in every draw"
        ours, theirs = (
            describe_case({name: draw.case.get(name, "usual") for name in changes(nearest)})
            for draw in (shown, nearest)
        )
        return f"it shows with {ours}, and not with {theirs}"


def _unbounded(ties: Iterable[Source]) -> Sources:
    return frozenset(source for source in ties if not source.is_bound)


def _contents(buffers: Iterable[str]) -> str:
    return "the contents of " + ", ".join(f"'{name}'" for name in buffers)


def _ways(suspect: Suspect, draw: Draw) -> set[Way]:
    """The branches that the draw takes on the finding's line."""
    line = Line(suspect.file, suspect.line)
    return {way for way, count in draw.coverage.ways.items() if count and way.line == line}


def _reaches(draw: Draw, places: Iterable[Suspect]) -> bool:
    """A line that coverage does not know counts as reached."""
    return all(draw.coverage.lines.get(Line(place.file, place.line), 1) for place in places)
