"""The SPIR-V validator and disassembler that come with Slang. Use them from a worker."""

from __future__ import annotations

import ctypes
import re
import sys
from functools import cache

from slangkit.compiler.installation import find
from slangkit.core.findings import Finding, Location, compile_error
from slangkit.spirv.module import Module

#: Rules of Vulkan that Slang breaks for a right source, with the cause and a way out.
_EXPLAINED = {
    "VUID-CullDistance-CullDistance-04200": (
        "Slang writes invalid SPIR-V for an SV_CullDistance that is not an array",
        "keep all the distances in one array, such as `float cull[1] : SV_CullDistance`",
    ),
}
_VALIDATE_INPUT = (
    "import ctypes, sys; code = sys.stdin.buffer.read();"
    "ctypes.CDLL(sys.argv[1]).glslang_validateSPIRV(code, len(code) // 4)"
)


@cache
def _tools() -> ctypes.CDLL | None:
    path = find().spirv_tools
    return ctypes.CDLL(path) if path else None


def validate(code: bytes, with_lines: Module | None = None) -> tuple[Finding, ...] | None:
    """The validator's objections; None if this Slang has no validator.

    They are placed at the user's line if `with_lines` is the same module with its source lines.
    """
    if (tools := _tools()) is None:
        return None
    check = tools.glslang_validateSPIRV
    check.restype, check.argtypes = ctypes.c_bool, (ctypes.c_char_p, ctypes.c_uint32)
    return () if check(code, len(code) // 4) else (objection(_reasons(code), with_lines),)


def _reasons(code: bytes) -> str:
    """The validator gives them only on standard error, so a new process validates once more.

    On Windows its library holds on to the stream that it found when it was loaded.
    """
    import subprocess

    command = [sys.executable, "-I", "-S", "-c", _VALIDATE_INPUT, find().spirv_tools or ""]
    return subprocess.run(command, input=code, capture_output=True).stderr.decode(errors="replace")


def objection(said: str, with_lines: Module | None) -> Finding:
    """What spirv-val printed, as a finding."""
    reason = " ".join(said.split())
    place = _place(reason, with_lines) if with_lines else None
    for rule, (message, hint) in _EXPLAINED.items():
        if rule in reason:
            return Finding("compile", message, place, hint)
    return Finding("compile", f"invalid SPIR-V: {reason.split(': ', 2)[-1][:600]}", place)


def _place(reason: str, module: Module) -> Location | None:
    """The validator quotes the instruction, with its result as a number or as its name."""
    quoted = re.search(r"%(\w+) = Op(\w+)", reason)
    if quoted is None:
        return None
    result, op = quoted.groups()
    for instruction in module.instructions():
        labels = (str(instruction.id), module.names.get(instruction.id))
        if instruction.op == op and result in labels:
            return instruction.location
    return None


def disassemble(code: bytes) -> str:
    if (tools := _tools()) is None:
        raise compile_error("this Slang release has no SPIR-V disassembler")
    text = ctypes.c_char_p()
    tools.glslang_disassembleSPIRVWithResult(code, len(code) // 4, ctypes.byref(text))
    return (text.value or b"").decode(errors="replace")
