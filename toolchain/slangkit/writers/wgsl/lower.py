"""A compute, vertex or fragment shader's SPIR-V to WGSL.

Slang's own WGSL cannot express push constants, buffer heaps or most atomics. In SPIR-V it no
longer matters how the source spelt them, and every layout is already the one that Vulkan uses.

The passes of `writers.structured` make one function of it. Then:

    capacity    refuses what WGSL cannot hold          resources   bindings and the arena
    places      groups, bindings and layouts           textures    their inferred types
    stages      inputs and outputs                     images      operations on textures
    writer      the statements                         draft       the text so far
"""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, replace

from slangkit.core.findings import Finding, Location, SlangkitError, unsupported
from slangkit.interface.model import Interface
from slangkit.interface.wgsl.features import number_features
from slangkit.spirv.module import EntryPoint, Module
from slangkit.spirv.names import EXECUTION_MODES, LOCAL_SIZE_ID
from slangkit.writers.structured import barriers, discards, handoffs, jumps, nesting, tables
from slangkit.writers.structured.pointers import Pointers
from slangkit.writers.structured.structure import deep_stack, structure
from slangkit.writers.structured.tree import BARRIERS, Body, Op, Symbols
from slangkit.writers.wgsl import capacity
from slangkit.writers.wgsl.constants import WgslConstants, derived
from slangkit.writers.wgsl.draft import INDENT, WgslDraft
from slangkit.writers.wgsl.expressions import Expr, as_index, spell, u32
from slangkit.writers.wgsl.images import all_resident
from slangkit.writers.wgsl.places import SlangRules
from slangkit.writers.wgsl.resources import WgslResources
from slangkit.writers.wgsl.stages import Stage
from slangkit.writers.wgsl.writer import WgslWriter

#: Constructs that surely fit in WGSL's levels, with room for those that barriers add.
_MOST_NESTING = 32
_NAME = re.compile(r"\.?\w+")
_DIRECTIVES = {
    "f16": ["enable f16;"],
    # As in Vulkan, the lanes that take part are those that got there.
    "subgroups": ["enable subgroups;", "diagnostic(off, subgroup_uniformity);"],
    "subgroup-size-control": ["enable subgroup_size_control;"],
    "clip-distances": ["enable clip_distances;"],
    "dual-source-blending": ["enable dual_source_blending;"],
    "primitive-index": ["enable primitive_index;"],
}
#: As in Vulkan, a derivative is right if its whole quad got there, which need not be provable.
_ANY_DERIVATIVES = "diagnostic(off, derivative_uniformity);"
_STAGES = ("compute", "vertex", "fragment")


@dataclass(frozen=True)
class LoweredWgsl:
    text: str
    interface: Interface
    #: The source of each line of `text`.
    lines: tuple[Location | None, ...]
    warnings: tuple[Finding, ...] = ()


def lower(module: Module, interface: Interface, rules: SlangRules | None = None) -> LoweredWgsl:
    """The WGSL for a SPIR-V artifact. Raises `unsupported` at what WebGPU cannot express."""
    if interface.stage not in _STAGES:
        hint = f"do this work in a compute pass, or {capacity.WAY_OUT}"
        raise unsupported(f"WebGPU has no {interface.stage} stage", hint=hint)
    named = [entry for entry in module.entry_points if entry.name == interface.entry]
    entry = (named or module.entry_points)[0]
    symbols = Symbols(module, "WGSL")
    out = WgslDraft(symbols, interface.stage)
    try:
        with deep_stack():
            return _lower(out, entry, interface, rules)
    except RecursionError:
        message = "the kernel nests too deeply for WGSL"
        raise unsupported(message, out.location or symbols.location, capacity.WAY_OUT) from None
    except (LookupError, ValueError, TypeError, ArithmeticError, struct.error) as error:
        # SPIR-V can hold anything, through `spirv_asm`. What we did not foresee costs this target.
        message = f"the WGSL writer has no rule for this ({type(error).__name__}: {error})"
        hint = f"write it another way, or {capacity.WAY_OUT}"
        raise unsupported(message, out.location or symbols.location, hint) from error


def _lower(
    out: WgslDraft, entry: EntryPoint, interface: Interface, rules: SlangRules | None
) -> LoweredWgsl:
    symbols = out.symbols
    name = rules.entry if rules and out.names.keep(rules.entry) else "main"
    body, pointers = _one_function(symbols, entry)
    constants = WgslConstants(out, interface.specialization)
    resources = WgslResources(out, constants, pointers, body, interface, rules)
    if release := handoffs.first_release(symbols, body, pointers, resources.coherent):
        raise _unordered(release)
    stage = Stage(out, pointers, body, bool(rules and rules.inverts_y))
    if out.stage == "compute":
        body = barriers.make_uniform(symbols, body, pointers, resources.surroundings())
    else:
        stage.declare(entry.interface)
    WgslWriter(out, constants, pointers, resources, stage).write(body)
    attributes, subgroup_size = f"@{out.stage}", None
    if out.stage == "compute":
        sizes = _workgroup_size(out, constants, entry, interface)
        texts = [size.text if size.value is None else str(size.value) for size in sizes]
        attributes += f" @workgroup_size({', '.join(texts)})"
        if subgroup_size := _subgroup_size(out, interface, sizes[0]):
            attributes += f" @subgroup_size({subgroup_size})"
            out.features.add("subgroup-size-control")
    _warn_of_late_tests(out, resources.interface)
    _warn_of_precise(out)
    interface = replace(resources.interface, entry=name, subgroup_size=subgroup_size)
    interface = replace(interface, shared_bytes=resources.shared_bytes)
    return _assemble(out, interface, attributes, stage.result_type)


def _one_function(symbols: Symbols, entry: EntryPoint) -> tuple[Body, Pointers]:
    body = all_resident(symbols, structure(symbols, entry.function))
    body = jumps.legalize(symbols, discards.go_on(symbols, body))
    body = derived(symbols, body) + nesting.flatten(symbols, body, _MOST_NESTING)
    capacity.check_values(symbols, body)
    pointers = Pointers(symbols, body)
    with_shared_tables = tables.share(symbols, body, pointers)
    if with_shared_tables is body:
        return body, pointers
    return with_shared_tables, Pointers(symbols, with_shared_tables)


def _unordered(release: Op) -> SlangkitError:
    if release.name in BARRIERS:
        message = "WGSL has no fence that orders memory between workgroups"
        return unsupported(message, release.location, "split the kernel into two dispatches")
    message = "WGSL's atomics are relaxed, so this one cannot hand over what was written before it"
    hint = "use a barrier within a workgroup, and two dispatches between workgroups"
    return unsupported(message, release.location, hint)


def _workgroup_size(
    out: WgslDraft, constants: WgslConstants, entry: EntryPoint, interface: Interface
) -> list[Expr]:
    for mode in out.symbols.module.execution_modes:
        if mode.args[:2] == (entry.function, LOCAL_SIZE_ID):
            return [as_index(constants.size(size)) for size in mode.args[2:]]
    return [u32(size) for size in interface.workgroup_size]


def _warn_of_late_tests(out: WgslDraft, interface: Interface) -> None:
    modes = [EXECUTION_MODES.get(mode.args[1]) for mode in out.symbols.module.execution_modes]
    if "EarlyFragmentTests" in modes and any(b.used and b.writable for b in interface.bindings):
        out.warn(
            "WebGPU has no [earlydepthstencil], so in WGSL hidden fragments also write",
            "compare with a depth texture in the shader",
            None,
        )


def _warn_of_precise(out: WgslDraft) -> None:
    if any("NoContraction" in marks for marks in out.symbols.module.decorations.values()):
        out.warn(
            "WGSL has no `precise`, so a driver may regroup or fuse this kernel's arithmetic",
            f"do not rely on the order of roundings, or {capacity.WAY_OUT}",
            None,
        )


def _subgroup_size(out: WgslDraft, interface: Interface, width: Expr) -> int | None:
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
    out.warn(message, hint, out.subgroup_uses[0])
    return None


def _assemble(
    out: WgslDraft, interface: Interface, attributes: str, result_type: str
) -> LoweredWgsl:
    code = "\n".join([*out.prologue, *(text for text, _ in out.lines)])
    # A pipeline's automatic layout has only what the code names.
    named = set(_NAME.findall(code))
    mentions = [line for name, line in out.mentions.items() if name not in named]
    parameters = [
        f"{marks} {value.text}: {spell(value.dtype, value.lanes)}"
        for marks, value in out.parameters.items()
    ]
    parts = [*out.structs, "\n".join(out.declarations), *out.helpers.values()]
    declared = "\n".join([*parts, *parameters])
    # An entry point that is named for a predeclared function would hide it.
    hides = re.search(rf"(?<![\w.@]){re.escape(interface.entry)}[(<]", declared + code)
    name = "main" if hides else interface.entry
    result = f" -> {result_type}" if result_type else ""
    opening = [attributes, f"fn {name}({', '.join(parameters)}){result} {{"]
    opening += [INDENT + line for line in (*mentions, *out.prologue)]
    head = "\n\n".join(filter(None, [*parts, "\n".join(opening)]))
    features = number_features(named.union(_NAME.findall(declared)))
    features += ("subgroups",) if out.subgroup_uses else ()
    features += tuple(sorted(out.features))
    directives = [line for feature in features for line in _DIRECTIVES.get(feature, ())]
    directives += [_ANY_DERIVATIVES] if out.has_derivatives else []
    if directives:
        head = "\n".join(directives) + "\n\n" + head
    text = "\n".join([head, *(line for line, _ in out.lines), "}\n"])
    lines = (*[None] * (head.count("\n") + 1), *(place for _, place in out.lines), None)
    shared = interface.shared_bytes + 16 * "".join(out.helpers.values()).count("var<workgroup>")
    interface = replace(interface, entry=name, features=features, shared_bytes=shared, limits={})
    return LoweredWgsl(text, interface, lines, tuple(out.warnings))
