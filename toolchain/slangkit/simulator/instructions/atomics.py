"""Atomics and barriers. Lanes that update one address do so in lane order."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator import access
from slangkit.simulator.builder import SCALARS, SUBGROUP_SCOPE, Builder, handles
from slangkit.simulator.coherence import DEVICE_SCOPES, SHARED_MEMORY
from slangkit.simulator.events import DEVICE, SUBGROUP, THREAD, WORKGROUP, Access, Barrier, Update
from slangkit.simulator.instructions.pointers import require_alignment
from slangkit.simulator.program import Registers
from slangkit.simulator.values import SIGNED, Value, blend, distinct, dtype_of, plain, view, within
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: No instruction of SPIR-V. Its operands are a load, and the mask and any shift that cut from it.
LOAD_PART = "LoadPart"
_RELEASES = 0x4 | 0x8 | 0x10
#: By SPIR-V's number. Any other scope holds only the thread itself.
_SCOPES = {SUBGROUP_SCOPE: SUBGROUP, 2: WORKGROUP, **dict.fromkeys(DEVICE_SCOPES, DEVICE)}

_COMBINE: dict[str, Any] = {
    **dict.fromkeys(("IAdd", "ISub", "IIncrement", "IDecrement", "FAddEXT"), np.add),
    **dict.fromkeys(("SMin", "UMin", "FMinEXT"), np.fmin),
    **dict.fromkeys(("SMax", "UMax", "FMaxEXT"), np.fmax),
    "And": np.bitwise_and,
    "Or": np.bitwise_or,
    "Xor": np.bitwise_xor,
}
_OTHERS = ("Load", "Store", "Exchange", "CompareExchange", "CompareExchangeWeak")


def _scope(builder: Builder, operand: int) -> int:
    return _SCOPES.get(builder.integer(operand), THREAD)


def _barrier(builder: Builder, waits: Any, scope: int, semantics: int) -> Barrier:
    bits = builder.integer(semantics)
    shared, buffers = bool(bits & SHARED_MEMORY), bool(bits & builder.coherence.bound_memory)
    return Barrier(waits, shared, buffers, _scope(builder, scope))


def _emit_barrier(builder: Builder, barrier: Barrier) -> None:
    site = builder.site()

    def step(machine: Machine, _: Registers) -> None:
        for observer in machine.observers:
            observer.barrier(site, barrier, machine.mask)

    builder.emit(step)


@handles("ControlBarrier")
def _control_barrier(builder: Builder, instruction: Instruction) -> None:
    waits = "subgroup" if _scope(builder, instruction.args[0]) == SUBGROUP else "workgroup"
    _emit_barrier(builder, _barrier(builder, waits, *instruction.args[1:]))


@handles("MemoryBarrier")
def _memory_barrier(builder: Builder, instruction: Instruction) -> None:
    _emit_barrier(builder, _barrier(builder, "", *instruction.args))


def announce_part(builder: Builder, instruction: Instruction) -> None:
    """If an instruction cuts a narrow element from its word, tell the observers which."""
    part = builder.narrow.part(instruction)
    if part is None or builder.type_of[instruction.id].dtype != "u32":
        return
    pointer, ones = builder.use(part.load.args[0]), builder.use(part.mask)
    shift = builder.fresh(np.uint32(0)) if part.shift is None else builder.use(part.shift)
    builder.instruction = part.load
    site = builder.site("reads")
    operands = (
        (part.load.id, part.mask) if part.shift is None else (part.load.id, part.mask, part.shift)
    )
    builder.instruction = Instruction(LOAD_PART, 0, 0, operands, None)

    def step(machine: Machine, r: Registers) -> None:
        space, offsets, stray = map(plain, r[pointer])
        bits = plain(r[ones]) << plain(r[shift])
        for number in distinct(space, machine.mask):
            memory = machine.spaces.get(number)
            if memory is None or memory.role in ("in", "constant"):
                continue
            # The load itself has reported the lanes that are out of bounds.
            inside = (space == number) & (stray == 0) & (offsets <= memory.limit - 4)
            lanes = within(machine.mask, inside & (offsets >= 0))
            if lanes.any():
                word = Access(machine.batch, site, memory, offsets, 4, lanes)
                for observer in machine.observers:
                    observer.load_part(word, bits)

    builder.emit(step)


def _seen(combine: Any, cells: Value, indices: Value, operands: Value) -> Value:
    """What each lane finds, once the lanes before it at its address have had their turn."""
    order = np.argsort(indices, kind="stable")
    places = indices[order]
    follows = np.flatnonzero(places[1:] == places[:-1]) + 1
    seen = cells[places]
    seen[follows] = operands[order[follows - 1]]
    distance = 1
    while combine and (same := places[distance:] == places[:-distance]).any():
        later = seen[distance:]
        seen[distance:] = np.where(same, combine(seen[:-distance], later), later)
        distance *= 2
    result = np.empty_like(seen)
    result[order] = seen
    return result


def _swap(cells: Value, indices: Value, operands: Value, expected: Value) -> tuple[Value, Value]:
    """What each lane finds, and whether it swapped. Those that fail are served first."""
    seen, wrote = cells[indices], np.zeros(len(indices), bool)
    trying = np.flatnonzero(seen == expected)
    wrote[trying] = True
    # A swap that changes nothing can go before any other.
    trying = trying[operands[trying] != expected[trying]]
    winners = trying[np.unique(indices[trying], return_index=True)[1]]
    cells[indices[winners]] = operands[winners]
    wrote[trying] = False
    seen[trying] = cells[indices[trying]]
    wrote[winners], seen[winners] = True, expected[winners]
    return seen, wrote


def _apply(op: str, where: Access, operand: Value, comparator: Value, used: bool) -> Update:
    data, indices = plain(operand), where.flat()[0]
    dtype = SIGNED[where.width] if op in ("SMin", "SMax") else data.dtype
    cells = where.memory.units[where.width].view(dtype)
    operands = where.pick(view(-data if op in ("ISub", "IDecrement") else data, dtype))
    wrote = np.full(len(indices), op != "Load")
    if op == "CompareExchange":
        seen, wrote = _swap(cells, indices, operands, where.pick(plain(comparator)))
    else:
        combine = _COMBINE.get(op)
        seen = _seen(combine, cells, indices, operands) if used and op != "Load" else cells[indices]
        if combine:
            combine.at(cells, indices, operands)
        elif op != "Load":
            cells[indices] = operands
    return Update(op, operand, comparator, seen.view(data.dtype), wrote, used)


def _reach(builder: Builder, instruction: Instruction) -> int:
    """The scope within which an atomic can order other accesses."""
    if builder.narrow.stores(instruction):
        return THREAD

    def is_shared(atomic: Instruction) -> bool:
        return builder.type_of[atomic.args[0]].storage == "Workgroup"

    if is_shared(instruction) not in map(is_shared, builder.awaited.values()):
        # No thread looks at what an atomic read from such memory, so none can acquire there.
        return THREAD
    return _scope(builder, instruction.args[1])


@handles(*(f"Atomic{name}" for name in (*_COMBINE, *_OTHERS)))
def _atomic(builder: Builder, instruction: Instruction) -> None:
    op, args = instruction.op.removeprefix("Atomic").removesuffix("Weak"), instruction.args
    if builder.pointee(args[0]).kind not in SCALARS:
        raise builder.lacks(f"Op{instruction.op} on vectors")
    dtype, pointer = dtype_of(builder.pointee(args[0])), builder.use(args[0])
    scope, narrow = _reach(builder, instruction), builder.narrow.stores(instruction)
    release = _barrier(builder, "", *args[1:3]) if builder.integer(args[2]) & _RELEASES else None
    swaps = op == "CompareExchange"
    operand = builder.use(args[3 + swaps]) if len(args) > 3 else builder.fresh(dtype.type(1))
    comparator = builder.use(args[-1]) if swaps else operand
    used = instruction.id in builder.awaited
    verb: Any = "atomically reads" if op == "Load" else "atomically writes"
    site = builder.site("writes" if narrow else verb, instruction.id if swaps else 0)
    target = builder.define(instruction) if instruction.id else builder.fresh()
    builder.contends |= swaps
    require_alignment(builder, args[0], dtype.itemsize)

    def step(machine: Machine, r: Registers) -> None:
        result = dtype.type(0)
        for where in access.accesses(machine, site, r[pointer], dtype.itemsize, machine.mask):
            update = _apply(op, where, r[operand], r[comparator], used)
            update = replace(update, scope=scope, release=release, narrow=narrow)
            value = where.place(update.before)
            for observer in machine.observers:
                value = observer.atomic(where, update, value)
            result = value if where.mask is machine.mask else blend(where.mask, value, result)
            if used:
                now = where.memory.units[where.width][where.flat()[0]]
                machine.polled(now.tobytes() != update.before.tobytes())
        r[target] = result

    builder.emit(step)
