"""The descriptors that a pipeline's Interfaces call for, by set and binding."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from slangkit.core.findings import unsupported
from slangkit.devices.stages import Occupant, clash
from slangkit.interface.model import Binding, ConstantBlock, Descriptor, Interface

#: The kinds that a mutable descriptor holds on every adapter that has such descriptors.
MUTABLE_KINDS = (
    *("sampled-image", "storage-image", "uniform-texel-buffer", "storage-texel-buffer"),
    *("uniform-buffer", "storage-buffer"),
)


@dataclass(frozen=True)
class DescriptorPlace:
    """One binding of one set."""

    set: int
    binding: int
    #: A heap behind descriptor handles can have several kinds, and then each slot has its own.
    kinds: tuple[Descriptor, ...]
    #: The variables that lie here. Several are views of the same resources.
    occupants: tuple[Occupant, ...] = ()
    #: How many descriptors it has at least.
    count: int = 1
    #: A heap with no bound has as many more as a dispatch fills.
    is_unbounded: bool = False

    @property
    def is_mutable(self) -> bool:
        return len(self.kinds) > 1

    @property
    def holds_constants(self) -> bool:
        return isinstance(self.occupants[0].declared, ConstantBlock)


def places_of(interfaces: Sequence[Interface]) -> list[DescriptorPlace]:
    occupants: dict[tuple[int, int], list[Occupant]] = defaultdict(list)
    for stage, interface in enumerate(interfaces):
        variables: list[Binding | ConstantBlock] = [b for b in interface.bindings if b.used]
        variables += (block for block in interface.constants if block.kind == "uniform")
        for one in variables:
            occupants[one.set or 0, one.binding or 0].append(Occupant(stage, one))
    return [_place(*at, occupants[at]) for at in sorted(occupants)]


def kind_of(declared: Binding | ConstantBlock) -> Descriptor:
    if isinstance(declared, ConstantBlock):
        return "uniform-buffer"
    if declared.descriptor in (None, "input-attachment", "acceleration-structure"):
        kind = (declared.descriptor or "resource of another kind").replace("-", " ")
        raise unsupported(
            f"vulkan binds buffers, images and samplers, not the {kind} '{declared.name}'"
        )
    assert declared.descriptor
    return declared.descriptor


def _place(set_number: int, binding: int, occupants: Sequence[Occupant]) -> DescriptorPlace:
    first = occupants[0]
    counts = [
        one.declared.count if isinstance(one.declared, Binding) else None for one in occupants
    ]
    kinds = tuple(dict.fromkeys(kind_of(one.declared) for one in occupants))
    if set(kinds) <= {"combined-image-sampler", "sampled-image", "sampler"} and len(kinds) > 1:
        # An image and a sampler may each read their half of one combined descriptor.
        kinds = ("combined-image-sampler",)
    can_mutate = None not in counts and set(kinds).issubset(MUTABLE_KINDS)
    for other in occupants:
        mine, theirs = kind_of(first.declared), kind_of(other.declared)
        is_alike = type(first.declared) is type(other.declared)
        if not is_alike or (mine != theirs and len(kinds) > 1 and not can_mutate):
            raise clash(first, other, f"one is a {mine} and the other a {theirs}")
    count = max(count or 1 for count in counts)
    return DescriptorPlace(set_number, binding, kinds, tuple(occupants), count, 0 in counts)
