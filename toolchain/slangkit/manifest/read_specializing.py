"""A row's `generics`, `externs` and `conformances`. They multiply as `parameters` do."""

from __future__ import annotations

import math
from collections.abc import Mapping

from slangkit.manifest import limits, values
from slangkit.manifest.document import Node
from slangkit.manifest.model import ParameterUse, Value
from slangkit.manifest.values import ABSENT

KEYS: dict[str, ParameterUse] = {
    "parameters": "macro",
    "generics": "generic",
    "externs": "extern",
    "conformances": "conformance",
}


def read_parameters(
    keys: Mapping[str, Node],
) -> tuple[dict[str, tuple[Value, ...]], dict[str, ParameterUse]]:
    """Each name's alternatives, and how it reaches the compiler."""
    limit = limits.PERMUTATIONS_PER_ROW
    parameters: dict[str, tuple[Value, ...]] = {}
    uses: dict[str, ParameterUse] = {}
    for key, use in KEYS.items():
        node = keys.get(key, ABSENT)
        if use == "conformance":
            found = {name: _type_sets(name, types) for name, types in node.mapping().items()}
        else:
            found = values.alternatives(node, limit, "permutations")
        for name in found.keys() & parameters.keys():
            raise node.error(f"this row sets '{name}' twice", "keep it under one key")
        parameters |= found
        uses |= dict.fromkeys(found, use)
        if (count := math.prod(map(len, parameters.values()))) > limit:
            raise node.error(f"this row makes {count:,} permutations; the limit is {limit:,}")
    return parameters, uses


def _type_sets(interface: str, node: Node) -> tuple[Value, ...]:
    """One set of types is one build, and a list of sets is a build for each."""
    values.check_name(interface, node)
    items = node.value if isinstance(node.value, list) else []
    if items and all(isinstance(item.value, (list, dict)) for item in items):
        return tuple(map(_type_set, items))
    return (_type_set(node),)


def _type_set(node: Node) -> str:
    """As one value: `A+B` where the ids count from 0, and else `A=3+B=7`."""
    if not isinstance(node.value, dict):
        types = [item.text() for item in node.items()]
    else:
        ids = {name: number.integer() for name, number in node.mapping().items()}
        if len(set(ids.values())) < len(ids) or min(ids.values(), default=0) < 0:
            raise node.error("each type needs an id of its own, from 0 up")
        types = [f"{name}={number}" for name, number in ids.items()]
    if not types:
        raise node.wrong("a list of types, or a mapping from types to their ids")
    return "+".join(types)
