"""Join reflection with the WGSL that Slang writes."""

from __future__ import annotations

import re
from dataclasses import replace

from slangkit.core.findings import SlangkitError, compile_error
from slangkit.interface.join import Variable, join
from slangkit.interface.model import Binding, Interface
from slangkit.interface.types import Array, Image, Sampler
from slangkit.interface.wgsl.reflect import reflect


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
