"""Warn of the structs that two of a kernel's targets lay out differently."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from slangkit.build.artifacts import Artifact
from slangkit.core.findings import Finding
from slangkit.core.records import from_data

if TYPE_CHECKING:
    from slangkit.interface.model import Field

_HINT = (
    "one upload cannot serve both: pack each from registry.json, or keep to 4-byte scalars and "
    "2- and 4-vectors"
)


def layout_warnings(artifacts: Sequence[Artifact]) -> list[Finding]:
    first: dict[str, tuple[Artifact, dict[str, Any]]] = {}
    warnings: list[Finding] = []
    for artifact in artifacts:
        if not artifact.ok or artifact.target == "ptx":
            continue
        structs = _structs(artifact)
        other, others = first.setdefault(artifact.kernel.id, (artifact, structs))
        for name in sorted(structs.keys() & others.keys()):
            here, there = others[name], structs[name]
            # Every build runs this, so the trees are compared as the plain data that is stored.
            if here["type"] == there["type"] and here.get("stride") == there.get("stride"):
                continue
            if difference := next(_differences(here, there), None):
                what, one, two = difference
                message = f"{what} {one} on {other.target}, but {two} on {artifact.target}"
                place = artifact.kernel.location
                warnings.append(Finding("compile", message, place, _HINT, severity="warning"))
    return list(dict.fromkeys(warnings))


def _structs(artifact: Artifact) -> dict[str, Any]:
    """The records of the buffers and blocks that a host fills, by name."""
    data = artifact.product.interface_data or {}
    found = {b["name"]: b for b in data.get("bindings", ()) if b["used"] and b.get("element")}
    blocks = (block for block in data.get("constants", ()) if block.get("used", True))
    found |= {block["name"]: block for block in blocks if block["kind"] != "inline"}
    return found


def _differences(here: dict[str, Any], there: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """What differs, and how it is on each side."""
    name, others = here["name"], {field.name: field for field in _fields(there)}
    for field in _fields(here):
        if field.name and others.get(field.name, field) != field:
            yield f"'{name}.{field.name}' lies", _describe(field), _describe(others[field.name])
    strides = here.get("stride"), there.get("stride")
    if all(strides) and strides[0] != strides[1]:
        yield f"an element of '{name}' takes", f"{strides[0]} bytes", f"{strides[1]} bytes"


def _fields(struct: dict[str, Any]) -> tuple[Field, ...]:
    from slangkit.interface.model import Binding, ConstantBlock

    if "size" in struct:
        return from_data(ConstantBlock, struct).fields
    return from_data(Binding, struct).element or ()


def _describe(field: Field) -> str:
    strides = f" with strides {field.strides}" if field.shape else ""
    return f"at byte {field.offset}{strides} as {field.dtype}"
