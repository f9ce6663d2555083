"""The geometry of a cube map: which face a direction meets, and what lies over a face's edge."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from slangkit.simulator.values import Value

#: By face, in the order +x, -x, +y, -y, +z, -z: the direction of its centre, and the directions
#: in which its columns and its rows count up.
_OUT = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]])
_RIGHT = np.array([[0, 0, -1], [0, 0, 1], [1, 0, 0], [1, 0, 0], [1, 0, 0], [-1, 0, 0]])
_DOWN = np.array([[0, -1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1], [0, -1, 0], [0, -1, 0]])


def face_of(direction: Sequence[Value]) -> Value:
    """In a tie, z goes before y, and y before x."""
    x, y, z = direction
    is_z = (abs(z) >= abs(x)) & (abs(z) >= abs(y))
    return np.where(is_z, 4 + (z < 0), np.where(abs(y) >= abs(x), 2 + (y < 0), 0 + (x < 0)))


def _along(table: Value, face: Value, vector: Sequence[Value]) -> Value:
    return sum(table[face, axis] * vector[axis] for axis in range(3))


def position_on(face: Value, direction: Sequence[Value]) -> list[Value]:
    """Where a direction meets its face, from 0 to 1 on both axes."""
    out = _along(_OUT, face, direction)
    return [_along(table, face, direction) / out / 2 + 0.5 for table in (_RIGHT, _DOWN)]


def gradient_on(face: Value, direction: Sequence[Value], change: Sequence[Value]) -> list[Value]:
    """How `position_on` moves as the direction changes."""
    out, outward = _along(_OUT, face, direction), _along(_OUT, face, change)
    return [
        (_along(table, face, change) * out - _along(table, face, direction) * outward) / out**2 / 2
        for table in (_RIGHT, _DOWN)
    ]


def over_edge(face: Value, x: Value, y: Value, size: Value) -> tuple[Value, Value, Value]:
    """The face, x and y of a texel that may lie one step beyond one edge of `face`.

    In half texels from the cube's centre, a face lies at `size`. A texel beyond an edge folds
    over it: it stops at the neighbouring face, and comes one half texel inward.
    """
    right, down = 2 * x + 1 - size, 2 * y + 1 - size
    out = size - (np.maximum(abs(right), abs(down)) > size)
    right, down = np.clip(right, -size, size), np.clip(down, -size, size)
    centre = [
        out * _OUT[face, axis] + right * _RIGHT[face, axis] + down * _DOWN[face, axis]
        for axis in range(3)
    ]
    face = face_of(centre)
    x, y = ((_along(table, face, centre) + size - 1) // 2 for table in (_RIGHT, _DOWN))
    return face, x, y
