"""Make-style dependency files, as Ninja, Make and CMake read them."""

from __future__ import annotations

import os

from slangkit.core.targets import VALIDATOR_PROGRAMS

TYPE_CHECKING = False  # `slangkitc` imports this on its fast path, which `typing` would slow
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

#: Validators are looked for in these, all the way up from the working folder.
_TOOL_FOLDERS = {"node_modules", "icd.d"}


def escaped(path: str) -> str:
    path = path.replace(os.sep, "/")
    return path.replace("$", "$$").replace("#", "\\#").replace(" ", "\\ ")


def rule(target: str, dependencies: Iterable[str], removable: Iterable[str] = ()) -> str:
    """Each of `removable` gets an empty rule, so that Make goes on when it is deleted."""
    text = " ".join([f"{escaped(target)}:", *map(escaped, dependencies)]) + "\n"
    return text + "".join(f"{escaped(path)}:\n" for path in removable)


def dependencies(
    seen: Mapping[str, object], output: str, written: Iterable[str], depfile: str
) -> list[str]:
    """What a build depends on, from every path that it looked at (None if it was absent).

    A rule cannot name an absent file, so the nearest folder that exists stands for it: that
    folder's time moves when a source or a shadowing import is added. Folders that the build
    or the build system writes to are left out, or the rule would never be up to date.
    """
    found = {
        path if signature else _nearest_folder(path)
        for path, signature in seen.items()
        if signature or not _is_for_a_validator(path)
    }
    inside_output = os.path.join(os.path.abspath(output), "")
    return sorted(
        path
        for path in found - {os.path.dirname(os.path.abspath(depfile)), *written}
        if not (os.path.join(path, "").startswith(inside_output) and os.path.isdir(path))
        and not os.path.exists(os.path.join(path, "CMakeCache.txt"))
    )


def _is_for_a_validator(path: str) -> bool:
    name = os.path.basename(path).removesuffix(".exe")
    is_program = any(name in names for names in VALIDATOR_PROGRAMS.values())
    return is_program or not _TOOL_FOLDERS.isdisjoint(path.split(os.sep))


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path
