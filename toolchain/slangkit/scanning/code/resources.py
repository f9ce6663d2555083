"""The buffers, images and samplers that a kernel reaches, named as the code comes upon them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Literal

from slangkit.interface.model import Binding, Interface
from slangkit.interface.packing import Packing
from slangkit.scanning.code.names import (
    Constant,
    Namer,
    Resource,
    packing_of,
    target_of,
    without_slot_ending,
)
from slangkit.verify.cases.hidden import is_block_array

#: An array of up to this many has contents of its own. Longer ones share one table of slots.
SHORT_ARRAY = 16
#: How many slots of a longer array are filled when the code works out an index for it.
_FILLED_SLOTS = 4


def is_array(binding: Binding) -> bool:
    """An array of constant buffers is none, since a test gives it one buffer of records."""
    return (binding.count is not None or binding.implicit == "heap") and binding.kind != "other"


def is_short(binding: Binding) -> bool:
    return 0 < (binding.count or 0) <= SHORT_ARRAY


def _kind(binding: Binding) -> Literal["buffer", "image", "sampler"]:
    return (
        "image"
        if binding.kind == "texture"
        else "sampler"
        if binding.kind == "sampler"
        else "buffer"
    )


class KernelResources:
    def __init__(self, interface: Interface, namer: Namer) -> None:
        self.by_name: dict[str, Resource] = {}
        self._namer = namer
        self._by_key: dict[Hashable, Resource] = {}
        counted = {b.name.removesuffix(".counter") for b in interface.bindings if b.used}
        for binding in interface.bindings:
            is_bindable = binding.kind != "other" or is_block_array(binding)
            is_declared = binding.implicit in (None, "other")
            if binding.name in counted and is_bindable and is_declared and not is_array(binding):
                self.single(binding)

    def single(self, binding: Binding) -> Resource:
        wanted = Resource(binding.name.rpartition(".")[2], _kind(binding), binding)
        return self._add(_place(binding), wanted)

    def in_slot(self, binding: Binding, slot: Constant | int) -> Resource:
        """What an array holds in a slot, or in the one that a constant gives."""
        if isinstance(slot, Constant):
            name, at = without_slot_ending(slot.name.removesuffix("_x")), slot.name
            wanted = Resource(name, _kind(binding), binding, at)
        else:
            wanted = Resource(f"{binding.name}_{slot}", _kind(binding), binding, slot)
        table = _place(binding) if is_short(binding) else wanted.kind
        return self._add((table, wanted.slot), wanted)

    def in_any_slot(self, binding: Binding) -> list[Resource]:
        count = binding.count if binding.count and is_short(binding) else _FILLED_SLOTS
        return [self.in_slot(binding, slot) for slot in range(count)]

    def pointed_at(self, constant: Constant) -> Resource:
        name, packing = constant.key.rpartition(".")[2], target_of(constant.pointer)
        return self._add(constant, Resource(name, "buffer", address=constant.name, packing=packing))

    def behind(self, holder: Resource, field: str) -> Resource:
        """What the pointers in one field of a buffer's records point to."""
        pointers = holder.packing.pointers if holder.packing else {}
        packing: Packing | None = target_of(pointers.get(field))
        if packing is None and (field in pointers or holder.stored_in):
            # The type leads back to itself, as a list's does.
            return holder
        wanted = Resource(
            f"{holder.name}_{field or 'targets'}",
            "buffer",
            stored_in=(holder.name, field),
            packing=packing,
        )
        return self._add((holder.name, field), wanted)

    def _add(self, key: Hashable, wanted: Resource) -> Resource:
        if key not in self._by_key:
            packing = packing_of(wanted.binding) if wanted.binding else wanted.packing
            name = self._namer.fresh(wanted.name, wanted.kind)
            self._by_key[key] = self.by_name[name] = replace(wanted, name=name, packing=packing)
        return self._by_key[key]


def _place(binding: Binding) -> Hashable:
    """Variables at one binding are views of the same thing."""
    return binding.set, binding.binding
