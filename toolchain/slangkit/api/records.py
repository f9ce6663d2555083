"""The plain values that cross the public API."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from slangkit.core import addresses
from slangkit.core import findings as inner
from slangkit.report.findings import render

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


@dataclass(frozen=True, kw_only=True)
class Note:
    """A second place that a finding involves, such as the other side of a race."""

    message: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that is wrong. `kind` is as in `slangkit test --json`, or `usage`."""

    kind: str
    message: str
    file: str | None = None
    line: int | None = None
    hint: str = ""
    notes: tuple[Note, ...] = ()


class Error(Exception):
    """A bad argument, manifest or kernel. Its text is what the command line would print."""

    def __init__(self, text: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(text)
        self.findings: tuple[Finding, ...] = tuple(findings)


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """One kernel's code for one target."""

    target: str
    code: bytes = field(repr=False)
    sha256: str
    #: The name and version of the validator that accepted it; None if none could check it.
    validator: str | None
    #: The entry name, bindings, constants and the rest, with the keys of `registry.json`.
    interface: Mapping[str, Any] = field(repr=False, compare=False)


@dataclass(frozen=True, eq=False)
class In:
    """An input, where a bare array does not say enough. The keywords are a manifest's."""

    array: NDArray[Any]
    #: "record" or "address". By default it is the array's own, and "record" if that has fields.
    dtype: Literal["record", "address"] | None = None
    _: KW_ONLY
    type: str = ""
    counter: int | None = None


@dataclass(frozen=True)
class Out:
    """A buffer that the kernel must write in full, or append to.

    Its dtype defaults to the kernel's, and may be "record" or "address".
    """

    shape: int | Sequence[int]
    dtype: DTypeLike | None = None
    _: KW_ONLY
    type: str = ""
    order: Literal["any", "fixed"] | None = None


@dataclass(frozen=True, eq=False)
class InOut:
    """A buffer that starts as a copy of `array`, and that the kernel may change."""

    array: NDArray[Any]
    dtype: Literal["record", "address"] | None = None
    _: KW_ONLY
    type: str = ""
    counter: int | None = None
    order: Literal["any", "fixed"] | None = None


@dataclass(frozen=True, eq=False)
class Image:
    """An image. Its axes are `[y, x, channel]`, after any layer or depth axis.

    Its values are those that the shader sees, so a unorm format takes and gives 0 to 1.
    """

    contents: NDArray[Any] | Out | InOut
    #: By WebGPU's name, such as "rgba8unorm".
    format: str
    _: KW_ONLY
    #: How many levels a box filter makes it up to, or the values of those after the first.
    mips: int | Literal["all"] | Sequence[NDArray[Any]] = 1
    #: Whether the first axis counts layers. By default the shader's variable decides.
    layered: bool | None = None
    stray_writes: Literal["error", "dropped"] = "error"


@dataclass(frozen=True)
class Sampler:
    filter: Literal["nearest", "linear"] = "nearest"
    address: Literal["clamp", "repeat", "mirror"] = "clamp"
    #: For a comparison sampler: "less", "less-equal" and so on.
    compare: str | None = None


def address(buffer: str, index: ArrayLike = 0) -> NDArray[Any]:
    """Pointers to those elements of the buffer of that name, as int64. They suit every device."""
    import numpy as np

    indices = np.asarray(index)
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"an element's index must be a whole number, but is {indices.dtype}")
    return indices.astype(np.int64) + addresses.address_of(buffer)


def public(finding: inner.Finding) -> Finding:
    return Finding(
        kind=finding.kind,
        message=finding.message,
        hint=finding.hint,
        notes=tuple(Note(message=n.message, **_place(n.location)) for n in finding.notes),
        **_place(finding.location),
    )


def _place(location: inner.Location | None) -> dict[str, Any]:
    return {"file": location.file, "line": location.line or None} if location else {}


@contextmanager
def public_errors() -> Iterator[None]:
    try:
        yield
    except inner.SlangkitError as error:
        findings = list(dict.fromkeys(error.findings))
        text = "\n".join(line for finding in findings for line in render(finding))
        raise Error(text, list(map(public, findings))) from None
