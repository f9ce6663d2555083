"""A compute kernel's SPIR-V to WGSL.

Slang's own WGSL cannot express push constants, buffer heaps or most atomics. In SPIR-V it no
longer matters how the source spelt them, and every layout is already the one that Vulkan uses.

    structure   blocks to one tree, calls inlined      jumps      only those that WGSL has
    pointers    each to a variable and a path          resources  bindings and the arena
    barriers    made provably uniform                  writer     the text
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from slangkit.core.findings import Location, unsupported
from slangkit.interface.model import Interface
from slangkit.interface.wgsl.features import features_among
from slangkit.spirv.module import Module
from slangkit.spirv.names import LOCAL_SIZE_ID
from slangkit.writers.wgsl import barriers, jumps
from slangkit.writers.wgsl.constants import Constants, derived
from slangkit.writers.wgsl.expressions import as_index, spell
from slangkit.writers.wgsl.output import INDENT, Output
from slangkit.writers.wgsl.pointers import Pointers
from slangkit.writers.wgsl.resources import Resources
from slangkit.writers.wgsl.structure import structure
from slangkit.writers.wgsl.tree import Body, Program, operations
from slangkit.writers.wgsl.writer import Writer

_WAY_OUT = "leave wgsl out of this kernel's `targets`"
#: By how a type's kind starts: why WebGPU cannot have it, and what to do.
_FOREIGN_TYPES = {
    "Cooperative": (
        "WGSL has no cooperative matrices or vectors",
        f"add a variant that multiplies tiles in shared memory, or {_WAY_OUT}",
    ),
    "Image": ("textures are not lowered", f"pass the pixels in a buffer, or {_WAY_OUT}"),
    "Sample": ("textures are not lowered", f"pass the pixels in a buffer, or {_WAY_OUT}"),
    "RayQuery": ("WGSL has no ray queries", _WAY_OUT),
    "Acceleration": ("WGSL has no ray queries", _WAY_OUT),
}
_NAME = re.compile(r"\.?\w+")
_DIRECTIVES = {
    "f16": ["enable f16;"],
    # As in Vulkan, the lanes that take part are those that got there.
    "subgroups": ["enable subgroups;", "diagnostic(off, subgroup_uniformity);"],
}


@dataclass(frozen=True)
class Lowered:
    text: str
    interface: Interface
    #: The source of each line of `text`.
    lines: tuple[Location | None, ...]


def lower(module: Module, interface: Interface) -> Lowered:
    """The WGSL for a SPIR-V artifact. Raises `unsupported` at what WebGPU cannot express."""
    named = [entry for entry in module.entry_points if entry.name == interface.entry]
    entry = (named or module.entry_points)[0].function
    program = Program(module)
    try:
        body = derived(program) + jumps.legalize(program, structure(program, entry))
        _refuse_foreign_types(body)
        out = Output(program)
        pointers = Pointers(program, body)
        constants = Constants(out, interface.specialization)
        resources = Resources(out, constants, pointers, body, interface)
        body = barriers.make_uniform(program, body, pointers, resources)
        Writer(out, constants, pointers, resources).write(body)
    except RecursionError:
        raise unsupported("the kernel's control flow nests too deeply for WGSL") from None
    sizes = [str(size) for size in interface.workgroup_size]
    for mode in module.execution_modes:
        if mode.args[:2] == (entry, LOCAL_SIZE_ID):
            sizes = [as_index(constants.size(size)).text for size in mode.args[2:]]
    return _assemble(out, resources, sizes)


def _refuse_foreign_types(body: Body) -> None:
    starts = tuple(_FOREIGN_TYPES)
    for op in operations(body):
        if op.type.kind.startswith(starts):
            message, hint = _FOREIGN_TYPES[next(filter(op.type.kind.startswith, starts))]
            raise unsupported(message, op.location, hint)


def _assemble(out: Output, resources: Resources, sizes: list[str]) -> Lowered:
    code = "\n".join([*out.prologue, *(text for text, _ in out.lines)])
    # A pipeline's automatic layout has only what the code names.
    named = set(_NAME.findall(code))
    unnamed = [f"_ = &{name};" for name in resources.bound_names if name not in named]
    parameters = ", ".join(
        f"@builtin({built_in}) {value.text}: {spell(value.dtype, value.lanes)}"
        for built_in, value in out.parameters.items()
    )
    opening = [f"@compute @workgroup_size({', '.join(sizes)})", f"fn main({parameters}) {{"]
    opening += [INDENT + line for line in (*unnamed, *out.prologue)]
    parts = [*out.structs, "\n".join(out.declarations), *out.helpers.values(), "\n".join(opening)]
    head = "\n\n".join(filter(None, parts))
    named.update("subgroups" for built_in in out.parameters if "subgroup" in built_in)
    features = features_among(named.union(_NAME.findall(head)))
    if directives := [line for name in features for line in _DIRECTIVES.get(name, ())]:
        head = "\n".join(directives) + "\n\n" + head
    text = "\n".join([head, *(line for line, _ in out.lines), "}\n"])
    lines = (*[None] * (head.count("\n") + 1), *(place for _, place in out.lines), None)
    shared = resources.shared_bytes + 16 * "".join(out.helpers.values()).count("var<workgroup>")
    interface = replace(
        resources.interface, entry="main", features=features, shared_bytes=shared, limits={}
    )
    return Lowered(text, interface, lines)
