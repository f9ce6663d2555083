"""What a device can do at best, measured with the kernels in `probes/` and timed like any other."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass

from slangkit.compiler.validators import Validators
from slangkit.core.targets import OPTIONAL_VALIDATORS
from slangkit.registry.project import Project
from slangkit.tuning.bench import Measurement, bench
from slangkit.tuning.timing import Pace
from slangkit.verify.cases.subjects import Subject, find_subjects
from slangkit.verify.running.runner import Runner

MANIFEST = os.path.join(os.path.dirname(os.path.abspath(__file__)), "probes", "probes.yaml")
#: A probe's cases grow. Once one takes this many seconds, it fills the device.
_LONG_ENOUGH = 2e-3
_PROBE_FOR = {"f32": "multiply_add", "f16": "matrices", "bf16": "matrices"}


@dataclass(frozen=True)
class Ceilings:
    #: Bytes read plus bytes written in a second, by a copy.
    bandwidth: float | None
    #: Floating-point operations in a second, by dtype.
    arithmetic: dict[str, float]

    def share(self, measurement: Measurement, dtype: str) -> tuple[float, str] | None:
        """How near it comes to the ceiling that it is nearest to, and that ceiling's name."""
        pairs = {
            "copy": (measurement.rate(measurement.bytes), self.bandwidth),
            f"{dtype} peak": (measurement.rate(measurement.flops), self.arithmetic.get(dtype)),
        }
        shares = [(rate / top, name) for name, (rate, top) in pairs.items() if rate and top]
        return max(shares, default=None)


def measure_ceilings(runner: Runner, device: str, dtypes: Collection[str], pace: Pace) -> Ceilings:
    """The copy's bandwidth, and the arithmetic of those `dtypes` that have a probe."""
    wanted = {"copy", *(_PROBE_FOR.get(dtype) for dtype in dtypes)}
    with Project([MANIFEST], validators=Validators(skip=OPTIONAL_VALIDATORS)) as project:
        subjects = [s for s in find_subjects(project.scan()) if s.kernel.name in wanted]
        # It borrows the other runner's worker, so that the device is opened once.
        probing = Runner(project, runner.options)
        probing.devices, probing.pools = {device: runner.devices[device]}, runner.pools
        probing.build(subjects)
        rates = {s.kernel.name: _best_rate(probing, s, device, pace) for s in subjects}
    found = {dtype: rates.get(_PROBE_FOR.get(dtype, "")) for dtype in sorted(dtypes)}
    return Ceilings(rates.get("copy"), {dtype: rate for dtype, rate in found.items() if rate})


def _best_rate(runner: Runner, subject: Subject, device: str, pace: Pace) -> float | None:
    rate = None
    for case in subject.test.bench.cases if subject.test.bench else ():
        measured = bench(runner, subject, device, case, pace)
        if measured.timing is None:
            break
        rate = measured.rate(measured.flops or measured.bytes)
        if measured.timing.seconds >= _LONG_ENOUGH:
            break
    return rate
