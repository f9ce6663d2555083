"""Constants, and specialization constants as WGSL's overrides."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable

from slangkit.core.findings import Location
from slangkit.interface.model import Specialization
from slangkit.spirv import names
from slangkit.spirv.module import Instruction
from slangkit.spirv.types import Type, scalar_value
from slangkit.writers.structured.structure import split_operands
from slangkit.writers.structured.tree import Body, Op, Symbols, operations
from slangkit.writers.wgsl.conversions import to_float
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    CONSTANT,
    FIXED,
    NARROW,
    WIDE,
    Expr,
    is_finite,
    literal,
    shape,
    spell,
    u32,
    wrap,
)
from slangkit.writers.wgsl.operations import compute, construct

_LITERALS = ("Constant", "ConstantTrue", "ConstantFalse")
_DERIVED = ("SpecConstantOp", "SpecConstantComposite", "SpecConstantCompositeReplicateEXT")


def derived(symbols: Symbols, body: Body) -> Body:
    """What `body` computes from specialization constants, as operations to open it with.

    As overrides they would fail the pipeline for a division by zero that never runs. They have no
    source lines, so each takes that of its first use.
    """
    ops: dict[int, Op] = {}
    for declared in symbols.module.globals.values():
        # Slang also puts such values into composites that it declares as plain constants.
        holds_one = declared.op == "ConstantComposite" and any(a in ops for a in declared.args)
        if declared.op in _DERIVED or holds_one:
            ops[declared.id] = _as_op(symbols, declared)
    if not ops:
        return []
    first_use: dict[int, Location | None] = {}
    for op in operations(body):
        for value in op.args:
            first_use.setdefault(value, op.location)
    for op in reversed(ops.values()):
        for value in op.args:
            first_use.setdefault(value, first_use.get(op.id))
    return [op._replace(location=first_use.get(op.id)) for op in ops.values()]


def _as_op(symbols: Symbols, declared: Instruction) -> Op:
    name = declared.op.removeprefix("Spec").replace("ConstantComposite", "CompositeConstruct")
    words = declared.args
    if declared.op == "SpecConstantOp":
        name, words = names.OPCODES[words[0]][0], words[1:]
    return Op(name, symbols.types[declared.type], declared.id, *split_operands(name, words))


class WgslConstants:
    def __init__(self, out: WgslDraft, specialization: Iterable[Specialization]) -> None:
        self._out, self._symbols = out, out.symbols
        self._overrides: dict[int, Expr] = {}
        # A host may set a constant that the kernel never reads, so each is declared.
        for constant in specialization:
            dtype, default = "bool" if constant.boolean else constant.dtype, constant.default or 0
            if constant.id is not None and _fits_override(constant.id, dtype, default):
                self._override(constant.id, constant.name, dtype, default)

    def type_of(self, constant: int) -> Type:
        if constant in self._symbols.literals:
            return self._symbols.literals[constant][0]
        return self._symbols.types[self._symbols.module.globals[constant].type]

    def value(self, constant: int) -> Expr:
        symbols, of = self._symbols, self.type_of(constant)
        if constant in symbols.literals:
            return literal(of.dtype, symbols.literals[constant][1])
        declared = symbols.module.globals[constant]
        number = scalar_value(symbols.module, symbols.types, constant)
        if number is not None:
            marks = symbols.module.decorations.get(constant, {})
            if declared.op in _LITERALS or "SpecId" not in marks:
                return self._scalar(of.dtype, number)
            return self._override(marks["SpecId"][0], symbols.name(constant), of.dtype, number)
        if declared.op in ("ConstantNull", "Undef"):
            zero = literal(of.dtype, 0) if shape(of)[1] == 1 else self._out.construct(of, [])
            return zero._replace(phase=CONSTANT)
        parts = [self.value(part) for part in declared.args]
        whole = construct(self._out, Op(declared.op, of, constant, ()), *parts)
        return whole._replace(phase=max(part.phase for part in parts) if parts else CONSTANT)

    def size(self, constant: int) -> Expr:
        """A workgroup's or a shared array's size, as an expression of overrides."""
        declared = self._symbols.module.globals[constant]
        if declared.op not in _DERIVED:
            return self.value(constant)
        op, lines = _as_op(self._symbols, declared), len(self._out.lines)
        # They pass for run-time values so that nothing is done to hide them from the compiler.
        operands = [self.size(arg)._replace(phase=FIXED, simple=True) for arg in op.args]
        result = compute(self._out, op, operands, [self.type_of(arg) for arg in op.args])
        if len(self._out.lines) > lines or "sk_" in result.text:
            raise self._out.refuse(
                "WGSL cannot work out this size from specialization constants",
                "use 32-bit integer arithmetic, or give the size a constant of its own",
            )
        return result

    def _scalar(self, dtype: str, number: int | float) -> Expr:
        if is_finite(number):
            return literal(dtype, number)
        # WGSL has no way to write these, and refuses any constant expression that gives one.
        (bits,) = struct.unpack("<I", struct.pack("<f", math.nan if math.isnan(number) else number))
        return to_float(self._out, self._out.helper("from_bits", "f32", 1, u32(bits)), dtype)

    def _override(self, number: int, wish: str, dtype: str, default: int | float) -> Expr:
        if number not in self._overrides:
            if not _fits_override(number, dtype, default):
                raise self._out.refuse(
                    "WGSL's overrides cannot be 64-bit integers, infinite, or have ids over 65535",
                    "pass the value as a push constant",
                )
            name, start = self._out.names.new(wish), literal(dtype, default).text
            self._out.declarations.append(
                f"@id({number}) override {name}: {spell(dtype)} = {start};"
            )
            value = Expr(name, dtype, 1, simple=True, phase=CONSTANT)
            self._overrides[number] = wrap(value, dtype) if dtype in NARROW else value
        return self._overrides[number]


def _fits_override(number: int, dtype: str, default: int | float) -> bool:
    return dtype not in WIDE and is_finite(default) and number <= 0xFFFF
