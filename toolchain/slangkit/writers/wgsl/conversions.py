"""Conversions between dtypes, by value and by bits."""

from __future__ import annotations

from collections.abc import Callable

from slangkit.writers.structured.pointers import scalar_bytes
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    NARROW,
    WIDE,
    Expr,
    as_index,
    binary,
    call,
    carrier,
    component,
    literal,
    signed,
    spell,
    suffixed,
    u32,
    vector,
    wrap,
)


def by_lane(out: WgslDraft, function: Callable[..., Expr], *operands: Expr) -> Expr:
    """Apply a function of scalars to vectors."""
    lanes = max(operand.lanes for operand in operands)
    if lanes == 1:
        return function(*operands)
    held = [out.reusable(operand) for operand in operands]
    return vector([function(*(component(h, lane) for h in held)) for lane in range(lanes)])


def bitcast(value: Expr, dtype: str) -> Expr:
    """Between the types of 32 bits."""
    if carrier(value.dtype) == dtype:
        return value.typed(dtype, value.lanes)
    if dtype[0] in "ui" and value.dtype[0] in "ui":
        return wrap(value, dtype)
    return call(f"bitcast<{spell(dtype, value.lanes)}>", dtype, value.lanes, value)


def to_bits(out: WgslDraft, scalar: Expr) -> Expr:
    """A scalar's bits: a u64 if it has 64, else a u32 that is zero above them."""
    dtype = scalar.dtype
    if dtype == "f64":
        return out.helper("f64_bits", "u64", 1, scalar)
    if dtype == "f16":
        pair = call("vec2", "f32", 2, call("f32", "f32", 1, scalar), literal("f32", 0))
        return call("pack2x16float", "u32", 1, pair)
    if dtype == "bf16":
        return binary(bitcast(scalar, "u32"), ">>", u32(16))
    if dtype == "bool":
        return call("u32", "u32", 1, scalar)
    if dtype == "f32":
        return bitcast(scalar, "u32")
    return signed(scalar, "u").typed("u64" if dtype in WIDE else "u32", 1)


def from_bits(out: WgslDraft, bits: Expr, dtype: str) -> Expr:
    """The inverse of `to_bits`. Whatever lies above a narrow dtype's bits is ignored."""
    if dtype == "f64":
        return out.helper("f64_from_bits", dtype, 1, bits)
    if dtype == "f16":
        return call("f16", dtype, 1, component(call("unpack2x16float", "f32", 2, bits), 0))
    if dtype == "bf16":
        return bitcast(binary(bits, "<<", u32(16)), "f32").typed(dtype, 1)
    if dtype == "bool":
        return binary(bits, "!=", u32(0))
    if dtype in WIDE:
        return bits.typed(dtype, 1)
    return wrap(bits, dtype) if dtype in NARROW else bitcast(bits, dtype)


def words(wide: Expr) -> list[Expr]:
    return [suffixed(wide, half, "u32", 1) for half in (".x", ".y")]


def from_words(low: Expr, high: Expr, dtype: str = "u64") -> Expr:
    return call("vec2", dtype, 1, low, high)


def reinterpret(out: WgslDraft, value: Expr, dtype: str, lanes: int) -> Expr:
    """SPIR-V's bitcast, which may also regroup the bits into more or fewer lanes."""
    have, want = scalar_bytes(value.dtype), scalar_bytes(dtype)
    if have == want:
        if dtype[0] in "ui" and value.dtype[0] in "ui":
            return signed(value, dtype[0])
        if want == 4:
            return bitcast(value, dtype)
        return by_lane(out, lambda lane: from_bits(out, to_bits(out, lane), dtype), value)
    value = out.reusable(value)
    pieces = [to_bits(out, component(value, lane)) for lane in range(value.lanes)]
    if have == 8:
        pieces, have = [word for piece in pieces for word in words(out.reusable(piece))], 4
    pieces = _regroup(pieces, have, min(want, 4))
    if want == 8:
        pieces = [from_words(pieces[at], pieces[at + 1]) for at in range(0, 2 * lanes, 2)]
    return vector([from_bits(out, piece, dtype) for piece in pieces])


def _regroup(pieces: list[Expr], have: int, want: int) -> list[Expr]:
    """Pieces of `have` bytes as pieces of `want` bytes, lowest first."""
    if have >= want:
        shifts = range(0, 8 * have, 8 * want)
        return [binary(p, ">>", u32(shift)) if shift else p for p in pieces for shift in shifts]
    joined: list[Expr] = []
    for at, piece in enumerate(pieces):
        if shift := at * have % want * 8:
            joined[-1] = binary(joined[-1], "|", binary(piece, "<<", u32(shift)))
        else:
            joined.append(piece)
    return joined


def resize(out: WgslDraft, value: Expr, dtype: str) -> Expr:
    """An integer at another width, extended as its own dtype says."""
    if value.dtype in WIDE:
        return value.typed(dtype, 1) if dtype in WIDE else wrap(as_index(value), dtype)
    if dtype not in WIDE:
        return wrap(value, dtype)
    if value.dtype[0] == "i":
        return out.helper("extend64", dtype, 1, value)
    return from_words(value, u32(0), dtype)


def to_float(out: WgslDraft, value: Expr, dtype: str) -> Expr:
    if value.dtype in WIDE:
        middle = "f64" if dtype == "f64" else "f32"
        value = out.helper(f"{value.dtype}_to_{middle}", middle, 1, value)
    if carrier(value.dtype) != carrier(dtype):
        value = call(spell(dtype, value.lanes), dtype, value.lanes, value)
    if dtype == "bf16":
        return by_lane(out, lambda lane: out.helper("round_bf16", dtype, 1, lane), value)
    return value.typed(dtype, value.lanes)


def to_integer(out: WgslDraft, value: Expr, dtype: str) -> Expr:
    if dtype in WIDE:
        middle = "f64" if value.dtype == "f64" else "f32"
        return out.helper("to_int64", dtype, 1, to_float(out, value, middle), T=middle)
    return wrap(call(spell(dtype, value.lanes), carrier(dtype), value.lanes, value), dtype)
