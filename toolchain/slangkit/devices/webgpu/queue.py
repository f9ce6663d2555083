"""Records wgpu's commands in order, and hands them to the device in batches.

Dispatches that follow each other share one compute pass, within which WebGPU orders them. Their
constants lie side by side in one buffer, which is written just before the batch is submitted.
"""

from __future__ import annotations

from typing import Any

from slangkit.devices.protocol import STEPS_PER_BATCH

#: The blocks of constants that one step can have in the shared buffer, and the size of each.
#: Every adapter allows this many dynamic offsets, at this alignment.
MOST_BLOCKS, MOST_BLOCK_BYTES = 8, 4096
_ALIGNMENT = 256
#: wgpu cannot wait for one batch alone, so the host waits for all after this many.
_BATCHES = 64


class WebGpuQueue:
    def __init__(self, device: Any) -> None:
        self._device = device
        size = STEPS_PER_BATCH * MOST_BLOCKS * MOST_BLOCK_BYTES
        self.constants = device.create_buffer(size=size, usage="UNIFORM|COPY_DST")
        self._gathered = bytearray()
        self._encoder: Any = None
        #: The compute pass that is open, and the pipeline that is set in it.
        self._pass: Any = None
        self._pipeline: Any = None
        self._steps = self._batches = 0

    def place(self, block: bytes) -> int:
        """The offset in `constants` at which this batch finds the block."""
        offset = len(self._gathered)
        self._gathered += block + bytes(-len(block) % _ALIGNMENT)
        return offset

    def encoder(self) -> Any:
        """What to record into, outside any pass."""
        if self._pass is not None:
            self._pass, self._pipeline, ending = None, None, self._pass
            ending.end()
        if self._encoder is None:
            self._encoder = self._device.create_command_encoder()
        return self._encoder

    def compute_pass(self, pipeline: Any, timestamp_writes: Any = None) -> Any:
        """A pass in which the pipeline is set. One that is timed is always new."""
        if self._pass is None or timestamp_writes:
            self._pass = self.encoder().begin_compute_pass(timestamp_writes=timestamp_writes)
        if pipeline is not self._pipeline:
            self._pass.set_pipeline(pipeline)
            self._pipeline = pipeline
        return self._pass

    def count_step(self) -> None:
        self._steps += 1
        if self._steps == STEPS_PER_BATCH:
            self.submit()

    def submit(self) -> None:
        """Start the device on what is recorded. If wgpu objects, none of it runs."""
        if self._encoder is None:
            return
        try:
            if self._gathered:
                self._device.queue.write_buffer(self.constants, 0, self._gathered)
            self._device.queue.submit([self.encoder().finish()])
        finally:
            self._encoder = self._pass = self._pipeline = None
            self._gathered, self._steps = bytearray(), 0
        self._count_batch()

    def write(self, buffer: Any, offset: int, data: Any) -> None:
        """wgpu writes before the next submission, and keeps its copy of the data until then."""
        self.submit()
        self._device.queue.write_buffer(buffer, offset, data)
        self._device.queue.submit([])
        self._count_batch()

    def _count_batch(self) -> None:
        self._batches += 1
        if self._batches >= _BATCHES:
            self.finish()

    def finish(self) -> None:
        """Return when everything recorded has run."""
        self.submit()
        self._batches = 0
        self._device.queue.on_submitted_work_done_sync()
