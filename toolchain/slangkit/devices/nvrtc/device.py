"""The `nvrtc` device: the shipped CUDA source, compiled for the card and launched by its driver.

A kernel that faults ruins CUDA for its whole process, so the worker then ends.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from slangkit.compiler import nvrtc
from slangkit.core.findings import Finding, SlangkitError, unsupported
from slangkit.devices import native
from slangkit.devices.nvrtc.arrays import ImageArray
from slangkit.devices.nvrtc.driver import checked
from slangkit.devices.nvrtc.parameters import DeviceMemory, lay_out, with_objects
from slangkit.devices.protocol import (
    Buffer,
    DeviceInfo,
    Dispatch,
    Draw,
    Limits,
    LoadOptions,
    Pipeline,
    Program,
    Texture,
    cannot_draw,
    require_subgroup_size,
)
from slangkit.interface.features import FEATURES

_CONSTANT = b"SLANG_globalParams"
_REGISTERS_PER_GROUP, _WARP = 65536, 32


@dataclass(frozen=True, eq=False, kw_only=True)
class NvrtcPipeline(Pipeline):
    machine_code: bytes
    module: Any
    #: On CUDA these are plain parameters.
    specialize: Mapping[str, int | float]


NvrtcDispatch = Dispatch[DeviceMemory | ImageArray, NvrtcPipeline]


def prepare(program: Program, info: DeviceInfo) -> bytes:
    """The cubin for a card, cached. It needs no GPU, so other processes can make it ahead."""
    interface, capability = program.interface, info.compute_capability or 0
    threads = -(-int(np.prod(interface.workgroup_size)) // 128) * 128
    # The code states no launch bounds, and NVRTC might take more registers than a group can have.
    fitting = _REGISTERS_PER_GROUP // threads // 8 * 8
    registers = interface.max_registers or fitting
    options = [f"--maxrregcount={registers}"] if registers < 255 else []
    exact = interface.architecture == f"compute_{capability}a"
    try:
        return nvrtc.compile_cached(program.code.decode(), f"sm_{capability}{'a' * exact}", options)
    except SlangkitError as error:
        findings = (finding.relocated(program.source.unit.path_of) for finding in error.findings)
        raise SlangkitError(*findings) from None


class Nvrtc:
    def __init__(self) -> None:
        native.cuda_driver()
        if nvrtc.version() is None:
            raise unsupported("NVRTC is not installed", hint=nvrtc.INSTALL_HINT)
        from cuda.bindings import driver

        self._driver = driver
        self._card = checked(driver.cuDeviceGet(0), "open the GPU")
        context = checked(driver.cuDevicePrimaryCtxRetain(self._card), "open the GPU")
        checked(driver.cuCtxSetCurrent(context), "open the GPU")
        self._stream = checked(driver.cuStreamCreate(0), "make a stream")
        #: Frees what queued dispatches alone use.
        self._temporary = ExitStack()
        self.info = self._describe()

    def _describe(self) -> DeviceInfo:
        def attribute(name: str) -> int:
            which = getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(checked(self._driver.cuDeviceGetAttribute(which, self._card), "be asked"))

        facts = native.of_cuda(0)
        name = checked(self._driver.cuDeviceGetName(256, self._card), "be asked")
        lacking = {"bf16", "cooperative-matrix"} if (facts.compute_capability or 0) < 80 else ()
        self._dynamic_limit = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        return DeviceInfo(
            name.partition(b"\0")[0].decode(),
            f"{facts.driver}, NVRTC {nvrtc.version()}",
            tuple(feature for feature in FEATURES if feature not in lacking),
            Limits(
                tuple(attribute(f"MAX_GRID_DIM_{axis}") for axis in "XYZ"),
                tuple(attribute(f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"),
                attribute("MAX_THREADS_PER_BLOCK"),
                facts.shared_bytes,
                facts.buffer_bytes,
            ),
            facts.compute_capability,
        )

    def allocate(self, buffer: Buffer) -> DeviceMemory:
        return self._upload(buffer.data)

    def allocate_texture(self, texture: Texture) -> ImageArray:
        return ImageArray(self._driver, texture)

    def address(self, allocation: DeviceMemory) -> int:
        return allocation.address

    def write(self, allocation: DeviceMemory, offset: int, data: Any) -> None:
        """A plain copy waits for the stream, and the stream waits for it."""
        target = allocation.address + offset
        checked(self._driver.cuMemcpyHtoD(target, data, len(data)), "fill a buffer")

    def load(self, program: Program, options: LoadOptions) -> NvrtcPipeline:
        if options.draw:
            raise cannot_draw()
        require_subgroup_size(program.interface, _WARP, _WARP)
        code = prepare(program, self.info)
        module = checked(self._driver.cuModuleLoadData(code), "load the kernel")
        return NvrtcPipeline(
            program=program, machine_code=code, module=module, specialize=options.specialize
        )

    def dispatch(self, dispatch: NvrtcDispatch) -> None:
        self._launcher(dispatch, dispatch.pipeline.module, self._temporary)()

    def draw(self, draw: Draw[DeviceMemory | ImageArray, NvrtcPipeline]) -> None:
        raise cannot_draw()

    def wait(self, timeout: float) -> Sequence[Finding]:
        self._wait()
        self._temporary.close()
        return ()

    def read(self, allocation: DeviceMemory | ImageArray) -> Any:
        if isinstance(allocation, ImageArray):
            return allocation.read()
        address, size = allocation
        data = np.empty(size, np.uint8)
        checked(self._driver.cuMemcpyDtoH(data, address, size), "read a buffer")
        return data

    def free(self, allocation: DeviceMemory | ImageArray) -> None:
        if isinstance(allocation, ImageArray):
            allocation.free()
        else:
            self._driver.cuMemFree(allocation.address)

    def unload(self, pipeline: NvrtcPipeline) -> None:
        self._driver.cuModuleUnload(pipeline.module)

    def time(self, dispatches: Sequence[NvrtcDispatch], repeats: int) -> list[float]:
        driver = self._driver
        with ExitStack() as held:
            launches = []
            for dispatch in dispatches:
                # Parameters are a module's constant. With a module for each dispatch, no copy of
                # them stands between two kernels that are timed.
                code = dispatch.pipeline.machine_code
                module = checked(driver.cuModuleLoadData(code), "load the kernel")
                held.callback(driver.cuModuleUnload, module)
                launches.append(self._launcher(dispatch, module, held))
            graph = self._capture(launches, held)
            events = [checked(driver.cuEventCreate(0), "time") for _ in range(repeats + 1)]
            for index, event in enumerate(events):
                held.callback(driver.cuEventDestroy, event)
                checked(driver.cuEventRecord(event, self._stream), "time")
                if index < repeats:
                    checked(driver.cuGraphLaunch(graph, self._stream), "launch the kernel")
            self._wait()
            spans = map(driver.cuEventElapsedTime, events, events[1:])
            return [checked(span, "time") / 1000 for span in spans]

    def _capture(self, launches: list[Callable[[], None]], held: ExitStack) -> Any:
        """The launches as one graph, so that Python's pace does not show between short ones."""
        driver = self._driver
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        checked(driver.cuStreamBeginCapture(self._stream, mode), "record the launches")
        try:
            for launch in launches:
                launch()
        finally:
            ended = driver.cuStreamEndCapture(self._stream)
        held.callback(driver.cuGraphDestroy, graph := checked(ended, "record the launches"))
        runnable = checked(driver.cuGraphInstantiate(graph, 0), "record the launches")
        held.callback(driver.cuGraphExecDestroy, runnable)
        return runnable

    def _wait(self) -> None:
        checked(self._driver.cuStreamSynchronize(self._stream), "finish the kernel")

    def _upload(self, data: Any) -> DeviceMemory:
        pointer = checked(self._driver.cuMemAlloc(max(len(data), 1)), "allocate a buffer")
        checked(self._driver.cuMemcpyHtoD(pointer, data, len(data)), "fill a buffer")
        return DeviceMemory(int(pointer), len(data))

    def _launcher(
        self, dispatch: NvrtcDispatch, module: Any, held: ExitStack
    ) -> Callable[[], None]:
        """Set the module's parameters once earlier work is done, and give the call to launch it."""
        driver, pipeline = self._driver, dispatch.pipeline
        interface = pipeline.program.interface
        entry = interface.entry.encode()
        function = checked(driver.cuModuleGetFunction(module, entry), "find the entry point")

        def upload(data: bytes) -> DeviceMemory:
            held.callback(self.free, memory := self._upload(data))
            return memory

        bindings = with_objects(dispatch, lambda image, *how: image.view(*how, dispatch, held))
        parameters = lay_out(interface, bindings, dispatch.constants, pipeline.specialize, upload)
        status, address, size = driver.cuModuleGetGlobal(module, _CONSTANT)
        if status == 0:
            data = parameters.constant.ljust(size, b"\0")
            checked(driver.cuMemcpyHtoD(address, data, size), "set the parameters")
        arguments = self._arguments(function, parameters.arguments)
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        held.callback(arguments.clear)  # `pointers` alone would not keep them alive
        shape = self._shape(dispatch, function)
        return lambda: checked(
            driver.cuLaunchKernelEx(shape, function, ctypes.addressof(pointers), 0),
            "launch the kernel",
        )

    def _arguments(self, function: Any, given: Mapping[int, bytes]) -> list[Any]:
        """A block of the right size for each of the kernel's arguments, unused ones too."""
        blocks: list[Any] = []
        while (found := self._driver.cuFuncGetParamInfo(function, len(blocks)))[0] == 0:
            size = found[2]
            blocks.append(ctypes.create_string_buffer(given.get(len(blocks), b"")[:size], size))
        return blocks

    def _shape(self, dispatch: NvrtcDispatch, function: Any) -> Any:
        driver, interface = self._driver, dispatch.pipeline.program.interface
        shape = driver.CUlaunchConfig()
        shape.hStream = self._stream
        shape.gridDimX, shape.gridDimY, shape.gridDimZ = dispatch.groups
        shape.blockDimX, shape.blockDimY, shape.blockDimZ = interface.workgroup_size
        if size := interface.dynamic_shared_bytes:
            if size > (limit := self._dynamic_limit):
                raise unsupported(
                    f"it needs {size:,} bytes of shared memory; the limit is {limit:,}"
                )
            which = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute(function, which, size), "reserve shared memory")
            shape.sharedMemBytes = size
        if (size := interface.cluster_size or 1) > 1:
            if dispatch.groups[0] % size:
                raise unsupported(f"{dispatch.groups[0]} groups do not make clusters of {size}")
            cluster = driver.CUlaunchAttribute()
            cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            cluster.value.clusterDim.x = size
            cluster.value.clusterDim.y = cluster.value.clusterDim.z = 1
            shape.attrs, shape.numAttrs = [cluster], 1
        return shape
