"""What a device offers, beyond the protocol, if it can work on other libraries' CUDA memory."""

from __future__ import annotations

from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class StreamDevice(Protocol):
    def borrow(self, address: int, size: int) -> Any:
        """An allocation over memory that the caller owns, and so never frees through the device."""

    def use_stream(self, handle: int | None) -> None:
        """Queue what follows on that stream, after all that is queued. None is the device's own."""
