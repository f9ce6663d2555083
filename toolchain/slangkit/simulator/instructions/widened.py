"""Instructions of a kernel that computes in f64, whatever its floats are declared as.

Arithmetic needs nothing but the wider types. An instruction that depends on a float's width runs
at the declared one, between conversions to and from the stand-ins of `simulator/exact.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from slangkit.simulator import access
from slangkit.simulator.builder import HANDLERS, Builder
from slangkit.simulator.exact import ExactFloats
from slangkit.simulator.program import Registers
from slangkit.simulator.propagation import guarded
from slangkit.simulator.values import Value, cast, dtype_of, plain
from slangkit.simulator.wide_types import OWN_STORAGE
from slangkit.spirv.module import Instruction
from slangkit.spirv.types import Type

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: The instructions that depend on a width, and which of their operands must have it.
_NARROW_OPERANDS = {
    **dict.fromkeys(("Constant", "Load", "CooperativeMatrixLoadKHR", "AtomicLoad"), ()),
    **dict.fromkeys(("Store", "CooperativeMatrixStoreKHR"), (1,)),
    **dict.fromkeys(("AtomicStore", "AtomicExchange", "AtomicFMinEXT", "AtomicFMaxEXT"), (3,)),
    **dict.fromkeys(("Bitcast", "QuantizeToF16"), (0,)),
}


def translate(builder: Builder, instruction: Instruction, exact: ExactFloats) -> None:
    op, args = instruction.op, instruction.args
    is_own = op in ("Load", "Store") and builder.type_of[args[0]].storage in OWN_STORAGE
    if op == "CopyMemory":
        value = builder.temporary(builder.types[builder.pointee(args[1]).id])
        translate(builder, value._replace(op="Load", args=args[1:2]), exact)
        translate(builder, instruction._replace(op="Store", args=(args[0], value.id)), exact)
    elif op == "AtomicFAddEXT":
        _add_atomically(builder, instruction, exact)
    elif (op in _NARROW_OPERANDS and not is_own) or " Unpack" in op:
        _at_declared_width(builder, instruction, exact)
    else:
        HANDLERS[op](builder, instruction)


def _at_declared_width(builder: Builder, instruction: Instruction, exact: ExactFloats) -> None:
    args = list(instruction.args)
    for position in _NARROW_OPERANDS.get(instruction.op, ()):
        operand = args[position]
        if declared := _declared(builder, operand):
            # A constant is worked out once for all runs, so it cannot have a stand-in.
            narrow = exact.narrow if builder.known(operand) is None else cast
            narrowed = builder.temporary(declared)
            builder.compute(narrowed, _on_floats(declared, narrow), [operand])
            args[position] = narrowed.id
    instruction = instruction._replace(args=tuple(args))
    declared = _declared(builder, instruction.id) if instruction.type else None
    if declared is None:
        HANDLERS[instruction.op](builder, instruction)
        return
    result = builder.temporary(declared)
    HANDLERS[instruction.op](builder, instruction._replace(id=result.id))
    stand_ins = exact if builder.known(result.id) is None else ExactFloats()
    widen = _on_floats(declared, lambda value, _: stand_ins.widen(value))
    builder.compute(instruction, widen, [result.id])


def _declared(builder: Builder, result: int) -> Type | None:
    """A value's type as the module declares it, if that has floats which were widened."""
    of = builder.type_of[result]
    declared = builder.declared_types.get(of.id, of)
    return None if declared is of else declared


def _on_floats(of: Type, convert: Callable[..., Value]) -> Callable[[Value], Value]:
    """Applies `convert` to each float in a value of that type, with the float's declared dtype."""
    if of.kind == "Float":
        dtype = dtype_of(of)
        return guarded(lambda value: convert(value, dtype))
    if of.kind == "Struct":
        parts = [_on_floats(member.type, convert) for member in of.members]
        return lambda value: tuple(part(held) for part, held in zip(parts, value, strict=True))
    if of.element and of.kind != "Pointer":
        element = _on_floats(of.element, convert)
        return lambda value: tuple(map(element, value))
    return lambda value: value


def _add_atomically(builder: Builder, instruction: Instruction, exact: ExactFloats) -> None:
    dtype, site = dtype_of(builder.pointee(instruction.args[0])), builder.site("atomically writes")
    pointer, operand = builder.use(instruction.args[0]), builder.use(instruction.args[3])
    target = builder.define(instruction)

    def step(machine: Machine, r: Registers) -> None:
        seen: Value = np.float64(0)
        for where in access.accesses(machine, site, r[pointer], dtype.itemsize, machine.mask):
            cells = where.memory.units[where.width].view(dtype)
            touched, places = np.unique(where.flat()[0], return_inverse=True)
            totals, before = exact.widen(cells[touched]), np.empty(len(places))
            for lane, added in enumerate(where.pick(plain(r[operand]))):
                before[lane] = totals[places[lane]]
                totals[places[lane]] += added
            cells[touched] = exact.narrow(totals, dtype)
            seen = seen + where.place(before)
        r[target] = seen

    builder.emit(step)
