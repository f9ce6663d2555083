"""Variables, access chains, loads and stores."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator import access, addresses
from slangkit.simulator.builder import SCALARS, Builder, handles
from slangkit.simulator.events import Alignment
from slangkit.simulator.images import descriptors
from slangkit.simulator.instructions import private
from slangkit.simulator.memory import Layout, lay_out
from slangkit.simulator.program import Registers, Variable
from slangkit.simulator.values import (
    Unset,
    Value,
    blend,
    cast,
    distinct,
    dtype_of,
    either,
    moved,
    plain,
    signed,
    stack,
    unstack,
    within,
)
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: Stands for a count, where an index picks a heap's slot.
_SLOT = -1
#: Stands for a count, where an index moves a pointer either way, by any distance.
_EITHER_WAY = -2
_ALIGNED = 0x2


@handles("Variable")
def _variable(builder: Builder, instruction: Instruction) -> None:
    result, storage = instruction.id, builder.type_of[instruction.id].storage
    if storage in ("Function", "Private", "Input"):
        private.declare(builder, instruction)
        return
    if storage not in ("Workgroup", "StorageBuffer", "Uniform", "PushConstant", "UniformConstant"):
        raise builder.lacks(f"variables of storage class {storage}")
    layout = lay_out(builder.pointee(result), builder.count)
    marks, place = builder.module.decorations[result], None
    if "Binding" in marks:
        place = marks.get("DescriptorSet", (0,))[0], marks["Binding"][0]
        if layout.element:
            layout = replace(layout, count=_SLOT)
        if place in builder.byte_addressed:
            builder.byte_arrays.update(array for _, array in (layout.element or layout).members)
    space = np.int64(len(builder.variables) << 32)
    name = builder.module.names.get(result, f"%{result}")
    builder.variables.append(Variable(name, storage, layout, place))
    builder.set_constant(result, (space, np.int64(0), access.NOT_STRAY))
    builder.layouts[builder.register(result)] = layout


def _place(builder: Builder, pointer: int) -> Any:
    return builder.places.get(builder.ids.get(pointer, -1))


@handles("AccessChain", "InBoundsAccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")
def _chain(builder: Builder, instruction: Instruction) -> None:
    base, *indices = instruction.args
    if (place := _place(builder, base)) and "Ptr" not in instruction.op:
        private.chain(builder, instruction, place)
        return
    layout, fixed, moves, quotient = builder.layout(base), 0, [], None
    if "Ptr" in instruction.op:
        stride = builder.type_of[base].stride or layout.size
        layout = Layout(layout.type, 0, 1, layout, _EITHER_WAY, stride)
    for index in indices:
        known = builder.known(index)
        if layout.element is None:
            offset, layout = layout.members[builder.integer(index)]
            fixed += offset
            continue
        if layout in builder.byte_arrays:
            quotient = builder.quotients.get(builder.use(index))
        if isinstance(known, np.integer) and int(known) < layout.count:
            fixed += int(known) * layout.stride
        else:
            moves.append((builder.use(index), layout.count, layout.stride))
        layout = layout.element
    if not moves and (start := builder.known(base)):
        builder.set_constant(instruction.id, (start[0], start[1] + fixed, start[2]))
    else:
        _emit_chain(builder, instruction, fixed, moves)
    builder.layouts[builder.register(instruction.id)] = layout
    if quotient:
        _emit_alignment_check(builder, builder.use(instruction.id), *quotient)


def _emit_alignment_check(builder: Builder, pointer: int, dividend: int, size: int) -> None:
    """Slang divides a byte offset by the size of what is accessed, and drops the remainder."""
    builder.read(dividend)
    hint = f"offsets count bytes: scale the index, or round down to a multiple of {size}"
    site, rule = builder.site(), Alignment(size, hint)

    def step(machine: Machine, r: Registers) -> None:
        access.check_alignment(machine, site, r[pointer][0], "byte offset", r[dividend], rule)

    builder.emit(step)


def require_alignment(builder: Builder, pointer: int, alignment: int) -> None:
    """Check a device pointer that is about to be used. No other kind can be misaligned."""
    if builder.type_of[pointer].storage != addresses.STORAGE or alignment < 2:
        return
    hint = f"the compiled code takes this pointer to be aligned to {alignment} bytes"
    source, site, rule = builder.use(pointer), builder.site(), Alignment(alignment, hint)

    def step(machine: Machine, r: Registers) -> None:
        space, offset, _ = r[source]
        access.check_alignment(machine, site, space, "byte offset", offset, rule)

    builder.emit(step)


def _alignment(layout: Layout, memory_operands: tuple[int, ...]) -> int:
    """What an access promises, and at least the size of its widest scalar."""
    flags, *extra = memory_operands or (0,)
    return max(layout.alignment, extra[0] if flags & _ALIGNED else 1)


def _emit_chain(
    builder: Builder, instruction: Instruction, fixed: int, moves: list[tuple[int, int, int]]
) -> None:
    source, target = builder.use(instruction.args[0]), builder.define(instruction)
    site = builder.site()
    # Arithmetic on an unset address is no fault, until something is accessed there.
    is_device_pointer = addresses.is_device_pointer(builder.type_of[instruction.id])

    def step(machine: Machine, r: Registers) -> None:
        space, offset, stray = r[source]
        if type(space) is Unset:
            offset, stray = plain(offset), plain(stray)
            if not is_device_pointer:
                space = machine.settled(site, "which buffer is used", space)
        if fixed:
            offset = offset + fixed
        for register, count, stride in moves:
            index = machine.settled(site, "an address", r[register])
            if count == _EITHER_WAY:
                # It may step back from the end of an array, so only the memory's bounds count.
                offset, stray = offset + cast(signed(index), np.int64) * stride, access.NOT_STRAY
                continue
            if index.itemsize == 8:
                index = np.minimum(index, access.LOW)
            index = index.astype(np.int64) if index.ndim else np.int64(index)
            if count == _SLOT:
                space = space + index
                continue
            if count and (index.max() if index.ndim else index) >= count:
                stray = either(index >= count, index | count << 32, stray)
            offset = offset + index * stride
        r[target] = space, offset, stray

    builder.emit(step)


def _by_dtype(layout: Layout) -> list[tuple[np.dtype[Any], list[int], Value]]:
    """A composite's scalars in groups that one access can serve: their places and offsets."""
    groups = defaultdict(list)
    for position, (_, dtype) in enumerate(layout.scalars):
        groups[dtype].append(position)
    offsets = np.array([offset for offset, _ in layout.scalars]).reshape(-1, 1, 1)
    return [(dtype, positions, offsets[positions]) for dtype, positions in groups.items()]


@handles("Load")
def load(builder: Builder, instruction: Instruction) -> None:
    pointer, of = instruction.args[0], builder.type_of[instruction.id]
    if place := _place(builder, pointer):
        private.load(builder, instruction, place)
        return
    if builder.type_of[pointer].storage == "UniformConstant":
        descriptors.load(builder, instruction)
        return
    layout, source = builder.layout(pointer), builder.use(pointer)
    site, target = builder.site("reads", instruction.id), builder.define(instruction)
    builder.check_size(layout.type)
    groups = _by_dtype(layout)
    require_alignment(builder, pointer, _alignment(layout, instruction.args[1:]))
    dtype = dtype_of(of) if of.kind in SCALARS else np.dtype(None)

    def scalar(machine: Machine, r: Registers) -> None:
        r[target] = access.read(machine, site, r[source], dtype, machine.mask)

    def composite(machine: Machine, r: Registers) -> None:
        space, offset, stray = r[source]
        found: dict[int, Value] = {}
        for dtype, positions, offsets in groups:
            stacked = access.read(
                machine, site, (space, plain(offset) + offsets, stray), dtype, machine.mask
            )
            found.update(zip(positions, unstack(stacked, len(positions)), strict=True))
        r[target] = layout.assemble(found[position] for position in range(len(found)))

    builder.emit(scalar if of.kind in SCALARS else composite)


@handles("Store")
def store(builder: Builder, instruction: Instruction) -> None:
    pointer, source = instruction.args[0], builder.use(instruction.args[1])
    if place := _place(builder, pointer):
        private.store(builder, place, source)
        return
    layout, target, site = builder.layout(pointer), builder.use(pointer), builder.site("writes")
    builder.check_size(layout.type)
    groups = _by_dtype(layout)
    require_alignment(builder, pointer, _alignment(layout, instruction.args[2:]))

    def scalar(machine: Machine, r: Registers) -> None:
        access.write(machine, site, r[target], r[source], machine.mask)

    def composite(machine: Machine, r: Registers) -> None:
        space, offset, stray = r[target]
        scalars = list(layout.take_apart(r[source]))
        for _, positions, offsets in groups:
            stacked = moved(stack, *(scalars[position] for position in positions))
            where = space, plain(offset) + offsets, stray
            access.write(machine, site, where, stacked, machine.mask)

    builder.emit(scalar if layout.type.kind in SCALARS else composite)


@handles("CopyMemory")
def _copy_memory(builder: Builder, instruction: Instruction) -> None:
    target, source = instruction.args[:2]
    value = builder.temporary(builder.pointee(source))
    load(builder, value._replace(args=(source,)))
    store(builder, instruction._replace(args=(target, value.id)))


@handles("ArrayLength")
def _array_length(builder: Builder, instruction: Instruction) -> None:
    start, array = builder.layout(instruction.args[0]).members[instruction.args[1]]
    source, target = builder.use(instruction.args[0]), builder.define(instruction)
    site = builder.site("reads")

    def step(machine: Machine, r: Registers) -> None:
        space, length = machine.settled(site, "which buffer is used", r[source][0]), None
        for number in distinct(space, machine.mask):
            lanes = space == number
            if memory := machine.spaces.get(number):
                # A byte-address buffer is an array of words, the last of which may be padding.
                size = memory.limit if array.stride == 4 else memory.size
            else:
                size = 0
                access.stray_slot(machine, site, number, within(machine.mask, lanes))
            count = cast(np.int64(max(size - start, 0) // array.stride), np.uint32)
            length = blend(lanes, count, length)
        r[target] = length

    builder.emit(step)
