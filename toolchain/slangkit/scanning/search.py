"""Draw cases for one kernel, and keep those that reach new code."""

from __future__ import annotations

import random
from collections.abc import Iterable

from slangkit.manifest.model import Values
from slangkit.scanning.domains import Domain
from slangkit.scanning.draws import MOST_WORK, ScanDraw, Suspect
from slangkit.simulator.observations import Coverage, Line, Way

#: The work after which no more of the planned cases are tried, and no more of the further ones.
#: Counting work, and not time, makes a scan the same on every machine.
_PLANNED_WORK, _FURTHER_WORK = 2 * MOST_WORK, 2 * MOST_WORK
#: What it costs to start a draw, as work.
_WORK_PER_DRAW = 1500
#: Further cases end after this many in a row reached nothing: with lines left, and only branches.
_PATIENCE_FOR_LINES, _PATIENCE_FOR_WAYS = 12, 3
#: For all of a kernel's findings together. The faults are shrunk first.
_SHRINKING_WORK = 3 * MOST_WORK


class DrawSearch:
    def __init__(self, domain: Domain, seed: str) -> None:
        self.domain = domain
        #: Each reached a line or a branch that none before it had.
        self.kept: list[ScanDraw] = []
        self.work = 0
        #: False once the very first case has been too much work. All are then made smaller.
        self.is_at_full_size = True
        self._draws: dict[frozenset[object], ScanDraw] = {}
        self._reached: set[Line | Way] = set()
        self._shrinking_limit: int | None = None
        self._rng = random.Random(seed)

    @property
    def draws(self) -> list[ScanDraw]:
        return list(self._draws.values())

    @property
    def coverage(self) -> Coverage:
        return Coverage.merged(draw.coverage for draw in self.kept)

    def showing(self, suspect: Suspect) -> list[ScanDraw]:
        return [draw for draw in self.draws if suspect in draw.suspects]

    def attempt(self, case: Values, is_patient: bool = False) -> ScanDraw | None:
        """No case runs twice. None if neither it nor one near it is allowed."""
        allowed = self.domain.allowed(case)
        if allowed is None:
            return None
        key = frozenset(allowed.items())
        if key not in self._draws or is_patient:
            draw = self._draws[key] = self.domain.run(allowed, is_patient=is_patient)
            self.work += draw.observations.work + _WORK_PER_DRAW
            if not self._reached.issuperset(reached := draw.coverage.reached()):
                self._reached |= reached
                self.kept.append(draw)
        return self._draws[key]

    def explore(self) -> None:
        for number, case in enumerate(self.domain.planned()):
            draw = self.attempt(self._scaled(case))
            if number == 0 and draw and any(one.kind == "timeout" for one in draw.suspects):
                self.is_at_full_size = False
                self.attempt(self._scaled(case))
            if self.work > _PLANNED_WORK:
                break
        self._go_further()

    def _scaled(self, case: Values) -> Values:
        if self.is_at_full_size or self.domain.is_stated(case):
            return case
        return self.capped(case, 2)

    def capped(self, case: Values, most: int) -> Values:
        floors = {name: least for name, least in self.domain.floors().items() if name in case}
        return {**case, **{name: max(floors[name], min(int(case[name]), most)) for name in floors}}

    def _go_further(self) -> None:
        starts = [draw.case for draw in self.kept if not draw.is_cut_short]
        if not starts:
            starts = [draw.case for draw in self.kept[-1:]]
        idle, limit = 0, self.work + _FURTHER_WORK
        for case in self.domain.further(starts, self._rng) if starts else ():
            if idle >= self._patience() or self.work > limit:
                return
            before = len(self.kept)
            draw = self.attempt(case)
            idle = 0 if len(self.kept) > before else idle + 1
            if draw and not idle and not draw.is_cut_short:
                starts.append(draw.case)

    def _patience(self) -> int:
        known = self.kept[0].coverage
        if not self._reached.issuperset(known.lines):
            return _PATIENCE_FOR_LINES
        return 0 if self._reached.issuperset(known.ways) else _PATIENCE_FOR_WAYS

    def shrink(self, suspect: Suspect, draw: ScanDraw) -> ScanDraw:
        """A case that still shows it, with nothing unusual that it does not need, and small."""
        if self._shrinking_limit is None:
            self._shrinking_limit = self.work + _SHRINKING_WORK
        limit = self._shrinking_limit

        def first_showing(cases: Iterable[Values]) -> ScanDraw | None:
            for case in cases:
                tried = self.attempt(case) if self.work <= limit else None
                if tried and tried.case == case and suspect in tried.suspects:
                    return tried
            return None

        draw = first_showing(self.capped(draw.case, most) for most in (1, 2, 4)) or draw
        for name in [name for name in draw.case if name.startswith("_")]:
            draw = first_showing([{k: v for k, v in draw.case.items() if k != name}]) or draw
        usual = self.domain.usual()
        draw = first_showing([{**draw.case, **usual}]) or draw
        for name, value in usual.items():
            draw = first_showing([{**draw.case, name: value}]) or draw
        floors = {name: least for name, least in self.domain.floors().items() if name in draw.case}
        for name, least in floors.items():
            draw = first_showing([{**draw.case, name: least}]) or draw
        for name, least in floors.items():
            clean = least
            while clean + 1 < (size := int(draw.case[name])):
                smaller = (clean + size) // 2
                if tried := first_showing([{**draw.case, name: smaller}]):
                    draw = tried
                else:
                    clean = smaller
        return draw
