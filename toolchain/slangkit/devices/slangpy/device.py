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
from slangkit.devices.slangpy.program import link, overlay_for, refuse_other_imports
from slangkit.devices.slangpy.textures import BUFFER_USAGE, ImageMaker, SlangpyImage
from slangkit.interface.features import FEATURES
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


@dataclass(frozen=True, eq=False, kw_only=True)
class SlangpyPipeline(Pipeline):
    specialize: Mapping[str, int | float]
    #: None for a kernel without images.
    image_uses: ImageUses | None
    #: A heap's length is compiled in, so there is a pipeline and a layout for each overlay.
    compiled: dict[str, tuple[Any, Any]] = field(default_factory=dict)


#: An allocation is one of slangpy's buffers, or a `SlangpyImage`.
SlangpyDispatch = Dispatch[Any, SlangpyPipeline]


class _ThroughSlangpy:
    info: DeviceInfo

    def __init__(self, api: str) -> None:
        self._api = api
        self._device = _open(getattr(slangpy.DeviceType, api))
        self._images = ImageMaker(self._device)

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
        encoder = self._device.create_command_encoder()
        encoder.upload_buffer_data(allocation, offset, np.array(data))
        encoder.global_barrier()
        self._device.submit_command_buffer(encoder.finish())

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
        has_images = any(binding.used and binding.image for binding in program.interface.bindings)
        return SlangpyPipeline(
            program=program,
            form=FORM,
            hash=key_of(source.inputs, settings),
            specialize=options.specialize,
            image_uses=ImageUses(Module(program.code)) if has_images else None,
        )

    def dispatch(self, dispatch: SlangpyDispatch) -> None:
        resources = self._resources(dispatch)
        encoder = self._device.create_command_encoder()
        self._record(encoder, dispatch, resources)
        self._device.submit_command_buffer(encoder.finish())

    def draw(self, draw: Draw[Any, SlangpyPipeline]) -> None:
        raise cannot_draw()

    def wait(self, timeout: float) -> Sequence[Finding]:
        self._device.wait()
        return ()

    def read(self, allocation: Any) -> Any:
        if isinstance(allocation, SlangpyImage):
            return self._images.read(allocation)
        return allocation.to_numpy().view(np.uint8)

    def time(self, dispatches: Sequence[SlangpyDispatch], repeats: int) -> list[float]:
        resolved = [(dispatch, self._resources(dispatch)) for dispatch in dispatches]
        stamps = self._device.create_query_pool(slangpy.QueryType.timestamp, 2 * repeats)
        encoder = self._device.create_command_encoder()
        for repeat in range(repeats):
            encoder.write_timestamp(stamps, 2 * repeat)
            for dispatch, resources in resolved:
                self._record(encoder, dispatch, resources)
            encoder.write_timestamp(stamps, 2 * repeat + 1)
        self._device.submit_command_buffer(encoder.finish())
        self._device.wait()
        times = stamps.get_timestamp_results(0, 2 * repeats)
        return [end - start for start, end in zip(times[::2], times[1::2], strict=True)]

    def free(self, allocation: Any) -> None:
        """slangpy lets a buffer go with its last reference."""

    def unload(self, pipeline: SlangpyPipeline) -> None:
        pipeline.compiled.clear()

    def _resources(self, dispatch: SlangpyDispatch) -> dict[str, Sequence[Any]]:
        """slangpy's buffers, views and samplers, by variable and slot."""
        used = [one for one in dispatch.pipeline.program.interface.bindings if one.used]
        samplings = {
            (binding.set or 0, binding.binding or 0): images.samplers_of(binding, dispatch.samplers)
            for binding in used
            if binding.kind == "sampler"
        }
        resources: dict[str, Sequence[Any]] = {}
        for binding in used:
            given = images.without_gaps(dispatch.bindings.get(binding.name, ()))
            for allocation in given:
                images.require_kind(binding, isinstance(allocation, SlangpyImage))
            if binding.kind == "sampler":
                states = images.samplers_of(binding, dispatch.samplers)
                given = [self._images.sampler(state) for state in states]
            elif binding.image and dispatch.pipeline.image_uses:
                use = dispatch.pipeline.image_uses.of(binding)
                use.plain_samplings(binding.name, samplings)
                given = self._images.views(binding, given, use)
            resources[binding.name] = given
        for binding in dispatch.pipeline.program.interface.bindings:
            if self._api == "vulkan" and not binding.used and binding.descriptor in _STOOD_IN_FOR:
                resources[binding.name] = [self._images.stand_in(binding)]
        return resources

    def _record(
        self, encoder: Any, dispatch: SlangpyDispatch, resources: Mapping[str, Sequence[Any]]
    ) -> None:
        pipeline = dispatch.pipeline
        overlay = overlay_for(pipeline.program, pipeline.specialize, resources)
        if (key := repr(overlay)) not in pipeline.compiled:
            pipeline.compiled[key] = self._compile(pipeline.program, overlay)
        compiled, layout = pipeline.compiled[key]
        with encoder.begin_compute_pass() as compute:
            root = slangpy.ShaderCursor(compute.bind_pipeline(compiled))
            Arguments(root, layout, self._api == "cuda").write(dispatch, resources, overlay)
            compute.dispatch_compute(dispatch.groups)
        encoder.global_barrier()

    def _compile(self, program: Program, overlay: Overlay) -> tuple[Any, Any]:
        try:
            linked = link(self._device, program.source, overlay)
            return self._device.create_compute_pipeline(linked), linked.layout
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
