"""Arithmetic over a case's values. Python's grammar parses it; nothing evaluates it but this."""

from __future__ import annotations

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from slangkit.core.findings import Location, UsageError, suggest, usage_error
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
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Name, ast.Load)
_ALLOWED = (*_STRUCTURE, ast.And, ast.Or, *_OPERATORS, *_COMPARISONS)
_DEPTH = 100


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
        text = " ".join(source.replace("&&", " and ").replace("||", " or ").split())
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            split = text.count("(") != text.count(")")
            hint = 'inside [ ] or { }, put an expression with commas in "quotes"' if split else ""
            raise usage_error(f"cannot read the expression '{source}'", location, hint) from None
        return cls(source, location, tree, frozenset(_check(tree, source, location)))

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
        return int(value)

    def _with(self, values: Mapping[str, Any]) -> str:
        used = ", ".join(f"{name}={values[name]}" for name in sorted(self.names))
        return f" with {used}" if used else ""


def _check(tree: ast.expr, source: str, location: Location) -> set[str]:
    names: set[str] = set()
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        children = list(ast.iter_child_nodes(node))
        if depth > _DEPTH:
            raise usage_error(f"'{source[:60]}...' nests deeper than {_DEPTH} levels", location)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
            function, children = node.func.id, list(node.args)
            if function == "slot" and len(node.args) == 1 and isinstance(node.args[0], ast.Name):
                names.add(slot_name(node.args[0].id))
                continue
            if function not in _FUNCTIONS:
                hint = "write slot(BUFFER)" if function == "slot" else suggest(function, _FUNCTIONS)
                raise usage_error(f"unknown function '{function}' in '{source}'", location, hint)
        elif isinstance(node, ast.Name):
            names.add(node.id)
        elif not isinstance(node, _ALLOWED) and not _is_literal(node):
            hint = f"use numbers, names, operators, comparisons and {', '.join(_FUNCTIONS)}"
            raise usage_error(f"'{source}' is not plain arithmetic", location, hint)
        pending += [(child, depth + 1) for child in children]
    return names


def _is_literal(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, (int, float, str))


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    def number(operand: ast.expr) -> Any:
        value = _evaluate(operand, values)
        if not isinstance(value, (int, float)):
            raise TypeError(value)
        if isinstance(value, int) and value.bit_length() > limits.INTEGER_BITS:
            raise OverflowError
        return value

    match node:
        case ast.Name(id=name):
            return values[name]
        case ast.BinOp(left, op, right):
            result = _OPERATORS[type(op)](number(left), number(right))
            return number(ast.Constant(result))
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
        case ast.Call(ast.Name(id=function), arguments):
            return _FUNCTIONS[function](*map(number, arguments))
    assert isinstance(node, ast.Constant)
    return node.value
