"""The walk over a structured body that every writer makes.

A value may wait, to be written where it is used. It is given a name of its own as soon as something
that it reads is about to change.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

from slangkit.core.findings import Location
from slangkit.writers.structured.pointers import Pointers
from slangkit.writers.structured.tree import Body, Construct, Jump, Op, Symbols
from slangkit.writers.structured.usage import Usage

#: A writer's own type for an expression.
Written = TypeVar("Written")


class Lines(Protocol[Written]):
    """The text so far."""

    depth: int
    location: Location | None
    symbols: Symbols

    def line(self, text: str, /) -> None: ...

    def bind(self, value: Written, name: str, /) -> Written: ...


class Walker(ABC, Generic[Written]):
    _out: Lines[Written]
    _pointers: Pointers
    _usage: Usage

    def __init__(self, pinned: tuple[str, ...]) -> None:
        """`pinned` starts the names of the operations whose results depend on where they stand."""
        self._pinned = pinned
        self._values: dict[int, Written] = {}
        #: What each value that still waits reads.
        self._reads: dict[int, frozenset[int]] = {}
        #: For a value that an insertion made, the variable that holds it, by its first value.
        self._holders: dict[int, int] = {}
        self._position = 0

    @abstractmethod
    def _jump(self, jump: Jump) -> None: ...

    @abstractmethod
    def _construct(self, node: Construct) -> None: ...

    @abstractmethod
    def _evaluate(self, op: Op) -> Written | None:
        """Write `op`'s effects, and give its result if it has one."""

    @abstractmethod
    def _keep(self, op: Op, result: Written, must_stay: bool) -> None:
        """Hold a result for its users. One that `must_stay` is evaluated here, and may not wait."""

    @abstractmethod
    def _insert(self, op: Op, in_place: bool) -> Written:
        """Assign to a part of the variable that holds `op`'s composite, or else of a new copy."""

    def _body(self, body: Body) -> None:
        for node in body:
            self._position += 1
            if isinstance(node, Jump):
                self._jump(node)
                continue
            self._out.location = node.location or self._out.location
            if isinstance(node, Construct):
                self._settle(self._usage.writes[node])
                self._construct(node)
            elif not self._pointers.is_alias(node):
                self._operation(node)

    def _operation(self, op: Op) -> None:
        written = self._usage.written_by(op)
        must_stay = bool(written) or op.name.startswith(self._pinned)
        if not (must_stay or self._usage.count[op.id]):
            return
        self._settle(written)
        if op.name == "CompositeInsert" and op.type.kind in ("Array", "Struct"):
            self._insertion(op)
        elif (result := self._evaluate(op)) is not None:
            self._keep(op, result, must_stay)

    def _insertion(self, op: Op) -> None:
        """A run of insertions shares one variable. A driver takes minutes over a copy for each."""
        usage, whole = self._usage, op.args[1]
        is_last_use = usage.last[whole] == self._position and whole not in usage.deeper
        in_place = is_last_use and whole in self._holders
        holder = self._holders[whole] if in_place else op.id
        self._settle(frozenset((holder,)))
        result = self._insert(op, in_place)
        if op.id in usage.outliving:
            self._keep(op, result, must_stay=True)
        else:
            self._values[op.id], self._holders[op.id] = result, holder
            self._reads[op.id] = frozenset((holder,))

    def _block(self, header: str, body: Body, end: str = "}") -> None:
        if header:
            self._out.line(f"{header} {{")
        self._out.depth += 1
        self._body(body)
        self._out.depth -= 1
        self._out.line(end)

    def _settle(self, written: frozenset[int]) -> None:
        """Evaluate whatever is still needed and reads what is about to change."""
        if not written:
            return
        for value, reads in list(self._reads.items()):
            if self._usage.last[value] <= self._position:
                del self._reads[value]
            elif reads & written:
                name = self._out.symbols.name(value)
                self._values[value] = self._out.bind(self._values[value], name)
                del self._reads[value]
