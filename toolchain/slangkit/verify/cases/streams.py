"""The contents of the hidden buffers that feed vertex inputs, and the check of a draw's indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core.findings import usage_error
from slangkit.verify.cases.launch import Drawing
from slangkit.verify.cases.plans import BufferPlan, VertexStream

Array = NDArray[Any]

#: A grid's triangle, in pixels from the centre that it covers. It is counter-clockwise once y
#: points up, and no edge comes near a centre.
_RIGHT, _DOWN = np.array([-0.25, -0.25, 0.5]), np.array([-0.25, 0.5, -0.25])


def contents(stream: VertexStream, source: Array | None) -> Array:
    """With a row for each vertex or instance. `source` is None for the corners of a grid."""
    parameter = stream.parameter
    if source is None:
        assert stream.grid
        return _corners(*stream.grid)
    rows = source.reshape(-1, *parameter.shape)
    if parameter.by_columns:
        rows = rows.swapaxes(-1, -2)
    rows = rows.reshape(len(rows), len(parameter.locations), parameter.components)[:, stream.part]
    if stream.grid is None:
        return rows
    width, height = stream.grid
    centres = rows.reshape(height, width, 1, -1)
    if stream.has_slopes:
        centres = (
            centres + _slopes(centres, 1) * _RIGHT[:, None] + _slopes(centres, 0) * _DOWN[:, None]
        )
    return np.broadcast_to(centres, (height, width, 3, parameter.components)).reshape(
        -1, parameter.components
    )


def _corners(width: int, height: int) -> Array:
    y, x = np.indices((height, width, 1))[:2] + 0.5
    return np.stack([(x + _RIGHT) * 2 / width - 1, 1 - (y + _DOWN) * 2 / height], -1).reshape(-1, 2)


def _slopes(centres: Array, axis: int) -> Array:
    """The difference within each quad, as a fine derivative sees it. The odd last looks back."""
    length, wide = centres.shape[axis], centres.astype(np.float64)
    second = np.minimum(np.arange(length) | 1, length - 1)
    with np.errstate(all="ignore"):
        rises = wide.take(second, axis) - wide.take(np.maximum(second - 1, 0), axis)
    slopes: Array = np.where(np.isfinite(rises), rises, 0)
    return slopes


def check_indices(draw: Drawing, indices: Array, buffers: Sequence[BufferPlan]) -> None:
    """A real device would read beyond a vertex buffer, and might crash."""
    assert draw.indices
    plans = {plan.spec.name: plan for plan in buffers}
    used = indices.reshape(-1)[: draw.count]
    for name, layout in draw.inputs.values():
        plan = plans[name]
        rows = math.prod(plan.shape) // layout.components
        if not layout.per_instance and used.size and used.max() >= rows:
            first = int(np.argmax(used >= rows))
            raise usage_error(
                f"index {first:,} of '{draw.indices}' is {used[first]:,}, but "
                f"'{plan.stream.source if plan.stream else name}' has {rows:,} vertices",
                plans[draw.indices].spec.location,
                f"for random ones, give it `fill: {{integers: [0, {rows}]}}`",
            )
