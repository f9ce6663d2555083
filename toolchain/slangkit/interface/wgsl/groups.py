"""A WGSL artifact's bind group layouts, from its Interface alone."""

from __future__ import annotations

from typing import Any

from slangkit.interface.model import Binding, Interface
from slangkit.interface.types import Sampler

#: A `GPUBindGroupLayoutEntry`, less its `binding` and `visibility`.
LayoutEntry = dict[str, dict[str, Any]]

_SAMPLE_TYPES = {"f32": "float", "u32": "uint", "i32": "sint"}
_ACCESS = {"read": "read-only", "write": "write-only", "read-write": "read-write"}


def layout_entries(interface: Interface) -> dict[tuple[int, int], LayoutEntry]:
    """By group and binding. What WebGPU has no layout for has an empty entry.

    Float textures are `float`. A sampler is `filtering` unless it reads depth or integers. In a
    user's own WGSL that is not known, so there any texture of those kinds decides for all samplers.
    """
    used = [binding for binding in interface.bindings if binding.used]
    sampled = [b.image for b in used if b.image and b.descriptor == "sampled-image"]
    filters = all(image.can_be_filtered for image in sampled)
    entries = {
        (binding.set or 0, binding.binding + index): _entry(binding, filters)
        for binding in used
        if binding.binding is not None
        for index in range(binding.count or 1)
    }
    for block in interface.constants:
        if block.kind == "uniform":
            entries[block.set or 0, block.binding or 0] = _uniform(block.size)
    if arena := interface.arena:
        is_writable = any(b.writable for b in used if b.arena_row is not None)
        entries[arena.set, arena.binding] = _storage(is_writable)
        entries[arena.set, arena.table_binding] = _uniform(16 * arena.rows)
    return entries


def _uniform(size: int) -> LayoutEntry:
    return {"buffer": {"type": "uniform", "minBindingSize": size}}


def _storage(writable: bool) -> LayoutEntry:
    return {"buffer": {"type": "storage" if writable else "read-only-storage"}}


def _entry(binding: Binding, filters: bool) -> LayoutEntry:
    image = binding.image
    if binding.kind == "buffer" or (image and image.dimension == "buffer"):
        return _storage(binding.writable)
    if isinstance(binding.type, Sampler):
        if binding.type.filtering is not None:
            filters = binding.type.filtering
        plain = "filtering" if filters else "non-filtering"
        return {"sampler": {"type": "comparison" if binding.type.comparison else plain}}
    if image is None:
        return {}
    view = {"viewDimension": image.dimension + ("-array" if image.arrayed else "")}
    if image.format:
        return {"storageTexture": {"access": _ACCESS[image.access], "format": image.format, **view}}
    sample_type = "depth" if image.depth else _SAMPLE_TYPES.get(image.dtype, image.dtype)
    if image.multisampled and sample_type == "float":
        sample_type = "unfilterable-float"
    return {"texture": {"sampleType": sample_type, "multisampled": image.multisampled, **view}}
