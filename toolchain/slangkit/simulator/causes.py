"""Where unset bits come from: memory that nothing wrote, and results that SPIR-V leaves undefined.

Both travel as `values.Unset`, whose origin says which. An origin is the number of a `Cause`
times 2**32, plus 32 bits that the cause puts into words, such as a byte offset or a shift count.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from slangkit.core.findings import Kind
from slangkit.simulator.values import Value, cast

if TYPE_CHECKING:
    from slangkit.simulator.events import Site

#: Set in an origin once its bits have been computed with, rather than only moved.
COMPUTED = np.int64(1 << 62)
DETAIL = 0xFFFFFFFF

# Unset bits outlive a dispatch in its buffers, so no two kernels may share a number.
_serials = itertools.count()


def _next_number() -> int:
    """Never 0, which is the origin of set bits, and below the bit of `COMPUTED`."""
    return 1 + next(_serials) % ((1 << 30) - 1)


@dataclass(frozen=True, eq=False)
class Cause:
    kind: Kind
    #: Where the bits first appear. If it has no location, a finding stands at their use.
    site: Site
    #: The start of a finding's message, from an origin's detail.
    describe: Callable[[int], str]
    hint: str
    #: The memory or variable concerned. Findings of one line merge if they agree on it.
    name: str = ""
    number: int = field(default_factory=_next_number)

    def origin(self, detail: Value = None) -> Value:
        if detail is None:
            return np.int64(self.number << 32)
        return cast(detail, np.int64) & DETAIL | self.number << 32


def cause_number(origin: Value) -> Value:
    return (origin & ~COMPUTED) >> 32
