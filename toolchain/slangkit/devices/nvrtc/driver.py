"""The outcome of a call of the CUDA driver."""

from __future__ import annotations

from typing import Any

from slangkit.core.findings import unsupported

#: What the driver answers to a request that is too much for the card. Its context lives on.
_REFUSALS = ("OUT_OF_MEMORY", "OUT_OF_RESOURCES", "INVALID_VALUE", "INVALID_CLUSTER_SIZE")


def checked(result: tuple[Any, ...], doing: str) -> Any:
    """A driver call's value. Each call returns its status first."""
    status, *values = result
    if status == 0:
        return values[0] if len(values) == 1 else values
    message = f"the CUDA driver could not {doing}: {status.name}"
    if status.name.endswith(_REFUSALS):
        raise unsupported(message)
    raise SystemExit(f"{message}; `-d sim` shows the line of a bad access")
