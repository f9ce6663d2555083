"""A heap for a process that is about to load Slang.

Slang's start touches 200 MB, and with small pages the faults take as long as its own work.
"""

from __future__ import annotations

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _MADV_HUGEPAGE = -1, -4, 14
_HUGE_PAGE, _RESERVED = 2 << 20, 256 << 20


def use_huge_pages() -> None:
    """Grow the main thread's heap now, and ask for huge pages there. Only glibc obliges.

    Memory that is never touched costs nothing, and a refusal leaves the heap as it was.
    """
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "gnu_get_libc_version"):
        return
    libc.malloc.restype = ctypes.c_void_p
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 * _RESERVED)
    if block := libc.malloc(ctypes.c_size_t(_RESERVED)):
        start = ctypes.c_void_p(block + -block % _HUGE_PAGE)
        libc.madvise(start, ctypes.c_size_t(_RESERVED - _HUGE_PAGE), _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
