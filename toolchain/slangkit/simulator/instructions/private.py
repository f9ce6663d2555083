"""A thread's own variables. Each lives in one register, arrays too.

An index that all lanes agree on, as a loop counter does, then costs no array work at all.

A variable starts with every bit unset. Its declaration has no line in SPIR-V, so the first read
of those bits makes itself their origin, and a finding stands there.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slangkit.simulator.builder import Builder, LocalPointer, handles
from slangkit.simulator.causes import Cause
from slangkit.simulator.events import Site
from slangkit.simulator.grid import BUILT_INS
from slangkit.simulator.instructions.composites import noun
from slangkit.simulator.program import Registers
from slangkit.simulator.values import (
    Function,
    Mask,
    Unset,
    Value,
    blend,
    cast,
    distinct,
    either,
    moved,
    spread,
    stack,
    undefined,
    within,
)
from slangkit.spirv import names
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: Reads of more scalars than this only copy an array. Looking through it would cost too much.
_LARGEST_READ = 16


def _never_set(builder: Builder, name: str) -> Cause:
    """`name` is the user's own, or else a few words, where the optimiser has dropped that."""
    message = f"{name if ' ' in name else repr(name)} is read before anything sets it"
    hint = "give the variable a value where it is declared, or on every path to this line"
    return builder.undefined(lambda _: message, hint, name)


@handles("Undef")
def _undefined(builder: Builder, instruction: Instruction) -> None:
    name = builder.module.names.get(instruction.id) or noun(builder.type_of[instruction.id])
    origin = _never_set(builder, name).origin()
    value = builder.filled(builder.type_of[instruction.id], lambda dtype: undefined(dtype, origin))
    builder.set_constant(instruction.id, value)


def declare(builder: Builder, instruction: Instruction) -> None:
    result, of = instruction.id, builder.pointee(instruction.id)
    name, unread = builder.module.names.get(result) or noun(of), None
    if initial := instruction.args[1:]:
        value = builder.registers[builder.use(initial[0])]
    elif builder.type_of[result].storage == "Input":
        value = None
    else:
        unread = _never_set(builder, name).origin()
        value = builder.filled(of, lambda dtype: undefined(dtype, unread))
    register = builder.fresh(value)
    if builder.type_of[result].storage == "Input":
        number = builder.module.decorations[result].get("BuiltIn", (-1,))[0]
        if (built_in := names.BUILT_INS.get(number, str(number))) not in BUILT_INS:
            raise builder.lacks(f"the built-in {built_in}")
        builder.built_ins[register] = built_in
    elif builder.type_of[result].storage == "Function":
        builder.copy(register, builder.fresh(value))
    builder.scalars += builder.size(of)
    builder.places[builder.register(result)] = LocalPointer(name, register, unread, type=of)


def chain(builder: Builder, instruction: Instruction, base: LocalPointer) -> None:
    of, path = builder.pointee(instruction.args[0]), list(base.path)
    for index in instruction.args[1:]:
        path.append((builder.register(index), builder.count(of)))
        of = of.element or of.members[builder.integer(index)].type
    builder.places[builder.register(instruction.id)] = replace(base, path=tuple(path))


def _claiming(builder: Builder, place: LocalPointer) -> Function:
    """Gives bits that nothing has set or read yet the current instruction as their origin."""
    origin = _never_set(builder, place.name).origin()

    def claim(value: Value) -> Value:
        if type(value) is tuple:
            return tuple(map(claim, value))
        if type(value) is not Unset:
            return value
        claimed = either(value.origin == place.unread, origin, value.origin)
        return Unset(value.data, value.bits, claimed, value.retried)

    return claim


def load(builder: Builder, instruction: Instruction, place: LocalPointer) -> None:
    claims = place.unread and builder.size(builder.type_of[instruction.id]) <= _LARGEST_READ
    if not place.path and not claims:
        builder.copy(builder.register(instruction.id), place.register)
        return
    source, site = _read(builder, place), builder.site("reads")
    target = (
        builder.define(instruction)
        if place.path
        else builder.write(builder.register(instruction.id))
    )
    claim = _claiming(builder, place) if claims else None

    def step(machine: Machine, r: Registers) -> None:
        value = r[source]
        for register, count in place.path:
            index = _checked(machine, site, place.name, r[register], count)
            value = value[min(index, count - 1)] if type(index) is int else _gather(value, index)
        r[target] = claim(value) if claim else value

    builder.emit(step)


def store(builder: Builder, place: LocalPointer, source: int) -> None:
    if not place.path:
        builder.copy(place.register, source)
        return
    builder.read(source)
    target, site = builder.write(_read(builder, place)), builder.site("writes")

    def step(machine: Machine, r: Registers) -> None:
        path = [_checked(machine, site, place.name, r[i], count) for i, count in place.path]
        r[target] = _scatter(r[target], path, r[source], machine.mask)

    builder.emit(step)


@handles("VectorExtractDynamic", "VectorInsertDynamic")
def _component(builder: Builder, instruction: Instruction) -> None:
    vector, *component, index = instruction.args
    path = ((builder.use(index), builder.type_of[vector].count),)
    if component:
        builder.copy(builder.register(instruction.id), builder.use(vector))
        place = LocalPointer("a vector", builder.register(instruction.id), path=path)
        store(builder, place, builder.use(component[0]))
    else:
        load(builder, instruction, LocalPointer("a vector", builder.use(vector), path=path))


def _read(builder: Builder, place: LocalPointer) -> int:
    for register, _ in place.path:
        builder.read(register)
    return builder.read(place.register)


def _checked(machine: Machine, site: Site, name: str, index: Value, count: int) -> Value:
    """An `int` if all lanes agree, else an array."""
    if isinstance(index, np.integer) and int(index) < count:
        return int(index)
    index = machine.settled(site, "an address", index)
    if index.max() >= count and (stray := within(machine.mask, index >= count)).any():
        for observer in machine.observers:
            observer.stray_index(site, name, index, np.int64(count), stray)
    return index if index.ndim else int(index)


def _gather(parts: tuple[Value, ...], index: Value) -> Value:
    if type(parts[0]) is tuple:
        return tuple(_gather(column, index) for column in zip(*parts, strict=True))
    index = np.minimum(cast(index, np.uint64), len(parts) - 1).astype(np.intp)
    if all(isinstance(part, np.generic) for part in parts):
        return np.array(parts)[index]
    used = np.flatnonzero(np.bincount(index.ravel()))
    rows = np.searchsorted(used, index)

    def choose(*chosen: Value) -> Value:
        stacked = stack(*chosen)
        shape = np.broadcast_shapes(stacked.shape[1:], rows.shape)
        return np.take_along_axis(stacked, spread(rows, shape)[None], 0)[0]

    return moved(choose, *(parts[i] for i in used))


def _scatter(
    composite: Value, path: Sequence[Value], value: Value, mask: Mask, lanes: Mask = None
) -> Value:
    """`composite` with `value` at `path`. `lanes` are those whose earlier indices lead here."""
    if not path:
        return value if lanes is None else blend(lanes, value, composite)
    parts, index = list(composite), path[0]
    choices = [index] if type(index) is int else distinct(index, mask)
    for choice in choices:
        if choice < len(parts):
            chosen = lanes if len(choices) == 1 else within(lanes, index == choice)
            parts[choice] = _scatter(parts[choice], path[1:], value, mask, chosen)
    return tuple(parts)
