"""Readers for the small values that several parts of a manifest share."""

from __future__ import annotations

import math
import os

from slangkit.core import dtypes
from slangkit.core.findings import suggest
from slangkit.manifest.document import Node
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import Pattern, Value

#: Stands in for a key that is not there.
ABSENT = Node(None, None)  # type: ignore[arg-type]


def pattern(node: Node) -> Pattern:
    text = node.text()
    if not text or not text.replace("\xa0", " ").isprintable():
        raise node.error(f"{text!r} is not a path", "write paths with / or in 'single quotes'")
    return Pattern(os.path.dirname(node.location.file), text.replace("\\", "/"), node.location)


def path(node: Node, text: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(node.location.file), text))


def dtype(node: Node) -> str:
    if name := dtypes.canonical(node.text()):
        return name
    raise node.error(f"unknown dtype '{node.text()}'", suggest(node.text(), dtypes.NAMES))


def expression(node: Node) -> Expression:
    return Expression.parse(node.scalar(), node.location)


def expressions(node: Node) -> tuple[Expression, ...]:
    """One expression, or lists of them to any depth, flattened."""
    if isinstance(node.value, list):
        return tuple(found for item in node.value for found in expressions(item))
    return () if node is ABSENT else (expression(node),)


def alternatives(node: Node, limit: int, what: str) -> dict[str, tuple[Value, ...]]:
    """Named values, of which lists multiply. The product is bounded before it is formed."""
    found: dict[str, tuple[Value, ...]] = {}
    for name, values in node.mapping().items():
        if not name.isidentifier():
            hint = "put a space after the colon" if ":" in name else "use letters, digits and _"
            raise values.error(f"'{name}' is not a name", hint)
        if not values.items():
            raise values.wrong("a value, or a list of at least one")
        found[name] = tuple(dtype(v) if name == "dtype" else v.scalar() for v in values.items())
    if (count := math.prod(map(len, found.values()))) > limit:
        raise node.error(f"this row makes {count:,} {what}; the limit is {limit:,}")
    return found
