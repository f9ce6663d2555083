"""Device `sim`: the built-in simulator, with every checker on. It needs no driver."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from slangkit.compiler.unit import SHIPPED, Unit
from slangkit.core.findings import Finding, SlangkitError
from slangkit.core.version import __version__
from slangkit.devices.protocol import Buffer, DeviceInfo, Job, Launch, Limits, Outcome
from slangkit.interface.features import FEATURES
from slangkit.interface.packing import pack
from slangkit.simulator import checkers, runner
from slangkit.simulator.decoder import decode
from slangkit.simulator.events import IN_MODULE, INLINED
from slangkit.simulator.machine import Clock, Stalled
from slangkit.simulator.memory import BufferMemory, Memory
from slangkit.simulator.program import Kernel

_LIMITS = Limits(
    groups=(2**31 - 1, 65535, 65535),
    workgroup_size=(1024, 1024, 1024),
    workgroup_threads=1024,
    shared_bytes=256 << 10,
    buffer_bytes=2**32 - 4,
)


class Simulator:
    def __init__(self) -> None:
        features = tuple(feature for feature in FEATURES if feature != "pointers")
        driver = f"slangkit {__version__}, NumPy {np.__version__}"
        self.info = DeviceInfo("slangkit simulator", driver, features, _LIMITS)

    def run(self, job: Job) -> Outcome:
        clock = Clock(job.timeout)
        outcome = _simulate(job, clock)
        vague = any(map(_is_vague, outcome.findings))
        if vague and outcome.buffers and clock.left() > 0.7 * job.timeout:
            return replace(outcome, findings=_with_exact_calls(job, outcome.findings, clock))
        return outcome


def _simulate(job: Job, clock: Clock) -> Outcome:
    kernels = [_kernel(launch, job.subgroup_size) for launch in job.launches]
    try:
        return _attempt(job, kernels, clock, apart=False)
    except Stalled:
        return _attempt(job, kernels, clock, apart=True)


def _is_vague(finding: Finding) -> bool:
    return not finding.location or any(
        note.message in (INLINED, IN_MODULE) for note in finding.notes
    )


def _with_exact_calls(job: Job, found: tuple[Finding, ...], clock: Clock) -> tuple[Finding, ...]:
    """The same faults, from a build that keeps its calls: inlining drops the caller's line.

    The shipped code still decides the verdict. If this build differs in kind, it is ignored.
    """
    try:
        launches = tuple(_unoptimised(launch) for launch in job.launches)
        exact = _simulate(replace(job, launches=launches), clock).findings
    except SlangkitError:
        return found
    return exact if {f.kind for f in exact} == {f.kind for f in found} else found


def _unoptimised(launch: Launch) -> Launch:
    program = launch.program
    code = _compiled(program.unit, program.entry, program.code)
    return replace(launch, program=replace(program, code=code))


@lru_cache(maxsize=16)
def _compiled(unit: Unit, entry: str, shipped: bytes) -> bytes:
    from slangkit.compiler.products import Entry
    from slangkit.compiler.translate import translate

    flags = (*(flag for flag in unit.flags if not re.fullmatch(r"-[Og]\d?", flag)), "-O0")
    if sorted(flags) == sorted(unit.flags):
        return shipped
    only = Entry(entry, "compute", {}, {"": [unit.source]}, None)
    built = translate(replace(unit, flags=flags), ["spirv"], only)
    return next((found.products["spirv"].lines for found in built.entries), b"") or shipped


def _kernel(launch: Launch, subgroup_size: int) -> Kernel:
    program = launch.program
    ids = {constant.name: constant.id for constant in program.interface.specialization}
    values = tuple((ids[name] or 0, value) for name, value in launch.specialize.items())
    try:
        return _decoded(program.code, values, subgroup_size)
    except SlangkitError as error:
        findings = (finding.relocated(program.unit.path_of) for finding in error.findings)
        raise type(error)(*findings) from None


@lru_cache(maxsize=16)
def _decoded(code: bytes, values: tuple[tuple[int, float], ...], subgroup_size: int) -> Kernel:
    return decode(code, dict(values), subgroup_size, SHIPPED + "/")


def _attempt(job: Job, kernels: list[Kernel], clock: Clock, apart: bool) -> Outcome:
    memories = {name: _memory(buffer) for name, buffer in job.buffers.items()}
    log = checkers.Log()
    observers = checkers.all_checkers(log)
    for launch, kernel in zip(job.launches, kernels, strict=True):
        log.rename = launch.program.unit.path_of
        dispatch = runner.Dispatch(kernel, launch.groups, _bound(launch, memories))
        try:
            runner.run(dispatch, observers, clock, apart)
        except SlangkitError as error:
            stopped: list[Finding] = [f.relocated(log.rename) for f in error.findings]
            return Outcome({}, (*log.findings(), *stopped))
    for observer in observers:
        observer.finish()
    buffers = {name: buffer.data.copy() for name, buffer in job.buffers.items()}
    for name, memory in memories.items():
        buffers[name][: memory.limit] = memory.bytes[: memory.limit]
    return Outcome(buffers, log.findings())


def _memory(buffer: Buffer) -> Memory:
    memory = BufferMemory(buffer.name, buffer.role, buffer.size, buffer.dtype, buffer.shape)
    memory.bytes[: memory.limit] = buffer.data[: memory.limit]
    return memory


def _bound(
    launch: Launch, memories: Mapping[str, Memory]
) -> dict[tuple[int, int] | None, list[Memory]]:
    interface = launch.program.interface
    bound: dict[tuple[int, int] | None, list[Memory]] = {}
    for binding in interface.bindings:
        names = launch.bindings.get(binding.name, ())
        if names and binding.binding is not None:
            bound[binding.set or 0, binding.binding] = [memories[name] for name in names]
    for block in interface.constants:
        memory = Memory(block.name, "constant", block.size)
        memory.bytes[: block.size] = np.frombuffer(pack(block, launch.constants[block.name]), "u1")
        bound[None if block.kind == "push" else (block.set or 0, block.binding or 0)] = [memory]
    return bound
