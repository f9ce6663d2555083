"""One variable for each constant table.

Slang copies a constant array into a new variable wherever it is indexed at run time. A table that
is read in ten places would take ten times its size.
"""

from __future__ import annotations

from collections import defaultdict

from slangkit.writers.structured.pointers import Pointers
from slangkit.writers.structured.tree import Body, Node, Op, Symbols, operations, rewrite


def share(symbols: Symbols, body: Body, pointers: Pointers) -> Body:
    """`body`, where variables that only ever hold the same constant are one, filled at the start.

    It is the same list if there are none. If not, its pointers must be resolved again.
    """
    stand_ins: dict[int, int] = {}
    opening: Body = []
    for stores in copies_of(symbols, body, pointers).values():
        if len(stores) > 1:
            opening.append(stores[0])
            stand_ins.update({each.args[0]: stores[0].args[0] for each in stores})

    def redirect(node: Node) -> Body:
        if not isinstance(node, Op):
            return [node]
        if node.name == "Store" and node.args[0] in stand_ins:
            return []
        return [node._replace(args=tuple(stand_ins.get(arg, arg) for arg in node.args))]

    return opening + rewrite(body, redirect) if opening else body


def copies_of(symbols: Symbols, body: Body, pointers: Pointers) -> dict[int, list[Op]]:
    """By constant, its stores to the array variables that are given nothing else."""
    arrays = {variable for variable, held in symbols.variables.items() if held.kind == "Array"}
    if not arrays:
        return {}
    writes: dict[int, list[Op]] = defaultdict(list)
    for op in operations(body):
        for place, mode in pointers.accesses(op) if op.name != "Load" else ():
            if mode != "load" and place.root in arrays:
                writes[place.root].append(op)
    copies: dict[int, list[Op]] = defaultdict(list)
    for variable, ops in writes.items():
        value = ops[0].args[-1]
        declared = symbols.module.globals.get(value)
        is_constant = declared is not None and declared.op == "ConstantComposite"
        if is_constant and all(op.name == "Store" and op.args == (variable, value) for op in ops):
            copies[value] += ops
    return copies
