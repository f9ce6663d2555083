"""Buffers that had to grow past the size which the kernel's own code gives them.

A buffer that grows hides the access that made it grow. So where its extent follows the dispatch
and not the guard, or lies just past a size, the case runs again with the buffer cut to that size.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from slangkit.core import dtypes
from slangkit.manifest.model import Values
from slangkit.scanning.code.facts import Use
from slangkit.scanning.code.guards import Guard, product
from slangkit.scanning.code.names import Resource, words_of
from slangkit.scanning.domains import LENGTH, Guessed
from slangkit.scanning.draws import ScanDraw
from slangkit.scanning.guesses import PLAIN_DRAWS
from slangkit.scanning.roles import COUNTS
from slangkit.scanning.search import DrawSearch
from slangkit.scanning.shapes import footprint_of

#: An extent up to this far past a size is taken for a slip, and not for a layout.
_NEAR = 3


@dataclass(frozen=True)
class Overrun:
    buffer: str
    #: The case, with the buffer's length fixed.
    case: Values
    is_fault: bool
    why: str


def overruns(search: DrawSearch, domain: Guessed) -> Iterator[Overrun]:
    tried = (search.attempt(domain.plain(n)) for n in range(PLAIN_DRAWS * search.is_at_full_size))
    draws = list(dict.fromkeys(draw for draw in tried if draw and not draw.is_cut_short))
    if len(draws) < PLAIN_DRAWS:
        return
    buffers = [r for r in domain.facts.resources.values() if r.name + LENGTH in domain.lengths()]
    extents = {
        buffer.name: [domain.elements(buffer, footprint_of(draw, buffer)) for draw in draws]
        for buffer in buffers
        if not domain.fixed_shape(buffer)
    }
    for buffer in (buffer for buffer in buffers if buffer.name in extents):
        found = [
            *(
                one
                for axis in domain.axes
                if axis.guard
                for one in _past_guard(domain, buffer, axis.guard, draws, extents)
            ),
            *_past_size(domain, buffer, draws, extents[buffer.name]),
        ]
        for length, is_fault, why in found[:1]:
            sizes = (domain.count(length, draw.case) for draw in draws)
            cut = (d for d, n, e in zip(draws, sizes, extents[buffer.name], strict=True) if e > n)
            yield Overrun(
                buffer.name, {**next(cut).case, buffer.name + LENGTH: length}, is_fault, why
            )


def _past_guard(
    domain: Guessed,
    buffer: Resource,
    guard: Guard,
    draws: Sequence[ScanDraw],
    extents: dict[str, list[int]],
) -> Iterator[tuple[str, bool, str]]:
    if not guard.span or guard.span == 1:
        return
    limits = [domain.count(guard.limit, draw.case) for draw in draws]
    launched = [domain.groups(draw.case)[guard.axis] * guard.span for draw in draws]
    if guard.is_inclusive and (each := _ratio(extents[buffer.name], [n + 1 for n in limits])):
        # One buffer may well hold the n + 1 edges of n things. All of them hardly do.
        has_exact = any(_ratio(others, limits) for others in extents.values())
        is_count = guard.limit.isidentifier() and bool(COUNTS.intersection(words_of(guard.limit)))
        why = f"the guard lets a thread at {guard.limit} itself through"
        yield product(guard.limit, str(each)), is_count and not has_exact, why
    elif limits != launched and (each := _ratio(extents[buffer.name], launched)):
        # A kernel may mean to clear its output's padding.
        is_read = not footprint_of(draws[0], buffer).written
        why = f"the guard against {guard.limit} does not cover this access"
        yield product(guard.limit, str(each)), is_read, why


def _past_size(
    domain: Guessed, buffer: Resource, draws: Sequence[ScanDraw], extents: Sequence[int]
) -> Iterator[tuple[str, bool, str]]:
    use = domain.facts.uses.get((buffer.name, ""), Use())
    dtype = domain.drafter.dtype_of(buffer)
    is_floats = dtype in dtypes.NAMES and dtypes.is_float(dtype)
    if not is_floats or use.addresses or use.limits:
        return  # A table of offsets has one more entry than there are things.
    tied = {source.name for source in domain.facts.traffic[buffer.name].ties}
    sizes = {name: [int(draw.case[name]) for draw in draws] for name in domain.sizes}
    for name in sorted(tied.intersection(sizes)) if list(extents) not in sizes.values() else ():
        gaps = [extent - int(draw.case[name]) for extent, draw in zip(extents, draws, strict=True)]
        is_large = all(int(draw.case[name]) > 2 * _NEAR for draw in draws)
        if gaps == [1] * len(gaps) or (is_large and min(gaps) >= 0 and 0 < max(gaps) <= _NEAR):
            yield name, False, f"the kernel goes just past {name} in it"


def _ratio(extents: Sequence[int], counts: Sequence[int]) -> int | None:
    """The whole number of elements for each of `counts`, if it is the same in every draw."""
    ratios = {
        Fraction(extent, max(count, 1)) for extent, count in zip(extents, counts, strict=True)
    }
    ratio = ratios.pop()
    return int(ratio) if not ratios and ratio.denominator == 1 and len(set(counts)) > 1 else None
