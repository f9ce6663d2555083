"""A unit: one source file and the settings that it is compiled with.

The compiler sees every file by its path from the source's own folder. Artifacts and cache
keys therefore do not depend on where the checkout lies or where the command was run.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import NamedTuple

from slangkit.core.disk import relative
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.core.text import decode

#: The compiler's name for the folder of the modules that slangkit ships.
SHIPPED = "slangkit-modules"
SHIPPED_FOLDER = os.path.join(PACKAGE_FOLDER, "modules")
#: And for the folder of `slangpy.slang`, in slangpy's wheel.
SLANGPY = "slangkit-modules-of-slangpy"
#: Slang names its own modules by whole paths, in a folder beside its library that begins so.
_STANDARD = "/slang-standard-module-"
#: The entry point that calls a function under test.
CALLER = "slangkit_call"
_LEVEL = re.compile(r"-[Og]\d?")


def with_flags(flags: tuple[str, ...], *added: str) -> tuple[str, ...]:
    """More flags. A level of optimization or of debug information replaces the one there was."""
    levels = {flag[:2] for flag in added if _LEVEL.fullmatch(flag)}
    return (*(f for f in flags if not (f[:2] in levels and _LEVEL.fullmatch(f))), *added)


class Conformance(NamedTuple):
    """A type that dynamic dispatch on an interface may reach, and the id that chooses it."""

    interface: str
    type: str
    id: int


@dataclass(frozen=True)
class Unit:
    #: Absolute, like the folders in `include`.
    source: str
    include: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    flags: tuple[str, ...] = ()
    #: Placeholders in the source's text, and what stands for each.
    replace: tuple[tuple[str, str], ...] = ()
    #: By name: arguments for entry points' generic parameters, and values for `extern`s.
    generics: tuple[tuple[str, str], ...] = ()
    externs: tuple[tuple[str, str], ...] = ()
    conformances: tuple[Conformance, ...] = ()
    #: A plain function. The unit then gives no entry point, but that function's signature.
    function: str = ""
    #: Text that follows the source's and holds `CALLER`, which is then the only entry point.
    caller: str = ""
    #: A function that has no `[shader]` attribute and is to be an entry point, and its stage.
    mark: tuple[str, str] | None = None
    #: CUDA's virtual architecture, if a manifest's row names one in place of the source's.
    architecture: str = ""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.source)

    @property
    def is_wgsl(self) -> bool:
        return self.source.lower().endswith(".wgsl")

    def text_of(self, name: str, data: bytes) -> str:
        """A file's text as the compiler sees it: the source has its placeholders filled."""
        text = decode(data)
        if name == os.path.basename(self.source):
            for placeholder, value in self.replace:
                text = text.replace(placeholder, value)
            text += self.caller
        if self.mark:
            from slangkit.compiler.marks import marked

            text = marked(text, *self.mark)
        return text

    def name_of(self, path: str) -> str:
        """The compiler's name for an absolute path."""
        return relative(path, self.folder)

    def path_of(self, name: str) -> str:
        """The absolute path of a file that the compiler named."""
        if name.startswith(SHIPPED + "/"):
            return os.path.normpath(SHIPPED_FOLDER + name[len(SHIPPED) :])
        if name.startswith(SLANGPY + "/"):
            from slangkit.compiler.installation import slangpy_modules

            return os.path.normpath(slangpy_modules() + name[len(SLANGPY) :])
        if _STANDARD in name and os.path.isabs(name):
            from slangkit.compiler.installation import find

            # The compile may have run on a machine where the same Slang lies elsewhere.
            here = os.path.dirname(find().compiler) + name[name.rindex(_STANDARD) :]
            if os.path.exists(here):
                return os.path.normpath(here)
        return os.path.normpath(os.path.join(self.folder, name))
