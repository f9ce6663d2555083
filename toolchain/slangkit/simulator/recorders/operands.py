"""Which scalars of its operands one scalar of an instruction's result is made from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slangkit.simulator.instructions.subgroups import SOURCE_LANES
from slangkit.simulator.recorders import wording
from slangkit.simulator.recorders.journal import Journal, JournalEntry
from slangkit.simulator.values import Value, plain
from slangkit.spirv.operands import id_positions

#: Parts of the names of instructions in which every scalar of an operand feeds every one of the
#: result. That also goes for any operand whose size is not the result's.
_MIXING = ("Matrix", "Transpose", "Cross", "Normalize", "Reflect", "Refract", "FaceForward")
_EXCLUSIVE, _INCLUSIVE = 2, 1


@dataclass(frozen=True)
class TracedScalar:
    """One scalar of what a register holds in one lane, just before some time in the journal."""

    register: int
    scalar: int
    lane: int
    before: int
    is_index: bool = False


def lanes_of(marks: Value, threads: int) -> list[int]:
    by_lane = marks.any(axis=0) if marks.ndim > 2 else marks
    lanes: list[int] = np.flatnonzero(np.broadcast_to(by_lane, (1, threads))).tolist()
    return lanes


def _values(journal: Journal, entry: JournalEntry) -> list[int]:
    """The ids among its operands that have a register."""
    instruction, builder = entry.source.instruction, journal.kernel.builder
    ids = instruction.args
    if " " not in instruction.op:
        ids = tuple(ids[place] for place in id_positions(instruction.op, ids))
    return [one for one in ids if one in entry.source.ids and one in builder.type_of]


def _whole(
    journal: Journal, entry: JournalEntry, operand: int, lane: int, is_index: bool = False
) -> list[TracedScalar]:
    builder, register = journal.kernel.builder, entry.source.ids[operand]
    count = builder.size(builder.type_of[operand])
    return [TracedScalar(register, scalar, lane, entry.time, is_index) for scalar in range(count)]


def of_write(
    journal: Journal, entry: JournalEntry, lane: int, operand: int | None, scalar: int
) -> tuple[TracedScalar, ...]:
    """One scalar of the operand that is stored, if there is one, and then what picks the place."""
    feeders = []
    if operand is not None:
        feeders += _whole(journal, entry, operand, lane)[scalar : scalar + 1]
    for other in _values(journal, entry):
        if other != operand:
            feeders += _whole(journal, entry, other, lane, is_index=True)
    return tuple(feeders)


def of_arithmetic(
    journal: Journal, entry: JournalEntry, wanted: TracedScalar
) -> Iterator[TracedScalar]:
    source, builder, lane = entry.source, journal.kernel.builder, wanted.lane
    if source.instruction.op in ("Phi", "ReturnValue"):
        yield TracedScalar(source.moves[0][1], wanted.scalar, lane, entry.time)
    elif chosen := _moved(journal, entry, wanted):
        yield TracedScalar(source.ids[chosen[0]], chosen[1], lane, entry.time)
    else:
        op = source.instruction.op
        size = builder.size(builder.type_of[source.instruction.id])
        is_mixing = any(part in op for part in _MIXING) and op != "MatrixTimesScalar"
        for operand in _values(journal, entry):
            scalars = _whole(journal, entry, operand, lane)
            yield from scalars if is_mixing or len(scalars) != size else [scalars[wanted.scalar]]


def _moved(journal: Journal, entry: JournalEntry, wanted: TracedScalar) -> tuple[int, int] | None:
    """For an instruction that only moves scalars about: the operand, and which of its scalars."""
    builder, scalar = journal.kernel.builder, wanted.scalar
    op, args = entry.source.instruction.op, entry.source.instruction.args
    if op == "CompositeExtract":
        return args[0], wording.follow(builder, builder.type_of[args[0]], list(args[1:]))[
            0
        ] + scalar
    if op == "CompositeInsert":
        first, part, _ = wording.follow(builder, builder.type_of[args[1]], list(args[2:]))
        return (
            (args[0], scalar - first)
            if 0 <= scalar - first < builder.size(part)
            else (args[1], scalar)
        )
    if op == "Select":
        condition = journal.value(entry.source.ids[args[0]], wanted.lane, entry.time)
        holds = plain(condition[scalar] if type(condition) is tuple else condition)
        return args[1 if holds else 2], scalar
    if op == "VectorShuffle":
        args, scalar = args[:2], args[2 + scalar]
    elif op != "CompositeConstruct":
        return None
    for operand in args:
        if scalar < (size := builder.size(builder.type_of[operand])):
            return operand, scalar
        scalar -= size
    return None


def of_collective(
    journal: Journal, entry: JournalEntry, wanted: TracedScalar
) -> tuple[str, tuple[TracedScalar, ...]]:
    """A name for a result in which other threads have a part, and its feeders."""
    op, args = entry.source.instruction.op, entry.source.instruction.args
    if op.startswith("Atomic"):
        return "what an atomic found", of_write(journal, entry, wanted.lane, None, 0)
    if op.startswith("CooperativeMatrix"):
        return "an element of a cooperative matrix", ()
    op = op.removeprefix("GroupNonUniform")
    _, *values = _values(journal, entry)  # The first is the scope.
    size, own = journal.grid.subgroup_size, wanted.lane
    first = own - own % size
    lanes = [
        lane for lane in lanes_of(entry.lanes, journal.grid.threads) if first <= lane < first + size
    ]
    if op in SOURCE_LANES:
        by = int(plain(journal.value(entry.source.ids[values[1]], own, entry.time)))
        lanes = [lane for lane in lanes if lane - first == SOURCE_LANES[op](own - first, by)]
    elif op == "BroadcastFirst":
        lanes = lanes[:1]
    elif len(args) > 2 and args[1] in (_INCLUSIVE, _EXCLUSIVE):
        lanes = [lane for lane in lanes if lane < own + (args[1] == _INCLUSIVE)]
    feeders = []
    for lane in lanes if values else ():
        scalars = _whole(journal, entry, values[0], lane)
        feeders += scalars[wanted.scalar : wanted.scalar + 1] or scalars
    return f"the subgroup's {op}", tuple(feeders)
