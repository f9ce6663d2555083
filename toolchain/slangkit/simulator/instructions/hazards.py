"""Instructions whose result SPIR-V leaves undefined for some operands.

In the lanes that have such operands the result is marked as unset, and nothing is reported
unless it goes on to matter. An instruction whose constants rule the hazard out pays nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator import propagation
from slangkit.simulator.builder import Builder
from slangkit.simulator.causes import Cause
from slangkit.simulator.program import Registers
from slangkit.simulator.values import (
    UNSIGNED,
    Function,
    Mask,
    Value,
    cast,
    dtype_of,
    each,
    leaves,
    plain,
    signed,
    view,
    within,
)
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine


@dataclass(frozen=True)
class Hazard:
    #: From the operands' scalars: the lanes whose result is undefined.
    applies: Function
    #: From the same: 32 bits for `describe` to quote.
    detail: Function
    describe: Callable[[int], str]
    hint: str


def _width(value: Value) -> int:
    return int(value.dtype.itemsize) * 8


def _sign_bit(dtype: np.dtype[Any]) -> Value:
    return view(UNSIGNED[dtype.itemsize].type(1 << 8 * dtype.itemsize - 1), dtype)


def _as_int32(detail: int) -> int:
    return int(signed(np.uint32(detail)))


DIVISION = Hazard(
    lambda _, divisor: divisor == 0,
    lambda _, divisor: divisor,
    lambda _: "an integer division by zero has no defined result",
    "test the divisor first, or divide by max(divisor, 1)",
)
SIGNED_OVERFLOW = Hazard(
    lambda a, b: (signed(b) == -1) & (a == _sign_bit(a.dtype)),
    lambda _, divisor: divisor,
    lambda _: "the most negative integer divided by -1 has no defined result",
    "treat a divisor of -1 apart, or divide in a wider type",
)
SHIFT = Hazard(
    lambda value, count: count >= _width(value),
    lambda _, count: signed(count),
    lambda count: f"a shift by {_as_int32(count)} has no defined result",
    "keep the count below the type's width, as in `x << (n & 31)`, or treat that count apart",
)


def _field_end(offset: Value, count: Value) -> Value:
    # As floats, two huge operands cannot wrap around to a small sum.
    return cast(offset, np.float64) + cast(count, np.float64)


BIT_FIELD = Hazard(
    lambda base, *rest: _field_end(*rest[-2:]) > _width(base),
    lambda _, *rest: _field_end(*rest[-2:]),
    lambda end: f"a bit field that ends at bit {end} has no defined result",
    "keep the offset plus the count within the type's width",
)


def clamp(is_signed: bool) -> Hazard:
    return Hazard(
        lambda _, low, high: signed(low) > signed(high) if is_signed else low > high,
        lambda *_: np.int64(0),
        lambda _: "a clamp whose lower bound is above its upper one has no defined result",
        "put the bounds in order, or write min(max(x, low), high)",
    )


def overflow(to: np.dtype[Any]) -> Hazard:
    """Of a conversion from a float to the integer type `to`, which rounds towards zero."""
    limits = np.iinfo(to)
    lowest, beyond = np.float64(limits.min), np.float64(limits.max + 1)

    def applies(value: Value) -> Value:
        whole = np.trunc(cast(value, np.float64))
        return ~((whole >= lowest) & (whole < beyond))

    def describe(detail: int) -> str:
        number = float(view(np.uint32(detail), np.dtype(np.float32)))
        return f"converting {number:g} to {to.name} has no defined result"

    return Hazard(
        applies,
        lambda value: view(cast(value, np.float32), UNSIGNED[4]),
        describe,
        "clamp the float to the integer's range first; take a negative one through int",
    )


def lanewise(
    builder: Builder,
    instruction: Instruction,
    function: Function,
    rule: propagation.Rule,
    hazards: Sequence[Hazard],
) -> None:
    """As `Builder.lanewise`, for a function that is undefined where one of `hazards` applies."""
    ids = instruction.args
    possible = [hazard for hazard in hazards if _is_possible(builder, hazard, ids)]
    if not possible:
        builder.lanewise(instruction, function, ids, rule)
        return
    causes = [(hazard, builder.undefined(hazard.describe, hazard.hint)) for hazard in possible]
    checked = each(_checked(propagation.guarded(function, rule), causes))
    sources = [builder.use(operand) for operand in ids]
    if builder.constants.issuperset(sources):
        builder.compute(instruction, lambda *operands: checked(None, *operands), ids)
        return
    target = builder.define(instruction)

    def step(machine: Machine, r: Registers) -> None:
        r[target] = checked(machine.mask, *[r[source] for source in sources])

    builder.emit(step)


def _checked(function: Function, causes: Sequence[tuple[Hazard, Cause]]) -> Function:
    def apply(mask: Mask, *operands: Value) -> Value:
        result, data = function(*operands), [plain(operand) for operand in operands]
        for hazard, cause in causes:
            lanes = hazard.applies(*data)
            # Idle lanes hold garbage, and marking them would only slow every later step.
            if np.count_nonzero(lanes) and (lanes := within(mask, lanes)).any():
                result = propagation.spoiled(result, lanes, cause.origin(hazard.detail(*data)))
        return result

    return apply


def _is_possible(builder: Builder, hazard: Hazard, ids: Sequence[int]) -> bool:
    """False if all operands but the first are constants that are safe whatever that one is."""
    rest = [builder.known(operand) for operand in ids[1:]]
    if not rest or any(constant is None for constant in rest):
        return True
    # Only a signed division minds what its first operand is, and this is the value that it minds.
    worst = _sign_bit(dtype_of(builder.type_of[ids[0]]))
    return any(leaves(each(hazard.applies)(worst, *each(plain)(tuple(rest)))))
