"""Other libraries' CUDA tensors, read through DLPack without a copy."""

from __future__ import annotations

import ctypes
import math
import sys
from functools import cache
from typing import Any, NamedTuple

from slangkit.core import dtypes
from slangkit.core.findings import SlangkitError, usage_error

_CUDA_KINDS = (2, 13)  # device memory and managed memory
_LETTERS = {0: "i", 1: "u", 2: "f", 4: "bf", 6: "u"}
#: DLPack's name for CUDA's default stream, whose handle is 0.
_DEFAULT_STREAM = 1


class Tensor(NamedTuple):
    address: int
    dtype: str
    size: int
    row: int


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_kind", ctypes.c_int32),
        ("device_number", ctypes.c_int32),
        ("axes", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Libraries(dict[type, str]):
    def __missing__(self, kind: type) -> str:
        packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
        self[kind] = next((name for name in ("torch", "cupy") if name in packages), "")
        return self[kind]


#: By a value's type: `torch` or `cupy`, whose tensors have a current stream, or else nothing.
LIBRARIES = _Libraries()


def current_stream(library: str) -> int:
    module = sys.modules[library]
    if library == "torch":
        # The public way makes a Stream object, and costs as much as a whole launch.
        return int(module._C._cuda_getCurrentRawStream(0))
    return int(module.cuda.get_current_stream().ptr)


def handle_of(stream: Any) -> int:
    """Of a stream that the caller names: a number, or a stream of PyTorch, CuPy or cuda.core."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int):
        raise usage_error(f"`stream` must be a CUDA stream or its handle, but is {stream!r}")
    return handle


def describe(name: str, tensor: Any, stream: int) -> tuple[Tensor, object]:
    """The tensor, made ready on that stream, and the capsule that keeps its memory alive."""
    kind, number = tensor.__dlpack_device__()
    if kind not in _CUDA_KINDS or number != 0:
        raise _elsewhere(name)
    try:
        capsule = tensor.__dlpack__(stream=stream or _DEFAULT_STREAM)
    except (BufferError, RuntimeError, TypeError) as error:
        raise usage_error(f"'{name}' cannot be shared through DLPack: {error}") from None
    return read_capsule(name, capsule), capsule


def read_capsule(name: str, capsule: object) -> Tensor:
    held = _open_capsule(capsule, b"dltensor").contents
    shape = held.shape[: held.axes]
    dtype = f"{_LETTERS.get(held.code)}{held.bits}"
    if dtype not in dtypes.NAMES or held.lanes != 1:
        raise _unknown_dtype(name)
    step = 1
    for axis in reversed(range(held.axes if held.strides and all(shape) else 0)):
        if shape[axis] > 1 and held.strides[axis] != step:
            raise _scattered(name)
        step *= shape[axis]
    size = math.prod(shape) * held.bits // 8
    return Tensor(held.data + held.byte_offset, dtype, size, shape[-1] if held.axes > 1 else 0)


def describe_torch(name: str, tensor: Any) -> Tensor:
    """A capsule costs PyTorch more than a launch, and it makes none of a tensor with gradients."""
    if tensor.get_device() != 0 or not tensor.is_cuda:
        raise _elsewhere(name)
    if not tensor.is_contiguous():
        raise _scattered(name)
    if (dtype := _torch_dtype(tensor.dtype)) is None:
        raise _unknown_dtype(name)
    row = tensor.size(-1) if tensor.ndim > 1 else 0
    return Tensor(tensor.data_ptr(), dtype, tensor.nbytes, row)


@cache
def _torch_dtype(dtype: object) -> str | None:
    name = str(dtype).removeprefix("torch.")
    return "u8" if name == "bool" else dtypes.canonical(name)


def _elsewhere(name: str) -> SlangkitError:
    hint = "move it there, or copy it with `device.array`"
    return usage_error(f"'{name}' is not in the memory of CUDA device 0", hint=hint)


def _scattered(name: str) -> SlangkitError:
    return usage_error(f"'{name}' is not contiguous", hint="make a contiguous copy of it")


def _unknown_dtype(name: str) -> SlangkitError:
    return usage_error(f"'{name}' has a dtype that no kernel takes", hint="view it as integers")
