"""Starting a compiler's worker. This imports little, so that it can run ahead of all else."""

from __future__ import annotations

import gc
import importlib
import os
import sys
import threading

from slangkit.core.processes import Process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from slangkit.core.warm import WarmExecutor

WORKER = "compiler"
#: Slang makes and frees small objects by the million. With these settings glibc keeps them at
#: hand, which saves a tenth of a compile. Other C libraries ignore the variable.
_TUNABLES = {"tcache_count": 4096, "trim_threshold": 1 << 28, "top_pad": 1 << 24, "hugetlb": 1}
#: A large block too then comes from the heap, and is used again, which speeds Slang's start.
_TUNABLES["mmap_threshold"] = 1 << 25
ALLOCATOR = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{k}={v}" for k, v in _TUNABLES.items())}
#: What a compile for the default targets imports once Slang has given its SPIR-V.
_WRITERS = (
    "compiler.wgsl_rules",
    "interface.wgsl.ours",
    "writers.wgsl.lower",
    "writers.cuda.lower",
)
#: Slang calls back for each file, and each time waits this long for a thread that imports.
_SWITCH_SECONDS = 0.0005


def with_compiler_started() -> WarmExecutor:
    """An executor whose first compiler is already loading Slang."""
    process = Process({**os.environ, **ALLOCATOR})  # It starts while the rest is imported.
    from slangkit.core.warm import WarmExecutor
    from slangkit.core.workers import Worker

    executor = WarmExecutor()
    executor.spares[WORKER] = Worker(WORKER, ALLOCATOR)
    executor.spares[WORKER].begin(process, _load)
    return executor


def _load() -> None:
    """Slang runs without holding Python's lock, so the imports run beside it.

    The driver's go with its start. The writers' may go on into the first compile.
    """
    from slangkit.core import heap

    has_driver, usual_switch = threading.Event(), sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.disable()  # Imports make many objects and no garbage.
    heap.use_huge_pages(clears_ahead=True)
    from slangkit.compiler.library import library

    def import_all() -> None:
        try:
            importlib.import_module("slangkit.compiler.driver")
            has_driver.set()
            for name in _WRITERS:
                importlib.import_module(f"slangkit.{name}")
        finally:
            has_driver.set()
            sys.setswitchinterval(usual_switch)
            gc.freeze()
            gc.enable()

    threading.Thread(target=import_all).start()
    try:
        library()
    finally:
        has_driver.wait()
