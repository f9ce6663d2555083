"""A compute kernel's SPIR-V to CUDA that a host launches as it launches Slang's.

The passes of `writers.structured` make one function of it. Then:

    masks       the lanes of each warp operation   parameters  the structs that a host fills
    writer      the statements                     memory      from SPIR-V's places to C++'s
    operations  what only computes                 helpers     the definitions that the code calls
"""

from __future__ import annotations

import struct
from dataclasses import replace
from typing import NamedTuple

from slangkit.core.findings import Location
from slangkit.interface.model import WIDEST_ACCESS, Binding, Interface
from slangkit.spirv.module import Module
from slangkit.spirv.names import LOCAL_SIZE_ID
from slangkit.writers.cuda import helpers, masks, shared_memory
from slangkit.writers.cuda.draft import INDENT, CudaDraft
from slangkit.writers.cuda.images import UNCOUNTED
from slangkit.writers.cuda.names import entry_name
from slangkit.writers.cuda.parameters import GLOBALS, CudaParameters, as_passed
from slangkit.writers.cuda.values import quoted
from slangkit.writers.cuda.writer import CudaWriter
from slangkit.writers.structured import jumps
from slangkit.writers.structured.structure import deep_stack, structure
from slangkit.writers.structured.tree import Symbols


class LoweredCuda(NamedTuple):
    #: The helpers that the rest needs.
    prelude: str
    #: The structs, `SLANG_globalParams` and the kernel.
    own: str
    #: The declared interface, with what the code adds to it. Its offsets are still to be read.
    declared: Interface


def lower(module: Module, spirv: Interface, cuda: Interface, is_aligned: bool) -> LoweredCuda:
    """`cuda` is what reflection declares for CUDA. What the writer lacks is `unsupported`.

    With `is_aligned`, hosts must bind byte-address buffers at multiples of the widest access.
    """
    entry = entry_name(cuda.entry)
    bindings = tuple(_with_alignment(one, spirv, is_aligned) for one in cuda.bindings)
    cuda = replace(as_passed(cuda), entry=entry, bindings=bindings)
    out = CudaDraft(Symbols(module, "the CUDA writer", prints=True), entry, spirv.workgroup_size)
    try:
        with deep_stack():
            parameters, declared = _write(out, spirv, cuda)
    except (LookupError, ValueError, TypeError, RecursionError, struct.error) as error:
        # SPIR-V can hold anything, through `spirv_asm`.
        raise out.refuse(f"a rule for this ({type(error).__name__}: {error})") from error
    parts = list(out.structs)
    if parameters.struct:
        parts.append(f'extern "C" {{ __constant__ {parameters.struct} {GLOBALS}; }}')
    sizes = zip("xyz", out.size, strict=True)
    bounds = [f"__builtin_assume(threadIdx.{axis} < {size});" for axis, size in sizes if size > 1]
    kernel = [f'extern "C" __global__ void {entry}({", ".join(parameters.signature)})', "{"]
    kernel += [INDENT + line for line in (*bounds, *out.prologue)]
    code = "\n".join([*parts, *kernel, *(line for line, _ in out.lines)])
    if UNCOUNTED.text in code:
        raise out.refuse("a way to count an image's layers or levels")
    own = "\n\n".join([*parts, "\n".join([*kernel, *_with_places(out.lines), "}\n"])])
    return LoweredCuda(helpers.needed_by(code) + "\n\n", own, declared)


def _with_alignment(binding: Binding, spirv: Interface, is_aligned: bool) -> Binding:
    """Reading the text raises a structured buffer's to that of its element."""
    if binding.descriptor != "storage-buffer":
        return binding
    if binding.type is not None:
        return replace(binding, alignment=1)
    if is_aligned:
        return binding
    features = set(spirv.features)
    has_wide_atomics = "i64-atomics" in features or {"f64", "float-atomics"} <= features
    return replace(binding, alignment=8 if has_wide_atomics else 4)


def _write(out: CudaDraft, spirv: Interface, cuda: Interface) -> tuple[CudaParameters, Interface]:
    symbols = out.symbols
    (entry,) = symbols.module.entry_points
    for mode in symbols.module.execution_modes:
        if mode.args[1] == LOCAL_SIZE_ID and None in map(symbols.known, mode.args[2:]):
            raise out.refuse("workgroups whose size is a specialization constant")
    if any(binding.implicit == "heap" for binding in spirv.bindings):
        raise out.refuse("descriptor handles")
    parameters = CudaParameters(out, cuda)
    body = masks.count_lanes(symbols, jumps.legalize(symbols, structure(symbols, entry.function)))
    writer = CudaWriter(out, parameters, spirv, cuda, body)
    writer.write(body)
    bindings = tuple(map(writer.images.described, cuda.bindings))
    if "cooperative-matrix" in spirv.features:  # A fragment moves several elements at once.
        bindings = tuple(replace(one, alignment=WIDEST_ACCESS) for one in bindings)
    dynamic = shared_memory.declare(out)
    return parameters, replace(cuda, bindings=bindings, dynamic_shared_bytes=dynamic)


def _with_places(lines: list[tuple[str, Location | None]]) -> list[str]:
    """A `#line` wherever the source's line changes."""
    result: list[str] = []
    file, number = "", 0
    for text, place in lines:
        follows_on = text.lstrip().startswith("}") or (result and "#pragma" in result[-1])
        if place and place.line and not follows_on and (place.file, place.line) != (file, number):
            name = f" {quoted(place.file)}" if place.file != file else ""
            result.append(f"#line {place.line}{name}")
            file, number = place.file, place.line
        result.append(text)
    return result
