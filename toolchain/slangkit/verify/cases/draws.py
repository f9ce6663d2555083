"""The cases that exploring tries: awkward sizes, hard or large inputs, other subgroup sizes.

A drawn case is an ordinary one with a few reserved values, such as `_seed` and `_hard`, so one
line in a manifest keeps it whole.
"""

from __future__ import annotations

import math
import random
import re
from collections.abc import Iterator

from slangkit.core import dtypes
from slangkit.core.findings import UsageError
from slangkit.manifest.model import BufferSpec, Tolerance, Value, Values
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases.binding import broken_condition, values_for, with_let
from slangkit.verify.cases.reserved import HARD, SCALE, SEED, SUBGROUP, SUBGROUP_SIZES
from slangkit.verify.cases.subjects import Subject

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 31, 37, 61, 67, 97, 127, 131, 251, 257, 509, 521, 1021, 4099)
#: A value that the listed cases keep below this is taken for a count (a batch, a k), not a length.
_SMALL = 16
#: Draws may hold this many elements, or twice the largest listed case's if that is more.
_ELEMENTS = 1 << 16
_TRIES = 400
SCALES = (10, 30, 100, 300, 1000)
#: The shares of the draws that are scaled, and that get a subgroup size.
_SCALED, _REGROUPED = 0.3, 0.5
#: A word in `requires` about the subgroup's size, such as `wave32` or `subgroup_size == 32`.
_ABOUT_LANES = re.compile(r"(subgroup|wave|warp|simd)s?[-_ ]?(size|width|\d)", re.IGNORECASE)


class Space:
    """The cases that one subject can take."""

    def __init__(self, subject: Subject) -> None:
        self.subject, test = subject, subject.test
        tiles = {n for k in subject.steps for n in k.interface.workgroup_size}
        tiles |= {math.prod(k.interface.workgroup_size) for k in subject.steps}
        tiles |= {n for k in subject.steps for n in k.parameters.values() if type(n) is int}
        self._tiles = sorted(n for n in tiles | {4, 32} if n > 1)
        self._budget = max(_ELEMENTS, *(2 * self.elements(case) for case in test.cases))
        stored = [buffer for buffer in test.buffers if _is_stored(buffer)]
        fixed = test.behind(n for buffer in stored for axis in buffer.shape for n in axis.names)
        sizing = test.behind(n for b in test.buffers for axis in b.shape for n in axis.names)
        listed: dict[str, list[Value]] = {}
        for name, value in (item for case in test.cases for item in case.items()):
            listed.setdefault(name, []).append(value)
        #: The values that vary, each with its least and its most.
        self.ranges = {
            name: self._default_range(name, [int(value) for value in values])
            for name, values in listed.items()
            if name in sizing - fixed and all(type(value) is int for value in values)
        } | dict(test.ranges)

    def _default_range(self, name: str, listed: list[int]) -> tuple[int, int]:
        test, most = self.subject.test, max(listed)
        threads = {n for step in test.steps if step.in_threads for a in step.size for n in a.names}
        largest = max(v for case in test.cases for v in case.values() if type(v) is int)
        is_length = name in test.behind(threads) or most >= min(_SMALL, largest)
        return min(1, *listed), max(2 * most, 2 * self._tiles[-1] if is_length else _SMALL) + 1

    def elements(self, case: Values) -> int:
        test, kernel = self.subject.test, self.subject.kernel
        values = values_for(kernel, with_let(test, kernel, case))
        shapes = ([axis.count(values) for axis in b.shape] for b in self.subject.test.buffers)
        return sum(map(math.prod, shapes))

    def allows(self, case: Values) -> bool:
        subject = self.subject
        try:
            whole_case = with_let(subject.test, subject.kernel, case)
        except UsageError:  # a division by zero, say
            return False
        values = values_for(subject.kernel, whole_case)
        if not all(condition.evaluate(values) for condition in subject.test.where):
            return False
        try:
            if any(broken_condition(kernel, whole_case) for kernel in subject.steps):
                return False
            # The user's own ranges may ask for more than we would.
            is_chosen = self.ranges.keys() <= subject.test.ranges.keys()
            return self.elements(case) <= self._budget * (16 if is_chosen else 1)
        except UsageError:  # a negative length, say
            return False

    def awkward(self, name: str) -> list[int]:
        """In order: the ends of the range, primes, and the neighbours of tiles' multiples."""
        least, most = self.ranges[name]
        near = {tile * k + step for tile in self._tiles for k in (1, 2, 3) for step in (-1, 0, 1)}
        return sorted(n for n in {least, 1, most, *_PRIMES, *near} if least <= n <= most)

    def _size(self, name: str, rng: random.Random) -> int:
        least, most = self.ranges[name]
        kind = rng.random()
        if kind < 0.1:
            return least
        if kind < 0.3:
            return rng.randint(least, most)
        if kind < 0.5:
            tile = rng.choice(self._tiles)
            size = tile * rng.randint(1, max(1, most // tile)) + rng.choice((-1, 0, 0, 1))
            return min(max(size, least), most)
        return rng.choice(self.awkward(name))

    def hard_kinds(self) -> list[str]:
        test = self.subject.test
        outputs = [buffer for buffer in test.buffers if buffer.role in ("out", "inout")]
        stated = [buffer.tolerance or test.tolerance for buffer in outputs]
        is_exact = {t for table in stated for t in table.values()} == {Tolerance()}
        is_exact &= all(
            table or not _may_be_float(b) for b, table in zip(outputs, stated, strict=True)
        )
        return list(dict.fromkeys(["ties", "zeros", *["extremes"] * is_exact, *test.hard]))

    def draw(self, seed: int, count: int) -> Iterator[Values | None]:
        """`count` cases; None for each time that no allowed one was found."""
        test, kinds = self.subject.test, self.hard_kinds()
        keeps_inputs = any(buffer.reference for buffer in test.buffers)
        for number in range(count):
            rng = random.Random(f"{seed} {self.subject.kernel.id} {number}")
            case = self._sizes(rng)
            if case is not None and not keeps_inputs:
                hard = "+".join(kind for kind in kinds if rng.random() < 0.4)
                case = {**case, SEED: rng.randrange(1000), **({HARD: hard} if hard else {})}
                case |= self._scale(hard, rng)
            if case is not None and any(map(_takes_any_subgroup, self.subject.steps)):
                case = {**case, **self._subgroup(case, rng)}
            yield case

    def _scale(self, hard: str, rng: random.Random) -> dict[str, int]:
        test = self.subject.test
        inputs = [buffer for buffer in test.buffers if buffer.role in ("in", "inout")]
        has_normal = any(b.fill.kind == "normal" and _may_be_float(b) for b in inputs)
        # Without a function to ask, nothing says how much rounding larger values bring. And in a
        # scaled case an expected NaN or infinity is not judged, which those hard inputs are for.
        has_function = test.reference != "sim" and not test.gradient_of
        can_judge = has_function and not {"extremes", "nan"} & set(hard.split("+"))
        if has_normal and can_judge and rng.random() < _SCALED:
            return {SCALE: rng.choice(SCALES)}
        return {}

    def _subgroup(self, case: Values, rng: random.Random) -> dict[str, int]:
        is_pinned = SUBGROUP in case or any(map(_fixes_subgroup, self.subject.steps))
        if is_pinned or rng.random() >= _REGROUPED:
            return {}
        return {SUBGROUP: rng.choice([size for size in SUBGROUP_SIZES if size != 32])}

    def _sizes(self, rng: random.Random) -> Values | None:
        for attempt in range(_TRIES):
            listed = rng.choice(self.subject.test.cases)
            case = {name: value for name, value in listed.items() if name not in (HARD, SCALE)}
            # Where conditions are tight, changing fewer values of a listed case finds one.
            share = 1 - 0.8 * attempt / _TRIES
            case |= {
                n: self._size(n, rng) for n in self.ranges if n in case and rng.random() < share
            }
            if self.allows(case):
                return case
        return None


def takes_other_subgroups(kernel: Kernel) -> bool:
    """Whether it works with subgroups, and says nothing about their size."""
    return _takes_any_subgroup(kernel) and not _fixes_subgroup(kernel)


def _takes_any_subgroup(kernel: Kernel) -> bool:
    """Whether it works with subgroups, and runs at whatever size the device has."""
    return "subgroups" in kernel.interface.features and kernel.interface.subgroup_size is None


def _fixes_subgroup(kernel: Kernel) -> bool:
    """Whether it is written for one size, and would take another if the simulator had it."""
    needs, interface = kernel.needs, kernel.interface
    if interface.subgroup_size is not None:
        return False
    words = [*needs.features, *(condition.text for condition in needs.conditions)]
    # The tiles of a cooperative matrix are dealt out to subgroups of the hardware's own size.
    has_matrices = "cooperative-matrix" in (*interface.features, *needs.features)
    return has_matrices or any(map(_ABOUT_LANES.search, words))


def _may_be_float(buffer: BufferSpec) -> bool:
    return buffer.dtype not in dtypes.NAMES or dtypes.is_float(buffer.dtype)


def _is_stored(buffer: BufferSpec) -> bool:
    is_listed = any(fill.kind in ("values", "file") for fill in buffer.fills)
    return is_listed or buffer.reference is not None
