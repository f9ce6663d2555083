"""Tell apart the kernels whose default ids are the same, by making their paths their domains.

A path counts from the kernel's manifest, or else from the paths that the command was given. It
never counts from the sources that were found, because one new file could move that root.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from slangkit.core.disk import digest, relative
from slangkit.registry.kernel import LONGEST_ID, Kernel, is_safe_part
from slangkit.registry.recipes import path_parts

_DIGEST_LENGTH = 8


def root_of(given: Sequence[str]) -> str:
    """The deepest folder that is, or holds, each of the paths on a command line."""
    paths = map(os.path.abspath, given)
    return common_folder(path if os.path.isdir(path) else os.path.dirname(path) for path in paths)


def common_folder(folders: Iterable[str]) -> str:
    try:
        return os.path.commonpath(list(folders))
    except ValueError:  # There are none, or they lie on several drives.
        return os.getcwd()


def by_id(kernels: Iterable[Kernel]) -> list[list[Kernel]]:
    """The kernels in groups of one id, without those that two manifests list in the same way."""
    groups: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        # Ids that differ only in case would share a file on Windows and macOS.
        namesakes = groups.setdefault(kernel.id.casefold(), [])
        if not any(_is_same(kernel, other) for other in namesakes):
            namesakes.append(kernel)
    return list(groups.values())


def told_apart(kernels: Sequence[Kernel], root: str) -> dict[Kernel, Kernel]:
    """A kernel with a new id for each one whose default id a kernel of another source has too."""
    sources: dict[str, set[str]] = {}
    for kernel in kernels:
        sources.setdefault(kernel.id.casefold(), set()).add(kernel.source)
    paths: dict[Kernel, str] = {}
    first_roots: dict[str, str] = {}
    for kernel in kernels:
        if kernel.has_default_id and len(sources[kernel.id.casefold()]) > 1:
            own_root = os.path.dirname(kernel.recipe.manifest.path) or root
            first_root = first_roots.setdefault(kernel.source, own_root)
            paths[kernel] = "-".join(path_parts(kernel.source, first_root))
    renamed = {kernel: replace(kernel, domain=path) for kernel, path in paths.items()}
    claims = {(kernel.id.casefold(), kernel.source) for kernel in (*kernels, *renamed.values())}
    bearers = Counter(key for key, _ in claims)
    for kernel, new in renamed.items():
        is_fit = is_safe_part(new.domain) and len(new.id.encode()) <= LONGEST_ID
        if not is_fit or bearers[new.id.casefold()] > 1:
            renamed[kernel] = _with_digest(new, root)
    return renamed


def _with_digest(kernel: Kernel, root: str) -> Kernel:
    """For a path that is no fit domain, or is spelled like another: `a/b` and `a-b`."""
    exact = relative(kernel.source, root)
    mark = digest(os.fsencode(exact))[:_DIGEST_LENGTH]
    room = LONGEST_ID - len(replace(kernel, domain=f"-{mark}").id.encode())
    start = kernel.domain.encode()[: max(room, 0)].decode(errors="ignore")
    return replace(kernel, domain=f"{start}-{mark}".lstrip("+-"))


def _is_same(one: Kernel, other: Kernel) -> bool:
    return (one.id, one.unit, one.entry) == (other.id, other.unit, other.entry)
