"""The devices by name. Each is imported and opened on first use, inside a worker."""

from __future__ import annotations

import ctypes
import glob
import importlib
import os
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from slangkit.compiler.validators import Naga
from slangkit.core.findings import Finding, SlangkitError, UsageError, unsupported
from slangkit.core.workers import Pool, Worker, WorkerLost

if TYPE_CHECKING:
    from slangkit.core.disk import Disk
    from slangkit.devices.protocol import Device, DeviceInfo, Program


@dataclass(frozen=True)
class Traits:
    """What is known of a device without opening it."""

    #: Its module in this package, and its class there.
    path: str
    how_to_get: str
    needs_vulkan: bool = False
    #: It computes on the CPU in one thread, so several workers share its cases.
    is_simulated: bool = False
    #: `bench` and `tune` use it when no device is named.
    is_timed_by_default: bool = True
    #: A function in its module that does the slow part of `load`, and needs no device.
    prepare: str = ""


_GET_VULKAN = (
    "install your GPU's Vulkan driver; with no GPU, run "
    "`conda install -c conda-forge mesa-lavapipe libvulkan-loader` and keep that environment active"
)
TRAITS = {
    "sim": Traits(
        "sim.Simulator", "reinstall slangkit", is_simulated=True, is_timed_by_default=False
    ),
    "vulkan": Traits("vulkan.device.Vulkan", _GET_VULKAN, needs_vulkan=True),
    # Its times are of slangpy's build, and `vulkan` gives those of the shipped one.
    "slangpy": Traits(
        "slangpy.device.Slangpy", _GET_VULKAN, needs_vulkan=True, is_timed_by_default=False
    ),
    "webgpu": Traits("webgpu.device.WebGpu", _GET_VULKAN, needs_vulkan=True),
    "cuda": Traits(
        "slangpy.device.Cuda", "it needs an NVIDIA GPU, its driver, and NVRTC (the CUDA toolkit)"
    ),
    "nvrtc": Traits(
        "nvrtc.device.Nvrtc",
        "it needs an NVIDIA GPU, its driver, and the extra `slangkit[cuda]`",
        prepare="prepare",
    ),
}
#: The device that is always there, and that a test can name as its reference.
SIMULATOR = "sim"
OPEN_TIME_LIMIT = 120.0


def _conda_prefixes() -> list[str]:
    return list(dict.fromkeys(filter(None, [os.environ.get("CONDA_PREFIX"), sys.prefix])))


@cache
def find_vulkan() -> None:
    """Let the Vulkan loader and drivers of an active conda environment be found."""
    for prefix in _conda_prefixes():
        drivers = glob.glob(os.path.join(glob.escape(prefix), "share/vulkan/icd.d/*.json"))
        if drivers and not {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"}.intersection(os.environ):
            listed = filter(None, [os.environ.get("VK_ADD_DRIVER_FILES"), *drivers])
            os.environ["VK_ADD_DRIVER_FILES"] = os.pathsep.join(listed)
        if os.path.exists(loader := os.path.join(prefix, "lib", "libvulkan.so.1")):
            # Once one is loaded, a library that asks for it by name gets that one. The
            # environment's layers need its C++ runtime, and NumPy would load the system's.
            if os.path.exists(runtime := os.path.join(prefix, "lib", "libstdc++.so.6")):
                ctypes.CDLL(runtime)
            ctypes.CDLL(loader, ctypes.RTLD_GLOBAL)
            return


def _member(name: str, member: str = "") -> Any:
    """The device's class, or another member of its module."""
    module, _, class_name = TRAITS[name].path.rpartition(".")
    return getattr(importlib.import_module(f"slangkit.devices.{module}"), member or class_name)


@cache
def open_device(name: str) -> Device[Any, Any]:
    """This process's device of that name. Raises `unsupported` if it is missing."""
    if TRAITS[name].needs_vulkan:
        find_vulkan()
    try:
        device: Device[Any, Any] = _member(name)()
    except (ImportError, OSError) as error:
        raise unsupported(f"a library that it needs did not load: {error}") from None
    return device


def _info(name: str) -> DeviceInfo:
    return open_device(name).info


def probe(name: str, worker: Worker) -> DeviceInfo | Finding:
    """Open a device in `worker`: what it is, or why it is missing and how to get it."""
    try:
        return worker.call(_info, name, timeout=OPEN_TIME_LIMIT)
    except UsageError:
        raise
    except SlangkitError as error:
        why = error.findings[0]
        if isinstance(error, WorkerLost):
            why = Finding(why.kind, f"{why.message} ({why.hint})")
        return Finding("unsupported", why.message, hint=why.hint or TRAITS[name].how_to_get)


def _prepare(name: str, program: Program, info: DeviceInfo) -> None:
    _member(name, TRAITS[name].prepare)(program, info)


def prepare_ahead(
    name: str, programs: Iterable[Program], info: DeviceInfo, pool: Pool
) -> list[Future[None]]:
    """Start to fill a device's cache, if it has one. `load` reports the failures."""
    if not TRAITS[name].prepare:
        return []
    return [pool.submit(_prepare, name, one, info, timeout=OPEN_TIME_LIMIT) for one in programs]


def _check_with_naga(text: str) -> Sequence[Finding] | None:
    find_vulkan()
    from slangkit.devices.webgpu.device import check_wgsl

    return check_wgsl(text)


def _check_in(worker: Worker, text: str) -> Sequence[Finding] | None:
    # It needs an adapter, which a cluster's node may lack.
    return worker.call_here(_check_with_naga, text, timeout=OPEN_TIME_LIMIT)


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
