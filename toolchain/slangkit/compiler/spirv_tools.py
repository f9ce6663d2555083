"""The SPIR-V validator and disassembler that come with Slang. Use them from a worker."""

from __future__ import annotations

import ctypes
import os
import tempfile
from functools import cache

from slangkit.compiler.installation import find
from slangkit.core.findings import Finding, compile_error


@cache
def _tools() -> ctypes.CDLL | None:
    path = find().spirv_tools
    return ctypes.CDLL(path) if path else None


def validate(code: bytes) -> tuple[Finding, ...] | None:
    """The validator's objections; None if this Slang has no validator."""
    if (tools := _tools()) is None:
        return None
    check = tools.glslang_validateSPIRV
    check.restype, check.argtypes = ctypes.c_bool, (ctypes.c_char_p, ctypes.c_uint32)
    # It gives its reasons only on standard error.
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            valid = check(code, len(code) // 4)
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        log.seek(0)
        reason = " ".join(log.read().decode(errors="replace").split())
    if valid:
        return ()
    return (Finding("compile", f"invalid SPIR-V: {reason.split(': ', 2)[-1][:600]}"),)


def disassemble(code: bytes) -> str:
    if (tools := _tools()) is None:
        raise compile_error("this Slang release has no SPIR-V disassembler")
    text = ctypes.c_char_p()
    tools.glslang_disassembleSPIRVWithResult(code, len(code) // 4, ctypes.byref(text))
    return (text.value or b"").decode(errors="replace")
