"""Hold the WGSL that slangkit writes against the Interface that its writer gives."""

from __future__ import annotations

import re

from slangkit.core.findings import compile_error
from slangkit.interface.model import Interface
from slangkit.interface.wgsl.groups import layout_entries

_DECLARATION = re.compile(r"^@group\((\d+)\) @binding\((\d+)\) var(?:<([\w, ]+)>)? ", re.MULTILINE)
_SPACES = {
    "uniform": "uniform",
    "storage": "storage, read_write",
    "read-only-storage": "storage, read",
}


def check_ours(text: str, interface: Interface) -> None:
    """Raises unless our writer's text declares just what its Interface lists.

    The writer lays blocks out as the Interface says and uses all that it declares, so places and
    address spaces are what is left to compare. That needs no parser, so builds stay fast.
    """
    declared = {(int(g), int(b), space) for g, b, space in _DECLARATION.findall(text)}
    listed = {
        (*slot, _SPACES[entry["buffer"]["type"]] if "buffer" in entry else "")
        for slot, entry in layout_entries(interface).items()
    }
    if differing := sorted(listed ^ declared, key=str):
        group, number, _ = differing[0]
        raise compile_error(
            f"the WGSL and its interface disagree about group {group}, binding {number}",
            hint="this is a fault in slangkit; leave wgsl out of this kernel's `targets`",
        )
