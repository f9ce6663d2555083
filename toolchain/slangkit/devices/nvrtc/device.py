"""The `nvrtc` device: the shipped CUDA source, compiled for the card and launched by its driver.

A kernel that faults ruins CUDA for its whole process, so the worker then ends.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from slangkit.compiler import nvrtc
from slangkit.core.findings import Finding, SlangkitError, unsupported
from slangkit.devices import native
from slangkit.devices.nvrtc.arrays import ImageArray
from slangkit.devices.nvrtc.by_value import CudaForm, by_value
from slangkit.devices.nvrtc.driver import checked
from slangkit.devices.nvrtc.launcher import Launcher
from slangkit.devices.nvrtc.parameters import DeviceMemory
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

_REGISTERS_PER_GROUP, _WARP = 65536, 32


@dataclass(frozen=True, eq=False, kw_only=True)
class NvrtcPipeline(Pipeline):
    #: Loads a further copy of the kernel.
    another: Callable[[], Launcher]
    launcher: Launcher
    #: The copies that the caller's graphs have captured.
    captured: list[Launcher] = field(default_factory=list)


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
        try:
            nvrtc.load()
        except nvrtc.Unloadable as error:
            raise unsupported(error.findings[0].message, hint=error.findings[0].hint) from None
        from cuda.bindings import driver

        self._driver = driver
        self._card = checked(driver.cuDeviceGet(0), "open the GPU")
        self._context = checked(driver.cuDevicePrimaryCtxRetain(self._card), "open the GPU")
        self._thread = 0
        self._enter()
        self._own = checked(driver.cuStreamCreate(0), "make a stream")
        apart = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        #: For what must be done at once, while the caller's stream is being captured.
        self._aside = checked(driver.cuStreamCreate(apart), "make a stream")
        untimed = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
        self._switch = checked(driver.cuEventCreate(untimed), "make an event")
        #: The stream that work is queued on, its handle if it is the caller's, and one in capture.
        self._stream, self._handle, self._capturing = self._own, cast(int | None, None), None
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

    def _enter(self) -> None:
        """A context is current for one thread, and autograd calls from a thread of its own."""
        if self._thread != threading.get_ident():
            checked(self._driver.cuCtxSetCurrent(self._context), "open the GPU")
            self._thread = threading.get_ident()

    def borrow(self, address: int, size: int) -> DeviceMemory:
        return DeviceMemory(address, size)

    def use_stream(self, handle: int | None) -> None:
        # Neither the device's own stream nor the default one is ever captured.
        if not handle and handle == self._handle and self._thread == threading.get_ident():
            self._capturing = None
            return
        self._enter()
        driver, stream = self._driver, self._stream
        if handle != self._handle:
            stream = self._own if handle is None else driver.CUstream(handle)
        # The default stream, whose handle is 0, cannot be captured.
        is_captured = handle and checked(driver.cuStreamIsCapturing(stream), "ask about a stream")
        self._capturing = stream if is_captured else None
        if handle != self._handle and not is_captured:
            # The earlier stream may be gone by now, so the event is the whole context's.
            checked(driver.cuCtxRecordEvent(self._context, self._switch), "change streams")
            checked(driver.cuStreamWaitEvent(stream, self._switch, 0), "change streams")
            self._stream, self._handle = stream, handle

    def allocate(self, buffer: Buffer) -> DeviceMemory:
        self._enter()
        pointer = checked(self._driver.cuMemAlloc(max(len(buffer.data), 1)), "allocate a buffer")
        memory = DeviceMemory(int(pointer), len(buffer.data))
        self.write(memory, 0, buffer.data)
        return memory

    def allocate_texture(self, texture: Texture) -> ImageArray:
        return ImageArray(self._driver, texture)

    def address(self, allocation: DeviceMemory) -> int:
        return allocation.address

    def write(self, allocation: DeviceMemory, offset: int, data: Any) -> None:
        """A plain copy waits for the device's own stream, and that stream waits for it."""
        self.use_stream(None)
        target = allocation.address + offset
        checked(self._driver.cuMemcpyHtoD(target, data, len(data)), "fill a buffer")

    def load(self, program: Program, options: LoadOptions) -> NvrtcPipeline:
        if options.draw:
            raise cannot_draw()
        require_subgroup_size(program.interface, _WARP, _WARP)
        form = CudaForm(program.code.decode(), {})
        if options.by_value:
            form = by_value(form.text, program.interface)
        code = prepare(replace(program, code=form.text.encode()), self.info)
        self._enter()
        about = code, program.interface, options.specialize, form.arguments, self._dynamic_limit
        another = partial(Launcher, self._driver, *about)
        return NvrtcPipeline(program=program, another=another, launcher=another())

    def dispatch(self, dispatch: NvrtcDispatch) -> None:
        launcher, stream = dispatch.pipeline.launcher, self._stream
        if self._capturing is not None:
            stream = self._capturing
            if launcher.has_images:
                raise unsupported("a kernel with images cannot be captured in a graph")
            if launcher.layout.needs_memory(dispatch.bindings):
                self._frozen(dispatch).launch(stream)
                return
        launcher.prepare(dispatch, stream, self._temporary)
        launcher.launch(stream)

    def _frozen(self, dispatch: NvrtcDispatch) -> Launcher:
        """A copy of the kernel that keeps these parameters, so that a graph holds only a launch."""
        driver, pipeline = self._driver, dispatch.pipeline
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = checked(driver.cuThreadExchangeStreamCaptureMode(relaxed), "leave the capture")
        try:
            pipeline.captured.append(launcher := pipeline.another())
            launcher.prepare(dispatch, self._aside, self._temporary)
            checked(driver.cuStreamSynchronize(self._aside), "set the parameters")
        finally:
            driver.cuThreadExchangeStreamCaptureMode(mode)
        return launcher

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
        for launcher in (pipeline.launcher, *pipeline.captured):
            launcher.destroy()

    def time(self, dispatches: Sequence[NvrtcDispatch], repeats: int) -> list[float]:
        driver = self._driver
        with ExitStack() as held:
            self.use_stream(None)
            launchers = []
            for dispatch in dispatches:
                # With a copy for each, no parameters are copied between two kernels that are timed.
                launchers.append(launcher := dispatch.pipeline.another())
                held.callback(launcher.destroy)
                launcher.prepare(dispatch, self._stream, held)
            graph = self._capture(launchers, held)
            events = [checked(driver.cuEventCreate(0), "time") for _ in range(repeats + 1)]
            for index, event in enumerate(events):
                held.callback(driver.cuEventDestroy, event)
                checked(driver.cuEventRecord(event, self._stream), "time")
                if index < repeats:
                    checked(driver.cuGraphLaunch(graph, self._stream), "launch the kernel")
            self._wait()
            spans = map(driver.cuEventElapsedTime, events, events[1:])
            return [checked(span, "time") / 1000 for span in spans]

    def _capture(self, launchers: list[Launcher], held: ExitStack) -> Any:
        """The launches as one graph, so that Python's pace does not show between short ones."""
        driver = self._driver
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        checked(driver.cuStreamBeginCapture(self._stream, mode), "record the launches")
        try:
            for launcher in launchers:
                launcher.launch(self._stream)
        finally:
            ended = driver.cuStreamEndCapture(self._stream)
        held.callback(driver.cuGraphDestroy, graph := checked(ended, "record the launches"))
        runnable = checked(driver.cuGraphInstantiate(graph, 0), "record the launches")
        held.callback(driver.cuGraphExecDestroy, runnable)
        return runnable

    def _wait(self) -> None:
        self.use_stream(None)
        checked(self._driver.cuStreamSynchronize(self._own), "finish the kernel")
