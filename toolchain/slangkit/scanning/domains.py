"""Where a kernel's cases come from: the scan's own guesses, or a manifest's test."""

from __future__ import annotations

import itertools
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from slangkit.manifest.model import Values
from slangkit.registry.kernel import Kernel
from slangkit.scanning.code.facts import Facts
from slangkit.scanning.code.names import Resource
from slangkit.scanning.drafts import IMAGE_AXES, Drafter, DraftLayout, Shape, as_test
from slangkit.scanning.draws import ScanDraw, Simulation
from slangkit.scanning.guesses import Guesses
from slangkit.simulator.observations import Footprint
from slangkit.verify.cases.draws import Space
from slangkit.verify.cases.reserved import SUBGROUP
from slangkit.verify.cases.subjects import Subject

#: In a case, after a buffer's name: its length, as a number or an expression. It then never grows.
LENGTH = "_length"
#: What a buffer and each axis of an image start with, before they grow.
_FIRST_BYTES = 1 << 16
_FIRST_TEXELS = {1: (256, 1, 1), 2: (48, 40, 1), 3: (12, 12, 12)}
_MOST_TEXELS = 1 << 19
_GROWTHS = 4
_BLOCKS = 4
_DRAWN_FROM_A_TEST = 4


class Domain(Protocol):
    @property
    def spans(self) -> Mapping[str, int]:
        """The sizes that alone limit an axis of the dispatch, with what a group covers of each."""

    @property
    def free_groups(self) -> Mapping[str, int]:
        """The values that count the groups along an axis with no guard, with that axis."""

    def planned(self) -> Iterator[Values]:
        """The cases that are tried whatever they reach."""

    def further(self, kept: Sequence[Values], rng: random.Random) -> Iterator[Values]:
        """Those that are tried while some code is not reached."""

    def cures(self, case: Values, names: Collection[str]) -> Iterator[Values]:
        """Cases that meet preconditions which kernels often have on these values."""

    def floors(self) -> Mapping[str, int]:
        """The sizes, each with the least that shrinking may make of it."""

    def usual(self) -> Values:
        """What shrinking sets the other values back to."""

    def allowed(self, case: Values) -> Values | None:
        """The case, or one near it, that meets what the kernel and its test state."""

    def is_stated(self, case: Values) -> bool:
        """Whether a user wrote the case, so that it breaks no precondition."""

    def run(self, case: Values, is_final: bool = False, is_patient: bool = False) -> ScanDraw: ...


class Guessed(Guesses):
    """Buffers and images grow until the kernel's accesses fit."""

    def __init__(self, kernel: Kernel, facts: Facts, simulation: Simulation) -> None:
        super().__init__(kernel, facts, not simulation.runner.options.subgroup_pinned)
        self.simulation, self.drafter = simulation, Drafter(self)

    def is_stated(self, case: Values) -> bool:
        return False

    def subject(self, cases: Sequence[Values], layout: DraftLayout) -> Subject:
        test = as_test(self.drafter.test(cases, layout), self.kernel.location)
        return Subject(test, self.kernel, (self.kernel,), frozenset(test.cases[0]))

    def run(self, case: Values, is_final: bool = False, is_patient: bool = False) -> ScanDraw:
        resources = [r for r in self.facts.resources.values() if r.kind != "sampler"]
        shapes = {resource.name: self._first_shape(resource, case) for resource in resources}
        roles = {name: "inout" if self.facts.traffic[name].is_written else "in" for name in shapes}
        values = {name: value for name, value in case.items() if name not in self.lengths()}
        for _ in range(_GROWTHS):
            layout = DraftLayout(shapes, roles)
            subject = self.subject([values], layout)
            draw = self.simulation.run(subject, subject.test.cases[0], False, is_patient)
            footprints = draw.observations.footprints
            touched = [(r, footprints[r.name]) for r in resources if r.name in footprints]
            shapes = shapes | {r.name: self._grown(r, shapes[r.name], case, f) for r, f in touched}
            roles = roles | {r.name: "inout" for r, footprint in touched if footprint.written}
            if DraftLayout(shapes, roles) == layout or draw.is_cut_short:
                break
        if is_final:
            draw = self.simulation.run(subject, subject.test.cases[0], True, is_patient)
        # A run that was stopped early may leave a buffer that had yet to grow.
        short = {name for name in shapes if shapes[name] != layout.shapes[name]}
        findings = tuple(one for one in draw.result.findings if one.memory not in short)
        result = replace(draw.result, case=case, test=None, findings=findings)
        return replace(draw, case=case, result=result)

    def lengths(self) -> set[str]:
        """The names by which a case may fix a buffer's length."""
        buffers = (r.name for r in self.facts.resources.values() if r.kind == "buffer")
        return {name + LENGTH for name in buffers}.difference(self.by_name)

    def fixed_shape(self, resource: Resource) -> dict[int, str | int]:
        """By axis: the extents that do not depend on what is touched."""
        if resource.binding and resource.binding.kind == "other":
            return {0: resource.binding.count or _BLOCKS}
        extents = self.facts.extents
        fixed = {axis: extents[name, axis] for name, axis in extents if name == resource.name}
        if image := resource.image:
            axes = IMAGE_AXES.get(image.dimension, 2)
            # The last extent of an array of images is its count of layers.
            levels = {4: "all"} if self.facts.traffic[resource.name].has_levels else {}
            return {**{axis if axis < axes else 3: n for axis, n in fixed.items()}, **levels}
        return dict(fixed)

    def _first_shape(self, resource: Resource, case: Values) -> Shape:
        shape: list[str | int]
        if image := resource.image:
            shape = [
                *_FIRST_TEXELS[IMAGE_AXES.get(image.dimension, 2)],
                2 if image.arrayed else 1,
                1,
            ]
        else:
            shape = [
                max(_FIRST_BYTES // self.drafter.element_bytes(resource), 2 * self.threads(case))
            ]
            if resource.name + LENGTH in self.lengths().intersection(case):
                return [str(case[resource.name + LENGTH])]
        fixed = self.fixed_shape(resource)
        return [fixed.get(axis, length) for axis, length in enumerate(shape)]

    def _grown(self, resource: Resource, shape: Shape, case: Values, seen: Footprint) -> Shape:
        needed = seen.texels if resource.image else [self.elements(resource, seen)]
        fixed = self.fixed_shape(resource)
        grown = list(shape)
        for axis, (length, wanted) in enumerate(zip(shape, needed, strict=True)):
            if isinstance(length, int) and wanted > length and axis not in fixed:
                grown[axis] = wanted if resource.image else 2 * wanted
        if resource.image:
            width, height, depth, layers = (int(case.get(str(n), n)) for n in grown[:4])
            if width * height * depth * layers > _MOST_TEXELS:
                return shape
            if isinstance(mips := grown[4], int):
                grown[4] = min(mips, max(width, height, depth).bit_length())
        return grown

    def elements(self, buffer: Resource, seen: Footprint) -> int:
        return -(-seen.end // self.drafter.element_bytes(buffer))


class DomainOfTest:
    """The test's own cases, and then those that exploring would draw. No reference is asked."""

    def __init__(self, subject: Subject, simulation: Simulation) -> None:
        test = subject.test
        buffers = tuple(replace(buffer, reference=None) for buffer in test.buffers)
        test = replace(test, buffers=buffers, reference="sim", check=None)
        self.subject, self._simulation = replace(subject, test=test), simulation
        self._space = Space(subject)
        self.spans: Mapping[str, int] = {}
        self.free_groups: Mapping[str, int] = {}

    def planned(self) -> Iterator[Values]:
        listed = sorted(self.subject.test.cases, key=self._space.elements)
        drawn = self._drawn(_DRAWN_FROM_A_TEST)
        return (
            case
            for pair in itertools.zip_longest(listed, drawn)
            for case in pair
            if case is not None
        )

    def further(self, kept: Sequence[Values], rng: random.Random) -> Iterator[Values]:
        return itertools.islice(self._drawn(8 * _DRAWN_FROM_A_TEST), _DRAWN_FROM_A_TEST, None)

    def _drawn(self, count: int) -> Iterator[Values]:
        options = self._simulation.runner.options
        for case in filter(None, self._space.draw(options.seed, count)):
            yield {k: v for k, v in case.items() if not (k == SUBGROUP and options.subgroup_pinned)}

    def cures(self, case: Values, names: Collection[str]) -> Iterator[Values]:
        return iter(self.subject.test.cases[:_DRAWN_FROM_A_TEST])

    def floors(self) -> Mapping[str, int]:
        return {name: least for name, (least, _) in self._space.ranges.items()}

    def usual(self) -> Values:
        return {}

    def allowed(self, case: Values) -> Values | None:
        return case if self.is_stated(case) or self._space.allows(case) else None

    def is_stated(self, case: Values) -> bool:
        return case in self.subject.test.cases

    def run(self, case: Values, is_final: bool = False, is_patient: bool = False) -> ScanDraw:
        return self._simulation.run(self.subject, case, is_final, is_patient)
