"""The instructions that need no sampler: loads, stores, pointers for atomics, and size queries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator import access
from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.events import Site, Verb
from slangkit.simulator.images import conversion, descriptors, storing
from slangkit.simulator.images.descriptors import FACES, ImageOperands, View
from slangkit.simulator.images.memory import ZERO, ImageMemory, TexelIndex
from slangkit.simulator.program import Registers
from slangkit.simulator.propagation import guarded, spoiled
from slangkit.simulator.values import (
    Mask,
    Value,
    blend,
    cast,
    dtype_of,
    each,
    leaves,
    signed,
    within,
)
from slangkit.spirv.module import Instruction
from slangkit.spirv.types import Type

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: The space of a pointer that leads nowhere, and whose finding has been made.
_NOWHERE = np.int64(-1)
#: Gives each image that the lanes hold, as its space and memory, with their texels that are
#: inside it and the mask of those.
_Locate = Callable[["Machine", Registers], Iterator[tuple[Value, ImageMemory, TexelIndex, Mask]]]


def integers(machine: Machine, site: Site, value: Value) -> list[Value]:
    """The components of a coordinate, an offset or a level, which count as signed."""
    settled = (machine.settled(site, "an address", part) for part in leaves(value))
    return [cast(signed(part), np.int64) for part in settled]


def fitted(rgba: tuple[Value, ...], of: Type, view: View) -> Value:
    """Four 32-bit channels as a value of an instruction's type."""
    dtype = dtype_of(of)
    if dtype.itemsize != 4:
        resize = guarded(lambda data: cast(signed(data) if view.dtype == "i32" else data, dtype))
        rgba = each(resize)(rgba)
    return rgba[: of.count] if of.kind == "Vector" else rgba[0]


def held_as(view: View) -> np.dtype[Any]:
    return np.dtype(np.float32 if view.dtype == "f32" else np.uint32)


def _locator(
    builder: Builder, site: Site, view: View, image: int, coordinate: int, operands: ImageOperands
) -> _Locate:
    """`image` is the register of the image's space, and `coordinate` is an id."""
    position = builder.use(coordinate)
    offset = operands.get("ConstOffset") or operands.get("Offset")
    shift = builder.use(offset[0]) if offset else builder.fresh(())
    level = builder.use(operands["Lod"][0]) if "Lod" in operands else builder.fresh(ZERO)

    def locate(
        machine: Machine, r: Registers
    ) -> Iterator[tuple[Value, ImageMemory, TexelIndex, Mask]]:
        given = integers(machine, site, r[position])
        for axis, distance in enumerate(integers(machine, site, r[shift])):
            given[axis] = given[axis] + distance
        if view.is_attachment:
            for axis, centre in enumerate(machine.batch.built_in("FragCoord")[:2]):
                given[axis] = given[axis] + cast(centre, np.int64)
        layer = given[view.axes] if view.is_arrayed or view.is_cube else ZERO
        (mip,) = integers(machine, site, r[level])
        texel = TexelIndex(*given[: view.axes])._replace(layer=layer, level=mip)
        for space, memory, lanes in descriptors.each_image(machine, site, view, r[image]):
            inside = _keep_inside(machine, site, view, memory, texel, lanes)
            if inside is lanes or inside.any():
                yield space, memory, texel, inside

    return locate


def _keep_inside(
    machine: Machine, site: Site, view: View, image: ImageMemory, texel: TexelIndex, mask: Mask
) -> Mask:
    """The lanes of `mask` whose texel exists. The observers are told of the rest."""
    lengths = (*image.level_size(texel.level), view.layers(image), image.shape.mips)
    outside = np.False_
    for coordinate, length in zip(texel, lengths, strict=True):
        outside = outside | (coordinate < 0) | (coordinate >= length)
    stray = within(mask, outside)
    if not stray.any():
        return mask
    if not (image.drops_stray_writes and site.verb.endswith("writes")):
        for observer in machine.observers:
            observer.stray_texel(site, image, texel, stray)
    return within(mask, ~outside)


@handles("ImageFetch", "ImageRead")
def _load(builder: Builder, instruction: Instruction) -> None:
    image, coordinate = instruction.args[:2]
    operands = descriptors.image_operands(instruction.args[2:])
    view = descriptors.view_of(builder, builder.type_of[image], operands)
    site, of = builder.site("reads", instruction.id), builder.type_of[instruction.id]
    locate = _locator(builder, site, view, builder.use(image), coordinate, operands)
    target, dtype = builder.define(instruction), held_as(view)

    def step(machine: Machine, r: Registers) -> None:
        result = (dtype.type(0),) * 4
        for space, memory, texel, lanes in locate(machine, r):
            channels = conversion.read(machine, site, space, memory, texel, lanes)
            rgba = conversion.as_rgba(channels, dtype)
            result = rgba if lanes is machine.mask else blend(lanes, rgba, result)
        r[target] = fitted(result, of, view)

    builder.emit(step)


@handles("ImageWrite")
def _store(builder: Builder, instruction: Instruction) -> None:
    image, coordinate, value = instruction.args[:3]
    operands = descriptors.image_operands(instruction.args[3:])
    view = descriptors.view_of(builder, builder.type_of[image], operands)
    site, source = builder.site("writes"), builder.use(value)
    locate = _locator(builder, site, view, builder.use(image), coordinate, operands)
    causes = storing.StoreCauses.at(site)
    builder.causes += causes.all()

    def step(machine: Machine, r: Registers) -> None:
        for space, memory, texel, lanes in locate(machine, r):
            channels = storing.channels_of(r[source], memory.format, causes, lanes)
            conversion.write(machine, site, space, memory, texel, channels, lanes)

    builder.emit(step)


@handles("ImageTexelPointer")
def _texel_pointer(builder: Builder, instruction: Instruction) -> None:
    """Only an atomic can use the pointer, so a stray texel is reported here, in its name."""
    variable, coordinate = instruction.args[:2]
    view = descriptors.view_of(builder, builder.pointee(variable), {})
    image = builder.temporary(builder.pointee(variable))
    descriptors.load(builder, image._replace(args=(variable,)))
    uses = (i.op for i in builder.module.instructions() if i.args[:1] == (instruction.id,))
    verb: Verb = "atomically reads" if "AtomicLoad" in uses else "atomically writes"
    site = builder.site(verb)
    locate = _locator(builder, site, view, builder.use(image.id), coordinate, {})
    target = builder.define(instruction)

    def step(machine: Machine, r: Registers) -> None:
        result = _NOWHERE, ZERO, access.NOT_STRAY
        for space, memory, texel, lanes in locate(machine, r):
            if memory.format.bits != (32,):
                deed = f"uses an atomic on '{memory.name}', whose format is {memory.format.name}"
                hint = "atomics need a format with one channel of 32 bits, such as r32uint"
                descriptors.refuse(machine, site, lanes, deed, hint)
                continue
            pointer = space, memory.offsets(texel), access.NOT_STRAY
            result = pointer if lanes is machine.mask else blend(lanes, pointer, result)
        r[target] = result

    builder.emit(step)


def _sizes(view: View, image: ImageMemory, level: Value) -> tuple[Value, ...]:
    sizes = list(image.level_size(level)[: view.axes])
    if view.is_arrayed:
        sizes.append(np.int64(view.layers(image) // (FACES if view.is_cube else 1)))
    return tuple(sizes)


@handles("ImageQuerySize", "ImageQuerySizeLod", "ImageQueryLevels")
def _query(builder: Builder, instruction: Instruction) -> None:
    view = descriptors.view_of(builder, builder.type_of[instruction.args[0]], {})
    image, *rest = map(builder.use, instruction.args)
    level = rest[0] if rest else builder.fresh(ZERO)
    site, of = builder.site("reads"), builder.type_of[instruction.id]
    target, dtype = builder.define(instruction), dtype_of(of)
    cause = builder.undefined(
        lambda level: f"the size of level {level} is asked for, which the image does not have",
        "compare the level with the image's number of levels first",
    )

    def step(machine: Machine, r: Registers) -> None:
        (mip,) = integers(machine, site, r[level])
        result = (dtype.type(0),) * max(of.count, 1)
        for _, memory, lanes in descriptors.each_image(machine, site, view, r[image]):
            answer = _sizes(view, memory, mip)
            if instruction.op == "ImageQueryLevels":
                answer = (np.int64(memory.shape.mips),)
            answer = tuple(cast(part, dtype) for part in answer)
            if (absent := within(lanes, (mip < 0) | (mip >= memory.shape.mips))).any():
                answer = tuple(spoiled(part, absent, cause.origin(mip)) for part in answer)
            result = answer if lanes is machine.mask else blend(lanes, answer, result)
        r[target] = result if of.kind == "Vector" else result[0]

    builder.emit(step)
