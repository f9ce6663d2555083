"""The inputs and outputs of a SPIR-V entry point, cut into locations."""

from __future__ import annotations

from collections.abc import Iterator

from slangkit.interface.model import StageVariable
from slangkit.interface.names import Names
from slangkit.interface.types import dotted
from slangkit.spirv.module import Decorations, Module
from slangkit.spirv.types import Type

#: The variables that are an array with one element for each vertex, by stage and storage class.
_PER_VERTEX = {
    ("hull", "Input"),
    ("hull", "Output"),
    ("domain", "Input"),
    ("geometry", "Input"),
    ("mesh", "Output"),
}


def stage_variables(
    module: Module, types: dict[int, Type], stage: str, storage: str
) -> tuple[StageVariable, ...]:
    """Those of the storage class `Input` or `Output`, in the order of their locations."""
    found: list[StageVariable] = []
    names = Names()
    for result in module.entry_points[0].interface:
        pointer, marks = types[module.globals[result].type], module.decorations.get(result, {})
        held = pointer.element
        if pointer.storage != storage or held is None or "Location" not in marks:
            continue
        if held.kind == "Array" and held.element and _is_per_vertex(stage, storage, marks):
            held = held.element
        location = marks["Location"][0]
        whole = _source_name(module.names.get(result, "")) or f"location{location}"
        component, blend_source = (marks.get(mark, (0,))[0] for mark in ("Component", "Index"))
        for path, part in _parts(whole, held):
            name, count = names.claim(path), part.count or 1
            found.append(StageVariable(name, location, part.dtype, count, component, blend_source))
            location += 2 if part.dtype.endswith("64") and count > 2 else 1
    return tuple(sorted(found, key=lambda one: (one.location, one.component, one.blend_source)))


def _is_per_vertex(stage: str, storage: str, marks: Decorations) -> bool:
    return "PerVertexKHR" in marks or ((stage, storage) in _PER_VERTEX and "Patch" not in marks)


def _source_name(name: str) -> str:
    """Slang names a function's result after the entry point."""
    if name.startswith("entryPointParam_"):
        return name.partition(".")[2] or "return"
    return name


def _parts(name: str, of: Type) -> Iterator[tuple[str, Type]]:
    """The scalars and vectors that a type is made of, each with its path."""
    if of.kind in ("Array", "Matrix") and of.element:
        for index in range(of.count):
            yield from _parts(f"{name}[{index}]", of.element)
    elif of.kind == "Struct":
        is_wrapper = len(of.members) == 1  # Slang wraps a matrix in a struct of its own.
        for member in of.members:
            yield from _parts(name if is_wrapper else dotted(name, member.name), member.type)
    else:
        yield name, of
