"""A compute kernel's SPIR-V to WGSL.

Slang's own WGSL cannot express push constants, buffer heaps or most atomics. In SPIR-V it no
longer matters how the source spelt them, and every layout is already the one that Vulkan uses.

The passes of `writers.structured` make one function of it. Then:

    capacity    refuses what WGSL cannot hold          resources   bindings and the arena
    writer      the statements                         draft       the text so far
"""

from __future__ import annotations

import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from slangkit.core.findings import Finding, Location, unsupported
from slangkit.interface.model import Interface
from slangkit.interface.wgsl.features import number_features
from slangkit.spirv.module import Module
from slangkit.spirv.names import LOCAL_SIZE_ID
from slangkit.writers.structured import barriers, jumps, nesting, tables
from slangkit.writers.structured.pointers import Pointers
from slangkit.writers.structured.structure import structure
from slangkit.writers.structured.tree import Symbols
from slangkit.writers.wgsl import capacity
from slangkit.writers.wgsl.constants import Constants, derived
from slangkit.writers.wgsl.draft import INDENT, Draft
from slangkit.writers.wgsl.expressions import Expr, as_index, spell, u32
from slangkit.writers.wgsl.resources import Resources
from slangkit.writers.wgsl.writer import Writer

#: Constructs that surely fit in WGSL's levels, with room for those that barriers add.
_MOST_NESTING = 32
#: Python frames for the 1,023 levels of control flow that SPIR-V allows.
_FRAMES = 10_000
_NAME = re.compile(r"\.?\w+")
_DIRECTIVES = {
    "f16": ["enable f16;"],
    # As in Vulkan, the lanes that take part are those that got there.
    "subgroups": ["enable subgroups;", "diagnostic(off, subgroup_uniformity);"],
    "subgroup-size-control": ["enable subgroup_size_control;"],
}


@dataclass(frozen=True)
class Lowered:
    text: str
    interface: Interface
    #: The source of each line of `text`.
    lines: tuple[Location | None, ...]
    warnings: tuple[Finding, ...] = ()


def lower(module: Module, interface: Interface) -> Lowered:
    """The WGSL for a SPIR-V artifact. Raises `unsupported` at what WebGPU cannot express."""
    named = [entry for entry in module.entry_points if entry.name == interface.entry]
    entry = (named or module.entry_points)[0].function
    symbols = Symbols(module, "WGSL")
    out = Draft(symbols)
    try:
        with _deep_stack():
            return _lower(out, entry, interface)
    except RecursionError:
        message = "the kernel nests too deeply for WGSL"
        raise unsupported(message, out.location or symbols.location, capacity.WAY_OUT) from None
    except (LookupError, ValueError, TypeError, ArithmeticError, struct.error) as error:
        # SPIR-V can hold anything, through `spirv_asm`. What we did not foresee costs this target.
        message = f"the WGSL writer has no rule for this ({type(error).__name__}: {error})"
        hint = f"write it another way, or {capacity.WAY_OUT}"
        raise unsupported(message, out.location or symbols.location, hint) from error


@contextmanager
def _deep_stack() -> Iterator[None]:
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


def _lower(out: Draft, entry: int, interface: Interface) -> Lowered:
    symbols = out.symbols
    body = jumps.legalize(symbols, structure(symbols, entry))
    body = derived(symbols, body) + nesting.flatten(symbols, body, _MOST_NESTING)
    capacity.check_values(symbols, body)
    pointers = Pointers(symbols, body)
    if (with_shared_tables := tables.share(symbols, body, pointers)) is not body:
        body, pointers = with_shared_tables, Pointers(symbols, with_shared_tables)
    constants = Constants(out, interface.specialization)
    resources = Resources(out, constants, pointers, body, interface)
    body = barriers.make_uniform(symbols, body, pointers, resources.surroundings())
    Writer(out, constants, pointers, resources).write(body)
    sizes = [u32(size) for size in interface.workgroup_size]
    for mode in symbols.module.execution_modes:
        if mode.args[:2] == (entry, LOCAL_SIZE_ID):
            sizes = [as_index(constants.size(size)) for size in mode.args[2:]]
    texts = [size.text if size.value is None else str(size.value) for size in sizes]
    attributes = f"@compute @workgroup_size({', '.join(texts)})"
    subgroup_size = _subgroup_size(out, interface, sizes[0])
    if subgroup_size:
        attributes += f" @subgroup_size({subgroup_size})"
    return _assemble(out, resources, attributes, subgroup_size)


def _subgroup_size(out: Draft, interface: Interface, width: Expr) -> int | None:
    """The size to require of WebGPU: the source's, if the kernel can tell and WGSL can ask."""
    wanted = interface.subgroup_size
    if wanted is None or not out.subgroup_uses:
        return None
    if width.value is not None and width.value % wanted == 0:
        return wanted
    message = (
        f"the WGSL may run with subgroups of any size: WGSL can require {wanted} lanes only of a "
        "workgroup whose x is a fixed multiple of that"
    )
    hint = f"make numthreads' x a multiple of {wanted}, or {capacity.WAY_OUT}"
    finding = Finding("unsupported", message, out.subgroup_uses[0], hint, severity="warning")
    out.warnings.append(finding)
    return None


def _assemble(
    out: Draft, resources: Resources, attributes: str, subgroup_size: int | None
) -> Lowered:
    code = "\n".join([*out.prologue, *(text for text, _ in out.lines)])
    # A pipeline's automatic layout has only what the code names.
    named = set(_NAME.findall(code))
    unnamed = [f"_ = &{name};" for name in resources.bound_names if name not in named]
    parameters = ", ".join(
        f"@builtin({built_in}) {value.text}: {spell(value.dtype, value.lanes)}"
        for built_in, value in out.parameters.items()
    )
    opening = [attributes, f"fn main({parameters}) {{"]
    opening += [INDENT + line for line in (*unnamed, *out.prologue)]
    parts = [*out.structs, "\n".join(out.declarations), *out.helpers.values(), "\n".join(opening)]
    head = "\n\n".join(filter(None, parts))
    features = number_features(named.union(_NAME.findall(head)))
    features += ("subgroups",) if out.subgroup_uses else ()
    features += ("subgroup-size-control",) if subgroup_size else ()
    if directives := [line for name in features for line in _DIRECTIVES.get(name, ())]:
        head = "\n".join(directives) + "\n\n" + head
    text = "\n".join([head, *(line for line, _ in out.lines), "}\n"])
    lines = (*[None] * (head.count("\n") + 1), *(place for _, place in out.lines), None)
    shared = resources.shared_bytes + 16 * "".join(out.helpers.values()).count("var<workgroup>")
    interface = replace(
        resources.interface,
        entry="main",
        features=features,
        shared_bytes=shared,
        limits={},
        subgroup_size=subgroup_size,
    )
    return Lowered(text, interface, lines, tuple(out.warnings))
