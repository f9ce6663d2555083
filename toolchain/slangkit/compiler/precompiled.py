"""Precompiled modules, which Slang prefers to their sources and loads without a check.

A stale one would give old code in silence, and another version's crashes the compiler. So a
module is used only where its source cannot be, and one that differs from its source is named.
"""

from __future__ import annotations

import re

from slangkit.compiler.library import library
from slangkit.compiler.sources import PRECOMPILED, PROJECT, Sources
from slangkit.core.findings import Finding, Location, compile_error

#: The chunk of code, which follows a header of paths and of a digest that covers the options.
_CODE = re.compile(rb"LIST....ir  ", re.DOTALL)
_VERSION = re.compile(rb"20\d\d\.\d[ -~]*")
#: The compiler's version is the first text in that chunk.
_VERSION_WITHIN = 256
_HINT = "precompile it again, as with `slangkitc NAME.slang -o NAME.slang-module`, or remove it"


def admit(sources: Sources) -> bool:
    """Settle the modules that the last compile met. True if Slang is to have one of them."""
    pending = [name for name in sources.met if name not in sources.admitted]
    for name in pending:
        sources.admitted[name] = _is_to_be_used(sources, name)
    return any(sources.admitted[name] for name in pending)


def _is_to_be_used(sources: Sources, name: str) -> bool:
    importer, sought = sources.met[name]
    sought = sought.removesuffix(PRECOMPILED) + ".slang"
    source = sources.find(importer, sought, sources.folders())
    data = sources.contents(name)

    def warn(message: str) -> None:
        finding = Finding("compile", message, Location(name), _HINT, severity="warning")
        sources.warnings.append(finding)

    if fault := _fault(data):
        if source is None:
            raise compile_error(f"this precompiled module {fault}", Location(name), _HINT)
        warn(f"this precompiled module {fault}; {source} is used instead")
        return False
    if source is None:
        return True
    fresh = _precompiled(sources, source)
    if not fresh:
        warn(f"this precompiled module is used, and may be stale: {source} does not compile here")
        return True
    # With debug information the code holds paths, which differ, and the source's very text.
    if _code(data) == _code(fresh) or sources.contents(source) in data:
        return False
    stale = "this precompiled module is stale, or was made with other options"
    # A file that is found only by its name comes after the module, and may be another's.
    if sources.find(importer, sought, [f for f in sources.folders() if f != PROJECT]) != source:
        warn(f"{stale}, if its source is {source}; it is used all the same")
        return True
    warn(f"{stale}; {source} is used instead")
    return False


def _fault(data: bytes) -> str:
    """Why this compiler cannot load it, or "" if it can."""
    is_whole = data[:4] == b"RIFF" and int.from_bytes(data[4:8], "little") + 8 <= len(data)
    if not is_whole:
        return "is damaged"
    ours = library().version
    start = _code(data)[:_VERSION_WITHIN]
    if ours.encode() + b"\0" in start:
        return ""
    found = _VERSION.search(start)
    theirs = f"Slang {found[0].decode()}" if found else "another Slang"
    return f"is from {theirs}, and the compiler is {ours}"


def _code(data: bytes) -> bytes:
    found = _CODE.search(data)
    return data[found.start() :] if found else b""


def _precompiled(sources: Sources, source: str) -> bytes:
    """What the source gives with the unit's macros and folders; nothing if it does not compile."""
    paths = [flag for flag in sources.unit.flags if flag[:2] in ("-D", "-I") and flag[2:]]
    settings = [word for word in sources.arguments()[:-1] if word[:2] in ("-D", "-I")]
    arguments = [*settings, *paths, source, "-o", source + "-module"]
    with library().request(arguments, sources.with_overlay(str)) as invocation:
        return invocation.module() if invocation.ok else b""
