"""Host bindings. Each language's module has `emit(kernels)`, which gives files' text by name."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from slangkit.build.emit.model import Best, HostKernel


def emit(
    languages: Sequence[str],
    best: Mapping[str, tuple[Best, ...]],
    records: Sequence[Mapping[str, Any]],
    read: Callable[[str], bytes],
) -> dict[str, str]:
    """`best` holds tuning's results by kernel id."""
    built = (record for record in records if record["artifacts"])
    kernels = [HostKernel.of(record, read, best.get(record["id"], ())) for record in built]
    files: dict[str, str] = {}
    for language in languages:
        files |= importlib.import_module(f"{__name__}.{language}").emit(kernels)
    return files
