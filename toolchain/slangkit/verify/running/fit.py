"""Whether a device can run a bound case. What it cannot is refused by name, before it tries."""

from __future__ import annotations

import math
from collections.abc import Iterator

from slangkit.build.artifacts import Artifact
from slangkit.core.findings import Finding
from slangkit.core.targets import DEVICE_TARGETS
from slangkit.devices.protocol import DeviceInfo
from slangkit.interface.features import FEATURES
from slangkit.interface.model import Binding, Interface
from slangkit.manifest.model import Step
from slangkit.registry.kernel import Kernel
from slangkit.registry.needs import Needs
from slangkit.verify.cases.binding import Bound
from slangkit.verify.cases.hidden import is_block_array


def _refusal(reasons: Iterator[str], kernel: Kernel) -> Finding | None:
    reason = next(reasons, None)
    return Finding("unsupported", reason, kernel.location) if reason else None


def stage_misfit(kernel: Kernel, step: Step) -> Finding | None:
    if kernel.stage == step.stage:
        return None
    message = f"only compute kernels are dispatched, and this is a {kernel.stage} shader"
    hint = "a `draw` runs a vertex and a fragment shader"
    return Finding("unsupported", message, kernel.location, hint)


def kernel_misfit(kernel: Kernel, device: str, info: DeviceInfo) -> Finding | None:
    """From what the kernel declares, before it is built for the device."""

    def reasons() -> Iterator[str]:
        target = DEVICE_TARGETS[device]
        if why := kernel.why_not(target):
            yield f"it is not built for {target}: {why}"
        if target not in kernel.targets and not (target == "cuda" and "ptx" in kernel.targets):
            yield f"its manifest's `targets` leave out {target}"
        yield from unmet_needs(kernel.needs, device, info)

    return _refusal(reasons(), kernel)


def unmet_needs(needs: Needs, device: str, info: DeviceInfo) -> Iterator[str]:
    if needs.devices and device not in needs.devices:
        yield f"it requires the device {' or '.join(needs.devices)}"
    has = info.compute_capability or 0
    if has < needs.capability or (needs.exactly and has != needs.capability):
        yield f"it requires sm_{needs.capability}{'a' * needs.exactly}, and this is sm_{has}"
    for feature in needs.features:
        if feature in FEATURES and feature not in info.features:
            yield f"it requires {feature}, which {device} lacks"


def artifact_misfit(artifact: Artifact, device: str, info: DeviceInfo) -> Finding | None:
    def reasons() -> Iterator[str]:
        interface = artifact.interface
        yield from unmet_limits(interface, device, info)
        for binding in interface.bindings:
            if binding.used and binding.kind == "other" and not is_block_array(binding):
                kind = binding.descriptor or "resource with no descriptor"
                yield f"tests cannot bind the {kind} '{binding.name}'"
            if binding.used and binding.image and binding.image.multisampled:
                yield f"tests cannot bind the multisampled image '{binding.name}'"
        yield from _handles_without_slots(artifact.kernel.interface, interface)

    return _refusal(reasons(), artifact.kernel)


def unmet_limits(interface: Interface, device: str, info: DeviceInfo) -> Iterator[str]:
    """The features and the limits that an artifact needs, and that the device falls short of."""
    for feature in interface.features:
        if feature in FEATURES and feature not in info.features:
            yield f"it needs {feature}, which {device} lacks"
    size, limits = interface.workgroup_size, info.limits
    for what, wanted, limit in (
        ("threads in a workgroup", math.prod(size), limits.workgroup_threads),
        *(
            (f"threads along a workgroup's {axis}", size[i], limits.workgroup_size[i])
            for i, axis in enumerate("xyz")
        ),
        ("bytes of shared memory", interface.shared_bytes, limits.shared_bytes),
    ):
        if wanted > limit:
            yield f"it needs {wanted:,} {what}, and {device} allows {limit:,}"
    for name, wanted in interface.limits.items():
        if wanted > (limit := info.target_limits.get(name, wanted)):
            yield f"it needs {name} of {wanted:,}, and {device} has {limit:,}"


def _handles_without_slots(spirv: Interface, built: Interface) -> Iterator[str]:
    """In Slang's CUDA a handle is the resource itself, so a test can set only one that it binds."""
    heaps = [binding for binding in spirv.bindings if binding.used and binding.implicit == "heap"]
    if not heaps or any(binding.implicit == "heap" for binding in built.bindings):
        return
    if any(map(is_block_array, heaps)):
        yield "tests cannot set a handle to a constant buffer on CUDA"
    declared = {binding.name: binding for binding in spirv.bindings}
    for binding in (one for one in built.bindings if one.used and one.name in declared):
        # A handle is a pair of integers in the SPIR-V, and something else here.
        if _integer_pairs(declared[binding.name]) - _integer_pairs(binding):
            yield f"tests cannot store descriptor handles in '{binding.name}' on CUDA"


def _integer_pairs(binding: Binding) -> set[str]:
    return {f.name for f in binding.element or () if f.dtype == "u32" and f.shape[-1:] == (2,)}


def dispatch_misfit(bound: Bound, kernel: Kernel, device: str, info: DeviceInfo) -> Finding | None:
    def reasons() -> Iterator[str]:
        for launch in bound.launches:
            for axis, wanted, limit in zip("xyz", launch.groups, info.limits.groups, strict=True):
                if wanted > limit:
                    yield f"it has {wanted:,} groups along {axis}, and {device} allows {limit:,}"
        for buffer in bound.buffers:
            if not buffer.image and buffer.size > (limit := info.limits.buffer_bytes):
                name = buffer.spec.name
                yield f"'{name}' takes {buffer.size:,} bytes, and {device} allows {limit:,}"

    return _refusal(reasons(), kernel)
