"""The coverage of a whole run: every case merged, and the kernels that never ran at zero."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from slangkit.build.artifacts import Artifact, build
from slangkit.compiler.grid import GRID_SOURCE
from slangkit.compiler.unit import SHIPPED
from slangkit.core.disk import digest
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.simulator.observations import Coverage, Line
from slangkit.simulator.source_map import SourceMap
from slangkit.verify.results import Result


@dataclass(frozen=True)
class RunCoverage:
    coverage: Coverage
    #: Kernels that the simulator never ran. Their lines are counted, as missed.
    idle: tuple[Kernel, ...]
    #: Kernels that have no SPIR-V, so that nothing is known of their lines.
    unknown: tuple[Kernel, ...]


def measure(project: Project, kernels: Sequence[Kernel], results: Iterable[Result]) -> RunCoverage:
    observed = (result.observations for result in results if result.observations)
    ran = Coverage.merged(one.coverage for one in observed if one.coverage)
    built = [artifact for artifact in build(project, kernels, ["spirv"]) if artifact.exists]
    idle = [artifact for artifact in built if digest(artifact.product.lines) not in ran.modules]
    whole = Coverage.merged([ran, *map(_unreached, idle)])
    # The code that calls a function under test counts as the function's first line.
    callers = {Line(k.location.file, k.location.line) for k in kernels if k.unit.caller}
    ways = {way: count for way, count in whole.ways.items() if way.line not in callers}
    lines = {line: count for line, count in whole.lines.items() if line.file != GRID_SOURCE}
    known = {artifact.kernel for artifact in built}
    return RunCoverage(
        replace(whole, lines=lines, ways=ways),
        tuple(artifact.kernel for artifact in idle),
        tuple(kernel for kernel in kernels if kernel not in known),
    )


def _unreached(artifact: Artifact) -> Coverage:
    code, rename = artifact.product.lines, artifact.kernel.unit.path_of
    return SourceMap.of(code, SHIPPED + "/", rename).coverage({}, {})
