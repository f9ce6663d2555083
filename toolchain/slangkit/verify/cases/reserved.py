"""The names in a case that choose how it runs, and are no values for the kernel."""

from __future__ import annotations

from slangkit.core.findings import Location, usage_error
from slangkit.manifest.model import Values

#: The seed, and kinds of hard input joined by "+".
SEED, HARD = "_seed", "_hard"
#: A factor for the `normal` fills of floats, and the simulator's subgroup size.
SCALE, SUBGROUP = "_scale", "_subgroup"
RESERVED = (SEED, HARD, SCALE, SUBGROUP)

#: `extremes` go into `normal` fills alone; `nan` into any drawn fill of floats.
HARD_KINDS = ("ties", "zeros", "extremes", "nan")
SUBGROUP_SIZES = (4, 8, 16, 32, 64, 128)
_LARGEST_SCALE = 1e30


def scale_of(case: Values, place: Location) -> float:
    scale = case.get(SCALE, 1)
    if isinstance(scale, (str, bool)) or not 0 < scale <= _LARGEST_SCALE:
        message = f"{SCALE} must be above 0 and at most {_LARGEST_SCALE:g}, but is '{scale}'"
        raise usage_error(message, place)
    return float(scale)


def subgroup_size_of(case: Values, usual: int, place: Location) -> int:
    if SUBGROUP not in case:
        return usual
    if case[SUBGROUP] not in SUBGROUP_SIZES:
        sizes = ", ".join(map(str, SUBGROUP_SIZES))
        raise usage_error(f"{SUBGROUP} must be one of {sizes}, but is '{case[SUBGROUP]}'", place)
    return int(case[SUBGROUP])
