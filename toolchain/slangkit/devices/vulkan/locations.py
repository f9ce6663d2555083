"""What a vertex and a fragment stage take and give at each location, and whether these meet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from slangkit.core.findings import usage_error
from slangkit.devices.protocol import DrawState
from slangkit.spirv.module import Module
from slangkit.spirv.types import Type, read_types


class Located(NamedTuple):
    name: str
    dtype: str
    components: int

    def describe(self) -> str:
        return self.dtype + (f"x{self.components}" if self.components > 1 else "")


def located(module: Module, storage: str) -> dict[int, Located]:
    """The entry point's `Input` or `Output` variables, cut into locations."""
    types = read_types(module)
    found: dict[int, Located] = {}
    for result in module.entry_points[0].interface:
        pointer, marks = types[module.globals[result].type], module.decorations.get(result, {})
        if pointer.storage == storage and pointer.element and "Location" in marks:
            name = module.names.get(result, "")
            for location, part in enumerate(_parts(pointer.element), marks["Location"][0]):
                end = marks.get("Component", (0,))[0] + (part.count or 1)
                if location not in found or found[location].components < end:
                    found[location] = Located(name, part.dtype, end)
    return found


def _parts(of: Type) -> Iterator[Type]:
    if of.kind in ("Array", "Matrix") and of.element:
        for _ in range(of.count):
            yield from _parts(of.element)
    elif of.kind == "Struct":
        for member in of.members:
            yield from _parts(member.type)
    else:
        yield of


def require_match(vertex: Module, fragment: Module, state: DrawState) -> None:
    """Vulkan leaves a mismatch undefined. A dtype's first letter is its kind of number."""
    for location, taken in located(vertex, "Input").items():
        given = state.inputs.get(location)
        if given is None or given.dtype[0] != taken.dtype[0]:
            raise usage_error(
                f"the vertex input '{taken.name}' at location {location} takes {taken.dtype}, "
                f"and is given {given.dtype if given else 'no buffer'}"
            )
    varyings = located(vertex, "Output")
    for location, taken in located(fragment, "Input").items():
        passed = varyings.get(location)
        if passed is None or passed.dtype != taken.dtype or passed.components < taken.components:
            raise usage_error(
                f"the fragment input '{taken.name}' at location {location} takes "
                f"{taken.describe()}, and the vertex stage gives "
                f"{passed.describe() if passed else 'nothing'} there"
            )
    outputs = located(fragment, "Output")
    for location, format in enumerate(state.targets):
        output = outputs.get(location)
        if format and output and output.dtype[0] != format.dtype[0]:
            raise usage_error(
                f"the fragment output at location {location} is {output.dtype}, "
                f"and its target is {format.name}"
            )
