"""A case's dispatches over named buffers, carried out on a device's runtime."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from slangkit.core.disk import digest
from slangkit.core.findings import Finding
from slangkit.devices.protocol import (
    Buffer,
    Device,
    Dispatch,
    LoadOptions,
    Pipeline,
    Stopped,
    key_of_block,
)
from slangkit.verify.cases.launch import Launch

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

_KEPT_PIPELINES = 64


@dataclass(frozen=True)
class Job:
    """Launches in order over shared buffers. Each sees all that the one before wrote."""

    buffers: Mapping[str, Buffer]
    launches: tuple[Launch, ...]
    #: Seconds after which a device that can stop itself should, and say where it was.
    timeout: float = 60.0
    subgroup_size: int = 32


@dataclass(frozen=True)
class Outcome:
    #: Every buffer's `data` after the last launch. Empty if the run could not finish.
    buffers: Mapping[str, Bytes]
    #: What the device saw on the way, with absolute file names.
    findings: tuple[Finding, ...] = ()
    #: Empty if the shipped artifacts ran as they are; else the form that ran, and its hash.
    form: str = ""
    hash: str = ""


def run(device: Device[Any, Any], job: Job) -> Outcome:
    with _on_device(device, job) as (allocations, dispatches):
        for dispatch in dispatches:
            device.dispatch(dispatch)
        form, hashed = _what_ran([dispatch.pipeline for dispatch in dispatches])
        try:
            findings = tuple(device.wait(job.timeout))
        except Stopped as stopped:
            return Outcome({}, stopped.findings, form, hashed)
        after = {name: device.read(allocation) for name, allocation in allocations.items()}
    return Outcome(after, findings, form, hashed)


def time(device: Device[Any, Any], job: Job, repeats: int) -> list[float]:
    """Seconds for each repeat of the job's launches, by the device's own clock."""
    with _on_device(device, job) as (_, dispatches):
        return device.time(dispatches, repeats)


@contextmanager
def _on_device(
    device: Device[Any, Any], job: Job
) -> Iterator[tuple[dict[str, Any], list[Dispatch[Any, Any]]]]:
    from slangkit.interface.packing import pack

    # A launch of no workgroups does nothing, and some drivers refuse it.
    launches = [launch for launch in job.launches if all(launch.groups)]
    kept = _by_device.setdefault(device, _Pipelines(device))
    pipelines = [kept.get(launch, job.subgroup_size) for launch in launches]
    with ExitStack() as held:
        held.callback(kept.trim)
        allocations = {}
        for name, buffer in job.buffers.items():
            allocations[name] = device.allocate(buffer)
            held.callback(device.free, allocations[name])
        dispatches = []
        for launch, pipeline in zip(launches, pipelines, strict=True):
            bindings = {
                variable: [allocations[name] for name in names]
                for variable, names in launch.bindings.items()
            }
            blocks = launch.program.interface.constants
            constants = {key_of_block(b): pack(b, launch.constants[b.name]) for b in blocks}
            dispatches.append(Dispatch(pipeline, launch.groups, bindings, constants))
        yield allocations, dispatches


def _what_ran(pipelines: Sequence[Pipeline]) -> tuple[str, str]:
    form = next((pipeline.form for pipeline in pipelines if pipeline.form), "")
    if not form:
        return "", ""
    return form, joint_hash([p.hash or digest(p.program.code) for p in pipelines])


def joint_hash(hashes: Sequence[str]) -> str:
    """One program's own hash, or the hash of several."""
    distinct = list(dict.fromkeys(hashes))
    return distinct[0] if len(distinct) == 1 else digest("".join(distinct).encode())


class _Pipelines:
    """A device's latest pipelines. The cases of one kernel come in a row, and share one."""

    def __init__(self, device: Device[Any, Any]) -> None:
        self._device = device
        self._loaded: dict[object, Pipeline] = {}

    def get(self, launch: Launch, subgroup_size: int) -> Pipeline:
        program, options = launch.program, LoadOptions(launch.specialize, subgroup_size)
        source = program.source
        about = repr((program.interface, options, source.unit, source.entry, source.inputs))
        key = (program.code, program.code_with_lines, about)
        pipeline = self._loaded.pop(key, None) or self._device.load(program, options)
        self._loaded[key] = pipeline
        return pipeline

    def trim(self) -> None:
        for key in list(self._loaded)[:-_KEPT_PIPELINES]:
            self._device.unload(self._loaded.pop(key))


_by_device: dict[Device[Any, Any], _Pipelines] = {}
