"""Records slangpy's commands in order, and hands them to the device in batches."""

from __future__ import annotations

from collections import deque
from typing import Any

from slangkit.devices.protocol import STEPS_PER_BATCH

#: How many batches may be on their way before the host waits for the oldest.
_BATCHES = 4


class SlangpyQueue:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._encoder: Any = None
        self._steps = 0
        self._submitted: deque[int] = deque()

    def encoder(self) -> Any:
        """What to record into."""
        if self._encoder is None:
            self._encoder = self._device.create_command_encoder()
        return self._encoder

    def count_step(self) -> None:
        self._steps += 1
        if self._steps == STEPS_PER_BATCH:
            self.submit()

    def submit(self) -> None:
        """Start the device on what is recorded."""
        encoder, self._encoder, self._steps = self._encoder, None, 0
        if encoder is None:
            return
        if len(self._submitted) == _BATCHES:
            self._device.wait_for_submit(self._submitted.popleft())
        self._submitted.append(self._device.submit_command_buffer(encoder.finish()))

    def finish(self) -> None:
        """Return when everything recorded has run."""
        self.submit()
        self._device.wait()
        self._submitted.clear()
