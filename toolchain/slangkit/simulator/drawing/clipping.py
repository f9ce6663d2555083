"""Cuts triangles down to the part that can be seen, which is then some triangles again: pieces.

The sides of the view cut nothing, since the rasteriser visits only the image's pixels. A guard
band far outside them keeps its integers from overflowing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slangkit.simulator.drawing.vertices import ShadedVertices
from slangkit.simulator.values import Value

#: In half widths and half heights of the view, from its centre.
_GUARD_BAND = 64
#: Each row gives a distance that may not be negative, from x, y, z and w.
_PLANES = np.array(
    [
        [0, 0, 1, 0],
        [0, 0, -1, 1],
        [1, 0, 0, _GUARD_BAND],
        [-1, 0, 0, _GUARD_BAND],
        [0, 1, 0, _GUARD_BAND],
        [0, -1, 0, _GUARD_BAND],
    ]
)
#: The parts of a corner's record. Its distances from all the planes follow.
_POSITION, _WEIGHTS, _DISTANCES = slice(0, 4), slice(4, 7), 7


@dataclass(frozen=True)
class Pieces:
    #: The triangle that each is a part of.
    triangle: Value
    #: By piece and corner: a record of numbers, all of which are linear in clip space.
    corners: Value
    #: By piece and corner: whether the edge from there to the next corner only divides two pieces.
    is_inner: Value

    @property
    def positions(self) -> Value:
        return self.corners[..., _POSITION]

    @property
    def weights(self) -> Value:
        """How much each corner has of each of its triangle's vertices."""
        return self.corners[..., _WEIGHTS]

    def select(self, chosen: Value) -> Pieces:
        return Pieces(self.triangle[chosen], self.corners[chosen], self.is_inner[chosen])


def _built_in(vertices: ShadedVertices, name: str) -> Value:
    """By triangle, corner and component."""
    columns = [value for key, value in vertices.outputs.items() if key[0] == name]
    if not columns:
        return np.zeros((len(vertices.triangles), 3, 0))
    return np.stack(columns, axis=-1).astype(np.float64)[vertices.triangles]


def clip(vertices: ShadedVertices) -> Pieces:
    """In the order of drawing. A triangle with a vertex that is not finite is left out."""
    positions, count = _built_in(vertices, "Position"), len(vertices.triangles)
    weights = np.broadcast_to(np.eye(3), (count, 3, 3))
    parts = (positions, weights, positions @ _PLANES.T, _built_in(vertices, "ClipDistance"))
    pieces = Pieces(np.arange(count), np.concatenate(parts, axis=-1), np.zeros((count, 3), bool))
    is_culled = (_built_in(vertices, "CullDistance") < 0).all(axis=1).any(axis=-1)
    pieces = pieces.select(np.isfinite(pieces.corners).all(axis=(1, 2)) & ~is_culled)
    for column in range(_DISTANCES, pieces.corners.shape[-1]):
        if (pieces.corners[..., column] < 0).any():
            pieces = _cut(pieces, column)
    pieces = pieces.select((pieces.positions[..., 3] > 0).all(axis=1))
    return pieces.select(np.argsort(pieces.triangle, kind="stable"))


def _cut(pieces: Pieces, column: int) -> Pieces:
    """Keep what lies where one column of the corners' records is not negative."""
    is_inside = pieces.corners[..., column] >= 0
    inside = is_inside.sum(axis=1)
    parts = [pieces.select(inside == 3)]

    def crossing(kept: Value, lost: Value) -> Value:
        # Always from the kept end, so that two triangles cut their common edge at one point.
        way = kept[:, column] / (kept[:, column] - lost[:, column])
        return kept + way[:, None] * (lost - kept)

    def add(triangle: Value, corners: list[Value], is_inner: list[Value]) -> None:
        flags = np.stack(np.broadcast_arrays(*is_inner), axis=1)
        parts.append(Pieces(triangle, np.stack(corners, axis=1), flags))

    triangle, (a, b, c), (ab, _, ca) = _turned(pieces, inside == 1, is_inside)
    add(triangle, [a, crossing(a, b), crossing(a, c)], [ab, False, ca])
    triangle, (a, b, c), (ab, bc, ca) = _turned(pieces, inside == 2, ~is_inside)
    add(triangle, [crossing(b, a), b, c], [ab, bc, True])
    add(triangle, [crossing(b, a), c, crossing(c, a)], [True, ca, False])
    fields = zip(*((part.triangle, part.corners, part.is_inner) for part in parts), strict=True)
    return Pieces(*map(np.concatenate, fields))


def _turned(pieces: Pieces, chosen: Value, is_odd: Value) -> tuple[Value, Value, Value]:
    """Some pieces' triangles, corners and edges, by corner, with the odd corner out first."""
    rows = np.flatnonzero(chosen)
    order = (is_odd[rows].argmax(axis=1) + np.arange(3)[:, None]) % 3
    return pieces.triangle[rows], pieces.corners[rows, order], pieces.is_inner[rows, order]
