"""Find the Slang libraries and the validators without loading them, or importing slangpy."""

from __future__ import annotations

import os
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from slangkit.core.disk import Disk
from slangkit.core.findings import usage_error
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.core.targets import VALIDATOR_PROGRAMS

PIN_VARIABLE = "SLANGKIT_SLANG_DIR"


class Installation(NamedTuple):
    compiler: str
    #: The library that holds the SPIR-V validator and disassembler.
    spirv_tools: str | None

    @property
    def identity(self) -> str:
        """Tells builds of the compiler apart, and is the same wherever one is installed."""
        paths = (os.path.realpath(path) for path in self if path)
        return " ".join(f"{os.path.basename(path)}:{os.path.getsize(path)}" for path in paths)


def _library(folders: list[str], *stems: str) -> str | None:
    for stem in stems:
        for folder in filter(os.path.isdir, folders):
            for name in sorted(os.listdir(folder)):
                is_library = name.endswith((".dll", ".dylib", ".so")) or ".so." in name
                if is_library and name.removeprefix("lib").startswith(stem):
                    return os.path.join(folder, name)
    return None


def find() -> Installation:
    """The release that the user pinned, else the one in slangpy's wheel."""
    return _find(os.environ.get(PIN_VARIABLE, ""))


def validator_program(target: str, disk: Disk) -> str | None:
    """The target's validator on the PATH. The run depends on each place where it was sought."""
    for name in VALIDATOR_PROGRAMS.get(target, ()):
        for folder in filter(os.path.isabs, os.get_exec_path()):
            path = os.path.join(folder, name + (".exe" if os.name == "nt" else ""))
            if disk.watch(path) and os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return None


@cache
def _slangpy_folders() -> list[str]:
    spec = find_spec("slangpy")
    return list(spec.submodule_search_locations or []) if spec else []


def slangpy_modules() -> str:
    """The folder of the module that `import slangpy;` means."""
    return os.path.join(next(iter(_slangpy_folders()), PACKAGE_FOLDER), "slang")


@cache
def _find(pinned: str) -> Installation:
    bundled = _slangpy_folders()
    root = os.path.abspath(pinned)
    folders = [os.path.join(root, part) for part in ("lib", "bin", "")] if pinned else bundled
    compiler = _library(folders, "slang-compiler", "slang.")
    if compiler is None and pinned:
        raise usage_error(
            f"{PIN_VARIABLE} is '{pinned}', which holds no Slang compiler library",
            hint="name an unpacked Slang release (the folder with lib/ and bin/), or unset it",
        )
    if compiler is None:
        raise usage_error("slangpy's Slang library is missing", hint="reinstall slangpy")
    return Installation(compiler, _library(folders + bundled, "slang-glslang"))
