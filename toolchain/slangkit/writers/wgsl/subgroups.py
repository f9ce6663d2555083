"""Subgroup operations, in the standard's spelling."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from slangkit.writers.structured.tree import Op
from slangkit.writers.wgsl.conversions import by_lane
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    WIDE,
    Expr,
    as_index,
    binary,
    call,
    like,
    signed,
    spell,
    splat,
    u32,
    unary,
    wrap,
)

PREFIX = "GroupNonUniform"
_REDUCE, _INCLUSIVE, _EXCLUSIVE = range(3)
_QUAD_SWAPS = ("quadSwapX", "quadSwapY", "quadSwapDiagonal")


def _lane(out: WgslDraft) -> Expr:
    return out.built_in("subgroup_invocation_id")


def _below(out: WgslDraft, lane: Expr) -> Expr:
    return out.helper("lanes_below", "u32", 4, lane)


def mask(out: WgslDraft, built_in: str) -> Expr:
    """`SubgroupLtMask` and its kin."""
    less, up_to = _below(out, _lane(out)), _below(out, binary(_lane(out), "+", u32(1)))
    every = _below(out, out.built_in("subgroup_size"))
    pairs = {"Eq": (up_to, less), "Ge": (every, less), "Gt": (every, up_to)}
    relation = built_in.removeprefix("Subgroup")[:2]
    if relation in pairs:
        return binary(pairs[relation][0], "^", pairs[relation][1])
    return less if relation == "Lt" else up_to


def _apply(out: WgslDraft, function: str, value: Expr, *rest: Expr) -> Expr:
    """Call a function that takes numbers, on booleans and on vectors of 64 bits too."""
    if value.dtype == "bool":
        number = call(spell("u32", value.lanes), "u32", value.lanes, value)
        return binary(like(function, number, *rest), "!=", splat(u32(0), value.lanes))
    if value.dtype in WIDE:
        return by_lane(out, partial(like, function), value, *rest)
    return like(function, value, *rest)


def _move(function: str, out: WgslDraft, op: Op, value: Expr, *lanes: Expr) -> Expr:
    indices = [as_index(lane) for lane in lanes]
    checked = [i if i.value is not None and i.value < 128 else out.at_run_time(i) for i in indices]
    return _apply(out, function, value, *checked)


def _quad_broadcast(out: WgslDraft, op: Op, value: Expr, index: Expr) -> Expr:
    first = binary(_lane(out), "&", u32(~3))
    return _apply(out, "subgroupShuffle", value, binary(first, "|", as_index(index)))


def _rotate(out: WgslDraft, op: Op, value: Expr, by: Expr, cluster: Expr | None = None) -> Expr:
    last = out.bind(binary(cluster or out.built_in("subgroup_size"), "-", u32(1)))
    within = binary(binary(_lane(out), "+", as_index(by)), "&", last)
    source = binary(binary(_lane(out), "&", unary("~", last)), "|", within)
    return _apply(out, "subgroupShuffle", value, source)


def _combine(function: str, sign: str, out: WgslDraft, op: Op, value: Expr, *cluster: Expr) -> Expr:
    mode = op.literals[0]
    if mode > _EXCLUSIVE:
        raise out.refuse(
            "WGSL has no clustered or partitioned subgroup operations",
            "combine the lanes with WaveReadLaneAt",
        )
    if mode != _REDUCE and function not in ("Add", "Mul"):
        raise out.refuse(
            "WGSL has subgroup prefixes only for sums and products",
            "build the prefix with WaveReadLaneAt",
        )
    if value.dtype in WIDE and function not in ("And", "Or", "Xor"):
        raise out.refuse(
            "WGSL has no subgroup arithmetic on 64-bit integers",
            "combine the lanes with WaveReadLaneAt, or use 32 bits",
        )
    name = f"subgroup{('', 'Inclusive', 'Exclusive')[mode]}{function}"
    result = _apply(out, name, signed(value, sign) if sign else value)
    return (
        result if value.dtype in WIDE or value.dtype[0] not in "ui" else wrap(result, value.dtype)
    )


def _all_equal(out: WgslDraft, op: Op, value: Expr) -> Expr:
    def same(lane: Expr) -> Expr:
        first = _apply(out, "subgroupBroadcastFirst", lane)
        return call("all", "bool", 1, binary(lane, "==", first))

    return like("subgroupAll", call("all", "bool", 1, by_lane(out, same, out.reusable(value))))


def _count(out: WgslDraft, op: Op, ballot: Expr) -> Expr:
    if op.literals[0] == _REDUCE:
        counted = _below(out, out.built_in("subgroup_size"))
    else:
        counted = mask(out, "SubgroupLeMask" if op.literals[0] == _INCLUSIVE else "SubgroupLtMask")
    return call(
        "dot", "u32", 1, like("countOneBits", binary(ballot, "&", counted)), splat(u32(1), 4)
    )


def _bit(out: WgslDraft, op: Op, ballot: Expr, lane: Expr | None = None) -> Expr:
    lane = out.reusable(as_index(lane or _lane(out)))
    only = binary(_below(out, binary(lane, "+", u32(1))), "^", _below(out, lane))
    return call("any", "bool", 1, binary(binary(ballot, "&", only), "!=", splat(u32(0), 4)))


def _find(helper: str, out: WgslDraft, op: Op, ballot: Expr) -> Expr:
    present = binary(ballot, "&", _below(out, out.built_in("subgroup_size")))
    return out.helper(helper, "u32", 1, present)


_OPERATIONS: dict[str, Callable[..., Expr]] = {
    "Elect": lambda out, op: call("subgroupElect", "bool", 1),
    "All": lambda out, op, value: like("subgroupAll", value),
    "Any": lambda out, op, value: like("subgroupAny", value),
    "AllEqual": _all_equal,
    "Ballot": lambda out, op, value: call("subgroupBallot", "u32", 4, value),
    "InverseBallot": _bit,
    "BallotBitExtract": _bit,
    "BallotBitCount": _count,
    "BallotFindLSB": partial(_find, "lowest_lane"),
    "BallotFindMSB": partial(_find, "highest_lane"),
    # WGSL's broadcasts want a constant lane; a shuffle takes any.
    "Broadcast": partial(_move, "subgroupShuffle"),
    "QuadBroadcast": _quad_broadcast,
    "QuadSwap": lambda out, op, value, way: _apply(out, _QUAD_SWAPS[way.value], value),
    "RotateKHR": _rotate,
    **{
        name: partial(_move, f"subgroup{name}")
        for name in ("BroadcastFirst", "Shuffle", "ShuffleXor", "ShuffleUp", "ShuffleDown")
    },
    **{kind + name: partial(_combine, name, "") for kind in "IF" for name in ("Add", "Mul")},
    **{
        kind + name: partial(_combine, name, sign)
        for kind, sign in (("F", ""), ("S", "i"), ("U", "u"))
        for name in ("Min", "Max")
    },
    **{
        kind + name: partial(_combine, name, "")
        for kind in ("Bitwise", "Logical")
        for name in ("And", "Or", "Xor")
    },
}
OPERATIONS = {PREFIX + name: function for name, function in _OPERATIONS.items()}
