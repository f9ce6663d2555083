"""The descriptors that an Interface calls for, by set and binding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from slangkit.core.findings import unsupported, usage_error
from slangkit.interface.model import Interface

Resource = TypeVar("Resource")


@dataclass(frozen=True)
class DescriptorPlace:
    """One binding of one set."""

    set: int
    binding: int
    kind: Literal["storage-buffer", "uniform-buffer"]
    #: The variables that lie here. Several are views of the same buffers.
    names: tuple[str, ...]
    #: How many descriptors it has at least.
    count: int = 1
    #: A heap with no bound has as many more as a dispatch fills.
    is_unbounded: bool = False

    def resources(self, given: Mapping[str, Sequence[Resource]]) -> Sequence[Resource]:
        """What is bound here, by slot. Each view may be given the slots or only the first few."""
        longest = max(self.names, key=lambda name: len(given.get(name, ())))
        slots = given.get(longest, ())
        for name in self.names:
            if any(
                mine is not other for mine, other in zip(given.get(name, ()), slots, strict=False)
            ):
                raise usage_error(
                    f"'{name}' and '{longest}' are both binding {self.binding} of set {self.set}, "
                    "but are given different buffers",
                    hint="bind the same buffers to both",
                )
        if len(slots) > self.count and not self.is_unbounded:
            raise usage_error(
                f"'{longest}' has {self.count} slots, and is given {len(slots)} buffers"
            )
        return slots


def places_of(interface: Interface) -> list[DescriptorPlace]:
    wanted = []
    for binding in interface.bindings:
        if not binding.used:
            continue
        if binding.kind not in ("buffer", "heap"):
            raise unsupported(
                f"vulkan binds only buffers, and '{binding.name}' is a {binding.kind}"
            )
        count, is_unbounded = binding.count or 1, binding.count == 0
        at = (binding.set or 0, binding.binding or 0)
        wanted.append(DescriptorPlace(*at, "storage-buffer", (binding.name,), count, is_unbounded))
    for block in interface.constants:
        if block.kind == "uniform":
            at = (block.set or 0, block.binding or 0)
            wanted.append(DescriptorPlace(*at, "uniform-buffer", (block.name,)))
    places: dict[tuple[int, int], DescriptorPlace] = {}
    for place in wanted:
        at = (place.set, place.binding)
        places[at] = _merged(places[at], place) if at in places else place
    return [places[at] for at in sorted(places)]


def _merged(first: DescriptorPlace, second: DescriptorPlace) -> DescriptorPlace:
    if first.kind != second.kind:
        raise unsupported(
            f"'{first.names[0]}' is a {first.kind} and '{second.names[0]}' is a {second.kind}, "
            f"but both are binding {first.binding} of set {first.set}",
            hint="give each a binding of its own",
        )
    return replace(
        first,
        names=first.names + second.names,
        count=max(first.count, second.count),
        is_unbounded=first.is_unbounded or second.is_unbounded,
    )
