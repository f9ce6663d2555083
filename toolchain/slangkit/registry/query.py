"""Choosing kernels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from slangkit.core import dtypes
from slangkit.core.findings import Location, suggest, usage_error

if TYPE_CHECKING:
    from slangkit.registry.kernel import Kernel


@dataclass(frozen=True)
class Selection:
    """Globs by attribute, parameter or `id`. A kernel must match one glob of every key."""

    globs: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(self.globs.values())

    def __str__(self) -> str:
        return " and ".join(f"{k} {' or '.join(globs)}" for k, globs in self.globs.items() if globs)

    def may_include(self, known: Mapping[str, Any]) -> bool:
        """Whether a kernel of which only this much is known could be selected."""
        return all(
            any(_fits(key, known[key], glob) for glob in globs)
            for key, globs in self.globs.items()
            if globs and key in known
        )

    def of(self, kernels: Iterable[Kernel]) -> list[Kernel]:
        if not self:
            return list(kernels)
        return [kernel for kernel in kernels if self.includes(kernel.identity())]

    def includes(self, record: Mapping[str, Any]) -> bool:
        """Whether the kernel with this `Kernel.identity` is selected."""
        known = {**record.get("parameters", {}), **record.get("attributes", {}), **record}
        return all(key in known for key, g in self.globs.items() if g) and self.may_include(known)


def _fits(key: str, value: Any, glob: str) -> bool:
    if key == "dtype":
        glob = dtypes.canonical(glob) or glob
    return any(
        fnmatchcase(str(one), glob) for one in (value if isinstance(value, list) else [value])
    )


def matching(pattern: str, kernels: Iterable[Kernel]) -> list[Kernel]:
    """Those whose name or id is `pattern`, or fits it as a glob."""
    return [k for k in kernels if fnmatchcase(k.name, pattern) or fnmatchcase(k.id, pattern)]


def require(pattern: str, kernels: Sequence[Kernel], place: Location | None = None) -> list[Kernel]:
    if found := matching(pattern, kernels):
        return found
    known = [kernel.id if "." in pattern else kernel.name for kernel in kernels]
    raise usage_error(f"no kernel matches '{pattern}'", place, suggest(pattern, known))
