"""What a device offers, beyond the protocol, if it can tell what a kernel did."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

from slangkit.simulator.observations import ObservationRequest, Observations


@runtime_checkable
class ObservingDevice(Protocol):
    def observe(self, request: ObservationRequest) -> None:
        """Record this in the next `wait`, and in no later one."""

    def observations(self) -> Observations:
        """Of the last `wait`, even if that was stopped."""
