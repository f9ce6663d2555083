"""Arithmetic over a case's values. Python's grammar parses it; nothing evaluates it but this."""

from __future__ import annotations

import ast
import keyword
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from slangkit.core.addresses import address_of
from slangkit.core.findings import Location, UsageError, suggest, usage_error
from slangkit.core.text import counted
from slangkit.manifest import limits


def _power(base: Any, exponent: Any) -> Any:
    if abs(exponent) > limits.INTEGER_BITS:
        raise OverflowError
    return base**exponent if base >= 0 or exponent == int(exponent) else math.nan


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: lambda value, count: value * _power(2, count),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ceil_div": lambda a, b: -(-a // b),
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "abs": abs,
    "sqrt": math.sqrt,
}
#: The least and the most arguments, where that is not exactly one.
_ARITY = {"ceil_div": (2, 2), "min": (1, math.inf), "max": (1, math.inf)}
#: A case's value of one of these names wins.
_CONSTANTS = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}
_CONSTANTS |= {"Inf": math.inf, "NaN": math.nan}
#: Python's other keywords, `lambda` and `in` among them, are fine names for values and buffers.
_RESERVED = set(keyword.kwlist) - {"and", "or", "not", "if", "else", "True", "False"}
_DISGUISE = "_slangkit_"
_WORD_OR_QUOTE = re.compile(r"""\w+|"[^"]*"|'[^']*'""")
_SLIPS = {
    r"(?<![=!<>])=(?!=)": "compare with ==",
    r"!(?!=)": "write `not` for !",
    r"\^": "write a power with **",
    r"\?": "write `a if condition else b`",
    r"^[^(]*,": "put a list in [ ]",
}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Name, ast.Load)
_ALLOWED = (*_STRUCTURE, ast.And, ast.Or, *_OPERATORS, *_COMPARISONS)


def slot_name(buffer: str) -> str:
    """The key under which `slot(buffer)` is looked up among the values."""
    return f"slot({buffer})"


@dataclass(frozen=True)
class Expression:
    text: str
    location: Location
    tree: ast.expr
    #: The values that it reads, `slot_name`s among them.
    names: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, source: str | float, location: Location) -> Expression:
        if not isinstance(source, str):
            return cls(str(source), location, ast.Constant(source))
        if len(source) > limits.EXPRESSION_CHARACTERS:
            limit = limits.EXPRESSION_CHARACTERS
            raise usage_error(f"this expression is over the limit of {limit} characters", location)
        try:
            return cls(source, location, *_parse(source))
        except UsageError as error:
            raise usage_error(error.findings[0].message, location, error.findings[0].hint) from None

    @property
    def addressed(self) -> list[str]:
        """The buffers whose `address` it takes."""
        if "address" not in self.text:
            return []
        calls = (_buffer_call(node) for node in ast.walk(self.tree))
        return [buffer for function, buffer in calls if function == "address"]

    def error(self, why: str, hint: str = "") -> UsageError:
        return usage_error(f"'{self.text}' {why}", self.location, hint)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        for name in sorted(self.names.difference(values)):
            raise self.error(f"uses '{name}', which has no value here", suggest(name, values))
        try:
            return _evaluate(self.tree, values)
        except ZeroDivisionError:
            why = "divides by zero"
        except OverflowError:
            why = "is too large"
        except (TypeError, ValueError):
            why = "cannot be worked out"
        raise self.error(why + self._with(values))

    def count(self, values: Mapping[str, Any]) -> int:
        """Its value, which must be a whole number and not negative."""
        value = self.evaluate(values)
        if not isinstance(value, (int, float)) or not 0 <= value < math.inf or value != int(value):
            hint = "divide with // or ceil_div(a, b)" if "/" in self.text else ""
            raise self.error(f"is {value!r}{self._with(values)}, but a count is needed", hint)
        if value >= 2**63:
            raise self.error("is too large" + self._with(values))
        return int(value)

    def magnitude(self, values: Mapping[str, Any]) -> float:
        """Its value, which must be a finite number and not negative."""
        value = self.evaluate(values)
        if isinstance(value, (bool, str)) or not 0 <= value < 1e300:
            needed = "a finite number of at least 0 is needed"
            raise self.error(f"is {value!r}{self._with(values)}, but {needed}")
        return float(value)

    def _with(self, values: Mapping[str, Any]) -> str:
        used = ", ".join(f"{name}={values[name]}" for name in sorted(self.names))
        return f" with {used}" if used else ""


@lru_cache(4096)  # anchors repeat an expression any number of times
def _parse(source: str) -> tuple[ast.expr, frozenset[str]]:
    text = " ".join(source.replace("&&", " and ").replace("||", " or ").split())
    text = _WORD_OR_QUOTE.sub(lambda word: _DISGUISE * (word[0] in _RESERVED) + word[0], text)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        split = text.count("(") != text.count(")")
        hint = 'match its brackets; inside { }, put one with commas in "quotes"' if split else ""
        message = f"cannot read the expression '{source}'"
        raise usage_error(message, hint=hint or _slip(source)) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = node.id.removeprefix(_DISGUISE)
    return tree, frozenset(_check(tree, source).difference(_CONSTANTS))


def _slip(source: str) -> str:
    usual = f"use numbers, names, operators, comparisons and {', '.join(_FUNCTIONS)}"
    return next((hint for sign, hint in _SLIPS.items() if re.search(sign, source)), usual)


def _check(tree: ast.expr, source: str) -> set[str]:
    names: set[str] = set()
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        children = list(ast.iter_child_nodes(node))
        if depth > limits.EXPRESSION_DEPTH:
            limit = limits.EXPRESSION_DEPTH
            raise usage_error(f"'{source[:20]}...' nests deeper than the limit of {limit}")
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
            function, children = node.func.id, list(node.args)
            if buffer := _buffer_call(node)[1]:
                names.update([slot_name(buffer)] if function == "slot" else [])
                continue
            _check_call(function, len(node.args), source)
        elif isinstance(node, ast.Name):
            names.add(node.id)
        elif not isinstance(node, _ALLOWED) and not _is_literal(node):
            raise usage_error(f"'{source}' is not plain arithmetic", hint=_slip(source))
        pending += [(child, depth + 1) for child in children]
    return names


def _buffer_call(node: ast.AST) -> tuple[str, str]:
    """The function and the buffer of `slot(X)` or `address(X)`. Both are empty for all else."""
    match node:
        case ast.Call(ast.Name(id="slot" | "address" as function), [ast.Name(id=buffer)]):
            return function, buffer
    return "", ""


def _check_call(function: str, count: int, source: str) -> None:
    if function not in _FUNCTIONS:
        hints = {"slot": "write slot(BUFFER)", "address": "write address(BUFFER) + INDEX"}
        hint = hints.get(function) or suggest(function, _FUNCTIONS)
        raise usage_error(f"unknown function '{function}' in '{source}'", hint=hint)
    least, most = _ARITY.get(function, (1, 1))
    if not least <= count <= most:
        wanted = "at least " * (most > least) + counted(least, "argument")
        raise usage_error(f"{function}() takes {wanted}, but has {count} in '{source}'")


def _is_literal(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, (int, float, str))


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    def number(operand: ast.expr) -> Any:
        value = _evaluate(operand, values)
        if not isinstance(value, (int, float)):
            raise TypeError(value)
        return _bounded(value)

    match node:
        case ast.Name(id=name):
            return values[name] if name in values else _CONSTANTS[name]
        case ast.BinOp(left, op, right):
            return _bounded(_OPERATORS[type(op)](number(left), number(right)))
        case ast.UnaryOp(unary, operand):
            return _OPERATORS[type(unary)](number(operand))
        case ast.BoolOp(joiner, parts):
            join = all if isinstance(joiner, ast.And) else any
            return join(_evaluate(part, values) for part in parts)
        case ast.Compare(left, comparisons, rights):
            sides = [_evaluate(side, values) for side in (left, *rights)]
            pairs = zip(comparisons, sides, sides[1:], strict=False)
            return all(_COMPARISONS[type(how)](a, b) for how, a, b in pairs)
        case ast.IfExp(condition, then, otherwise):
            return _evaluate(then if _evaluate(condition, values) else otherwise, values)
        case ast.Call(ast.Name(id="slot"), [ast.Name(id=buffer)]):
            return values[slot_name(buffer)]
        case ast.Call(ast.Name(id="address"), [ast.Name(id=buffer)]):
            return address_of(buffer)
        case ast.Call(ast.Name(id=function), arguments):
            return _FUNCTIONS[function](*map(number, arguments))
    assert isinstance(node, ast.Constant)
    return _bounded(node.value)


def _bounded(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > limits.INTEGER_BITS:
        raise OverflowError
    return value
