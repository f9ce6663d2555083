"""Images and samplers as values, and what is bound behind them.

The value of an image or a sampler is its space, as in a pointer (see `program.Variable`), so each
lane may hold another slot of an array. That of a sampled image is the pair of both.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from slangkit.core.findings import Finding, SlangkitError
from slangkit.interface.images import format_name
from slangkit.simulator import access
from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.events import Site
from slangkit.simulator.images.memory import AXES, ImageMemory, SamplerState
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import Mask, Value, distinct, within
from slangkit.spirv import names
from slangkit.spirv.module import Instruction
from slangkit.spirv.types import Type

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: By SPIR-V's name: the dimension of the memory that it views.
_DIMENSIONS = {
    "1D": "1d",
    "2D": "2d",
    "3D": "3d",
    "Cube": "2d",
    "Buffer": "buffer",
    "SubpassData": "2d",
}
#: How many ids follow each image operand that does not have exactly one.
_OPERAND_IDS = {
    "Grad": 2,
    **dict.fromkeys(("NonPrivateTexel", "VolatileTexel", "Nontemporal"), 0),
    **dict.fromkeys(("SignExtend", "ZeroExtend"), 0),
}
_NUMBERS = {"f32": "floats", "u32": "unsigned integers", "i32": "signed integers"}
FACES = 6

#: The ids of an instruction's image operands, by the operand's name.
ImageOperands = dict[str, tuple[int, ...]]


def image_operands(words: tuple[int, ...]) -> ImageOperands:
    flags, *ids = words or (0,)
    found = {}
    for bit, name in sorted(names.enumerants("ImageOperands").items()):
        if flags & bit:
            count = _OPERAND_IDS.get(name, 1)
            found[name], ids = tuple(ids[:count]), ids[count:]
    return found


@dataclass(frozen=True)
class View:
    """An image as the kernel's type declares it."""

    dimension: str
    is_cube: bool
    is_arrayed: bool
    #: An input attachment, whose coordinates count from the fragment's own pixel.
    is_attachment: bool
    #: What its texels are read as.
    dtype: str
    #: The format that a storage image declares, if it does.
    format: str | None

    @property
    def axes(self) -> int:
        return AXES[self.dimension]

    def layers(self, image: ImageMemory) -> int:
        """How many of the image's layers it sees."""
        group = FACES if self.is_cube else 1
        return image.shape.layers // group * group if self.is_arrayed else group

    def misfit(self, memory: Memory) -> str:
        """Why the memory cannot be viewed in this way, if it cannot."""
        if not isinstance(memory, ImageMemory):
            return "as an image, but it is a buffer"
        shape = memory.shape
        if shape.dimension != self.dimension:
            return f"as a {self.dimension} image, but it is a {shape.dimension} image"
        if self.is_cube and (shape.layers < FACES or shape.size[0] != shape.size[1]):
            return f"as a cube, which needs six square layers, but it has {memory.extent()}"
        if self.format not in (None, shape.format.name):
            return f"as {self.format}, but its format is {shape.format.name}"
        if self.dtype != shape.format.dtype:
            numbers = _NUMBERS.get(self.dtype, self.dtype)
            return f"as an image of {numbers}, but its format is {shape.format.name}"
        return ""


def view_of(builder: Builder, of: Type, operands: ImageOperands) -> View:
    """From the type of an image or of a sampled image."""
    if of.kind == "SampledImage":
        of = builder.types[of.args[0]]
    scalar, dim, _, arrayed, multisampled, sampled, format = of.args[:7]
    dim_name = names.enumerants("Dim")[dim]
    if multisampled or dim_name not in _DIMENSIONS:
        raise builder.lacks("multisampled images" if multisampled else f"{dim_name} images")
    dtype = builder.types[scalar].dtype
    if "SignExtend" in operands:
        dtype = dtype.replace("u", "i")
    if "ZeroExtend" in operands:
        dtype = dtype.replace("i", "u")
    is_storage = sampled == 2
    declared = format_name(names.IMAGE_FORMATS[format]) if is_storage else None
    is_cube, is_attachment = dim_name == "Cube", dim_name == "SubpassData"
    return View(_DIMENSIONS[dim_name], is_cube, bool(arrayed), is_attachment, dtype, declared)


def load(builder: Builder, instruction: Instruction) -> None:
    """Load an image, a sampler, both in one, or a whole array of these."""

    def value_at(of: Type, space: Value) -> Value:
        if of.element:
            return tuple(value_at(of.element, space + slot) for slot in range(builder.count(of)))
        return (space, space) if of.kind == "SampledImage" else space

    of = builder.type_of[instruction.id]
    builder.compute(instruction, lambda pointer: value_at(of, pointer[0]), instruction.args[:1])


@handles("SampledImage")
def _combine(builder: Builder, instruction: Instruction) -> None:
    builder.compute(instruction, lambda image, sampler: (image, sampler), instruction.args)


@handles("Image")
def _separate(builder: Builder, instruction: Instruction) -> None:
    builder.compute(instruction, lambda pair: pair[0], instruction.args)


def _each_space(spaces: Value, mask: Mask) -> Iterator[tuple[int, Mask]]:
    numbers = distinct(spaces, mask)
    for number in numbers:
        yield number, mask if len(numbers) == 1 else within(mask, spaces == number)


def each_image(
    machine: Machine, site: Site, view: View, spaces: Value
) -> Iterator[tuple[np.int64, ImageMemory, Mask]]:
    """Each image that the active lanes hold: its space, its memory, and those lanes."""
    spaces = machine.settled(site, "which image is used", spaces)
    for number, lanes in _each_space(spaces, machine.mask):
        memory = machine.spaces.get(number)
        if memory is None:
            access.stray_slot(machine, site, number, lanes)
        elif misfit := view.misfit(memory):
            hint = "make the image and its declaration agree, or correct the index that chose it"
            refuse(machine, site, lanes, f"uses '{memory.name}' {misfit}", hint)
        elif isinstance(memory, ImageMemory):
            yield np.int64(number), memory, lanes


def each_sampler(
    machine: Machine, site: Site, spaces: Value, mask: Mask
) -> Iterator[tuple[str, SamplerState, Mask]]:
    """Each sampler that the lanes of `mask` hold: its name, its state, and those lanes."""
    spaces = machine.settled(site, "which sampler is used", spaces)
    for number, lanes in _each_space(spaces, mask):
        if number < 0:
            # It was never set, which has a finding of its own.
            continue
        variable, slot = divmod(number, 1 << 32)
        name = machine.kernel.variables[variable].name
        if sampler := machine.samplers.get(number):
            yield name, sampler, lanes
            continue
        slots = np.int64(sum(other >> 32 == variable for other in machine.samplers))
        for observer in machine.observers:
            observer.stray_index(site, name, np.int64(slot), slots, within(lanes, np.True_))


def refuse(machine: Machine, site: Site, mask: Mask, deed: str, hint: str) -> None:
    """Stop at a use that Vulkan gives no meaning, unless only helper invocations make it."""
    if machine.batch.helpers is not None:
        mask = within(mask, ~machine.batch.helpers)
    lanes = np.broadcast_to(within(mask, np.True_), machine.batch.shape)
    if lanes.any():
        thread = machine.batch.grid.name(machine.batch.first_thread + int(lanes.argmax()))
        message = f"{thread} {deed}"
        raise SlangkitError(Finding("undefined", message, site.location, hint, site.notes))
