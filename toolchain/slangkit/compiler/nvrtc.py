"""CUDA source to PTX or machine code, through NVIDIA's run-time compiler. Needs no GPU.

NVRTC is foreign code: call `compile_cuda` from a worker.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

from slangkit.core.cache import Cache, key_of
from slangkit.core.disk import digest
from slangkit.core.findings import Finding, Location, SlangkitError, UsageError, unsupported

INSTALL_HINT = "pip install 'slangkit[cuda]'"
#: The oldest architecture that CUDA 13 compiles for.
BASELINE = "compute_75"

_ERROR = re.compile(r"^(.+?)\((\d+)\): (?:catastrophic )?error(?: #[\w-]+)?: (.*)$", re.MULTILINE)
_ASSEMBLER_ERROR = re.compile(r"^ptxas .*?(?:error|fatal) *: (.*)$", re.MULTILINE)
_SOURCE_NAME = "<generated CUDA>"


class Unloadable(UsageError):
    """NVRTC is installed, and a library of it does not load. This says nothing about a kernel."""


def _unloadable(reason: str) -> Unloadable:
    first_line = reason.strip().partition("\n")[0].rstrip(":.")
    message = f"NVRTC {version()} is installed but cannot be loaded: {first_line}"
    hint = "pip install --force-reinstall 'nvidia-cuda-nvrtc>=13,<14' 'cuda-bindings>=13,<14'"
    return Unloadable(Finding("usage", message, hint=hint))


def load() -> Any:
    """cuda-bindings' module for NVRTC, once its library has answered."""
    if version() is None:
        raise unsupported("NVRTC is not installed", hint=INSTALL_HINT)
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        raise _unloadable(str(error)) from None
    return nvrtc


def _package_folders(package: str) -> list[str]:
    spec = find_spec(package)
    return [f for f in (spec and spec.submodule_search_locations) or () if os.path.isdir(f)]


def _include_folders() -> list[str]:
    """Where `cuda_fp16.h` and its kin are: in NVIDIA's runtime wheel, else in a toolkit."""
    roots = [os.path.join(folder, "cu13") for folder in _package_folders("nvidia")]
    roots += [os.environ.get("CUDA_HOME", ""), os.environ.get("CUDA_PATH", ""), "/usr/local/cuda"]
    folders = (os.path.join(root, "include") for root in roots if root)
    return [f for f in folders if os.path.exists(os.path.join(f, "cuda_fp16.h"))][:1]


def label() -> str:
    """Its name as a judge. What fails for want of the headers is tried again once they come."""
    return f"nvrtc {version()}" + ("" if _include_folders() else " (no headers)")


@cache
def version() -> str | None:
    """The release of the NVRTC wheel, or None without `slangkit[cuda]`. Loads no library."""
    if not any(os.path.isdir(os.path.join(f, "bindings")) for f in _package_folders("cuda")):
        return None
    for root in _package_folders("nvidia"):
        for name in os.listdir(os.path.dirname(root)):
            if match := re.fullmatch(r"nvidia_cuda_nvrtc-(.+)\.dist-info", name):
                return match[1]
    return None


def architecture_for(attributes: Mapping[str, Any]) -> str:
    """The virtual architecture that a kernel's `requires` calls for, such as `compute_90a`."""
    needs = re.findall(r"(?:^|,)\s*sm_(\d+)([af]?)\s*(?=,|$)", str(attributes.get("requires", "")))
    number, suffix = max(((int(n), s) for n, s in needs), default=(0, ""))
    return f"compute_{number}{suffix}" if number > 75 else BASELINE


def compile_cuda(source: str, architecture: str = BASELINE, options: Sequence[str] = ()) -> bytes:
    """PTX for `compute_XX`, a cubin for `sm_XX`. Errors are placed by the source's `#line`s."""
    nvrtc = load()
    arguments = [
        f"--gpu-architecture={architecture}",
        "--std=c++17",
        "--disable-warnings",
        *(f"-I{folder}" for folder in _include_folders()),
        *options,
    ]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), _SOURCE_NAME.encode(), 0, [], [])

    def read(what: str) -> bytes:
        data = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, data)
        return bytes(data)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(
            program, len(arguments), [os.fsencode(argument) for argument in arguments]
        )
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = read("ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status == nvrtc.nvrtcResult.NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
                raise _unloadable(log)  # It opens its library of built-ins only now.
            raise SlangkitError(*_findings(log or status.name, architecture))
        return read("CUBIN") if architecture.startswith("sm_") else read("PTX").rstrip(b"\0")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compile_cached(source: str, architecture: str, options: Sequence[str] = ()) -> bytes:
    """`compile_cuda`, through slangkit's cache."""
    store = Cache()
    key = key_of("nvrtc", version(), architecture, list(options), digest(source.encode()))
    if (code := store.get(key)) is None:
        store.put(key, code := compile_cuda(source, architecture, options))
    return code


def _findings(log: str, architecture: str) -> list[Finding]:
    found = [
        Finding(
            "compile",
            f"NVRTC: {message}",
            None if file == _SOURCE_NAME else Location(file, int(line)),
            INSTALL_HINT if 'source file "cuda_' in message else "",
        )
        for file, line, message in _ERROR.findall(log)
    ]
    hint = f'this was for {architecture}; name a later one with [requires("sm_80")]'
    found += [
        Finding("compile", f"NVRTC: {message}", hint=hint if ".target" in message else "")
        for message in _ASSEMBLER_ERROR.findall(log)
        if "aborted due to errors" not in message
    ]
    return list(dict.fromkeys(found)) or [Finding("compile", f"NVRTC: {log.strip()}")]
