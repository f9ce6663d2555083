"""Fragments that go on after `discard`, so that their neighbours' derivatives stay right.

SPIR-V's `OpKill` ends a fragment. In the source, and in a language whose `discard` only makes a
helper of it, it goes on. It still returns before any loop, since the values that would end the loop
may never have been worked out for it.
"""

from __future__ import annotations

from slangkit.writers.structured.tree import (
    BOOL,
    DISCARD,
    RETURN,
    Body,
    Construct,
    If,
    Loop,
    Op,
    Symbols,
    store,
)


def go_on(symbols: Symbols, body: Body) -> Body:
    flag, is_possible = symbols.variable("discarded", BOOL), False

    def visit(nodes: Body) -> Body:
        nonlocal is_possible
        result: Body = []
        for node in nodes:
            last = result[-1] if result else None
            if node == RETURN and isinstance(last, Op) and last.name == DISCARD:
                result.insert(-1, store(flag, symbols.literal(BOOL, 1), last.location))
                is_possible = True
            elif isinstance(node, Loop) and is_possible:
                is_discarded = symbols.compute(result, "Load", BOOL, flag)
                result += [If(is_discarded, [[RETURN], []]), node]
            elif isinstance(node, Construct) and not isinstance(node, Loop):
                result.append(node.with_arms([visit(arm) for arm in node.arms]))
            else:
                result.append(node)
        return result

    return visit(body)
