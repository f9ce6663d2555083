"""Observers that turn the interpreter's events into findings."""

from __future__ import annotations

from slangkit.simulator.checkers.assertions import Assertions
from slangkit.simulator.checkers.barriers import Barriers
from slangkit.simulator.checkers.bounds import Bounds
from slangkit.simulator.checkers.log import Log
from slangkit.simulator.checkers.races import Races
from slangkit.simulator.checkers.uninitialized import Uninitialized
from slangkit.simulator.events import Observer

__all__ = ["Log", "all_checkers"]


def all_checkers(log: Log) -> list[Observer]:
    return [Bounds(log), Barriers(log), Races(log), Uninitialized(log), Assertions(log)]
