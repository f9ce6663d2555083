"""The `nvrtc` device: the shipped CUDA source, compiled for the card and launched by its driver.

Three attributes of an entry point shape its launch: `dynamic_shared_bytes`, `cluster_size` and
`max_registers`. A kernel that faults ruins CUDA for its whole process, so the worker then ends.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from slangkit.compiler import nvrtc
from slangkit.core.findings import SlangkitError, unsupported
from slangkit.devices import native
from slangkit.devices.nvrtc.parameters import Memory, lay_out
from slangkit.devices.protocol import DeviceInfo, Job, Launch, Limits, Outcome, Program
from slangkit.interface.features import FEATURES

_CONSTANT = b"SLANG_globalParams"
#: What the driver answers to a request that is too much for the card. Its context lives on.
_REFUSALS = ("OUT_OF_MEMORY", "OUT_OF_RESOURCES", "INVALID_VALUE", "INVALID_CLUSTER_SIZE")
_REGISTERS_PER_GROUP = 65536


def machine_code(program: Program, capability: int) -> bytes:
    """The cubin for a card, cached. It needs no GPU, so other processes can make it ahead."""
    threads = -(-int(np.prod(program.interface.workgroup_size)) // 128) * 128
    # Slang states no launch bounds, and NVRTC might take more registers than a group can have.
    fitting = _REGISTERS_PER_GROUP // threads // 8 * 8
    registers = int(program.attributes.get("max_registers") or fitting)
    options = [f"--maxrregcount={registers}"] if registers < 255 else []
    exact = nvrtc.architecture_for(program.attributes) == f"compute_{capability}a"
    try:
        return nvrtc.compile_cached(program.code.decode(), f"sm_{capability}{'a' * exact}", options)
    except SlangkitError as error:
        raise SlangkitError(*(f.relocated(program.unit.path_of) for f in error.findings)) from None


def _checked(result: tuple[Any, ...], doing: str) -> Any:
    """A driver call's value. Each call returns its status first."""
    status, *values = result
    if status == 0:
        return values[0] if len(values) == 1 else values
    message = f"the CUDA driver could not {doing}: {status.name}"
    if status.name.endswith(_REFUSALS):
        raise unsupported(message)
    raise SystemExit(f"{message}; `-d sim` shows the line of a bad access")


class Nvrtc:
    def __init__(self) -> None:
        native.cuda_driver()
        if nvrtc.version() is None:
            raise unsupported("NVRTC is not installed", hint=nvrtc.INSTALL_HINT)
        from cuda.bindings import driver

        self._driver = driver
        self._card = _checked(driver.cuDeviceGet(0), "open the GPU")
        context = _checked(driver.cuDevicePrimaryCtxRetain(self._card), "open the GPU")
        _checked(driver.cuCtxSetCurrent(context), "open the GPU")
        self._stream = _checked(driver.cuStreamCreate(0), "make a stream")
        self.info = self._describe()

    def _describe(self) -> DeviceInfo:
        def attribute(name: str) -> int:
            which = getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(self._driver.cuDeviceGetAttribute(which, self._card), "be asked"))

        facts = native.of_cuda(0)
        name = _checked(self._driver.cuDeviceGetName(256, self._card), "be asked")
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

    def run(self, job: Job) -> Outcome:
        with ExitStack() as held:
            buffers = {name: self._upload(b.data, held) for name, b in job.buffers.items()}
            for launch in job.launches:
                self._prepare(launch, buffers, held)()
            self._wait()
            return Outcome({name: self._download(memory) for name, memory in buffers.items()})

    def time(self, job: Job, repeats: int) -> list[float]:
        """Seconds for each repeat of the job's launches, between the device's own events."""
        driver = self._driver
        with ExitStack() as held:
            buffers = {name: self._upload(b.data, held) for name, b in job.buffers.items()}
            graph = self._capture([self._prepare(one, buffers, held) for one in job.launches], held)
            events = [_checked(driver.cuEventCreate(0), "time") for _ in range(repeats + 1)]
            for index, event in enumerate(events):
                held.callback(driver.cuEventDestroy, event)
                _checked(driver.cuEventRecord(event, self._stream), "time")
                if index < repeats:
                    _checked(driver.cuGraphLaunch(graph, self._stream), "launch the kernel")
            self._wait()
            spans = map(driver.cuEventElapsedTime, events, events[1:])
            return [_checked(span, "time") / 1000 for span in spans]

    def _capture(self, launches: list[Callable[[], None]], held: ExitStack) -> Any:
        """The launches as one graph, so that Python's pace does not show between short ones."""
        driver = self._driver
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _checked(driver.cuStreamBeginCapture(self._stream, mode), "record the launches")
        try:
            for launch in launches:
                launch()
        finally:
            ended = driver.cuStreamEndCapture(self._stream)
        held.callback(driver.cuGraphDestroy, graph := _checked(ended, "record the launches"))
        runnable = _checked(driver.cuGraphInstantiate(graph, 0), "record the launches")
        held.callback(driver.cuGraphExecDestroy, runnable)
        return runnable

    def _wait(self) -> None:
        _checked(self._driver.cuStreamSynchronize(self._stream), "finish the kernel")

    def _upload(self, data: Any, held: ExitStack) -> Memory:
        pointer = _checked(self._driver.cuMemAlloc(max(len(data), 1)), "allocate a buffer")
        held.callback(self._driver.cuMemFree, pointer)
        _checked(self._driver.cuMemcpyHtoD(pointer, data, len(data)), "fill a buffer")
        return Memory(int(pointer), len(data))

    def _download(self, memory: Memory) -> Any:
        data = np.empty(memory.size, np.uint8)
        _checked(self._driver.cuMemcpyDtoH(data, memory.address, memory.size), "read a buffer")
        return data

    def _prepare(
        self, launch: Launch, buffers: Mapping[str, Memory], held: ExitStack
    ) -> Callable[[], None]:
        """Each launch loads a module of its own, since its parameters are a module's constant."""
        driver, program = self._driver, launch.program
        if 0 in launch.groups:
            return lambda: None
        code = machine_code(program, self.info.compute_capability or 0)
        module = _checked(driver.cuModuleLoadData(code), "load the kernel")
        held.callback(driver.cuModuleUnload, module)
        entry = program.interface.entry.encode()
        function = _checked(driver.cuModuleGetFunction(module, entry), "find the entry point")

        parameters = lay_out(launch, buffers, lambda data: self._upload(data, held))
        status, address, size = driver.cuModuleGetGlobal(module, _CONSTANT)
        if status == 0:
            data = parameters.constant.ljust(size, b"\0")
            _checked(driver.cuMemcpyHtoD(address, data, size), "set the parameters")
        arguments = self._arguments(function, parameters.arguments)
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        held.callback(arguments.clear)  # `pointers` alone would not keep them alive
        shape = self._shape(launch, function)
        return lambda: _checked(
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

    def _shape(self, launch: Launch, function: Any) -> Any:
        driver, attributes = self._driver, launch.program.attributes
        shape = driver.CUlaunchConfig()
        shape.hStream = self._stream
        shape.gridDimX, shape.gridDimY, shape.gridDimZ = launch.groups
        shape.blockDimX, shape.blockDimY, shape.blockDimZ = launch.program.interface.workgroup_size
        if size := int(attributes.get("dynamic_shared_bytes", 0)):
            if size > (limit := self._dynamic_limit):
                raise unsupported(
                    f"it needs {size:,} bytes of shared memory; the limit is {limit:,}"
                )
            which = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _checked(driver.cuFuncSetAttribute(function, which, size), "reserve shared memory")
            shape.sharedMemBytes = size
        if (size := int(attributes.get("cluster_size", 1))) > 1:
            if launch.groups[0] % size:
                raise unsupported(f"{launch.groups[0]} groups do not make clusters of {size}")
            cluster = driver.CUlaunchAttribute()
            cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            cluster.value.clusterDim.x = size
            cluster.value.clusterDim.y = cluster.value.clusterDim.z = 1
            shape.attrs, shape.numAttrs = [cluster], 1
        return shape
