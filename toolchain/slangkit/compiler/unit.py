"""A unit: one source file and the settings that it is compiled with.

The compiler sees every file by its path from the source's own folder. Artifacts and cache
keys therefore do not depend on where the checkout lies or where the command was run.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from slangkit.core.package import PACKAGE_FOLDER

#: The compiler's name for the folder of the modules that slangkit ships.
SHIPPED = "slangkit-modules"
SHIPPED_FOLDER = os.path.join(PACKAGE_FOLDER, "modules")


@dataclass(frozen=True)
class Unit:
    #: Absolute, like the folders in `include`.
    source: str
    include: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    flags: tuple[str, ...] = ()
    #: Placeholders in the source's text, and what stands for each.
    replace: tuple[tuple[str, str], ...] = ()

    @property
    def folder(self) -> str:
        return os.path.dirname(self.source)

    @property
    def is_wgsl(self) -> bool:
        return self.source.lower().endswith(".wgsl")

    def name_of(self, path: str) -> str:
        """The compiler's name for an absolute path."""
        try:
            return os.path.relpath(path, self.folder).replace(os.sep, "/")
        except ValueError:  # another drive
            return path

    def path_of(self, name: str) -> str:
        """The absolute path of a file that the compiler named."""
        if name.startswith(SHIPPED + "/"):
            return os.path.normpath(SHIPPED_FOLDER + name[len(SHIPPED) :])
        return os.path.normpath(os.path.join(self.folder, name))
