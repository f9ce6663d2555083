"""One loaded copy of a kernel, with the parameters that it was last given.

As shipped, parameters are a constant of the module and not arguments of the launch. Launches that
are timed together or captured in a graph then each need a copy of their own.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from slangkit.core.findings import unsupported
from slangkit.devices.nvrtc.by_value import GLOBALS
from slangkit.devices.nvrtc.driver import checked
from slangkit.devices.nvrtc.parameters import DeviceMemory, ParameterLayout, with_objects
from slangkit.devices.protocol import Dispatch
from slangkit.interface.model import Interface


class _Area:
    """Device memory that holds parameters. It is copied to only when they change."""

    def __init__(self, driver: Any, pointer: Any, size: int) -> None:
        self._driver, self.pointer, self.memory = driver, pointer, DeviceMemory(int(pointer), size)
        self._held: bytes | None = None

    def hold(self, data: bytes, stream: Any) -> None:
        if data != self._held:
            copied = self._driver.cuMemcpyHtoDAsync(self.pointer, data, len(data), stream)
            if copied[0]:
                checked(copied, "set the parameters")
            self._held = data


class Launcher:
    def __init__(
        self,
        driver: Any,
        machine_code: bytes,
        interface: Interface,
        specialize: Mapping[str, int | float],
        added: Mapping[str | None, int],
        most_shared_bytes: int,
    ) -> None:
        self._driver, self.layout = driver, ParameterLayout(interface, specialize, added)
        self.has_images = any(binding.used and binding.image for binding in interface.bindings)
        self._cluster = interface.cluster_size or 1
        if (size := interface.dynamic_shared_bytes or 0) > most_shared_bytes:
            limit = f"the limit is {most_shared_bytes:,}"
            raise unsupported(f"it needs {size:,} bytes of shared memory; {limit}")
        self._module = checked(driver.cuModuleLoadData(machine_code), "load the kernel")
        found = driver.cuModuleGetFunction(self._module, interface.entry.encode())
        self._function = checked(found, "find the entry point")
        status, pointer, size = driver.cuModuleGetGlobal(self._module, GLOBALS.encode())
        self._constant = None if status else _Area(driver, pointer, size)
        #: What is reached through pointers, in the order in which the layout uploads it.
        self._pointed: list[_Area] = []
        self._outgrown: list[_Area] = []
        #: Each of the kernel's arguments, unused ones too, in the memory that the layout fills.
        self._arguments: list[Any] = []
        while (found := driver.cuFuncGetParamInfo(self._function, len(self._arguments)))[0] == 0:
            area = self.layout.argument(len(self._arguments), found[2])
            self._arguments.append(ctypes.c_char.from_buffer(area))
        addresses = map(ctypes.addressof, self._arguments)
        self._pointers = (ctypes.c_void_p * len(self._arguments))(*addresses)
        self._address = ctypes.addressof(self._pointers)
        self._shape = self._describe(interface)
        #: What the parameters were last filled from. Equal bindings mostly come as one object.
        self._bindings: object = None
        self._constants: object = None
        self._groups, self._stream, self._uploads = (0, 0, 0), None, 0

    def _describe(self, interface: Interface) -> Any:
        driver = self._driver
        shape = driver.CUlaunchConfig()
        shape.blockDimX, shape.blockDimY, shape.blockDimZ = interface.workgroup_size
        if size := interface.dynamic_shared_bytes:
            which = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute(self._function, which, size), "reserve shared memory")
            shape.sharedMemBytes = size
        if self._cluster > 1:
            cluster = driver.CUlaunchAttribute()
            cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            cluster.value.clusterDim.x = self._cluster
            cluster.value.clusterDim.y = cluster.value.clusterDim.z = 1
            shape.attrs, shape.numAttrs = [cluster], 1
        return shape

    def prepare(self, dispatch: Dispatch[Any, Any], stream: Any, held: ExitStack) -> None:
        """Queue the parameters that have changed. `held` destroys the objects of its images."""
        if dispatch.groups != self._groups:
            if dispatch.groups[0] % self._cluster:
                groups = dispatch.groups[0]
                raise unsupported(f"{groups} groups do not make clusters of {self._cluster}")
            shape = self._shape
            shape.gridDimX, shape.gridDimY, shape.gridDimZ = self._groups = dispatch.groups
        if stream is not self._stream:
            self._use(stream)
        bindings = dispatch.bindings
        if self.has_images:
            bindings = with_objects(dispatch, lambda image, *how: image.view(*how, dispatch, held))
        elif bindings is self._bindings and dispatch.constants == self._constants:
            return
        self._bindings, self._uploads = None, 0
        self.layout.fill(bindings, dispatch.constants, self._upload)
        if self._constant:
            self._constant.hold(bytes(self.layout.constant[: self._constant.memory.size]), stream)
        self._bindings, self._constants = bindings, dispatch.constants

    def _upload(self, data: bytes) -> DeviceMemory:
        number, self._uploads = self._uploads, self._uploads + 1
        if number == len(self._pointed) or len(data) > self._pointed[number].memory.size:
            room = max(2 * len(data), 256)
            pointer = checked(self._driver.cuMemAlloc(room), "allocate a buffer")
            # A queued launch may still read the area that has become too small.
            self._outgrown += self._pointed[number : number + 1]
            self._pointed[number : number + 1] = [_Area(self._driver, pointer, room)]
        area = self._pointed[number]
        area.hold(data, self._stream)
        return area.memory

    def _use(self, stream: Any) -> None:
        self._shape.hStream = self._stream = stream

    def launch(self, stream: Any) -> None:
        if stream is not self._stream:
            self._use(stream)
        launched = self._driver.cuLaunchKernelEx(self._shape, self._function, self._address, 0)
        if launched[0]:
            checked(launched, "launch the kernel")

    def destroy(self) -> None:
        for area in (*self._pointed, *self._outgrown):
            self._driver.cuMemFree(area.pointer)
        self._driver.cuModuleUnload(self._module)
