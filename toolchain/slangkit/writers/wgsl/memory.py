"""Loads, stores and atomics on flat memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

from slangkit.writers.structured.pointers import Pointee, Spot, locate, scalar_bytes
from slangkit.writers.structured.tree import Op
from slangkit.writers.wgsl.conversions import bitcast, from_bits, from_words, to_bits, words
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    FIXED,
    Expr,
    as_index,
    binary,
    call,
    component,
    literal,
    suffixed,
    u32,
    unary,
    vector,
)
from slangkit.writers.wgsl.operations import part
from slangkit.writers.wgsl.resources import WgslResources
from slangkit.writers.wgsl.storage import FlatArray, is_element

_NATIVE_ATOMICS = {
    "IAdd": "Add",
    "IIncrement": "Add",
    "ISub": "Sub",
    "IDecrement": "Sub",
    "And": "And",
    "Or": "Or",
    "Xor": "Xor",
    "Exchange": "Exchange",
}
#: The updates that depend on a dtype: that dtype, and the function to apply.
_TYPED_ATOMICS = {
    "SMin": ("i32", "min"),
    "SMax": ("i32", "max"),
    "UMin": ("u32", "min"),
    "UMax": ("u32", "max"),
    "FMinEXT": ("f32", "min"),
    "FMaxEXT": ("f32", "max"),
    "FAddEXT": ("f32", "sk_sum"),
}


def _sum(terms: Iterable[Expr | None]) -> Expr:
    kept = [term for term in terms if term and term.value != 0]
    if all(term.value is not None for term in kept):
        return u32(sum(int(term.value or 0) for term in kept))
    return reduce(lambda a, b: binary(a, "+", b), kept)


def _scaled(value: Expr, operator: str, factor: int) -> Expr:
    return value if factor == 1 else binary(value, operator, u32(factor))


class _Address(NamedTuple):
    """The run-time part of an address."""

    memory: FlatArray
    #: The buffer's first element in the arena.
    base: Expr | None
    #: A count of elements, or of bytes if the strides are not whole elements.
    steps: Expr
    in_bytes: bool


class _Cell(NamedTuple):
    """The scalar that holds an address, and the address's first bit within it."""

    reference: Expr
    position: Expr
    shift: Expr


class FlatMemory:
    def __init__(
        self, out: WgslDraft, resources: WgslResources, value: Callable[[int], Expr]
    ) -> None:
        self._out, self._resources, self._value = out, resources, value
        self._bases: dict[str, Expr] = {}

    def row(self, place: Pointee) -> Expr:
        """The buffer's row in the arena's table."""
        slot = None if place.slot is None else as_index(self._value(place.slot))
        row = _sum([slot, u32(self._resources.homes[place.root].row or 0)])
        return row._replace(phase=slot.phase) if slot else row

    def length(self, place: Pointee, member: int) -> Expr:
        memory, row, layout = self._resources.homes[place.root]
        array = Spot(layout or place.type).part(member)
        if row is None:
            count = Expr(f"arrayLength(&{memory.name})", "u32", 1)
            if array.stride() == memory.element_bytes and not array.offset:
                return count
            size = _scaled(count, "*", memory.element_bytes)
        else:
            size = self._table(self.row(place), ".y")
        size = binary(size, "-", u32(array.offset)) if array.offset else size
        return _scaled(size, "/", array.stride())

    def load(self, place: Pointee) -> Expr:
        return self._load(*self._address(place))

    def store(self, place: Pointee, value: Expr) -> None:
        self._store(*self._address(place), value)

    def atomic(self, op: Op, place: Pointee) -> Expr | None:
        """An atomic operation's result. It must be evaluated where it stands."""
        out, name, dtype = self._out, op.name.removeprefix("Atomic"), place.type.dtype
        if scalar_bytes(dtype) != 4 or place.type.kind == "Vector":
            raise out.refuse(
                "WGSL has atomics only on 32 bits", "use a 32-bit integer or float here"
            )
        cursor, spot = self._address(place)
        if name == "Load":
            return self._load(cursor, spot)
        if name == "Store":
            self._store(cursor, spot, self._value(op.args[3]))
            return None
        memory, cell = cursor.memory, self._cell(cursor, spot.offset)
        word = memory.dtype
        if name.startswith("CompareExchange"):
            value, expected = (bitcast(self._value(arg), word) for arg in op.args[4:6])
            blanks = {"M": memory.name, "T": word}
            old = out.helper("compare_exchange", word, 1, cell.position, expected, value, **blanks)
            return bitcast(old, dtype)
        value = self._value(op.args[3]) if len(op.args) > 3 else literal(word, 1)
        wanted, function = _TYPED_ATOMICS.get(name) or (word, _NATIVE_ATOMICS[name])
        value = bitcast(value, wanted)
        if wanted == word:
            old = call(f"atomic{function.title()}", word, 1, unary("&", cell.reference), value)
        else:
            blanks = {"F": function, "T": wanted, "M": memory.name}
            old = out.helper("atomic", wanted, 1, cell.position, value, **blanks)
        return bitcast(old, dtype)

    def _table(self, row: Expr, column: str) -> Expr:
        arena = self._resources.interface.arena
        if arena and row.value is not None and row.value >= arena.rows:
            raise self._out.refuse(
                "this heap slot lies beyond the table of the lowered WGSL",
                "give the heap a size, or use a lower slot",
            )
        row = row if row.value is not None else self._out.at_run_time(row)
        return Expr(f"{self._resources.table}[{row.text}]{column}", "u32", 1)

    def _base(self, place: Pointee, memory: FlatArray) -> Expr:
        """Where a buffer starts. What is the same for the whole dispatch is read once."""
        row = self.row(place)
        base = _scaled(self._table(row, ".x"), "/", memory.element_bytes)
        if row.value is None and row.phase != FIXED:
            return base
        if base.text not in self._bases:
            field = row.text.partition(" ")[0].rpartition(".")[2].removesuffix(")")
            stem = field.removesuffix("_index").removesuffix("_idx")
            if "[" in row.text or row.value is not None:
                stem = self._out.symbols.name(place.root)
            name = self._out.names.new(f"{stem}_base")
            self._out.prologue.append(f"let {name} = {base.text};")
            self._bases[base.text] = Expr(name, "u32", 1, simple=True)
        return self._bases[base.text]

    def _address(self, place: Pointee) -> tuple[_Address, Spot]:
        out = self._out
        memory, row, layout = self._resources.homes[place.root]
        spot, terms = locate(out.symbols, place, layout)
        in_bytes = any(stride % memory.element_bytes for _, stride in terms)
        unit = 1 if in_bytes else memory.element_bytes
        index = _sum(
            _scaled(out.at_run_time(as_index(self._value(value))), "*", stride // unit)
            for value, stride in terms
        )
        base = None if row is None else self._base(place, memory)
        dtype = spot.type.dtype
        is_one_cell = spot.type.kind in ("Int", "Float") and scalar_bytes(dtype) <= 4
        if in_bytes or not (
            is_one_cell or is_element(spot, memory.lanes, scalar_bytes(memory.dtype))
        ):
            index, base = out.reusable(index), base and out.reusable(base)
        return _Address(memory, base, index, in_bytes), spot

    def _element(self, cursor: _Address, index: Expr) -> tuple[Expr, Expr]:
        memory = cursor.memory
        if memory.count and index.value is not None and index.value >= memory.count:
            index = self._out.at_run_time(index)
        return Expr(f"{memory.name}[{index.text}]", memory.dtype, memory.lanes), index

    def _whole(self, cursor: _Address, offset: int) -> tuple[Expr, Expr]:
        steps = u32(offset // cursor.memory.element_bytes)
        return self._element(cursor, _sum([cursor.base, cursor.steps, steps]))

    def _cell(self, cursor: _Address, offset: int) -> _Cell:
        memory = cursor.memory
        if not cursor.in_bytes:
            element, index = self._whole(cursor, offset)
            lane, within = divmod(offset % memory.element_bytes, scalar_bytes(memory.dtype))
            return _Cell(component(element, lane), index, u32(8 * within))
        address = _sum([cursor.steps, u32(offset)])
        steps = _scaled(address, "/", memory.element_bytes)
        element, index = self._element(cursor, _sum([cursor.base, steps]))
        if memory.lanes > 1:
            lane_text = binary(binary(address, "/", u32(4)), "%", u32(memory.lanes)).text
            element = suffixed(element, f"[{lane_text}]", memory.dtype, 1)
        return _Cell(element, index, binary(binary(address, "%", u32(4)), "*", u32(8)))

    def _is_whole(self, cursor: _Address, spot: Spot) -> bool:
        memory = cursor.memory
        return not cursor.in_bytes and is_element(spot, memory.lanes, scalar_bytes(memory.dtype))

    def _load(self, cursor: _Address, spot: Spot) -> Expr:
        of = spot.type
        if self._is_whole(cursor, spot):
            return bitcast(self._whole(cursor, spot.offset)[0], of.dtype)
        if of.kind not in ("Bool", "Int", "Float"):
            parts = [self._load(cursor, each) for each in spot.parts()]
            return vector(parts) if of.kind == "Vector" else self._out.construct(of, parts)
        cell = self._cell(cursor, spot.offset)
        word = _read(cursor.memory, cell)
        if of.dtype == word.dtype:
            return word
        if scalar_bytes(of.dtype) == 8:
            word = from_words(word, _read(cursor.memory, self._cell(cursor, spot.offset + 4)))
        elif scalar_bytes(of.dtype) < 4 and cell.shift.value != 0:
            word = binary(word, ">>", cell.shift)
        return from_bits(self._out, word, of.dtype)

    def _store(self, cursor: _Address, spot: Spot, value: Expr) -> None:
        out, of, memory = self._out, spot.type, cursor.memory
        if self._is_whole(cursor, spot):
            target = self._whole(cursor, spot.offset)[0]
            out.line(f"{target.text} = {bitcast(value, memory.dtype).text};")
        elif of.kind not in ("Bool", "Int", "Float"):
            value = out.reusable(value)
            for index, each in enumerate(spot.parts()):
                self._store(cursor, each, part(out, value, of, index)[0])
        elif of.dtype == memory.dtype:
            self._write(cursor, spot.offset, value)
        elif (size := scalar_bytes(of.dtype)) == 8:
            for at, word in zip((0, 4), words(out.reusable(to_bits(out, value))), strict=True):
                self._write(cursor, spot.offset + at, word)
        elif size == 4:
            self._write(cursor, spot.offset, to_bits(out, value))
        else:
            cell, mask = self._cell(cursor, spot.offset), u32((1 << 8 * size) - 1)
            operands = (cell.position, cell.shift, mask, to_bits(out, value))
            out.line(out.helper("store_bits", "", 0, *operands, M=memory.name).text + ";")

    def _write(self, cursor: _Address, offset: int, value: Expr) -> None:
        target = self._cell(cursor, offset).reference
        if cursor.memory.atomic:
            self._out.line(call("atomicStore", "", 0, unary("&", target), value).text + ";")
        else:
            self._out.line(f"{target.text} = {value.text};")


def _read(memory: FlatArray, cell: _Cell) -> Expr:
    if memory.atomic:
        return call("atomicLoad", memory.dtype, 1, unary("&", cell.reference))
    return cell.reference
