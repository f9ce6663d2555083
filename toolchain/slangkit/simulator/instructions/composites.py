"""Constants, and building and taking apart composites."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.events import Verb
from slangkit.simulator.program import Registers
from slangkit.simulator.values import Value, dtype_of, undefined, within
from slangkit.spirv.module import Instruction
from slangkit.spirv.types import Type

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

_UNDEFINED_COMPONENT = 0xFFFFFFFF


def noun(of: Type) -> str:
    """What a finding calls a thread's own value that has no name."""
    nouns = {"Array": "a local array", "Vector": "a vector", "Matrix": "a matrix"}
    return nouns.get(of.kind, "a local variable")


def literal(words: Sequence[int], dtype: np.dtype[Any]) -> Value:
    return np.frombuffer(struct.pack(f"<{len(words)}I", *words), dtype, 1)[0]


@handles("Constant")
def _constant(builder: Builder, instruction: Instruction) -> None:
    dtype = dtype_of(builder.type_of[instruction.id])
    builder.set_constant(instruction.id, literal(instruction.args, dtype))


@handles("ConstantTrue", "ConstantFalse")
def _boolean(builder: Builder, instruction: Instruction) -> None:
    builder.set_constant(instruction.id, np.bool_(instruction.op == "ConstantTrue"))


@handles("ConstantNull")
def _null(builder: Builder, instruction: Instruction) -> None:
    zeros = builder.filled(builder.type_of[instruction.id], lambda dtype: dtype.type(0))
    builder.set_constant(instruction.id, zeros)


@handles("Nop")
def _nothing(builder: Builder, instruction: Instruction) -> None:
    pass


@handles("CopyObject", "CopyLogical")
def _copy(builder: Builder, instruction: Instruction) -> None:
    builder.alias(instruction, instruction.args[0])


@handles("CompositeConstruct", "ConstantComposite")
@handles("CompositeConstructReplicateEXT", "ConstantCompositeReplicateEXT")
def _construct(builder: Builder, instruction: Instruction) -> None:
    of = builder.type_of[instruction.id]
    if of.kind == "CooperativeMatrixKHR" or instruction.op.endswith("EXT"):
        count = builder.count(of)
        builder.compute(instruction, lambda part: (part,) * count, instruction.args)
    elif of.kind == "Vector" and len(instruction.args) < of.count:
        builder.compute(instruction, _joined, instruction.args)
    else:
        builder.compute(instruction, lambda *parts: parts, instruction.args)


def _joined(*parts: Value) -> Value:
    return tuple(x for part in parts for x in (part if type(part) is tuple else (part,)))


def _within(builder: Builder, composite: int, path: Sequence[int], verb: Verb) -> list[int]:
    """`path`, kept in bounds. Slang folds an index into it without a look at the length."""
    of, kept = builder.type_of[composite], []
    for index in path:
        count = builder.count(of)
        if index >= count:
            _emit_stray(builder, noun(of), index, count, verb)
        kept.append(min(index, count - 1))
        of = of.element or of.members[kept[-1]].type
    return kept


def _emit_stray(builder: Builder, name: str, index: int, count: int, verb: Verb) -> None:
    site = builder.site(verb)

    def step(machine: Machine, _: Registers) -> None:
        lanes = within(machine.mask, np.True_)
        for observer in machine.observers:
            observer.stray_index(site, name, np.int64(index), np.int64(count), lanes)

    builder.emit(step)


@handles("CompositeExtract")
def _extract(builder: Builder, instruction: Instruction) -> None:
    path = _within(builder, instruction.args[0], instruction.args[1:], "reads")

    def extract(value: Value) -> Value:
        for index in path:
            value = value[index]
        return value

    builder.compute(instruction, extract, instruction.args[:1])


def replaced(composite: Value, path: Sequence[int], part: Value) -> Value:
    if not path:
        return part
    parts = list(composite)
    parts[path[0]] = replaced(parts[path[0]], path[1:], part)
    return tuple(parts)


@handles("CompositeInsert")
def _insert(builder: Builder, instruction: Instruction) -> None:
    path = _within(builder, instruction.args[1], instruction.args[2:], "writes")
    builder.compute(instruction, lambda part, of: replaced(of, path, part), instruction.args[:2])


@handles("VectorShuffle")
def _shuffle(builder: Builder, instruction: Instruction) -> None:
    picks = [-1 if pick == _UNDEFINED_COMPONENT else pick for pick in instruction.args[2:]]
    spare: tuple[Value, ...] = ()
    if -1 in picks:
        cause = builder.undefined(lambda _: "a vector's component is never set", "set it first")
        spare = (undefined(dtype_of(builder.type_of[instruction.id]), cause.origin()),)

    def shuffle(first: Value, second: Value) -> Value:
        both = first + second + spare
        return tuple([both[pick] for pick in picks])

    builder.compute(instruction, shuffle, instruction.args[:2])
