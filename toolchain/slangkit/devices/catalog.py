"""The devices by name. Each is imported and opened on first use, inside a worker."""

from __future__ import annotations

import ctypes
import glob
import importlib
import os
import sys
from collections.abc import Sequence
from concurrent.futures import wait
from functools import cache
from typing import TYPE_CHECKING

from slangkit.compiler.validators import Naga
from slangkit.core.findings import Finding, SlangkitError, unsupported
from slangkit.core.workers import Pool, Worker, WorkerLost

if TYPE_CHECKING:
    from slangkit.core.disk import Disk
    from slangkit.devices.protocol import Device, DeviceInfo, Program

_CLASSES = {
    "sim": "sim.Simulator",
    "vulkan": "slangpy.device.Vulkan",
    "webgpu": "webgpu.device.WebGpu",
    "cuda": "slangpy.device.Cuda",
    "nvrtc": "nvrtc.device.Nvrtc",
}
_GET_VULKAN = (
    "install your GPU's Vulkan driver; with no GPU, run "
    "`conda install -c conda-forge mesa-lavapipe libvulkan-loader` and keep that environment active"
)
HOW_TO_GET = {
    "sim": "reinstall slangkit",
    "vulkan": _GET_VULKAN,
    "webgpu": _GET_VULKAN,
    "cuda": "it needs an NVIDIA GPU, its driver, and NVRTC (the CUDA toolkit)",
    "nvrtc": "it needs an NVIDIA GPU, its driver, and the extra `slangkit[cuda]`",
}
OPEN_TIME_LIMIT = 120.0


def _conda_prefixes() -> list[str]:
    return list(dict.fromkeys(filter(None, [os.environ.get("CONDA_PREFIX"), sys.prefix])))


@cache
def _find_vulkan() -> None:
    """Let the Vulkan loader and drivers of an active conda environment be found."""
    for prefix in _conda_prefixes():
        drivers = glob.glob(os.path.join(glob.escape(prefix), "share/vulkan/icd.d/*.json"))
        if drivers and not {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"}.intersection(os.environ):
            listed = filter(None, [os.environ.get("VK_ADD_DRIVER_FILES"), *drivers])
            os.environ["VK_ADD_DRIVER_FILES"] = os.pathsep.join(listed)
        if os.path.exists(loader := os.path.join(prefix, "lib", "libvulkan.so.1")):
            # Once it is loaded, a library that asks for it by name gets this one.
            ctypes.CDLL(loader, ctypes.RTLD_GLOBAL)
            return


@cache
def open_device(name: str) -> Device:
    """This process's device of that name. Raises `unsupported` if it is missing."""
    if name in ("vulkan", "webgpu"):
        _find_vulkan()
    module, _, class_name = _CLASSES[name].rpartition(".")
    try:
        device: Device = getattr(
            importlib.import_module(f"slangkit.devices.{module}"), class_name
        )()
    except (ImportError, OSError) as error:
        raise unsupported(f"a library that it needs did not load: {error}") from None
    return device


def _info(name: str) -> DeviceInfo:
    return open_device(name).info


def probe(name: str, worker: Worker) -> DeviceInfo | Finding:
    """Open a device in `worker`: what it is, or why it is missing and how to get it."""
    try:
        return worker.call(_info, name, timeout=OPEN_TIME_LIMIT)
    except SlangkitError as error:
        why = error.findings[0]
        cause = f"{why.message} ({why.hint})" if isinstance(error, WorkerLost) else why.message
        hint = HOW_TO_GET[name] if isinstance(error, WorkerLost) else why.hint or HOW_TO_GET[name]
        return Finding("unsupported", cause, hint=hint)


def _compile_for_nvrtc(program: Program, info: DeviceInfo) -> None:
    from slangkit.devices.nvrtc.device import machine_code

    machine_code(program, info.compute_capability or 0)


def compile_ahead(programs: Sequence[Program], info: DeviceInfo, jobs: int) -> None:
    """Fill the cache for the `nvrtc` device in parallel. It reports the failures itself."""
    with Pool("NVRTC worker", jobs) as pool:
        wait([pool.submit(_compile_for_nvrtc, p, info, timeout=OPEN_TIME_LIMIT) for p in programs])


def _check_with_naga(text: str) -> Sequence[Finding] | None:
    _find_vulkan()
    from slangkit.devices.webgpu.device import check_wgsl

    return check_wgsl(text)


def _check_in(worker: Worker, text: str) -> Sequence[Finding] | None:
    return worker.call(_check_with_naga, text, timeout=OPEN_TIME_LIMIT)


def naga(disk: Disk) -> Naga | None:
    """The WGSL validator in wgpu, named by wgpu's version. It works where wgpu has an adapter."""
    from importlib.util import find_spec

    spec = find_spec("wgpu")
    if spec is None or spec.origin is None:
        return None
    for prefix in (*_conda_prefixes(), "/usr", "/usr/local"):
        disk.watch(os.path.join(prefix, "share/vulkan/icd.d"))
    packages = os.path.dirname(os.path.dirname(spec.origin))
    records = glob.glob(os.path.join(glob.escape(packages), "wgpu-*.dist-info"))
    version = os.path.basename(records[0]).removesuffix(".dist-info") if records else "wgpu"
    return Naga(version, _check_in)
