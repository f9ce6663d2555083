"""Host bindings. Each language's module has `emit(kernels)`, which gives files' text by name."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

#: The file by which each language's bindings are known in an output folder.
FILES = {"c": "kernels.h", "rust": "kernels.rs", "typescript": "kernels.ts"}


def emit(
    languages: Sequence[str],
    winners: Mapping[str, Sequence[Any]],
    records: Sequence[Mapping[str, Any]],
    read: Callable[[str], bytes],
) -> dict[str, str]:
    """`winners` holds tuning's results by kernel id."""
    from slangkit.build.emit.model import Best, HostKernel

    best = {
        kernel: tuple(Best(win.operation, win.device, win.adapter, win.case) for win in wins)
        for kernel, wins in winners.items()
    }
    built = (record for record in records if record["artifacts"])
    kernels = [HostKernel.of(record, read, best.get(record["id"], ())) for record in built]
    files: dict[str, str] = {}
    for language in languages:
        files |= importlib.import_module(f"{__name__}.{language}").emit(kernels)
    return files
