"""What the probes compute. A ceiling is only true if they do all the work that is counted."""

from typing import Any

import numpy as np


def copy(input: Any) -> Any:
    return input


def multiply_add(input: Any, rounds: int) -> Any:
    return (4 * input + 6) * (1 + 2**-20) ** (16 * rounds)


def matrices(input: Any, groups: int, rounds: int) -> Any:
    totals = np.arange(8).reshape(8, 1, 1) + rounds * (input[0] @ input[1])
    return np.broadcast_to(totals, (groups * 4, 8, 16, 16))
