"""The parts of a test that have no effect. Each is a slip, or a check that is not being made."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from slangkit.core.findings import Finding, Location, suggest
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import PythonFunction, Test, ToleranceFormula
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases.built import built_values
from slangkit.verify.cases.naming import spellings
from slangkit.verify.cases.reserved import RESERVED


def names_read(test: Test, users: Sequence[Sequence[Kernel]]) -> set[str]:
    """The values that the test or its kernels read. `users` holds each subject's steps' kernels.

    What the user's functions ask for is left out, because only a worker may load them.
    """
    names = {*RESERVED, *(spec.dtype for spec in test.buffers)}
    names.update(name for expression in _expressions(test) for name in expression.names)
    for kernels in users:
        for step, kernel in zip(test.steps, kernels, strict=True):
            names.update(built_values(kernel))
            names.update(name for condition in kernel.needs.conditions for name in condition.names)
            names |= {c.name for c in kernel.interface.specialization}.difference(step.specialize)
            for block in kernel.interface.constants:
                for field in block.fields:
                    known_as = spellings(f"{block.name}.{field.name}")
                    if step.constants.keys().isdisjoint(known_as):
                        names.add(known_as[-1])
    if "dtype_bytes" in names:
        names.add("dtype")
    return names


def _expressions(test: Test) -> Iterator[Expression]:
    """All that bear on a run. Those of `where` only filter draws."""
    yield from test.let.values()
    for spec in test.buffers:
        yield from (*spec.shape, *filter(None, [spec.counter]))
        yield from spec.image.expressions if spec.image else ()
    yield from (number for fill in test.fills for number in fill.numbers)
    for table in (test.tolerance, *(spec.tolerance for spec in test.buffers)):
        for tolerance in table.values():
            if isinstance(tolerance, ToleranceFormula):
                yield from tolerance.numbers.values()
    for step in test.steps:
        yield from (*step.size, *step.specialize.values())
        yield from step.draw.expressions if step.draw else ()
        yield from (item for items in step.constants.values() for item in items)
    if test.bench:
        yield from filter(None, (test.bench.bytes, test.bench.flops))


def unused_value(name: str, place: Location, wanted: Collection[str]) -> Finding:
    """`wanted` are the names that something would take."""
    hint = suggest(name, wanted)
    if not hint.startswith("did you mean"):
        hint = "remove it, or name it in a shape, a constant or the reference's parameters"
    return _warning(f"nothing uses the value '{name}'", place, hint)


def idle_keys(test: Test, users: Sequence[Sequence[Kernel]]) -> Iterator[Finding]:
    """Warnings about keys that are valid, and that nothing will ever look at."""
    if not any(kernel.interface.constants for kernels in users for kernel in kernels):
        for step in test.steps:
            if step.constants:
                names = ", ".join(f"'{name}'" for name in step.constants)
                message = f"the kernel reads no constants, so it never gets {names}"
                yield _warning(message, step.location, "remove `constants`")
    outputs = [spec for spec in test.buffers if spec.role in ("out", "inout")]
    if isinstance(test.reference, PythonFunction) and all(spec.reference for spec in outputs):
        message = f"{test.reference.name}() is never called, since every output has a stored array"
        yield _warning(message, test.reference.location, "remove one of the two references")


def _warning(message: str, place: Location, hint: str) -> Finding:
    return Finding("usage", message, place, hint, severity="warning")
