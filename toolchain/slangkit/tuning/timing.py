"""How a case is timed: one method for every device, on the device's own clock.

A repeat runs the case on several copies of its buffers in turn, so that none is still in a cache
when its turn comes again. The first repeats warm the device up, and are dropped.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from slangkit.core.findings import Finding, SlangkitError, UsageError, unsupported
from slangkit.core.workers import Worker, announce
from slangkit.devices import catalog
from slangkit.devices.protocol import Buffer
from slangkit.verify.cases.launch import Launch
from slangkit.verify.running import job as jobs
from slangkit.verify.running.job import Job

if TYPE_CHECKING:
    from slangkit.verify.running.trial import Trial

#: Several times the largest cache of today's GPUs.
COLD_BYTES = 256 << 20
_MOST_COPIES = 64
_FEWEST_REPEATS = 5
#: Of the case, in a warm-up or in a sample. Recording a launch can take longer than running it.
_MOST_RUNS = 2000
_inputs: dict[str, dict[str, Buffer]] = {}


@dataclass(frozen=True)
class Pace:
    """Seconds of sampling, and of running beforehand.

    A GPU's clock takes some tenths of a second to rise from idle, or to fall to its power limit.
    """

    seconds: float = 0.1
    warm_up: float = 0.4


@dataclass(frozen=True)
class Timing:
    #: The median.
    seconds: float
    #: The distance between the quartiles, as a share of the median.
    spread: float
    samples: int
    #: True if the case is so small that even its copies may lie in a cache.
    cached: bool = False

    @classmethod
    def of(cls, samples: list[float], cached: bool = False) -> Timing:
        low, median, high = statistics.quantiles(samples, method="inclusive")
        if median <= 0:
            raise unsupported("it is too short for the device's clock", hint="use a larger case")
        return cls(median, (high - low) / median, len(samples), cached)


def sample(time: Callable[[int, int], list[float]], size: int, pace: Pace) -> Timing:
    """`time(copies, repeats)` gives each repeat's seconds, for work on `size` bytes a copy."""
    once = max(min(time(1, 2)), 1e-7)
    wanted = -(-COLD_BYTES // max(size, 1))
    copies = max(1, min(wanted, _MOST_COPIES, int(pace.seconds / _FEWEST_REPEATS / once)))
    repeats = max(_FEWEST_REPEATS, min(int(pace.seconds / once), _MOST_RUNS) // copies)
    dropped = max(1, min(int(pace.warm_up / once), _MOST_RUNS) // copies)
    samples = time(copies, dropped + repeats)[dropped:]
    return Timing.of([taken / copies for taken in samples], copies < wanted)


def rotated(job: Job, copies: int) -> Job:
    """The job several times over, each time on buffers of its own."""
    buffers: dict[str, Buffer] = {}
    launches: list[Launch] = []
    for copy in range(copies):
        names = {name: f"{name} {copy}" for name in job.buffers}
        buffers |= {names[name]: replace(b, name=names[name]) for name, b in job.buffers.items()}
        launches += [launch.renamed(names) for launch in job.launches]
    return replace(job, buffers=buffers, launches=tuple(launches))


def _buffers(trial: Trial) -> Mapping[str, Buffer]:
    """Large inputs take seconds to draw, so the last are kept for the next variant."""
    from slangkit.verify.cases.inputs import make_buffers

    values = trial.bound.values
    parts: list[Any] = [trial.seed, trial.hard]
    parts += [(plan.packing, plan.guarded) for plan in trial.bound.buffers]
    for plan in (part for buffer in trial.bound.buffers for part in buffer.parts):
        fill = plan.spec.fill
        given = (fill.source, values) if fill.source else [n.evaluate(values) for n in fill.numbers]
        parts += [plan.spec.name, plan.spec.role, plan.dtype, plan.shape, plan.guarded]
        parts += [fill.kind, given, plan.image, plan.spec.image and values]
    if (key := repr(parts)) not in _inputs:
        _inputs.clear()
        _inputs[key] = make_buffers(trial.bound, trial.seed, trial.hard)
    return _inputs[key]


def draw_ahead(trial: Trial) -> None:
    """A worker's task. Devices can draw their inputs at once, though they are timed in turn."""
    _buffers(trial)


def _measure(trial: Trial, pace: Pace) -> Timing:
    from slangkit.verify.running.textures import with_textures

    device = catalog.open_device(trial.device)
    announce("making the inputs")
    launches = tuple(launch for launch in trial.bound.launches if all(launch.groups))
    job = Job(_buffers(trial), launches, trial.timeout)
    if not launches:
        raise unsupported("this case dispatches nothing")

    def time(copies: int, repeats: int) -> list[float]:
        announce(f"timing the kernel on {trial.device}")
        return jobs.time(device, with_textures(rotated(job, copies)), repeats)

    return sample(time, sum(buffer.size for buffer in job.buffers.values()), pace)


def measure(trial: Trial, pace: Pace, worker: Worker) -> Timing | tuple[Finding, ...]:
    """Time a trial in its device's worker, or say what stopped it."""
    if isinstance(why := catalog.probe(trial.device, worker), Finding):
        return (replace(why, kind="crash", location=trial.location),)
    try:
        return worker.call(_measure, trial, pace, timeout=trial.timeout)
    except UsageError:
        raise
    except SlangkitError as error:
        return tuple(replace(f, location=f.location or trial.location) for f in error.findings)
