"""Host bindings. Each language's module has `emit(kernels)`, which gives files' text by name."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

#: The file by which each language's bindings are known in an output folder.
FILES = {"c": "kernels.h", "rust": "kernels.rs", "typescript": "kernels.ts"}


def emit(
    languages: Sequence[str],
    records: Sequence[Mapping[str, Any]],
    read: Callable[[Mapping[str, Any]], bytes],
) -> dict[str, str]:
    """`records` are those of `registry.json`, and `read` gives the code of an artifact there."""
    from slangkit.build.emit.model import HostKernel

    built = (record for record in records if record["artifacts"])
    kernels = [HostKernel.of(record, read) for record in built]
    files: dict[str, str] = {}
    for language in languages:
        files |= importlib.import_module(f"{__name__}.{language}").emit(kernels)
    return files
