"""What a shader takes and gives at its locations, read from its code."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from slangkit.interface.model import StageVariable
from slangkit.interface.names import Names
from slangkit.interface.types import dotted
from slangkit.interface.wgsl.signature import StageValue, read_signature
from slangkit.spirv.module import Decorations, Module
from slangkit.spirv.types import Type, read_types

#: SPIR-V's decorations and WGSL's words, as Slang spells them.
_MODIFIERS = {
    **dict.fromkeys(("Flat", "flat"), "nointerpolation"),
    **dict.fromkeys(("NoPerspective", "linear"), "noperspective"),
    **dict.fromkeys(("Centroid", "centroid"), "centroid"),
    **dict.fromkeys(("Sample", "sample"), "sample"),
}
#: The variables that are an array with one element for each vertex, by stage and storage class.
_PER_VERTEX = {
    ("hull", "Input"),
    ("hull", "Output"),
    ("domain", "Input"),
    ("geometry", "Input"),
    ("mesh", "Output"),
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
    #: 1 for the second colour of dual-source blending.
    blend_source: int = 0

    @property
    def own_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def components(self) -> int:
        """How many numbers each of its locations holds."""
        return self.shape[-1 - self.by_columns] if self.rank else 1

    @property
    def locations(self) -> range:
        """Where each of its vectors starts. A long one of 64-bit numbers takes two."""
        step = 2 if self.dtype.endswith("64") and self.components > 2 else 1
        count = math.prod(self.shape) // self.components
        return range(self.location, self.location + count * step, step)

    @property
    def vector_names(self) -> list[str]:
        """One for each of its `locations`, such as `model[2]`."""
        axes = list(self.shape)
        if self.rank:
            del axes[-1 - self.by_columns]
        places = itertools.product(*map(range, axes))
        return [self.name + "".join(f"[{index}]" for index in place) for place in places]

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


def variables_of(parameters: Iterable[StageParameter]) -> tuple[StageVariable, ...]:
    """Cut into locations, as an Interface lists them."""
    found, names = [], Names()
    for one in parameters:
        facts = one.dtype, one.components, one.first_component, one.blend_source
        for name, location in zip(one.vector_names, one.locations, strict=True):
            found.append(StageVariable(names.claim(name), location, *facts))
    return tuple(sorted(found, key=lambda one: (one.location, one.component, one.blend_source)))


def read_spirv(module: Module, stage: str) -> StageParameters:
    if stage == "compute":
        return StageParameters()
    types = read_types(module)
    found: dict[str, list[StageParameter]] = {"Input": [], "Output": []}
    for result in module.entry_points[0].interface:
        pointer, marks = types[module.globals[result].type], module.decorations.get(result, {})
        held = pointer.element
        if pointer.storage not in found or held is None or "Location" not in marks:
            continue
        if held.kind == "Array" and held.element and _is_per_vertex(stage, pointer.storage, marks):
            held = held.element
        location = marks["Location"][0]
        whole = _source_name(module.names.get(result, "")) or f"location{location}"
        modifiers = tuple(_MODIFIERS[mark] for mark in marks if mark in _MODIFIERS)
        component, blend_source = (marks.get(mark, (0,))[0] for mark in ("Component", "Index"))
        for name, part in _parts(whole, held):
            form = _form(part, module.names)
            parameter = StageParameter(name, location, *form, modifiers, component, blend_source)
            found[pointer.storage].append(parameter)
            location = parameter.locations.stop
    return StageParameters(_in_order(found["Input"]), _in_order(found["Output"]))


def _is_per_vertex(stage: str, storage: str, marks: Decorations) -> bool:
    return "PerVertexKHR" in marks or ((stage, storage) in _PER_VERTEX and "Patch" not in marks)


def _source_name(name: str) -> str:
    """Slang names a function's result after the entry point."""
    if name.startswith("entryPointParam_"):
        return name.partition(".")[2] or "return"
    return name


def _parts(name: str, of: Type) -> Iterator[tuple[str, Type]]:
    """The type itself, or else the fields of the structs in it, each with its path."""
    if not _has_fields(of):
        yield name, of
    elif of.element:
        for index in range(of.count):
            yield from _parts(f"{name}[{index}]", of.element)
    else:
        for member in of.members:
            path = name if len(of.members) == 1 else dotted(name, member.name)
            yield from _parts(path, member.type)


def _has_fields(of: Type) -> bool:
    """A struct of one member does not count, since Slang wraps a matrix in one."""
    if of.kind == "Struct":
        return len(of.members) != 1 or _has_fields(of.members[0].type)
    return of.element is not None and _has_fields(of.element)


def _form(of: Type, names: Mapping[int, str]) -> tuple[str, tuple[int, ...], int, bool]:
    """Its dtype, shape and rank, and whether it lies by columns."""
    if of.kind == "Struct":
        # `_parts` has split every struct but those that wrap the vectors of a matrix.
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
