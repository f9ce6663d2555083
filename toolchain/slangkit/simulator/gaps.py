"""What the simulator cannot do ends as an `unsupported` finding at the user's line."""

from __future__ import annotations

import struct

from slangkit.core.findings import Finding, SlangkitError
from slangkit.simulator.events import Site

#: What Python and NumPy raise when a handler meets operands that it was not written for.
UNFORESEEN = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    StopIteration,
    TypeError,
    ValueError,
    struct.error,
)


def lacking(what: str, site: Site) -> SlangkitError:
    message, hint = f"the simulator lacks {what}", "run this kernel on another device"
    return SlangkitError(Finding("unsupported", message, site.location, hint, site.notes))


def failed(op: str, site: Site, error: Exception) -> SlangkitError:
    name = op if " " in op else f"Op{op}"
    return lacking(f"{name} as it is used here ({type(error).__name__}: {error})", site)
