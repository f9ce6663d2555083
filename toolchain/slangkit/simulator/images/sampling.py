"""The instructions that use a sampler: samples, gathers, and the query for a level of detail.

Any coordinate is safe to sample at. So one that is unset or NaN is no finding by itself: it makes
the result unset, and matters only if that goes on to matter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.images import conversion, cubes, descriptors, direct, filtering
from slangkit.simulator.images.derivatives import Differences
from slangkit.simulator.images.descriptors import FACES
from slangkit.simulator.images.filtering import GATHERED, Lookup
from slangkit.simulator.images.memory import (
    COMPARISONS,
    ZERO,
    ImageMemory,
    SamplerState,
    TexelIndex,
)
from slangkit.simulator.program import Registers
from slangkit.simulator.propagation import any_unset, first_origin, guarded, spoiled
from slangkit.simulator.values import Mask, Value, blend, cast, each, leaves, plain, within
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

_SAMPLES = [
    f"ImageSample{projective}{comparing}{level}Lod"
    for projective in ("", "Proj")
    for comparing in ("", "Dref")
    for level in ("Implicit", "Explicit")
]
_divide = guarded(np.divide)


def _floats(value: Value) -> list[Value]:
    return [cast(plain(part), np.float64) for part in leaves(value)]


@dataclass
class _Request:
    """The operands of one execution. A coordinate has been divided, if it is projective."""

    coordinate: tuple[Value, ...]
    #: The image operands, and `Dref`, by name: a value for each of their ids.
    operands: dict[str, list[Value]]
    #: The scalars that the result has turned out to depend on, beside the texels.
    inputs: list[Value] = field(default_factory=list)

    def floats(self, value: Value) -> list[Value]:
        self.inputs += leaves(value)
        return _floats(value)


class _Sampling:
    """One instruction. Its `step` finds the images and samplers, and asks `answer` about each."""

    def __init__(self, builder: Builder, instruction: Instruction) -> None:
        self._op = op = instruction.op
        pair, coordinate, *rest = instruction.args
        operands: descriptors.ImageOperands = {}
        if "Dref" in op:
            operands["Dref"] = (rest.pop(0),)
        self._component = builder.integer(rest.pop(0)) if op == "ImageGather" else 0
        operands |= descriptors.image_operands(tuple(rest))
        self._view = descriptors.view_of(builder, builder.type_of[pair], operands)
        #: How many of the coordinate's components give the position or the direction.
        self._spatial = 3 if self._view.is_cube else self._view.axes
        self._pair, self._coordinate = builder.use(pair), builder.use(coordinate)
        self._operands = {name: list(map(builder.use, ids)) for name, ids in operands.items()}
        self._site, self._type = builder.site("reads"), builder.type_of[instruction.id]
        self._target = builder.define(instruction)
        is_implicit = "Implicit" in op or op == "ImageQueryLod"
        self._differences = Differences(builder, fine=False) if is_implicit else None
        self._nowhere = builder.undefined(
            lambda _: "an image is sampled at a NaN, or a cube in no direction",
            "look for a division by zero, or a vector of no length, in the coordinate",
        )

    def step(self, machine: Machine, r: Registers) -> None:
        site, dtype = self._site, direct.held_as(self._view)
        images, samplers = r[self._pair]
        result = (dtype.type(0),) * 4
        for space, image, holders in descriptors.each_image(machine, site, self._view, images):
            for name, sampler, lanes in descriptors.each_sampler(machine, site, samplers, holders):
                if misfit := self._misfit(image, name, sampler):
                    hint = "change the sampler's state, or use another sampler here"
                    descriptors.refuse(machine, site, lanes, misfit, hint)
                    continue
                request = self._request(r)
                lookup = self._lookup(machine, request, space, image, sampler)
                answer = self._answer(machine, request, lookup, lanes)
                answer = self._tainted(answer, request, lookup, lanes)
                result = answer if lanes is machine.mask else blend(lanes, answer, result)
        r[self._target] = direct.fitted(result, self._type, self._view)

    def _misfit(self, image: ImageMemory, name: str, sampler: SamplerState) -> str:
        if self._op == "ImageQueryLod":
            return ""
        if "Dref" in self._op and not sampler.compare:
            return f"compares through '{name}', which is not a comparison sampler"
        if "Dref" not in self._op and sampler.compare:
            return f"samples through the comparison sampler '{name}' with nothing to compare"
        if sampler.linear and image.format.dtype != "f32" and "Gather" not in self._op:
            return f"filters the integers of '{image.name}' through the linear sampler '{name}'"
        return ""

    def _request(self, r: Registers) -> _Request:
        operands = {name: [r[at] for at in held] for name, held in self._operands.items()}
        coordinate = tuple(leaves(r[self._coordinate]))
        if "Proj" in self._op:
            divisor = coordinate[self._spatial]
            coordinate = each(_divide)(coordinate[: self._spatial], divisor)
            if "Dref" in operands:
                operands["Dref"] = [_divide(operands["Dref"][0], divisor)]
        return _Request(coordinate, operands)

    def _lookup(
        self,
        machine: Machine,
        request: _Request,
        space: Value,
        image: ImageMemory,
        sampler: SamplerState,
    ) -> Lookup:
        view, layer, face = self._view, ZERO, None
        position = request.floats(request.coordinate[: self._spatial])
        if view.is_arrayed and self._op != "ImageQueryLod":
            group = FACES if view.is_cube else 1
            (wanted,) = request.floats(request.coordinate[self._spatial])
            nearest = np.clip(np.rint(np.nan_to_num(wanted)), 0, view.layers(image) // group - 1)
            layer = cast(nearest, np.int64) * group
        if view.is_cube:
            face = cubes.face_of(position)
            position = cubes.position_on(face, position)
        compare = _comparison(request, image, sampler) if "Dref" in self._op else None

        def read(texel: TexelIndex, mask: Mask) -> Value:
            channels = conversion.read(machine, self._site, space, image, texel, mask)
            return compare(channels) if compare else channels

        return Lookup(image, sampler, read, position, layer, face)

    def _answer(
        self, machine: Machine, request: _Request, lookup: Lookup, mask: Mask
    ) -> tuple[Value, ...]:
        dtype, last = direct.held_as(self._view), lookup.image.shape.mips - 1
        if self._op == "ImageQueryLod":
            lod = self._level(machine, request, lookup)
            used = np.clip(lod, 0, last)
            if not lookup.sampler.linear:
                used = np.ceil(used + 0.5) - 1
            return tuple(cast(part, dtype) for part in (used, lod, ZERO, ZERO))
        given = request.operands.get("ConstOffset") or request.operands.get("Offset")
        offset = direct.integers(machine, self._site, given[0]) if given else [ZERO] * 3
        if "Gather" not in self._op:
            # With one level, and one filter for both directions, the level of detail has no effect.
            lod = self._level(machine, request, lookup) if last else np.float64(0)
            return conversion.as_rgba(lookup.sample(lod, offset, mask), dtype)
        taps: list[tuple[Sequence[int], list[Value]]] = [(corner, offset) for corner in GATHERED]
        if four := request.operands.get("ConstOffsets") or request.operands.get("Offsets"):
            taps = [((0, 0), direct.integers(machine, self._site, one)) for one in four[0]]
        texels = (lookup.gather(corner, shift, mask) for corner, shift in taps)
        return tuple(conversion.as_rgba(texel, dtype)[self._component] for texel in texels)

    def _level(self, machine: Machine, request: _Request, lookup: Lookup) -> Value:
        """The level of detail, before it is held to the levels that exist."""
        operands, spatial = request.operands, request.coordinate[: self._spatial]
        if "Lod" in operands:
            (lod,) = request.floats(operands["Lod"][0])
        else:
            changes = operands.get("Grad", [])
            if differences := self._differences:
                changes = [each(differences.of)(spatial, axis, machine) for axis in (0, 1)]
            gradients = [request.floats(change) for change in changes]
            if lookup.face is not None:
                direction = _floats(spatial)
                gradients = [cubes.gradient_on(lookup.face, direction, g) for g in gradients]
            lod = filtering.level_of_detail(lookup.image, gradients)
            lod = lod + machine.batch.choices.level_bias
        if "Bias" in operands:
            lod = lod + request.floats(operands["Bias"][0])[0]
        if "MinLod" in operands:
            lod = np.maximum(lod, request.floats(operands["MinLod"][0])[0])
        return lod

    def _tainted(self, answer: Value, request: _Request, lookup: Lookup, mask: Mask) -> Value:
        """The answer, unset in the lanes whose operands were unset or named no place."""
        if (unset := within(mask, any_unset(request.inputs))).any():
            answer = each(spoiled)(answer, unset, first_origin(request.inputs))
        numbers = (*map(plain, request.inputs), *lookup.position)
        nowhere = within(mask, reduce(np.logical_or, map(np.isnan, numbers)))
        if nowhere.any():
            answer = each(spoiled)(answer, nowhere, self._nowhere.origin())
        return answer


def _comparison(
    request: _Request, image: ImageMemory, sampler: SamplerState
) -> Callable[[Value], Value]:
    """Turns texels into 1 where the kernel's value passes against their depth, and else 0."""
    (reference,) = request.floats(request.operands["Dref"][0])
    if image.format.encoding == "unorm":
        reference = np.clip(reference, 0, 1)
    passes = COMPARISONS[sampler.compare or ""]
    return guarded(lambda channels: cast(passes(reference, channels), np.float32))


@handles(*_SAMPLES, "ImageGather", "ImageDrefGather", "ImageQueryLod")
def _sample(builder: Builder, instruction: Instruction) -> None:
    builder.emit(_Sampling(builder, instruction).step)
