"""A heap for a process that is about to load Slang.

Slang's start touches 200 MB, and with small pages the faults take as long as its own work.
"""

from __future__ import annotations

import ctypes
import sys
import threading

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _MADV_HUGEPAGE, _MADV_POPULATE_WRITE = -1, -4, 14, 23
_HUGE_PAGE, _RESERVED = 2 << 20, 256 << 20
#: A little less than Slang's start takes, and how much of it is asked for at a time.
_CLEARED, _STEP = 160 << 20, 8 << 20


def use_huge_pages(clears_ahead: bool = False) -> None:
    """Grow the main thread's heap now, and ask for huge pages there. Only glibc obliges.

    Memory that is never touched costs nothing, and a refusal leaves the heap as it was. With
    `clears_ahead`, another thread has the system clear the pages, which is up to half of the start.
    """
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "gnu_get_libc_version"):
        return
    libc.malloc.restype = ctypes.c_void_p
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 * _RESERVED)
    if block := libc.malloc(ctypes.c_size_t(_RESERVED)):
        start = block + -block % _HUGE_PAGE
        libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        libc.madvise(start, _RESERVED - _HUGE_PAGE, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
        if clears_ahead:
            threading.Thread(target=_clear, args=(libc, start)).start()


def _clear(libc: ctypes.CDLL, start: int) -> None:
    """From the far end, to meet Slang halfway. A page that is in use is left as it is."""
    for offset in reversed(range(0, _CLEARED, _STEP)):
        libc.madvise(start + offset, _STEP, _MADV_POPULATE_WRITE)
