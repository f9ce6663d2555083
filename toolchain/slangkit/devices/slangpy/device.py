"""The devices that compile the source through slangpy: `slangpy` and `cuda`."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np
import slangpy

from slangkit.compiler import diagnostics
from slangkit.compiler.overlay import Overlay
from slangkit.core.cache import key_of
from slangkit.core.findings import Finding, SlangkitError, errors, unsupported
from slangkit.devices import images, native
from slangkit.devices.image_uses import ImageUses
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
from slangkit.devices.slangpy import faults, flags
from slangkit.devices.slangpy.arguments import Arguments
from slangkit.devices.slangpy.program import heap_length, link, overlay_for, refuse_other_imports
from slangkit.devices.slangpy.queue import SlangpyQueue
from slangkit.devices.slangpy.textures import BUFFER_USAGE, ImageMaker, SlangpyImage
from slangkit.interface.features import FEATURES
from slangkit.interface.model import Binding
from slangkit.spirv.module import Module

FORM = "compiled by slangpy, with constant buffers for push constants and heaps of fixed size"
#: Our features by slangpy's. It does not report 8-bit integers, which come with 16-bit ones.
_FEATURES = {
    "half": ("f16",),
    "bfloat16": ("bf16",),
    "double": ("f64",),
    "int16": ("i8", "i16"),
    "int64": ("i64",),
    "atomic_int64": ("i64-atomics",),
    "atomic_float": ("float-atomics",),
    "wave_ops": ("subgroups",),
    "cooperative_matrix": ("cooperative-matrix",),
    "pointer": ("pointers",),
}
#: slangpy writes a descriptor for each of these that is declared, even if the kernel never uses it.
_STOOD_IN_FOR = (
    "sampler",
    "sampled-image",
    "storage-image",
    "uniform-texel-buffer",
    "storage-texel-buffer",
)
_PLATFORM_APIS = {"win32": "d3d12", "darwin": "metal"}
#: slangpy does not tell these of Direct3D and Metal, and both promise this much.
_LEAST_SHARED_BYTES, _LEAST_BUFFER_BYTES = 32 << 10, 1 << 31


@dataclass(eq=False)
class _Compiled:
    overlay: Overlay
    linked: Any
    handle: Any
    #: None until a dispatch needs them, and again once a buffer in them is freed.
    arguments: Arguments | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SlangpyPipeline(Pipeline):
    specialize: Mapping[str, int | float]
    #: None for a kernel without images.
    image_uses: ImageUses | None
    #: The variables that take something other than the dispatch's own allocations.
    translated: Sequence[Binding]
    #: The names of the unbounded arrays. Their lengths are compiled in, and are the keys below.
    heaps: Sequence[str]
    compiled: dict[tuple[int, ...], _Compiled] = field(default_factory=dict)


#: An allocation is one of slangpy's buffers, or a `SlangpyImage`.
SlangpyDispatch = Dispatch[Any, SlangpyPipeline]


class _ThroughSlangpy:
    info: DeviceInfo

    def __init__(self, api: str) -> None:
        self._api = api
        self._device = _open(getattr(slangpy.DeviceType, api))
        self._queue = SlangpyQueue(self._device)
        self._images = ImageMaker(self._device, self._queue)
        self._loaded: set[SlangpyPipeline] = set()

    def _describe(self, features: set[str], facts: native.Native) -> DeviceInfo:
        limits = self._device.info.limits
        return DeviceInfo(
            self._device.info.adapter_name,
            facts.driver,
            tuple(name for name in FEATURES if name in features),
            Limits(
                tuple(limits.max_compute_dispatch_thread_groups[axis] for axis in range(3)),
                tuple(limits.max_compute_thread_group_size[axis] for axis in range(3)),
                limits.max_compute_threads_per_group,
                facts.shared_bytes,
                facts.buffer_bytes,
            ),
            facts.compute_capability,
        )

    def allocate(self, buffer: Buffer) -> Any:
        return self._device.create_buffer(usage=BUFFER_USAGE, data=buffer.data)

    def allocate_texture(self, texture: Texture) -> SlangpyImage:
        return self._images.create(texture)

    def address(self, allocation: Any) -> int:
        if "pointers" not in self.info.features:
            raise unsupported("it needs a buffer's address, which slangpy lacks")
        return int(allocation.device_address)

    def write(self, allocation: Any, offset: int, data: Any) -> None:
        encoder = self._queue.encoder()
        encoder.upload_buffer_data(allocation, offset, np.array(data))
        encoder.global_barrier()
        self._queue.submit()

    def load(self, program: Program, options: LoadOptions) -> SlangpyPipeline:
        source, unit = program.source, program.source.unit
        if options.draw:
            raise cannot_draw()
        if not source.contents:
            message = "slangpy compiles a kernel's sources, which a built folder does not hold"
            raise unsupported(message, hint="use vulkan, webgpu or nvrtc, or load the sources")
        flags.options_for(unit)
        refuse_other_imports(source)
        limits = self._device.info.limits
        require_subgroup_size(program.interface, limits.min_wave_size, limits.max_wave_size)
        faults.refuse_known(program, self._api, self._device)
        settings = (astuple(unit)[2:], source.entry, dict(options.specialize))
        bindings = program.interface.bindings
        has_images = any(binding.used and binding.image for binding in bindings)
        return SlangpyPipeline(
            program=program,
            form=FORM,
            hash=key_of(source.inputs, settings),
            specialize=options.specialize,
            image_uses=ImageUses(Module(program.code)) if has_images else None,
            translated=[one for one in bindings if self._is_translated(one)],
            heaps=[one.name for one in bindings if one.count == 0],
        )

    def _is_translated(self, binding: Binding) -> bool:
        if binding.used:
            return binding.kind == "sampler" or binding.image is not None
        return self._api == "vulkan" and binding.descriptor in _STOOD_IN_FOR

    def dispatch(self, dispatch: SlangpyDispatch) -> None:
        self._record(dispatch, self._resources(dispatch))
        self._queue.count_step()

    def draw(self, draw: Draw[Any, SlangpyPipeline]) -> None:
        raise cannot_draw()

    def wait(self, timeout: float) -> Sequence[Finding]:
        self._queue.finish()
        return ()

    def read(self, allocation: Any) -> Any:
        self._queue.submit()
        if isinstance(allocation, SlangpyImage):
            return self._images.read(allocation)
        return allocation.to_numpy().view(np.uint8)

    def time(self, dispatches: Sequence[SlangpyDispatch], repeats: int) -> list[float]:
        resolved = [(dispatch, self._resources(dispatch)) for dispatch in dispatches]
        stamps = self._device.create_query_pool(slangpy.QueryType.timestamp, 2 * repeats)
        encoder = self._queue.encoder()
        for repeat in range(repeats):
            encoder.write_timestamp(stamps, 2 * repeat)
            for dispatch, resources in resolved:
                self._record(dispatch, resources)
            encoder.write_timestamp(stamps, 2 * repeat + 1)
        self._queue.finish()
        times = stamps.get_timestamp_results(0, 2 * repeats)
        return [end - start for start, end in zip(times[::2], times[1::2], strict=True)]

    def free(self, allocation: Any) -> None:
        """slangpy lets a buffer go with its last reference."""
        held = [allocation]
        if isinstance(allocation, SlangpyImage):
            held = [allocation.handle, *allocation.views.values()]
        for compiled in (one for pipeline in self._loaded for one in pipeline.compiled.values()):
            if compiled.arguments and any(map(compiled.arguments.holds, held)):
                compiled.arguments = None

    def unload(self, pipeline: SlangpyPipeline) -> None:
        self._queue.submit()
        self._loaded.discard(pipeline)
        pipeline.compiled.clear()

    def _resources(self, dispatch: SlangpyDispatch) -> Mapping[str, Sequence[Any]]:
        """slangpy's buffers, views and samplers, by variable and slot."""
        pipeline = dispatch.pipeline
        if not pipeline.translated:
            return dispatch.bindings
        samplings = {
            (binding.set or 0, binding.binding or 0): images.samplers_of(binding, dispatch.samplers)
            for binding in pipeline.translated
            if binding.used and binding.kind == "sampler"
        }
        resources = dict(dispatch.bindings)
        for binding in pipeline.translated:
            if not binding.used:
                resources[binding.name] = [self._images.stand_in(binding)]
            elif binding.kind == "sampler":
                states = images.samplers_of(binding, dispatch.samplers)
                resources[binding.name] = [self._images.sampler(state) for state in states]
            elif pipeline.image_uses:
                given = images.without_gaps(dispatch.bindings.get(binding.name, ()))
                for allocation in given:
                    images.require_kind(binding, isinstance(allocation, SlangpyImage))
                use = pipeline.image_uses.of(binding)
                use.plain_samplings(binding.name, samplings)
                resources[binding.name] = self._images.views(binding, given, use)
        return resources

    def _record(self, dispatch: SlangpyDispatch, resources: Mapping[str, Sequence[Any]]) -> None:
        pipeline = dispatch.pipeline
        lengths = tuple([heap_length(resources.get(name, ())) for name in pipeline.heaps])
        if (compiled := pipeline.compiled.get(lengths)) is None:
            compiled = pipeline.compiled[lengths] = self._compile(pipeline, lengths)
            self._loaded.add(pipeline)
        if compiled.arguments is None:
            root = self._device.create_root_shader_object(compiled.linked)
            about = compiled.linked.layout, pipeline.program.interface, compiled.overlay
            compiled.arguments = Arguments(root, *about, self._api == "cuda")
        compiled.arguments.write(resources, dispatch.constants)
        encoder = self._queue.encoder()
        compute = encoder.begin_compute_pass()
        try:
            compute.bind_pipeline(compiled.handle, compiled.arguments.root)
            compute.dispatch_compute(dispatch.groups)
        finally:
            compute.end()
        encoder.global_barrier()

    def _compile(self, pipeline: SlangpyPipeline, lengths: Sequence[int]) -> _Compiled:
        program, by_heap = pipeline.program, dict(zip(pipeline.heaps, lengths, strict=True))
        overlay = overlay_for(program, pipeline.specialize, by_heap)
        try:
            linked = link(self._device, program.source, overlay)
            return _Compiled(overlay, linked, self._device.create_compute_pipeline(linked))
        except (RuntimeError, slangpy.SlangCompileError) as error:
            reason = str(error).strip().partition("\n")[0]
            found = errors(diagnostics.parse(str(error)))
        found = found or [Finding("compile", f"slangpy could not make a pipeline: {reason}")]
        raise self._refusal([f.relocated(program.source.unit.path_of) for f in found])

    def _refusal(self, found: Sequence[Finding]) -> SlangkitError:
        return SlangkitError(*found)


def _open(api: Any) -> Any:
    """The default adapter, or else the first that works: an old driver may stand first."""
    reason = ""
    try:
        choices = [None, *(adapter.luid for adapter in slangpy.Device.enumerate_adapters(api))]
    except RuntimeError:
        choices = [None]
    for luid in choices:
        try:
            return slangpy.Device(api, adapter_luid=luid, enable_hot_reload=False)
        except RuntimeError as error:
            reason = str(error).strip().partition("\n")[0]
    raise unsupported(f"slangpy found no adapter that it can use ({reason})")


class Slangpy(_ThroughSlangpy):
    """On the platform's own API: Direct3D 12 on Windows, Metal on macOS, and else Vulkan."""

    def __init__(self) -> None:
        api = _PLATFORM_APIS.get(sys.platform, "vulkan")
        if api == "vulkan":
            native.vulkan_loader()
        super().__init__(api)
        features = {ours for f in self._device.features for ours in _FEATURES.get(f.name, ())}
        if api == "vulkan":
            handles = {handle.type.name: handle.value for handle in self._device.native_handles}
            facts = native.of_vulkan(handles["VkPhysicalDevice"])
        else:
            name = self._device.info.api_name
            facts = native.Native(name, _LEAST_SHARED_BYTES, _LEAST_BUFFER_BYTES)
        self.info = self._describe(features, facts)

    def _refusal(self, found: Sequence[Finding]) -> SlangkitError:
        """The same sources built valid SPIR-V, so what stops here is slangpy's own lack."""
        message = f"slangpy cannot compile it for {self._api}: {found[0].message}"
        return faults.refusal(message, found[0].location)


class Cuda(_ThroughSlangpy):
    def __init__(self) -> None:
        native.cuda_driver()
        super().__init__("cuda")
        facts = native.of_cuda(self._device.native_handles[0].value)
        old = {"bf16", "cooperative-matrix"} if (facts.compute_capability or 0) < 80 else set()
        self.info = self._describe(set(FEATURES) - old, facts)

    def allocate_texture(self, texture: Texture) -> SlangpyImage:
        raise images.not_on_cuda(texture.name)
