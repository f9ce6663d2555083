"""Starting a compiler's worker. This imports little, so that it can run ahead of all else."""

from __future__ import annotations

import gc
import importlib
import threading

from slangkit.core.warm import WarmExecutor
from slangkit.core.workers import Worker

WORKER = "compiler"
#: Slang makes and frees small objects by the million. With these settings glibc keeps them at
#: hand, which saves a tenth of a compile. Other C libraries ignore the variable.
_TUNABLES = {"tcache_count": 4096, "trim_threshold": 1 << 28, "top_pad": 1 << 24, "hugetlb": 1}
ALLOCATOR = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{k}={v}" for k, v in _TUNABLES.items())}
#: What a compile for the default targets imports.
_MODULES = (
    "compiler.driver",
    "compiler.wgsl_rules",
    "interface.wgsl.ours",
    "writers.wgsl.lower",
    "writers.cuda.lower",
)


def with_compiler_started() -> WarmExecutor:
    """An executor whose first compiler is already loading Slang."""
    executor = WarmExecutor()
    executor.spares[WORKER] = Worker(WORKER, ALLOCATOR)
    executor.spares[WORKER].begin(_load)
    return executor


def _load() -> None:
    """Slang starts without holding Python's lock, so the imports run beside it."""
    from slangkit.compiler.library import library

    def import_all() -> None:
        for name in _MODULES:
            importlib.import_module(f"slangkit.{name}")

    gc.disable()  # Imports make many objects and no garbage.
    imports = threading.Thread(target=import_all)
    imports.start()
    try:
        library()
    finally:
        imports.join()
        gc.freeze()
        gc.enable()
