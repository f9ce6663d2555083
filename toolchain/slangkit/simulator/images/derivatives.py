"""Differences across a quad: four threads that stand for two rows of two pixels.

A difference is undefined unless both of its threads are active. `OpDPdx` and its kin may be fine
or coarse, as a device likes; here they are coarse, as is the gradient of an implicit level.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from slangkit.simulator.builder import Builder, handles
from slangkit.simulator.program import Registers
from slangkit.simulator.propagation import guarded, spoiled
from slangkit.simulator.values import Value, each, moved, within
from slangkit.spirv import names
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

_SQUARE_QUADS = names.numbers("ExecutionMode")["DerivativeGroupQuadsKHR"]
_subtract = guarded(np.subtract)
_sum_of_sizes = guarded(lambda across, down: abs(across) + abs(down))


def _from_thread(value: Value, threads: Value) -> Value:
    """What each lane finds in the thread of its workgroup that `threads` names for it."""
    return moved(lambda data: data[..., threads] if data.shape[-1:] > (1,) else data, value)


class Differences:
    """For one instruction."""

    def __init__(self, builder: Builder, fine: bool) -> None:
        size = builder.workgroup_size()
        threads = np.arange(math.prod(size))
        is_square = any(mode.args[1] == _SQUARE_QUADS for mode in builder.module.execution_modes)
        row = size[0] if is_square else 2
        if len(threads) % (2 * row) or row % 2:
            raise builder.lacks("derivatives in a workgroup that is not made of whole quads")
        left, top = threads - threads % 2, threads - threads // row % 2 * row
        #: By axis: the first of the two threads whose difference each thread takes.
        self._firsts = (left, top) if fine else (left[top], left[top])
        self._fine, self._strides = fine, (1, row)
        self._cause = builder.undefined(
            lambda _: "a derivative is taken where part of the quad has gone another way",
            "take the derivative or the sample before the branch or discard, or give a level",
        )

    def of(self, scalar: Value, axis: int, machine: Machine) -> Value:
        line = 0 if self._fine else machine.batch.choices.quad_lines[axis]
        first = self._firsts[axis] + line * self._strides[1 - axis]
        second, mask = first + self._strides[axis], machine.mask
        difference = _subtract(_from_thread(scalar, second), _from_thread(scalar, first))
        if mask is None:
            return difference
        alone = within(mask, ~(_from_thread(mask, first) & _from_thread(mask, second)))
        return spoiled(difference, alone, self._cause.origin()) if alone.any() else difference


@handles(*(op + how for op in ("DPdx", "DPdy", "Fwidth") for how in ("", "Fine", "Coarse")))
def _derivative(builder: Builder, instruction: Instruction) -> None:
    op = instruction.op
    differences = Differences(builder, fine=op.endswith("Fine"))
    source, target = builder.use(instruction.args[0]), builder.define(instruction)

    def derive(scalar: Value, machine: Machine) -> Value:
        if op.startswith("Fwidth"):
            return _sum_of_sizes(*(differences.of(scalar, axis, machine) for axis in (0, 1)))
        return differences.of(scalar, int(op.startswith("DPdy")), machine)

    def step(machine: Machine, r: Registers) -> None:
        r[target] = each(derive)(r[source], machine)

    builder.emit(step)
