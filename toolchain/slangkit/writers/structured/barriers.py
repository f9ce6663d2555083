"""Barriers in control flow that cannot be proved uniform.

If every doubtful branch is known to go the same way in all threads, thread 0 decides it for
them. Otherwise nothing is assumed: all threads run every barrier, and one that has branched
away waits, doing nothing, until the others get to where it went. A barrier that truly diverges
therefore changes no thread's path.

The writer supplies two operations: `Agree` gives thread 0's value, and `Vote` tells whether any
thread's is true.
"""

from __future__ import annotations

from slangkit.writers.structured import jumps
from slangkit.writers.structured.pointers import Pointers
from slangkit.writers.structured.tree import (
    BARRIERS,
    BOOL,
    U32,
    Body,
    Construct,
    If,
    Jump,
    Loop,
    Node,
    Op,
    Switch,
    Symbols,
    completes,
    rewrite,
    store,
)
from slangkit.writers.structured.uniformity import VARYING, Surroundings, doubts

_RUNNING = 0


def make_uniform(symbols: Symbols, body: Body, pointers: Pointers, around: Surroundings) -> Body:
    if not any(map(_has_barrier, body)):
        return body
    doubtful = doubts(symbols, body, pointers, around)
    if VARYING in doubtful.values():
        return jumps.legalize(symbols, _Lockstep(symbols).body(body))

    def agree(node: Node) -> Body:
        if not isinstance(node, (If, Switch)) or node not in doubtful:
            return [node]
        agreed = Op("Agree", U32, symbols.new_id(), (node.on,), (), node.location)
        if isinstance(node, If):
            return [agreed, If(agreed.id, node.arms, node.location)]
        return [agreed, Switch(node.label, agreed.id, node.cases, node.arms, node.location)]

    return rewrite(body, agree) if doubtful else body


def _has_barrier(node: Node) -> bool:
    if isinstance(node, Op):
        return node.name in BARRIERS
    return isinstance(node, Construct) and node.has_barrier


class _Lockstep:
    """A variable holds the point that a thread waits for, or `_RUNNING`."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._waiting_for = symbols.variable("waiting_for", U32)
        self._points: dict[object, int] = {}

    def body(self, nodes: Body) -> Body:
        result: Body = []
        run: Body = []
        for node in nodes:
            if not _has_barrier(node):
                run.append(node)
                continue
            result += self._masked(run)
            result += self._construct(node) if isinstance(node, Construct) else [node]
            run = []
        return result + self._masked(run)

    def _point(self, key: object) -> int:
        return self._points.setdefault(key, len(self._points) + 1)

    def _set(self, point: int) -> Op:
        return store(self._waiting_for, self._symbols.literal(U32, point))

    def _is_at(self, body: Body, point: int) -> int:
        current = self._symbols.compute(body, "Load", U32, self._waiting_for)
        return self._symbols.compute(
            body, "IEqual", BOOL, current, self._symbols.literal(U32, point)
        )

    def _at(self, point: int, then: Body) -> Body:
        body: Body = []
        body.append(If(self._is_at(body, point), [then, []]))
        return body

    def _resume(self, key: object) -> Body:
        return self._at(self._points[key], [self._set(_RUNNING)]) if key in self._points else []

    def _masked(self, run: Body) -> Body:
        """Code without barriers, for running threads only. A jump out of it starts a wait."""
        if not run:
            return []
        label = self._symbols.new_id()
        leaving = If(0, [run]).escapes

        def wait(nodes: Body) -> Body:
            result: Body = []
            for node in nodes:
                if isinstance(node, Jump) and node in leaving:
                    result += [self._set(self._point(node)), Jump("break", label)]
                elif isinstance(node, Construct):
                    result.append(node.with_arms([wait(arm) for arm in node.arms]))
                else:
                    result.append(node)
            return result

        return self._at(_RUNNING, jumps.region(label, wait(run)))

    def _construct(self, node: Construct) -> Body:
        body = self._choice(node) if isinstance(node, (If, Switch)) else self.body(node.arms[0])
        if isinstance(node, Loop):
            body += self._resume(Jump("continue", node.label))
            any_running = self._symbols.compute(body, "Vote", BOOL, self._is_at(body, _RUNNING))
            body.append(If(any_running, [[], [Jump("break", node.label)]], node.location))
            body = [node.with_arms([body])]
        return body + self._resume(Jump("break", node.label))

    def _choice(self, node: If | Switch) -> Body:
        """Each thread waits for its own arm, runs it, then waits for the end."""
        end = (node, len(node.arms))
        starts = [(node, index) if arm else end for index, arm in enumerate(node.arms)]
        choose = node.with_arms([[self._set(self._point(start))] for start in starts])
        body = self._at(_RUNNING, [choose])
        for start, arm in zip(starts, node.arms, strict=True):
            if arm:
                finish = [self._set(self._point(end))] if completes(arm) else []
                body += self._resume(start) + self.body([*arm, *finish])
        return body + self._resume(end)
