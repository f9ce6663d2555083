"""Faults of slangpy's own. A kernel that would meet one is skipped, since it may well be right."""

from __future__ import annotations

from slangkit.devices.protocol import Program

HINT = "test it on a device that runs the shipped file"


def refuse_known(program: Program, api: str) -> None:
    pass
