"""Which name stands for which variable, and which takes which slot of a heap.

A test and a resident call go by these same rules, so that what was tested is what is called.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from slangkit.core.findings import usage_error

if TYPE_CHECKING:
    from slangkit.interface.model import Interface
    from slangkit.manifest.model import BufferSpec, SamplerSpec

T = TypeVar("T")


def spellings(name: str) -> list[str]:
    """A dotted name, and each shorter ending that may stand for it."""
    parts = name.rstrip(".").split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


def names_for(variable: str, given: Container[str]) -> tuple[str, ...]:
    """The longest of its spellings that is given, if any is."""
    return tuple(word for word in spellings(variable) if word in given)[:1]


def listed_for(variable: str, lists: Mapping[str, tuple[T, ...]]) -> tuple[T, ...]:
    """What is listed under its name."""
    return next((lists[word] for word in names_for(variable, lists)), ())


def left_for_heap(
    names: Iterable[str], interface: Interface, bound: Iterable[Iterable[str]]
) -> list[str]:
    """Those that no variable has taken, and that are no variable's own name."""
    taken = {binding.name for binding in interface.bindings}.union(*bound)
    return [name for name in names if name not in taken]


def asked_slots(specs: Iterable[BufferSpec | SamplerSpec]) -> dict[int, str]:
    taken: dict[int, str] = {}
    for spec in specs:
        for slot in spec.slots:
            if taken.setdefault(slot, spec.name) != spec.name:
                raise usage_error(f"slot {slot} is already '{taken[slot]}'", spec.location)
    return taken


def with_free_slots(
    taken: Mapping[int, str], names: Iterable[str], first: int = 0
) -> dict[int, str]:
    """Each name takes the lowest slot that is still free."""
    free = (slot for slot in itertools.count(first) if slot not in taken)
    return {**taken, **dict(zip(free, names, strict=False))}


def slot_numbers(heaps: Iterable[Iterable[str]]) -> dict[str, int]:
    """A buffer's slot is its first place in the first heap that holds it."""
    numbers: dict[str, int] = {}
    for names in heaps:
        for slot, name in enumerate(names):
            numbers.setdefault(name, slot)
    return numbers


def buffer_of(name: str) -> str:
    """The buffer whose slot a field of this name takes; empty if it takes none."""
    stem, _, ending = name.rpartition("_")
    return stem if ending in ("index", "idx") else ""


def default_of(field: str, is_read: bool, slot_of: Callable[[str], int | None]) -> list[int] | None:
    """The numbers of a constant that is given none, or None if it must be given some.

    It takes its buffer's slot. Padding, and a block that only CUDA keeps, are left as zeros.
    """
    own = spellings(field)[-1]
    if (slot := slot_of(buffer_of(own))) is not None:
        return [slot]
    return None if is_read and not own.startswith("_") else []
