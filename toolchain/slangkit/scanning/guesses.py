"""The cases that a scan tries on a kernel that has no test.

A case holds the kernel's constants by name. Beside those it may hold the groups along an axis
that no guard tells, `_contents`, and `X_length` to keep the buffer X from growing.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from slangkit.core.findings import UsageError
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import Value, Values
from slangkit.registry.kernel import Kernel
from slangkit.scanning.code.facts import Facts, Use
from slangkit.scanning.code.guards import Guard
from slangkit.scanning.roles import Guess, guesses_for, holds
from slangkit.verify.cases.binding import values_for
from slangkit.verify.cases.draws import takes_other_subgroups
from slangkit.verify.cases.reserved import HARD, SEED, SUBGROUP

#: In a case: one of `STYLES`, for what the buffers are filled with.
CONTENTS = "_contents"
STYLES = ("small", "positive", "wide", "zero")
#: Sizes that differ in every plain draw, so that an extent shows which of them it is made of.
_SMALL_SIZES = ((3, 5, 7, 4, 6), (7, 4, 3, 6, 5), (5, 3, 4, 7, 8))
_FEW_SIZES = ((3, 4, 5), (4, 5, 3), (5, 3, 4))
PLAIN_DRAWS = len(_SMALL_SIZES)
#: How far the plain draws go past one workgroup or tile, as a share of it.
_OVERHANGS = (0.36, 0.7, 1.2)
#: Sizes grow past their tiles only while the product of them all stays below this.
_VOLUME = 1 << 16
_MOST_THREADS = 1 << 16
_SUBGROUPS = (8, 64)


@dataclass(frozen=True)
class Axis:
    """One axis of the dispatch."""

    groups: str
    guard: Guard | None = None


class Guesses:
    def __init__(self, kernel: Kernel, facts: Facts, other_subgroups: bool) -> None:
        self.kernel, self.facts = kernel, facts
        self.by_name = guesses_for(facts)
        known = values_for(kernel, {})
        for condition in kernel.needs.conditions:
            for name in sorted(condition.names.difference(known, self.by_name)):
                self.by_name[name] = Guess("size", (), Use())
        #: The values that count the groups along an axis with no guard.
        self.free_groups: dict[str, int] = {}
        self.axes = [self._axis(axis) for axis in range(max(facts.axes, default=0) + 1)]
        self.sizes = self._with_role("size")
        #: The sizes that alone limit an axis, each with the positions that a workgroup covers.
        self.spans = {
            guard.limit: guard.span or 16
            for guard in reversed(facts.guards)
            if guard.limit in self.sizes and self.axes[guard.axis].guard
        }
        self._subgroups = _SUBGROUPS if other_subgroups and takes_other_subgroups(kernel) else ()

    def _with_role(self, *roles: str) -> list[str]:
        return [name for name, guess in self.by_name.items() if guess.role in roles]

    def _axis(self, axis: int) -> Axis:
        facts = self.facts
        guards = [guard for guard in facts.guards if guard.axis == axis and self._is_known(guard)]
        if guards:
            first = min(guards, key=lambda guard: (guard.is_implied, guard.step is not None))
            if first.is_implied:
                return Axis(first.groups)
            if first.step and first.span and first.step >= first.span:
                return Axis(str(first.step // first.span))
            alike = (g for g in guards if (g.span, g.step) == (first.span, first.step))
            counts = list(dict.fromkeys(g.groups for g in alike if g.limit.isidentifier()))[:8]
            if len(counts) > 1 and first.groups in counts:
                return Axis(f"max({', '.join(counts)})", first)
            return Axis(first.groups, first)
        if axis not in facts.axes or any(axis in guard.folded for guard in facts.guards):
            return Axis("1")
        for (resource, along), extent in facts.extents.items():
            if along == axis and facts.traffic[resource].is_written:
                return Axis(f"ceil_div({extent}, workgroup_{'xyz'[axis]})")
        name = facts.namer.fresh(f"groups_{'xyz'[axis]}")
        self.free_groups[name] = axis
        return Axis(name)

    def _is_known(self, guard: Guard) -> bool:
        try:
            names = Expression.parse(guard.groups, self.kernel.location).names
        except UsageError:
            return False
        return names <= {*self.by_name, "workgroup_x", "workgroup_y", "workgroup_z"}

    def plain(self, number: int) -> Values:
        """An ordinary case: the usual modes, sizes that fill no tile evenly, several groups."""
        small = (_FEW_SIZES if len(self.sizes) > 6 else _SMALL_SIZES)[number]
        sizes = dict(zip(self.sizes, itertools.cycle(small)))
        tiled = [name for name in self.sizes if self._tile(name) > 1]
        later = [name for name in tiled if name not in self.spans]
        later = later[number:] + later[:number]
        for index, name in enumerate([*(name for name in tiled if name in self.spans), *later]):
            tile = self._tile(name)
            size = tile + 2 * int(tile * _OVERHANGS[number] / 2) + 2 * index + (1, 2, 3)[number]
            others = math.prod(value for other, value in sizes.items() if other != name)
            lengths = self.by_name[name].use.lengths
            is_roomy = name in self.spans or size <= min(lengths, default=size)
            if is_roomy and (size * others <= _VOLUME or (index == 0 and name in self.spans)):
                sizes[name] = size
        for name in (name for name in self.sizes if name not in self.spans):
            sizes[name] = min([sizes[name], *(n for n in self.by_name[name].use.lengths if n > 2)])
        groups = {
            name: (3, 2, 4)[number] if axis == 0 else 2 for name, axis in self.free_groups.items()
        }
        return self._with(self._usual(), sizes | groups)

    def _tile(self, name: str) -> int:
        """How many of this size a kernel deals with at a time."""
        use = self.by_name[name].use
        steps = [step for step in use.steps if step <= 1024]
        if name in self.spans:
            return self.spans[name]
        # A loop that takes them one by one is slow to simulate.
        return max((step for step in steps if step <= 32 or 1 not in steps), default=1)

    def _usual(self) -> dict[str, Value]:
        return {name: (guess.choices or (1,))[0] for name, guess in self.by_name.items()}

    def _with(self, case: Values, sizes: Values) -> Values:
        """The case with these sizes, and strides that keep their axes apart."""
        changed = {**case, **sizes}
        longest = max((int(changed[name]) for name in self.sizes), default=1)
        strides = self._with_role("stride")
        # Strides of one buffer tend to come in a row, the longest first.
        for index, name in enumerate(reversed(strides)):
            power = 1 + index % 3 if len(strides) < 3 else index % 3
            changed[name] = min((1 << (longest - 1).bit_length()) ** power, 1 << 14)
        return changed

    def planned(self) -> Iterator[Values]:
        """The cases that every kernel gets, the most telling first."""
        first = self.plain(0)
        yield first
        modes = self._with_role("mode")
        for turn in range(1, max((len(self.by_name[name].choices) for name in modes), default=0)):
            yield {**first, **{name: self._choice(name, turn) for name in modes}}
        yield from map(self.plain, range(1, PLAIN_DRAWS))
        yield from ({**first, SUBGROUP: size} for size in self._subgroups)
        yield self.even(first, self._aligned_size(), self.sizes)
        if self.sizes:
            yield self.even(first, 1, [*self.sizes, *self.free_groups])
        for name in self.sizes:
            use = self.by_name[name].use
            near = (pole + step for pole in sorted(use.poles) for step in (-1, 0) if pole > 1)
            yield from (self._with(first, {name: size}) for size in near)
            if beyond := [length + 1 for length in use.lengths if length >= int(first[name])]:
                yield self._alone(first, name, min(beyond), others=2)
            elif name not in self.spans and int(first[name]) <= max(use.steps - {1}, default=0):
                yield self._alone(first, name, min(max(use.steps), 1024) + 3)

    def _choice(self, name: str, turn: int) -> Value:
        choices = self.by_name[name].choices
        return choices[turn % len(choices)]

    def _aligned_size(self) -> int:
        return (64, 64, 64, 32, 8, 8)[len(self.sizes)] if len(self.sizes) < 6 else 4

    def even(self, case: Values, size: int, names: Collection[str]) -> Values:
        return self._with(case, dict.fromkeys(names, size))

    def _alone(self, case: Values, name: str, size: int, others: int = 3) -> Values:
        return self._with(case, dict.fromkeys(self.sizes, others) | {name: size})

    def further(self, kept: Sequence[Values], rng: random.Random) -> Iterator[Values]:
        """Cases that may reach more code: other contents and named values, then any mixture."""
        first = kept[0]
        yield from ({**first, CONTENTS: style} for style in STYLES)
        yield {**first, HARD: "ties+zeros"}
        for name, guess in self.by_name.items():
            if guess.role != "mode":
                named = (
                    guess.choices[:3] if guess.role in ("size", "stride") else guess.choices[1:2]
                )
                yield from (
                    {**first, name: value}
                    for value in named
                    if guess.use.equals or guess.use.thresholds or guess.role == "offset"
                )
        while True:
            yield self._mixed(rng.choice(kept), rng)

    def _mixed(self, case: Values, rng: random.Random) -> Values:
        changed = {name: value for name, value in case.items() if name != SUBGROUP}
        sizes = {}
        for name, guess in self.by_name.items():
            if rng.random() < 0.5:
                if guess.role == "size":
                    wide = (self._tile(name) + 1, 16, 33) if len(self.sizes) < 5 else ()
                    sizes[name] = rng.choice((1, 2, 3, 4, 8, *wide, *guess.choices))
                elif guess.role != "stride":
                    changed[name] = rng.choice(guess.choices)
        if rng.random() < 0.4:
            changed[CONTENTS] = rng.choice(STYLES)
        return {**self._with(changed, sizes), SEED: rng.randrange(1, 1000)}

    def cures(self, case: Values, names: Collection[str]) -> Iterator[Values]:
        """Cases that meet preconditions which kernels often have on these values."""
        sizes = [name for name in self.sizes if name in names]
        inner = [name for name in sizes if name not in self.spans]
        for name in (name for name in self.free_groups if name in names):
            yield from ({**case, name: count} for count in (1, 2, 3))
        # The cheapest come first: one size well above the others.
        for name in inner:
            yield self._with(case, dict.fromkeys(inner, 2) | {name: 8})
        for name in sizes:
            lengths = sorted(self.by_name[name].use.lengths)[:2]
            yield from (self._with(case, {name: length}) for length in lengths)
        workgroup = self.kernel.interface.workgroup_size
        for size in (4, 16, max(workgroup), 64, math.prod(workgroup)):
            if size ** min(len(inner), 4) <= _VOLUME << 2:
                yield self.even(case, size, inner)
            if size ** min(len(sizes), 4) <= _VOLUME << 2:
                yield self.even(case, size, sizes)
        for name in sizes:
            yield self._with(case, dict.fromkeys(inner, 4) | {name: 64 if name in inner else 7})
            yield self._with(case, {name: 2 if name in inner else 128})
        for name, guess in self.by_name.items():
            if name in names and guess.role not in ("size", "stride"):
                yield from ({**case, name: value} for value in guess.choices[:3])
        if CONTENTS in names:
            yield from ({**case, CONTENTS: style} for style in STYLES)

    def floors(self) -> dict[str, int]:
        """The least that shrinking may make of each size."""
        return dict.fromkeys([*self.sizes, *self.free_groups], 1)

    def usual(self) -> Values:
        """The values that shrinking goes back to, other than sizes."""
        names = self._with_role("mode", "offset", "number", "float")
        return {name: self.by_name[name].choices[0] for name in names}

    def allowed(self, case: Values) -> Values | None:
        """The case, changed if need be to meet the kernel's `requires`. None if it cannot run."""
        for attempt in range(200):
            broken = [one for one in self.kernel.needs.conditions if not self._meets(one, case)]
            if not broken:
                return case if self._is_runnable(case) else None
            case = self._mended(case, broken[0], random.Random(attempt))
        return None

    def _meets(self, condition: Expression, case: Values) -> bool:
        try:
            return bool(condition.evaluate(values_for(self.kernel, case)))
        except UsageError:
            return False

    def _mended(self, case: Values, condition: Expression, rng: random.Random) -> Values:
        names = sorted(condition.names.intersection(case))
        if not names:
            return case
        name = rng.choice(names)
        values = values_for(self.kernel, case)
        words = "".join(c if c.isdigit() else " " for c in condition.text).split()
        stated = [*map(int, words), *(values[other] for other in sorted(condition.names))]
        units = [number for number in stated if type(number) is int and number > 0] or [1]
        unit, now = rng.choice(units), int(case[name])
        nearest = [
            -(-now // unit) * unit,
            1 << max(now - 1, 0).bit_length(),
            unit,
            unit - 1,
            unit + 1,
        ]
        fitting = (n for n in nearest if self._meets(condition, {**case, name: n}))
        return {**case, name: next(fitting, rng.choice([*nearest, rng.randint(1, 64)]))}

    def _is_runnable(self, case: Values) -> bool:
        constants = self.facts.constants
        if not all(holds(constants[name], case[name]) for name in case if name in constants):
            return False
        try:
            return 0 < self.threads(case) <= _MOST_THREADS
        except UsageError:
            return False

    def groups(self, case: Values) -> list[int]:
        return [self.count(axis.groups, case) for axis in self.axes]

    def count(self, formula: str, case: Values) -> int:
        return Expression.parse(formula, self.kernel.location).count(values_for(self.kernel, case))

    def threads(self, case: Values) -> int:
        return math.prod(self.groups(case)) * math.prod(self.kernel.interface.workgroup_size)
