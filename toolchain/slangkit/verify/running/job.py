"""A case's dispatches and draws over named buffers and images, carried out on a device."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from slangkit.core.disk import digest
from slangkit.core.findings import Finding
from slangkit.devices.observing import ObservingDevice
from slangkit.devices.protocol import (
    Buffer,
    Device,
    Dispatch,
    Draw,
    DrawState,
    LoadOptions,
    Pipeline,
    Program,
    StageArguments,
    Stopped,
    Texture,
    key_of_block,
)
from slangkit.simulator.observations import ObservationRequest, Observations
from slangkit.verify.cases.launch import Launch

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes
    from slangkit.simulator.exact import ExactFloats
    from slangkit.verify.running.pointers import StoredPointers

_KEPT_PIPELINES = 64


@dataclass(frozen=True)
class Job:
    """Launches in order over shared buffers. Each sees all that the one before wrote."""

    buffers: Mapping[str, Buffer]
    launches: tuple[Launch, ...]
    #: Seconds after which a device that can stop itself should, and say where it was.
    timeout: float = 60.0
    subgroup_size: int = 32
    #: No image has the name of a buffer.
    textures: Mapping[str, Texture] = field(default_factory=dict)
    observe: ObservationRequest = field(default_factory=ObservationRequest)
    exact_floats: ExactFloats | None = None


@dataclass(frozen=True)
class Outcome:
    #: Each buffer's and image's `data` after the last launch. Empty if the run could not finish.
    buffers: Mapping[str, Bytes]
    #: What the device saw on the way, with absolute file names.
    findings: tuple[Finding, ...] = ()
    #: Empty if the shipped artifacts ran as they are; else the form that ran, and its hash.
    form: str = ""
    hash: str = ""
    observations: Observations = field(default_factory=Observations)


def run(device: Device[Any, Any], job: Job) -> Outcome:
    with _on_device(device, job) as (allocations, steps, pointers):
        for step in steps:
            if isinstance(step, Draw):
                device.draw(step)
            else:
                device.dispatch(step)
        form, hashed = _what_ran([step.pipeline for step in steps])
        if isinstance(device, ObservingDevice):
            device.observe(job.observe)
        try:
            findings = tuple(device.wait(job.timeout))
        except Stopped as stopped:
            return Outcome({}, stopped.findings, form, hashed, _observations(device))
        after = {name: device.read(allocation) for name, allocation in allocations.items()}
    for among in pointers:
        among.restore(after)
    return Outcome(after, findings, form, hashed, _observations(device))


def _observations(device: Device[Any, Any]) -> Observations:
    return device.observations() if isinstance(device, ObservingDevice) else Observations()


def time(device: Device[Any, Any], job: Job, repeats: int) -> list[float]:
    """Seconds for each repeat of the job's launches, by the device's own clock."""
    with _on_device(device, job) as (_, steps, _):
        return device.time(steps, repeats)


@contextmanager
def _on_device(
    device: Device[Any, Any], job: Job
) -> Iterator[
    tuple[dict[str, Any], list[Dispatch[Any, Any] | Draw[Any, Any]], list[StoredPointers]]
]:
    # A launch of no workgroups does nothing, and some drivers refuse it.
    launches = [launch for launch in job.launches if all(launch.groups)]
    kept = _by_device.setdefault(device, _Pipelines(device))
    pipelines = [kept.get(launch.program, _options(launch, job)) for launch in launches]
    with ExitStack() as held:
        held.callback(kept.trim)
        allocations = {}
        for name, buffer in job.buffers.items():
            allocations[name] = device.allocate(buffer)
            held.callback(device.free, allocations[name])
        for name, texture in job.textures.items():
            allocations[name] = device.allocate_texture(texture)
            held.callback(device.free, allocations[name])
        launches, pointers = _with_pointers(device, launches, job.buffers, allocations)
        loaded = zip(launches, pipelines, strict=True)
        steps = [_step(launch, pipeline, allocations) for launch, pipeline in loaded]
        yield allocations, steps, pointers


def _with_pointers(
    device: Device[Any, Any],
    launches: list[Launch],
    buffers: Mapping[str, Buffer],
    allocations: Mapping[str, Any],
) -> tuple[list[Launch], list[StoredPointers]]:
    """Put the device's own addresses into the launches' constants, and into the buffers."""
    from slangkit.verify.running.pointers import StoredPointers

    by_buffers: dict[tuple[str, ...], StoredPointers] = {}
    placed = []
    for launch in launches:
        among = tuple(launch.addressed.values())
        if among and among not in by_buffers:
            by_buffers[among] = StoredPointers(device, launch, buffers, allocations)
            by_buffers[among].write_stored()
        placed.append(by_buffers[among].placed(launch) if among else launch)
    return placed, list(by_buffers.values())


def _options(launch: Launch, job: Job) -> LoadOptions:
    drawing = launch.draw
    if drawing is None:
        return LoadOptions(launch.specialize, job.subgroup_size, exact_floats=job.exact_floats)
    state = DrawState(
        drawing.vertex.program,
        {location: layout for location, (_, layout) in drawing.inputs.items()},
        tuple(job.textures[name].format if name else None for name in drawing.targets),
        job.textures[drawing.depth].format if drawing.depth else None,
        drawing.depth_compare,
        drawing.cull,
    )
    return LoadOptions({**drawing.vertex.specialize, **launch.specialize}, job.subgroup_size, state)


def _step(
    launch: Launch, pipeline: Pipeline, allocations: Mapping[str, Any]
) -> Dispatch[Any, Any] | Draw[Any, Any]:
    own, drawing = _arguments(launch, allocations), launch.draw
    if drawing is None:
        return Dispatch(pipeline, launch.groups, own.bindings, own.constants, own.samplers)
    return Draw(
        pipeline,
        _arguments(drawing.vertex, allocations),
        own,
        {location: allocations[name] for location, (name, _) in drawing.inputs.items()},
        [allocations[name] if name else None for name in drawing.targets],
        drawing.count,
        drawing.instances,
        allocations[drawing.indices] if drawing.indices else None,
        allocations[drawing.depth] if drawing.depth else None,
    )


def _arguments(launch: Launch, allocations: Mapping[str, Any]) -> StageArguments[Any]:
    from slangkit.interface.packing import pack

    bindings = {
        variable: [allocations[name] for name in names]
        for variable, names in launch.bindings.items()
    }
    blocks = launch.program.interface.constants
    constants = {key_of_block(b): pack(b, launch.constants[b.name]) for b in blocks}
    return StageArguments(bindings, constants, launch.samplers)


def _what_ran(pipelines: Sequence[Pipeline]) -> tuple[str, str]:
    form = next((pipeline.form for pipeline in pipelines if pipeline.form), "")
    if not form:
        return "", ""
    return form, joint_hash([p.hash or digest(p.program.code) for p in pipelines])


def joint_hash(hashes: Sequence[str]) -> str:
    """One program's own hash, or the hash of several."""
    distinct = list(dict.fromkeys(hashes))
    return distinct[0] if len(distinct) == 1 else digest("".join(distinct).encode())


def _identity(program: Program) -> tuple[bytes, bytes, str]:
    source = program.source
    about = repr((program.interface, source.unit, source.entry, source.inputs))
    return program.code, program.code_with_lines, about


class _Pipelines:
    """A device's latest pipelines. The cases of one kernel come in a row, and share one."""

    def __init__(self, device: Device[Any, Any]) -> None:
        self._device = device
        self._loaded: dict[object, Pipeline] = {}

    def get(self, program: Program, options: LoadOptions) -> Pipeline:
        state = options.draw
        key = (
            _identity(program),
            repr(replace(options, draw=None)),
            state and _identity(state.vertex),
            state and repr([value for name, value in vars(state).items() if name != "vertex"]),
        )
        pipeline = self._loaded.pop(key, None) or self._device.load(program, options)
        self._loaded[key] = pipeline
        return pipeline

    def trim(self) -> None:
        for key in list(self._loaded)[:-_KEPT_PIPELINES]:
            self._device.unload(self._loaded.pop(key))


_by_device: dict[Device[Any, Any], _Pipelines] = {}
