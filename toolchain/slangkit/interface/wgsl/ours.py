"""Hold the WGSL that slangkit writes against the Interface that its writer gives."""

from __future__ import annotations

import re

from slangkit.core.findings import compile_error
from slangkit.interface.model import Interface

_DECLARATION = re.compile(r"^@group\((\d+)\) @binding\((\d+)\) var(?:<([\w, ]+)>)? ", re.MULTILINE)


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
