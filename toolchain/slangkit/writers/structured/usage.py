"""Where a body makes and uses each value, which decides how the writer may spell it.

Nodes are numbered in the order in which they are written.
"""

from __future__ import annotations

from collections import defaultdict

from slangkit.spirv.types import Type
from slangkit.writers.structured.pointers import Pointee, Pointers
from slangkit.writers.structured.tree import BARRIERS, Body, Construct, If, Op, Switch

#: All buffers and shared memory as one variable: any may alias, and other threads write them.
MEMORY = 0


def variable_of(place: Pointee) -> frozenset[int]:
    """What a store must write to change this place."""
    if place.storage in ("Function", "Private", "Output"):
        return frozenset((place.root,))
    return frozenset(() if place.storage in ("Input", "PushConstant") else (MEMORY,))


class Usage:
    def __init__(self, pointers: Pointers, body: Body) -> None:
        self._pointers = pointers
        self.types: dict[int, Type] = {}
        self.count: dict[int, int] = defaultdict(int)
        self.last: dict[int, int] = {}
        #: Values used in a deeper scope than their own, where they might be evaluated often.
        self.deeper: set[int] = set()
        #: Values used beyond the scope that makes them, which only SPIR-V allows.
        self.outliving: set[int] = set()
        #: The variables that each construct writes.
        self.writes: dict[Construct, frozenset[int]] = {}
        self._position = self._scopes = 0
        self._scope_of: dict[int, int] = {}
        self._open: list[int] = []
        self._survey(body)

    def written_by(self, op: Op) -> frozenset[int]:
        if op.name in BARRIERS or op.name == "ImageWrite":
            return frozenset((MEMORY,))
        for place, mode in self._pointers.accesses(op) if op.name != "Load" else ():
            if mode in ("store", "atomic"):
                return variable_of(place)
        return frozenset()

    def _survey(self, body: Body) -> frozenset[int]:
        scope = self._scopes = self._scopes + 1
        self._open.append(scope)
        written: set[int] = set()
        for node in body:
            self._position += 1
            if isinstance(node, Op) and not self._pointers.is_alias(node):
                for value in self._pointers.operands(node):
                    self._use(value)
                written |= self.written_by(node)
                if node.id in self._scope_of:
                    self.outliving.add(node.id)
                if node.id:
                    self._scope_of[node.id], self.types[node.id] = scope, node.type
            elif isinstance(node, Construct):
                if isinstance(node, (If, Switch)):
                    self._use(node.on)
                self.writes[node] = frozenset().union(*map(self._survey, node.arms))
                written |= self.writes[node]
        self._open.pop()
        return frozenset(written)

    def _use(self, value: int) -> None:
        self.count[value] += 1
        self.last[value] = self._position
        scope = self._scope_of.get(value, self._open[-1])
        if scope != self._open[-1]:
            (self.deeper if scope in self._open else self.outliving).add(value)
