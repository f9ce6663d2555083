"""Constants to bytes, in the layout that the artifact has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.interface.model import ConstantBlock


def pack(block: ConstantBlock, values: Mapping[str, NDArray[Any]]) -> bytes:
    data = bytearray(block.size)
    for field in block.fields:
        dtype = dtypes.to_numpy(field.dtype)
        view = np.ndarray(field.shape, dtype, data, field.offset, field.strides or None)
        view[...] = values[field.name]
    return bytes(data)
