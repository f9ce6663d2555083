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
        if must_stay or self._usage.count[op.id]:
            self._settle(written)
            if (result := self._evaluate(op)) is not None:
                self._keep(op, result, must_stay)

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
