"""Constants. A specialization constant is a member of `SLANG_globalParams`, read at run time."""

from __future__ import annotations

from collections.abc import Callable

from slangkit.interface.model import Interface
from slangkit.interface.types import Scalar
from slangkit.spirv import names
from slangkit.writers.cuda.draft import CudaDraft
from slangkit.writers.cuda.operations import compute, construct, zero
from slangkit.writers.cuda.parameters import CudaParameters, dtype_of
from slangkit.writers.cuda.values import Value, convert, from_bits, integer, scalar
from slangkit.writers.structured.structure import split_operands
from slangkit.writers.structured.tree import Op


class CudaConstants:
    def __init__(
        self,
        out: CudaDraft,
        parameters: CudaParameters,
        spirv: Interface,
        value: Callable[[int], Value],
    ) -> None:
        self._out, self._value = out, value
        self._globals = {name: (text, shape) for name, text, shape in parameters.globals}
        self._names = {constant.id: constant.name for constant in spirv.specialization}

    def value(self, constant: int) -> Value:
        out, symbols = self._out, self._out.symbols
        if constant in symbols.literals:
            of, number = symbols.literals[constant]
            return integer(of.dtype, number)
        if constant in symbols.types:  # One instruction takes a type as its operand.
            return Value("", symbols.types[constant])
        op, type_id, _, words, _ = symbols.module.globals[constant]
        of = symbols.types[type_id]
        out.type_name(of)
        if marks := symbols.module.decorations.get(constant, {}).get("SpecId"):
            return self._specialized(self._names[marks[0]], of.dtype)
        op = op.removeprefix("Spec")
        if op in ("ConstantNull", "Undef"):
            return zero(out, of)
        if op in ("ConstantTrue", "ConstantFalse"):
            return integer("bool", op == "ConstantTrue")
        if op == "Constant":
            return from_bits(of.dtype, sum(word << 32 * at for at, word in enumerate(words)))
        if op.startswith("ConstantComposite"):
            parts = [self._value(part) for part in words]
            return construct(out, of, parts * (out.count(of) if op.endswith("EXT") else 1))
        if op != "ConstantOp":
            raise out.refuse(f"the instruction {op}")
        name = names.OPCODES[words[0]][0]
        ids, literals = split_operands(name, words[1:])
        result = compute(out, Op(name, of, 0, ids, literals), [self._value(one) for one in ids])
        return out.at_start(symbols.name(constant), result)

    def _specialized(self, name: str, dtype: str) -> Value:
        text, shape = self._globals[name]
        held = dtype_of(shape.data) if isinstance(shape.data, Scalar) else dtype
        return self._out.at_start(name, convert(Value(text, scalar(held)), dtype))
