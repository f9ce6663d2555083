"""Buffers that a kernel reaches through a value: a pointer, or a descriptor handle."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from slangkit.build.artifacts import Artifact
from slangkit.core.addresses import address_of
from slangkit.core.findings import suggest, usage_error
from slangkit.interface.model import Interface
from slangkit.interface.packing import pointers_in
from slangkit.manifest.expressions import Expression, slot_name
from slangkit.manifest.model import ADDRESS, Step, Test
from slangkit.verify.cases.naming import spellings


def stated(test: Test, steps: Sequence[Step]) -> Iterator[Expression]:
    """The expressions in which these steps, or the test's fills, may name a slot or an address."""
    yield from test.let.values()
    yield from (item for step in steps for items in step.constants.values() for item in items)
    yield from (number for fill in test.fills for number in fill.numbers)


def with_namesakes(test: Test, step: Step, interface: Interface, values: Mapping[str, Any]) -> Step:
    """A pointer or a handle that is given no value takes the buffer of its own name."""
    declared, found = {spec.name for spec in test.buffers}, {}
    for name, function in _reaching_constants(interface):
        known_as = spellings(name)
        buffer = known_as[-1]
        if (
            buffer in declared
            and buffer not in values
            and step.constants.keys().isdisjoint(known_as)
        ):
            found[name] = (Expression.parse(f"{function}({buffer})", step.location),)
    return replace(step, constants={**step.constants, **found}) if found else step


def _reaching_constants(interface: Interface) -> Iterator[tuple[str, str]]:
    """Each one's name, and the function that gives its value."""
    has_handles = any(binding.implicit == "heap" for binding in interface.bindings)
    for block in interface.constants:
        pointers = dict(pointers_in(block.type))
        for field in block.fields:
            name = f"{block.name}.{field.name}".rstrip(".")
            if field.name in pointers:
                yield name, "address"
            elif has_handles and (field.dtype, field.shape) == ("u32", (2,)):
                yield name, "slot"


def behind_handle(
    step: Step, known_as: Sequence[str], declared: Collection[str]
) -> tuple[str, ...]:
    """On CUDA a handle is the buffer itself, so `slot(X)` for a constant there binds X."""
    for name in known_as:
        for item in step.constants.get(name, ())[:1]:
            return tuple(buffer for buffer in declared if item.names == {slot_name(buffer)})
    return ()


def stored_slots(test: Test, slots: Mapping[str, int]) -> dict[str, int]:
    """The slots that fills put into buffers."""
    asked = {name for fill in test.fills for number in fill.numbers for name in number.names}
    return {name: slot for name, slot in slots.items() if name in asked}


def addressed(test: Test, artifacts: Sequence[Artifact]) -> dict[str, str]:
    """`Launch.addressed`: every buffer, if the test or a kernel deals in pointers."""
    faces = [artifact.kernel.interface for artifact in artifacts]
    is_stated = any(item.addressed for item in stated(test, test.steps))
    is_stated |= any(spec.dtype == ADDRESS for spec in test.buffers)
    if not is_stated and not any(map(_has_pointers, faces)):
        return {}
    names: dict[int, str] = {}
    for spec in (spec for spec in test.buffers if not spec.image):
        if (other := names.setdefault(address_of(spec.name), spec.name)) != spec.name:
            message = f"the names '{other}' and '{spec.name}' happen to give the same address"
            raise usage_error(message, spec.location, "rename one of them")
    return {name: name for name in names.values()}


def _has_pointers(interface: Interface) -> bool:
    return "pointers" in interface.features


def by_pointer(test: Test, interfaces: Sequence[Interface]) -> set[str]:
    """The buffers that the test may point at."""
    found = {name for item in stated(test, test.steps) for name in item.addressed}
    for interface in interfaces:
        found.update(spellings(name)[-1] for name, _ in _reaching_constants(interface))
    # Nothing tells which addresses a function or a file gives.
    if any(map(_has_pointers, interfaces)) and any(
        f.kind in ("python", "file") for f in test.fills
    ):
        found.update(spec.name for spec in test.buffers if not spec.image)
    return found


def check_addresses(test: Test) -> None:
    declared = [spec.name for spec in test.buffers if not spec.image]
    for item in stated(test, test.steps):
        for name in (name for name in item.addressed if name not in declared):
            raise item.error(f"names '{name}', which is no buffer", suggest(name, declared))
