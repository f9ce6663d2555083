"""The `requires` attribute: what a kernel needs of a target, a device and a case."""

from __future__ import annotations

import re
from dataclasses import dataclass

from slangkit.core.findings import Location
from slangkit.core.targets import DEVICE_TARGETS, TARGETS
from slangkit.manifest.expressions import Expression

_ARCHITECTURE = re.compile(r"sm_(\d+)(a?)")
_WORD = re.compile(r"[\w.:]+(-[A-Za-z][\w.]*)*")
#: A target brings those that are made from it.
_FAMILIES = {"cuda": ("cuda", "ptx")}


@dataclass(frozen=True)
class Needs:
    #: Words that are nothing below. Those that name a known feature are asked of a device;
    #: the rest are a project's own, and are only kept.
    features: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    #: The least compute capability; `sm_90a` asks for exactly that one.
    capability: int = 0
    exactly: bool = False
    conditions: tuple[Expression, ...] = ()

    @classmethod
    def parse(cls, requires: object, location: Location) -> Needs:
        text = ", ".join(map(str, requires)) if isinstance(requires, list) else str(requires)
        features, targets, devices, conditions = [], [], [], []
        capability, exactly = 0, False
        for item in _items(text):
            if match := _ARCHITECTURE.fullmatch(item):
                capability, exactly = int(match[1]), bool(match[2])
                targets.append("cuda")
            elif item in TARGETS:
                targets.append(item)
            elif item in DEVICE_TARGETS:
                devices.append(item)
                targets.append(DEVICE_TARGETS[item])
            elif all(map(_WORD.fullmatch, item.split())):
                features.append(item)
            else:
                conditions.append(Expression.parse(item, location))
        allowed = tuple(dict.fromkeys(t for one in targets for t in _FAMILIES.get(one, (one,))))
        return cls(tuple(features), allowed, tuple(devices), capability, exactly, tuple(conditions))


def _items(text: str) -> list[str]:
    """Split at the commas that stand outside brackets."""
    items: list[str] = []
    for piece in text.split(","):
        if items and items[-1].count("(") > items[-1].count(")"):
            items[-1] += "," + piece
        else:
            items.append(piece)
    return [item.strip() for item in items if item.strip()]
