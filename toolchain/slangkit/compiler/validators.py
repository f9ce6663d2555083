"""Which validator judges which product, and running those that are due.

SPIR-V is validated as it is built. WGSL answers to Tint, since browsers use it, and to naga
where Tint is missing or the code needs a native-only feature. Both make a compute kernel's
pipeline. CUDA answers to NVRTC. GLSL, HLSL and Metal answer to their own compilers where those are
on the PATH, and SPIR-V that Slang's validator has passed answers to a newer spirv-val there.

A verdict is kept under its validator's version, so a new version checks again and compiles nothing.
"""

from __future__ import annotations

import importlib
import os
import shutil
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from slangkit.compiler.installation import validator_program
from slangkit.compiler.products import Compiled, Entry, Product
from slangkit.compiler.sources import files_in
from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk
from slangkit.core.findings import (
    Finding,
    Location,
    SlangkitError,
    UsageError,
    Warn,
    warn_in_python,
)
from slangkit.core.targets import FROM_PATH, VALIDATOR_PROGRAMS
from slangkit.core.workers import Worker, WorkerLost

if TYPE_CHECKING:
    from slangkit.compiler.programs import ValidatorProgram
    from slangkit.compiler.tint import Tint

HOW_TO_GET = {
    "spirv": "unset SLANGKIT_SLANG_DIR, or name a whole Slang release",
    "wgsl": "run `npm install webgpu` for Tint, or install a Vulkan driver for naga",
    "cuda": "install the extra `slangkit[cuda]` for NVRTC",
    "glsl": "put a recent glslang on the PATH",
    "hlsl": "put dxc on the PATH",
    "metal": "build on macOS, with Xcode's Metal toolchain",
}
_TIME_LIMIT = 300.0
UNOPTIMIZED = ("--Ofast-compile=max",)
_NATIVE_ONLY = {"f64", "i64"}
#: Follows Tint's name where its adapter is too small to make the pipeline.
NO_PIPELINE = "(limits counted, no pipeline made)"


class Naga(NamedTuple):
    """naga needs a device, which this package does not know: the caller passes it in."""

    version: str
    #: Checks the text in that worker. Gives None if no adapter has what the text needs.
    check: Callable[[Worker, str], Sequence[Finding] | None]


class Validators:
    def __init__(
        self,
        naga: Naga | None = None,
        skip: Collection[str] = (),
        disk: Disk | None = None,
        tint: Tint | None = None,
        warn: Warn = warn_in_python,
    ) -> None:
        """A `tint` that is given stays the caller's, and is left running."""
        self._disk = disk or Disk()
        self._naga, self._skip = (None if "naga" in skip else naga), skip
        self._tint, self._owns_tint = tint, tint is None
        self._programs: dict[str, ValidatorProgram | None] = {}
        self._warn, self._has_warned = warn, False
        self._lock = threading.Lock()

    @cached_property
    def _tint_name(self) -> str | None:
        from slangkit.compiler import tint

        for folder in tint.module_folders(shutil.which("node") or ""):
            self._disk.watch(os.path.join(folder, "webgpu", "package.json"))
        version = None if "tint" in self._skip else tint.find()
        return version and f"tint {version}"

    @cached_property
    def _nvrtc_name(self) -> str | None:
        from slangkit.compiler import nvrtc

        return nvrtc.label() if "nvrtc" not in self._skip and nvrtc.version() else None

    def _program(self, target: str) -> ValidatorProgram | None:
        """It is sought, and asked for its version, only once its target is being built."""
        with self._lock:
            if target not in self._programs:
                self._programs[target] = None
                if path := validator_program(target, self._disk):
                    from slangkit.compiler.programs import BY_TARGET

                    if BY_TARGET[target].name not in self._skip:
                        self._programs[target] = BY_TARGET[target](path)
            return self._programs[target]

    def judge(self, target: str, product: Product) -> str | None:
        """The name and version of the validator whose word counts for this product here."""
        if target == "cuda":
            return self._nvrtc_name
        if target == "spirv":
            return self._spirv_judge(product)
        if target in VALIDATOR_PROGRAMS:
            program = self._program(target)
            return program.label() if program else None
        if target != "wgsl":
            return next(iter(product.checks), None)
        interface = product.interface_data or {}
        if self._tint_name and _NATIVE_ONLY.isdisjoint(interface.get("features", ())):
            if interface.get("stage") == "compute" and interface.get("limits"):
                return f"{self._tint_name} {NO_PIPELINE}"
            return self._tint_name
        return f"naga {self._naga.version}" if self._naga else None

    def _spirv_judge(self, product: Product) -> str | None:
        own = next((name for name in product.checks if not name.endswith(FROM_PATH)), None)
        if own and product.checks[own]:
            return own
        program = self._program("spirv")
        newer = program.label((own or "").partition(" ")[2]) if program else None
        return newer or own

    def pending(self, compiled: Compiled, targets: Sequence[str]) -> list[tuple[Entry, str, str]]:
        """The entry, target and validator of every check that has not been made."""
        return [
            (entry, target, judge)
            for entry in compiled.entries
            for target in targets
            if (product := entry.products.get(target))
            and product.sha256
            and (judge := self.judge(target, product))
            and judge not in product.checks
        ]

    def prepare(self, targets: Sequence[str]) -> None:
        """Start Tint now if it will be needed, so that it loads while Slang does."""
        with self._lock:
            if "wgsl" in targets and self._tint_name and self._tint is None:
                from slangkit.compiler.tint import Tint

                self._tint = Tint()

    def load_ahead(self) -> None:
        """Get ready for the usual checks, while the caller would only wait for Slang."""
        self._program("spirv")
        if self._tint:
            importlib.import_module("slangkit.compiler.dawn_pipelines")

    def check(self, unit: Unit, compiled: Compiled, targets: Sequence[str], worker: Worker) -> None:
        for entry, target, judge in self.pending(compiled, targets):
            product = entry.products[target]
            try:
                if program := self._programs.get(target):
                    found = _among(program.check(product, entry), compiled, entry)
                else:
                    found = self._run(judge, product, worker)
            except WorkerLost as lost:
                product.findings += tuple(
                    replace(f, location=entry.location()) for f in lost.findings
                )
                continue
            if found is not None:
                product.checks[judge] = tuple(_located(f, unit, entry, product) for f in found)

    def _run(self, judge: str, product: Product, worker: Worker) -> Sequence[Finding] | None:
        text = product.code.decode()
        if judge.startswith("nvrtc"):
            architecture = product.interface.architecture
            # Our writer's code has no user's PTX, whose operands only the optimizer may settle.
            options = UNOPTIMIZED if product.origin.get("writer") == "slangkit" else ()
            try:
                return worker.call(_check_cuda, text, architecture, options, timeout=_TIME_LIMIT)
            except UsageError as error:
                self._do_without_nvrtc(error.findings[0])
                return None
        if judge.startswith("tint") and self._tint:
            return self._tint.check(text, product.interface)
        return self._naga.check(worker, text) if self._naga else None

    def _do_without_nvrtc(self, cause: Finding) -> None:
        with self._lock:
            if not self._has_warned:
                self._has_warned = True
                message = f"CUDA is left unchecked, as {cause.message}"
                self._warn(replace(cause, message=message, severity="warning"))

    def close(self) -> None:
        if self._tint and self._owns_tint:
            self._tint.close()
            self._tint = None


def _check_cuda(text: str, architecture: str | None, options: Sequence[str]) -> Sequence[Finding]:
    from slangkit.compiler import nvrtc

    try:
        nvrtc.compile_cuda(text, architecture or nvrtc.BASELINE, options)
    except nvrtc.Unloadable:
        raise
    except SlangkitError as error:
        return error.findings
    return ()


def _among(
    findings: Sequence[Finding] | None, compiled: Compiled, entry: Entry
) -> Sequence[Finding] | None:
    """A finding outside the user's files, as in Slang's own library, moves to the entry point."""
    files = files_in(compiled.inputs)
    return findings and [
        f if f.location and f.location.file in files else replace(f, location=entry.location())
        for f in findings
    ]


def _located(finding: Finding, unit: Unit, entry: Entry, product: Product) -> Finding:
    """Move a finding from the generated WGSL to the user's own line."""

    def origin(place: Location | None) -> Location:
        if place and place.file:
            return place
        if place and unit.is_wgsl:
            return replace(place, file=entry.location().file)
        return (place and product.source_of(place.line)) or entry.location()

    notes = tuple(replace(note, location=origin(note.location)) for note in finding.notes)
    return replace(finding, location=origin(finding.location), notes=notes)
