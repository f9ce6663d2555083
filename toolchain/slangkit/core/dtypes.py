"""Element types, by the one name that attributes, manifests and reflection share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

_NUMPY_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_SPELLINGS = {
    **{name: name for name in _NUMPY_NAMES},
    **{long: name for name, long in _NUMPY_NAMES.items()},
    **{f"{long}_t": name for name, long in _NUMPY_NAMES.items()},
    **{f"fp{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "half": "f16",
    "float": "f32",
    "double": "f64",
    "int": "i32",
    "uint": "u32",
}
NAMES = tuple(_NUMPY_NAMES)


def canonical(spelling: str) -> str | None:
    """`f32` for `F32`, `float32` or `float`; None for what is no dtype."""
    return _SPELLINGS.get(spelling.lower())


def size(name: str) -> int:
    """Bytes in one element."""
    return int(name.lstrip("bfiu")) // 8


def is_float(name: str) -> bool:
    return name[0] in "fb"


def float_info(name: str) -> Any:
    """As `numpy.finfo`. `ml_dtypes` takes longer to import than NumPy, so only bf16 asks for it."""
    if name == "bf16":
        import ml_dtypes

        return ml_dtypes.finfo(ml_dtypes.bfloat16)
    import numpy as np

    return np.finfo(to_numpy(name))


def to_numpy(name: str) -> np.dtype[Any]:
    import numpy as np

    if name == "bf16":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(_NUMPY_NAMES[name])
