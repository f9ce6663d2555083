"""What the shaders should draw. An image is an array by y, x and channel, with row 0 at the top."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def shade(normal: Array) -> Array:
    unit = normal / np.linalg.norm(normal, axis=-1, keepdims=True)
    lit = np.maximum(unit @ [0, 0.6, 0.8], 0)[..., None]
    colour: Array = np.array([0.1, 0.1, 0.2, 1]) + np.array([0.9, 0.6, 0.3, 0]) * lit
    return colour


def square(w: int, h: int, scale: float) -> Array:
    """Where each pixel's centre lies on the square, which is also the normal's x and y there."""
    rows, columns = np.indices((h, w)) + 0.5
    x, y = (2 * columns / w - 1) / scale, (1 - 2 * rows / h) / scale
    is_inside = (abs(x) < 1) & (abs(y) < 1)
    return np.where(is_inside[..., None], shade(np.dstack([x, y, np.ones_like(x)])), [0, 0, 0, 1])
