"""A kernel's CUDA: written from its SPIR-V where that can be done, and else by Slang's backend.

Both ways declare the same parameters, and the Interface is read from the text of either.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from slangkit.compiler import cuda_repairs, cuda_statements
from slangkit.compiler.lexer import closing, lex, location_at
from slangkit.compiler.mends.backward_steps import as_steps
from slangkit.compiler.products import Entry, Product
from slangkit.compiler.sources import Sources, files_in
from slangkit.core.findings import Location, SlangkitError, compile_error, errors, unsupported
from slangkit.interface.cuda.reflect import read_cuda
from slangkit.interface.model import Interface
from slangkit.spirv.module import Module

OURS, SLANGS = "slangkit", "slang"
#: The attribute that chooses between them.
ATTRIBUTE = "cuda_writer"
NO_SPIRV = "it has no valid SPIR-V"
_OWN_CODE = (
    *("__intrinsic_asm", "__requirePrelude", "__target_intrinsic", "__specialized_for_target"),
    *("__extern_cpp", "CudaDeviceExport", "CudaKernel", "CudaHost", "TorchEntryPoint"),
)
_HINTS = re.compile("|".join([*_OWN_CODE, "__target_switch"]))
_ROW_MAJOR = re.compile("row[-_]major")
_CUDA_CASE = re.compile(r"_?cuda(_.*)?")


class Ways(NamedTuple):
    """What one call of Slang offers for an entry point's CUDA."""

    #: Its parameters as reflection lays them out for CUDA.
    declared: Callable[[], Interface]
    #: The text of Slang's backend, and that reflection. It may take another call.
    by_slang: Callable[[], tuple[bytes, Interface]]
    #: Why Slang's backend must write it, if that is known already.
    reason: str = ""


class Written(NamedTuple):
    text: str
    interface: Interface
    #: Why Slang's backend wrote it. It is empty if slangkit did.
    reason: str = ""


def write(
    ways: Ways, module: Module | None, spirv: Product | None, entry: Entry, sources: Sources
) -> Written:
    choice = entry.attributes.get(ATTRIBUTE)
    if choice not in (None, OURS, SLANGS):
        message = f'the attribute {ATTRIBUTE} must be "{OURS}" or "{SLANGS}", not {choice!r}'
        raise compile_error(message, entry.location(ATTRIBUTE))
    reason = "it asks for that" if choice == SLANGS else ways.reason
    if not reason and entry.stage != "compute":
        reason = f"it is a {entry.stage} shader"
    if not reason and choice is None:
        reason = _own_code(sources)
    if not reason and module and spirv and spirv.sha256 and not _is_refused(spirv):
        try:
            return _ours(module, spirv.interface, ways.declared(), is_aligned=choice == OURS)
        except SlangkitError as error:
            (first, *_) = error.findings
            reason = first.message + _at(first.location)
    reason = reason or NO_SPIRV
    if choice == OURS:
        hint = f"remove [{ATTRIBUTE}], and Slang's backend writes it"
        raise compile_error(f"slangkit cannot write its CUDA: {reason}", entry.location(), hint)
    written = _slangs(*ways.by_slang(), sources)
    if spirv and spirv.sha256:
        _refuse_texel_buffers(spirv.interface, entry, sources)
    return written._replace(reason=reason)


def _refuse_texel_buffers(spirv: Interface, entry: Entry, sources: Sources) -> None:
    """Slang's CUDA ends a function at a store to one, and leaves no sign of that in its text."""
    if any("__target_switch" in text for text in sources.texts.values()):
        return  # CUDA may take another way than SPIR-V.
    for binding in spirv.bindings:
        if binding.used and binding.descriptor == "storage-texel-buffer":
            raise unsupported(
                f"Slang's CUDA leaves out the stores to the texel buffer '{binding.name}'",
                entry.location(),
                "use an RWStructuredBuffer, or leave cuda out of this kernel's `targets`",
            )


def _at(place: Location | None) -> str:
    return f" ({place.file}:{place.line})" if place else ""


def _is_refused(spirv: Product) -> bool:
    return any(errors(findings) for findings in spirv.checks.values())


def _own_code(sources: Sources) -> str:
    """Where the sources have code for CUDA alone, which their SPIR-V would not hold."""
    if not set(files_in(sources.inputs)) <= sources.texts.keys():
        return "it imports a precompiled module, which may have CUDA code of its own"
    for name, text in sources.texts.items():
        if _HINTS.search(text) and (start := _first_own_token(text)) is not None:
            return "it has CUDA code of its own" + _at(location_at(name, text, start))
    return ""


def _first_own_token(text: str) -> int | None:
    tokens, index = lex(text), 0
    while index < len(tokens) - 1:
        if tokens[index].text in _OWN_CODE:
            return tokens[index].start
        if tokens[index].text == "__target_switch":
            end = closing(tokens, index + 1)
            if any(_CUDA_CASE.fullmatch(token.text) for token in tokens[index:end]):
                return tokens[index].start
            # With no case for CUDA, it differs from SPIR-V only if that has a case.
            if any("spirv" in token.text for token in tokens[index:end]):
                return tokens[index].start
            index = end
        index += 1
    return None


def _ours(module: Module, spirv: Interface, declared: Interface, is_aligned: bool) -> Written:
    from slangkit.writers.cuda.lower import lower

    prelude, own, declared = lower(as_steps(module), spirv, declared, is_aligned)
    return Written(prelude + own, read_cuda(own, declared))


def _slangs(code: bytes, declared: Interface, sources: Sources) -> Written:
    if not code:
        raise compile_error("Slang gave no cuda code")
    text = code.decode()
    own = text[max(0, text.find("\n#line ")) :]
    interface = replace(declared, entry=renamed(declared.entry, own))
    if interface.stage == "compute" and f" {interface.entry}(" not in own:
        raise compile_error(
            "Slang wrote no CUDA kernel", hint='add [shader("compute")] to the entry point'
        )
    interface = read_cuda(own, interface)
    texts = [*sources.texts.values(), *sources.unit.flags]
    cuda_statements.refuse_unpacked_arrays(own, any(map(_ROW_MAJOR.search, texts)))
    return Written(cuda_repairs.repair(text, interface, sources.texts.values()), interface)


def renamed(entry: str, text: str) -> str:
    """C++ keeps the name `main` for itself, so Slang gives that entry point another."""
    found = re.search(r"\b(main_\d+)\(", text) if entry == "main" else None
    return found[1] if found else entry
