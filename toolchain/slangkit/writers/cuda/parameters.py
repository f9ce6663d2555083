"""`SLANG_globalParams` and the kernel's arguments, declared as Slang's own CUDA declares them.

Hosts fill these by offset, so the members keep Slang's order, nesting and types, and C++ then
gives them the same places. `interface/cuda` reads the result, as it reads Slang's.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from slangkit.interface.cuda.reflect import Area, area_of
from slangkit.interface.model import Binding, ConstantBlock, Interface
from slangkit.interface.types import (
    Array,
    DataType,
    Image,
    Matrix,
    Pointer,
    Record,
    Sampler,
    Scalar,
    Vector,
)
from slangkit.writers.cuda.draft import CudaDraft
from slangkit.writers.cuda.names import CudaNamespace
from slangkit.writers.cuda.values import spell

GLOBALS = "SLANG_globalParams"
Resource = Binding | ConstantBlock


@dataclass(eq=False)
class Shape:
    """A type in memory that the host lays out."""

    spelling: str
    #: None for a struct that also holds resources.
    data: DataType | None = None
    #: A struct's plain data, by its names in the CUDA.
    members: list[tuple[str, Shape]] = field(default_factory=list)
    element: Shape | None = None


@dataclass
class _Struct:
    """A struct on its way to being declared. Each member has its offset within the area."""

    members: dict[str, tuple[int, DataType | Resource | _Struct]] = field(default_factory=dict)

    def ordered(self) -> list[tuple[str, DataType | Resource | _Struct]]:
        def start(item: tuple[int, DataType | Resource | _Struct]) -> int:
            offset, held = item
            return min(map(start, held.members.values())) if isinstance(held, _Struct) else offset

        names = sorted(self.members, key=lambda name: start(self.members[name]))
        return [(name, self.members[name][1]) for name in names]


class CudaParameters:
    def __init__(self, out: CudaDraft, declared: Interface) -> None:
        self._out, self._declared = out, declared
        self._shapes: dict[DataType, Shape] = {}
        #: By name, the expression for each resource: a buffer's pair, or a block's pointer.
        self.resources: dict[str, str] = {}
        #: By a pointed-to block's name, what it holds.
        self.blocks: dict[str, Shape] = {}
        #: The uniforms that stand in no block, by name: the global ones, and the arguments.
        self.globals: list[tuple[str, str, Shape]] = []
        self.arguments: list[tuple[str, str, Shape]] = []
        self.signature: list[str] = []
        #: The type of `SLANG_globalParams`, if there is one.
        self.struct = ""
        self._declare_globals()
        self._declare_arguments()

    def shape(self, of: DataType) -> Shape:
        if of not in self._shapes:
            self._shapes[of] = self._new_shape(of)
        return self._shapes[of]

    def _new_shape(self, of: DataType) -> Shape:
        match of:
            case Scalar():
                return Shape(spell(dtype_of(of)), of)
            case Pointer():
                return Shape("void*", of)
            case Vector(element, count):
                return Shape(spell(dtype_of(element), count), of, element=self.shape(element))
            case Matrix(element, rows, columns) if min(rows, columns) > 1:
                count, lanes = (columns, rows) if is_column_major(of) else (rows, columns)
                line = self.shape(Vector(element, lanes))
                return Shape(f"FixedArray<{line.spelling}, {count}>", of, element=line)
            case Array(element, count) if count:
                one = self.shape(element)
                return Shape(f"FixedArray<{one.spelling}, {count}>", of, element=one)
            case Record(members) if members:
                names = CudaNamespace()
                held = [(names.new(member.name), self.shape(member.type)) for member in members]
                declarations = [(shape.spelling, name) for name, shape in held]
                return Shape(self._out.define(of.name or "Record", declarations), of, held)
        raise self._out.refuse("a layout for interfaces, empty types and unbounded arrays of data")

    def _declare_globals(self) -> None:
        struct = self._gather(None)
        if struct.members:
            shape = self._declare("GlobalParams", struct, f"{GLOBALS}.")
            self.struct = shape.spelling
            names = [name for name, held in struct.ordered() if _has_data(held)]
            self.globals = [
                (name, f"{GLOBALS}.{member}", held)
                for name, (member, held) in zip(names, shape.members, strict=True)
            ]

    def _declare_arguments(self) -> None:
        listed: list[Resource] = [*self._declared.bindings, *self._declared.constants]
        positions = sorted({one.argument for one in listed if one.argument is not None})
        if positions != list(range(len(positions))):
            raise self._out.refuse("arguments that hold nothing")
        for position in positions:
            ((wish, held),) = self._gather(position).ordered()
            name = self._out.names.new(wish)
            spelling, shape = self._member(wish, held, name)
            self.signature.append(f"{spelling} {name}")
            if shape:
                self.arguments.append((wish, name, shape))

    def _gather(self, area: Area) -> _Struct:
        """An area's plain data, with each resource put back where its dotted name says."""
        declared, top = self._declared, _Struct()
        for block in declared.constants:
            if area == (block.argument if block.kind == "inline" else block.name):
                if not isinstance(block.type, Record):
                    raise self._out.refuse("a block that holds resources and is no struct")
                top = _opened(block.type, 0)
        prefix = f"{area}." if isinstance(area, str) else ""
        inside = list(self._resources_in(area))
        # A buffer's counter lies beside it, under a name like that of a member.
        names = {resource.name for resource in inside}
        for resource in inside:
            *outer, last = resource.name.removeprefix(prefix).split(".")
            if resource.name.rpartition(".")[0] in names:
                last = f"{outer.pop()}_{last}"
            struct = top
            for name in outer:
                struct = self._inner(struct, name, resource)
            if last in struct.members:
                raise self._out.refuse("two parameters of one name")
            struct.members[last] = resource.offset or 0, resource
        return top

    def _resources_in(self, area: Area) -> Iterator[Resource]:
        declared = self._declared
        yield from (one for one in declared.bindings if (one.block or one.argument) == area)
        for block in declared.constants:
            if block.kind != "inline" and area_of(block, declared) == area:
                yield block

    def _inner(self, struct: _Struct, name: str, resource: Resource) -> _Struct:
        offset, held = struct.members.get(name, (0, _Struct()))
        if isinstance(held, Record):
            held = _opened(held, offset)
        # Reflection does not tell an array within a struct from an array of such structs.
        is_array = isinstance(resource, Binding) and resource.count is not None
        if is_array or not isinstance(held, _Struct):
            raise self._out.refuse("arrays of resources within structs")
        struct.members[name] = offset, held
        return held

    def _declare(self, wish: str, struct: _Struct, path: str) -> Shape:
        names, declarations, data = CudaNamespace(), [], []
        for source_name, held in struct.ordered():
            name = names.new(source_name)
            spelling, shape = self._member(source_name, held, path + name)
            declarations.append((spelling, name))
            if shape:
                data.append((name, shape))
        return Shape(self._out.define(wish, declarations), members=data)

    def _member(
        self, wish: str, held: DataType | Resource | _Struct, path: str
    ) -> tuple[str, Shape | None]:
        """A member's type, and the shape of any plain data in it."""
        if isinstance(held, _Struct):
            shape = self._declare(wish, held, f"{path}.")
            return shape.spelling, shape if shape.members else None
        if isinstance(held, Binding):
            self.resources[held.name] = path
            return self._binding(held), None
        if not isinstance(held, ConstantBlock):
            return self.shape(held).spelling, self.shape(held)
        self.resources[held.name] = path
        if held.type == Record(()) or any(self._resources_in(held.name)):
            shape = self._declare(wish, self._gather(held.name), f"{path}->")
        else:
            shape = self.shape(held.type)
        self.blocks[held.name] = shape
        return f"{shape.spelling}*", None

    def _binding(self, binding: Binding) -> str:
        access, held = "RW" if binding.writable else "", binding.type
        if isinstance(held, Image):
            one = "CUsurfObject" if binding.writable else "CUtexObject"
        elif isinstance(held, Sampler):
            one = "SamplerState"
        elif binding.descriptor == "uniform-buffer" and held:
            one = f"{self.shape(held).spelling}*"
        elif binding.descriptor == "storage-buffer" and held is None:
            one = f"{access}ByteAddressBuffer"
        elif binding.descriptor == "storage-buffer" and binding.stride and held:
            one = f"{access}StructuredBuffer<{self.shape(held).spelling}>"
        else:
            raise self._out.refuse(f"resources such as '{binding.name}'")
        if binding.count is None:
            return one
        return f"FixedArray<{one}, {binding.count}>" if binding.count else f"Array<{one}>"


def as_passed(declared: Interface) -> Interface:
    """Slang passes the matrices in a kernel's arguments by rows, whatever reflection says."""
    blocks = (
        replace(block, type=_by_rows(block.type))
        if block.kind == "inline" and block.argument is not None
        else block
        for block in declared.constants
    )
    return replace(declared, constants=tuple(blocks))


def _by_rows(of: DataType) -> DataType:
    match of:
        case Matrix(element, _, columns):
            return replace(of, row_stride=columns * element.size, column_stride=element.size)
        case Array(element):
            return replace(of, element=_by_rows(element))
        case Record(members):
            return replace(of, members=tuple(replace(m, type=_by_rows(m.type)) for m in members))
    return of


def _opened(record: Record, start: int) -> _Struct:
    return _Struct({m.name: (start + m.offset, m.type) for m in record.members})


def _has_data(held: DataType | Resource | _Struct) -> bool:
    if isinstance(held, _Struct):
        return any(_has_data(inner) for _, inner in held.members.values())
    return not isinstance(held, (Binding, ConstantBlock))


def dtype_of(of: Scalar) -> str:
    return "bool" if of.boolean else of.dtype


def is_column_major(matrix: Matrix) -> bool:
    return matrix.row_stride < matrix.column_stride
