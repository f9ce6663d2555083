"""Fragments that go on after `discard`, so that their neighbours' derivatives stay right.

SPIR-V's `OpKill` ends a fragment. In the source, and in a language whose `discard` only makes a
helper of it, it goes on. Within a loop it still returns, since what would have ended the loop is
not in the SPIR-V.
"""

from __future__ import annotations

from slangkit.writers.structured.tree import DISCARD, RETURN, Body, Construct, Loop, Op


def go_on(body: Body) -> Body:
    result: Body = []
    for node in body:
        last = result[-1] if result else None
        if node == RETURN and isinstance(last, Op) and last.name == DISCARD:
            continue
        if isinstance(node, Construct) and not isinstance(node, Loop):
            result.append(node.with_arms([go_on(arm) for arm in node.arms]))
        else:
            result.append(node)
    return result
