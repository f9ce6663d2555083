"""One short handler for each instruction. It runs once, and emits the step that runs often."""

from __future__ import annotations

import contextlib

from slangkit.core.findings import SlangkitError
from slangkit.simulator.builder import HANDLERS, Builder
from slangkit.simulator.gaps import UNFORESEEN
from slangkit.simulator.images import sampling  # noqa: F401 (it registers the images' handlers)
from slangkit.simulator.instructions import (  # noqa: F401 (each registers its handlers)
    arithmetic,
    atomics,
    casts,
    composites,
    cooperative,
    glsl,
    pointers,
    printing,
    subgroups,
    widened,
)
from slangkit.simulator.instructions.composites import literal
from slangkit.simulator.memory import DESCRIPTORS
from slangkit.spirv import names
from slangkit.spirv.module import Instruction, malformed

__all__ = ["declare", "literal", "translate"]

_KINDS = {
    *("Void", "Bool", "Int", "Float", "Vector", "Matrix", "Array", "Struct", "Pointer"),
    "CooperativeMatrixKHR",
    *DESCRIPTORS,
}


def translate(builder: Builder, instruction: Instruction) -> None:
    op, args = instruction.op, instruction.args
    if op.startswith("ExtInst"):
        family = builder.module.imports[args[0]]
        if family == printing.PRINTF:
            op = family
        elif family.startswith("NonSemantic."):
            return
        else:
            op = f"{family} {names.GLSL_STD_450.get(args[1], args[1])}"
        instruction = instruction._replace(op=op, args=args[2:])
    if op not in HANDLERS:
        raise builder.lacks(op if " " in op else f"opcode {op}" if op.isdigit() else f"Op{op}")
    if instruction.type and (kind := builder.type_of[instruction.id].kind) not in _KINDS:
        raise builder.lacks("one of the types used here" if kind == "Opaque" else f"OpType{kind}")
    builder.instruction = instruction
    if builder.exact_floats:
        widened.translate(builder, instruction, builder.exact_floats)
    else:
        HANDLERS[op](builder, instruction)
    atomics.announce_part(builder, instruction)


def declare(builder: Builder, instruction: Instruction) -> None:
    """A constant or module-level variable. One that we lack matters only once it is used."""
    if instruction.op == "SpecConstantOp":
        if instruction.args[0] not in names.OPCODES:
            raise malformed(f"a specialization constant uses opcode {instruction.args[0]}")
        op = names.OPCODES[instruction.args[0]][0]
        instruction = instruction._replace(op=op, args=instruction.args[1:])
    with contextlib.suppress(SlangkitError, *UNFORESEEN):
        translate(builder, instruction._replace(op=instruction.op.removeprefix("Spec")))
