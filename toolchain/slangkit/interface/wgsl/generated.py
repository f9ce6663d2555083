"""Hold generated WGSL against the Interface that goes with it."""

from __future__ import annotations

import re
from dataclasses import replace

from slangkit.core.findings import SlangkitError, compile_error
from slangkit.interface.join import Variable, join
from slangkit.interface.model import Binding, Interface
from slangkit.interface.types import Array, Image, Sampler
from slangkit.interface.wgsl.reflect import reflect

_DECLARATION = re.compile(r"^@group\((\d+)\) @binding\((\d+)\) var(?:<([\w, ]+)>)? ", re.MULTILINE)


def read_slangs(text: str, declared: Interface) -> Interface:
    """The Interface of the WGSL that Slang wrote. `declared` gives the names."""
    try:
        found = reflect(text, "")
    except SlangkitError as error:
        first = error.findings[0]
        line = text.splitlines()[first.location.line - 1 :][:1] if first.location else []
        quoted = "".join(f", in `{words.strip()[:200]}`" for words in line)
        raise compile_error(f"Slang's WGSL is invalid: {first.message}{quoted}") from None
    if len(found) != 1:
        raise compile_error(f"Slang's WGSL has {len(found)} entry points, where one is expected")
    own = found[0]
    variables = [_variable(binding, binding.name in own.measured) for binding in own.bindings]
    variables += [
        Variable(
            _unnumbered(block.name), "uniform-buffer", block.set, block.binding, None, block.type
        )
        for block in own.constants
    ]
    overrides = {constant.id for constant in own.specialization}
    return replace(
        join(declared, variables),
        entry=own.entry,
        workgroup_size=own.workgroup_size,
        shared_bytes=own.shared_bytes,
        specialization=tuple(one for one in declared.specialization if one.id in overrides),
        features=own.features,
        subgroup_size=declared.subgroup_size if "@subgroup_size" in text else None,
    )


def _unnumbered(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _variable(binding: Binding, measured: bool) -> Variable:
    contents = binding.type
    if binding.stride and contents and not isinstance(contents, (Image, Sampler)):
        contents = Array(contents, 0, binding.stride)
    return Variable(
        _unnumbered(binding.name),
        binding.descriptor,
        binding.set,
        binding.binding,
        binding.count,
        contents,
        binding.writable,
        binding.used,
        measured,
    )


def check_ours(text: str, interface: Interface) -> None:
    """Raises unless our writer's text declares just what its Interface lists.

    The writer keeps the SPIR-V's layouts and uses all that it declares, so places and address
    spaces are what is left to compare. That needs no parser, which keeps builds fast.
    """
    declared = {(int(g), int(b), space) for g, b, space in _DECLARATION.findall(text)}
    listed = {(block.set, block.binding, "uniform") for block in interface.constants}
    used = [binding for binding in interface.bindings if binding.used]
    for binding in used:
        if binding.arena_row is None:
            space = _storage(binding.writable) if binding.descriptor == "storage-buffer" else ""
            listed.add((binding.set, binding.binding, space))
    if arena := interface.arena:
        writable = any(binding.writable for binding in used if binding.arena_row is not None)
        listed.add((arena.set, arena.binding, _storage(writable)))
        listed.add((arena.set, arena.table_binding, "uniform"))
    if differing := sorted(listed ^ declared, key=str):
        group, number, _ = differing[0]
        raise compile_error(
            f"the WGSL and its interface disagree about group {group}, binding {number}",
            hint="this is a fault in slangkit; leave wgsl out of this kernel's `targets`",
        )


def _storage(writable: bool) -> str:
    return "storage, read_write" if writable else "storage, read"
