"""Places in memory, as C++ reaches them. A step into one gives another.

A variable has the type of its values. A host's memory has Slang's CUDA layout, which the SPIR-V's
type must be walked beside. A byte-address buffer is laid out as the SPIR-V says.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from slangkit.interface.model import WIDEST_ACCESS
from slangkit.interface.types import Matrix, Pointer, Scalar, Vector
from slangkit.spirv.types import Type
from slangkit.writers.cuda.draft import CudaDraft, is_composite
from slangkit.writers.cuda.parameters import Shape, dtype_of, is_column_major
from slangkit.writers.cuda.values import (
    LANES,
    Value,
    binary,
    bits_of,
    choose,
    convert,
    integer,
    is_float,
    scalar,
    spell,
    uint,
    unsigned,
    vector,
)
from slangkit.writers.structured.pointers import Spot

#: The types that `__ldg` takes.
_CACHED = re.compile(r"(u?(char|short|int)|float)[24]?|(u?longlong|double)2?")


@dataclass(frozen=True, kw_only=True)
class CudaReference:
    out: CudaDraft
    type: Type
    #: Other workgroups may see or change it while the kernel runs.
    is_volatile: bool = False
    #: Nothing writes it while the kernel runs.
    is_constant: bool = False

    def step(self, index: Value) -> CudaReference:
        raise NotImplementedError

    def whole(self) -> Value | None:
        """It as one C++ object that can hold its value, if it is one."""
        raise NotImplementedError

    def address(self) -> str:
        if (whole := self.whole()) is None:
            raise self.out.refuse("the address of a part of a column-major matrix")
        return f"&{whole.text}"

    def load(self) -> Value:
        out, whole = self.out, self._leaf()
        if whole is None:
            return out.build(self.type, [part.load() for part in self._parts()])
        spelling = out.type_name(whole.type)
        if self.is_volatile:
            whole = Value(f"sk_load_volatile(&{whole.text})", whole.type)
        elif self.is_constant and _CACHED.fullmatch(spelling):
            whole = Value(f"__ldg(&{whole.text})", whole.type)
        return _retyped(whole, self.type)

    def store(self, value: Value) -> None:
        whole = self._leaf()
        if whole is None:
            # Every part is evaluated before the first is stored, as they may read this place.
            value = value if value.is_simple else self.out.bind(value)
            for part, one in zip(self._parts(), self.out.parts(value), strict=True):
                part.store(one)
        elif self.is_volatile:
            self.out.line(f"sk_store_volatile(&{whole.text}, {_retyped(value, whole.type).text});")
        else:
            self.out.line(f"{whole.text} = {_retyped(value, whole.type).text};")

    def _leaf(self) -> Value | None:
        return None if self.is_volatile and is_composite(self.type) else self.whole()

    def _parts(self) -> list[CudaReference]:
        return [self.step(uint(index)) for index in self.out.indices(self.type)]

    def _part_type(self, index: Value) -> Type:
        return self.out.part_type(self.type, index.number or 0)


def _retyped(value: Value, to: Type) -> Value:
    """SPIR-V keeps a bool in memory as an integer, and may choose another sign for an enum."""
    if is_composite(to) or value.dtype == to.dtype:
        return value._replace(type=to)
    return convert(value, to.dtype)


def _subscript(index: Value) -> str:
    return index.text if index.number is None else str(index.number)


def _lane(text: str, index: Value) -> str:
    if index.number is None or not 0 <= index.number < len(LANES):
        return f"(&{text}.x)[{index.text}]"
    return f"{text}.{LANES[index.number]}"


@dataclass(frozen=True, kw_only=True)
class CudaVariable(CudaReference):
    text: str
    is_simple: bool = True
    is_shared: bool = False
    #: The value of a built-in that is known, such as the size of a warp.
    number: int | None = None

    def step(self, index: Value) -> CudaReference:
        if self.type.kind == "Vector":
            text = _lane(self.text, index)
        elif self.type.kind == "Struct":
            text = self.text + self.out.selector(self.type, index.number or 0)
        elif self.is_shared and index.number is None:
            text = f"sk_item({self.text}, {index.text})"
        else:
            text = f"{self.text}.items[{_subscript(index)}]"
        is_simple = self.is_simple and index.number is not None
        return replace(self, type=self._part_type(index), text=text, is_simple=is_simple)

    def whole(self) -> Value:
        return Value(self.text, self.type, is_simple=self.is_simple, number=self.number)


@dataclass(frozen=True, kw_only=True)
class Declared(CudaReference):
    """In the parameters, a structured buffer, a block, or behind a pointer."""

    text: str
    shape: Shape
    #: In a column-major matrix, the row that has been chosen.
    row: Value | None = None

    def step(self, index: Value) -> CudaReference:
        of, shape, inner = self.type, self.shape, replace(self, type=self._part_type(index))
        if of.kind == "Struct":
            if is_wrapper(of, shape):
                return inner
            if len(of.members) != len(shape.members):
                raise self.out.refuse("a struct that SPIR-V and CUDA declare differently")
            name, member = shape.members[index.number or 0]
            is_pointed_to = self.text.startswith("(*") and self.text[2:-1].isidentifier()
            text = f"{self.text[2:-1]}->{name}" if is_pointed_to else f"{self.text}.{name}"
            return replace(inner, text=text, shape=member)
        if shape.element is None:
            raise self.out.refuse("a type that SPIR-V and CUDA declare differently")
        if isinstance(shape.data, Vector):
            return replace(inner, text=_lane(self.text, index), shape=shape.element)
        # What Slang calls a row, SPIR-V calls a column.
        if of.kind == "Matrix" and isinstance(shape.data, Matrix) and is_column_major(shape.data):
            return replace(inner, row=index)
        inner = replace(inner, text=f"{self.text}.items[{_subscript(index)}]", shape=shape.element)
        if self.row is None:
            return inner
        return replace(inner, type=of, row=None).step(self.row)

    def load(self) -> Value:
        out, of, data, line = self.out, self.type, self.shape.data, self.shape.element
        if not (
            of.kind == "Matrix" and isinstance(data, Matrix) and is_column_major(data) and line
        ):
            return super().load()
        # Each column is loaded whole, and the rows are then made of their elements.
        row = out.part_type(of, 0)
        column = replace(self, type=vector(of.dtype, of.count), shape=line)
        columns = [
            out.parts(replace(column, text=f"{self.text}.items[{index}]").load())
            for index in range(row.count)
        ]
        return out.build(of, [out.build(row, parts) for parts in zip(*columns, strict=True)])

    def whole(self) -> Value | None:
        data, of = self.shape.data, self.type
        if of.kind == "Pointer" and isinstance(data, Pointer):
            return Value(self.text, of)
        if of.kind == "Vector" and isinstance(data, Vector) and data.count == of.count:
            return Value(self.text, of) if dtype_of(data.element) == of.dtype else None
        if is_composite(of):
            is_alike = of.kind == "Array" and self.out.type_name(of) == self.shape.spelling
            return Value(self.text, of) if is_alike else None
        if isinstance(data, Scalar) and _holds(data, of.dtype):
            return Value(self.text, scalar(dtype_of(data)), is_simple=self.text.isidentifier())
        raise self.out.refuse("a type that SPIR-V and CUDA declare differently")

    def address(self) -> str:
        return super().address() if self.row else f"&{self.text}"


def _holds(data: Scalar, dtype: str) -> bool:
    if data.boolean or is_float(data.dtype) or is_float(dtype):
        return data.dtype == dtype or (data.boolean and not is_float(dtype))
    return bits_of(data.dtype) == bits_of(dtype)


def is_wrapper(of: Type, shape: Shape) -> bool:
    """Whether SPIR-V's struct only wraps the type, as it does for arrays and some matrices."""
    return len(of.members) == 1 and _depth(of) > _declared_depth(shape)


def _depth(of: Type) -> int:
    """How many structs of one member lie directly within each other."""
    return 1 + _depth(of.members[0].type) if len(of.members) == 1 else 0


def _declared_depth(shape: Shape) -> int:
    return 1 + _declared_depth(shape.members[0][1]) if len(shape.members) == 1 else 0


@dataclass(frozen=True, kw_only=True)
class Loose(CudaReference):
    """The block that SPIR-V gathers loose uniforms in. On CUDA each stands alone."""

    members: tuple[tuple[str, Shape], ...]

    def step(self, index: Value) -> CudaReference:
        text, shape = self.members[index.number or 0]
        return Declared(out=self.out, type=self._part_type(index), text=text, shape=shape)

    def whole(self) -> None:
        return None


@dataclass(frozen=True, kw_only=True)
class Elements(CudaReference):
    """All of a structured buffer: SPIR-V's struct, or the array within that."""

    pointer: str
    shape: Shape

    def step(self, index: Value) -> CudaReference:
        if self.type.kind == "Struct":
            return replace(self, type=self._part_type(index))
        return Declared(
            out=self.out,
            type=self._part_type(index),
            is_volatile=self.is_volatile,
            is_constant=self.is_constant,
            text=f"{self.pointer}[{_subscript(index)}]",
            shape=self.shape,
        )

    def whole(self) -> None:
        return None

    def address(self) -> str:
        return self.pointer


@dataclass(frozen=True, kw_only=True)
class Bytes(CudaReference):
    pointer: str
    spot: Spot
    #: The buffer starts at a multiple of the widest access. Otherwise its scalars may be all that
    #: is aligned, and those only up to four bytes.
    is_aligned: bool
    #: The indices that are known only at run time, each with its stride.
    terms: tuple[tuple[Value, int], ...] = ()

    def step(self, index: Value) -> CudaReference:
        inner = replace(self, type=self._part_type(index))
        if index.number is not None:
            return replace(inner, spot=self.spot.part(index.number))
        terms = (*self.terms, (unsigned(index), self.spot.stride()))
        return replace(inner, spot=self.spot.part(0), terms=terms)

    def load(self) -> Value:
        if (whole := self._too_wide()) is None:
            return super().load()
        by_words = Value(f"sk_load_words<{self._word()}>(&{whole.text})", self.type)
        return choose(self._alignment_test(), super().load(), by_words)

    def store(self, value: Value) -> None:
        if (whole := self._too_wide()) is None:
            super().store(value)
            return
        out, value = self.out, self.out.reusable(_retyped(value, self.type))
        out.line(f"if ({self._alignment_test().text})")
        out.depth += 1
        super().store(value)
        out.depth -= 1
        out.line(f"else sk_store_words<{self._word()}>(&{whole.text}, {value.text});")

    def _too_wide(self) -> Value | None:
        """It as one object, if the buffer may start where that cannot be moved at once."""
        whole = None if self.is_aligned else self._leaf()
        return whole if whole and self._size() > self._word_bytes() else None

    def _alignment_test(self) -> Value:
        """The test is of the buffer's start, so that the compiler can take it out of loops."""
        size = min(self._size(), WIDEST_ACCESS)
        return Value(f"sk_is_aligned<{size}>({self.pointer})", scalar("bool"))

    def _word_bytes(self) -> int:
        return min(self._size() // (self.type.count or 1), 4)

    def _word(self) -> str:
        word = spell(f"u{8 * self._word_bytes()}")
        return f"volatile {word}" if self.is_volatile else word

    def _size(self) -> int:
        of = self.type
        return 8 if of.kind == "Pointer" else (of.count or 1) * bits_of(of.dtype) // 8

    def whole(self) -> Value | None:
        of = self.type
        if is_composite(of) and of.kind != "Vector":
            return None
        size = self._size()
        if of.kind == "Vector":
            is_packed = self.spot.stride() * of.count == size
            if of.count == 3 or not is_packed or not self._is_multiple_of(size):
                return None
        spelling = self.out.type_name(of)
        if self._is_multiple_of(size):
            return Value(f"(({spelling}*){self.pointer})[{self._index(size)}]", of)
        return Value(f"(*({spelling}*){self.address()})", of)

    def address(self) -> str:
        return f"((char*){self.pointer} + {self._index(1)})"

    def _is_multiple_of(self, size: int) -> bool:
        return all(n % size == 0 for n in (self.spot.offset, *(step for _, step in self.terms)))

    def _index(self, size: int) -> str:
        if not self.spot.offset and [step for _, step in self.terms] == [size]:
            return self.terms[0][0].text
        terms = [
            binary(convert(index, "u64"), "*", integer("i32", step // size)).text
            for index, step in self.terms
        ]
        return " + ".join([*terms, str(self.spot.offset // size)])


def as_object(reference: CudaReference, dtype: str) -> str:
    """A pointer to the place, as to a scalar of that type."""
    whole = None if isinstance(reference, Declared) and reference.row else reference.whole()
    if whole is not None and whole.dtype == dtype and not is_composite(whole.type):
        return f"&{whole.text}"
    return f"({spell(dtype)}*){reference.address()}"
