"""What a WGSL vertex or fragment entry point takes and gives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from slangkit.core.findings import SlangkitError
from slangkit.interface.model import Interface, StageVariable
from slangkit.interface.types import fields_of
from slangkit.interface.wgsl.declarations import Declaration, parse
from slangkit.interface.wgsl.layout import Evaluator
from slangkit.interface.wgsl.tokens import tokenize

#: The fragment inputs that WebGPU counts as one varying each.
_COUNTED = {"front_facing", "sample_index", "sample_mask", "primitive_index"}
_COUNTED |= {"subgroup_invocation_id", "subgroup_size"}


class StageValue(NamedTuple):
    """One input or output. It has either a location or the name of a built-in value."""

    location: int | None
    built_in: str
    dtype: str
    components: int
    #: The arguments of its `@interpolate`.
    interpolation: tuple[str, ...]
    name: str
    blend_source: int


class StageSignature(NamedTuple):
    inputs: tuple[StageValue, ...] = ()
    outputs: tuple[StageValue, ...] = ()

    def uses(self, stage: str) -> dict[str, int]:
        """How much it takes of what WebGPU limits, in the words of `interface.limits`."""
        inputs, outputs = located(self.inputs), located(self.outputs)
        if stage == "vertex":
            clipped = sum(v.components for v in self.outputs if v.built_in == "clip_distances")
            varyings = _span(outputs) + -(-clipped // 4)
            return {"vertex inputs": _span(inputs), "varyings": varyings}
        count = len(inputs) + sum(value.built_in in _COUNTED for value in self.inputs)
        return {"varyings": max(count, _span(inputs)), "targets": _span(outputs)}

    def added_to(self, interface: Interface) -> Interface:
        """Where the Interface already has a variable at a location, that one gives the name."""
        inputs = _variables(self.inputs, interface.inputs)
        return replace(
            interface, inputs=inputs, outputs=_variables(self.outputs, interface.outputs)
        )


def _variables(
    values: tuple[StageValue, ...], declared: tuple[StageVariable, ...]
) -> tuple[StageVariable, ...]:
    names = {(one.location, one.blend_source): one.name for one in declared}
    places = {(v.location, v.blend_source): v for v in values if v.location is not None}
    return tuple(
        StageVariable(names.get(place, v.name), place[0], v.dtype, v.components, 0, v.blend_source)
        for place, v in sorted(places.items())
    )


def located(values: tuple[StageValue, ...]) -> dict[int, StageValue]:
    return {value.location: value for value in values if value.location is not None}


def _span(values: dict[int, StageValue]) -> int:
    return max(values, default=-1) + 1


def read_signature(text: str, entry: str) -> StageSignature:
    """It is empty if the text cannot be read, which is for a validator to report."""
    try:
        declarations = parse(list(tokenize(text, "")))
        function, evaluator = declarations[entry], Evaluator(declarations)
        results = [function.result] if function.result else []
        inputs = tuple(_values(function.members, declarations, evaluator))
        return StageSignature(
            inputs, tuple(_values(results, declarations, evaluator, is_named=False))
        )
    except (SlangkitError, LookupError, RecursionError):
        return StageSignature()


def _values(
    members: list[Declaration],
    declarations: dict[str, Declaration],
    evaluator: Evaluator,
    is_named: bool = True,
) -> Iterator[StageValue]:
    for member in members:
        phrase = member.type or []
        if not member.attributes.keys() & {"location", "builtin"}:
            yield from _values(_members_of(phrase[0].text, declarations), declarations, evaluator)
            continue
        words = {
            name: tuple(argument[0].text for argument in member.attributes.get(name, ()))
            for name in ("builtin", "interpolate")
        }
        field = fields_of(evaluator.layout(phrase).type)[0]
        location, built_in = evaluator.attribute(member, "location"), "".join(words["builtin"])
        components, name = (*field.shape, 1)[0], member.name.text if is_named else "return"
        blend_source = evaluator.attribute(member, "blend_src") or 0
        yield StageValue(
            location, built_in, field.dtype, components, words["interpolate"], name, blend_source
        )


def _members_of(name: str, declarations: dict[str, Declaration]) -> list[Declaration]:
    declared = declarations[name]
    return _members_of(declared.value[0].text, declarations) if declared.value else declared.members
