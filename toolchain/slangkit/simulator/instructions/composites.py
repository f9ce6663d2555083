"""Constants, and building and taking apart composites."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.values import Value, dtype_of, undefined
from slangkit.spirv.module import Instruction

_UNDEFINED_COMPONENT = 0xFFFFFFFF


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


@handles("CompositeExtract")
def _extract(builder: Builder, instruction: Instruction) -> None:
    path = instruction.args[1:]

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
    path = instruction.args[2:]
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
