"""Mends of the SPIR-V that Slang is known to get wrong.

They change Slang's own output before anything reads it, so the shipped SPIR-V, what is written
from it and the simulator all agree. A module that needs no mend keeps its bytes. What cannot be
mended is refused at the user's line, and never ships.
"""

from __future__ import annotations

from slangkit.compiler.mends import (
    backward_steps,
    byte_addresses,
    chosen_buffers,
    composites,
    defaults,
    integer_functions,
    layers,
    precise,
    render_targets,
    sampled_formats,
    stored_bools,
    varyings,
    wide_switches,
)
from slangkit.compiler.mends.editor import declarations
from slangkit.compiler.mends.provenance import Provenance


def mend(code: bytes, provenance: Provenance) -> bytes:
    """Raises a located `SlangkitError` for a fault that it finds and cannot mend."""
    if precise.is_asked_for(code, provenance):
        # The optimizer has already regrouped the arithmetic, so the mend starts before it.
        provenance = provenance.with_flags("-O0")
        code = precise.mend(provenance.compile())
    declared = declarations(code)
    wide_switches.refuse(code, declared)
    code = defaults.mend(code, declared, provenance)
    code = composites.mend(code, declared)
    code = sampled_formats.mend(code, declared)
    code = layers.mend(code, declared)
    code = integer_functions.mend(code, declared, provenance)
    code = stored_bools.mend(code, declared)
    # This comes first because the next mend follows a chosen buffer only through selections.
    code = chosen_buffers.mend(code, declared)
    code = byte_addresses.mend(code, declared, provenance)
    code = render_targets.mend(code, declared, provenance)
    if any("Location" in marks for marks in declared.decorations.values()):
        code = varyings.mend(code, declared)
    return backward_steps.mend(code, declared)
