"""Integer operations, exact at every width.

SPIR-V lets the operation say whether its operands are signed; WGSL lets their types say it.
Operations on 64 bits come here one lane at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from slangkit.writers.structured.tree import Op
from slangkit.writers.wgsl.conversions import resize, words
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    NARROW,
    WIDE,
    Expr,
    as_index,
    binary,
    call,
    component,
    like,
    literal,
    select,
    signed,
    spell,
    splat,
    suffixed,
    u32,
    unary,
    vector,
    wrap,
)

_WIDE_HELPERS = {"+": "add64", "-": "sub64", "*": "mul64"}


def _result(op: Op, value: Expr) -> Expr:
    """`value`, which may have overflowed its dtype, as the operation's result."""
    dtype = op.type.dtype
    return value.typed(dtype, value.lanes) if dtype in WIDE else wrap(value, dtype)


def arithmetic(out: WgslDraft, a: Expr, operator: str, b: Expr) -> Expr:
    if a.dtype in WIDE and operator in _WIDE_HELPERS:
        return out.helper(_WIDE_HELPERS[operator], a.dtype, 1, a, b)
    return binary(a, operator, b)


def _modular(operator: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    sign = op.type.dtype[0]
    result = arithmetic(out, signed(a, sign), operator, signed(b, sign))
    return _result(op, result) if operator in "+-*" else result


def _divide(sign: str, operator: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    a, b = signed(a, sign), signed(b, sign)
    if a.dtype in WIDE:
        both = out.helper(f"divide_{sign}64", "u32", 4, a, b)
        return suffixed(both, ".xy" if operator == "/" else ".zw", op.type.dtype, 1)
    if b.value is None or b.value <= 0:
        b = out.at_run_time(b)
    if sign == "i" and operator == "%":
        # naga hands `%` to Vulkan, which leaves it undefined for negative operands.
        a, b = out.reusable(a), out.reusable(b)
        return _result(op, binary(a, "-", binary(binary(a, "/", b), "*", b)))
    return _result(op, binary(a, operator, b))


def _modulo(out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    a, b = signed(a, "i"), signed(b, "i")
    if a.dtype in WIDE:
        return out.helper("modulo64", op.type.dtype, 1, a, b)
    return _result(op, out.helper("modulo", a.dtype, a.lanes, a, b, T=spell(a.dtype, a.lanes)))


def _shift(sign: str, operator: str, out: WgslDraft, op: Op, a: Expr, by: Expr) -> Expr:
    a, by = signed(a, sign or a.dtype[0]), as_index(by)
    if a.dtype in WIDE:
        name = f"shift_right_{sign}64" if sign else "shift_left64"
        return out.helper(name, op.type.dtype, 1, a, by)
    if by.value is None or by.value > 31:
        by = out.at_run_time(by)
    return _result(op, binary(a, operator, by))


def compare(out: WgslDraft, a: Expr, operator: str, b: Expr) -> Expr:
    if a.dtype not in WIDE:
        return binary(a, operator, b)
    if operator in ("==", "!="):
        return call("all" if operator == "==" else "any", "bool", 1, binary(a, operator, b))
    less = out.helper(
        f"less_{a.dtype}", "bool", 1, *((a, b) if operator in ("<", ">=") else (b, a))
    )
    return unary("!", less) if "=" in operator else less


def _compare(sign: str, operator: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    sign = sign or a.dtype[0]
    return compare(out, signed(a, sign), operator, signed(b, sign))


def _extreme(sign: str, function: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    a, b = signed(a, sign), signed(b, sign)
    if a.dtype not in WIDE:
        return signed(like(function, a, b), op.type.dtype[0])
    a, b = out.reusable(a), out.reusable(b)
    return _result(op, select(compare(out, a, "<" if function == "min" else ">", b), a, b))


def _clamp(sign: str, out: WgslDraft, op: Op, x: Expr, low: Expr, high: Expr) -> Expr:
    return _extreme(sign, "min", out, op, _extreme(sign, "max", out, op, x, low), high)


def _of_signed(function: str, out: WgslDraft, op: Op, a: Expr) -> Expr:
    a = signed(a, "i")
    if a.dtype in WIDE:
        return out.helper(f"{function}64", op.type.dtype, 1, a)
    return _result(op, unary("-", a) if function == "negate" else like(function, a))


def _count_bits(out: WgslDraft, op: Op, a: Expr) -> Expr:
    count = like("countOneBits", signed(a, "u"))
    if a.dtype in WIDE:
        count = call("dot", "u32", 1, count, splat(u32(1), 2))
    return resize(out, count, op.type.dtype)


def _reverse_bits(out: WgslDraft, op: Op, a: Expr) -> Expr:
    backwards = like("reverseBits", signed(a, "u"))
    if a.dtype in WIDE:
        return suffixed(backwards, ".yx", op.type.dtype, 1)
    if a.dtype in NARROW:
        backwards = binary(backwards, ">>", splat(u32(32 - NARROW[a.dtype]), a.lanes))
    return _result(op, backwards)


def _find_bit(sign: str, function: str, out: WgslDraft, op: Op, a: Expr) -> Expr:
    if a.dtype in WIDE:
        raise out.refuse("WGSL cannot find a bit in a 64-bit integer", "search each half")
    return _result(op, like(function, signed(a, sign)))


def _field(out: WgslDraft, offset: Expr, count: Expr) -> tuple[Expr, Expr]:
    offset, count = as_index(offset), as_index(count)
    if offset.value is None or count.value is None or offset.value + count.value > 32:
        return out.at_run_time(offset), count
    return offset, count


def _extract(sign: str, out: WgslDraft, op: Op, a: Expr, offset: Expr, count: Expr) -> Expr:
    if a.dtype not in WIDE:
        return _result(op, like("extractBits", signed(a, sign), *_field(out, offset, count)))
    offset, count = out.reusable(out.at_run_time(as_index(offset))), out.reusable(as_index(count))
    unused = binary(u32(64), "-", out.at_run_time(count))
    top = out.helper("shift_left64", a.dtype, 1, a, binary(unused, "-", offset))
    field = out.helper(f"shift_right_{sign}64", op.type.dtype, 1, top, unused)
    return select(binary(count, "==", u32(0)), literal(op.type.dtype, 0), field)


def _insert(out: WgslDraft, op: Op, a: Expr, bits: Expr, offset: Expr, count: Expr) -> Expr:
    if a.dtype not in WIDE:
        return _result(op, like("insertBits", a, bits, *_field(out, offset, count)))
    offset = out.reusable(as_index(offset))
    ones = _extract("u", out, op, literal(a.dtype, -1), u32(0), count)
    mask = out.bind(out.helper("shift_left64", a.dtype, 1, ones, offset))
    moved = out.helper("shift_left64", a.dtype, 1, bits, offset)
    return binary(binary(a, "&", unary("~", mask)), "|", binary(moved, "&", mask))


def _extended(sign: str, operator: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    """A result and its carry, borrow or high word."""
    dtype = a.dtype
    if dtype not in ("u32", "i32"):
        raise out.refuse("WGSL has carries only for 32-bit integers", "compare the result instead")
    a, b = out.reusable(signed(a, sign)), out.reusable(signed(b, sign))
    halves = []
    for lane in range(a.lanes):
        x, y = (resize(out, component(v, lane), f"{sign}64") for v in (a, b))
        low, high = words(out.bind(arithmetic(out, x, operator, y)))
        halves.append((low, binary(high, "&", u32(1)) if operator == "-" else high))
    return out.construct(op.type, [wrap(vector(part), dtype) for part in zip(*halves, strict=True)])


def _dot(signs: str, out: WgslDraft, op: Op, a: Expr, b: Expr) -> Expr:
    dtype = op.type.dtype

    def lanes(value: Expr, sign: str) -> list[Expr]:
        value = out.reusable(signed(value, sign))
        if value.lanes == 1:  # four bytes, packed
            parts = [like("extractBits", value, u32(at), u32(8)) for at in (0, 8, 16, 24)]
        else:
            parts = [component(value, lane) for lane in range(value.lanes)]
        return [resize(out, part, dtype) for part in parts]

    pairs = zip(lanes(a, signs[0]), lanes(b, signs[1]), strict=True)
    products = [arithmetic(out, x, "*", y) for x, y in pairs]
    return _result(op, reduce(lambda x, y: arithmetic(out, x, "+", y), products))


_ORDERS = {"LessThan": "<", "LessThanEqual": "<=", "GreaterThan": ">", "GreaterThanEqual": ">="}
_SIGNS = {"U": "u", "S": "i"}

#: Operations that treat each lane alike.
LANEWISE: dict[str, Callable[..., Expr]] = {
    "IAdd": partial(_modular, "+"),
    "ISub": partial(_modular, "-"),
    "IMul": partial(_modular, "*"),
    "BitwiseAnd": partial(_modular, "&"),
    "BitwiseOr": partial(_modular, "|"),
    "BitwiseXor": partial(_modular, "^"),
    "Not": lambda out, op, a: _result(op, unary("~", a)),
    "UDiv": partial(_divide, "u", "/"),
    "SDiv": partial(_divide, "i", "/"),
    "UMod": partial(_divide, "u", "%"),
    "SRem": partial(_divide, "i", "%"),
    "SMod": _modulo,
    "ShiftLeftLogical": partial(_shift, "", "<<"),
    "ShiftRightLogical": partial(_shift, "u", ">>"),
    "ShiftRightArithmetic": partial(_shift, "i", ">>"),
    "IEqual": partial(_compare, "", "=="),
    "INotEqual": partial(_compare, "", "!="),
    **{
        letter + name: partial(_compare, sign, operator)
        for letter, sign in _SIGNS.items()
        for name, operator in _ORDERS.items()
    },
    **{f"{letter}Min": partial(_extreme, sign, "min") for letter, sign in _SIGNS.items()},
    **{f"{letter}Max": partial(_extreme, sign, "max") for letter, sign in _SIGNS.items()},
    **{f"{letter}Clamp": partial(_clamp, sign) for letter, sign in _SIGNS.items()},
    "SNegate": partial(_of_signed, "negate"),
    "SAbs": partial(_of_signed, "abs"),
    "SSign": partial(_of_signed, "sign"),
    "BitCount": _count_bits,
    "BitReverse": _reverse_bits,
    "FindILsb": partial(_find_bit, "u", "firstTrailingBit"),
    "FindUMsb": partial(_find_bit, "u", "firstLeadingBit"),
    "FindSMsb": partial(_find_bit, "i", "firstLeadingBit"),
    "BitFieldUExtract": partial(_extract, "u"),
    "BitFieldSExtract": partial(_extract, "i"),
    "BitFieldInsert": _insert,
}

#: Those that take whole vectors.
WHOLE: dict[str, Callable[..., Expr]] = {
    "IAddCarry": partial(_extended, "u", "+"),
    "ISubBorrow": partial(_extended, "u", "-"),
    "UMulExtended": partial(_extended, "u", "*"),
    "SMulExtended": partial(_extended, "i", "*"),
    "UDot": partial(_dot, "uu"),
    "SDot": partial(_dot, "ii"),
    "SUDot": partial(_dot, "iu"),
}
