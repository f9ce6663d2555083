"""Make-style dependency files, as Ninja, Make and CMake read them."""

from __future__ import annotations

import os
from collections.abc import Iterable


def escaped(path: str) -> str:
    path = path.replace(os.sep, "/")
    return path.replace("$", "$$").replace("#", "\\#").replace(" ", "\\ ")


def rule(target: str, dependencies: Iterable[str]) -> str:
    return " ".join([f"{escaped(target)}:", *map(escaped, dependencies)]) + "\n"
