"""The vertex shader for a fragment shader that is tested alone.

It hands on what it is given: a corner's place, and a value for each of that shader's inputs.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from slangkit.compiler.unit import CALLER, Unit
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.interface.stage_parameters import StageParameter

#: The name of its input for a corner's x and y in clip space.
CORNER = "slangkit_corner"
GRID_SOURCE = os.path.join(PACKAGE_FOLDER, "compiler", "grid.slang")
_SCALARS = {"f": "float", "i": "int", "u": "uint"}


def input_for(varying: StageParameter) -> str:
    """The name of the vertex input that becomes this varying."""
    return f"slangkit_{varying.location}"


def grid_unit(varyings: Sequence[StageParameter]) -> Unit:
    outputs = [
        f"[[vk::location({one.location})]] {' '.join(one.modifiers)} {_declaration(one)};"
        for one in varyings
    ]
    # Slang wraps an array of matrices in a struct, which Khronos's layer refuses as a vertex input.
    # So a matrix comes in as an array of its rows.
    inputs = (_declaration(replace(one, rank=min(one.rank, 1))) for one in varyings)
    parameters = [f"float2 {CORNER}", *inputs]
    values = [f"float4({CORNER}, 0.5, 1)"]
    values += (_value(input_for(one), one.shape[:-1] if one.rank == 2 else ()) for one in varyings)
    lines = [
        "struct Varyings { float4 position : SV_Position;",
        *outputs,
        "};",
        f'[shader("vertex")] Varyings {CALLER}({", ".join(parameters)})',
        f"{{ Varyings varyings = {{ {', '.join(values)} }}; return varyings; }}",
    ]
    return Unit(GRID_SOURCE, caller="\n".join(lines) + "\n")


def _value(name: str, axes: Sequence[int]) -> str:
    """An initializer that lists the input's elements along those axes."""
    if not axes:
        return name
    return "{" + ", ".join(_value(f"{name}[{i}]", axes[1:]) for i in range(axes[0])) + "}"


def _declaration(varying: StageParameter) -> str:
    arrays = len(varying.shape) - varying.rank
    element = f"{_SCALARS[varying.dtype[0]]}{varying.dtype[1:]}_t"
    if varying.rank:
        axes = ", ".join(map(str, varying.shape[arrays:]))
        element = f"{'vector' if varying.rank == 1 else 'matrix'}<{element}, {axes}>"
    if varying.rank == 2:
        element = f"{'column_major' if varying.by_columns else 'row_major'} {element}"
    lengths = "".join(f"[{length}]" for length in varying.shape[:arrays])
    return f"{element} {input_for(varying)}{lengths}"
