"""How unset bits pass through arithmetic.

Masks and shifts are exact to the bit, because packed code sets one half of a word while the
other is still unset. Anything else makes the whole result unset, in the lanes concerned.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from slangkit.simulator.causes import COMPUTED
from slangkit.simulator.values import (
    UNSIGNED,
    Function,
    Unset,
    Value,
    cast,
    each,
    either,
    leaves,
    marked,
    origin_of,
    plain,
    unset_bits,
    unsigned,
)

#: Gives the result of a function, where at least one operand is `Unset`.
Rule = Callable[[Function, Sequence[Value]], Value]


def any_unset(operands: Sequence[Value]) -> Value:
    """The lanes in which any operand has an unset bit."""
    return reduce(np.logical_or, (o.bits != 0 for o in operands if type(o) is Unset), np.False_)


def first_origin(operands: Sequence[Value]) -> Value:
    tainted = [operand for operand in operands if type(operand) is Unset]
    origin = tainted.pop().origin
    for operand in reversed(tainted):
        origin = np.where(operand.bits != 0, operand.origin, origin)
    return origin


def wholly(data: Value, lanes: Value, origin: Value) -> Value:
    """`data`, computed from unset bits in `lanes`."""
    bits = cast(lanes, UNSIGNED[data.dtype.itemsize])
    return marked(data, bits if data.dtype.kind == "b" else -bits, origin | COMPUTED)


def spoiled(value: Value, lanes: Value, origin: Value) -> Value:
    """`value` with all of its bits unset in `lanes`. Lanes that had some keep their origin."""
    result = wholly(plain(value), lanes, origin)
    if type(value) is not Unset:
        return result
    earlier = either(lanes, value.origin | COMPUTED, value.origin)
    origin = either(value.bits != 0, earlier, origin_of(result))
    return Unset(value.data, value.bits | unset_bits(result), origin, value.retried)


def mixing(function: Function, operands: Sequence[Value]) -> Value:
    return wholly(function(*map(plain, operands)), any_unset(operands), first_origin(operands))


def multiplying(function: Function, operands: Sequence[Value]) -> Value:
    """An integer times a set zero is zero. A float is not, since it may be a NaN."""
    lanes = any_unset(operands)
    for operand in operands:
        lanes = lanes & ((plain(operand) != 0) | (unset_bits(operand) != 0))
    return wholly(function(*map(plain, operands)), lanes, first_origin(operands))


def equality(function: Function, operands: Sequence[Value]) -> Value:
    if any(type(operand) is Unset and operand.retried for operand in operands):
        return function(*map(plain, operands))
    return mixing(function, operands)


def shifting(function: Function, operands: Sequence[Value]) -> Value:
    """The first operand's bits move as the other operands say."""
    first, *rest = operands
    how = [plain(operand) for operand in rest]
    result = function(plain(first), *how)
    if type(first) is Unset:
        result = marked(result, function(first.bits, *how), first.origin)
    return _steered(result, rest)


def _steered(result: Value, controls: Sequence[Value]) -> Value:
    """Nothing is known of a result in the lanes where what moved its bits was itself unset."""
    if any(type(control) is Unset for control in controls):
        return spoiled(result, any_unset(controls), first_origin(controls))
    return result


def inserting(function: Function, operands: Sequence[Value]) -> Value:
    base, insert, *rest = operands
    bits = function(unset_bits(base), unset_bits(insert), *map(plain, rest))
    return _steered(marked(function(*map(plain, operands)), bits, first_origin(operands)), rest)


def in_place(function: Function, operands: Sequence[Value]) -> Value:
    """Each bit of the result depends on that bit of each operand."""
    bits = reduce(np.bitwise_or, map(unset_bits, operands))
    return marked(function(*map(plain, operands)), bits, first_origin(operands))


def reinterpreting(function: Function, operands: Sequence[Value]) -> Value:
    (only,) = operands
    return Unset(function(only.data), only.bits, origin_of(only), only.retried)


def _masking(decided: Function) -> Rule:
    def rule(function: Function, operands: Sequence[Value]) -> Value:
        a, b = map(plain, operands)
        in_a, in_b = map(unset_bits, operands)
        bits = (in_a | in_b) & ~(decided(a) & ~in_a) & ~(decided(b) & ~in_b)
        return marked(function(a, b), bits, first_origin(operands))

    return rule


#: A set 0 decides an `and` whatever the other bit is, and a set 1 decides an `or`.
conjunction = _masking(lambda value: unsigned(~value))
disjunction = _masking(unsigned)


def guarded(function: Function, rule: Rule = mixing) -> Function:
    """A function of scalars that also takes `Unset` ones."""

    def apply(*operands: Value) -> Value:
        for operand in operands:
            if type(operand) is Unset:
                return rule(function, operands)
        return function(*operands)

    return apply


def opaque(function: Function) -> Function:
    """A function of composites, all of whose result depends on all of its operands."""

    def apply(*operands: Value) -> Value:
        tainted = [leaf for leaf in leaves(operands) if type(leaf) is Unset]
        if not tainted:
            return function(*operands)
        lanes, origin = any_unset(tainted), first_origin(tainted)
        return each(lambda data: wholly(data, lanes, origin))(function(*each(plain)(operands)))

    return apply
