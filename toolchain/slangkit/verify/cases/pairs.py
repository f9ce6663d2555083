"""A draw's two shaders: which vertex shader goes with a fragment shader, and whether they fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from slangkit.compiler.grid import grid_unit
from slangkit.core.findings import Finding, Note, UsageError, usage_error
from slangkit.interface.stage_parameters import by_location
from slangkit.manifest.model import Step, Test
from slangkit.registry.kernel import Kernel, make_kernel
from slangkit.registry.project import Project

_SHARE_A_STRUCT = "stages are matched by location and not by name, so let both use one struct"


def of_stage(step: Step, pattern: str, found: Sequence[Kernel]) -> list[Kernel]:
    """Those of a pattern's matches that a draw can use in this step."""
    if not (step.draw and found):
        return list(found)
    if fitting := [kernel for kernel in found if kernel.stage == step.stage]:
        return fitting
    raise usage_error(
        f"the draw needs a {step.stage} shader, but '{pattern}' is a {found[0].stage} shader",
        step.draw.location,
        "`kernel` names the fragment shader, and the draw's `vertex` its partner",
    )


def grid_shader(project: Project, fragment: Kernel) -> Kernel:
    """It runs in tests, and is never listed or shipped."""
    unit = grid_unit(fragment.stage_parameters.inputs)
    compiled = project.compile({unit: ()}, "compiling")[unit]
    if not compiled.entries:
        raise UsageError(
            Finding(
                "usage",
                f"no grid of varyings can be made for {fragment.id}",
                fragment.location,
                "give the draw a `vertex` shader",
                tuple(Note(finding.message) for finding in compiled.findings),
            )
        )
    attributes = {"domain": fragment.domain, "name": fragment.name, "variant": "grid"}
    row = replace(fragment.recipe.row, attributes=attributes | {"dtype": fragment.dtype}, stage="")
    return make_kernel(replace(fragment.recipe, row=row), unit, compiled.entries[0])


def check_varyings(test: Test, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    """Refuse a fragment input that its vertex shader does not feed, and warn of crossed names.

    `kernels` has one for each step.
    """
    for number, step in enumerate(test.steps):
        if step.draw and step.draw.vertex and step.stage == "vertex":
            vertex, fragment = kernels[number : number + 2]
            notes = (
                Note(f"the vertex shader is {vertex.id}", vertex.location),
                Note("this draw pairs them", step.draw.location),
            )
            if misfits := [replace(one, notes=notes) for one in _misfits(vertex, fragment)]:
                raise UsageError(*misfits)
            yield from (replace(one, notes=notes) for one in _crossed(vertex, fragment))


def _misfits(vertex: Kernel, fragment: Kernel) -> Iterator[Finding]:
    if not vertex.has_code:  # Its cases report why.
        return
    outputs = by_location(vertex.stage_parameters.outputs)
    for taken in fragment.stage_parameters.inputs:
        for location in taken.locations:
            given = outputs.get(location)
            has = given.first_component + given.components if given else 0
            if given and given.dtype == taken.dtype and has >= taken.components:
                continue
            there = f"the {given.describe()} '{given.own_name}'" if given else "nothing"
            message = (
                f"the fragment shader takes the {taken.describe()} '{taken.own_name}' at location "
                f"{location}, but the vertex shader gives {there} there"
            )
            yield Finding("usage", message, fragment.location, _SHARE_A_STRUCT)
            break


def _crossed(vertex: Kernel, fragment: Kernel) -> Iterator[Finding]:
    """Inputs that get one output, while another output has their very name."""
    outputs = by_location(vertex.stage_parameters.outputs)
    places = {one.own_name: one.location for one in vertex.stage_parameters.outputs}
    for taken in fragment.stage_parameters.inputs:
        name, given = taken.own_name, outputs.get(taken.location)
        if given and given.own_name != name and name in places:
            message = (
                f"the fragment input '{name}' at location {taken.location} gets the vertex output "
                f"'{given.own_name}', while the output '{name}' is at location {places[name]}"
            )
            yield Finding("usage", message, fragment.location, _SHARE_A_STRUCT, severity="warning")


def lacks_code(test: Test, kernels: Sequence[Kernel]) -> bool:
    """Whether a draw's shader did not build, so that nothing tells which inputs it has."""
    shaders = (kernel for step, kernel in zip(test.steps, kernels, strict=True) if step.draw)
    return not all(shader.has_code for shader in shaders)
