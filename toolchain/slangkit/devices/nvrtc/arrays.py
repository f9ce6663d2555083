"""Images as CUDA arrays, and the texture and surface objects through which a kernel sees them.

An array is flat, layered or a cube from its start, and only a binding says which is wanted. So
an image waits on the host until it is bound, and moves if a later binding views it another way.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from slangkit.core.findings import unsupported
from slangkit.devices.nvrtc.driver import checked
from slangkit.devices.protocol import Sampling, Texture
from slangkit.interface.model import Binding
from slangkit.interface.types import Image

_ADDRESSES = {"clamp": "CLAMP", "repeat": "WRAP", "mirror": "MIRROR"}
_ELEMENTS = {"uint": "UNSIGNED_INT{}", "sint": "SIGNED_INT{}", "srgb": "UNSIGNED_INT{}"}


def require_plain(texture: Texture) -> None:
    format = texture.format
    if texture.dimension == "buffer":
        raise unsupported(f"'{texture.name}' is a texel buffer, which nvrtc lacks")
    if format.is_packed or format.is_bgra:
        raise unsupported(f"'{texture.name}' has the format {format.name}, which nvrtc lacks")


class ImageArray:
    def __init__(self, driver: Any, texture: Texture) -> None:
        require_plain(texture)
        self.texture, self._driver = texture, driver
        self._data = np.array(texture.data)
        self._array: Any = None
        self._flags = 0
        #: The dispatch that bound it last.
        self._viewer: object = None

    def view(self, binding: Binding, sampling: Sampling, dispatch: object, held: ExitStack) -> int:
        """The object for a binding. `held` destroys it."""
        assert binding.image
        driver, resource = self._driver, self._driver.CUDA_RESOURCE_DESC()
        self._place(binding.image, dispatch, held)
        self._viewer = dispatch
        if binding.writable:
            resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
            resource.res.array.hArray = self._level(0)
            made = checked(driver.cuSurfObjectCreate(resource), "bind an image")
            held.callback(driver.cuSurfObjectDestroy, made)
        else:
            resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_MIPMAPPED_ARRAY
            resource.res.mipmap.hMipmappedArray = self._array
            state = self._state(sampling, binding.image)
            made = checked(driver.cuTexObjectCreate(resource, state, None), "bind an image")
            held.callback(driver.cuTexObjectDestroy, made)
        return int(made)

    def read(self) -> Any:
        if self._array is not None:
            for copy in self._copies(to_host=True):
                checked(self._driver.cuMemcpy3D(copy), "read an image")
        return self._data.copy()

    def free(self) -> None:
        if self._array is not None:
            self._driver.cuMipmappedArrayDestroy(self._array)
            self._array = None

    def _place(self, image: Image, dispatch: object, held: ExitStack) -> None:
        driver, texture = self._driver, self.texture
        flags = driver.CUDA_ARRAY3D_LAYERED * image.arrayed
        flags |= driver.CUDA_ARRAY3D_CUBEMAP * (image.dimension == "cube")
        if self._array is not None:
            if flags == self._flags:
                return
            if self._viewer is dispatch and texture.role != "in":
                raise unsupported(
                    f"one dispatch views '{texture.name}' two ways, which nvrtc lacks"
                )
            checked(driver.cuCtxSynchronize(), "finish the kernel")
            self.read()
            held.callback(driver.cuMipmappedArrayDestroy, self._array)
        shape = driver.CUDA_ARRAY3D_DESCRIPTOR()
        shape.Width = texture.size[0]
        shape.Height = 0 if texture.dimension == "1d" else texture.size[1]
        shape.Depth = texture.layers if flags else texture.size[2] * (texture.dimension == "3d")
        shape.Format = getattr(driver.CUarray_format, f"CU_AD_FORMAT_{self._element()}")
        shape.NumChannels = texture.format.channels
        shape.Flags = flags | driver.CUDA_ARRAY3D_SURFACE_LDST
        self._array = checked(driver.cuMipmappedArrayCreate(shape, texture.mips), "make an image")
        self._flags = flags
        for copy in self._copies(to_host=False):
            checked(driver.cuMemcpy3D(copy), "fill an image")

    def _element(self) -> str:
        format = self.texture.format
        bits = format.bits[0]
        if format.encoding == "float":
            return "HALF" if bits == 16 else "FLOAT"
        if format.encoding in _ELEMENTS:
            return _ELEMENTS[format.encoding].format(bits)
        return f"{format.encoding.upper()}_INT{bits}X{format.channels}"

    def _level(self, level: int) -> Any:
        return checked(self._driver.cuMipmappedArrayGetLevel(self._array, level), "find a level")

    def _copies(self, to_host: bool) -> Iterator[Any]:
        """For each level, the copy between the array and the host's texels."""
        driver, texture = self._driver, self.texture
        host, device = ("dst", "src") if to_host else ("src", "dst")
        for level, ((width, height, depth), place) in enumerate(texture.levels()):
            copy = driver.CUDA_MEMCPY3D()
            copy.WidthInBytes = width * texture.format.texel_bytes
            copy.Height, copy.Depth = height, depth * texture.layers
            sides = {
                f"{host}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_HOST,
                f"{host}Host": self._data[place].ctypes.data,
                f"{host}Pitch": copy.WidthInBytes,
                f"{host}Height": height,
                f"{device}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_ARRAY,
                f"{device}Array": self._level(level),
            }
            for name, value in sides.items():
                setattr(copy, name, value)
            yield copy

    def _state(self, sampling: Sampling, image: Image) -> Any:
        driver, format = self._driver, self.texture.format
        state = driver.CUDA_TEXTURE_DESC()
        address = getattr(
            driver.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{_ADDRESSES[sampling.address]}"
        )
        state.addressMode = [address] * 3
        filter_ = "LINEAR" if sampling.filter == "linear" and format.dtype == "f32" else "POINT"
        state.filterMode = getattr(driver.CUfilter_mode, f"CU_TR_FILTER_MODE_{filter_}")
        state.mipmapFilterMode = state.filterMode
        state.maxMipmapLevelClamp = self.texture.mips - 1
        state.flags = (
            driver.CU_TRSF_NORMALIZED_COORDINATES
            | driver.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION
            | driver.CU_TRSF_READ_AS_INTEGER * (format.dtype != "f32")
            | driver.CU_TRSF_SRGB * (format.encoding == "srgb")
            | driver.CU_TRSF_SEAMLESS_CUBEMAP * (image.dimension == "cube")
        )
        return state
