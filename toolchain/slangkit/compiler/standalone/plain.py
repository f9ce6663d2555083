"""What slangc's command line can ask for beyond our own targets. It is Slang's work, unchanged."""

from __future__ import annotations

import os

from slangkit.compiler.products import Entry, Product
from slangkit.compiler.translate import Chosen, Translation
from slangkit.core.findings import Finding, compile_error


def make(translation: Translation, mode: str, chosen: Chosen) -> Entry:
    target = translation.request.targets[-1]
    if mode == "-emit-ir":
        name = os.path.splitext(translation.sources.main)[0] + ".slang-module"
        with translation.call("-o", name) as invocation:
            translation.hear(invocation)
            return _entry(invocation.module())
    with translation.generate_plain(chosen, target, generates=not mode) as invocation:
        translation.hear(invocation)
        if mode:
            return _entry(invocation.reflection_json() if mode == "-reflection-json" else b"")
        code = invocation.entry_code() if len(chosen) == 1 else invocation.code(0)
    if not code:
        raise compile_error(f"Slang gave no {target} code")
    return _entry(code)


def several_in_wgsl(translation: Translation, chosen: Chosen) -> Entry:
    """Our writer makes a module of one entry point, and slangc's users expect one of them all."""
    message = "WGSL of several entry points is Slang's own, and no validator has checked it"
    hint = "give each -entry its own -o for slangkit's"
    translation.findings.append(Finding("compile", message, None, hint, severity="warning"))
    return make(translation, "", chosen)


def _entry(data: bytes) -> Entry:
    return Entry("", "", {}, {}, None, {"plain": Product(body=data)})
