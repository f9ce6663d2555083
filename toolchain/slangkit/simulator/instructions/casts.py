"""Casts between pointers and integers, and comparisons of pointers."""

from __future__ import annotations

import operator
from functools import reduce

import numpy as np

from slangkit.simulator import addresses
from slangkit.simulator import propagation as rules
from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.instructions.arithmetic import bitcast, regroup
from slangkit.simulator.values import Value, cast, dtype_of
from slangkit.spirv.module import Instruction


@handles("ConvertUToPtr")
def _from_integer(builder: Builder, instruction: Instruction) -> None:
    builder.compute(instruction, addresses.to_pointer, instruction.args)


@handles("ConvertPtrToU")
def _to_integer(builder: Builder, instruction: Instruction) -> None:
    to = dtype_of(builder.type_of[instruction.id])
    narrowed = rules.guarded(lambda address: cast(address, to), rules.shifting)
    builder.compute(instruction, lambda p: narrowed(addresses.to_address(p)), instruction.args)


@handles("Bitcast")
def _bitcast(builder: Builder, instruction: Instruction) -> None:
    source, result = builder.type_of[instruction.args[0]], builder.type_of[instruction.id]

    def to_pointer(value: Value) -> Value:
        return addresses.to_pointer(regroup(value, dtype_of(source).itemsize, addresses.DTYPE))

    def to_numbers(pointer: Value) -> Value:
        return regroup(addresses.to_address(pointer), addresses.DTYPE.itemsize, dtype_of(result))

    if source.kind == result.kind == "Pointer":
        # It needs a register of its own, since layouts go by register.
        builder.compute(instruction, lambda pointer: pointer, instruction.args)
    elif source.storage == addresses.STORAGE:
        builder.compute(instruction, to_numbers, instruction.args)
    elif result.storage == addresses.STORAGE:
        builder.compute(instruction, to_pointer, instruction.args)
    elif "Pointer" in (source.kind, result.kind):
        raise builder.lacks("casts between integers and pointers that are no device addresses")
    else:
        bitcast(builder, instruction)


@handles("PtrEqual", "PtrNotEqual")
def _compare(builder: Builder, instruction: Instruction) -> None:
    is_equal = instruction.op == "PtrEqual"
    test = rules.guarded(operator.eq if is_equal else operator.ne)
    join = rules.guarded(operator.and_ if is_equal else operator.or_)
    builder.compute(instruction, lambda a, b: reduce(join, map(test, a[:2], b)), instruction.args)


@handles("PtrDiff")
def _difference(builder: Builder, instruction: Instruction) -> None:
    first, to = instruction.args[0], dtype_of(builder.type_of[instruction.id])
    stride = np.int64(builder.type_of[first].stride or builder.layout(first).size)
    elements = rules.guarded(lambda a, b: cast((a - b) // stride, to))
    builder.compute(instruction, lambda a, b: elements(a[1], b[1]), instruction.args)
