"""From patterns and command-line paths to files. Every look at the disk goes through `Disk`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from unicodedata import normalize

from slangkit.core.disk import Disk, shown
from slangkit.core.findings import UsageError, suggest, usage_error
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


def matches(pattern: Pattern, disk: Disk) -> list[str]:
    """The files and folders that a pattern names. `**` spans folders."""
    whole = os.path.normpath(os.path.join(pattern.folder, pattern.text))
    if disk.watch(whole):
        return [whole]
    found = [os.path.join(pattern.folder, "/" if pattern.text.startswith("/") else "")]
    for part in filter(None, pattern.text.split("/")):
        if part == "**":
            below = [
                e.path for path in found for e in _walk(disk.entries(path), disk) if e.is_dir()
            ]
            found = list(dict.fromkeys(found + below))
        elif is_glob(part):
            entries = (entry for path in found for entry in disk.entries(path))
            found = [e.path for e in entries if fnmatchcase(e.name, part) and e.name[0] != "."]
        else:
            found = [path for p in found if disk.watch(path := os.path.join(p, part))]
    return sorted({os.path.normpath(path) for path in found})


def sources(pattern: Pattern, disk: Disk, required: bool = True) -> list[str]:
    found: list[str] = []
    for path in matches(pattern, disk):
        if disk.is_folder(path):
            found += (e.path for e in _walk(disk.entries(path), disk) if _is_source(e.name))
        elif _is_source(path, ".hlsl") or not is_glob(pattern.text):
            found.append(path)
    if required and not found:
        raise nothing_at(pattern, disk, "source")
    return list(dict.fromkeys(found))


def folders(pattern: Pattern, disk: Disk) -> list[str]:
    if found := [path for path in matches(pattern, disk) if disk.is_folder(path)]:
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
            files = [entry.path for entry in _walk(disk.entries(path), disk) if entry.is_file()]
            found |= dict.fromkeys(file for file in files if _is_manifest(file, disk))
            loose += filter(_is_source, files)
        elif not disk.watch(path):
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
    is_ours = os.path.basename(os.path.dirname(path)) == "manifests"
    return is_ours or bool(_OUR_KEYS.search(decode(disk.read(path) or b"")))
