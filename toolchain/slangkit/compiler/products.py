"""What compiling a unit gives, and the form in which the cache keeps it.

A build with nothing to do reads thousands of these, so interfaces stay plain data until
someone asks for one.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from slangkit.compiler.sources import Inputs
from slangkit.core.findings import Finding, Location
from slangkit.core.records import from_data, to_data
from slangkit.core.targets import has_stage

if TYPE_CHECKING:
    from slangkit.interface.model import Interface


@dataclass
class Product:
    """One entry point on one target. File names are the compiler's (see `Unit`)."""

    #: Empty if it failed; `findings` then say why.
    sha256: str = ""
    interface_data: dict[str, Any] | None = None
    findings: tuple[Finding, ...] = ()
    #: Each validator's findings, by its name and version. An empty tuple is a pass.
    checks: dict[str, tuple[Finding, ...]] = field(default_factory=dict)
    #: The code is `prelude + body`. Slang's CUDA prelude is large, and is kept once.
    prelude_key: str = ""
    prelude: bytes = b""
    body: bytes = b""
    #: SPIR-V with its source lines, or, for lowered WGSL, the source of each line as JSON.
    lines: bytes = b""
    #: For CUDA, the `writer` that made it, and the `writer_reason` if that is Slang's backend.
    origin: dict[str, str] = field(default_factory=dict)

    @property
    def code(self) -> bytes:
        return self.prelude + self.body

    @cached_property
    def interface(self) -> Interface:
        """What a device is given. `interface_data` also lists the blocks that the code lacks."""
        from slangkit.interface.model import Interface

        return from_data(Interface, self.interface_data).without_unused_blocks()

    def source_of(self, line: int) -> Location | None:
        """The user's line behind a line of lowered WGSL."""
        places = json.loads(self.lines or b"[]")
        nearest = next(filter(None, reversed(places[:line])), None)
        return Location(*nearest) if nearest else None


@dataclass
class Entry:
    name: str
    stage: str
    attributes: dict[str, Any]
    #: File, line and column of the function (under "") and of each attribute.
    places: dict[str, list[Any]]
    #: As reflection gave it; kept only where there is no SPIR-V to give a fuller one.
    interface_data: dict[str, Any] | None
    products: dict[str, Product] = field(default_factory=dict)

    def location(self, attribute: str = "") -> Location:
        return Location(*self.places.get(attribute, self.places[""]))

    def possible(self, targets: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the targets that have its stage."""
        return tuple(target for target in targets if has_stage(target, self.stage))


@dataclass
class Compiled:
    """A unit's entry points. A module has none; one that Slang refuses is only in the findings."""

    inputs: Inputs = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    findings: tuple[Finding, ...] = ()
    #: The compiler's own version string.
    compiler: str = ""

    def lacks(self, targets: tuple[str, ...]) -> bool:
        return any(t not in e.products for e in self.entries for t in e.possible(targets))

    def products(self) -> list[Product]:
        return [product for entry in self.entries for product in entry.products.values()]


def serialize(compiled: Compiled) -> bytes:
    """A line of JSON, then every product's bytes. Preludes are left to the caller."""
    entries = [
        [e.name, e.stage, e.attributes, e.places, e.interface_data, _products_data(e)]
        for e in compiled.entries
    ]
    head = json.dumps([compiled.inputs, entries, to_data(compiled.findings), compiled.compiler])
    return b"".join([head.encode(), b"\n", *(p.body + p.lines for p in compiled.products())])


def _products_data(entry: Entry) -> dict[str, list[Any]]:
    return {target: _product_data(product) for target, product in entry.products.items()}


def _product_data(p: Product) -> list[Any]:
    findings, checks = to_data(p.findings), to_data(p.checks)
    sizes = len(p.body), len(p.lines)
    return [p.sha256, p.interface_data, findings, checks, p.prelude_key, *sizes, p.origin]


def deserialize(data: bytes) -> Compiled:
    position = data.index(b"\n") + 1
    inputs, entries, findings, compiler = json.loads(data[:position])
    compiled = Compiled(inputs, [], _findings(findings), compiler)
    for name, stage, attributes, places, interface_data, products in entries:
        entry = Entry(name, stage, attributes, places, interface_data)
        compiled.entries.append(entry)
        for target, record in products.items():
            sha256, interface, findings, checks, prelude, body, lines, origin = record
            middle, end = position + body, position + body + lines
            checks = {validator: _findings(found) for validator, found in checks.items()}
            entry.products[target] = Product(
                *(sha256, interface, _findings(findings), checks, prelude, b""),
                *(data[position:middle], data[middle:end], origin),
            )
            position = end
    return compiled


def _findings(data: list[Any]) -> tuple[Finding, ...]:
    return tuple(from_data(Finding, item) for item in data) if data else ()
