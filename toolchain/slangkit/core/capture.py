"""What a C library prints, for the calls that give their answer in no other way."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def printed_by(call: Callable[[], T], descriptor: int) -> tuple[T, str]:
    """The call's value, and what it wrote to this descriptor.

    The text goes through a pipe, because a file on a full disk would lose it in silence.
    """
    reading, writing = os.pipe()
    saved = os.dup(descriptor)
    with open(reading, "rb") as pipe, ThreadPoolExecutor(1) as reader:
        printed = reader.submit(pipe.read)
        os.dup2(writing, descriptor)
        os.close(writing)
        try:
            value = call()
        finally:
            os.dup2(saved, descriptor)
            os.close(saved)
        return value, printed.result().decode(errors="replace").replace("\r\n", "\n")
