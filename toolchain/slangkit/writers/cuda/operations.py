"""Operations that only compute: arithmetic on any shape, composites, casts and packing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from slangkit.spirv.types import Type
from slangkit.writers.cuda import floats, geometry, integers
from slangkit.writers.cuda.draft import MATRIX, CudaDraft, is_composite
from slangkit.writers.cuda.values import (
    Value,
    binary,
    bits_of,
    call,
    choose,
    convert,
    integer,
    is_float,
    real,
    reinterpret,
    scalar,
    signed,
    unsigned,
    vector,
)
from slangkit.writers.structured.tree import ID_LIMIT, Op

Operation = Callable[[CudaDraft, Op, Sequence[Value]], Value]
_OPERATIONS: dict[str, Operation] = {}
_LANEWISE = integers.RULES | floats.RULES
#: The lane of a shuffle that may hold anything.
_ANY_LANE = 0xFFFFFFFF
_NORMALIZED = {"Snorm4x8": "i8", "Unorm4x8": "u8", "Snorm2x16": "i16", "Unorm2x16": "u16"}


def compute(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    is_precise = "NoContraction" in out.symbols.module.decorations.get(op.id % ID_LIMIT, ())
    name = op.name
    if name == "MatrixTimesScalar" and not is_float(op.type.dtype):
        name = "IMul"
    if name in _LANEWISE:
        rule = floats.PRECISE[name] if is_precise and name in floats.PRECISE else _LANEWISE[name]
        return out.lanewise(op.type, lambda *lanes: convert(rule(*lanes), op.type.dtype), *operands)
    if name in geometry.NAMES:
        return geometry.compute(out, op, operands, is_precise)
    if name not in _OPERATIONS:
        raise out.refuse(f"the instruction {name}")
    return _OPERATIONS[name](out, op, operands)


def _handles(*names: str) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        _OPERATIONS.update(dict.fromkeys(names, operation))
        return operation

    return register


def zero(out: CudaDraft, of: Type) -> Value:
    if of.kind in ("Int", "Bool"):
        return integer(of.dtype, 0)
    if of.kind == "Float" and of.dtype in ("f32", "f64"):
        return real(of.dtype, 0)
    if of.kind == "Vector":
        return out.build(of, [zero(out, scalar(of.dtype))] * of.count)
    return Value(f"{out.type_name(of)}{{}}", of, is_simple=True)


def construct(out: CudaDraft, of: Type, parts: Sequence[Value]) -> Value:
    if of.kind == "Vector":
        parts = [lane for part in parts for lane in out.parts(part)]
    elif of.kind == MATRIX or (len(parts) == 1 and out.count(of) > 1):
        parts = [out.reusable(parts[0])] * out.count(of)
    return out.build(of, parts)


@_handles("Undef")
def _undefined(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    return zero(out, op.type)


@_handles("CompositeConstruct", "CompositeConstructReplicateEXT")
def _construct(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    if op.name.endswith("EXT"):
        operands = [out.reusable(operands[0])] * out.count(op.type)
    return construct(out, op.type, operands)


@_handles("CompositeExtract")
def _extract(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    return reduce(out.part, op.literals, operands[0])


@_handles("CompositeInsert")
def _insert(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    part, whole = operands
    if op.type.kind == "Vector":
        lanes = out.parts(whole)
        lanes[op.literals[0]] = part
        return out.build(op.type, lanes)
    return assign_part(out, op, part, out.bind(whole, out.symbols.name(op.id)))


def assign_part(out: CudaDraft, op: Op, part: Value, variable: Value) -> Value:
    """Carry a `CompositeInsert` out on a variable."""
    out.line(f"{reduce(out.part, op.literals, variable).text} = {part.text};")
    return variable


@_handles("VectorShuffle")
def _shuffle(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    lanes = [*out.parts(operands[0]), *out.parts(operands[1])]
    return out.build(op.type, [lanes[0 if at == _ANY_LANE else at] for at in op.literals])


@_handles("VectorExtractDynamic", "VectorInsertDynamic")
def _dynamic_lane(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    """Choosing keeps the vector in registers, where an index would not."""
    lanes, index = out.parts(operands[0]), out.reusable(operands[-1])
    tests = [binary(index, "==", integer(index.dtype, at), "bool") for at in range(len(lanes))]
    if op.name == "VectorInsertDynamic":
        new = out.reusable(operands[1])
        return out.build(
            op.type, [choose(t, new, old) for t, old in zip(tests, lanes, strict=True)]
        )
    result = lanes[-1]
    for test, lane in zip(tests[-2::-1], lanes[-2::-1], strict=True):
        result = choose(test, lane, result)
    return result


@_handles("CopyObject", "CopyLogical", "ExpectKHR")
def _copy(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    def copied(value: Value, of: Type) -> Value:
        if out.type_name(value.type) == out.type_name(of):
            return value._replace(type=of)
        parts = enumerate(out.parts(value))
        return out.build(of, [copied(part, out.part_type(of, at)) for at, part in parts])

    return copied(operands[0], op.type)


@_handles("Select")
def _select(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    if op.type.kind == "Vector":
        return out.lanewise(op.type, choose, *operands)
    return choose(*operands)


@_handles("Any", "All")
def _any_or_all(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    operator = "||" if op.name == "Any" else "&&"
    return reduce(lambda a, b: binary(a, operator, b), out.parts(operands[0]))


@_handles("ConvertFToU", "ConvertFToS")
def _to_integer(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    dtype = op.type.dtype
    read_as = ("u" if op.name == "ConvertFToU" else "i") + dtype[1:]
    return out.lanewise(op.type, lambda x: convert(convert(x, read_as), dtype), *operands)


def regroup(out: CudaDraft, value: Value, of: Type) -> Value:
    """The bits of a scalar or a vector as another. Lower lanes have the lower bits."""
    lanes, had, has = out.parts(value), bits_of(value.dtype), bits_of(of.dtype)
    if had == has:
        return out.build(of, [reinterpret(lane, of.dtype) for lane in lanes])
    wide = f"u{max(had, has, 32)}"
    words = [convert(reinterpret(lane, f"u{had}"), wide) for lane in lanes]
    if had > has:
        words = [out.reusable(word) for word in words]
        pieces = [_shifted(word, ">>", at) for word in words for at in range(0, had, has)]
    else:
        ratio = has // had
        placed = [_shifted(word, "<<", at % ratio * had) for at, word in enumerate(words)]
        groups = (placed[at : at + ratio] for at in range(0, len(placed), ratio))
        pieces = [reduce(lambda a, b: binary(a, "|", b), group) for group in groups]
    return out.build(of, [reinterpret(convert(piece, f"u{has}"), of.dtype) for piece in pieces])


def _shifted(word: Value, operator: str, count: int) -> Value:
    return binary(word, operator, integer("i32", count)) if count else word


@_handles("Bitcast", "PackDouble2x32", "UnpackDouble2x32", "ConvertPtrToU", "ConvertUToPtr")
def _bitcast(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    value = operands[0]
    if value.type.kind == op.type.kind == "Pointer":
        return value._replace(type=op.type)
    if value.type.kind == "Pointer":
        value = call("ulonglong", "u64", value)
    if op.name == "ConvertPtrToU":
        return convert(value, op.type.dtype)
    if op.type.kind != "Pointer":
        return regroup(out, value, op.type)
    number = regroup(out, value, scalar("u64")) if op.name == "Bitcast" else unsigned(value)
    return Value(f"sk_address({convert(number, 'u64').text})", op.type)


@_handles("PtrEqual", "PtrNotEqual")
def _same_pointer(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    return binary(operands[0], "==" if op.name == "PtrEqual" else "!=", operands[1], "bool")


@_handles("PackHalf2x16", *(f"Pack{name}" for name in _NORMALIZED))
def _pack(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    dtype = _NORMALIZED.get(op.name.removeprefix("Pack"), "f16")
    narrow = convert if dtype == "f16" else to_normalized
    lanes = [narrow(lane, dtype) for lane in out.parts(operands[0])]
    return regroup(out, out.build(vector(dtype, len(lanes)), lanes), op.type)


@_handles("UnpackHalf2x16", *(f"Unpack{name}" for name in _NORMALIZED))
def _unpack(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    dtype = _NORMALIZED.get(op.name.removeprefix("Unpack"), "f16")
    widen = floats.wide if dtype == "f16" else from_normalized
    return out.lanewise(op.type, widen, regroup(out, operands[0], vector(dtype, op.type.count)))


def to_normalized(value: Value, dtype: str) -> Value:
    low, top = _normalized_range(dtype)
    scaled = binary(floats.RULES["FClamp"](value, low, real("f32", 1)), "*", top)
    return convert(floats.RULES["Round"](scaled), dtype)


def from_normalized(value: Value) -> Value:
    low, top = _normalized_range(value.dtype)
    return floats.RULES["FMax"](binary(convert(value, "f32"), "/", top), low)


def _normalized_range(dtype: str) -> tuple[Value, Value]:
    """The least float, and the integer that stands for 1."""
    is_signed = dtype[0] == "i"
    return real("f32", -is_signed), real("f32", (1 << (bits_of(dtype) - is_signed)) - 1)


def split(out: CudaDraft, name: str, value: Value, types: Sequence[Type]) -> list[Value]:
    """The two results of `Modf` or `Frexp`."""
    value = out.reusable(value)
    helpers = (
        ("sk_after_point", "sk_before_point") if "Modf" in name else ("sk_mantissa", "sk_exponent")
    )

    def one(helper: str, of: Type) -> Value:
        def rule(x: Value) -> Value:
            gives = "i32" if helper == "sk_exponent" else floats.wide(x).dtype
            return convert(call(helper, gives, floats.wide(x)), of.dtype)

        return out.lanewise(of, rule, value)

    return [one(helper, of) for helper, of in zip(helpers, types, strict=True)]


@_handles("ModfStruct", "FrexpStruct")
def _split(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    return out.build(op.type, split(out, op.name, operands[0], [m.type for m in op.type.members]))


_sum = integers.RULES["IAdd"]
_PAIRS: dict[str, tuple[str, integers.Rule]] = {
    "IAddCarry": ("IAdd", lambda a, b: binary(convert(_sum(a, b), a.dtype), "<", a, "bool")),
    "ISubBorrow": ("ISub", lambda a, b: binary(a, "<", b, "bool")),
    "UMulExtended": ("IMul", lambda a, b: integers.high_product(a, b, unsigned)),
    "SMulExtended": ("IMul", lambda a, b: integers.high_product(a, b, signed)),
}


@_handles(*_PAIRS)
def _pair(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    first, second = _PAIRS[op.name]
    of, both = op.type.members[0].type, [out.reusable(one) for one in operands]
    low = out.lanewise(of, lambda a, b: convert(integers.RULES[first](a, b), of.dtype), *both)
    high = out.lanewise(of, lambda a, b: convert(second(a, b), of.dtype), *both)
    return out.build(op.type, [low, high])


@_handles("SDot", "UDot", "SUDot")
def _integer_dot(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    def lanes(value: Value, is_signed: bool) -> list[Value]:
        whole = value if is_composite(value.type) else regroup(out, value, vector("u8", 4))
        read = signed if is_signed else unsigned
        return [convert(read(lane), op.type.dtype) for lane in out.parts(whole)]

    a, b = lanes(operands[0], op.name != "UDot"), lanes(operands[1], op.name == "SDot")
    return convert(reduce(_sum, map(integers.RULES["IMul"], a, b)), op.type.dtype)


@_handles("CooperativeMatrixLengthKHR")
def _matrix_length(out: CudaDraft, op: Op, operands: Sequence[Value]) -> Value:
    if out.is_in_every_warp(operands[0].type):  # A sum of the threads' parts would be too large.
        raise out.refuse("a thread's share of a workgroup's cooperative matrix")
    return integer(op.type.dtype, out.count(operands[0].type))
