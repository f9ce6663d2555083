"""Readers for the small values that several parts of a manifest share."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Callable
from dataclasses import replace

from slangkit.core import dtypes
from slangkit.core.findings import UsageError, suggest
from slangkit.manifest import limits, syntax
from slangkit.manifest.document import Node
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import Pattern, Value

#: Stands in for a key that is not there.
ABSENT = Node(None, None)  # type: ignore[arg-type]
_ARITHMETIC = re.compile(r"[-+(.\s]*\d[-+*/%<>().\s\deE]*|[-+]?[iI]nf", re.ASCII)


def pattern(node: Node) -> Pattern:
    text = node.text()
    if not text or not text.replace("\xa0", " ").isprintable():
        raise node.error(f"{text!r} is not a path", syntax.SLASH)
    return Pattern(os.path.dirname(node.location.file), text.replace("\\", "/"), node.location)


def path(node: Node, text: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(node.location.file), text))


def dtype(node: Node, others: tuple[str, ...] = ()) -> str:
    """`others` are words that the caller takes too, for the hint."""
    if name := dtypes.canonical(node.text()):
        return name
    hint = suggest(node.text(), (*dtypes.NAMES, *others))
    raise node.error(f"unknown dtype '{node.text()}'", hint)


def expression(node: Node) -> Expression:
    return Expression.parse(node.scalar(), node.location)


def expressions(node: Node) -> tuple[Expression, ...]:
    """One expression, or lists of them to any depth, flattened."""
    if isinstance(node.value, list):
        return tuple(found for item in _rejoined(node.items()) for found in expressions(item))
    return () if node is ABSENT else (expression(node),)


def _rejoined(items: list[Node]) -> list[Node]:
    """YAML splits `[min(a, b), c]` at every comma, but the brackets show what was meant."""
    whole: list[Node] = []
    for item in items:
        last = whole[-1].typed if whole and item.typed else ""
        if last.count("(") > last.count(")") and len(last) <= limits.EXPRESSION_CHARACTERS:
            whole[-1] = replace(whole[-1], value=(text := f"{last}, {item.typed}"), typed=text)
        else:
            whole.append(item)
    return whole


def case_value(node: Node) -> Value:
    """Arithmetic on numbers alone, such as `4 * 1024`, is worked out. Other text stays text."""
    if isinstance(value := node.scalar(), str) and _ARITHMETIC.fullmatch(value):
        with contextlib.suppress(UsageError):
            value = expression(node).evaluate({})
    return value


def check_name(name: str, node: Node) -> None:
    """Refuse a key that no expression could name. `node` is what stands under it."""
    if not name.isidentifier():
        hint = "put a space after the colon" if ":" in name else "use letters, digits and _"
        raise node.error(f"'{name}' is not a name", hint)


def alternatives(
    node: Node, limit: int, what: str, read: Callable[[Node], Value] = Node.scalar
) -> dict[str, tuple[Value, ...]]:
    """Named values, of which lists multiply. The product is bounded before it is formed."""
    found: dict[str, tuple[Value, ...]] = {}
    for name, values in node.mapping().items():
        check_name(name, values)
        if not values.items():
            raise values.wrong("a value, or a list of at least one")
        for item in values.items()[1:]:
            if isinstance(item.value, int) and re.fullmatch(r"0\d\d", item.typed):
                hint = "a comma starts a new value, so write 1000 or 1_000"
                raise item.error(f"'{item.typed}' looks like the end of a longer number", hint)
        found[name] = tuple(map(dtype if name == "dtype" else read, values.items()))
    if (count := math.prod(map(len, found.values()))) > limit:
        raise node.error(f"this row makes {count:,} {what}; the limit is {limit:,}")
    return found
