"""What goes into each descriptor, checked against what the code does with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from slangkit.core.findings import unsupported, usage_error
from slangkit.devices import images
from slangkit.devices.image_uses import ImageUses, SetAndBinding
from slangkit.devices.protocol import Sampling, StageArguments
from slangkit.devices.stages import Occupant, clash
from slangkit.devices.vulkan import formats, shortfalls
from slangkit.devices.vulkan.images import VulkanImage
from slangkit.devices.vulkan.memory import VulkanBuffer
from slangkit.devices.vulkan.places import DescriptorPlace, kind_of
from slangkit.interface.model import Binding, Descriptor
from slangkit.interface.types import Image

VulkanAllocation = VulkanBuffer | VulkanImage
#: What each stage of a pipeline is given.
Arguments = Sequence[StageArguments[VulkanAllocation]]
_WITH_SAMPLER = ("sampler", "combined-image-sampler")


class DescriptorSlot(NamedTuple):
    kind: Descriptor
    allocation: VulkanAllocation | None
    sampling: Sampling | None = None
    #: The type of the variable that an image is viewed for.
    image: Image | None = None


class SlotFiller:
    """Works out the descriptors of one dispatch or draw."""

    def __init__(
        self, places: Sequence[DescriptorPlace], uses: Sequence[ImageUses], arguments: Arguments
    ) -> None:
        self._uses, self._arguments = uses, arguments
        self._samplings: dict[SetAndBinding, Sequence[Sampling]] = {
            (place.set, place.binding): self._samplings_at(place) for place in places
        }

    def slots(self, place: DescriptorPlace) -> list[DescriptorSlot | None]:
        """None stands for a slot that is given nothing."""
        samplings = self._samplings[place.set, place.binding]
        given = {
            one: self._arguments[one.stage].bindings.get(one.declared.name, ())
            for one in place.occupants
            if kind_of(one.declared) != "sampler"
        }
        length = max(map(len, given.values()), default=len(samplings))
        name = place.occupants[0].declared.name
        if length > place.count and not place.is_unbounded:
            what = "images" if _binding(place.occupants[0]).image else "buffers"
            what = what if given else "samplers"
            raise usage_error(f"'{name}' has {place.count} slots, and is given {length} {what}")
        if not given:
            return [DescriptorSlot("sampler", None, sampling) for sampling in samplings]
        slots: list[DescriptorSlot | None] = []
        for index in range(length):
            claims = {one: own[index] for one, own in given.items() if index < len(own)}
            # One sampler serves all the images of a combined array that have none of their own.
            sampling = samplings[min(index, len(samplings) - 1)] if samplings else None
            slots.append(self._slot(place, {k: v for k, v in claims.items() if v}, sampling))
        if not any(slots) and _binding(place.occupants[0]).image:
            raise usage_error(f"'{name}' is given no image")
        return slots

    def _samplings_at(self, place: DescriptorPlace) -> Sequence[Sampling]:
        given = {
            one: tuple(images.samplers_of(_binding(one), self._arguments[one.stage].samplers))
            for one in place.occupants
            if kind_of(one.declared) in _WITH_SAMPLER
        }
        if not given:
            return ()
        longest = max(given, key=lambda one: len(given[one]))
        for one, samplings in given.items():
            if samplings != given[longest][: len(samplings)]:
                raise clash(one, longest, "are given different samplers")
        return given[longest]

    def _slot(
        self,
        place: DescriptorPlace,
        claims: dict[Occupant, VulkanAllocation],
        sampling: Sampling | None,
    ) -> DescriptorSlot | None:
        if not claims:
            return None
        (first, allocation), *others = claims.items()
        for other, theirs in others:
            if theirs is not allocation:
                what = "images" if isinstance(allocation, VulkanImage) else "buffers"
                raise clash(first, other, f"are given different {what}")
        kinds = {kind_of(one.declared) for one in claims}
        if isinstance(allocation, VulkanBuffer) and kinds >= {"uniform-buffer", "storage-buffer"}:
            raise unsupported(
                "it has handles to both constant and storage buffers, "
                "and nothing tells which kind each slot is to hold",
                hint="test it on sim, or bind the constant buffer as a variable",
            )
        chosen = min(claims, key=lambda one: _unlikeliness(_binding(one), allocation))
        binding = _binding(chosen)
        images.require_kind(binding, isinstance(allocation, VulkanImage))
        if isinstance(allocation, VulkanImage):
            for one in claims:
                if one is chosen or _binding(one).count is None or one.declared == binding:
                    self._check(one, allocation)
        kind = kind_of(binding) if place.is_mutable else place.kinds[0]
        return DescriptorSlot(kind, allocation, sampling, binding.image)

    def _check(self, occupant: Occupant, image: VulkanImage) -> None:
        binding, texture = _binding(occupant), image.texture
        assert binding.image
        images.require_fit(binding, texture)
        images.require_declared_format(binding, texture)
        use = self._uses[occupant.stage].of(binding)
        samplings = use.plain_samplings(binding.name, self._samplings)
        shortfalls.refuse_any(
            formats.of_binding(binding, use, samplings, texture.format, image.features)
        )


def _binding(occupant: Occupant) -> Binding:
    assert isinstance(occupant.declared, Binding)
    return occupant.declared


def _unlikeliness(binding: Binding, allocation: VulkanAllocation) -> tuple[bool, ...]:
    """Ranks the variables of a shared heap that are all given one allocation in one slot."""
    if isinstance(allocation, VulkanBuffer):
        return bool(binding.image), binding.descriptor != "storage-buffer"
    texture, image = allocation.texture, binding.image
    if image is None:
        return (True, True)
    misfits = not images.fits(binding, texture)
    return False, misfits, binding.writable == (texture.role == "in"), image.arrayed
