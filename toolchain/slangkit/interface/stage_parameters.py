"""What a vertex or a fragment shader takes and gives at its locations, read from its code."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from slangkit.interface.wgsl.signature import StageValue, read_signature
from slangkit.spirv.module import Module
from slangkit.spirv.types import Type, read_types

#: SPIR-V's decorations and WGSL's words, as Slang spells them.
_MODIFIERS = {
    **dict.fromkeys(("Flat", "flat"), "nointerpolation"),
    **dict.fromkeys(("NoPerspective", "linear"), "noperspective"),
    **dict.fromkeys(("Centroid", "centroid"), "centroid"),
    **dict.fromkeys(("Sample", "sample"), "sample"),
}


@dataclass(frozen=True)
class StageParameter:
    """A scalar or a vector has one location. A matrix or an array has several in a row."""

    #: With the names of the parameter and the structs around it, such as `input.normal`.
    name: str
    location: int
    dtype: str
    #: As the source has it: the lengths of arrays, and then a vector's or a matrix's axes.
    shape: tuple[int, ...]
    #: How many of those axes are not an array's: 0, 1 for a vector, and 2 for a matrix.
    rank: int
    #: Whether each location holds a column of a matrix, and not a row.
    by_columns: bool = False
    #: How it is interpolated, in Slang's words.
    modifiers: tuple[str, ...] = ()
    #: Where it starts within its location.
    first_component: int = 0

    @property
    def own_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def components(self) -> int:
        """How many numbers each of its locations holds."""
        return self.shape[-1 - self.by_columns] if self.rank else 1

    @property
    def locations(self) -> range:
        return range(self.location, self.location + math.prod(self.shape) // self.components)

    def describe(self) -> str:
        """Such as `f32x3`, or `f32x4x4[2]`."""
        arrays = len(self.shape) - self.rank
        element = "x".join([self.dtype, *map(str, self.shape[arrays:])])
        return element + "".join(f"[{length}]" for length in self.shape[:arrays])


class StageParameters(NamedTuple):
    """In the order of their locations. A compiler drops the inputs that are never read."""

    inputs: tuple[StageParameter, ...] = ()
    outputs: tuple[StageParameter, ...] = ()


def by_location(parameters: Iterable[StageParameter]) -> dict[int, StageParameter]:
    """Of several that share a location, the one that has its last components."""
    in_order = sorted(parameters, key=lambda parameter: parameter.first_component)
    return {location: parameter for parameter in in_order for location in parameter.locations}


def read_spirv(module: Module) -> StageParameters:
    types = read_types(module)
    found: dict[str, list[StageParameter]] = {"Input": [], "Output": []}
    for result in module.entry_points[0].interface:
        pointer, marks = types[module.globals[result].type], module.decorations.get(result, {})
        if pointer.storage in found and pointer.element and "Location" in marks:
            location = marks["Location"][0]
            parameter = StageParameter(
                module.names.get(result) or f"location{location}",
                location,
                *_form(pointer.element, module.names),
                tuple(_MODIFIERS[mark] for mark in marks if mark in _MODIFIERS),
                marks.get("Component", (0,))[0],
            )
            found[pointer.storage].append(parameter)
    return StageParameters(_in_order(found["Input"]), _in_order(found["Output"]))


def _form(of: Type, names: Mapping[int, str]) -> tuple[str, tuple[int, ...], int, bool]:
    """Its dtype, shape and rank, and whether it lies by columns."""
    if of.kind == "Struct":
        # Slang splits the user's structs. One that is left wraps the vectors of a matrix.
        dtype, shape, rank, by_columns = _form(of.members[0].type, names)
        if rank == 1 and len(shape) == 2:
            name = names.get(of.id, "")
            is_by_rows = name.startswith("_MatrixStorage_") and "ColMajor" not in name
            return dtype, shape if is_by_rows else shape[::-1], 2, not is_by_rows
        return dtype, shape, rank, by_columns
    if of.element is None:
        return of.dtype, (), 0, False
    dtype, shape, rank, by_columns = _form(of.element, names)
    return dtype, (of.count, *shape), rank + (of.kind != "Array"), by_columns


def read_wgsl(text: str, entry: str) -> StageParameters:
    def parameters(values: Iterable[StageValue]) -> Iterable[StageParameter]:
        for value in values:
            if value.location is not None:
                shape = (value.components,) if value.components > 1 else ()
                words = tuple(_MODIFIERS[w] for w in value.interpolation if w in _MODIFIERS)
                name = value.name
                yield StageParameter(
                    name, value.location, value.dtype, shape, len(shape), False, words
                )

    signature = read_signature(text, entry)
    inputs, outputs = parameters(signature.inputs), parameters(signature.outputs)
    return StageParameters(_in_order(inputs), _in_order(outputs))


def _in_order(parameters: Iterable[StageParameter]) -> tuple[StageParameter, ...]:
    return tuple(sorted(parameters, key=lambda parameter: parameter.location))
