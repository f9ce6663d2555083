"""The constants and types of a WGSL file: what they come to, and how they lie in memory."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from slangkit.core.findings import compile_error
from slangkit.interface.types import Array, DataType, Matrix, Member, Record, Scalar, Vector
from slangkit.interface.wgsl.declarations import Declaration, Phrase
from slangkit.interface.wgsl.tokens import Cursor, WgslToken
from slangkit.spirv.types import round_up

Number = int | float
_SCALARS = ("f16", "f32", "f64", "i32", "u32", "i64", "u64")
_SUFFIXES = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}
_SHAPED = re.compile(r"(?:vec|mat([234])x)([234])([fhiu]?)")
_NUMBER = re.compile(r"(0[xX][0-9a-fA-F]+|[0-9]+)(?:l?[iu])?|(.*?)(?:l?f|h)?")


def _divide(a: Number, b: Number) -> Number:
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return a / b


#: Loosest first.
_OPERATORS: list[dict[str, Callable[[Any, Any], Any]]] = [
    {"||": operator.or_, "&&": operator.and_},
    {"|": operator.or_, "&": operator.and_, "^": operator.xor},
    {"==": operator.eq, "!=": operator.ne, "<=": operator.le, ">=": operator.ge},
    {"<": operator.lt, ">": operator.gt},
    {"<<": lambda a, b: a << min(b, 64), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - b * _divide(a, b)},
]
_UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "!": operator.not_, "~": operator.inv}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "bool": bool,
    "i32": int,
    "sqrt": math.sqrt,
    **dict.fromkeys(("f16", "f32", "f64"), float),
    "u32": lambda x: int(x) % 2**32,
    "ceil": lambda x: float(math.ceil(x)),
    "floor": lambda x: float(math.floor(x)),
    "clamp": lambda x, low, high: min(max(x, low), high),
    "select": lambda no, yes, which: yes if which else no,
}


@dataclass(frozen=True)
class WgslLayout:
    size: int
    alignment: int
    type: DataType

    @property
    def stride(self) -> int:
        return round_up(self.size, self.alignment)

    def repeated(self, count: int) -> WgslLayout:
        """An array with no bound has a count of 0, and takes the room of one element."""
        array = Array(self.type, count, self.stride)
        return WgslLayout(max(count, 1) * self.stride, self.alignment, array)


class Evaluator:
    def __init__(
        self, declarations: Mapping[str, Declaration], overrides: Mapping[str, Number] | None = None
    ) -> None:
        self._declarations = declarations
        self._entered: list[str] = []
        self._numbers: dict[str, Any] = dict(overrides or {})
        self._layouts: dict[str, WgslLayout] = {}

    def integer(self, phrase: Phrase, least: int = 0) -> int:
        value = self.number(phrase)
        if not isinstance(value, int) or not least <= value < 2**32:
            raise compile_error(f"expected a 32-bit integer of {least} or more", phrase[0].location)
        return int(value)

    def attribute(self, of: Declaration, name: str, least: int = 0) -> int | None:
        arguments = of.attributes.get(name)
        return self.integer(arguments[0], least) if arguments else None

    def number(self, phrase: Phrase) -> Any:
        """A constant expression's value, with each override that was not given at its default."""
        cursor = Cursor(phrase)
        try:
            value = self._binary(cursor, 0)
        except (ArithmeticError, TypeError, ValueError, IndexError):
            raise compile_error("this expression has no value", phrase[0].location) from None
        if not cursor.at_end:
            raise cursor.error("an operator")
        return value

    @contextmanager
    def _inside(self, name: WgslToken) -> Iterator[None]:
        if name.text in self._entered:
            raise compile_error(f"'{name.text}' is defined in terms of itself", name.location)
        self._entered.append(name.text)
        try:
            yield
        finally:
            self._entered.pop()

    def _binary(self, cursor: Cursor, level: int) -> Any:
        if level == len(_OPERATORS):
            return self._primary(cursor)
        value = self._binary(cursor, level + 1)
        while not cursor.at_end:
            pair = cursor.peek().text + cursor.peek(1).text
            symbol = pair if any(pair in group for group in _OPERATORS) else cursor.peek().text
            if symbol not in _OPERATORS[level]:
                break
            for _ in symbol:
                cursor.take()
            value = _OPERATORS[level][symbol](value, self._binary(cursor, level + 1))
            if abs(value) > 1e308:
                raise OverflowError
        return value

    def _primary(self, cursor: Cursor) -> Any:
        if cursor.peek().text in _UNARY:
            return _UNARY[cursor.take().text](self._primary(cursor))
        if cursor.accept("("):
            value = self._binary(cursor, 0)
            cursor.expect(")")
        elif cursor.peek().kind == "number":
            value = _literal(cursor.take().text)
        else:
            value = self._named(cursor)
        while cursor.accept("."):
            value = value["xyzw".index(cursor.name().text)]
        return value

    def _named(self, cursor: Cursor) -> Any:
        name = cursor.name()
        declared = self._declarations.get(name.text)
        if name.text in ("true", "false"):
            return name.text == "true"
        if declared is None and (name.text in _FUNCTIONS or name.text.startswith("vec")):
            if cursor.accept("<"):
                cursor.items(">")
            cursor.expect("(")
            arguments = [self.number(argument) for argument in cursor.items(")")]
            if name.text in _FUNCTIONS:
                return _FUNCTIONS[name.text](*arguments)
            return arguments * 4 if len(arguments) == 1 else arguments
        if declared is None or declared.kind not in ("const", "override") or not declared.value:
            raise compile_error(
                f"cannot work out the value of '{name.text}'",
                name.location,
                "use arithmetic on numbers, constants, and overrides that have defaults",
            )
        if name.text not in self._numbers:
            with self._inside(name):
                value = self.number(declared.value)
            is_float = declared.type and declared.type[0].text in ("f16", "f32", "f64")
            self._numbers[name.text] = float(value) if is_float else value
        return self._numbers[name.text]

    def layout(self, phrase: Phrase) -> WgslLayout:
        cursor = Cursor(phrase)
        name = cursor.name()
        arguments = cursor.items(">", angles=True) if cursor.accept("<") else []
        if declared := self._declarations.get(name.text):
            if name.text not in self._layouts:
                with self._inside(name):
                    self._layouts[name.text] = self._declared(declared, name)
            return self._layouts[name.text]
        if name.text in (*_SCALARS, "bool"):
            scalar = Scalar("u32", boolean=True) if name.text == "bool" else Scalar(name.text)
            return WgslLayout(scalar.size, scalar.size, scalar)
        shaped = _SHAPED.fullmatch(name.text)
        if shaped and shaped[3]:
            arguments = [[name._replace(text=_SUFFIXES[shaped[3]]), name]]
        if not arguments or not (shaped or name.text in ("array", "atomic")):
            raise compile_error(f"'{name.text}' is not a type of data", name.location)
        inner = self.layout(arguments[0])
        if shaped:
            if not isinstance(inner.type, Scalar):
                raise compile_error(f"a {name.text} holds only scalars", name.location)
            return _shaped(inner.type, int(shaped[2]), int(shaped[1] or 0))
        if name.text == "atomic":
            return inner
        if len(arguments) == 1:
            return inner.repeated(0)
        return inner.repeated(self.integer(arguments[1], 1))

    def _declared(self, declared: Declaration, use: WgslToken) -> WgslLayout:
        if declared.kind == "alias" and declared.value:
            return self.layout(declared.value)
        if declared.kind != "struct" or not declared.members:
            raise compile_error(f"'{use.text}' is not a type of data", use.location)
        end, alignment, members = 0, 1, []
        for member in declared.members:
            inner = self.layout(member.type or [use])
            own = self.attribute(member, "align", 1) or inner.alignment
            offset = round_up(end, own)
            members.append(Member(member.name.text, offset, inner.type))
            end = offset + (self.attribute(member, "size", 1) or inner.size)
            alignment = max(alignment, own)
        return WgslLayout(round_up(end, alignment), alignment, Record(tuple(members), use.text))


def _literal(text: str) -> Number:
    match = _NUMBER.fullmatch(text)
    assert match
    if match[1]:
        return int(match[1], 16 if text[:2] in ("0x", "0X") else 10)
    return float.fromhex(match[2]) if text[:2] in ("0x", "0X") else float(match[2])


def _shaped(scalar: Scalar, rows: int, columns: int) -> WgslLayout:
    """A vector, or a matrix if it has columns."""
    alignment = scalar.size * (2 if rows == 2 else 4)
    if not columns:
        return WgslLayout(scalar.size * rows, alignment, Vector(scalar, rows))
    matrix = Matrix(scalar, rows, columns, scalar.size, alignment)
    return WgslLayout(columns * alignment, alignment, matrix)
