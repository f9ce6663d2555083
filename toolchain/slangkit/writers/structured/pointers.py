"""Pointers, resolved while writing to a variable and a path into it.

The only pointer that can be a run-time value is one to a whole buffer. It is then a
number that the writer gives that buffer, such as its row in WGSL's arena.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slangkit.core import dtypes
from slangkit.core.findings import Location, SlangkitError, compile_error, unsupported
from slangkit.spirv.names import OPCODES
from slangkit.spirv.types import Type, natural_layout, round_up
from slangkit.writers.structured.tree import VOID, Body, Op, Symbols, operations

#: The root of a pointer whose buffer is chosen at run time.
ANY_BUFFER = -1
CHAINS = ("AccessChain", "InBoundsAccessChain")
ARRAYS = ("Array", "RuntimeArray")
_ACCESSES: dict[str, tuple[tuple[int, str], ...]] = {
    **{name: ((0, "atomic"),) for name, _, _ in OPCODES.values() if name.startswith("Atomic")},
    "Load": ((0, "load"),),
    "Store": ((0, "store"),),
    "CopyMemory": ((1, "load"), (0, "store")),
    "Modf": ((1, "store"),),
    "Frexp": ((1, "store"),),
    "ArrayLength": ((0, "measure"),),
}


class Pointee(NamedTuple):
    root: int
    storage: str
    type: Type
    #: The index into a heap; for `ANY_BUFFER`, the row.
    slot: int | None = None
    #: Each composite on the way from the root, and the index into it.
    path: tuple[tuple[Type, int], ...] = ()
    is_heap: bool = False

    def indices(self) -> list[int]:
        return [index for _, index in self.path] + ([self.slot] if self.slot else [])


class Spot(NamedTuple):
    """A value of `type`, `offset` bytes in. Matrices pass their layout down to their columns."""

    type: Type
    offset: int = 0
    matrix_stride: int | None = None
    row_major: bool = False

    def stride(self) -> int:
        """Bytes between the parts of an array, a matrix or a vector."""
        of = self.type
        if of.kind == "Vector" or (of.kind == "Matrix" and self.row_major):
            across_rows = of.kind == "Vector" and self.row_major and self.matrix_stride
            return across_rows or scalar_bytes(of.dtype)
        declared = self.matrix_stride if of.kind == "Matrix" else of.stride
        return declared or round_up(*natural_layout(of.element or VOID))

    def part(self, index: int) -> Spot:
        if self.type.kind != "Struct":
            offset = self.offset + index * self.stride()
            return Spot(self.type.element or VOID, offset, self.matrix_stride, self.row_major)
        member = self.type.members[index]
        within = natural_offsets(self.type)[index] if member.offset is None else member.offset
        return Spot(member.type, self.offset + within, member.matrix_stride, member.row_major)

    def parts(self) -> list[Spot]:
        return [self.part(i) for i in range(len(self.type.members) or self.type.count)]

    def leaves(self) -> Iterator[Spot]:
        """The scalars and vectors within."""
        if self.type.kind in ("Struct", "Matrix", *ARRAYS):
            for part in self.parts():
                yield from part.leaves()
        else:
            yield self


def scalar_bytes(dtype: str) -> int:
    return 4 if dtype == "bool" else dtypes.size(dtype)


def natural_offsets(struct: Type) -> list[int]:
    offsets, end = [], 0
    for member in struct.members:
        size, alignment = natural_layout(member.type)
        offsets.append(round_up(end, alignment))
        end = offsets[-1] + size
    return offsets


def locate(symbols: Symbols, place: Pointee) -> tuple[Spot, list[tuple[int, int]]]:
    """Where a place lies: a fixed part, and the run-time indices with their strides in bytes."""
    spot, terms = Spot(place.path[0][0] if place.path else place.type), []
    for _, index in place.path:
        known = symbols.known(index)
        if known is None or known < 0:
            terms.append((index, spot.stride()))
            known = 0
        spot = spot.part(known)
    return spot, terms


class Pointers:
    """The place that each pointer in a body stands for."""

    def __init__(self, symbols: Symbols, body: Body) -> None:
        self._symbols = symbols
        self.places: dict[int, Pointee] = {}
        #: Buffers that are assigned to variables or chosen between.
        self.passed_around: set[int] = set()
        for op in operations(body):
            symbols.location = op.location or symbols.location
            self._visit(op)

    def get(self, value: int) -> Pointee | None:
        if value in self.places:
            return self.places[value]
        if value in self._symbols.variables:
            place = Pointee(value, "Function", self._symbols.variables[value])
        else:
            declared = self._symbols.module.globals.get(value)
            if declared is None or declared.op != "Variable":
                return None
            pointer = self._symbols.types[declared.type]
            held = pointer.element or VOID
            is_heap = held.kind in ARRAYS and pointer.storage in ("StorageBuffer", "Uniform")
            place = Pointee(value, pointer.storage, held, is_heap=is_heap)
        self.places[value] = place
        return place

    def __getitem__(self, pointer: int) -> Pointee:
        place = self.get(pointer)
        if place is None:
            raise self._no_pointers(self._symbols.location)
        return place

    def is_alias(self, op: Op) -> bool:
        """Whether `op` only names a place, and so needs no code."""
        return op.type.kind == "Pointer" and op.name in (*CHAINS, "CopyObject")

    def operands(self, op: Op) -> Sequence[int]:
        """The values that `op` needs, with each pointer's indices in its stead."""
        if op.name not in _ACCESSES and op.type.kind != "Pointer":
            return op.args
        values = []
        for value in op.args:
            place = self.get(value)
            values += place.indices() if place else [value]
        return values

    def accesses(self, op: Op) -> list[tuple[Pointee, str]]:
        """The places that `op` touches, and how: "load", "store", "atomic" or "measure"."""
        touched = _ACCESSES.get(op.name)
        return [(self[op.args[at]], mode) for at, mode in touched] if touched else []

    def _visit(self, op: Op) -> None:
        if op.type.kind == "Pointer":
            if op.name in CHAINS:
                self.places[op.id] = self._step(op)
            elif op.name == "CopyObject":
                self.places[op.id] = self[op.args[0]]
            elif op.name in ("Load", "Select") and is_buffer(op.type.element):
                self.places[op.id] = Pointee(
                    ANY_BUFFER, "StorageBuffer", op.type.element or VOID, op.id
                )
            else:
                raise self._no_pointers(op.location)
        self.accesses(op)  # A pointer that is a constant is refused here, at its line.
        if op.name in ("Store", "Select"):
            for place in filter(None, map(self.get, op.args[1:])):
                if place.path or not is_buffer(place.type):
                    raise self._no_pointers(op.location)
                self.passed_around.add(place.root)

    def _no_pointers(self, location: Location | None) -> SlangkitError:
        message = f"{self._symbols.language} has no pointers that are run-time values"
        return unsupported(message, location, "pass a buffer and an index, not an address")

    def _step(self, chain: Op) -> Pointee:
        root, storage, of, slot, path, is_heap = self[chain.args[0]]
        for index in chain.args[1:]:
            if is_heap and slot is None:
                slot = index
            else:
                path += ((of, index),)
            if of.kind == "Struct":
                of = of.members[self._symbols.known(index) or 0].type
            else:
                of = of.element or VOID
        if of is not chain.type.element:
            raise compile_error(
                "Slang gave invalid SPIR-V for a buffer variable that is read as several types",
                chain.location,
                "index the heap at each access",
            )
        return Pointee(root, storage, of, slot, path, is_heap)


def is_buffer(of: Type | None) -> bool:
    return any(member.type.kind == "RuntimeArray" for member in (of.members if of else ()))
