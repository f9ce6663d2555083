"""The recorders of one run, from its request to its observations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from slangkit.simulator.events import Observer
from slangkit.simulator.observations import ObservationRequest, Observations
from slangkit.simulator.program import DecodedKernel
from slangkit.simulator.recorders.coverage import CoverageRecorder
from slangkit.simulator.recorders.footprints import FootprintRecorder
from slangkit.simulator.recorders.printing import Printer
from slangkit.simulator.recorders.recorder import Recorder
from slangkit.simulator.runner import BoundKernel


def _close_lookers(request: ObservationRequest) -> Iterator[Recorder]:
    """Few runs need these, so they are imported late."""
    if request.portability:
        from slangkit.simulator.recorders.portability import PortabilityRecorder

        yield PortabilityRecorder()
    if request.profile:
        from slangkit.simulator.recorders.profile import ProfileRecorder

        yield ProfileRecorder()
    if request.cells:
        from slangkit.simulator.recorders.stores import StoreRecorder

        yield StoreRecorder(request.cells)
    if request.why:
        from slangkit.simulator.recorders.why import WhyRecorder

        yield WhyRecorder(request.why)
    if request.steps:
        from slangkit.simulator.recorders.steps import StepsRecorder

        yield StepsRecorder(request.steps)


class Recording:
    def __init__(self, request: ObservationRequest) -> None:
        self.request = request
        self.open_pixels: dict[str, bytes] = {}
        self._printer = Printer()
        self._recorders: list[Recorder] = []
        if request.coverage:
            self._recorders.append(CoverageRecorder())
        if request.footprints:
            self._recorders.append(FootprintRecorder(request.most_work))
        self._recorders += _close_lookers(request)
        self.observers: list[Observer] = [self._printer, *self._recorders]

    def shader(self, dispatch: BoundKernel) -> BoundKernel:
        """What is to run in its place."""
        if not self._recorders:
            return dispatch
        return replace(dispatch, kernel=self._instrumented(dispatch.kernel))

    def observations(self) -> Observations:
        observations = Observations(self._printer.text(), open_pixels=self.open_pixels)
        for recorder in self._recorders:
            observations = recorder.report(observations)
        return observations

    def _instrumented(self, kernel: DecodedKernel) -> DecodedKernel:
        copies = [replace(block) for block in kernel.blocks]
        for block in copies:
            block.targets = [copies[target.index] for target in block.targets]
            for recorder in self._recorders:
                block.steps = recorder.steps(kernel, block)
        return replace(kernel, blocks=copies)
