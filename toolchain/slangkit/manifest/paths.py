"""From patterns and command-line paths to files. Every look at the disk goes through `Disk`.

A folder that cannot be read, or a link to nothing, may hide sources. It is therefore found as if it
were one, so that `exclude` can drop it and `demand_readable` refuses it before anything is built.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from unicodedata import normalize

from slangkit.core.disk import Disk, shown
from slangkit.core.findings import Finding, Location, UsageError, suggest, usage_error
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.core.targets import TARGETS
from slangkit.core.text import decode
from slangkit.manifest.model import Manifest, Pattern

SOURCE_ENDINGS = (".slang", ".wgsl")
MANIFEST_ENDINGS = (".yaml", ".yml")
#: Marks a folder of build outputs, whose `.wgsl` files are no sources.
OUTPUT_RECORD = ".slangkit-outputs.json"
#: The small project that `init` copies, and with which `devices` proves a device.
TEMPLATE = os.path.join(PACKAGE_FOLDER, "template")
_FOREIGN_MARKS = {"pyvenv.cfg", "conda-meta", "CMakeCache.txt"}
_FOREIGN_FOLDERS = {"node_modules", "__pycache__"}
_OUR_KEYS = re.compile(r"^[\"']?(sources|kernels|tests)[\"']?\s*:", re.MULTILINE)


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def _is_source(path: str, *more_endings: str) -> bool:
    return path.lower().endswith((*SOURCE_ENDINGS, *more_endings))


def _obstacle(path: str) -> str:
    """Why a path that exists cannot be looked into, or ""."""
    try:
        if os.path.isdir(path):
            os.scandir(path).close()
            os.stat(os.path.join(path, os.curdir))
        else:
            os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        is_link = os.path.islink(path)
        return f"this link leads to '{os.readlink(path)}', which does not exist" if is_link else ""
    except OSError as error:
        return f"cannot read this {'folder' if os.path.isdir(path) else 'file'}: {error.strerror}"
    return ""


def demand_readable(found: Iterable[str], disk: Disk) -> None:
    """Raise for the obstacles among these. A build past them would take their kernels for gone."""
    doubtful = (path for path in found if not (disk.watch(path) and _is_source(path)))
    hint = "mend it, or leave it out with `exclude` in a manifest"
    obstacles = {path: why for path in doubtful if (why := _obstacle(path))}
    if obstacles:
        raise UsageError(
            *(Finding("usage", why, Location(p), hint) for p, why in obstacles.items())
        )


def _files_below(folder: str, disk: Disk) -> list[str]:
    """Every file and link, and every folder that cannot be read."""
    if _obstacle(folder):
        return [folder]
    entries = _walk(disk.entries(folder), disk)
    return [entry.path for entry in entries if not entry.is_dir() or _is_closed(entry)]


def _is_closed(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and not os.access(entry.path, os.R_OK | os.X_OK)


def _may_hold_kernels(path: str) -> bool:
    """For what `_files_below` gives."""
    return _is_source(path) or os.path.isdir(path)


def _walk(entries: list[os.DirEntry[str]], disk: Disk) -> Iterator[os.DirEntry[str]]:
    """These and all that lies below, less hidden folders, environments and our own outputs."""
    is_output = any(entry.name == OUTPUT_RECORD for entry in entries)
    skipped = {*_FOREIGN_FOLDERS, *TARGETS} if is_output else _FOREIGN_FOLDERS
    for entry in entries:
        if not entry.name.startswith(".") and entry.name not in skipped:
            below = disk.entries(entry.path) if entry.is_dir(follow_symlinks=False) else []
            if not any(inner.name in _FOREIGN_MARKS for inner in below):
                yield entry
                yield from _walk(below, disk)


def outline(entries: Iterable[os.DirEntry[str]]) -> list[str]:
    """Those of a folder's entries that could change what a search of it finds."""
    names = []
    for entry in entries:
        if entry.name in _FOREIGN_MARKS or entry.name == OUTPUT_RECORD:
            names.append(entry.name)
        elif entry.name.startswith(".") or entry.name in _FOREIGN_FOLDERS:
            continue
        elif not entry.is_file():
            names.append(entry.name + ("/@" if entry.is_symlink() else "/"))
        elif _is_source(entry.name, ".hlsl", *MANIFEST_ENDINGS):
            names.append(entry.name)
    return names


def matches(pattern: Pattern, disk: Disk) -> list[str]:
    """The files and folders that a pattern names. `**` spans folders."""
    whole = os.path.normpath(os.path.join(pattern.folder, pattern.text))
    if disk.watch(whole) or os.path.islink(whole):
        return [whole]
    obstacles: list[str] = []
    found = [os.path.join(pattern.folder, "/" if pattern.text.startswith("/") else "")]
    for part in filter(None, pattern.text.split("/")):
        obstacles += filter(_obstacle, found)
        if part == "**":
            below = [
                e.path for path in found for e in _walk(disk.entries(path), disk) if e.is_dir()
            ]
            found = list(dict.fromkeys(found + below))
        elif is_glob(part):
            entries = (entry for path in found for entry in disk.entries(path))
            found = [e.path for e in entries if fnmatchcase(e.name, part) and e.name[0] != "."]
        else:
            named = (os.path.join(folder, part) for folder in found)
            found = [path for path in named if disk.watch(path) or os.path.islink(path)]
    return sorted({os.path.normpath(path) for path in found + obstacles})


def sources(pattern: Pattern, disk: Disk, required: bool = True) -> list[str]:
    found: list[str] = []
    for path in matches(pattern, disk):
        if disk.is_folder(path):
            found += filter(_may_hold_kernels, _files_below(path, disk))
        elif _is_source(path, ".hlsl") or not is_glob(pattern.text) or _is_lost_folder(path, disk):
            found.append(path)
    if required and not found:
        raise nothing_at(pattern, disk, "source")
    return list(dict.fromkeys(found))


def _is_lost_folder(path: str, disk: Disk) -> bool:
    return not disk.watch(path) and "." not in os.path.basename(path)


def folders(pattern: Pattern, disk: Disk) -> list[str]:
    if found := [path for path in matches(pattern, disk) if disk.is_folder(path)]:
        demand_readable(found, disk)
        for folder in found:
            disk.entries(folder)  # It then goes by its outline, which saving a file leaves alone.
        return found
    raise nothing_at(pattern, disk, "folder")


def nothing_at(pattern: Pattern, disk: Disk, what: str) -> UsageError:
    path = os.path.normpath(os.path.join(pattern.folder, pattern.text))
    near = [] if disk.watch(path) else [e.name for e in disk.entries(os.path.dirname(path))]
    hint = suggest(os.path.basename(path), near)
    if normalize("NFC", os.path.basename(path)) in (normalize("NFC", name) for name in near):
        hint = "a name there differs only in how its accents are encoded; copy it from the disk"
    elif not hint.startswith("did you mean"):
        hint = (
            f"paths count from the manifest, so this is {shown(path)}" if pattern.location else ""
        )
    return usage_error(f"no {what} matches '{pattern.text}'", pattern.location, hint)


def default_paths(disk: Disk) -> list[str]:
    return [next((n for n in ("manifests", "shaders") if disk.is_folder(os.path.abspath(n))), ".")]


def load(paths: Sequence[str], disk: Disk) -> list[Manifest]:
    """The manifests among `paths`, then one that stands for the sources that they leave out."""
    from slangkit.manifest.read import read_manifest  # PyYAML is slow to import

    found: dict[str, None] = {}
    loose: list[str] = []
    for given in paths or default_paths(disk):
        path = os.path.abspath(given)
        if disk.is_folder(path):
            files = _files_below(path, disk)
            found |= dict.fromkeys(file for file in files if _is_manifest(file, disk))
            loose += filter(_may_hold_kernels, files)
        elif not disk.watch(path):
            demand_readable([path], disk)
            raise nothing_at(Pattern(os.getcwd(), given), disk, "file or folder")
        elif path.lower().endswith(MANIFEST_ENDINGS):
            found[path] = None
        elif _is_source(path, ".hlsl"):
            loose.append(path)
        else:
            hint = "name a .slang, .hlsl or .wgsl source, a .yaml manifest, or a folder"
            raise usage_error(f"'{given}' is neither a source nor a manifest", hint=hint)
    manifests = [read_manifest(path, disk.read(path) or b"") for path in found]
    for manifest in manifests if loose else ():
        patterns = (*manifest.sources, *manifest.exclude, *(row.source for row in manifest.rows))
        claimed = {path for pattern in patterns for path in sources(pattern, disk, required=False)}
        loose = [path for path in loose if path not in claimed]
    rest = tuple(Pattern(*os.path.split(path)) for path in dict.fromkeys(loose))
    return [*manifests, Manifest("", rest)] if rest else manifests


def _is_manifest(path: str, disk: Disk) -> bool:
    """A folder may hold other tools' YAML too, unless it is named for ours."""
    if not path.lower().endswith(MANIFEST_ENDINGS):
        return False
    demand_readable([path], disk)
    is_ours = os.path.basename(os.path.dirname(path)) == "manifests"
    return is_ours or bool(_OUR_KEYS.search(decode(disk.read(path) or b"")))
