"""What a CUDA launch needs and the CUDA text does not say. It comes from a kernel's attributes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from slangkit.compiler import nvrtc
from slangkit.core.findings import Location, compile_error

if TYPE_CHECKING:
    from slangkit.interface.model import Interface

_NUMBERS = ("dynamic_shared_bytes", "cluster_size", "max_registers")


def launch_facts(attributes: Mapping[str, Any], location: Location) -> dict[str, Any]:
    """The fields of an `Interface` that these attributes set."""
    facts: dict[str, Any] = {"architecture": nvrtc.architecture_for(attributes)}
    for name in _NUMBERS:
        if name not in attributes:
            continue
        value = attributes[name]
        if not str(value).isdecimal():
            message = f"the attribute {name} must be a whole number from 0 up, not {value!r}"
            raise compile_error(message, location)
        facts[name] = int(value)
    return facts


def with_launch(
    interface: Interface, attributes: Mapping[str, Any], location: Location
) -> Interface:
    """A product has the source's attributes. A manifest's row may set others for its kernel."""
    return replace(interface, **launch_facts(attributes, location))
