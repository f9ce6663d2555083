"""Choosing kernels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from slangkit.core import dtypes
from slangkit.core.findings import Location, suggest, usage_error

if TYPE_CHECKING:
    from slangkit.registry.kernel import Kernel

NAME_OR_ID = "name or id"


class _Named(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def name(self) -> str: ...


#: A project's kernel, or a built folder's.
NamedKernel = TypeVar("NamedKernel", bound=_Named)


@dataclass(frozen=True)
class Selection:
    """Globs by attribute, parameter or `id`. A kernel must match one glob of every key."""

    globs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: It must match none of these. Those under `NAME_OR_ID` are held against both.
    excluded: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The ids that `--changed-since` leaves out.
    unchanged: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return any(self.globs.values()) or any(self.excluded.values()) or bool(self.unchanged)

    def __str__(self) -> str:
        parts = [f"{key} {' or '.join(globs)}" for key, globs in self.globs.items() if globs]
        parts += [f"no {key} {' or '.join(globs)}" for key, globs in self.excluded.items() if globs]
        return " and ".join(parts)

    def may_include(self, known: Mapping[str, Any], likely_id: str = "") -> bool:
        """Whether a kernel of which only this much is known could be selected.

        A source that does not compile can be left out by the id under which it is reported.
        """
        guessed = {"id": likely_id, "name": likely_id.split(".")[1]} if likely_id else {}
        if self._leaves_out({**guessed, **known}):
            return False
        return all(
            any(_fits(key, known[key], glob) for glob in globs)
            for key, globs in self.globs.items()
            if globs and key in known
        )

    def _leaves_out(self, known: Mapping[str, Any]) -> bool:
        return known.get("id") in self.unchanged or any(
            has(known, key, glob) for key, globs in self.excluded.items() for glob in globs
        )

    def of(self, kernels: Iterable[Kernel]) -> list[Kernel]:
        if not self:
            return list(kernels)
        return [kernel for kernel in kernels if self.includes(kernel.identity())]

    def includes(self, record: Mapping[str, Any]) -> bool:
        """Whether the kernel with this `Kernel.identity` is selected."""
        known = facts(record)
        return all(key in known for key, g in self.globs.items() if g) and self.may_include(known)


def facts(record: Mapping[str, Any]) -> dict[str, Any]:
    """All by which the kernel with this `Kernel.identity` can be selected."""
    return {**record.get("parameters", {}), **record.get("attributes", {}), **record}


def has(known: Mapping[str, Any], key: str, glob: str) -> bool:
    keys = ("name", "id") if key == NAME_OR_ID else (key,)
    return any(one in known and _fits(one, known[one], glob) for one in keys)


def _fits(key: str, value: Any, glob: str) -> bool:
    if key == "dtype":
        glob = dtypes.canonical(glob) or glob
    return any(
        fnmatchcase(str(one), glob) for one in (value if isinstance(value, list) else [value])
    )


def matching(pattern: str, kernels: Iterable[NamedKernel]) -> list[NamedKernel]:
    """Those whose name or id is `pattern`, or fits it as a glob."""
    return [k for k in kernels if fnmatchcase(k.name, pattern) or fnmatchcase(k.id, pattern)]


def require(
    pattern: str, kernels: Sequence[NamedKernel], place: Location | None = None
) -> list[NamedKernel]:
    if found := matching(pattern, kernels):
        return found
    known = [kernel.id if "." in pattern else kernel.name for kernel in kernels]
    raise usage_error(f"no kernel matches '{pattern}'", place, suggest(pattern, known))
