"""Make-style dependency files, as Ninja, Make and CMake read them.

They agree on how to escape a space, `#` and `$`. For other special characters no spelling suits
them all: Make needs a backslash before `:`, which CMake 3.25 keeps, and Ninja ends a name at `*`.
Such a dependency is named through a link with a plain name, since they all follow links.
"""

from __future__ import annotations

import os

from slangkit.core.replay import cache_folder
from slangkit.core.targets import VALIDATOR_PROGRAMS

TYPE_CHECKING = False  # `slangkitc` imports this on its fast path, which `typing` would slow
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

#: Validators are looked for in these, all the way up from the working folder.
_TOOL_FOLDERS = {"node_modules", "icd.d"}
_DISPUTED = frozenset(":%=;|*?[\\\"'&<>^`\x7f" + "".join(map(chr, range(32))))
#: Make's spellings. An `=` can be hidden from it only inside a function call, and it
#: looks for a `;` twice, taking backslashes away each time.
_ESCAPES = {ord(character): "\\" + character for character in " \t#:"}
_ESCAPES |= {ord("$"): "$$", ord("="): "$(strip =)", ord(";"): r"\\\;"}


def _escaped(path: str, also: str) -> str:
    """`also` is special only on this side of the rule's colon."""
    drive, rest = os.path.splitdrive(path.replace(os.sep, "/"))
    if drive.endswith(":"):  # Every tool on Windows knows a drive's colon.
        return drive + _escaped(rest, also)
    return (drive + rest).translate(_ESCAPES).replace(also, "\\" + also)


def _is_disputed(path: str) -> bool:
    """To Make, a `~` in front is a home folder, and a `)` at the end closes an archive's member."""
    has_odd_end = path.removeprefix("./").startswith("~") or path.endswith((")", " "))
    return has_odd_end or not _DISPUTED.isdisjoint(path)


def _undisputed(path: str) -> str:
    """The path, or a link to it in the cache. A link that is lost only costs a rebuild.

    Where no link can be made, Make still reads the path, and Ninja at worst always rebuilds.
    Ninja on Windows would take a link's own time, so none is made there.
    """
    if os.name == "nt" or not _is_disputed(path):
        return path
    from slangkit.core.disk import digest

    original = os.path.join(os.getcwd(), path)
    link = os.path.join(cache_folder(), "links", digest(os.fsencode(original))[:32])
    if _is_disputed(link):
        return path
    try:
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(original, link)
    except OSError:
        return link if os.path.islink(link) else path
    return link


def rule(target: str, dependencies: Iterable[str], removable: Iterable[str] = ()) -> str:
    """Each of `removable` gets an empty rule, so that Make goes on when it is deleted."""
    inputs = (_escaped(_undisputed(path), also="|") for path in dependencies)
    rules = [" ".join([_escaped(target, also="%") + ":", *inputs])]
    rules += (_escaped(_undisputed(path), also="%") + ":" for path in removable)
    return "".join(f"{line}\n" for line in rules)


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
        if (signature or not _is_for_a_validator(path)) and not _is_a_detour(path, seen)
    }
    inside_output = os.path.join(os.path.abspath(output), "")
    return sorted(
        path
        for path in found - {os.path.dirname(os.path.abspath(depfile)), *written}
        if not (os.path.join(path, "").startswith(inside_output) and os.path.isdir(path))
        and not os.path.exists(os.path.join(path, "CMakeCache.txt"))
    )


def _is_a_detour(path: str, seen: Mapping[str, object]) -> bool:
    """Whether it is only a longer way to write another of the paths."""
    if os.pardir not in path or (plain := os.path.normpath(path)) == path or plain not in seen:
        return False
    return os.path.realpath(path) == os.path.realpath(plain)


def _is_for_a_validator(path: str) -> bool:
    name = os.path.basename(path).removesuffix(".exe")
    is_program = any(name in names for names in VALIDATOR_PROGRAMS.values())
    return is_program or not _TOOL_FOLDERS.isdisjoint(path.split(os.sep))


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path
