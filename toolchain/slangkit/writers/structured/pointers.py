"""Pointers, resolved while writing to a variable and a path into it.

The only pointer that can be a run-time value is one to a whole buffer. It is then a
number that the writer gives that buffer, such as its row in WGSL's arena. Images and samplers are
never run-time values either: each stands for the place that it was loaded from.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slangkit.core import dtypes
from slangkit.core.findings import Location, SlangkitError, compile_error, unsupported
from slangkit.spirv.names import OPCODES, enumerants
from slangkit.spirv.types import Type, natural_layout, round_up
from slangkit.writers.structured.tree import VOID, Body, Op, Symbols, operations

#: The root of a pointer whose buffer is chosen at run time.
ANY_BUFFER = -1
CHAINS = ("AccessChain", "InBoundsAccessChain")
ARRAYS = ("Array", "RuntimeArray")
HANDLES = ("Image", "Sampler", "SampledImage")
_NAMES_A_PLACE = (*CHAINS, "CopyObject", "ImageTexelPointer")
#: How many ids follow each of an image instruction's optional operands, where that is not one.
_OPERAND_IDS = {"Grad": 2} | dict.fromkeys(
    ("NonPrivateTexel", "VolatileTexel", "SignExtend", "ZeroExtend", "Nontemporal"), 0
)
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


def image_operands(op: Op) -> dict[str, tuple[int, ...]]:
    """The optional operands that end an image instruction, such as `Lod`, with their ids."""
    mask, found, end = op.literals[0] if op.literals else 0, {}, len(op.args)
    for bit, name in sorted(enumerants("ImageOperands").items(), reverse=True):
        if mask & bit:
            start = end - _OPERAND_IDS.get(name, 1)
            found[name], end = op.args[start:end], start
    return found


def locate(
    symbols: Symbols, place: Pointee, layout: Type | None = None
) -> tuple[Spot, list[tuple[int, int]]]:
    """Where a place lies: a fixed part, and the run-time indices with their strides in bytes.

    `layout` stands for the buffer's type, if it is not laid out as the SPIR-V says.
    """
    spot, terms = Spot(layout or (place.path[0][0] if place.path else place.type)), []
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
        #: Each image or sampler value's place; for a sampled image, those of its two parts.
        self.handles: dict[int, tuple[Pointee, ...]] = {}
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

    def handle(self, value: int) -> tuple[Pointee, ...]:
        if value not in self.handles:
            raise self._no_handles(self._symbols.location)
        return self.handles[value]

    def is_alias(self, op: Op) -> bool:
        """Whether `op` only names a place, and so needs no code."""
        return op.id in self.handles or (op.type.kind == "Pointer" and op.name in _NAMES_A_PLACE)

    def operands(self, op: Op) -> Sequence[int]:
        """The values that `op` needs, with each pointer's indices in its stead."""
        if op.args and op.args[0] in self.handles:
            indices = [index for place in self.handles[op.args[0]] for index in place.indices()]
            return [*indices, *op.args[1:]]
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
        if op.type.kind in HANDLES:
            self.handles[op.id] = self._handle(op)
        elif op.type.kind == "Pointer":
            if op.name in CHAINS:
                self.places[op.id] = self._step(op)
            elif op.name == "ImageTexelPointer":
                self.places[op.id] = self._texel(op)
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

    def _handle(self, op: Op) -> tuple[Pointee, ...]:
        if op.name == "Load" and self[op.args[0]].storage == "UniformConstant":
            return (self[op.args[0]],) * (2 if op.type.kind == "SampledImage" else 1)
        if op.name == "SampledImage":
            return self.handle(op.args[0])[0], self.handle(op.args[1])[-1]
        if op.name == "Image":
            return self.handle(op.args[0])[:1]
        if op.name == "CopyObject":
            return self.handle(op.args[0])
        raise self._no_handles(op.location)

    def _texel(self, op: Op) -> Pointee:
        """An atomic's texel, as an element of a plain buffer."""
        image, texel = self[op.args[0]], op.type.element or VOID
        if enumerants("Dim")[image.type.args[1]] != "Buffer":
            raise unsupported(
                f"{self._symbols.language} has no atomics on textures",
                op.location,
                "keep these texels in an RWStructuredBuffer or an RWBuffer",
            )
        texels = Type(-1, "RuntimeArray", element=texel, stride=scalar_bytes(texel.dtype))
        return Pointee(image.root, "StorageBuffer", texel, path=((texels, op.args[1]),))

    def _no_handles(self, location: Location | None) -> SlangkitError:
        message = f"{self._symbols.language} has no textures or samplers that are run-time values"
        return unsupported(message, location, "declare an array of them, and choose an index")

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
            of = self._part(of, index)
        if of.kind == "Opaque":  # a pointer whose type is declared later
            raise self._no_pointers(chain.location)
        if of is not chain.type.element:
            raise compile_error(
                "Slang gave invalid SPIR-V for a buffer variable that is read as several types",
                chain.location,
                "index the heap at each access",
            )
        return Pointee(root, storage, of, slot, path, is_heap)

    def _part(self, of: Type, index: int) -> Type:
        if of.kind == "Struct":
            return of.members[self._symbols.known(index) or 0].type
        return of.element or VOID


def is_buffer(of: Type | None) -> bool:
    return any(member.type.kind == "RuntimeArray" for member in (of.members if of else ()))
