"""Pointers for a language that has them: a device address is a run-time value.

The place behind one has that value as its root, and a path into it like any other place.
"""

from __future__ import annotations

from collections.abc import Sequence

from slangkit.spirv.types import Type
from slangkit.writers.structured.pointers import CHAINS, Pointee, Pointers
from slangkit.writers.structured.tree import VOID, Op

ADDRESS = "PhysicalStorageBuffer"
_MATRIX_ACCESSES = {"CooperativeMatrixLoadKHR": "load", "CooperativeMatrixStoreKHR": "store"}


class Addresses(Pointers):
    def get(self, value: int) -> Pointee | None:
        declared = self._symbols.module.globals.get(value)
        if declared and declared.op in ("ConstantNull", "Undef") and value not in self.places:
            self._add(value, self._symbols.types[declared.type])
        return super().get(value)

    def is_alias(self, op: Op) -> bool:
        return super().is_alias(op) and not self._is_root(op.id)

    def operands(self, op: Op) -> Sequence[int]:
        if op.args and op.args[0] in self.handles:
            return super().operands(op)
        values = []
        for value in op.args:
            place = self.get(value)
            values += place.indices() if place else [value]
        return values

    def accesses(self, op: Op) -> list[tuple[Pointee, str]]:
        if op.name in _MATRIX_ACCESSES:
            return [(self[op.args[0]], _MATRIX_ACCESSES[op.name])]
        return super().accesses(op)

    def _is_root(self, value: int) -> bool:
        return value in self.places and self.places[value].root == value

    def _add(self, value: int, of: Type) -> None:
        if of.storage == ADDRESS:
            self.places[value] = Pointee(value, ADDRESS, of.element or VOID, value)

    def _visit(self, op: Op) -> None:
        if op.type.storage == ADDRESS and op.name in CHAINS:
            self.places[op.id] = self._step(op)
        elif op.type.storage == ADDRESS:
            self._add(op.id, op.type)
        elif op.name != "Store" or not self._is_address(op.args[1]):
            super()._visit(op)

    def _is_address(self, value: int) -> bool:
        place = self.get(value)
        return place is not None and place.storage == ADDRESS

    def _part(self, of: Type, index: int) -> Type:
        part = super()._part(of, index)
        return self._symbols.types.get(part.id, part) if part.kind == "Opaque" else part
