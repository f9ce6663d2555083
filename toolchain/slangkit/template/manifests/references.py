"""What the kernels should compute. A function gets the buffers and values that it names."""

import numpy as np
from numpy.typing import NDArray


def saxpy(x: NDArray[np.float64], y: NDArray[np.float64], scale: float) -> NDArray[np.float64]:
    return scale * x + y
