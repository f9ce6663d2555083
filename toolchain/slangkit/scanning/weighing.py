"""Tell a kernel's fault from a guess that broke one of its unstated preconditions.

The code says what the faulty address or operand is made from. If no guess goes into it, no
precondition can excuse it. If one does, other draws are the evidence: the finding is a fault only
if no draw comes through the same lines without it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from slangkit.manifest.model import Values
from slangkit.registry.kernel import Kernel
from slangkit.scanning.code.facts import Facts
from slangkit.scanning.domains import LENGTH
from slangkit.scanning.draws import MOST_WORK, ScanDraw, Suspect
from slangkit.scanning.guesses import CONTENTS
from slangkit.scanning.overruns import Overrun
from slangkit.scanning.search import DrawSearch
from slangkit.scanning.ties import contents_of, ties_of
from slangkit.simulator.observations import Line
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
    def __init__(
        self, search: DrawSearch, kernel: Kernel, facts: Facts, subgroup_size: int
    ) -> None:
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

    def example(self, suspect: Suspect) -> ScanDraw:
        """The draw to shrink: one that shows as little else as may be."""
        showing = self._search.showing(suspect)
        if suspect.kind == "timeout":
            return showing[-1]
        return min(showing, key=lambda draw: (SUBGROUP in draw.case, len(draw.suspects)))

    def rulings(self) -> dict[Suspect, Ruling]:
        """For all that the draws so far have shown."""
        # Running a long loop to its end may show more, so the loops come first.
        ruled = {one: self._rule(one) for one in self._suspects() if one.kind == "timeout"}
        self._limit = self._search.work + _CURING_WORK
        ruled |= {one: self._rule(one) for one in self._suspects() if one.kind != "timeout"}
        rulings = {suspect: ruling for suspect, ruling in ruled.items() if ruling}
        excused = {suspect for suspect, ruling in rulings.items() if not ruling.is_fault}
        for suspect, ruling in rulings.items():
            showing = self._search.showing(suspect)
            if ruling.is_inferred and all(excused.intersection(d.suspects) for d in showing):
                rulings[suspect] = Ruling(
                    False, "it shows only beside another finding of this list"
                )
        return rulings

    def _suspects(self) -> list[Suspect]:
        return list(dict.fromkeys(one for draw in self._search.draws for one in draw.suspects))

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

    def _rule_by_ties(self, suspect: Suspect, draw: ScanDraw) -> Ruling:
        ties = ties_of(draw.suspects[suspect], self._kernel, self._facts)
        if ties is None:
            return self._rule_by_evidence(suspect, draw, {*draw.case, CONTENTS})
        if ties.beyond_search:
            return Ruling(False, ties.beyond_search)
        is_race, names = suspect.kind == "race", set(ties.names)
        if is_race and not ties.is_shared and self._depends_on_mode(suspect, draw):
            # A second pass in the same kernel may be meant for a single workgroup.
            names.update(self._domain.spans)
        is_between_groups = not ties.is_shared if is_race else ties.is_positional
        groups = set(self._domain.free_groups if is_between_groups else ())
        if names or suspect.kind == "undefined":
            return self._rule_by_evidence(suspect, draw, names | groups)
        # Only the count of groups could still be to blame.
        others = map(self._search.attempt, self._domain.cures(draw.case, groups) if groups else ())
        return Ruling(False) if self._has_witness(suspect, draw, others) else _FAULT

    def _rule_by_evidence(self, suspect: Suspect, draw: ScanDraw, names: set[str]) -> Ruling:
        if self._has_witness(suspect, draw, self._candidates(draw, names)):
            return Ruling(False)
        if self._search.work > self._limit:
            return Ruling(False, "the kernel is too much work to try other guesses on")
        return Ruling(True, is_inferred=True)

    def _depends_on_mode(self, suspect: Suspect, shown: ScanDraw) -> bool:
        """Whether a draw with the same sizes and other modes is free of it."""
        modes = self._domain.usual()
        rest = {name: value for name, value in shown.case.items() if name not in modes}
        alike = (draw for draw in self._search.draws if rest.items() <= draw.case.items())
        return any(suspect not in draw.suspects and not draw.is_cut_short for draw in alike)

    def _rule_on_loop(self, suspect: Suspect, showing: list[ScanDraw]) -> Ruling | None:
        """A long run is no finding. One that does not end at the least sizes is."""
        draw = self._search.attempt(self._search.capped(showing[0].case, 1))
        if draw is None or list(draw.suspects) != [suspect]:
            return None
        if data := self._facts.deciding_contents:
            return Ruling(False, f"it may depend on {contents_of(data)}, which the scan made up")
        passing = (other for other in self._search.draws if not other.is_cut_short)
        if any(_reaches(other, [Line(suspect.file, suspect.line)]) for other in passing):
            return Ruling(False)
        patient = self._search.attempt(draw.case, is_patient=True)
        return _FAULT if patient and suspect in patient.suspects else None

    def _candidates(self, draw: ScanDraw, names: set[str]) -> Iterator[ScanDraw | None]:
        yield from self._search.draws
        for case in self._domain.cures(draw.case, names):
            if self._search.work > self._limit:
                return
            yield self._search.attempt(case)

    def _has_witness(
        self, suspect: Suspect, shown: ScanDraw, draws: Iterable[ScanDraw | None]
    ) -> bool:
        for draw in filter(None, draws):
            if self._is_witness(suspect, shown, draw) and not self._is_trivial(
                suspect, shown, draw
            ):
                # A kernel that guards its threads has said that it takes a part-filled workgroup.
                ragged = self._search.attempt(self._ragged(draw.case, suspect))
                if ragged is None or self._is_witness(suspect, shown, ragged):
                    return True
        return False

    def _is_witness(self, suspect: Suspect, shown: ScanDraw, draw: ScanDraw) -> bool:
        """Whether it goes through the finding's lines, and does not show it."""
        finding = shown.suspects[suspect]
        places = [finding.location, *(note.location for note in finding.notes)]
        lines = [Line(place.file, place.line) for place in places if place]
        is_free = suspect not in draw.suspects and not draw.is_cut_short
        return is_free and draw.case.get(SUBGROUP) is None and _reaches(draw, lines)

    def _is_trivial(self, suspect: Suspect, shown: ScanDraw, draw: ScanDraw) -> bool:
        """Whether it is too small for the finding to show, whatever the code."""
        domain = self._domain
        for name in domain.floors():
            size = int(draw.case.get(name, 2))
            if size >= int(shown.case.get(name, 0)):
                continue
            if name in domain.free_groups:
                is_counted = domain.free_groups[name] in self._facts.counted_axes
                if is_counted and suspect.kind == "race":
                    return size == 1 or not shown.coverage.reached() <= draw.coverage.reached()
                continue
            span = domain.spans.get(name, 1)
            least = min(span, 2) + 1
            if suspect.kind in ("uninitialized", "undefined"):
                least = max(least, min(span, 2 * _LANES) - 1)
            if size < least:
                return True
        return False

    def _ragged(self, case: Values, suspect: Suspect) -> Values:
        """The case, with one less of each size that fills the workgroups which it limits."""
        tiles = dict(self._domain.spans)
        if suspect.kind == "uninitialized":
            uses = ((name, self._facts.uses.get(name)) for name in self._domain.floors())
            tiles |= {n: max(use.steps) for n, use in uses if use and use.guards and use.steps}
        sizes = {name: int(case[name]) for name, tile in tiles.items() if tile > 1 and name in case}
        even = (name for name, size in sizes.items() if size % min(tiles[name], _LANES) == 0)
        return {**case, **{name: sizes[name] - 1 for name in even}}

    def contrast(self, suspect: Suspect, shown: ScanDraw) -> str:
        """How the nearest draw without the finding differs from this one."""

        def changes(draw: ScanDraw) -> list[str]:
            names = dict.fromkeys([*shown.case, *draw.case])
            return [n for n in names if n != SEED and shown.case.get(n) != draw.case.get(n)]

        def distance(draw: ScanDraw) -> tuple[int, float]:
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


def _reaches(draw: ScanDraw, lines: Iterable[Line]) -> bool:
    """A line that coverage does not know counts as reached."""
    return all(draw.coverage.lines.get(line, 1) for line in lines)
