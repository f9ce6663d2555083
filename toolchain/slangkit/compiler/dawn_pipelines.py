"""The pipeline that a host would ask WebGPU for, as tint.mjs takes it.

Its features, limits and layout come from the Interface alone. A vertex or a fragment shader that
has no partner is given the least one that fits it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from slangkit.interface.model import Interface
from slangkit.interface.wgsl.features import WEBGPU_NAMES
from slangkit.interface.wgsl.groups import layout_entries

# Only a draw needs the reader of signatures, which is slow to import.
if TYPE_CHECKING:
    from slangkit.interface.wgsl.signature import StageValue

#: Dawn counts a layout's groups before all else, so more than this would tell nothing new. The
#: same holds for targets.
_MOST_GROUPS = _MOST_TARGETS = 64
_VISIBILITY = {"vertex": 1, "fragment": 2, "compute": 4}
#: By a dtype's first letter. The targets are the smallest, since their size is the host's choice.
_VERTEX_FORMATS = {"f": "float32", "u": "uint32", "i": "sint32"}
_TARGET_FORMATS = {"f": "r8unorm", "u": "r8uint", "i": "r8sint"}


class WgslStage(NamedTuple):
    text: str
    interface: Interface


def pipeline(stages: Sequence[WgslStage]) -> dict[str, Any]:
    """For one entry point, or for a vertex and a fragment one."""
    interfaces = [stage.interface for stage in stages]
    features = {WEBGPU_NAMES.get(name, name) for each in interfaces for name in each.features}
    limits: dict[str, int] = {}
    for name, amount in (limit for each in interfaces for limit in each.limits.items()):
        limits[name] = max(amount, limits.get(name, 0))
    descriptor = {stage.interface.stage: _stage(stage) for stage in stages}
    if "compute" not in descriptor:
        _add_render_state(descriptor, stages)
    groups = _bind_groups(interfaces)
    return {"features": sorted(features), "limits": limits, "groups": groups, "stages": descriptor}


def _stage(stage: WgslStage) -> dict[str, Any]:
    unset = [each for each in stage.interface.specialization if each.default is None]
    constants = {each.name if each.id is None else each.id: 1 for each in unset}
    return {"code": stage.text, "entryPoint": stage.interface.entry, "constants": constants}


def _add_render_state(descriptor: dict[str, Any], stages: Sequence[WgslStage]) -> None:
    from slangkit.interface.wgsl.signature import StageSignature, located, read_signature

    signatures = {of.stage: read_signature(text, of.entry) for text, of in stages}
    vertex, fragment = (signatures.get(stage, StageSignature()) for stage in ("vertex", "fragment"))
    if "vertex" not in descriptor:
        descriptor["vertex"] = {"code": _partner("vertex", located(fragment.inputs))}
    if "fragment" not in descriptor:
        descriptor["fragment"] = {"code": _partner("fragment", located(vertex.outputs))}
    attributes = [
        {"shaderLocation": location, "offset": 0, "format": _VERTEX_FORMATS[value.dtype[0]]}
        for location, value in located(vertex.inputs).items()
    ]
    descriptor["vertex"]["buffers"] = [{"arrayStride": 4, "attributes": attributes}]
    targets = located(fragment.outputs)
    descriptor["fragment"]["targets"] = [
        {"format": _TARGET_FORMATS[targets[n].dtype[0]]} if n in targets else None
        for n in range(min(max(targets, default=-1) + 1, _MOST_TARGETS))
    ]


def _partner(stage: str, values: Mapping[int, StageValue]) -> str:
    """A stage that gives, or takes, just these varyings."""
    members = ["@builtin(position) position: vec4<f32>"]
    for location, value in values.items():
        of = f"vec{value.components}<{value.dtype}>" if value.components > 1 else value.dtype
        modes = f" @interpolate({', '.join(value.interpolation)})" if value.interpolation else ""
        members.append(f"@location({location}){modes} at{location}: {of}")
    enable = "enable f16;" if any(value.dtype == "f16" for value in values.values()) else ""
    rest = "() -> Varyings { return Varyings(); }" if stage == "vertex" else "(taken: Varyings) {}"
    return f"{enable} struct Varyings {{ {', '.join(members)} }} @{stage} fn partner{rest}"


def _bind_groups(interfaces: Sequence[Interface]) -> list[list[dict[str, Any]]] | None:
    """Each group's layout entries. None leaves it to Dawn, where the Interface cannot say."""
    # Where two stages disagree about a binding it is listed twice, and Dawn refuses that.
    visibilities: dict[tuple[int, int, str], int] = {}
    entries = {}
    for interface in interfaces:
        if any(block.kind != "uniform" for block in interface.constants):
            return None
        for slot, entry in layout_entries(interface).items():
            if not entry:
                return None
            key = (*slot, repr(entry))
            visibilities[key] = visibilities.get(key, 0) | _VISIBILITY[interface.stage]
            entries[key] = {"binding": slot[1], "visibility": visibilities[key], **entry}
    count = max((group + 1 for group, _, _ in entries), default=0)
    return [
        [entry for key, entry in entries.items() if key[0] == group]
        for group in range(min(count, _MOST_GROUPS))
    ]
