"""The choices that Vulkan leaves to a device when it draws. The simulator can make any of them."""

from __future__ import annotations

from typing import NamedTuple


class DrawChoices(NamedTuple):
    #: Every triangle lies this many 256ths of a pixel further right, and further down.
    shift: tuple[int, int] = (0, 0)
    #: The row and the column of its quad along which a derivative is taken, unless it is fine.
    quad_lines: tuple[int, int] = (0, 0)
    #: It is added to a level of detail that comes from gradients.
    level_bias: float = 0.0
    #: Whether varyings are interpolated between the corners as they were before rounding.
    exact_corners: bool = False
    #: Whether a pixel on a seam is left out of the open ones. Either triangle may still get it.
    closes_seams: bool = False
