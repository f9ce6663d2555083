"""The text so far, and the names of the types in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from slangkit.core.findings import Location, SlangkitError, unsupported
from slangkit.spirv.types import Type
from slangkit.writers.cuda.names import CudaNamespace
from slangkit.writers.cuda.values import LANES, Value, listed, named, spell
from slangkit.writers.structured.tree import Symbols

INDENT = "    "
WARP = 32
MATRIX = "CooperativeMatrixKHR"
_WORKGROUP, _SUBGROUP = 2, 3
#: A composite that is copied part by part may have this many.
_MOST_PARTS = 1024


class CudaDraft:
    def __init__(self, symbols: Symbols, entry: str, size: Sequence[int]) -> None:
        self.symbols = symbols
        #: The workgroup's size.
        self.size = size
        self.names = CudaNamespace(entry)
        #: Definitions of structs, each after those that it holds.
        self.structs: list[str] = []
        #: What the kernel starts with: its parameters by name, and its variables.
        self.prologue: list[str] = []
        #: The type and the name of each variable in shared memory.
        self.shared: list[tuple[str, str]] = []
        self.lines: list[tuple[str, Location | None]] = []
        self.depth = 1
        self.location: Location | None = None
        self._struct_names: dict[int, tuple[str, list[str]]] = {}
        self._at_start: dict[str, Value] = {}

    def refuse(self, what: str) -> SlangkitError:
        return unsupported(f"the CUDA writer lacks {what}", self.location)

    def line(self, text: str) -> None:
        self.lines.append((INDENT * self.depth + text, self.location))

    def bind(self, value: Value, wish: str = "") -> Value:
        """Evaluate it here, once."""
        name, spelling = self.names.new(wish), self.type_name(value.type)
        text = value.text.removeprefix(spelling) if value.parts else value.text
        self.line(f"{spelling} {name} = {text};")
        return named(name, value.type)

    def reusable(self, value: Value) -> Value:
        return value if value.is_simple else self.bind(value)

    def at_start(self, wish: str, value: Value) -> Value:
        """A name for what never changes while the kernel runs."""
        if value.text not in self._at_start:
            name = self.names.new(wish)
            self.prologue.append(f"const {self.type_name(value.type)} {name} = {value.text};")
            self._at_start[value.text] = named(name, value.type)
        return self._at_start[value.text]

    def resolved(self, of: Type) -> Type:
        """A pointer that is used before it is declared is opaque there."""
        return self.symbols.types.get(of.id, of) if of.kind == "Opaque" else of

    def count(self, of: Type) -> int:
        """How many parts a value has. A thread holds its share of a cooperative matrix."""
        if of.kind == MATRIX:
            rows, columns = self.matrix_shape(of)
            return rows * columns // WARP
        if of.kind == "Array" and self.symbols.known(of.args[1]) is None:
            raise self.refuse("arrays whose length is a specialization constant")
        return len(of.members) or of.count

    def matrix_shape(self, of: Type) -> tuple[int, int]:
        scope, rows, columns = (self.symbols.known(operand) or 0 for operand in of.args[1:4])
        is_held = scope == _SUBGROUP or (scope == _WORKGROUP and not math.prod(self.size) % WARP)
        if not is_held or not rows or not columns or rows % 8 or columns % 8:
            raise self.refuse("cooperative matrices of this scope or shape")
        return rows, columns

    def is_in_every_warp(self, matrix: Type) -> bool:
        """Each warp holds all of a workgroup's cooperative matrix, and repeats the work on it."""
        return self.symbols.known(matrix.args[1]) == _WORKGROUP

    def part_type(self, of: Type, index: int) -> Type:
        found = of.members[index].type if of.kind == "Struct" else of.element
        if found is None:
            raise self.refuse(f"the parts of a type of kind {of.kind}")
        return self.resolved(found)

    def type_name(self, of: Type) -> str:
        if of.kind == "Float" and of.args[1:] not in ((), (0,)):
            raise self.refuse("8-bit floats")
        if of.kind in ("Bool", "Int", "Float"):
            return spell(of.dtype)
        if of.kind == "Vector":
            self.type_name(self.part_type(of, 0))
            return spell(of.dtype, of.count)
        if of.kind in ("Matrix", "Array", MATRIX):
            template = "sk_fragment" if of.kind == MATRIX else "FixedArray"
            return f"{template}<{self.type_name(self.part_type(of, 0))}, {self.count(of)}>"
        if of.kind == "Struct":
            return self._struct(of)[0]
        if self.resolved(of).storage == "PhysicalStorageBuffer":
            return "sk_address"
        if of.storage == "StorageBuffer":
            return "sk_buffer"
        raise self.refuse(f"values of kind {of.kind}")

    def _struct(self, of: Type) -> tuple[str, list[str]]:
        if of.id not in self._struct_names:
            names = CudaNamespace()
            members = [(self.type_name(m.type), names.new(m.name)) for m in of.members]
            name = self.define(self.symbols.name(of.id) or "Struct", members)
            self._struct_names[of.id] = name, [member for _, member in members]
        return self._struct_names[of.id]

    def define(self, wish: str, members: Sequence[tuple[str, str]]) -> str:
        """Add a struct whose members have these types and names, and give its name."""
        name = self.names.new(f"{wish}_t")
        body = "".join(f"{INDENT}{spelling} {member};\n" for spelling, member in members)
        self.structs.append(f"struct {name}\n{{\n{body}}};")
        return name

    def selector(self, of: Type, index: int) -> str:
        """What follows a composite's name to reach one part."""
        if of.kind == "Vector":
            return f".{LANES[index]}"
        return f".{self._struct(of)[1][index]}" if of.kind == "Struct" else f".items[{index}]"

    def part(self, value: Value, index: int) -> Value:
        if value.parts:
            return value.parts[index]
        text = value.operand + self.selector(value.type, index)
        return Value(text, self.part_type(value.type, index), is_simple=value.is_simple)

    def parts(self, value: Value) -> list[Value]:
        """A scalar is its own only part."""
        if not is_composite(value.type):
            return [value]
        if value.parts:
            return list(value.parts)
        whole = self.reusable(value)
        return [self.part(whole, index) for index in self.indices(value.type)]

    def indices(self, of: Type) -> range:
        if self.count(of) > _MOST_PARTS:
            raise self.refuse(f"copies of more than {_MOST_PARTS:,} elements between layouts")
        return range(self.count(of))

    def build(self, of: Type, parts: Sequence[Value]) -> Value:
        if not is_composite(of):
            return parts[0]
        inner = listed(parts)
        if of.kind not in ("Vector", "Struct"):
            inner = f"{{{inner}}}"
        is_simple = all(part.is_simple for part in parts)
        return Value(f"{self.type_name(of)}{{{inner}}}", of, tuple(parts), is_simple)

    def lanewise(self, of: Type, function: Callable[..., Value], *operands: Value) -> Value:
        """Apply a function of scalars throughout. A scalar operand serves every lane."""
        if not is_composite(of):
            return function(*operands)
        count = self.count(of)
        columns = [
            self.parts(one) if is_composite(one.type) else [self.reusable(one)] * count
            for one in operands
        ]
        lanes = [
            self.lanewise(self.part_type(of, index), function, *row)
            for index, row in enumerate(zip(*columns, strict=True))
        ]
        return self.build(of, lanes)


def is_composite(of: Type) -> bool:
    return of.kind in ("Vector", "Matrix", "Array", "Struct", MATRIX)
