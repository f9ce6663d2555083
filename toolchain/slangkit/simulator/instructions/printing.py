"""`printf`, and the two ways in which a kernel says that an assertion has failed.

Slang has no `assert`. The one in slangkit's `assertions` module prints a text that starts with
`assertion failed`, which serves as well on a device that can only print. Slang's `abort` ends the
whole dispatch.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

import numpy as np

from slangkit.core.findings import Finding, SlangkitError
from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.messages import Message
from slangkit.simulator.program import Registers
from slangkit.simulator.values import Value, leaves, spread, within
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

PRINTF = "NonSemantic.DebugPrintf"
_FAILED = "assertion failed"


def _lanes(machine: Machine) -> Value:
    """In the batch's whole shape. A fragment shader's helpers say nothing."""
    helpers = machine.batch.helpers
    real = np.True_ if helpers is None else ~helpers
    return spread(within(machine.mask, real), machine.batch.shape)


@handles(PRINTF)
def _printf(builder: Builder, instruction: Instruction) -> None:
    format, site = builder.module.strings[instruction.args[0]], builder.site()
    sources = [builder.use(operand) for operand in instruction.args[1:]]
    is_assertion = format.lower().startswith(_FAILED)
    if is_assertion:
        format = format[len(_FAILED) :].lstrip(": ")

    def step(machine: Machine, r: Registers) -> None:
        if (lanes := _lanes(machine)).any():
            message = Message(format, tuple(r[source] for source in sources), machine.batch.shape)
            for observer in machine.observers:
                tell = observer.fails if is_assertion else observer.prints
                tell(site, message, lanes)

    builder.emit(step)


@handles("AbortKHR")
def _abort(builder: Builder, instruction: Instruction) -> None:
    """Its operand is a struct: the format as an array of words, and then the arguments."""
    source, site = builder.use(instruction.args[1]), builder.site()

    def step(machine: Machine, r: Registers) -> None:
        if not (lanes := _lanes(machine)).any():
            return
        batch, lane = machine.batch, int(lanes.argmax())
        words, *arguments = r[source]
        data = b"".join(struct.pack("<I", word) for word in leaves(words))
        format = data.partition(b"\0")[0].decode(errors="replace")
        text = Message(format, tuple(arguments), batch.shape).text(lane)
        message = f"{batch.grid.name(batch.first_thread + lane)} aborts: {text}"
        raise SlangkitError(Finding("assertion", message, site.location, notes=site.notes))

    builder.emit(step)
