"""Buffers as wgpu has them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

STORAGE_USAGE = "STORAGE|COPY_SRC|COPY_DST"


@dataclass(frozen=True, eq=False)
class WebGpuBuffer:
    handle: Any
    #: Of its elements, which tells how wide an index is.
    dtype: str


def create_buffer(device: Any, name: str, data: Bytes, dtype: str = "u8") -> WebGpuBuffer:
    usage = f"{STORAGE_USAGE}|VERTEX|INDEX"
    made = device.create_buffer(label=name, size=data.nbytes, usage=usage)
    if data.nbytes:
        device.queue.write_buffer(made, 0, data)
    return WebGpuBuffer(made, dtype)
