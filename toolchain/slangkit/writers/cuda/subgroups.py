"""Subgroup operations on warps. Each has the mask of its lanes as its first operand."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from slangkit.writers.cuda import built_ins, floats, integers
from slangkit.writers.cuda.draft import WARP, CudaDraft
from slangkit.writers.cuda.masks import PREFIX
from slangkit.writers.cuda.values import (
    Value,
    binary,
    bits_of,
    call,
    convert,
    from_bits,
    integer,
    is_float,
    named,
    real,
    scalar,
    spell,
    uint,
    unary,
)
from slangkit.writers.structured.tree import Op

_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)
_PARTITIONED = 6
_RULES = integers.RULES | floats.RULES | {"LogicalXor": integers.RULES["LogicalNotEqual"]}
#: The lane that each lane reads, from its own number and the operand.
_SOURCES = {
    **dict.fromkeys(("Broadcast", "Shuffle"), "{by}"),
    "ShuffleXor": "{lane} ^ {by}",
    "ShuffleUp": "{lane} - {by}",
    "ShuffleDown": "{lane} + {by}",
    "QuadBroadcast": "({lane} & ~3u) + {by}",
    "QuadSwap": "{lane} ^ ({by} + 1u)",
    "RotateKHR": "({lane} & ~{low}) | (({lane} + {by}) & {low})",
}
#: What each asks of a ballot's first word.
_QUERIES = {
    "BallotFindLSB": "uint(__ffs({votes}) - 1)",
    "BallotFindMSB": "uint(31 - __clz({votes}))",
    "BallotBitExtract": "bool({votes} >> ({index} & 31u) & 1u)",
    "InverseBallot": "bool({votes} >> {lane} & 1u)",
}
_COUNTED = ("", " & ((2u << {lane}) - 1u)", " & ((1u << {lane}) - 1u)")
_INFINITIES = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F800000, "f64": 0x7FF << 52}


def compute(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    name, (mask, *rest) = op.name.removeprefix(PREFIX), operands
    lane = built_ins.lane(out)
    first = Value(f"uint(__ffs({mask.text}) - 1)", scalar("u32"))
    if name == "Elect":
        return binary(lane, "==", first, "bool")
    if name in ("All", "Any"):
        return convert(call(f"__{name.lower()}_sync", "i32", mask, rest[0]), "bool")
    if name == "Ballot":
        return _as_ballot(out, op, call("__ballot_sync", "u32", mask, rest[0]))
    if name in ("QuadAllKHR", "QuadAnyKHR"):
        vote = unary("!", rest[0]) if name == "QuadAllKHR" else rest[0]
        quad = f"{call('__ballot_sync', 'u32', mask, vote).text} >> ({lane.text} & 28u) & 15u"
        return Value(f"{'!' * (name == 'QuadAllKHR')}bool({quad})", scalar("bool"))
    if name == "BroadcastFirst":
        return _shuffle(out, mask, rest[0], first)
    if name == "AllEqual":
        return _all_equal(out, mask, out.reusable(rest[0]), first)
    if name.startswith("Partition"):
        lanes = [out.bind(_match(mask, one)) for one in out.parts(rest[0])]
        return _as_ballot(out, op, reduce(lambda a, b: binary(a, "&", b), lanes))
    if name in _SOURCES:
        low = uint(((rest[2].number or 0) if len(rest) > 2 else WARP) - 1)
        by = convert(rest[1], "u32").operand
        source = _SOURCES[name].format(lane=lane.text, by=by, low=low.text)
        return _shuffle(out, mask, rest[0], Value(source, scalar("u32"), is_tight=False))
    if name in _QUERIES or name == "BallotBitCount":
        form = _QUERIES.get(name) or f"uint(__popc({{votes}}{_COUNTED[op.literals[0]]}))"
        votes, index = out.part(rest[0], 0).operand, rest[-1].operand
        found = form.format(votes=votes, index=index, lane=lane.text)
        return convert(Value(found, scalar("bool" if "bool" in form else "u32")), op.type.dtype)
    if name not in _RULES:
        raise out.refuse(f"the instruction {op.name}")
    return _arithmetic(out, op, name, mask, rest)


def _match(mask: Value, value: Value) -> Value:
    if is_float(value.dtype):
        return call("sk_match_float", "u32", mask, floats.wide(value))
    return call("sk_match", "u32", mask, value)


def _as_ballot(out: CudaDraft, op: Op, votes: Value) -> Value:
    return out.build(op.type, [convert(word, op.type.dtype) for word in (votes, *[uint(0)] * 3)])


def _shuffle(out: CudaDraft, mask: Value, value: Value, source: Value) -> Value:
    return out.lanewise(
        value.type, lambda x, at: call("sk_shuffle", x.dtype, mask, x, at), value, source
    )


def _all_equal(out: CudaDraft, mask: Value, value: Value, first: Value) -> Value:
    rule = floats.RULES["FOrdEqual"] if is_float(value.dtype) else integers.RULES["LogicalEqual"]
    # Every lane must shuffle, which `&&` would cut short.
    others = out.parts(out.bind(_shuffle(out, mask, value, first)))
    same = reduce(integers.RULES["LogicalAnd"], map(rule, out.parts(value), others))
    return convert(call("__all_sync", "i32", mask, same), "bool")


def _arithmetic(out: CudaDraft, op: Op, name: str, mask: Value, rest: Sequence[Value]) -> Value:
    dtype, mode, lane = op.type.dtype, op.literals[0], built_ins.lane(out)
    a, b = (named(letter, scalar(dtype)) for letter in "ab")
    combined = convert(_RULES[name](a, b), dtype)
    function = f"[]({spell(dtype)} a, {spell(dtype)} b) {{ return {combined.text}; }}"
    identity = _identity(name, dtype).text
    if mode in (_REDUCE, _CLUSTERED):
        size = min(WARP, rest[1].number or 1) if mode == _CLUSTERED else WARP
        form = f"sk_reduce<{size}>({mask.text}, {lane.text}, {{}}, {identity}, "
    elif mode in (_INCLUSIVE, _EXCLUSIVE):
        exclusive = "true" if mode == _EXCLUSIVE else "false"
        form = f"sk_scan<{exclusive}>({mask.text}, {lane.text}, {{}}, {identity}, "
    else:
        counted = out.part(rest[1], 0).operand + _COUNTED[mode - _PARTITIONED].format(
            lane=lane.text
        )
        form = f"sk_combine({mask.text}, {counted}, {{}}, {identity}, "
    before, _, after = form.partition(", {}, ")
    return out.lanewise(
        op.type, lambda x: Value(f"{before}, {x.text}, {after}{function})", x.type), rest[0]
    )


def _identity(name: str, dtype: str) -> Value:
    bits = bits_of(dtype)
    if name in ("FMin", "FMax"):
        return from_bits(dtype, _INFINITIES[dtype] | (name == "FMax") << (bits - 1))
    if is_float(dtype):
        return convert(real("f32", name == "FMul"), dtype)
    if name in ("SMin", "SMax"):
        return integer(dtype, (1 << (bits - 1)) - (name == "SMin"))
    return integer(dtype, {"IMul": 1, "LogicalAnd": 1, "UMin": -1, "BitwiseAnd": -1}.get(name, 0))
