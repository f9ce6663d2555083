"""Finds the pixels that each piece of a triangle covers, in quads, and where they lie in it.

Corners are rounded to 8 bits below a pixel, and coverage is then exact, in integers. A centre on
an edge belongs to the triangle that has it as a top or a left edge.

A *seam* is an edge that two triangles share from opposite sides. Every device gives a centre there
to one of the two, so it can be left out of the open pixels, for one who tries both.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from slangkit.core.findings import Finding, SlangkitError
from slangkit.simulator.drawing.choices import DrawChoices
from slangkit.simulator.drawing.clipping import Pieces
from slangkit.simulator.machine import Clock
from slangkit.simulator.values import Value

#: Steps to a pixel.
_STEPS = 256
#: By how many steps another device's corner may differ: it may round down, and clip once more.
SLACK = 2
#: A few roundings of a depth of at most 1, as a float32.
DEPTH_ROUNDING = 2.0**-21
#: How many quads are tried at once.
_CHUNK = 1 << 16
#: Where each of a quad's four threads lies in it.
_ACROSS, _DOWN = np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])


@dataclass(frozen=True)
class Quads:
    """In the order of drawing."""

    piece: Value
    #: The top left pixel.
    left: Value
    top: Value
    #: By quad and thread: whether the piece covers the pixel, and whether its centre is so near
    #: an edge that another device may decide otherwise.
    covered: Value
    doubtful: Value
    #: Whether the one edge that it is so near is a seam.
    on_seam: Value

    def select(self, chosen: Value) -> Quads:
        return Quads(*(field[chosen] for field in vars(self).values()))

    def pixels(self) -> tuple[Value, Value]:
        """The x and the y of each thread."""
        return self.left[:, None] + _ACROSS, self.top[:, None] + _DOWN


@dataclass(frozen=True)
class Interpolation:
    """By quad and thread."""

    depth: Value
    #: How far another device's depth may be from this one.
    depth_slack: Value
    inverse_w: Value
    #: With a last axis for the triangle's three vertices: the weight of each.
    perspective: Value


class Raster:
    """The pieces that face the right way, on the pixels of an image."""

    def __init__(
        self, pieces: Pieces, width: int, height: int, cull: str, choices: DrawChoices
    ) -> None:
        self._width, self._height = width, height
        x, y, _, w = np.moveaxis(pieces.positions, -1, 0)
        x, y = (x / w + 1) * (width * _STEPS / 2), (1 - y / w) * (height * _STEPS / 2)
        # Rows count downwards, so what is counter-clockwise in clip space has a negative area.
        area = _doubled_area(x, y)
        kept = {"none": area != 0, "front": area > 0, "back": area < 0}[cull]
        self.pieces, self.is_front = pieces.select(kept), area[kept] < 0
        self._x = np.rint(x[kept]).astype(np.int64) + choices.shift[0]
        self._y = np.rint(y[kept]).astype(np.int64) + choices.shift[1]
        sign = np.where(self.is_front, -1, 1)
        #: It is not positive for a sliver that rounding has flattened or turned over.
        self._area = _doubled_area(self._x, self._y) * sign
        #: By piece and edge: how a point's distance inside the edge grows with its x and its y.
        self._by_x = (self._y - np.roll(self._y, -1, axis=1)) * sign[:, None]
        self._by_y = (np.roll(self._x, -1, axis=1) - self._x) * sign[:, None]
        self._exact_corners = (x[kept], y[kept]) if choices.exact_corners else None
        self._is_seam = np.zeros(self._x.shape, bool)
        if choices.closes_seams:
            self._is_seam = _seams(self.pieces.positions, self.is_front)

    def quads(self, clock: Clock) -> Quads:
        """Every quad with a pixel that is covered or doubtful."""
        left, columns = _quad_range(self._x, self._width)
        top, rows = _quad_range(self._y, self._height)
        starts = np.concatenate(([0], np.cumsum(columns * rows)))
        found = []
        for first in range(0, max(starts[-1], 1), _CHUNK):
            if clock.left() < 0:
                message = f"the simulator did not rasterise the draw in {clock.seconds:g} s"
                raise SlangkitError(Finding("timeout", message, hint="raise --timeout"))
            numbers = np.arange(first, min(first + _CHUNK, starts[-1]))
            piece = np.searchsorted(starts, numbers, side="right") - 1
            row, column = np.divmod(numbers - starts[piece], columns[piece])
            tried = self._test(piece, 2 * (left[piece] + column), 2 * (top[piece] + row))
            found.append(vars(tried.select((tried.covered | tried.doubtful).any(axis=1))).values())
        return self._with_seams_closed(Quads(*map(np.concatenate, zip(*found, strict=True))))

    def _with_seams_closed(self, quads: Quads) -> Quads:
        """A pixel stays in doubt for every piece if it is near a corner or a free edge of any."""
        if not quads.on_seam.any():
            return quads
        x, y = quads.pixels()
        pixels = y * self._width + x
        stays = np.isin(pixels, pixels[quads.doubtful & ~quads.on_seam])
        return replace(quads, doubtful=quads.doubtful & stays)

    def _inside(self, piece: Value, x: Value, y: Value, edge: int) -> Value:
        """How far pixels' centres are inside an edge, times the edge's length."""
        right = x * _STEPS + (_STEPS // 2 - self._x[piece, edge, None])
        down = y * _STEPS + (_STEPS // 2 - self._y[piece, edge, None])
        return right * self._by_x[piece, edge, None] + down * self._by_y[piece, edge, None]

    def _test(self, piece: Value, left: Value, top: Value) -> Quads:
        x, y = left[:, None] + _ACROSS, top[:, None] + _DOWN
        covered = possible = certain = (x < self._width) & (y < self._height)
        near_edges, near_seam = np.zeros(x.shape, np.int8), np.zeros(x.shape, bool)
        for edge in range(3):
            by_x, by_y = self._by_x[piece, edge, None], self._by_y[piece, edge, None]
            inside = self._inside(piece, x, y, edge)
            is_top_left = (by_x > 0) | ((by_x == 0) & (by_y > 0))
            passes = inside + is_top_left > 0
            reach = (abs(by_x) + abs(by_y)) * SLACK
            is_near = (abs(inside) <= reach) & ~self.pieces.is_inner[piece, edge, None]
            covered = covered & passes
            possible = possible & (passes | is_near)
            certain = certain & passes & ~is_near
            near_edges += is_near
            near_seam |= is_near & self._is_seam[piece, edge, None]
        return Quads(piece, left, top, covered, possible & ~certain, near_seam & (near_edges == 1))

    def interpolate(self, quads: Quads) -> Interpolation:
        """Also at the pixels that are not covered, where helper invocations run."""
        piece, (x, y) = quads.piece, quads.pixels()
        area = np.where(self._area[piece] > 0, self._area[piece], np.inf)[:, None]
        # A corner's share is the distance from the edge opposite.
        second, third = (self._inside(piece, x, y, edge) / area for edge in (2, 0))
        if self._exact_corners:
            across, down = (corners[piece] / _STEPS for corners in self._exact_corners)
            second, third = _shares(across, down, x + 0.5, y + 0.5)
        shares = np.stack((1 - second - third, second, third), axis=-1)
        _, _, z, w = np.moveaxis(self.pieces.positions[piece], -1, 0)
        depths = z / w
        rise, other_rise = (depths[:, corner, None] - depths[:, :1] for corner in (1, 2))
        slope = sum(
            abs(rise * by[piece, 2, None] + other_rise * by[piece, 0, None]) / area
            for by in (self._by_x, self._by_y)
        )
        is_level = (rise == 0) & (other_rise == 0)
        slack = np.where(is_level, 0, slope * SLACK + DEPTH_ROUNDING)
        over_w = shares / w[:, None]
        inverse_w = over_w.sum(axis=-1)
        perspective = (over_w / inverse_w[..., None]) @ self.pieces.weights[piece]
        depth = depths[:, :1] + second * rise + third * other_rise
        return Interpolation(depth, slack, inverse_w, perspective)


def _shares(across: Value, down: Value, x: Value, y: Value) -> tuple[Value, Value]:
    """The shares that each piece's second and third corners have of some points."""
    area = _doubled_area(across, down)[:, None]
    (x1, x2), (y1, y2) = ((one[:, 1:] - one[:, :1]).T[..., None] for one in (across, down))
    x, y = x - across[:, :1], y - down[:, :1]
    return (x * y2 - x2 * y) / area, (x1 * y - x * y1) / area


def _seams(positions: Value, is_front: Value) -> Value:
    """By piece and edge. With all pieces wound alike, a seam is an edge that runs both ways."""
    points, numbers = np.unique(positions.reshape(-1, 4) + 0.0, axis=0, return_inverse=True)
    here = numbers.reshape(-1, 3).astype(np.int64)
    there = np.roll(here, -1, axis=1)
    start, end = np.where(is_front[:, None], (here, there), (there, here))
    return np.isin(start * len(points) + end, end * len(points) + start)


def _doubled_area(x: Value, y: Value) -> Value:
    return (x[:, 1] - x[:, 0]) * (y[:, 2] - y[:, 0]) - (x[:, 2] - x[:, 0]) * (y[:, 1] - y[:, 0])


def _quad_range(corners: Value, pixels: int) -> tuple[Value, Value]:
    """On one axis: the first quad with a centre that each piece might reach, and how many have."""
    first = np.maximum(-((_STEPS // 2 + SLACK - corners.min(axis=1)) // _STEPS), 0)
    last = np.minimum((corners.max(axis=1) + SLACK - _STEPS // 2) // _STEPS, pixels - 1)
    return first // 2, np.where(first <= last, last // 2 - first // 2 + 1, 0)
