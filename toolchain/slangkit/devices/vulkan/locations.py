"""What a vertex and a fragment stage take and give at each location, and whether these meet."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from slangkit.core.findings import usage_error
from slangkit.devices.protocol import DrawState
from slangkit.interface.model import Interface, StageVariable


def located(variables: Iterable[StageVariable]) -> dict[int, StageVariable]:
    """Variables that share a location count as one, which reaches to the last of them."""
    return {
        one.location: replace(one, component=0, components=one.component + one.components)
        for one in variables
    }


def require_match(vertex: Interface, fragment: Interface, state: DrawState) -> None:
    """Vulkan leaves a mismatch undefined. A dtype's first letter is its kind of number."""
    for location, taken in located(vertex.inputs).items():
        given = state.inputs.get(location)
        if given is None or given.dtype[0] != taken.dtype[0]:
            raise usage_error(
                f"the vertex input '{taken.name}' at location {location} takes {taken.dtype}, "
                f"and is given {given.dtype if given else 'no buffer'}"
            )
    varyings = located(vertex.outputs)
    for location, taken in located(fragment.inputs).items():
        passed = varyings.get(location)
        if passed is None or passed.dtype != taken.dtype or passed.components < taken.components:
            raise usage_error(
                f"the fragment input '{taken.name}' at location {location} takes "
                f"{taken.describe_type()}, and the vertex stage gives "
                f"{passed.describe_type() if passed else 'nothing'} there"
            )
    outputs = located(fragment.outputs)
    for location, format in enumerate(state.targets):
        output = outputs.get(location)
        if format and output and output.dtype[0] != format.dtype[0]:
            raise usage_error(
                f"the fragment output at location {location} is {output.dtype}, "
                f"and its target is {format.name}"
            )
