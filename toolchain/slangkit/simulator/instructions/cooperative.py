"""KHR cooperative matrices.

A matrix is dealt out over its team, usually a subgroup: component `i` of lane `l` is element
`i * size + l`, in row-major order. It is then a composite like any other, and only these four
instructions are new.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator import access, propagation
from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.events import Alignment, Site
from slangkit.simulator.program import Registers
from slangkit.simulator.values import (
    Mask,
    Unset,
    Value,
    cast,
    dtype_of,
    moved,
    plain,
    signed,
    spread,
    stack,
    unstack,
    within,
)
from slangkit.spirv.module import Instruction
from slangkit.spirv.types import Type

if TYPE_CHECKING:
    from slangkit.simulator.grid import Batch
    from slangkit.simulator.machine import Machine

_SIGNED_RESULT, _SATURATING = 0x8, 0x10


def _shape(builder: Builder, of: Type) -> tuple[int, int]:
    if builder.team(of) == builder.subgroup_size:
        builder.whole_subgroups = builder.whole_subgroups or builder.site()
    return builder.integer(of.args[2]), builder.integer(of.args[3])


def _together(machine: Machine, site: Site, team: int) -> None:
    if machine.mask is not None:
        for observer in machine.observers:
            observer.collective(site, team, machine.mask)


@handles("CooperativeMatrixLengthKHR")
def _length(builder: Builder, instruction: Instruction) -> None:
    count = builder.count(builder.types[instruction.args[0]])
    builder.set_constant(instruction.id, np.uint32(count))


@handles("CooperativeMatrixLoadKHR", "CooperativeMatrixStoreKHR")
def _transfer(builder: Builder, instruction: Instruction) -> None:
    loads, args = "Load" in instruction.op, instruction.args
    of = builder.type_of[instruction.id if loads else args[1]]
    order, stride_id = args[1:3] if loads else args[2:4]
    (rows, columns), dtype, count = _shape(builder, of), dtype_of(of), builder.count(of)
    if builder.integer(order) > 1:
        raise builder.lacks(f"cooperative matrix layout {builder.integer(order)}")
    by_column, size = builder.integer(order) == 1, builder.team(of)
    unit = builder.type_of[args[0]].stride or builder.layout(args[0]).size
    pointer, stride = builder.use(args[0]), builder.use(stride_id)
    matrix = builder.define(instruction) if loads else builder.use(args[1])
    site = builder.site("reads" if loads else "writes")
    # Vulkan asks this of both the start and the stride.
    alignment = min(16, (rows if by_column else columns) * dtype.itemsize)
    hint = f"a cooperative matrix needs a start and a stride aligned to {alignment} bytes"
    rule = Alignment(alignment, hint)
    starts = np.arange(count).reshape(-1, 1, 1) * size

    def locate(machine: Machine, r: Registers) -> tuple[Value, Mask]:
        _together(machine, site, size)
        element = starts + machine.batch.columns % size
        major, minor = divmod(element, columns)[:: -1 if by_column else 1]
        pitch = cast(machine.settled(site, "an address", r[stride]), np.int64) * unit
        space, offset, stray = r[pointer]
        access.check_alignment(machine, site, space, "byte offset", offset, rule)
        access.check_alignment(machine, site, space, "stride in bytes", pitch, rule)
        exact = count * size == rows * columns
        mask = machine.mask if exact else within(machine.mask, element < rows * columns)
        return (space, plain(offset) + (major * pitch + minor * dtype.itemsize), stray), mask

    def load(machine: Machine, r: Registers) -> None:
        where, mask = locate(machine, r)
        r[matrix] = unstack(access.read(machine, site, where, dtype, mask), count)

    def store(machine: Machine, r: Registers) -> None:
        where, mask = locate(machine, r)
        access.write(machine, site, where, moved(stack, *r[matrix]), mask)

    builder.emit(load if loads else store)


def _collect(batch: Batch, size: int, stacked: Value, shape: tuple[int, int]) -> Value:
    """Components by lane, as (G, teams, rows, columns)."""
    full = spread(stacked, (*stacked.shape[:2], batch.grid.threads))
    dealt = full.reshape(*stacked.shape[:2], -1, size).transpose(1, 2, 0, 3)
    outer = dealt.shape[:2]
    return dealt.reshape(*outer, -1)[..., : shape[0] * shape[1]].reshape(*outer, *shape)


def _deal(size: int, matrices: Value, count: int) -> Value:
    """The inverse of `_collect`."""
    outer = matrices.shape[:2]
    flat = matrices.reshape(*outer, -1)
    if spare := count * size - flat.shape[-1]:
        flat = np.pad(flat, ((0, 0), (0, 0), (0, spare)))
    return flat.reshape(*outer, count, size).transpose(2, 0, 1, 3).reshape(count, outer[0], -1)


def _product(matrices: list[Value], flags: int, dtype: np.dtype[Any]) -> Value:
    if dtype.kind != "u":
        a, b, c = (m.astype(np.float64 if dtype.itemsize == 8 else np.float32) for m in matrices)
        return (a @ b + c).astype(dtype)
    a, b, c = (
        (signed(m) if flags >> i & 1 else m).astype(np.int64) for i, m in enumerate(matrices)
    )
    total = a @ b + c
    if flags & _SATURATING:
        limits = np.iinfo(f"{'i' if flags & _SIGNED_RESULT else 'u'}{dtype.itemsize}")
        total = total.clip(limits.min, limits.max)
    return total.astype(dtype)


def _origins(stacked: Value) -> Value:
    if type(stacked) is Unset:
        return np.where(stacked.bits != 0, stacked.origin, 0)
    return np.zeros((len(stacked), 1, 1), np.int64)


@handles("CooperativeMatrixMulAddKHR")
def _multiply_add(builder: Builder, instruction: Instruction) -> None:
    operands, flags = instruction.args[:3], sum(instruction.args[3:4])
    shapes = [_shape(builder, builder.type_of[operand]) for operand in operands]
    sources, target = [builder.use(operand) for operand in operands], builder.define(instruction)
    of, site = builder.type_of[instruction.id], builder.site()
    dtype, count, size = dtype_of(of), builder.count(of), builder.team(of)

    def step(machine: Machine, r: Registers) -> None:
        _together(machine, site, size)
        batch = machine.batch
        stacks = [(moved(stack, *r[s]), shape) for s, shape in zip(sources, shapes, strict=True)]
        matrices = [_collect(batch, size, plain(stacked), shape) for stacked, shape in stacks]
        result = _deal(size, _product(matrices, flags, dtype), count)
        if any(type(stacked) is Unset for stacked, _ in stacks):
            # An unset element spoils only its row or column, which may be a tile's unused edge.
            a, b, c = (_collect(batch, size, _origins(stacked), shape) for stacked, shape in stacks)
            reached = np.maximum(a.max(-1, keepdims=True), b.max(-2, keepdims=True))
            origin = _deal(size, np.maximum(reached, c), count)
            shape = np.broadcast_shapes(result.shape, origin.shape)
            result = propagation.wholly(np.broadcast_to(result, shape), origin != 0, origin)
        r[target] = unstack(result, count)

    builder.emit(step)
