"""Subgroup operations. A subgroup is consecutive threads of a workgroup, by local index.

Functions here see arrays whose last axis is the subgroup. What an inactive lane holds is
undefined, and so is a lane that the subgroup does not have.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from slangkit.simulator import propagation
from slangkit.simulator.builder import Builder, Handler, handles
from slangkit.simulator.causes import Cause
from slangkit.simulator.program import Registers
from slangkit.simulator.values import (
    SIGNED,
    Function,
    Unset,
    Value,
    blend,
    cast,
    dtype_of,
    each,
    leaves,
    moved,
    plain,
    signed,
    spread,
    undefined,
    view,
    within,
)
from slangkit.spirv.module import Instruction

if TYPE_CHECKING:
    from slangkit.simulator.grid import Batch
    from slangkit.simulator.machine import Machine

_PREFIX = "GroupNonUniform"
_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)
#: The partitioned reduction and scans: whether one lane counts towards another's result.
_PARTITIONED: dict[int, Function] = {6: lambda *_: True, 7: np.less_equal, 8: np.less}

#: Each operation, and its identity. For integers, infinity stands for the type's limit.
_OPERATIONS: dict[str, tuple[Any, float]] = {
    **dict.fromkeys(("IAdd", "FAdd"), (np.add, 0)),
    **dict.fromkeys(("IMul", "FMul"), (np.multiply, 1)),
    **dict.fromkeys(("SMin", "UMin", "FMin"), (np.fmin, math.inf)),
    **dict.fromkeys(("SMax", "UMax", "FMax"), (np.fmax, -math.inf)),
    **dict.fromkeys(("BitwiseAnd", "LogicalAnd", "All"), (np.bitwise_and, math.inf)),
    **dict.fromkeys(("BitwiseOr", "LogicalOr", "Any"), (np.bitwise_or, 0)),
    **dict.fromkeys(("BitwiseXor", "LogicalXor"), (np.bitwise_xor, 0)),
}

#: The lane that each lane reads, from its own number and the instruction's operand.
SOURCE_LANES: dict[str, Function] = {
    **dict.fromkeys(("Broadcast", "Shuffle"), lambda lane, index: index),
    "ShuffleXor": lambda lane, bits: lane ^ bits,
    "ShuffleUp": lambda lane, delta: lane - delta,
    "ShuffleDown": lambda lane, delta: lane + delta,
    "QuadBroadcast": lambda lane, index: (lane & ~3) + index,
    "QuadSwap": lambda lane, direction: lane ^ (direction + 1),
}


def _named(*ops: str) -> Callable[[Handler], Handler]:
    return handles(*(_PREFIX + op for op in ops))


def _emit(
    builder: Builder, instruction: Instruction, function: Function, ids: Sequence[int]
) -> None:
    """`function` gets the machine, the active lanes by subgroup, and the operands."""
    sources, target = [builder.use(operand) for operand in ids], builder.define(instruction)

    def step(machine: Machine, r: Registers) -> None:
        active = machine.batch.active(machine.mask)
        r[target] = function(machine, active, *[r[source] for source in sources])

    builder.emit(step)


def _identity(number: float, dtype: np.dtype[Any]) -> Value:
    if math.isinf(number) and dtype.kind in "iu":
        number = np.iinfo(dtype).max if number > 0 else np.iinfo(dtype).min
    return dtype.type(number)


def _scan(ufunc: Any, identity: Value, mode: int, cluster: int, active: Value, x: Value) -> Value:
    if mode in _PARTITIONED:
        # `active` has one more axis here: which lanes are in each lane's partition.
        lane = np.arange(x.shape[-1])
        counted = active & _PARTITIONED[mode](lane, lane[:, None])
        return ufunc.reduce(np.where(counted, x[..., None, :], identity), axis=-1, dtype=x.dtype)
    x = np.where(active, x, identity)
    if mode == _REDUCE:
        return ufunc.reduce(x, axis=-1, keepdims=True, dtype=x.dtype)
    if mode == _CLUSTERED:
        clusters = x.reshape(*x.shape[:-1], -1, min(cluster, x.shape[-1]))
        totals = ufunc.reduce(clusters, axis=-1, keepdims=True, dtype=x.dtype)
        return spread(totals, clusters.shape).reshape(x.shape)
    if mode == _EXCLUSIVE:
        x = np.roll(x, 1, axis=-1)
        x[..., 0] = identity
    return ufunc.accumulate(x, axis=-1, dtype=x.dtype)


def _tainted(batch: Batch, result: Value, operand: Value, scan: Function) -> Value:
    """`result`, unset wherever `scan` brings it an unset lane of `operand`."""
    if type(operand) is not Unset:
        return result
    origins = batch.by_subgroup(np.where(operand.bits != 0, operand.origin, 0))
    origin = batch.by_thread(scan(np.maximum, np.int64(0), origins))
    return propagation.wholly(result, origin != 0, origin)


def _combined(
    batch: Batch, active: Value, op: str, value: Value, mode: int = _REDUCE, cluster: int = 0
) -> Value:
    ufunc, number = _OPERATIONS[op]
    data = plain(value)
    dtype = SIGNED[data.dtype.itemsize] if op in ("SMin", "SMax") else data.dtype

    def scan(ufunc: Any, identity: Value, x: Value) -> Value:
        return _scan(ufunc, identity, mode, cluster, active, x)

    result = scan(ufunc, _identity(number, dtype), batch.by_subgroup(view(data, dtype)))
    return _tainted(batch, batch.by_thread(result).view(data.dtype), value, scan)


@_named(*_OPERATIONS)
def _arithmetic(builder: Builder, instruction: Instruction) -> None:
    op, args = instruction.op.removeprefix(_PREFIX), instruction.args
    mode, operand = (_REDUCE, args[1]) if op in ("All", "Any") else args[1:3]
    cluster = builder.integer(args[3]) if mode == _CLUSTERED else 0

    def combine(machine: Machine, active: Value, value: Value, partition: Value = None) -> Value:
        batch = machine.batch
        if partition:
            words = (batch.by_subgroup(machine.settled(site, "an address", w)) for w in partition)
            active = active[..., None, :] & _votes(tuple(words), builder.subgroup_size)
        return each(lambda x: _combined(batch, active, op, x, mode, cluster))(value)

    site = builder.site()
    _emit(builder, instruction, combine, [operand, *(args[3:] if mode > _CLUSTERED else ())])


@_named("QuadAllKHR", "QuadAnyKHR")
def _quad_vote(builder: Builder, instruction: Instruction) -> None:
    op = "All" if "All" in instruction.op else "Any"

    def vote(machine: Machine, active: Value, value: Value) -> Value:
        return _combined(machine.batch, active, op, value, _CLUSTERED, 4)

    _emit(builder, instruction, vote, instruction.args)


def _read_lanes(
    batch: Batch, active: Value, value: Value, sources: Value, cause: Cause | None = None
) -> Value:
    """What each lane finds in the lane that `sources` names. Only with a `cause` can that fail."""
    lanes = sources & (batch.grid.subgroup_size - 1)

    def take(x: Value) -> Value:
        return batch.by_thread(np.take_along_axis(x, lanes, -1))

    found = each(lambda scalar: moved(lambda x: take(batch.by_subgroup(x)), scalar))(value)
    if cause is None:
        return found
    valid = take(active) & batch.by_thread(sources == lanes) | ~batch.by_thread(active)
    if valid.all():
        return found
    origin = cause.origin(batch.by_thread(sources))
    return each(lambda x: blend(valid, x, undefined(plain(x).dtype, origin)))(found)


def _missing_lane(builder: Builder) -> Cause:
    size = builder.subgroup_size

    def describe(detail: int) -> str:
        lane = int(signed(np.uint32(detail)))
        if 0 <= lane < size:
            return f"lane {lane} is read while it is inactive or holds no thread"
        return f"lane {lane} is read, which a subgroup of {size} does not have"

    hint = "read only lanes that reach this line too and lie below WaveGetLaneCount()"
    return builder.undefined(describe, hint)


@_named(*SOURCE_LANES, "RotateKHR")
def _shuffle(builder: Builder, instruction: Instruction) -> None:
    args = instruction.args
    low = (builder.integer(args[3]) if len(args) > 3 else builder.subgroup_size) - 1
    source: Function = SOURCE_LANES.get(
        instruction.op.removeprefix(_PREFIX), lambda lane, by: lane & ~low | (lane + by) & low
    )
    lane, cause = np.arange(builder.subgroup_size), _missing_lane(builder)

    def shuffle(machine: Machine, active: Value, value: Value, operand: Value) -> Value:
        sources = source(lane, machine.batch.by_subgroup(cast(plain(operand), np.int64)))
        found = _read_lanes(machine.batch, active, value, sources, cause)
        if type(operand) is not Unset:
            return found
        return each(lambda x: propagation.spoiled(x, operand.bits != 0, operand.origin))(found)

    _emit(builder, instruction, shuffle, args[1:3])


def _first(machine: Machine, active: Value, value: Value) -> Value:
    return _read_lanes(machine.batch, active, value, active.argmax(axis=-1, keepdims=True))


@_named("BroadcastFirst")
def _broadcast_first(builder: Builder, instruction: Instruction) -> None:
    _emit(builder, instruction, _first, instruction.args[1:])


@_named("Elect")
def _elect(builder: Builder, instruction: Instruction) -> None:
    lane = np.arange(builder.subgroup_size)

    def elect(machine: Machine, active: Value) -> Value:
        return machine.batch.by_thread(lane == active.argmax(axis=-1, keepdims=True))

    _emit(builder, instruction, elect, [])


@_named("AllEqual")
def _all_equal(builder: Builder, instruction: Instruction) -> None:
    def all_equal(machine: Machine, active: Value, value: Value) -> Value:
        same = each(propagation.guarded(np.equal))(value, _first(machine, active, value))
        together = reduce(propagation.guarded(np.logical_and), leaves(same))
        return _combined(machine.batch, active, "All", together)

    _emit(builder, instruction, all_equal, instruction.args[1:])


@_named("Ballot")
def _ballot(builder: Builder, instruction: Instruction) -> None:
    def words(batch: Batch, votes: Value) -> list[Value]:
        packed, filled = _words(votes), range(-(-votes.shape[-1] // 32))
        found = [batch.by_thread(packed[..., i : i + 1]) for i in filled]
        return found + [np.uint32(0)] * (4 - len(found))

    def ballot(machine: Machine, active: Value, vote: Value) -> Value:
        batch = machine.batch
        data = words(batch, active & batch.by_subgroup(plain(vote)))
        if type(vote) is not Unset:
            return tuple(data)
        unset = active & batch.by_subgroup(vote.bits != 0)
        origins = np.where(unset, batch.by_subgroup(vote.origin), 0).max(axis=-1, keepdims=True)
        origin = batch.by_thread(origins)
        return tuple(Unset(*pair, origin) for pair in zip(data, words(batch, unset), strict=True))

    _emit(builder, instruction, ballot, instruction.args[1:])


@_named("PartitionNV")
def _partition(builder: Builder, instruction: Instruction) -> None:
    def partition(machine: Machine, active: Value, value: Value) -> Value:
        batch, same = machine.batch, active[..., None, :]
        for scalar in leaves(value):
            lanes = batch.by_subgroup(plain(scalar))
            same = same & (lanes[..., None] == lanes[..., None, :])
        words = _words(same)
        found = tuple(batch.by_thread(words[..., i]) for i in range(4))
        return propagation.opaque(lambda _: found)(value)

    _emit(builder, instruction, partition, instruction.args)


def _words(votes: Value) -> Value:
    """The inverse of `_votes`: a last axis of four words."""
    packed = np.zeros((*votes.shape[:-1], 16), np.uint8)
    packed[..., : -(-votes.shape[-1] // 8)] = np.packbits(votes, axis=-1, bitorder="little")
    return packed.view(np.uint32)


def _votes(ballot: Value, size: int) -> Value:
    """A ballot's bits, along a new last axis."""
    words = np.stack(np.broadcast_arrays(*ballot), axis=-1)
    return np.unpackbits(words.view(np.uint8), axis=-1, count=size, bitorder="little").view(bool)


_QUERIES: dict[str, Function] = {
    "BallotFindLSB": lambda votes: np.where(votes.any(-1), votes.argmax(-1), -1),
    "BallotFindMSB": lambda votes: np.where(votes, np.arange(votes.shape[-1]), -1).max(-1),
    "BallotBitCount": lambda votes: votes.sum(-1),
    "BallotBitExtract": lambda votes: votes.any(-1),
    "InverseBallot": lambda votes: votes.any(-1),
}


@_named(*_QUERIES)
def _query_ballot(builder: Builder, instruction: Instruction) -> None:
    op, operands = instruction.op.removeprefix(_PREFIX), instruction.args[1:]
    size, dtype = builder.subgroup_size, dtype_of(builder.type_of[instruction.id])
    counted: Any = np.equal if op in ("BallotBitExtract", "InverseBallot") else None
    if op == "BallotBitCount":
        counted, operands = (None, np.less_equal, np.less)[operands[0]], operands[1:]

    hint = "test first that some lane voted"
    empty = builder.undefined(lambda _: "an empty ballot has no first or last lane", hint)

    def query(machine: Machine, _: Value, ballot: Value, index: Value = None) -> Value:
        def answer(ballot: Value, lane: Value) -> Value:
            votes = _votes(ballot, size)
            if counted:
                votes = votes & counted(np.arange(size), np.asarray(lane)[..., None])
            return cast(_QUERIES[op](votes), dtype)

        lane = machine.batch.columns % size if index is None else index
        result = propagation.opaque(answer)(ballot, lane)
        if op.startswith("BallotFind"):
            nobody = within(machine.mask, signed(plain(result)) < 0)
            return propagation.spoiled(result, nobody, empty.origin())
        return result

    _emit(builder, instruction, query, operands)
